"""The status change that moves a card to another column."""

from allbeads.host import Host
from allbeads.protocols.writing import Change
from allbeads_federation.api import get_bead, update_bead


def change_status(host: Host, ref: str, status: str, *, force: bool = False) -> str:
    """Set the status of the bead `ref`, and return a message for the user."""
    bead = update_bead(host, ref, Change({"status": status}, force=force))
    message = f"{bead['id']} is now {bead['status'].replace('_', ' ')}"
    # Without this explanation, a card that returns to the Blocked column would look like a rejected change.
    if status in ("open", "deferred") and (blockers := get_bead(host, ref).get("blocked_by")):
        message += f", but stays in Blocked: it waits for {', '.join(blockers[:10])}"
    return f"{message}."
