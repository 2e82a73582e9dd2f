"""The Kanban board: every bead as a card in one of four columns.

Only the cards that are displayed are read from disk. The methods that take a `Host` query the index and may block.
The others never wait for a store, so the dashboard calls them on its UI thread.
"""

from bisect import bisect_left
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cached_property, partial
from heapq import merge
from itertools import batched, islice, repeat
from typing import NamedTuple, TypedDict, cast

from allbeads.host import Host
from allbeads.model import BEAD_DEFAULTS, Rig
from allbeads_federation.api import (
    BEAD_INDEX_MASK,
    LANE_BLOCKED,
    LANE_IN_PROGRESS,
    Graph,
    ask,
    get_blocker_refs,
    get_outline_signature,
)
from allbeads_views.board.filters import ParsedFilter, list_locations
from allbeads_views.board.rig_index import Lane, RigIndex
from allbeads_views.board.status_sources import AgentActivity
lazy from allbeads.records import BeadRecord

COLUMN_HEADINGS = ("Backlog", "In Progress", "Blocked", "Done")
COLUMN_STATUSES = ("open", "in_progress", "blocked", "closed")
"""The status that a bead gets when its card is moved to each column."""
BLOCKABLE_COLUMNS = (LANE_IN_PROGRESS, LANE_BLOCKED)
"""The indexes of the columns whose cards can have blockers."""

_EMPTY_FILTER = ParsedFilter()
_MIN_SEEK_OFFSET = 20
_MAX_TITLE_LENGTH = 500
_RIGS_PER_QUERY = 5  # a query blocks writers of the index, so it must stay short


class Card(TypedDict):
    """The fields of a bead that the board displays."""

    id: str
    uri: str
    context: str
    rig: str
    title: str
    status: str
    priority: int
    issue_type: str
    labels: list[str]
    assignee: str
    close_reason: str
    agent: str
    """The provider of the bead's worker, or else the assignee."""
    locks: list[str]
    blocked_by: list[str]


class CardRef(NamedTuple):
    """The location of a card's bead."""

    rig_index: RigIndex
    bead_index: int

    @property
    def id(self) -> str:
        """The bead's id."""
        return self.rig_index.ids[self.bead_index]

    @property
    def key(self) -> int:
        """The bead's key in the graph's index."""
        return self.rig_index.first_key + self.bead_index

    def read_bead(self) -> BeadRecord | None:
        """Read the bead. Return None if its store has changed since the board was loaded."""
        return self.rig_index.read_bead(self.bead_index)


class Column:
    """The cards of one column. Each rig's lane is already sorted, so a range is found by merging, without a sort."""

    def __init__(self, lanes: Iterable[tuple[RigIndex, Lane]]) -> None:
        self.count = 0
        self._rig_indexes: list[RigIndex] = []
        self._lanes: list[Lane] = []
        for rig_index, lane in lanes:
            if size := lane.size:
                self._rig_indexes.append(rig_index)
                self._lanes.append(lane)
                self.count += size

    def get_range(self, start: int, stop: int) -> list[CardRef]:
        """Return the cards at positions `start` to `stop`, exclusive."""
        if start < _MIN_SEEK_OFFSET:
            skipped_count, iterators = 0, [lane.iter_ranks() for lane in self._lanes]
        else:
            skipped_count, iterators = self._seek_range(start, stop)
        merged = merge(*(zip(ranks, repeat(lane_index)) for lane_index, ranks in enumerate(iterators)))
        return [
            CardRef(self._rig_indexes[lane_index], rank & BEAD_INDEX_MASK)
            for rank, lane_index in islice(merged, start - skipped_count, stop - skipped_count)
        ]

    def get_keys(self) -> set[int]:
        """Return the keys of all this column's beads in the graph's index."""
        lanes = zip(self._rig_indexes, self._lane_ranks, strict=True)
        return {rig_index.first_key + (rank & BEAD_INDEX_MASK) for rig_index, ranks in lanes for rank in ranks}

    def find_position(self, rig: Rig, bead_id: str) -> int | None:
        """Return the position of a bead's card, or None if it is not in this column."""
        for lane_index, rig_index in enumerate(self._rig_indexes):
            if rig_index.rig.full_name != rig.full_name or (bead_index := rig_index.find_bead(bead_id)) is None:
                continue
            for rank in self._lane_ranks[lane_index]:
                if rank & BEAD_INDEX_MASK == bead_index:
                    # Among equal ranks, the earlier lane comes first.
                    earlier_lanes, other_lanes = self._lane_ranks[:lane_index], self._lane_ranks[lane_index:]
                    return _count_ranks_below(earlier_lanes, rank + 1) + _count_ranks_below(other_lanes, rank)
        return None

    @cached_property
    def _lane_ranks(self) -> list[list[int]]:
        return [list(lane.iter_ranks()) for lane in self._lanes]

    def _seek_range(self, start: int, stop: int) -> tuple[int, list[Iterator[int]]]:
        """Return how many cards before `start` can be skipped, and each lane's ranks from that point."""
        # Binary search for the highest rank that has at most `start` cards before it.
        low, high = 0, 1 << 63
        while high - low > 1:
            middle = (low + high) // 2
            if _count_ranks_below(self._lane_ranks, middle) <= start:
                low = middle
            else:
                high = middle
        skipped_count = _count_ranks_below(self._lane_ranks, low)
        iterators = []
        for ranks in self._lane_ranks:
            first = bisect_left(ranks, low)
            iterators.append(iter(ranks[first : first + stop - skipped_count]))
        return skipped_count, iterators


class Board:
    """The cards of all selected rigs. The caller sets `activity` to show workers and locks."""

    def __init__(self, graph: Graph, rig_indexes: list[RigIndex]) -> None:
        self.rig_indexes = rig_indexes
        self.locations = list_locations(graph.host)
        self.activity = AgentActivity({}, {})
        self.blockers: dict[CardRef, list[str]] = {}
        self._fleet = graph.fleet

    def filter_columns(self, query: ParsedFilter = _EMPTY_FILTER) -> list[Column]:
        """Return the four columns. Search terms match only what `load_headings` and `run_search` have loaded."""
        lanes_by_rig = [
            (
                rig_index,
                rig_index.filter_lanes(query, self.activity.find_assigned_bead_ids(rig_index.rig, query.agents)),
            )
            for rig_index in self.rig_indexes
        ]
        return [
            Column((rig_index, lanes[column_index]) for rig_index, lanes in lanes_by_rig)
            for column_index in range(len(COLUMN_HEADINGS))
        ]

    def get_card(self, ref: CardRef) -> Card:
        """Read a card from disk. Its `blocked_by` is empty until `load_blockers` has been called for it."""
        rig = ref.rig_index.rig
        bead = ref.read_bead() or cast("BeadRecord", {**BEAD_DEFAULTS, "id": ref.id})
        assignee = bead.get("assignee", "")
        is_closed = bead["status"] == "closed"
        return Card(
            id=ref.id,
            uri=self._fleet.format_uri(rig, ref.id),
            context=rig.context,
            rig=rig.name,
            title=str(bead["title"])[:_MAX_TITLE_LENGTH],
            status=bead["status"],
            priority=bead["priority"],
            issue_type=bead["issue_type"],
            labels=bead.get("labels", []),
            assignee=assignee,
            close_reason=str(bead.get("close_reason", ""))[:_MAX_TITLE_LENGTH],
            agent=assignee if is_closed else self.activity.get_agent_name(rig, ref.id) or assignee,
            locks=[] if is_closed else self.activity.get_locked_paths(rig, bead),
            blocked_by=self.blockers.get(ref, []),
        )

    def list_unsearched_rigs(self, query: ParsedFilter) -> list[RigIndex]:
        """Return the rigs for which `query` still needs a full-text search."""
        return [
            rig_index
            for rig_index in self.rig_indexes
            if query.matches_location(rig_index.rig.context, rig_index.rig.name)
            and not rig_index.has_search_result(query.search_terms)
        ]

    def load_blockers(self, host: Host, refs: Sequence[CardRef]) -> None:
        """Load the blockers of those `refs` that are not yet in `blockers`."""

        def query_blockers(graph: Graph) -> None:
            blockers = get_blocker_refs(graph, [ref.key for ref in missing if ref.rig_index.is_current(graph)])
            self.blockers.update({ref: blockers.get(ref.key, []) for ref in missing})

        missing = [ref for ref in refs if ref not in self.blockers]
        if missing:
            ask(host, query_blockers)

    def load_headings(self, host: Host) -> None:
        """Load every rig's ids, titles and labels, so that search terms match them immediately."""
        pending = [rig_index for rig_index in self.rig_indexes if not rig_index.has_headings]
        _query_in_batches(host, pending, RigIndex.load_headings, is_cancelled=lambda: False)

    def run_search(self, host: Host, query: ParsedFilter, is_cancelled: Callable[[], bool] = lambda: False) -> None:
        """Run the full-text search for `query` in each rig, until `is_cancelled` returns true."""
        search_rig = partial(RigIndex.run_search, terms=query.search_terms)
        _query_in_batches(host, self.list_unsearched_rigs(query), search_rig, is_cancelled)

    def find_matching_keys(self, host: Host, query: ParsedFilter) -> set[int]:
        """Return the keys, in the graph's index, of all beads that match `query`."""
        self.run_search(host, query)
        return set().union(*(column.get_keys() for column in self.filter_columns(query)))


def load_board(host: Host, previous: Board | None = None) -> Board:
    """Load the board, reusing the indexes in `previous` for the rigs that have not changed."""
    previous_indexes = {rig_index.rig: rig_index for rig_index in previous.rig_indexes} if previous else {}

    def query_board(graph: Graph) -> Board:
        rig_indexes = []
        for rig in sorted(graph.selected_rigs):
            signature = get_outline_signature(graph, rig)
            rig_index = previous_indexes.get(rig)
            if rig_index is None or rig_index.signature != signature:
                rig_index = RigIndex(graph, rig, signature)
            rig_indexes.append(rig_index)
        return Board(graph, rig_indexes)

    return ask(host, query_board)


def _count_ranks_below(lane_ranks: list[list[int]], rank: int) -> int:
    return sum(map(bisect_left, lane_ranks, repeat(rank)))


def _query_in_batches(
    host: Host,
    rig_indexes: list[RigIndex],
    query_rig: Callable[[RigIndex, Graph], None],
    is_cancelled: Callable[[], bool],
) -> None:
    def query_batch(batch: Sequence[RigIndex], graph: Graph) -> None:
        for rig_index in batch:
            if rig_index.is_current(graph) and not is_cancelled():
                query_rig(rig_index, graph)

    for batch in batched(rig_indexes, _RIGS_PER_QUERY, strict=False):
        if not is_cancelled():
            ask(host, partial(query_batch, batch))
