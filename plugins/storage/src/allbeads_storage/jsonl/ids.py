"""Generation of bead ids with bd's algorithm, so that independent clones rarely generate the same id."""

import math
from collections.abc import Collection, Iterator
lazy from hashlib import sha256  # it loads OpenSSL, which only `create` needs

_BASE36_DIGITS = "0123456789abcdefghijklmnopqrstuvwxyz"
_HASH_BYTES_BY_LENGTH = frozendict({3: 2, 4: 3, 5: 4, 6: 4, 7: 5, 8: 5})
_MAX_COLLISION_PROBABILITY = 0.25
_NONCE_COUNT = 10


def generate_hash_ids(
    prefix: str, title: str, description: str, creator: str, nanoseconds: int, bead_count: int
) -> Iterator[str]:
    """Yield candidate ids, shortest first, for a store that has `bead_count` top-level beads."""
    lengths = [
        length
        for length in _HASH_BYTES_BY_LENGTH
        if 1 - math.exp(-(bead_count**2) / (2 * 36**length)) <= _MAX_COLLISION_PROBABILITY
    ]
    for length in lengths or [max(_HASH_BYTES_BY_LENGTH)]:
        for nonce in range(_NONCE_COUNT):
            digest = sha256(f"{title}|{description}|{creator}|{nanoseconds}|{nonce}".encode()).digest()
            number = int.from_bytes(digest[: _HASH_BYTES_BY_LENGTH[length]])
            digits = "".join(_BASE36_DIGITS[number // 36**exponent % 36] for exponent in reversed(range(length)))
            yield f"{prefix}-{digits}"


def allocate_child_id(parent_id: str, existing_ids: Collection[str]) -> str:
    """Return `PARENT.N`, where N is one more than any child number in `existing_ids`."""
    prefix = f"{parent_id}."
    suffixes = [
        bead_id.removeprefix(prefix).partition(".")[0] for bead_id in existing_ids if bead_id.startswith(prefix)
    ]
    numbers = [int(suffix) for suffix in suffixes if suffix.isdecimal() and len(suffix) < 10]
    return f"{prefix}{max(numbers, default=0) + 1}"
