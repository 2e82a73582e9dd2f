"""The kernel's git runner, configured for a rig and extended with merges and remote operations."""

import os
import re
from collections.abc import Sequence
from functools import cached_property
from typing import override

from allbeads.errors import AbError
from allbeads.git import Git
from allbeads.host import Host
from allbeads.identity import environment
from allbeads.model import Rig
from allbeads.process import ProcessResult
from allbeads.repository import get_git_common_directory
from allbeads_agents.api import STATUS_MISCONFIGURED, STATUS_UNRECOVERABLE, CommandStoppedError
from allbeads_federation.api import get_remote_name
lazy from allbeads.credentials import git_environment

_COMMAND_TIMEOUT = 600
_FETCH_TIMEOUT = 60
_PUSH_FLAGS = ("--no-verify", "--no-follow-tags", "--recurse-submodules=no")
_FALLBACK_IDENTITY = frozendict(
    GIT_AUTHOR_NAME="AllBeads Relay",
    GIT_AUTHOR_EMAIL="relay@localhost",
    GIT_COMMITTER_NAME="AllBeads Relay",
    GIT_COMMITTER_EMAIL="relay@localhost",
)


class HardenedGit(Git):
    """Runs git in a rig without hooks, filters or merge drivers, which a worker's files could select or replace."""

    def __init__(self, host: Host, rig: Rig) -> None:
        self.host = host
        self.rig = rig
        self.common_directory = get_git_common_directory(rig.path)
        if not os.path.isdir(self.common_directory):
            message = f"{rig.path} is not the top of a git checkout."
            raise CommandStoppedError(STATUS_MISCONFIGURED, message, "Run `git init` and commit.")
        super().__init__(
            rig.path,
            environment(host, rig.context),
            lambda: git_environment(host, rig.context),
            timeout=_COMMAND_TIMEOUT,
            allow_remote_helpers=True,
        )

    @override
    def build_error(self, command: str, result: ProcessResult) -> AbError:
        message = f"git {command} failed: {result.complaint}"
        return CommandStoppedError(STATUS_UNRECOVERABLE, message, "Fix the cause, then resume.")

    @cached_property
    def author_env(self) -> dict[str, str]:
        """The variables that a commit needs if the user has configured no identity."""
        return {} if self.has_author_identity() else dict(_FALLBACK_IDENTITY)

    def resolve_tree(self, commit: str) -> str:
        """Return the id of the tree of `commit`."""
        return self.get_output("rev-parse", f"{commit}^{{tree}}")

    def create_commit(self, tree: str, parents: Sequence[str], message: str) -> str:
        """Create a commit without moving any ref, and return its id."""
        parent_flags = [argument for parent in parents for argument in ("-p", parent)]
        stdin = message.encode(errors="replace")
        return self.get_output("commit-tree", tree, *parent_flags, stdin=stdin, env=self.author_env)

    def compute_merge_tree(self, first_commit: str, second_commit: str) -> tuple[str, list[str]]:
        """Return the tree of a merge, and the paths in it that have conflicts."""
        result = self.run(
            "merge-tree", "--write-tree", "--name-only", "--no-messages", "-z", first_commit, second_commit
        )
        if result.code > 1 or not result.out:
            message = f"git could not merge: {result.complaint}"
            raise CommandStoppedError(STATUS_MISCONFIGURED, message, "The relay needs git 2.38 or later.")
        tree, *conflicts = split_paths(os.fsdecode(result.out))
        return tree, conflicts

    def compute_rebased_tree(self, base: str, head: str, onto: str) -> tuple[str, list[str]]:
        """Like `compute_merge_tree`, but apply only what `head` changed since `base`, which `onto` need not contain."""
        onto_commit = self.create_commit(f"{onto}^{{tree}}", [base], onto)
        head_commit = self.create_commit(f"{head}^{{tree}}", [base], head)
        return self.compute_merge_tree(onto_commit, head_commit)

    def find_filtered_paths(self, paths: Sequence[str]) -> list[str]:
        """Return those of `paths` to which the main checkout's attributes assign a filter that is disabled here."""
        disabled_filters = self.disabled_filters
        if not disabled_filters:
            return []
        fields = self.get_output("check-attr", "-z", "--stdin", "filter", stdin=join_paths(paths)).split("\0")
        return [path for path, name in zip(fields[::3], fields[2::3], strict=False) if name in disabled_filters]

    def resolve_base_tip(self, branch: str, *, fetch: bool) -> str:
        """Return the tip of the remote's `branch`, or of the local one if there is no remote or it lacks the branch."""
        if remote := get_remote_name(self.rig.path):
            if fetch:
                self._fetch_branch(remote, branch)
            if tip := self.resolve_commit(f"refs/remotes/{remote}/{branch}"):
                return tip
        if tip := self.resolve_commit(f"refs/heads/{branch}"):
            return tip
        message = f"{self.rig.path} has no branch `{branch}`."
        raise CommandStoppedError(STATUS_MISCONFIGURED, message, "Commit to it, or correct `baseBranch`.")

    def is_on_base_branch(self, commit: str, branch: str) -> bool:
        """Fetch `branch`, and return whether it contains `commit`, which may come from a code host."""
        return commit.isalnum() and self.is_ancestor(commit, self.resolve_base_tip(branch, fetch=True))

    def run_remote_command(self, remote: str, *arguments: str) -> str:
        """Run a command with the context's credentials and return its output, or raise AbError."""
        result = self.run("-c", f"remote.{remote}.mirror=false", *arguments, network=True)
        if result.code:
            hint = f"Check that the context `{self.rig.context}` may push to `{remote}`."
            raise AbError(f"git {arguments[0]} failed: {result.complaint}", hint)
        return result.text

    def push_commit(self, remote: str, commit: str, ref: str, *flags: str) -> None:
        """Push `commit` and its LFS objects to `ref`, without tags or submodules."""
        if os.path.isdir(os.path.join(self.common_directory, "lfs", "objects")):  # LFS normally uploads from a hook
            self.run_remote_command(remote, "lfs", "push", remote, commit)
        self.run_remote_command(remote, "push", "-q", *_PUSH_FLAGS, *flags, remote, f"{commit}:{ref}")

    def _fetch_branch(self, remote: str, branch: str) -> None:
        refspec = f"+refs/heads/{branch}:refs/remotes/{remote}/{branch}"
        try:
            result = self.run(
                "fetch", "-q", "--no-tags", "--no-write-fetch-head", remote, refspec, timeout=_FETCH_TIMEOUT
            )
            cause = result.complaint if result.code and b"couldn't find remote ref" not in result.err else ""
        except AbError as error:
            cause = error.message
        if cause:
            message = f"`{branch}` of {self.rig.full_name} could not be fetched, so it may be behind. {cause}"
            self.host.screen.warn(message)


def build_exclude_pattern(path: str) -> str:
    """Return the gitignore pattern that matches exactly `path`, relative to the root of the checkout."""
    return "/" + re.sub(r"[*?\[\\ ]", r"\\\g<0>", path)


def split_paths(output: str) -> list[str]:
    """Split the output of a git command that was given `-z`."""
    return [path for path in output.split("\0") if path]


def join_paths(paths: Sequence[str]) -> bytes:
    """Encode `paths` as the input of a git command that is given `-z --stdin`."""
    return b"".join(os.fsencode(path) + b"\0" for path in paths)
