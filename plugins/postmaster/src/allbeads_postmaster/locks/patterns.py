"""Whether two lock patterns can cover the same file.

A pattern is a path relative to the rig's root. `*` and `?` match within a name, and `**` spans directories. Brackets
are literal, as in `app/[id].tsx`. The pattern of a directory ends in `/**`.
"""

from functools import lru_cache

from allbeads.globs import globs_intersect, is_glob


@lru_cache(maxsize=65536)
def patterns_overlap(first: str, second: str) -> bool:
    """Return whether two patterns overlap. A path overlaps everything below it, since it may become a directory."""
    if first.startswith(second + "/") or second.startswith(first + "/"):
        return True
    if is_glob(first) or is_glob(second):
        return globs_intersect(first, second)
    return first == second
