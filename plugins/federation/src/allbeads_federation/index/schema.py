"""The schema of the index.

A bead's key is its rig's number, shifted left by `RIG_SHIFT`, plus its index in the rig. So each rig is a key range.
"""

INDEX_VERSION = 2
RIG_SHIFT = 28
BEAD_INDEX_MASK = (1 << RIG_SHIFT) - 1

KEYS_PARAMETER_SQL = "SELECT value FROM json_each(:keys)"
"""A subquery for the keys in the parameter `keys`, a JSON array. It has no limit on their number."""

TABLES = (
    """CREATE TABLE rigs (
        number INTEGER PRIMARY KEY AUTOINCREMENT,
        context TEXT NOT NULL,
        name TEXT NOT NULL COLLATE NOCASE,
        stamp TEXT NOT NULL,
        watched TEXT NOT NULL,   -- NUL-separated paths; empty if the store must be opened to detect a change
        snapshot TEXT NOT NULL,  -- the file that holds the complete records
        warnings TEXT NOT NULL,
        summary TEXT NOT NULL,
        UNIQUE (context, name))""",
    """CREATE TABLE beads (
        key INTEGER PRIMARY KEY,
        id TEXT, status TEXT, priority INTEGER, type TEXT, assignee TEXT,
        labels TEXT,             -- newline-separated, in lower case
        created REAL,
        updated REAL,
        deferred REAL,
        set_aside INTEGER,       -- pinned, ephemeral or meant for another rig
        live INTEGER AS (status NOT IN ('closed', 'pinned')))""",
    """CREATE TABLE edges (
        source INTEGER,
        place INTEGER,           -- the index in the bead's dependencies; negative for a private edge
        type TEXT,
        target INTEGER,          -- NULL while unresolved
        to_name TEXT,            -- the remaining columns are set only for a target that is not in the same store
        to_context TEXT,
        to_rig TEXT COLLATE NOCASE,
        any_child INTEGER,
        PRIMARY KEY (source, place)) WITHOUT ROWID""",
    "CREATE TABLE providers (rig INTEGER, capability TEXT, key INTEGER, UNIQUE (rig, capability, key))",
    "CREATE TABLE memories (rig INTEGER, key TEXT, value TEXT, PRIMARY KEY (rig, key)) WITHOUT ROWID",
    "CREATE TABLE blocked (key INTEGER PRIMARY KEY)",
    "CREATE INDEX by_deferral ON beads (deferred) WHERE deferred IS NOT NULL",
    "CREATE INDEX by_destination ON edges (to_context, to_rig) WHERE to_context IS NOT NULL",
    "CREATE INDEX unapproved ON beads (status) WHERE instr(labels, 'needs-approval')",
    "CREATE INDEX epics_under_way ON beads (status) WHERE status = 'in_progress' AND type = 'epic'",
    "CREATE INDEX fan_ins ON edges (source) WHERE type = 'waits-for'",
)

DEFERRED_INDEXES = (
    f"CREATE INDEX IF NOT EXISTS by_id ON beads (key >> {RIG_SHIFT}, id)",
    "CREATE INDEX IF NOT EXISTS by_urgency ON beads (priority, created DESC, id, status) WHERE live",
    "CREATE INDEX IF NOT EXISTS by_target ON edges (target, type)",
)
"""Creating these after the first load is faster than updating them during it."""


def get_key_range(rig_number: int) -> tuple[int, int]:
    """Return the first and the last possible key of a rig's beads."""
    return rig_number << RIG_SHIFT, ((rig_number + 1) << RIG_SHIFT) - 1
