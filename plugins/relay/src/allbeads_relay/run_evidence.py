"""The status source that gives the dashboard and the viewer a bead's run, read from its comments."""

from collections.abc import Iterator

from allbeads.errors import AbError
from allbeads.hooks import hookimpl
from allbeads.protocols.status import EvidenceRow, EvidenceSource, RunEvidence, StatusSource
lazy from allbeads.records import BeadRecord
lazy from allbeads_relay.runs.checkpoints import CHECKPOINT_KIND, parse_relay_comments, read_run_state
lazy from allbeads_relay.runs.state import RunState

_STATUS_COLORS = frozendict({"passed": "green", "success": "green", "needs-person": "yellow"})


@hookimpl
def ab_status_sources() -> list[StatusSource]:
    """Register the evidence source."""
    return [EvidenceSource("relay", build_run_evidence)]


def build_run_evidence(bead: BeadRecord) -> RunEvidence | None:
    """Return the run of `bead` together with its other comments, or None if it has no checkpoint."""
    comments = bead.get("comments") or []
    other_comments = [comment for comment in comments if not parse_relay_comments([comment], CHECKPOINT_KIND)]
    if len(other_comments) == len(comments):
        return None
    try:
        state = read_run_state(bead)
    except AbError as error:
        return RunEvidence(other_comments, [EvidenceRow("Problem", [(error.message, "red")])])
    if state is None:
        return RunEvidence(other_comments, [])
    return RunEvidence(other_comments, list(_iter_rows(state)), state.summary or state.plan, state.delivery or "")


def style_status(status: str) -> tuple[str, str]:
    """Return the status of a gate or review, paired with its color."""
    return status, _STATUS_COLORS.get(status, "red")


def _iter_rows(state: RunState) -> Iterator[EvidenceRow]:
    fields = {
        "Phase": state.phase,
        "Provider": state.provider,
        "Branch": state.branch,
        "Delivery": state.delivery,
        "Landed": state.landed_commit,
    }
    for label, value in fields.items():
        if value:
            yield EvidenceRow(label, [(value, "")])
    for gate in state.gates:
        yield EvidenceRow("Gate", [(f"{gate['name']}: ", ""), style_status(gate["status"])])
    for review in state.reviews:
        segments = [(f"{review['provider']}: ", ""), style_status(review["status"]), (f"  {review['summary']}", "")]
        yield EvidenceRow("Review", segments)
    if state.waiting:
        yield EvidenceRow("Waiting", [(state.waiting.text, "yellow")])
