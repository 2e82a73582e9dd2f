"""Channel routing in the gutter between two columns.

The links that leave one vertex share a vertical segment, the trunk. A track is an x offset within the gutter.
"""

from collections import defaultdict
from collections.abc import Sequence
from heapq import heapify, heappop, heappush

_DOGLEG_OFFSETS = tuple(distance * sign for distance in range(1, 9) for sign in (1, -1))


class Trunk:
    """A vertical segment, with the rows at which it connects to each side of the gutter."""

    __slots__ = ("direction", "dogleg", "left_rows", "right_rows", "source_row", "track")

    def __init__(self, source_row: int, direction: int) -> None:
        self.source_row = source_row
        self.direction = direction
        self.left_rows = [source_row] if direction > 0 else []
        self.right_rows = [] if direction > 0 else [source_row]
        self.track = 0
        self.dogleg: tuple[int, int] | None = None
        """The track and the row of an initial detour that avoids another trunk."""

    def add_target_row(self, row: int) -> None:
        """Record a row at which a link leaves this trunk."""
        rows = self.left_rows if self.direction < 0 else self.right_rows
        rows.append(row)

    def get_sort_key(self) -> tuple[int, int]:
        """Return the left-to-right order that minimizes crossings. Same-column trunks nest, shortest innermost."""
        if not self.direction:
            return 2, min(self.right_rows) - max(self.right_rows)
        left_row, right_row = self.left_rows[0], self.right_rows[0]
        return (0, -left_row) if right_row > left_row else (1, left_row)


def assign_tracks(trunks: Sequence[Trunk], height: int) -> int:
    """Set each trunk's `track`, and return the number of tracks.

    A trunk that connects to the left in some row must lie left of every trunk that connects to the right in that
    row, or the two would look joined. Where these constraints form a cycle, one trunk gets a dogleg.
    """
    bent_trunks = [trunk for trunk in trunks if len({*trunk.left_rows, *trunk.right_rows}) > 1]
    if len(bent_trunks) < 2:
        return len(bent_trunks)
    bent_trunks.sort(key=Trunk.get_sort_key)
    successors = _build_constraints(bent_trunks)
    in_degrees = [0] * len(bent_trunks)
    for indexes in successors:
        for index in indexes:
            in_degrees[index] += 1
    ready = [index for index, in_degree in enumerate(in_degrees) if not in_degree]
    heapify(ready)
    allocator = _TrackAllocator(height, {row for trunk in trunks for row in (*trunk.left_rows, *trunk.right_rows)})
    # Evaluated lazily, so that it skips the trunks whose constraints have been removed meanwhile.
    cycle_breakers = (index for index in range(len(bent_trunks)) if successors[index])
    while (index := heappop(ready) if ready else next(cycle_breakers, -1)) >= 0:
        trunk = bent_trunks[index]
        if in_degrees[index]:
            allocator.add_dogleg(trunk)
        else:
            trunk.track = allocator.allocate_track(trunk.left_rows + trunk.right_rows)
        for successor in successors[index]:
            in_degrees[successor] -= 1
            if not in_degrees[successor]:
                heappush(ready, successor)
        successors[index] = []
    return allocator.track_count


def _build_constraints(trunks: Sequence[Trunk]) -> list[list[int]]:
    """Return, for each trunk, the indexes of the trunks that must lie to its right."""
    indexes_by_right_row = defaultdict(list)
    for index, trunk in enumerate(trunks):
        for row in trunk.right_rows:
            indexes_by_right_row[row].append(index)
    return [
        [other for row in trunk.left_rows for other in indexes_by_right_row.get(row, ()) if other != index]
        for index, trunk in enumerate(trunks)
    ]


class _TrackAllocator:
    def __init__(self, height: int, used_rows: set[int]) -> None:
        self.track_count = 0
        self._next_free_tracks = [0] * height
        self._used_rows = used_rows

    def allocate_track(self, rows: list[int]) -> int:
        """Reserve the first track that is to the right of all tracks in use within the range of `rows`."""
        start, stop = min(rows), max(rows) + 1
        track = max(self._next_free_tracks[start:stop])
        self._next_free_tracks[start:stop] = [track + 1] * (stop - start)
        self.track_count = max(self.track_count, track + 1)
        return track

    def add_dogleg(self, trunk: Trunk) -> None:
        """Move the entry of a rightward `trunk` to the nearest unused row, if there is one."""
        if trunk.direction <= 0:
            return
        for offset in _DOGLEG_OFFSETS:
            row = trunk.source_row + offset
            if 0 <= row < len(self._next_free_tracks) and row not in self._used_rows:
                self._used_rows.add(row)
                trunk.dogleg = self.allocate_track([trunk.source_row, row]), row
                trunk.left_rows = [row]
                return
