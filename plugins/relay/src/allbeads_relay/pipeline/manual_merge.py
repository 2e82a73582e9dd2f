"""Merges the commit that the user reviewed. The merge is computed outside any checkout, so it cannot stop halfway."""

from allbeads.errors import AbError
from allbeads_agents.api import STATUS_HUMAN_REQUIRED, CommandStoppedError
from allbeads_federation.api import get_remote_name
from allbeads_relay.git.changes import list_changed_paths
from allbeads_relay.git.runner import HardenedGit
from allbeads_relay.pipeline.delivery_phase import build_handoff, find_delivery
from allbeads_relay.pipeline.job import Job

_FAST_FORWARD_FLAGS = ("--ff-only", "--no-squash", "--no-autostash", "--no-overwrite-ignore")


async def merge_reviewed_change(job: Job, commit_prefix: str) -> str:
    """Merge the run's change if its commit starts with `commit_prefix`. Return the base branch's commit that has it."""
    _require_reviewed_commit(job, commit_prefix)
    try:
        if job.state.delivery:
            return await _merge_with_delivery(job, job.state.delivery)
        return _merge_with_git(job)
    except AbError as error:
        raise CommandStoppedError(STATUS_HUMAN_REQUIRED, error.message, error.hint) from None


def _require_reviewed_commit(job: Job, commit_prefix: str) -> None:
    state = job.state
    bead_id = job.run.id
    if not state.awaits_merge:
        message = f"{bead_id} waits for no merge."
        raise CommandStoppedError(STATUS_HUMAN_REQUIRED, message, f"See `ab relay status {bead_id}`.")
    if not state.tip_commit.startswith(commit_prefix):
        message = f"The reviewed commit of {bead_id} is {state.tip_commit[:12]}, not {commit_prefix[:12]}."
        raise CommandStoppedError(STATUS_HUMAN_REQUIRED, message, "Review the change again.")
    if job.git.resolve_commit(state.branch_ref) not in (state.head, None):
        hint = f"Merge it yourself, or send it back with `ab relay revise {bead_id}`."
        raise CommandStoppedError(STATUS_HUMAN_REQUIRED, f"The branch {state.branch} has moved since its review.", hint)


async def _merge_with_delivery(job: Job, location: str) -> str:
    delivery = find_delivery(job)
    if not (delivery and delivery.merge):
        raise AbError(f"No installed delivery can merge {location}.", "Merge it there.")
    commit = await delivery.merge(build_handoff(job), location)
    if not job.git.is_on_base_branch(commit, job.state.base_branch):
        message = f"{location} is merged, but `{job.state.base_branch}` of the rig's remote does not have it yet."
        raise AbError(message, f"`ab relay status {job.run.id}` closes the bead once it does.")
    return commit


def _merge_with_git(job: Job) -> str:
    """With a remote, start from the remote's branch, so that the user's unpushed commits stay unpublished."""
    git = job.git
    base_branch = job.state.base_branch
    remote = get_remote_name(job.run.rig.path)
    commit = _create_merge_commit(job, git.resolve_base_tip(base_branch, fetch=False))
    if not (remote and git.resolve_commit(f"refs/remotes/{remote}/{base_branch}")):
        _fast_forward_branch(git, base_branch, commit)
        return commit
    git.push_commit(remote, commit, f"refs/heads/{base_branch}")
    git.resolve_base_tip(base_branch, fetch=True)
    try:
        _fast_forward_branch(git, base_branch, commit)
    except AbError:
        job.run.notes.append(f"Your own `{base_branch}` was left as it is. Pull when it suits you.")
    return commit


def _create_merge_commit(job: Job, base_tip: str) -> str:
    git = job.git
    state = job.state
    hint = f"Nothing was changed. `ab relay review {job.run.id}` brings it up to date."
    if not git.is_ancestor(state.base_commit, base_tip):
        raise AbError(f"`{state.base_branch}` was rewritten, so a merge would bring in more than the change.", hint)
    if git.is_ancestor(base_tip, state.tip_commit):
        return state.tip_commit
    tree, conflicts = git.compute_merge_tree(base_tip, state.tip_commit)
    if conflicts:
        raise AbError(f"It conflicts with `{state.base_branch}` in {', '.join(conflicts[:5])}.", hint)
    return git.create_commit(tree, [base_tip, state.tip_commit], f"Merge branch '{state.branch}'\n")


def _fast_forward_branch(git: HardenedGit, branch: str, commit: str) -> None:
    """git refuses if that would affect uncommitted work, an ignored file, or a branch that is being rebased."""
    ref = f"refs/heads/{branch}"
    checkout = git.get_output("for-each-ref", "--format=%(worktreepath)", ref)
    if not checkout:
        result = git.run("fetch", "-q", "--no-tags", "--no-write-fetch-head", ".", f"{commit}:{ref}", network=False)
    elif filtered_paths := git.find_filtered_paths(list_changed_paths(git, ref, commit)):
        raise AbError(f"{filtered_paths[0]} needs a git filter, and the relay runs none.", "Merge it yourself.")
    else:
        result = git.run("merge", "-q", *_FAST_FORWARD_FLAGS, commit, cwd=checkout)
    if result.code:
        cause = " ".join(result.err.decode(errors="replace").split()).removeprefix("error: ").partition(" Please ")[0]
        hint = f"Nothing was changed. Finish or commit your work in {checkout or git.rig.path}, then merge again."
        raise AbError(f"`{branch}` can't take the change now. {cause[:500]}", hint)
