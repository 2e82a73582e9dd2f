"""The read-only requests of the page: its metadata, the graph and the board."""

from collections.abc import Sequence
from contextlib import suppress
from threading import Lock
from typing import TypedDict

from allbeads.errors import UsageError
from allbeads.host import Host
from allbeads.model import ISSUE_TYPES, STATUSES
from allbeads_federation.api import NO_RIGS_MESSAGE, Caller, Fleet, format_context_tag, select_target_rig
from allbeads_views.board.cards import BLOCKABLE_COLUMNS, COLUMN_HEADINGS, COLUMN_STATUSES, Board, Card, load_board
from allbeads_views.board.filters import parse_filter
from allbeads_views.board.status_sources import load_agent_activity
from allbeads_views.picture.selection import load_picture
from allbeads_views.viewer.graph_layout import GraphResponse, build_graph_response

MAX_NODES = 500
PAGE_SIZE = 50


class MetadataResponse(TypedDict):
    """The values that the page needs for its forms and labels."""

    rigs: list[str]
    default_rig: str | None
    no_rigs_message: str
    context_colors: dict[str, str]
    focus: str | None
    statuses: Sequence[str]
    types: Sequence[str]
    page_size: int


class _BoardCard(Card):
    is_ready: bool


class _ColumnPage(TypedDict):
    name: str
    status: str
    count: int
    offset: int
    cards: list[_BoardCard]


class BoardResponse(TypedDict):
    """One page of each column."""

    columns: list[_ColumnPage]


class QueryHandler:
    """Thread-safe handler of read-only requests. It caches the board, so only changed rigs are read again.

    `focus` is the URI of the bead whose graph the page shows first.
    """

    def __init__(self, focus: str | None = None) -> None:
        self._focus = focus
        self._board: Board | None = None
        self._board_lock = Lock()

    def get_metadata(self, host: Host) -> MetadataResponse:
        """Return the rigs, statuses and types that the page offers."""
        rigs = Fleet(host).visible_rigs
        default_rig = None
        with suppress(UsageError):
            default_rig = select_target_rig(host, Caller()).full_name
        return MetadataResponse(
            rigs=sorted(rig.full_name for rig in rigs),
            default_rig=default_rig,
            no_rigs_message=NO_RIGS_MESSAGE,
            context_colors={rig.context: format_context_tag(rig.context)[1] for rig in rigs},
            focus=self._focus,
            statuses=STATUSES,
            types=ISSUE_TYPES,
            page_size=PAGE_SIZE,
        )

    def get_graph(self, host: Host, *, ref: str | None = None, filter: str = "", closed: bool = False) -> GraphResponse:
        """Return the graph of the beads that match `filter`, or of `ref` with its descendants and blockers."""
        keys = None
        if filter.strip():
            with self._board_lock:
                board = self._reload_board(host)
                keys = board.find_matching_keys(host, parse_filter(filter, board.locations))
        picture = load_picture(
            host, ref, include_closed=closed, include_blockers=bool(ref), filter_keys=keys, limit=MAX_NODES
        )
        return build_graph_response(picture)

    def get_board(self, host: Host, *, filter: str = "", pages: dict[str, int] | None = None) -> BoardResponse:
        """Return the cards that match `filter`. `pages` maps a column's status to a page number, from 0."""
        with self._board_lock:
            board = self._reload_board(host)
            query = parse_filter(filter, board.locations)
            board.run_search(host, query)
            column_pages = []
            for index, column in enumerate(board.filter_columns(query)):
                status = COLUMN_STATUSES[index]
                offset = _get_page_offset((pages or {}).get(status, 0), column.count)
                refs = column.get_range(offset, offset + PAGE_SIZE)
                if index in BLOCKABLE_COLUMNS:
                    board.load_blockers(host, refs)
                cards: list[_BoardCard] = [
                    {**board.get_card(ref), "is_ready": ref.rig_index.is_ready(ref.bead_index)} for ref in refs
                ]
                column_pages.append(
                    _ColumnPage(
                        name=COLUMN_HEADINGS[index], status=status, count=column.count, offset=offset, cards=cards
                    )
                )
            return BoardResponse(columns=column_pages)

    def _reload_board(self, host: Host) -> Board:
        self._board = load_board(host, self._board)
        self._board.activity = load_agent_activity(host)
        return self._board


def _get_page_offset(page: int, card_count: int) -> int:
    """Clamp `page` to the last page, because a column can shrink while it is displayed."""
    return max(0, min(page, (card_count - 1) // PAGE_SIZE)) * PAGE_SIZE
