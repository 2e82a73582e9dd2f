"""Incremental update of the index, in one transaction."""

import json
import os
from collections import Counter
from collections.abc import Sequence
from operator import attrgetter

from allbeads.host import Host
from allbeads.model import Rig
from allbeads_federation.index.database import IndexDatabase
from allbeads_federation.index.edge_resolver import resolve_all_edges, resolve_rig_edges
from allbeads_federation.index.freshness import IndexedRig, StoreProbe
from allbeads_federation.index.loader import clear_rig, load_rig
from allbeads_federation.index.readiness import update_blocked
from allbeads_federation.index.snapshots import write_snapshot_file
lazy from allbeads_federation.records import RigSummary

_MAX_SUMMARY_PREFIXES = 10


def update_index(host: Host, db: IndexDatabase, rigs: Sequence[Rig], probes: Sequence[StoreProbe]) -> None:
    """Load the stores of `probes`, and remove each rig that is not in `rigs`.

    The transaction stays open, so that the query sees exactly what was loaded.
    """
    db.begin_write()
    rows = db.execute("SELECT context, name, number, stamp, watched, snapshot, warnings FROM rigs")
    indexed = {row[:2]: IndexedRig(*row[2:]) for row in rows}
    # Another process may have loaded a store while this one waited for the write lock.
    pending = {
        rig_id: probe
        for probe in probes
        if (rig_id := (probe.rig.context, probe.rig.name)) not in indexed or indexed[rig_id].stamp != probe.stamp
    }
    registered = {(rig.context, rig.name) for rig in rigs}
    changed_rig_numbers = {}
    for rig_id, row in indexed.items():
        if rig_id in pending or rig_id not in registered:
            changed_rig_numbers[rig_id] = row.number
            clear_rig(db, row.number, will_reload=rig_id in registered)
            db.retire_snapshot(row.snapshot)
    with host.screen.progress("Indexing rigs", len(pending)) as advance:
        for rig_id, probe in pending.items():
            changed_rig_numbers[rig_id] = _index_rig(db, changed_rig_numbers.get(rig_id), probe)
            advance()
    db.create_deferred_indexes()
    if not changed_rig_numbers:
        return
    if indexed:
        dependent_keys = resolve_rig_edges(db, changed_rig_numbers)
    else:
        resolve_all_edges(db)
        dependent_keys = []
    update_blocked(db, list(changed_rig_numbers.values()), dependent_keys)


def _index_rig(db: IndexDatabase, rig_number: int | None, probe: StoreProbe) -> int:
    """Read and insert one rig, and return its number, which is allocated if `rig_number` is None."""
    rig = probe.rig
    snapshot = probe.read_snapshot()
    snapshot_name = db.generate_snapshot_name()
    write_snapshot_file(
        os.path.join(db.directory, snapshot_name), snapshot.data, [bead.span for bead in snapshot.beads]
    )
    warnings = list(snapshot.problems)
    error = f"{probe.error.message} {probe.error.hint}".strip() if probe.error else None
    if error:
        warnings.append(f"The rig {rig.full_name} is left out. {error}")
    watched = "\0".join(probe.watched_paths)
    row = (rig_number, rig.context, rig.name, probe.stamp, watched, snapshot_name, "\0".join(warnings))
    rig_number = int(db.fetch_value("INSERT INTO rigs VALUES (?, ?, ?, ?, ?, ?, ?, '') RETURNING number", row))
    prefix_counts = load_rig(db, rig_number, probe, snapshot)
    summary: RigSummary = {
        "statuses": Counter(map(attrgetter("status"), snapshot.beads)),
        "prefixes": [prefix for prefix, _ in prefix_counts.most_common(_MAX_SUMMARY_PREFIXES)],
        "updated": max(map(attrgetter("updated_at"), snapshot.beads)).timestamp() if snapshot.beads else None,
        "layout": probe.store.layout if probe.store else None,
        "error": error,
    }
    db.execute("UPDATE rigs SET summary = ? WHERE number = ?", [json.dumps(summary), rig_number])
    return rig_number
