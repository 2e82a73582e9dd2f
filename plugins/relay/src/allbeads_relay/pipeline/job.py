"""`Job`: an open run together with its project, policy, worktree and sandbox."""

import os
from functools import cached_property

from allbeads.paths import is_within
from allbeads.protocols.sandboxes import Sandbox, Walls
from allbeads_agents.api import (
    STATUS_HUMAN_REQUIRED,
    STATUS_MISCONFIGURED,
    STATUS_UNRECOVERABLE,
    CommandStoppedError,
    SandboxedWorkplace,
    create_workplace,
    load_configured_sandbox,
    truncate_text,
)
from allbeads_federation.api import open_store
from allbeads_relay.git.changes import list_changed_paths, replace_closing_keywords
from allbeads_relay.git.runner import HardenedGit
from allbeads_relay.git.symlinks import add_symlink_targets
from allbeads_relay.git.worktree import Worktree
from allbeads_relay.pipeline.untracked_files import UntrackedFileTracker
from allbeads_relay.project.loader import RelayProject
from allbeads_relay.project.policy import RunPolicy, is_document
from allbeads_relay.runs.landed_runs import build_commit_trailer
from allbeads_relay.runs.run import Run
from allbeads_relay.runs.state import RunState, StatePatch
lazy from allbeads_gates.api import run_gate_command

_STORE_SECRETS = (".env", ".beads-credential-key", "bd.sock")
"""bd's passwords, and its daemon's socket, which accepts writes even through a read-only mount."""


class Job:
    """Everything that the phases of one run work with."""

    def __init__(self, run: Run, project: RelayProject) -> None:
        self.run = run
        self.host = run.host
        self.project = project
        self.policy = RunPolicy(project, run.bead)
        self.git = HardenedGit(run.host, run.rig)
        self.worktree = self.get_worktree_at(run.worktree)

    @property
    def state(self) -> RunState:
        """The run's current state. Each checkpoint replaces it."""
        return self.run.state

    @property
    def untracked_files(self) -> UntrackedFileTracker:
        """The tracker for the run's worktree."""
        return UntrackedFileTracker(self.run, self.worktree)

    @cached_property
    def sandbox(self) -> Sandbox:
        """The configured sandbox, checked on first use."""
        return load_configured_sandbox(self.host)

    def get_effective_policy(self, tree: str | None = None) -> RunPolicy:
        """Return the policy for `tree`, by default the branch's. The risk class `documentation` does not cover code."""
        if not self.policy.is_documentation:
            return self.policy
        tree = tree or self.git.resolve_commit(self.state.branch_ref)
        paths = list_changed_paths(self.git, self.state.base_commit, tree) if tree else []
        if all(map(is_document, paths)):
            return self.policy
        return RunPolicy(self.project, self.run.bead, changes_code=True)

    def list_protected_paths(self) -> list[str]:
        """Return the policy's protected paths, and those that they reach through symlinks."""
        return add_symlink_targets(self.git, self.run.rig.path, self.state.base_commit, self.policy.protected_paths)

    def get_worktree_at(self, path: str) -> Worktree:
        """Return the project's worktree at `path`, without creating it."""
        return Worktree(self.git, path, [self.project.adapter.guidance.resources_root])

    def create_workplace(
        self, home_name: str, *, writable: bool, worktree: Worktree | None = None
    ) -> SandboxedWorkplace:
        """Return a sandbox around `worktree`, by default the run's.

        Each `home_name` has its own home directory, so that no worker can leave settings for another role or provider.
        """
        rig = self.run.rig
        worktree_path = (worktree or self.worktree).path
        store_directory = open_store(self.host, rig).folder
        resources = os.path.join(rig.path, self.project.adapter.guidance.resources_root)
        mounts = [self.git.common_directory, store_directory]
        # Neither the adapter nor a symlink in the repository may expose a path outside it.
        if is_within(os.path.dirname(os.path.realpath(resources)), os.path.realpath(rig.path)):
            mounts.append(resources)
        for name in (".git", ".beads"):
            if not os.path.islink(path := os.path.join(worktree_path, name)):
                mounts.append(path)
        readable = [path for path in mounts if os.path.exists(path)]
        walls = Walls(
            os.path.join(self.run.directory, "homes", home_name),
            writable=[worktree_path] if writable else [],
            readable=readable if writable else [worktree_path, *readable],
            programs=["git"],
            secret=[os.path.join(store_directory, name) for name in _STORE_SECRETS],
        )
        env = {"AGENT_RELAY_RESOURCES_DIR": resources} if resources in readable else {}
        return create_workplace(self.host, rig, self.sandbox, worktree_path, walls).extend_access(env, ())

    async def prepare_worktree(self) -> None:
        """Create the worktree and run the setup command, where that has not been done."""
        state = self.state
        if not self.worktree.exists:
            if not (self.git.resolve_commit(state.branch_ref) or self.git.resolve_commit(state.tip_commit)):
                message = f"Neither the worktree nor the branch {state.branch} is in this repository."
                hint = "Fetch the branch, or run it where it was started."
                raise CommandStoppedError(STATUS_UNRECOVERABLE, message, hint)
            self.run.report_progress("making the worktree")
            self.worktree.create(state.tip_commit, state.branch)
        self.require_run_branch()
        self.untracked_files.move_gate_output()
        if not self.worktree.is_set_up and (output := await self.run_setup_command(self.worktree, "gates")):
            path = self.run.write_evidence("set-up.txt", output)
            message = f"`worktreeSetupCommand` failed: {truncate_text(output[-600:], 600)}"
            hint = f"Its output is in {path}. Correct it, or make it [] in {self.project.adapter_path}."
            raise CommandStoppedError(STATUS_MISCONFIGURED, message, hint)

    def move_superseded_worktree(self) -> None:
        """Rename the worktree of a run from before another machine had the bead, so that a new run can start."""
        if not self.run.first_checkpoint_number or self.run.exists or not self.worktree.exists:
            return
        number = 1
        while os.path.exists(destination := f"{self.worktree.path}.earlier-{number}"):
            number += 1
        self.git.run_checked("worktree", "move", "--force", "--force", self.worktree.path, destination)
        self.run.report_progress(f"another machine has had the bead, so the earlier work here is kept in {destination}")
        self.worktree = self.get_worktree_at(self.worktree.path)

    def require_run_branch(self) -> None:
        """Raise if the worktree exists and has another branch checked out."""
        if self.worktree.exists and self.worktree.get_head_ref() != self.state.branch_ref:
            hint = f"Keep what you need from it, and run `git switch {self.state.branch}` there."
            raise CommandStoppedError(STATUS_HUMAN_REQUIRED, f"{self.worktree.path} is not on the run's branch.", hint)

    async def run_setup_command(self, worktree: Worktree, home_name: str) -> str | None:
        """Run `worktreeSetupCommand` in `worktree`. Return its output if it fails, and None otherwise."""
        if argv := self.project.adapter.repository.worktree_setup_command:
            self.run.report_progress("setting the worktree up")
            workplace = self.create_workplace(home_name, writable=True, worktree=worktree)
            verdict = await run_gate_command(self.host, workplace, argv)
            if verdict.status != "passed":
                return verdict.evidence or "It printed nothing."
        worktree.record_setup()
        return None

    def commit_snapshot(self, summary: str = "", *, include_untracked: bool = True) -> StatePatch:
        """Commit the worktree to the run's branch, and return the resulting `head` and `parents`.

        The new commit replaces the run's previous one, so that nothing which a gate rejected stays in the history.
        """
        state = self.state
        tree = self.worktree.stage_changes(include_untracked=include_untracked)
        tip = self.git.resolve_commit(state.branch_ref) or state.base_commit
        parents = list(state.parents)
        message = self.build_commit_message(summary or state.summary)
        tip_fields = self.git.get_output("log", "-1", "--no-show-signature", "--format=%T%x00%P%x00%B", tip)
        tip_tree, tip_parents, tip_message = tip_fields.split("\0")
        is_unsaved_snapshot = tip_parents.split() == parents and f"Bead: {self.run.id} (" in tip_message
        if tip not in (state.head, *parents) and not is_unsaved_snapshot:
            parents = [tip]  # the user has committed on the branch
        is_same_commit = tip_parents.split() == parents and tip_message.strip() == message.strip()
        if tree == tip_tree and (parents == [tip] or is_same_commit):
            return {"head": None if tip == state.base_commit else tip, "parents": parents}
        return {"head": self.commit_tree(tree, parents, message), "parents": parents}

    def commit_tree(self, tree: str, parents: list[str], message: str) -> str:
        """Create a commit, point the run's branch at it, and return its id."""
        commit = self.git.create_commit(tree, parents, message)
        self.worktree.move_branch(self.state.branch, commit)
        return commit

    def build_commit_message(self, summary: str) -> str:
        """Return the bead's title, `summary` and the run's trailer as paragraphs."""
        title = " ".join(self.run.bead["title"].split())
        body = replace_closing_keywords("\n\n".join(filter(None, [title, summary.strip()])))
        return "\n\n".join(filter(None, [body, build_commit_trailer(self.state, self.run.id)])) + "\n"
