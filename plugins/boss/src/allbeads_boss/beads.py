"""The labels, edges and derived ids that relate a Boss's beads to those of its rigs."""

from datetime import datetime
from hashlib import sha256
from string import ascii_lowercase, digits

from allbeads.model import Ref
from allbeads.records import BeadRecord

RIG_LABEL_PREFIX = "rig:"
"""`rig:NAME` assigns a bead to a rig, and `rig:*` to every rig."""
NEEDS_APPROVAL_LABEL = "needs-approval"

_ID_ALPHABET = digits + ascii_lowercase
_ID_LENGTH = 7


def is_awaiting_approval(bead: BeadRecord) -> bool:
    """Return whether the bead has the `needs-approval` label."""
    return NEEDS_APPROVAL_LABEL in (bead.get("labels") or ())


def list_edges(bead: BeadRecord) -> list[tuple[str, Ref]]:
    """Return the type and target of each of the bead's dependencies."""
    return [(edge["type"], Ref.parse(edge["depends_on_id"])) for edge in bead.get("dependencies") or ()]


def derive_bead_id(prefix: str, namespace: str, key: str) -> str:
    """Return a deterministic id, so that a merge deduplicates a bead that two Sheriffs both created."""
    number = int.from_bytes(sha256(f"{namespace.lower()}|{key}".encode()).digest())
    base = len(_ID_ALPHABET)
    suffix = "".join(_ID_ALPHABET[number // base**exponent % base] for exponent in range(_ID_LENGTH))
    return f"{prefix}-s{suffix}"


def parse_timestamp(value: object) -> float:
    """Return the POSIX time of an ISO 8601 timestamp in any zone and precision, or 0 if `value` is not one."""
    try:
        return datetime.fromisoformat(str(value)).timestamp()
    except ValueError, OverflowError:
        return 0
