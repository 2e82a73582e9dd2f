"""Finds the local changes that have not been pushed, by comparing beads with their baselines."""

from collections.abc import Iterator
from typing import NamedTuple

from allbeads.model import ISSUE_TYPES
from allbeads.protocols.sources import Source
from allbeads.records import BeadRecord
from allbeads_mirror.engine import comment_sync, field_merge
from allbeads_mirror.engine.field_merge import FieldValues
from allbeads_mirror.engine.session import SyncSession, get_export_label, get_setting
from allbeads_mirror.engine.write_buffer import get_edges
from allbeads_mirror.state import Edge, Link


class PendingChanges(NamedTuple):
    """The unpushed changes of one linked bead."""

    values: FieldValues
    labels: set[str]
    """The labels that were added or removed."""
    edges: set[Edge]
    """The edges that were added or removed."""
    comments: dict[str, str]
    """The text of each unsent comment, by its marker."""

    def format_summary(self) -> str:
        """Return the names of the changed fields, separated by commas."""
        collections = {"labels": self.labels, "edges": self.edges, "comments": self.comments}
        return ", ".join([*self.values, *(name for name, changes in collections.items() if changes)])


def find_beads_to_export(session: SyncSession, source: Source) -> Iterator[BeadRecord]:
    """Yield the beads that the settings of `source` select for export and that have no item yet."""
    buffer = session.get_buffer(source)
    for bead in buffer.beads.values():
        link = session.state.links.get((buffer.rig.name, bead["id"]))
        is_linked = bead.get("external_ref") or (link and (link.ref or link.source != source.name))
        if is_linked or not _is_exportable(bead):
            continue
        is_discovered = any(kind == "discovered-from" for kind, _ in get_edges(bead))
        if (
            get_setting(source, "export") == "all"
            or get_export_label(source) in (bead.get("labels") or ())
            or (is_discovered and get_setting(source, "export_discovered"))
        ):
            yield bead


def find_pending_changes(session: SyncSession, source: Source, link: Link) -> PendingChanges | None:
    """Return the changes to push for `link`, or None if there are none."""
    bead = session.get_bead(link)
    if bead is None or not link.item_id or not _is_exportable(bead) or link.key in session.failed_beads:
        return None
    labels: set[str] = set()
    if "labels" in source.fields:
        labels = field_merge.get_synced_labels(bead, get_export_label(source)) ^ link.local.labels
    baseline_edges = {(kind, target) for kind, target in link.local.edges if session.find_target_link(link, target)}
    changes = PendingChanges(
        values=field_merge.find_local_edits(link, bead, source.fields),
        labels=labels,
        edges=session.get_local_edges(link, bead) ^ baseline_edges,
        comments=comment_sync.find_unsent_comments(session.buffers[link.rig], bead, link),
    )
    return changes if any(changes) else None


def _is_exportable(bead: BeadRecord) -> bool:
    """Return whether `bead` is ordinary work. Gas Town marks its internal records with `gt:` labels."""
    if bead.get("ephemeral") or bead.get("wisp") or bead.get("is_template") or "-wisp-" in bead["id"]:
        return False
    if any(label.startswith("gt:") for label in bead.get("labels") or ()):
        return False
    return field_merge.get_field(bead, "issue_type") in ISSUE_TYPES
