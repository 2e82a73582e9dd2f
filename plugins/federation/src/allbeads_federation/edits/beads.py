"""Updating, claiming, closing, reopening and deleting beads."""

from allbeads.errors import AbError, HeldError, NotFoundError, StoreError, UsageError
from allbeads.host import Host
from allbeads.model import PARENT_CHILD
from allbeads.protocols.writing import Change
from allbeads_federation.edits.fields import MAX_TEXT_BYTES, validate_bead_fields, validate_labels, validate_text
from allbeads_federation.edits.writers import BeadLocation, Caller, build_write_result, lock_across_stores, open_writer
from allbeads_federation.graph import Graph, ask
from allbeads_federation.private_edges import load_private_edges, save_private_edges
from allbeads_federation.queries.bead_loader import load_bead_summaries
from allbeads_federation.registry.fleet import Fleet
lazy from allbeads.records import FederatedBeadRecord
lazy from allbeads_federation.queries.detail import load_bead_detail
lazy from allbeads_federation.queries.filters import Filter
lazy from allbeads_federation.queries.lists import ready
lazy from allbeads_federation.records import BeadDetail, DeletedBead

_CLAIM_BATCH_SIZE = 10
_MAX_LISTED = 10


def update_bead(host: Host, ref: str, change: Change, caller: Caller = Caller()) -> FederatedBeadRecord:
    """Validate `change` and apply it to one bead. Setting the status to closed has the guards of `close_bead`."""
    change = _validate_change(change)

    def locate_and_check(graph: Graph) -> BeadLocation:
        key = graph.resolve_ref(ref)
        if change.fields.get("status") == "closed" and not change.force:
            _require_closable(graph, key)
        elif change.claim != "no" and (blockers := load_bead_detail(graph, key).get("blocked_by")):
            host.screen.warn(f"{ref} still waits for {', '.join(blockers)}.")
        return BeadLocation.from_key(graph, key)

    location = ask(host, locate_and_check, context=caller.context, rig=caller.rig)
    return _apply_change(host, location, change, caller)


def close_bead(
    host: Host, ref: str, reason: str = "", *, force: bool = False, caller: Caller = Caller()
) -> FederatedBeadRecord:
    """Close a bead. Without `force`, refuse one that is blocked or pinned, or an epic that has live children."""
    fields = {"status": "closed"}
    if reason:
        fields["close_reason"] = reason
    return update_bead(host, ref, Change(fields, force=force), caller)


def reopen_bead(host: Host, ref: str, reason: str = "", caller: Caller = Caller()) -> FederatedBeadRecord:
    """Set a closed bead's status to open, and add `reason` as a comment."""
    validate_text("reason", reason, MAX_TEXT_BYTES)
    location, bead = _load_bead(host, ref, caller)
    if bead["status"] not in ("closed", "open"):
        raise AbError(f"{ref} is {bead['status']}, not closed.", f"To free it, run `ab update {ref} -s open -a ''`.")
    with open_writer(host, location.rig, caller) as (writer, _):
        if reason:
            writer.comment(location.id, reason)
        record = writer.update(location.id, Change({"status": "open"}))
    return build_write_result(host, location.rig, record)


def claim_next_bead(
    host: Host, bead_filter: Filter, *, sort: str = "priority", actor: str | None = None
) -> FederatedBeadRecord | None:
    """Claim the first claimable bead in the order `sort`, or return None if there is none.

    A rig that cannot be written is skipped with a warning. Its error is raised if no other rig has a bead to claim.
    """
    fleet = Fleet(host)
    skipped_uris: set[str] = set()
    last_error: AbError | None = None

    def list_candidates() -> list[FederatedBeadRecord]:
        batch_filter = bead_filter._replace(limit=len(skipped_uris) + _CLAIM_BATCH_SIZE)
        return [
            bead for bead in ready(host, batch_filter, claimable=True, sort=sort) if bead["uri"] not in skipped_uris
        ]

    # The lock serializes claimants, so that they do not all race for the same first bead.
    with lock_across_stores(host, "claims"):
        while candidates := list_candidates():
            for bead in candidates:
                rig = fleet.resolve_rig(bead["rig"], bead["context"])
                skipped_uris.add(bead["uri"])
                try:
                    return _apply_change(host, BeadLocation(rig, bead["id"]), Change(claim="once"), Caller(actor))
                except (StoreError, NotFoundError) as error:
                    host.screen.warn(f"Nothing could be claimed in {rig.full_name}. {error.message}")
                    skipped_uris.update(other["uri"] for other in ready(host, Filter(rig=rig.full_name, limit=0)))
                    last_error = error
                    break
                except HeldError:
                    continue
    if last_error:
        raise last_error
    return None


def delete_bead(
    host: Host, ref: str, reason: str = "", *, force: bool = False, caller: Caller = Caller()
) -> DeletedBead:
    """Delete a bead and its outgoing private edges. As in bd, without `force` this only raises a description."""
    location, bead = _load_bead(host, ref, caller)
    if not force:
        message = f"{bead['uri']} ({bead['title']}) was not deleted."
        if dependent_uris := [dependent["uri"] for dependent in bead["dependents"]]:
            message += f" {len(dependent_uris)} bead(s) have an edge to it: {_format_refs(dependent_uris)}."
        raise UsageError(message, "Add --force to delete it.")
    with open_writer(host, location.rig, caller) as (writer, _):
        writer.delete(location.id, validate_text("reason", reason, MAX_TEXT_BYTES))
    with lock_across_stores(host, "edges"):
        edges = load_private_edges(host)
        remaining_edges = [edge for edge in edges if not location.is_source_of(edge)]
        if remaining_edges != edges:
            save_private_edges(host, remaining_edges)
    for dependent in bead["dependents"]:
        if (dependent["context"], dependent["rig"]) != (location.rig.context, location.rig.name):
            uri = dependent["uri"]
            host.screen.warn(f"{uri} still has an edge to it. `ab dep remove {uri} {bead['uri']}` removes the edge.")
    return {
        "id": bead["id"],
        "title": bead["title"],
        "rig": bead["rig"],
        "context": bead["context"],
        "uri": bead["uri"],
        "deleted": True,
    }


def _validate_change(change: Change) -> Change:
    change = change._replace(
        fields=validate_bead_fields(change.fields),
        add_labels=validate_labels(change.add_labels),
        remove_labels=validate_labels(change.remove_labels),
        append_notes=validate_text("note", change.append_notes, MAX_TEXT_BYTES),
    )
    if change.append_notes and "notes" in change.fields:  # bd accepts only one of the two
        notes = "\n".join(str(text) for text in (change.fields["notes"], change.append_notes) if text)
        change = change._replace(fields={**change.fields, "notes": notes}, append_notes="")
    if change.claim != "no" and change.fields.keys() & {"status", "assignee"}:
        raise UsageError("A claim sets the status and the assignee itself.", "Name the claimant with --actor.")
    return change


def _load_bead(host: Host, ref: str, caller: Caller) -> tuple[BeadLocation, BeadDetail]:
    def run_query(graph: Graph) -> tuple[BeadLocation, BeadDetail]:
        key = graph.resolve_ref(ref)
        return BeadLocation.from_key(graph, key), load_bead_detail(graph, key)

    return ask(host, run_query, context=caller.context, rig=caller.rig)


def _apply_change(host: Host, location: BeadLocation, change: Change, caller: Caller) -> FederatedBeadRecord:
    with open_writer(host, location.rig, caller) as (writer, author):
        # All of a user's agents share the default author name, so it cannot prove who holds a claim.
        if change.claim == "repeatable" and not author.is_chosen:
            change = change._replace(claim="once")
        record = writer.update(location.id, change)
    return build_write_result(host, location.rig, record)


def _require_closable(graph: Graph, key: int) -> None:
    bead = load_bead_detail(graph, key)
    if bead["status"] == "closed":
        return
    sql = "SELECT key FROM edges JOIN beads ON key = source WHERE target = ? AND edges.type = ? AND live"
    live_children = load_bead_summaries(graph, graph.db.fetch_column(sql, [key, PARENT_CHILD]))
    child_uris = [child["uri"] for child in live_children.values()]
    if bead.get("blocked_by"):
        cause = f"waits for {_format_refs(bead['blocked_by'])}"
    elif bead["issue_type"] == "epic" and child_uris:
        cause = f"has {len(child_uris)} unfinished child(ren): {_format_refs(child_uris)}"
    elif bead["status"] == "pinned" or bead.get("pinned"):
        cause = "is pinned"
    else:
        if child_uris:  # bd closes any parent that is not an epic
            graph.host.screen.warn(f"{bead['id']} leaves unfinished child(ren) behind: {_format_refs(child_uris)}.")
        return
    raise AbError(f"{bead['id']} was not closed, as it {cause}.", "Add --force to close it anyway.", can_force=True)


def _format_refs(refs: list[str]) -> str:
    return ", ".join(refs[:_MAX_LISTED])
