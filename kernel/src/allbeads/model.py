"""The core domain types. They are named tuples because importing `dataclasses` would slow down every command."""

from collections.abc import Mapping, Sequence
from typing import Any, Literal, NamedTuple

Record = dict[str, Any]
"""An arbitrary JSON object. See `allbeads.records` for beads and other objects with known keys."""

type JsonValue = bool | int | float | str | Sequence[JsonValue] | Mapping[str, JsonValue] | None

Trust = Literal["trusted", "found", "untrusted"]
"""Whether a repository's files may configure programs and credentials.

A "found" rig was discovered but never registered, and is limited to local operations.
"""

NAME_PATTERN = r"[A-Za-z0-9_][A-Za-z0-9._-]{0,99}"
"""Valid names of contexts and rigs, which appear in URIs, mail addresses, edges and file names."""

STATUSES = ("open", "in_progress", "blocked", "deferred", "closed", "pinned", "hooked")
ISSUE_TYPES = ("task", "bug", "feature", "epic", "chore", "decision", "spike", "story", "milestone")
INACTIVE_STATUSES = ("closed", "pinned")
"""A bead with any other status can block and be blocked."""

BEAD_DEFAULTS: Mapping[str, Any] = frozendict(title="", status="open", priority=0, issue_type="task")
"""The values of absent fields. Older versions of bd omit priority 0, so an absent priority is 0 and not 2."""

PARENT_CHILD = "parent-child"
WAITS_FOR = "waits-for"
BLOCKING_EDGES = ("blocks", "conditional-blocks")
GATING_EDGES = (*BLOCKING_EDGES, WAITS_FOR, PARENT_CHILD)
EDGE_TYPES = (
    *GATING_EDGES,
    *("related", "relates-to", "discovered-from", "duplicates", "supersedes", "tracks", "until", "caused-by"),
    *("validates", "replies-to", "authored-by", "assigned-to", "approved-by", "attests", "delegated-from"),
)


class Rig(NamedTuple):
    """A repository in a context."""

    context: str
    name: str
    path: str
    trust: Trust = "trusted"
    has_boss: bool = False
    """Whether the context has a Boss. If so, a bead whose `rig:` label names another rig is not worked on here."""

    @property
    def full_name(self) -> str:
        """The unique name `context/rig`."""
        return f"{self.context}/{self.name}"


class Context(NamedTuple):
    """An identity, such as work or personal, with its rigs."""

    name: str
    rigs: tuple[Rig, ...]
    settings: Mapping[str, Any]
    """The context's validated config table, including the plugins' sections."""


class Ref(NamedTuple):
    """A reference to a bead."""

    rig: str
    """The rig's name or `context/rig`. Empty for a bare id."""
    id: str

    @classmethod
    def parse(cls, text: str) -> Ref:
        """Parse `ID`, `bead://RIG/ID` or `external:RIG:ID`."""
        if text.startswith("external:"):
            rig, _, name = text.removeprefix("external:").partition(":")
            return cls(rig, name)
        if text[:7].lower() == "bead://":
            rig, _, name = text[7:].rpartition("/")
            return cls(rig, name)
        return cls("", text)

    @property
    def display_form(self) -> str:
        """`bead://RIG/ID`, or the bare id."""
        return f"bead://{self.rig}/{self.id}" if self.rig else self.id

    @property
    def stored_form(self) -> str:
        """`external:RIG:ID`, which is the only cross-repository form that bd preserves, or the bare id."""
        return f"external:{self.rig}:{self.id}" if self.rig else self.id


def get_id_prefix(bead_id: str) -> str:
    """Return the prefix of a bead id, such as `app-web` for `app-web-a3f.2`."""
    return bead_id.rpartition("-")[0]
