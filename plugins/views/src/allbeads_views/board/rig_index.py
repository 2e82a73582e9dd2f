"""The in-memory index of one rig's cards.

A *rank* is an integer that orders cards across rigs. Its low bits (`BEAD_INDEX_MASK`) are the bead's index in its rig.
A *mask* is an integer with one byte for each bead, in board order, which is 1 if the bead matches. Masks are built and
combined by builtins, so filtering runs no Python code for each bead.
"""

from collections.abc import Iterable, Iterator
from functools import cached_property, reduce
from itertools import accumulate, compress, pairwise, repeat
from operator import and_, contains, or_
from sys import intern
from typing import Literal, NamedTuple

from allbeads.model import Rig
from allbeads_federation.api import (
    BEAD_INDEX_MASK,
    Graph,
    get_board_outline,
    get_first_bead_key,
    load_search_headings,
    read_snapshot_bead,
    search_bead_keys,
)
from allbeads_views.board.filters import ParsedFilter
lazy from allbeads.records import BeadRecord

_MAX_CACHED_MASKS = 48
_MAX_CACHED_SEARCHES = 8

type _Field = Literal["tags", "assignees", "headings"]


class Lane(NamedTuple):
    """One rig's cards in one column. Matching ranks are extracted only when they are iterated."""

    all_ranks: list[int]
    selectors: bytes | None = None
    """This lane's slice of the filter's mask, or None if there is no filter."""

    @property
    def size(self) -> int:
        """The number of matching cards."""
        return len(self.all_ranks) if self.selectors is None else self.selectors.count(1)

    def iter_ranks(self) -> Iterator[int]:
        """Yield the ranks of the matching cards, in ascending order."""
        return iter(self.all_ranks) if self.selectors is None else compress(self.all_ranks, self.selectors)


class RigIndex:
    """The ids, ranks and filterable fields of a rig's beads, as of the snapshot that `signature` identifies."""

    def __init__(self, graph: Graph, rig: Rig, signature: object) -> None:
        self.rig = rig
        self.signature = signature
        self.first_key = get_first_bead_key(graph, rig)
        self._snapshot_path = graph.get_snapshot_path(rig)
        self.ids, lane_sizes, self._ranks, tags, assignees = get_board_outline(graph, rig)
        self._lane_slices = [slice(start, stop) for start, stop in pairwise([0, *accumulate(lane_sizes)])]
        self._lane_ranks = [self._ranks[lane_slice] for lane_slice in self._lane_slices]
        self._values: dict[_Field, list[str]] = {
            "tags": list(map(intern, tags)),
            "assignees": list(map(intern, assignees)),
        }
        self._distinct_values = {field: "\0".join(set(values)) for field, values in self._values.items()}
        self._mask_cache: dict[tuple[_Field, str], int] = {}
        self._search_cache: dict[tuple[str, ...], int] = {}

    @property
    def has_headings(self) -> bool:
        """Whether `load_headings` has run."""
        return "headings" in self._values

    def filter_lanes(self, query: ParsedFilter, assigned_ids: Iterable[str] = ()) -> list[Lane]:
        """Return a lane for each column. The beads in `assigned_ids` match `query.agents` whatever their assignee."""
        if not query.matches_location(self.rig.context, self.rig.name):
            return [Lane([]) for _ in self._lane_ranks]
        masks = [self._get_mask("tags", f"\n{tag}\n") for tag in query.tags]
        if query.priorities:
            masks.append(reduce(or_, (self._get_mask("tags", f"\t{priority}\n") for priority in query.priorities)))
        if query.agents:
            assigned = self._build_index_mask(
                {index for index in map(self.find_bead, assigned_ids) if index is not None}
            )
            masks.append(reduce(or_, (self._get_mask("assignees", agent) for agent in query.agents), assigned))
        if (search_mask := self._search_cache.get(query.search_terms)) is not None:
            masks.append(search_mask)
        elif self.has_headings:
            masks += [self._get_mask("headings", term) for term in query.search_terms]
        elif query.search_terms:
            masks.append(0)
        if not masks:
            return [Lane(ranks) for ranks in self._lane_ranks]
        mask = reduce(and_, masks)
        selectors = mask.to_bytes(len(self._ranks)) if mask else b""
        return [
            Lane(ranks, selectors[lane_slice])
            for ranks, lane_slice in zip(self._lane_ranks, self._lane_slices, strict=True)
        ]

    def find_bead(self, bead_id: str) -> int | None:
        """Return the index of the bead in this rig, if it exists."""
        return self.ids.index(bead_id) if bead_id in self.ids else None

    def read_bead(self, bead_index: int) -> BeadRecord | None:
        """Read a bead from the snapshot. Return None if the store has changed since this index was built."""
        return read_snapshot_bead(self._snapshot_path, bead_index, self.ids[bead_index])

    def is_ready(self, bead_index: int) -> bool:
        """Return whether `ab ready` would list the bead."""
        return bead_index in self._ready_indexes

    def is_current(self, graph: Graph) -> bool:
        """Return whether `graph` still has the snapshot from which this index was built."""
        return self.rig in graph.selected_rigs and graph.get_snapshot_path(self.rig) == self._snapshot_path

    def load_headings(self, graph: Graph) -> None:
        """Load the ids, titles and labels, so that search terms match them without a query."""
        headings = load_search_headings(graph, self.rig)
        joined = "\n".join([headings[rank & BEAD_INDEX_MASK] for rank in self._ranks])
        # Splitting reallocates the strings contiguously and in board order, which makes scanning them faster.
        self._values["headings"] = joined.split("\n") if self._ranks else []

    def has_search_result(self, terms: tuple[str, ...]) -> bool:
        """Return whether `run_search` is unnecessary for `terms`."""
        return not terms or terms in self._search_cache

    def run_search(self, graph: Graph, terms: tuple[str, ...]) -> None:
        """Run the full-text search of `ab search` for `terms`, and cache the result for `filter_lanes`."""
        mask = self._build_index_mask({key & BEAD_INDEX_MASK for key in search_bead_keys(graph, self.rig, terms)})
        self._search_cache = dict(list(self._search_cache.items())[-_MAX_CACHED_SEARCHES:]) | {terms: mask}

    @cached_property
    def _ready_indexes(self) -> set[int]:
        selectors = self._get_mask("tags", "\nready\n").to_bytes(len(self._ranks))
        return {rank & BEAD_INDEX_MASK for rank in compress(self._ranks, selectors)}

    def _get_mask(self, field: _Field, substring: str) -> int:
        mask = self._mask_cache.get((field, substring))
        if mask is None:
            mask = self._build_substring_mask(field, substring)
            if len(self._mask_cache) > _MAX_CACHED_MASKS:
                # The cache is replaced instead of pruned, because another thread may be reading it.
                self._mask_cache = dict(list(self._mask_cache.items())[_MAX_CACHED_MASKS // 2 :])
            self._mask_cache[field, substring] = mask
        return mask

    def _build_substring_mask(self, field: _Field, substring: str) -> int:
        values = self._values[field]
        if field in self._distinct_values and substring not in self._distinct_values[field]:
            return 0
        # While the user types, only the beads that matched the previous prefix need another check.
        prefix_mask = self._mask_cache.get((field, substring[:-1]))
        if prefix_mask is None or prefix_mask.bit_count() > len(values) // 4:
            return int.from_bytes(bytes(map(contains, values, repeat(substring))))
        selectors = bytearray(prefix_mask.to_bytes(len(values)))
        position = -1
        while (position := selectors.find(1, position + 1)) >= 0:
            selectors[position] = substring in values[position]
        return int.from_bytes(selectors)

    def _build_index_mask(self, bead_indexes: set[int]) -> int:
        if not bead_indexes:
            return 0
        indexes_in_board_order = map(and_, self._ranks, repeat(BEAD_INDEX_MASK))
        return int.from_bytes(bytes(map(bead_indexes.__contains__, indexes_in_board_order)))
