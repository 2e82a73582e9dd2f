"""The cost database. It has one charge for each model call; a NULL `usd` means that the cost is unknown."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from allbeads.database import SqliteFormat
from allbeads.host import Host
from allbeads_swarm.database import SwarmDatabase


class TokenCounts(NamedTuple):
    """The token columns of a charge. `input_tokens` includes the cached and cache-write tokens."""

    input_tokens: int | None
    output_tokens: int | None
    cached_tokens: int | None
    cache_write_tokens: int | None


class ChargeFilter(NamedTuple):
    """A SQL condition on the `charges` table. A `+` before a column keeps SQLite from using an index on it."""

    condition: str
    parameters: Sequence[object]


_SCHEMA = """
    CREATE TABLE IF NOT EXISTS charges (
        id INTEGER PRIMARY KEY, at REAL, context TEXT, rig TEXT, bead TEXT, run TEXT, epic TEXT, allowance TEXT,
        provider TEXT, model TEXT, input_tokens INTEGER, output_tokens INTEGER, cached_tokens INTEGER,
        cache_write_tokens INTEGER, usd REAL);
    CREATE INDEX IF NOT EXISTS by_bead ON charges (context, rig, bead, usd, input_tokens, output_tokens);
    CREATE INDEX IF NOT EXISTS by_time ON charges (at, context, usd);
    CREATE INDEX IF NOT EXISTS by_allowance ON charges (allowance, at, usd);
    CREATE INDEX IF NOT EXISTS unpriced ON charges (allowance, at) WHERE usd IS NULL;
    CREATE TABLE IF NOT EXISTS allowances (
        id TEXT PRIMARY KEY, scope TEXT, usd REAL, runs INTEGER, daily INTEGER, opened REAL, closed INTEGER);
    CREATE TABLE IF NOT EXISTS warnings (key TEXT PRIMARY KEY, at REAL)"""
_FORMAT = SqliteFormat(
    1,
    _SCHEMA,
    damage_hint="If it is damaged, restore it, or move it away to count from zero.",
    durable=False,
    initialize_unversioned=True,
    busy_timeout=30,
)


class CostDatabase(SwarmDatabase):
    """A connection to `spend.sqlite`."""

    def __init__(self, host: Host) -> None:
        super().__init__(host, "spend.sqlite", _FORMAT)

    def save_charge(self, columns: Mapping[str, object]) -> int:
        """Insert a charge, or replace the one with the `id` in `columns`. Return its id."""
        placeholders = ", ".join("?" * len(columns))
        sql = f"INSERT OR REPLACE INTO charges ({', '.join(columns)}) VALUES ({placeholders})"
        self.execute_sql(sql, list(columns.values()))
        return int(self.query_value("SELECT last_insert_rowid()"))


def build_bead_filter(key: Sequence[str]) -> ChargeFilter:
    """Select the charges of the bead with this context, rig and id."""
    return ChargeFilter("(context, rig, bead) = (?, ?, ?)", key)


def build_context_filter(context: str, since: float) -> ChargeFilter:
    """Select a context's charges from the Unix time `since` on."""
    return ChargeFilter("+context = ? AND at >= ?", [context, since])
