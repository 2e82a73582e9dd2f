"""The Kanban tab."""

import asyncio
from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from typing import ClassVar, override

from textual.app import ComposeResult
from textual.binding import Binding, BindingType

from allbeads.errors import AbError
from allbeads.host import Host
from allbeads_federation.api import NO_RIGS_MESSAGE
from allbeads_views.board.cards import BLOCKABLE_COLUMNS, COLUMN_STATUSES, Board, CardRef, load_board
from allbeads_views.board.change_watcher import BEADS, MAIL, SWARM
from allbeads_views.board.status_sources import load_agent_activity
from allbeads_views.dashboard.background import CoalescingWorker, run_in_thread
from allbeads_views.dashboard.kanban.board_view import BoardView
from allbeads_views.dashboard.pane import Pane
lazy from allbeads.records import FederatedBeadRecord
lazy from allbeads_views.dashboard.kanban import actions
lazy from allbeads_views.dashboard.kanban.detail import DetailView

_SEARCH_DEBOUNCE_SECONDS = 0.25
_LOCK_EXPIRY_CHECK_SECONDS = 30
_PREFETCH_MARGIN = 50
_SIDE_BY_SIDE_WIDTH = 150
_CARD_ACTIONS = ("open", "edit", "claim", "move", "close", "comment")


class KanbanPane(Pane[Board]):
    """Shows the board and, on request, the detail of one bead."""

    DEFAULT_CSS = "KanbanPane { layout: horizontal; }"
    CHANGES = (BEADS, MAIL, SWARM)
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("enter", "open", "Open", tooltip="Open the card's detail", priority=True),
        Binding("escape", "back", "Back", tooltip="Back to the board", priority=True),
        Binding("n", "create", "New", tooltip="Create a bead", priority=True),
        Binding("e", "edit", "Edit", priority=True),
        Binding("c", "claim", "Claim", tooltip="Claim it for yourself", priority=True),
        Binding("v", "move", "Move", tooltip="Move it to another column; or drag it there", priority=True),
        Binding("x", "close", "Close", tooltip="Close it, with a reason", priority=True),
        Binding("a", "comment", "Add a comment", show=False, priority=True),
    ]

    def __init__(self) -> None:
        super().__init__()
        self._board_view = BoardView(self._handle_cursor_move)
        self._detail_view: DetailView | None = None
        self._bead_to_select: FederatedBeadRecord | None = None
        self._search_worker = CoalescingWorker(self, self._load_search_results)
        self._blocker_worker = CoalescingWorker(self, self._load_visible_blockers)

    @override
    def compose(self) -> ComposeResult:
        yield self._board_view

    @override
    def load(self, host: Host) -> Board:
        launch = self.dashboard.launch
        previous_board = self._board_view.board
        preloaded_board = launch.preloaded_board
        launch.preloaded_board = None
        if preloaded_board:
            board = preloaded_board.result()  # agents and locks are loaded after the first paint
        else:
            board = load_board(host, previous_board)
            board.activity = load_agent_activity(host)
        if previous_board:
            board.run_search(host, self.sieve)
        columns = board.filter_columns(self.sieve)
        top_refs = [ref for index in BLOCKABLE_COLUMNS for ref in columns[index].get_range(0, _PREFETCH_MARGIN)]
        board.load_blockers(host, [*top_refs, *self._board_view.list_blockable_cards(_PREFETCH_MARGIN)])
        return board

    @override
    def show(self, data: Board) -> None:
        is_first_load = self._board_view.board is None
        self._update_columns(data)
        if (bead := self._bead_to_select) and self._try_select_bead(data, bead):
            self._bead_to_select = None
        if self._detail_view:
            self._detail_view.reload_bead()
        if not is_first_load or self.sieve.search_terms:  # otherwise it would only delay the first paint
            self._search_worker.request_run()

    @override
    def apply_filter(self) -> None:
        if board := self._board_view.board:
            self._update_columns(board, reset_cursors=True)
            self._search_worker.request_run()

    @override
    def focus_content(self) -> None:
        super().focus_content()
        self.refresh_bindings()

    async def open_detail(self, uri: str) -> None:
        """Show the detail of the bead `uri`."""
        await self.action_back()
        self._detail_view = DetailView(uri)
        await self.mount(self._detail_view)
        self._update_layout()
        self.focus_content()

    @override
    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        if action == "open" and self._detail_view and self.screen.focused is self._detail_view:
            return False
        if action == "back":
            return self._detail_view is not None
        return action not in _CARD_ACTIONS or self._detail_view is not None or self._board_view.selected_ref is not None

    async def action_open(self) -> None:
        # Beside the board, the detail follows the cursor until a second Enter gives it the focus.
        if self._detail_view:
            self.screen.set_focus(self._detail_view)
        elif card := self._board_view.selected_card:
            await self.open_detail(card["uri"])

    async def action_back(self) -> None:
        if detail_view := self._detail_view:
            self._detail_view = None
            self._update_layout()
            self.focus_content()
            await detail_view.remove()

    async def action_create(self) -> None:
        if board := self._board_view.board:
            rigs = [rig_index.rig for rig_index in board.rig_indexes]
            await actions.prompt_create(self.dashboard, rigs, self._board_view.selected_card, self._select_after_reload)

    async def action_edit(self) -> None:
        uri = self._get_selected_uri()
        ref = self._board_view.selected_ref
        card = self._board_view.selected_card
        cached_bead = ref.read_bead() if ref and card and card["uri"] == uri else None
        await actions.prompt_edit(self.dashboard, uri, cached_bead)

    def action_claim(self) -> None:
        actions.claim_bead(self.dashboard, self._get_selected_uri())

    async def action_move(self) -> None:
        await actions.prompt_move(self.dashboard, self._get_selected_uri())

    async def action_close(self) -> None:
        await actions.prompt_close(self.dashboard, self._get_selected_uri())

    async def action_comment(self) -> None:
        await actions.prompt_comment(self.dashboard, self._get_selected_uri())

    def on_mount(self) -> None:
        self.set_interval(_LOCK_EXPIRY_CHECK_SECONDS, self._reload_if_locks_shown)

    def on_resize(self) -> None:
        self._update_layout()

    async def on_board_view_card_opened(self) -> None:
        await self.action_open()

    async def on_board_view_card_dropped(self, message: BoardView.CardDropped) -> None:
        await actions.move_bead(self.dashboard, message.card["uri"], COLUMN_STATUSES[message.column_index])

    def _get_selected_uri(self) -> str:
        if self._detail_view:
            return self._detail_view.uri
        card = self._board_view.selected_card
        assert card  # `check_action` disables the card actions otherwise
        return card["uri"]

    def _handle_cursor_move(self) -> None:
        self._request_missing_blockers()
        if self._detail_view and (card := self._board_view.selected_card):
            self._detail_view.set_uri(card["uri"])

    def _select_after_reload(self, bead: FederatedBeadRecord) -> None:
        self._bead_to_select = bead

    def _try_select_bead(self, board: Board, bead: FederatedBeadRecord) -> bool:
        for rig_index in board.rig_indexes:
            is_same_rig = (rig_index.rig.context, rig_index.rig.name) == (bead["context"], bead["rig"])
            if is_same_rig and (bead_index := rig_index.find_bead(bead["id"])) is not None:
                self._board_view.select_card(CardRef(rig_index, bead_index))
                self._board_view.redraw_columns()
                return True
        return False

    def _update_columns(self, board: Board, *, reset_cursors: bool = False) -> None:
        view = self._board_view
        columns = board.filter_columns(self.sieve)
        had_cards = view.board is not None and not view.empty_message
        has_cards = any(column.count for column in columns)
        view.empty_message = () if has_cards else self._get_empty_message(board)
        view.set_columns(board, columns, reset_cursors=reset_cursors)
        if had_cards != has_cards and self.has_focus_within:
            self.refresh_bindings()

    def _get_empty_message(self, board: Board) -> Sequence[str]:
        if not board.rig_indexes:
            return [NO_RIGS_MESSAGE]
        if not any(rig_index.ids for rig_index in board.rig_indexes):
            return ["No beads to show yet.", "Press n to create one, or ! to check the rigs."]
        if board.list_unsearched_rigs(self.sieve):
            return ["Searching descriptions and comments…"]
        return ["No bead matches the filter.", "Press Esc to clear it."]

    def _update_layout(self) -> None:
        is_board_visible = self._detail_view is None or self.size.width >= _SIDE_BY_SIDE_WIDTH
        self._board_view.display = is_board_visible
        if self._detail_view:
            self._detail_view.styles.width = "40%" if is_board_visible else "100%"
            if not is_board_visible and self.screen.focused is self._board_view:
                self.screen.set_focus(self._detail_view)

    def _reload_if_locks_shown(self) -> None:
        """Reload while any lock exists, because a lock's expiry causes no change event."""
        board = self._board_view.board
        if board and board.activity.locked_paths:
            self.reload()

    async def _load_search_results(self) -> None:
        """Load the headings immediately, and run the full-text search once the user stops typing."""
        board = self._board_view.board
        if board is None:
            return
        dashboard = self.dashboard
        query = self.sieve

        def has_filter_changed() -> bool:
            return dashboard.current_filter != query

        with suppress(AbError):  # the next load reports it
            if not all(rig_index.has_headings for rig_index in board.rig_indexes):
                await run_in_thread(partial(board.load_headings, dashboard.launch.create_host()))
                self._show_search_results(board)
            if not query.is_empty:
                await asyncio.sleep(_SEARCH_DEBOUNCE_SECONDS)
            if not has_filter_changed() and board.list_unsearched_rigs(query):
                await run_in_thread(
                    partial(board.run_search, dashboard.launch.create_host(), query, has_filter_changed)
                )
                self._show_search_results(board)
            if not has_filter_changed():
                self._request_missing_blockers()

    def _show_search_results(self, board: Board) -> None:
        if board is self._board_view.board and self.sieve.search_terms:
            self._update_columns(board)

    def _has_missing_blockers(self) -> bool:
        board = self._board_view.board
        return board is not None and any(ref not in board.blockers for ref in self._board_view.list_blockable_cards(0))

    def _request_missing_blockers(self) -> None:
        if self._has_missing_blockers():
            self._blocker_worker.request_run()

    async def _load_visible_blockers(self) -> None:
        with suppress(AbError):  # the next load reports it
            while (board := self._board_view.board) and self._has_missing_blockers():
                refs = self._board_view.list_blockable_cards(_PREFETCH_MARGIN)
                await run_in_thread(partial(board.load_blockers, self.dashboard.launch.create_host(), refs))
                self._board_view.redraw_columns(reload_cards=True)
