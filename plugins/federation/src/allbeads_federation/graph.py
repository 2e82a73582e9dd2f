"""A consistent view of all beads (`Graph`), and the function that runs a query on it (`ask`)."""

import json
import os
import sqlite3
import time
from collections.abc import Callable, Iterable, Sequence

from allbeads.errors import AbError, AmbiguousError, NotFoundError, StoreError, suggest_spelling
from allbeads.files import compute_short_hash
from allbeads.hooks import GROUPS
from allbeads.host import Host
from allbeads.model import GATING_EDGES, PARENT_CHILD, Ref, Rig
from allbeads_federation.index.database import DamagedIndexError, IndexDatabase
from allbeads_federation.index.freshness import IndexedRig, probe_stores
from allbeads_federation.index.schema import INDEX_VERSION, RIG_SHIFT, get_key_range
from allbeads_federation.private_edges import PrivateEdge, load_private_edges
from allbeads_federation.registry.fleet import Fleet
lazy from allbeads.protocols.storage import Staleness
lazy from allbeads.records import StaleMark
lazy from allbeads_federation.index.updater import update_index
lazy from allbeads_federation.records import RigSummary

NO_RIGS_MESSAGE = "No rig is registered or near this directory. Run `ab init` or `ab rig add PATH`, or try `ab demo`."

_MAX_ATTEMPTS = 4
_HAS_EDGE_TO_UNKNOWN_RIG_SQL = f"""
    SELECT 1 FROM edges INDEXED BY by_destination CROSS JOIN beads ON key = source
    WHERE to_context IS NOT NULL AND target IS NULL AND live AND edges.type IN {GATING_EDGES}
      AND to_rig NOT IN (SELECT name FROM rigs)"""


def ask[T](host: Host, query: Callable[[Graph], T], *, context: str | None = None, rig: str | None = None) -> T:
    """Refresh the index, and return `query(graph)` for the rigs that `context` and `rig` select.

    If the index turns out to be damaged, it is rebuilt and `query` runs again, so `query` must have no side effects.
    """
    fleet = Fleet(host)
    selected_rigs = fleet.select_rigs(context, rig)
    for _ in range(_MAX_ATTEMPTS):
        db = IndexDatabase(_get_index_directory(host, fleet))
        try:
            return _run_query(host, fleet, db, selected_rigs, query)
        except DamagedIndexError as error:
            last_error = error
            db.discard()
        finally:
            db.close()
    raise AbError(f"The index {db.path} could not be rebuilt: {last_error}", "Delete its directory.") from last_error


def _run_query[T](host: Host, fleet: Fleet, db: IndexDatabase, rigs: Sequence[Rig], query: Callable[[Graph], T]) -> T:
    try:
        graph = Graph(host, fleet, db, rigs)
        try:
            return query(graph)
        finally:
            db.commit()  # the refresh is valid even if the query failed
    except sqlite3.DatabaseError as error:
        raise db.translate_error(error) from error


def _get_index_directory(host: Host, fleet: Fleet) -> str:
    """Return a separate directory for each config file or set of discovered rigs, and each set of storage plugins."""
    rig_source = host.paths.config if fleet.is_registered else fleet.rigs
    storage_plugins = host.plugins.list_entries(GROUPS["ab_open_store"])
    directory_name = compute_short_hash(repr((INDEX_VERSION, rig_source, storage_plugins)))
    return os.path.join(host.paths.cache, "index", directory_name)


class Graph:
    """The beads of all rigs within one transaction of the index. Use `ask` to get one.

    A bead is identified by an integer key, which is valid only for this object.

    Attributes:
        selected_rigs: The rigs that the query is about.
        context_rigs: The visible rigs of the contexts of `selected_rigs`.
        rigs_by_number: The visible rigs. A bead in any other rig can block, but must never be named.
        stale_rigs: The rigs whose export may be out of date.
        now: The time of the query, in seconds since the epoch.
    """

    def __init__(self, host: Host, fleet: Fleet, db: IndexDatabase, selected_rigs: Sequence[Rig]) -> None:
        self.host = host
        self.fleet = fleet
        self.db = db
        self.selected_rigs = selected_rigs
        self.now = time.time()
        self._indexed, staleness_by_rig = self._refresh_index()
        contexts = {rig.context for rig in selected_rigs}
        self.context_rigs = [rig for rig in fleet.visible_rigs if rig.context in contexts]
        self.rigs_by_number = {self._indexed[rig].number: rig for rig in fleet.visible_rigs if rig in self._indexed}
        self.stale_rigs = {rig: self._build_stale_mark(rig, staleness) for rig, staleness in staleness_by_rig.items()}
        self._print_warnings()

    def get_rig_number(self, rig: Rig) -> int:
        """Return the number that forms the high bits of the keys of the rig's beads."""
        return self._indexed[rig].number

    def format_rig_numbers(self, rigs: Iterable[Rig]) -> str:
        """Return the numbers of `rigs` as the body of an SQL list."""
        return ", ".join(str(self.get_rig_number(rig)) for rig in rigs)

    def get_rig(self, key: int) -> Rig | None:
        """Return the rig of a bead, or None if `AB_CONTEXT` hides it."""
        return self.rigs_by_number.get(key >> RIG_SHIFT)

    def get_snapshot_path(self, rig: Rig) -> str:
        """Return the path of the file that holds the rig's complete records."""
        return os.path.join(self.db.directory, self._indexed[rig].snapshot)

    def get_rig_warnings(self, rig: Rig) -> list[str]:
        """Return the problems that were found when the rig's store was read."""
        return [warning for warning in self._indexed[rig].warnings.split("\0") if warning]

    def get_rig_summary(self, rig: Rig) -> RigSummary:
        """Return the status counts, id prefixes, layout and read error of the rig's store."""
        text = self.db.fetch_value("SELECT summary FROM rigs WHERE number = ?", [self.get_rig_number(rig)])
        try:
            summary: RigSummary = json.loads(text)
        except ValueError as error:
            raise DamagedIndexError(str(error)) from error
        return summary

    def build_selection_condition(self, column: str = "beads.key") -> str:
        """Return an SQL condition that is true where `column` is the key of a bead in a selected rig."""
        if len(self.selected_rigs) == len(self._indexed):
            return "TRUE"
        if len(self.selected_rigs) == 1:
            first_key, last_key = get_key_range(self.get_rig_number(self.selected_rigs[0]))
            return f"{column} BETWEEN {first_key} AND {last_key}"
        return f"+{column} >> {RIG_SHIFT} IN ({self.format_rig_numbers(self.selected_rigs)})"

    def require_readable(self, rigs: Sequence[Rig] | None = None) -> None:
        """Raise StoreError if none of `rigs` (by default the selected rigs) can be read.

        Otherwise an empty result would be mistaken for "no work".
        """
        rigs = self.selected_rigs if rigs is None else rigs
        if rigs and all(self._indexed[rig].warnings and self.get_rig_summary(rig)["error"] for rig in rigs):
            cause = self.get_rig_summary(rigs[0])["error"] or ""
            raise StoreError(f"The rig {rigs[0].full_name} can't be read.", cause)

    def resolve_ref(self, text: str, candidate_rigs: Sequence[Rig] | None = None) -> int:
        """Return the key of the bead that an id or URI names in `candidate_rigs` (by default the selected rigs).

        Raises:
            NotFoundError: No bead matches.
            AmbiguousError: Several rigs have the id, and the current directory is in none of them.
        """
        ref = Ref.parse(text.strip())
        rigs = self.selected_rigs if candidate_rigs is None else candidate_rigs
        if ref.rig:
            rigs = [rig for rig in self.fleet.find_rigs_by_name(ref.rig) if rig in rigs]
        self.require_readable(rigs)
        sql = f"SELECT key FROM beads WHERE key >> {RIG_SHIFT} IN ({self.format_rig_numbers(rigs)}) AND id = ?"
        keys: list[int] = self.db.fetch_column(sql, [ref.id]) or self.db.fetch_column(f"{sql} COLLATE NOCASE", [ref.id])
        if not keys:
            raise NotFoundError(f"There is no bead `{text}`.", self._suggest_bead_id(ref, rigs))
        if len(keys) > 1 and (current_rig := self.fleet.current_rig):
            keys = [key for key in keys if self.get_rig(key) == current_rig] or keys
        if len(keys) > 1:
            choices = [self.get_uri(key) for key in keys]
            message = f"`{text}` is in several rigs: {', '.join(choices)}."
            raise AmbiguousError(message, "Name one of those, or run this inside its repository.", choices=choices)
        return keys[0]

    def has_bead(self, rig: Rig, bead_id: str) -> bool:
        """Return whether the rig has a bead with exactly this id."""
        sql = f"SELECT 1 FROM beads WHERE key >> {RIG_SHIFT} = ? AND id = ?"
        return bool(self.db.fetch_value(sql, [self.get_rig_number(rig), bead_id]))

    def get_bead_id(self, key: int) -> str:
        """Return the id of a bead."""
        bead_id: str = self.db.fetch_value("SELECT id FROM beads WHERE key = ?", [key])
        return bead_id

    def get_uri(self, key: int) -> str:
        """Return the `bead://` URI of a bead in a visible rig."""
        return self.fleet.format_uri(self.rigs_by_number[key >> RIG_SHIFT], self.get_bead_id(key))

    def _suggest_bead_id(self, ref: Ref, rigs: Sequence[Rig]) -> str:
        if not self.fleet.visible_rigs:
            return NO_RIGS_MESSAGE
        rig_numbers = self.format_rig_numbers(rigs)
        sql = f"SELECT id FROM beads WHERE key >> {RIG_SHIFT} IN ({rig_numbers}) AND instr(id, ?) LIMIT 100"
        similar_ids = self.db.fetch_column(sql, [ref.id]) or self.db.fetch_column(sql, [ref.id[:-1]])
        if len(similar_ids) == 1:
            return f"Did you mean `{similar_ids[0]}`?"
        return suggest_spelling(ref.id, similar_ids) or "`ab search` finds beads by their text."

    def _refresh_index(self) -> tuple[dict[Rig, IndexedRig], dict[Rig, Staleness]]:
        """Index each changed store that the result can depend on, and leave a transaction open."""
        private_edges = load_private_edges(self.host)
        required_rigs = self._list_required_rigs(private_edges)
        self.db.begin_read()
        indexed, _ = self._read_indexed_rigs()
        self.db.commit()  # an export can be slow, and the read lock would block writers meanwhile
        probes = probe_stores(self.host, required_rigs, indexed, private_edges)
        self.db.begin_read()
        indexed, has_removed_rigs = self._read_indexed_rigs()
        changed = [probe for probe in probes if probe.rig not in indexed or indexed[probe.rig].stamp != probe.stamp]
        if changed or has_removed_rigs or self.db.is_empty:
            update_index(self.host, self.db, self.fleet.rigs, changed)
            indexed, _ = self._read_indexed_rigs()
        if any(rig not in indexed for rig in required_rigs):
            raise DamagedIndexError("a rig was removed from the index while it was being checked")
        return indexed, {probe.rig: probe.staleness for probe in probes if probe.staleness}

    def _list_required_rigs(self, private_edges: Sequence[PrivateEdge]) -> list[Rig]:
        """Return the rigs of the selected contexts, and of each context that private edges make them depend on."""
        contexts = {rig.context for rig in self.selected_rigs}
        # A bead depends on its blockers, and a parent also depends on its children.
        dependencies = {(edge.context, edge.to_context) for edge in private_edges}
        dependencies |= {(edge.to_context, edge.context) for edge in private_edges if edge.type == PARENT_CHILD}
        while new_contexts := {target for source, target in dependencies if source in contexts} - contexts:
            contexts |= new_contexts
        return [rig for rig in self.fleet.rigs if rig.context in contexts]

    def _read_indexed_rigs(self) -> tuple[dict[Rig, IndexedRig], bool]:
        """Return the row of each rig, and whether the index has rows for rigs that are no longer registered."""
        if self.db.is_empty:
            return {}, False
        rigs = {(rig.context, rig.name): rig for rig in self.fleet.rigs}
        rows = self.db.execute("SELECT context, name, number, stamp, watched, snapshot, warnings FROM rigs").fetchall()
        indexed = {rigs[row[:2]]: IndexedRig(*row[2:]) for row in rows if row[:2] in rigs}
        return indexed, len(indexed) < len(rows)

    def _build_stale_mark(self, rig: Rig, staleness: Staleness) -> StaleMark:
        as_of = staleness.as_of or self.get_rig_summary(rig)["updated"] or self.now
        return {
            "reason": staleness.reason,
            "as_of": time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(max(0, as_of))),
            "age_seconds": max(0, round(self.now - as_of)),
        }

    def _print_warnings(self) -> None:
        screen = self.host.screen
        if not self.fleet.is_registered and self.db.fetch_value(_HAS_EDGE_TO_UNKNOWN_RIG_SQL):
            screen.warn(
                "Some beads wait for others in repositories that are not in view, so this result may be wrong. "
                "Run the command in their common parent directory, or register them with `ab rig add`."
            )
        for rig in self.selected_rigs:
            for warning in self.get_rig_warnings(rig):
                screen.warn(warning)
            if stale_mark := self.stale_rigs.get(rig):
                age = format_age(stale_mark["age_seconds"])
                screen.warn(f"{rig.full_name} may be stale: its export is {age} old. {stale_mark['reason']}")


def format_age(seconds: float) -> str:
    """Format a duration in the largest unit that gives a count of at least two, such as "3 hours"."""
    for unit, unit_seconds in (("days", 86400), ("hours", 3600), ("minutes", 60)):
        if seconds >= 2 * unit_seconds:
            return f"{seconds // unit_seconds:.0f} {unit}"
    return f"{seconds:.0f} s"
