"""The user's decision on new scope: a bead labelled `needs-approval`, or the plan for an epic."""

from allbeads.errors import AbError
from allbeads.host import Host
from allbeads.protocols.writing import Change
from allbeads.records import FederatedBeadRecord
from allbeads_boss.beads import NEEDS_APPROVAL_LABEL, is_awaiting_approval
from allbeads_boss.proposals.settlement import PlannedEpic, settle_plan
from allbeads_boss.proposals.storage import read_plan
from allbeads_federation.api import Caller, close_bead, get_bead, update_bead
from allbeads_postmaster.api import CallerSession, ForbiddenError


def resolve_approval(
    host: Host, ref: str, *, approve: bool, reason: str = "", plan_id: str | None = None
) -> FederatedBeadRecord | PlannedEpic:
    """Approve or deny the bead `ref`, or its plan if `plan_id` is given or only a plan awaits a decision.

    Raises:
        ForbiddenError: The caller is an agent.
        AbError: Nothing about `ref` awaits a decision.
    """
    if not CallerSession(host).can_act_as_human:
        raise ForbiddenError("Only the user can approve new scope.", "Ask them to run `ab boss approve`.")
    bead = get_bead(host, ref)
    if plan_id or (not is_awaiting_approval(bead) and read_plan(host, bead)):
        return settle_plan(host, bead, plan_id, approve=approve, reason=reason)
    if not is_awaiting_approval(bead) or bead["status"] == "closed":
        hint = f"`ab list -l {NEEDS_APPROVAL_LABEL}` lists the beads that do."
        raise AbError(f"{bead['uri']} does not wait for approval.", hint)
    return apply_approval_decision(host, bead["uri"], approve=approve, reason=reason)


def apply_approval_decision(host: Host, uri: str, *, approve: bool, reason: str) -> FederatedBeadRecord:
    """Remove the bead's `needs-approval` label, or close it as denied. The caller checks that the user decided."""
    if approve:
        return update_bead(host, uri, Change(remove_labels=[NEEDS_APPROVAL_LABEL]), Caller())
    return close_bead(host, uri, f"Denied. {reason}".strip(), force=True)
