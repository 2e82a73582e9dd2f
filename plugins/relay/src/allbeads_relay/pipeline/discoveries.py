"""Creates beads for out-of-scope work that a coder proposes. The coder itself cannot write to the store."""

from allbeads.errors import AbError
from allbeads.model import PARENT_CHILD
from allbeads.records import AgentReport
from allbeads_federation.api import BeadDetail, Caller, create_bead, get_bead
from allbeads_gates.api import find_private_data
from allbeads_relay.runs.run import Run
lazy from allbeads_agents.api import ProposedBead

_MAX_DISCOVERED_BEADS = 20


def create_discovered_bead(run: Run, title: str, description: str = "", rig: str | None = None) -> ProposedBead:
    """Create a bead that the run discovered, or return the one that already has `title`.

    Its parent is the epic above the run's bead, so that the latter stays a leaf. With `rig`, the Boss routes it there.
    """
    bead = get_bead(run.host, run.id, rig=run.rig.full_name)
    discovered = [dependent for dependent in bead["dependents"] if dependent["dependency_type"] == "discovered-from"]
    for dependent in discovered:
        if dependent["title"] == title:
            return {"id": dependent["id"], "uri": dependent["uri"], "title": title}
    if len(discovered) >= _MAX_DISCOVERED_BEADS:
        raise AbError(f"{run.id} has already led to {_MAX_DISCOVERED_BEADS} beads.", "Put the rest in your summary.")
    if private_data := find_private_data(run.host, f"{title}\n{description}"):
        raise AbError(f"The proposal holds {private_data[0]}.", "Leave that out.")
    is_for_other_rig = rig is not None and rig.lower() != run.rig.name.lower()
    created = create_bead(
        run.host,
        {"title": title, "description": description},
        labels=[f"rig:{rig}"] if is_for_other_rig else [],
        parent=None if is_for_other_rig and run.rig.has_boss else _find_enclosing_epic(run, bead),
        deps=[f"discovered-from:{bead['uri']}"],
        inherit_labels=False,
        caller=Caller(run.actor, run.rig.context, run.rig.name),
    )
    return {"id": created["id"], "uri": created["uri"], "title": created["title"]}


def create_reported_beads(run: Run, report: AgentReport) -> None:
    """Create a bead for each item under "discovered" in `report`. A failure becomes a note."""
    items = report.get("discovered")
    if not isinstance(items, list):
        return
    for item in items[:_MAX_DISCOVERED_BEADS]:
        fields = item if isinstance(item, dict) else {"title": item}
        title, description, rig = (str(fields.get(key) or "") for key in ("title", "description", "rig"))
        try:
            create_discovered_bead(run, title, description, rig or None)
        except AbError as error:
            run.notes.append(f"Discovered work was not filed. {error.message}")


def _find_enclosing_epic(run: Run, bead: BeadDetail) -> str | None:
    """Return the URI of the nearest epic above `bead`, else of its highest ancestor."""
    ancestors: list[str] = []
    while parents := [edge for edge in bead["dependencies"] if edge["type"] == PARENT_CHILD and edge.get("rig")]:
        parent = parents[0]
        if parent["uri"] in ancestors:
            break
        ancestors.append(parent["uri"])
        if parent["issue_type"] == "epic":
            break
        bead = get_bead(run.host, parent["uri"])
    return ancestors[-1] if ancestors else None
