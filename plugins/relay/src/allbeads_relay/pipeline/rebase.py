"""Keeps a run's change up to date with its base branch."""

from allbeads_relay.pipeline.corrections import request_correction
from allbeads_relay.pipeline.job import Job
from allbeads_relay.runs.state import PHASE_DELIVERING, PHASE_IMPLEMENTING, Goal, PendingRebase, StatePatch

_MAX_STORED_CONFLICTS = 50


def detect_base_changes(job: Job, goal: Goal) -> None:
    """Record that the user merged the base branch in, or that a delivered change no longer merges cleanly."""
    git = job.git
    if not job.state.head or job.state.pending_rebase or not (head := git.resolve_commit(job.state.branch_ref)):
        return
    base_tip = git.resolve_base_tip(job.state.base_branch, fetch=False)
    merge_base = git.run("merge-base", base_tip, head).text
    if merge_base and merge_base != job.state.base_commit and git.is_ancestor(job.state.base_commit, merge_base):
        job.run.save_checkpoint("the base was merged in", base_commit=merge_base)
    if job.state.awaits_merge and goal == "review":
        is_base_rewritten = not git.is_ancestor(job.state.base_commit, base_tip)
        if is_base_rewritten or git.compute_merge_tree(base_tip, head)[1]:
            job.run.save_checkpoint("it no longer merges", phase=PHASE_DELIVERING, waiting=None)


def rebase_onto_base(job: Job) -> bool:
    """Fetch the base branch, and rebase if it has moved. Return whether the change must therefore be checked again."""
    state = job.state
    if state.pending_rebase:  # an earlier process was killed during the rebase
        _finish_rebase(job, state.pending_rebase)
        return True
    base_tip = job.git.resolve_base_tip(state.base_branch, fetch=True)
    if base_tip == state.base_commit:
        return False
    patch = job.commit_snapshot()
    head = patch["head"] or state.base_commit
    tree, conflicts = job.git.compute_rebased_tree(state.base_commit, head, base_tip)
    # Commits that were published or are the user's are merged, unless that would restore what the base has dropped.
    is_base_rewritten = not job.git.is_ancestor(state.base_commit, base_tip)
    rebase: PendingRebase = {
        "tip": base_tip,
        "tree": tree,
        "conflicts": conflicts[:_MAX_STORED_CONFLICTS],
        "parents": [base_tip] if is_base_rewritten or patch["parents"] == [state.base_commit] else [head, base_tip],
    }
    patch["pending_rebase"] = rebase
    job.run.save_checkpoint("the base moved", **patch)
    _finish_rebase(job, rebase)
    return True


def _finish_rebase(job: Job, rebase: PendingRebase) -> None:
    def resolve_object(name: str) -> str:
        # The value comes from a comment, so git must not take it for an option.
        return job.git.get_output("rev-parse", "--verify", "--end-of-options", name)

    base_tip = resolve_object(rebase["tip"])
    tree = resolve_object(rebase["tree"])
    parents = [resolve_object(parent) for parent in rebase["parents"]]
    conflicts = rebase["conflicts"]
    job.worktree.check_out_tree(tree)
    patch: StatePatch = {
        "pending_rebase": None,
        "base_commit": base_tip,
        "parents": parents,
        "head": job.commit_tree(tree, parents, job.build_commit_message(job.state.summary)),
        "conflicts": conflicts,
    }
    job.run.notes.append(f"`{job.state.base_branch}` had moved, and the change was carried over to it.")
    if conflicts:
        text = f"The base branch moved. Resolve the conflicts in: {', '.join(conflicts)}"
        request_correction(job, "conflict", text, patch)
    else:
        patch["phase"] = PHASE_IMPLEMENTING
        job.run.save_checkpoint("rebased", **patch)
