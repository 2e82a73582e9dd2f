"""The Graph tab."""

from functools import partial
from typing import ClassVar, NamedTuple, override

from textual import events
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.timer import Timer
from textual.widgets import OptionList, Static

from allbeads.errors import AbError
from allbeads.host import Host
from allbeads_federation.api import NO_RIGS_MESSAGE, Fleet
from allbeads_views.board.cards import Board, load_board
from allbeads_views.board.status_sources import load_agent_activity
from allbeads_views.dashboard.background import CoalescingWorker, run_in_thread
from allbeads_views.dashboard.graph.tree import DetailTree, load_tree_rows
from allbeads_views.dashboard.graph.viewport import GraphViewport
from allbeads_views.dashboard.pane import Pane
from allbeads_views.dashboard.text import block, line
from allbeads_views.formats.canvas import Canvas
from allbeads_views.formats.labels import describe_cycle, format_summary
from allbeads_views.picture.layout import COLUMN_PITCH, compute_layout
from allbeads_views.picture.selection import Mode, load_picture

MAX_BEADS = 1000
_FILTER_DEBOUNCE_SECONDS = 0.15
_MAX_DESCRIBED_CYCLES = 9
_MODES: tuple[Mode, ...] = ("all", "blocked", "cross-context", "cross-rig")
_EMPTY_MESSAGES = frozendict(
    {
        "all": "No bead is open. Press c for the closed ones, or create one on the Kanban tab.",
        "blocked": "Nothing is blocked. Press a for all beads.",
        "cross-context": "No bead waits for one in another context. Press a for all beads.",
        "cross-rig": "No bead waits for one in another rig. Press a for all beads.",
    }
)


class GraphData(NamedTuple):
    """A canvas, and the message to show if it has no nodes."""

    canvas: Canvas
    empty_message: str


class GraphPane(Pane[GraphData]):
    """Shows the dependency graph in one of four modes, and a detail tree for the selected bead."""

    DEFAULT_CSS = """
    GraphPane > .bar { height: 1; padding: 0 1; text-wrap: nowrap; text-overflow: ellipsis; }
    GraphPane > #modes { background: $surface; }
    GraphPane > #cycles { display: none; }
    GraphPane > #empty { height: 1fr; padding: 0 4; content-align: center middle; text-align: center;
                         color: $text-muted; }
    """
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("enter", "open_tree", "Tree", tooltip="Open the bead's detail tree; in the tree, go to a bead"),
        Binding("escape", "close_tree", "Back", tooltip="Close the tree"),
        Binding("f", "next_mode", "Mode", tooltip="All, Blocked, Cross-context or Cross-rig"),
        Binding("a", "set_mode('all')", "All beads", show=False),
        Binding("b", "set_mode('blocked')", "Blocked beads, and what they wait for", show=False),
        Binding("x", "set_mode('cross-context')", "Edges between contexts", show=False),
        Binding("c", "toggle_closed", "Closed", tooltip="Show or hide closed beads"),
        Binding("n", "next_cycle", "Go to the next cycle", show=False),
        Binding("o", "open_bead", "Open", tooltip="Open the bead on the Kanban tab"),
    ]

    def __init__(self) -> None:
        super().__init__()
        self._mode: Mode = "all"
        self._include_closed = False
        self._graph_viewport = GraphViewport()
        self._graph_viewport.display = False
        self._tree = DetailTree()
        self._mode_bar = Static(id="modes", classes="bar")
        self._cycle_bar = Static(id="cycles", classes="bar")
        self._summary_bar = Static(classes="bar")
        self._placeholder = Static("Drawing…", id="empty")
        self._board: Board | None = None
        self._layout_column_count = 0
        self._debounce_timer: Timer | None = None
        self._tree_loader = CoalescingWorker(self, self._load_tree)

    @override
    def compose(self) -> ComposeResult:
        yield self._mode_bar
        yield self._cycle_bar
        yield self._graph_viewport
        yield self._placeholder
        yield self._tree
        yield self._summary_bar

    @override
    def load(self, host: Host) -> GraphData:
        mode = self._mode
        keys = self._find_matching_keys(host)
        picture = load_picture(host, mode=mode, include_closed=self._include_closed, filter_keys=keys, limit=MAX_BEADS)
        if not Fleet(host).visible_rigs:
            empty_message = NO_RIGS_MESSAGE
        elif keys is None:
            empty_message = _EMPTY_MESSAGES[mode]
        else:
            empty_message = "No bead here matches the filter. Esc clears it."
        self._layout_column_count = self._count_fitting_columns()
        layout = compute_layout(picture, self._layout_column_count * COLUMN_PITCH)
        return GraphData(Canvas(picture, layout), empty_message)

    @override
    def show(self, data: GraphData) -> None:
        picture = data.canvas.picture
        had_nodes = self._graph_viewport.display
        has_nodes = bool(picture.nodes)
        self._graph_viewport.display = has_nodes
        self._placeholder.display = not has_nodes
        self._tree.display &= has_nodes
        self._graph_viewport.set_canvas(data.canvas)
        self._placeholder.update(block(data.empty_message))
        cycles = [describe_cycle(picture, cycle) for cycle in picture.cycles[:_MAX_DESCRIBED_CYCLES]]
        self._cycle_bar.display = bool(cycles)
        self._cycle_bar.update(line((" ".join(cycles), "magenta")))
        if picture.left_out:
            self._summary_bar.update(line((f"{format_summary(picture._replace(folded=0))} (filter with /)", "yellow")))
        else:
            self._summary_bar.update(line((format_summary(picture), "dim")))
        if had_nodes != has_nodes and (self.screen.focused is None or self.has_focus_within):
            self.focus_content()
        self.refresh_bindings()

    @override
    def apply_filter(self) -> None:
        if self._debounce_timer:
            self._debounce_timer.stop()
        self._debounce_timer = self.set_timer(_FILTER_DEBOUNCE_SECONDS, self.reload)

    @override
    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        if action == "close_tree":
            return self._tree.display
        return action not in ("open_tree", "open_bead") or self._graph_viewport.selected_node is not None

    def action_set_mode(self, mode: Mode) -> None:
        self._mode = mode
        self._update_mode_bar()
        self.reload()

    def action_next_mode(self) -> None:
        self.action_set_mode(_MODES[(_MODES.index(self._mode) + 1) % len(_MODES)])

    def action_toggle_closed(self) -> None:
        self._include_closed = not self._include_closed
        self._update_mode_bar()
        self.reload()

    def action_next_cycle(self) -> None:
        canvas = self._graph_viewport.canvas
        if canvas is None or not canvas.picture.cycles:
            self.dashboard.notify_text("There is no cycle in this graph.")
            return
        cycles = canvas.picture.cycles
        current_index = next((index for index, cycle in enumerate(cycles) if canvas.selected_index in cycle), -1)
        self._graph_viewport.select_node(cycles[(current_index + 1) % len(cycles)][0])

    def action_open_tree(self) -> None:
        self._tree.display = True
        self._tree.focus()
        self._tree_loader.request_run()
        self.refresh_bindings()

    def action_close_tree(self) -> None:
        self._tree.display = False
        self.focus_content()
        self.refresh_bindings()

    def action_open_bead(self) -> None:
        if self._tree.has_focus:
            uri = self._tree.selected_uri
        else:
            node = self._graph_viewport.selected_node
            uri = node.uri if node and node.rig else None
        if uri:
            self.app.call_later(self.dashboard.show_bead, uri)

    def on_mount(self) -> None:
        self._update_mode_bar()

    def on_graph_viewport_node_opened(self) -> None:
        self.action_open_tree()

    def on_graph_viewport_selection_changed(self) -> None:
        if self._tree.display:
            self._tree_loader.request_run()

    def on_option_list_option_selected(self, event: OptionList.OptionSelected) -> None:
        index = self._graph_viewport.find_node(self._tree.uris[event.option_index] or "")
        if index is None:
            self.dashboard.notify_text("That bead is not in this graph. Press o to open it.")
        else:
            self._graph_viewport.select_node(index)

    def on_click(self, event: events.Click) -> None:
        if self._cycle_bar.region.contains_point(event.screen_offset):
            self.action_next_cycle()
        elif self._mode_bar.region.contains_point(event.screen_offset):
            right_edge = 1
            for mode in _MODES:
                right_edge += len(mode) + 2
                if event.screen_x < right_edge:
                    self.action_set_mode(mode)
                    return
            self.action_toggle_closed()

    def on_resize(self) -> None:
        if self._layout_column_count and self._layout_column_count != self._count_fitting_columns():
            self.reload()

    def _count_fitting_columns(self) -> int:
        return max(1, (self.app.size.width - 1) // COLUMN_PITCH)

    def _update_mode_bar(self) -> None:
        modes = [(f" {mode.capitalize()} ", "bold reverse" if mode == self._mode else "dim") for mode in _MODES]
        self._mode_bar.update(line(*modes, (f"  {'■' if self._include_closed else '□'} Closed too", "dim")))

    def _find_matching_keys(self, host: Host) -> set[int] | None:
        """Return the keys of the beads that match the filter, or None if there is no filter."""
        query = self.sieve
        if query.is_empty:
            self._board = None
            return None
        self._board = load_board(host, self._board)
        if query.agents:
            self._board.activity = load_agent_activity(host)
        return self._board.find_matching_keys(host, query)

    async def _load_tree(self) -> None:
        if node := self._graph_viewport.selected_node:
            try:
                rows = await run_in_thread(partial(load_tree_rows, self.dashboard.launch.create_host(), node))
            except AbError as error:
                self.dashboard.notify_text(error.message, "error")
            else:
                self._tree.set_rows(rows)
