"""Reads the Janitor's existing beads from a store."""

import json
from collections.abc import Mapping
from typing import NamedTuple

from allbeads.errors import StoreError
from allbeads.model import INACTIVE_STATUSES, PARENT_CHILD
from allbeads.protocols.storage import Store
from allbeads.records import BeadRecord
from allbeads_janitor.reconciliation.fingerprints import TopicState, parse_state_comments

JANITOR_ACTOR = "janitor"
ANALYSIS_KEY = "analysis"
_LABEL_PREFIX = f"{JANITOR_ACTOR}:"


class Backlog(NamedTuple):
    """The Analysis bead, and each topic's bead and recorded state by topic key."""

    analysis: BeadRecord | None = None
    beads: Mapping[str, BeadRecord] = frozendict()
    states: Mapping[str, TopicState] = frozendict()
    active_child_ids: frozenset[str] = frozenset()
    """The children that keep the Analysis bead open, including those that users created."""


def build_labels(key: str) -> list[str]:
    """Return the labels that identify the bead of the topic `key`."""
    return [JANITOR_ACTOR, _LABEL_PREFIX + key]


def read_backlog(store: Store) -> Backlog:
    """Return the backlog in `store`. Raises `StoreError` if the store is stale or has unreadable beads."""
    if export := store.export:
        if not export.is_current():
            export.update(lambda: None)
        if stale := export.staleness():
            raise StoreError(f"{store.folder} is stale: {stale.reason}", "Run `ab doctor` for details.")
    snapshot = store.read()
    if snapshot.unreadable:  # An unreadable bead may be the Janitor's, and would then be filed twice.
        raise StoreError(f"{store.folder} has beads that can't be read.", "Run `ab repair` first.")
    beads_by_id = {bead.id: bead for bead in snapshot.beads}

    def load_record(bead_id: str) -> BeadRecord:
        bead = beads_by_id[bead_id]
        record: BeadRecord = json.loads(snapshot.data[slice(*bead.span)])
        return {**record, "id": bead_id, "status": bead.status}

    beads: dict[str, BeadRecord] = {}
    labelled = [(bead, label) for bead in snapshot.beads for label in bead.labels if label.startswith(_LABEL_PREFIX)]
    for bead, label in sorted(labelled, key=lambda pair: (pair[0].created_at, pair[0].id)):
        # The label alone is not enough, because a user's bead inherits the labels of its parent.
        if (record := load_record(bead.id)).get("created_by") == JANITOR_ACTOR:
            beads.setdefault(label.removeprefix(_LABEL_PREFIX), record)
    analysis = beads.pop(ANALYSIS_KEY, None)
    if analysis is None:
        return Backlog(beads=beads)
    states = parse_state_comments(store.comments(analysis))
    beads |= {key: load_record(state.bead_id) for key, state in states.items() if state.bead_id in beads_by_id}
    active_child_ids = frozenset(
        bead.id
        for bead in snapshot.beads
        if bead.status not in INACTIVE_STATUSES
        and any((edge.type, edge.depends_on_id) == (PARENT_CHILD, analysis["id"]) for edge in bead.dependencies)
    )
    return Backlog(analysis, beads, states, active_child_ids)
