"""Returns a run to the coder, a limited number of times, or to the user."""

from allbeads_agents.api import truncate_text
from allbeads_gates.api import find_private_data
from allbeads_relay.pipeline.job import Job
from allbeads_relay.runs.state import PHASE_AWAITING_HUMAN, PHASE_IMPLEMENTING, RequestKind, StatePatch, UserRequest

MAX_CORRECTION_BYTES = 12_000


def request_correction(job: Job, cause: str, text: str, patch: StatePatch) -> None:
    """Return the run to the coder, or past `correctionLimit` to the user. The checkpoint also applies `patch`.

    `cause` is gates, review or conflict, and each is counted separately.
    """
    count = job.state.correction_counts.get(cause, 0)
    correction_text = truncate_text(text, MAX_CORRECTION_BYTES)
    patch = {**patch, "is_coded": False, "pending_correction": {"cause": cause, "text": correction_text}}
    if count >= job.project.local_config.correction_limit:
        request_user_action(job, "correction", f"{count} correction(s) were not enough. {text}", patch)
        return
    patch["phase"] = PHASE_IMPLEMENTING
    patch["correction_counts"] = {**job.state.correction_counts, cause: count + 1}
    job.run.save_checkpoint(f"sent back: {cause}", **patch)


def request_user_action(
    job: Job, kind: RequestKind, text: str, patch: StatePatch, *, next_phase: str = PHASE_IMPLEMENTING
) -> None:
    """Make the run wait for the user, after which it enters `next_phase`. The checkpoint also applies `patch`."""
    request = UserRequest(kind, truncate_text(text, 4000), next_phase)
    patch = {**patch, "phase": PHASE_AWAITING_HUMAN, "waiting": request}
    job.run.save_checkpoint(f"waiting: {kind}", **patch)


def sanitize_agent_text(job: Job, text: object, max_bytes: int) -> str:
    """Return an agent's text truncated and without private data, since a bead is committed and pushed."""
    lines = truncate_text(str(text).replace(job.run.worktree, "."), max_bytes).split("\n")
    return "\n".join("(a private line was left out)" if find_private_data(job.host, line) else line for line in lines)
