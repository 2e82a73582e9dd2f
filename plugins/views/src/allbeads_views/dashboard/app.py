"""The dashboard application: tab switching, the filter, themes and live updates."""

import gc
import threading
from collections.abc import Callable, Collection
from contextlib import suppress
from functools import partial
from typing import Any, ClassVar, override

from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.message import Message
from textual.screen import Screen
from textual.theme import Theme as TextualTheme
from textual.widget import Widget
from textual.widgets import Input
from textual.worker import WorkerFailed

from allbeads.errors import convert_to_ab_error
from allbeads.host import Host
from allbeads.protocols.views import Theme
from allbeads.screen import Span
from allbeads_views.board.change_watcher import ALL_CHANGE_KINDS, POLL_INTERVAL, ChangeWatcher
from allbeads_views.board.filters import ParsedFilter, parse_filter
from allbeads_views.dashboard import health
from allbeads_views.dashboard.bars import BarItem, KeyBar, TopBar
from allbeads_views.dashboard.base_app import BaseDashboard
from allbeads_views.dashboard.launch import Launch
from allbeads_views.dashboard.pane import Pane
from allbeads_views.dashboard.tab_container import MainScreen, TabContainer, report_error_in_tab
from allbeads_views.dashboard.text import line
lazy from allbeads_views.dashboard.dialogs import Pager
lazy from allbeads_views.dashboard.help import render_help
lazy from allbeads_views.dashboard.kanban.pane import KanbanPane

_GC_THRESHOLDS = (5000, 2, 100)


class DataChanged(Message):
    """Posted by the watcher thread. With no `kinds`, it only refreshes the progress label."""

    def __init__(self, kinds: Collection[str]) -> None:
        super().__init__()
        self.kinds = kinds


class Dashboard(BaseDashboard):
    """The Textual application that `ab tui` runs."""

    TITLE = "AllBeads"
    ENABLE_COMMAND_PALETTE = False
    CSS = """
    * { scrollbar-size-vertical: 1; scrollbar-background: $surface; }
    Toast { padding: 0 1; }
    """
    # A priority binding runs before the next key is dispatched, so type-ahead reaches the newly focused widget.
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("tab", "cycle_tabs(1)", "Next tab", show=False, priority=True),
        Binding("shift+tab", "cycle_tabs(-1)", "Previous tab", show=False, priority=True),
        *(
            Binding(str(index + 1), f"select_tab({index})", "A tab by its number", show=False, key_display="1-9")
            for index in range(9)
        ),
        Binding("slash", "edit_filter", "Filter", show=False, priority=True),
        Binding("escape", "clear_filter", "Go back, or clear the filter", show=False),
        Binding("r", "refresh_remotes", "Refresh", tooltip="Pull bead changes from the remotes"),
        Binding("m", "write_mail", "Mail", tooltip="Write a message"),
        Binding("exclamation_mark", "show_rigs", "Each rig's freshness, and warnings", show=False),
        Binding("t", "next_theme", "Next theme", show=False),
        Binding("question_mark", "help", "Help"),
        Binding("q", "quit", "Quit"),
        Binding("ctrl+c", "quit", show=False),
    ]

    def __init__(self, launch: Launch) -> None:
        super().__init__(launch)
        self.animation_level = "none"
        self.health_monitor = health.HealthMonitor(self, self._apply_health)
        self._containers = [TabContainer(tab, self._update_top_bar) for tab in launch.tabs]
        self._active_container = self._containers[launch.tabs.index(launch.initial_tab)]
        self._applied_filters: dict[TabContainer, ParsedFilter] = {}
        self._top_bar = TopBar(launch.filter_text)
        self._filter_input = self._top_bar.filter_input
        self._is_refreshing = False
        self._watcher_thread = threading.Thread(target=self._watch_changes, daemon=True)
        self._first_paint_done = threading.Event()
        self._stop_requested = threading.Event()
        self._theme_names = [theme.name for theme in launch.themes if self._try_register_theme(theme)]
        self.theme = launch.initial_theme.name if launch.initial_theme.name in self._theme_names else "dark"

    @override
    def get_default_screen(self) -> Screen[None]:
        return MainScreen(id="_default")

    @override
    def compose(self) -> ComposeResult:
        yield self._top_bar
        yield from self._containers
        yield KeyBar()

    async def on_mount(self) -> None:
        await self._activate_container(self._active_container)
        self._watcher_thread.start()

    def on_resize(self) -> None:
        self.call_later(self._update_top_bar)

    def on_unmount(self) -> None:
        self._stop_requested.set()
        self._first_paint_done.set()

    def on_input_changed(self, event: Input.Changed) -> None:
        if event.input is self._filter_input:
            self._apply_filter()

    def on_data_changed(self, message: DataChanged) -> None:
        self.dispatch_changes(message.kinds)

    @override
    def _handle_exception(self, error: Exception) -> None:
        # This overrides a private method. Textual calls it for every unhandled exception in a widget, timer or worker
        # and then exits, and it has no public hook that can prevent the exit.
        if not report_error_in_tab(error.error if isinstance(error, WorkerFailed) else error):
            super()._handle_exception(error)

    # Services for panes

    @property
    @override
    def pane(self) -> Pane[Any] | None:
        """The active tab's pane, or None if it could not be created."""
        return self._active_container.pane

    async def open_tab(self, name: str) -> Pane[Any] | None:
        """Activate the tab called `name`, and return its pane. Return None if the tab is missing or broken."""
        for container in self._containers:
            if container.tab.name.lower() == name.lower():
                await self._activate_container(container)
                return container.pane
        return None

    @override
    async def show_bead(self, uri: str) -> None:
        pane = await self.open_tab("kanban")
        if isinstance(pane, KanbanPane):
            await pane.open_detail(uri)

    @override
    def set_badge(self, pane: Widget, badge: object) -> None:
        if container := self._find_container(pane):
            container.badge = str(badge or "")[:12]
            self._update_top_bar()

    @override
    def report_load_result(self, pane: Widget, error: BaseException | None) -> None:
        container = self._find_container(pane)
        if container and (error or container.has_error):
            container.set_error(error)
        self.call_after_refresh(self._finish_paint)

    @override
    def dispatch_changes(self, kinds: Collection[str]) -> None:
        self._update_top_bar()
        for container in self._containers:
            if container.pane and not set(container.pane.CHANGES).isdisjoint(kinds):
                container.pane.reload()
        if kinds:
            self.health_monitor.request_update(kinds)

    # Actions

    @override
    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        if action == "edit_filter" and self.focused and self.focused.check_consume_key("slash", "/"):
            return False
        return action not in ("cycle_tabs", "edit_filter") or len(self.screen_stack) == 1

    async def action_cycle_tabs(self, step: int) -> None:
        await self.action_select_tab((self._containers.index(self._active_container) + step) % len(self._containers))

    async def action_select_tab(self, index: int) -> None:
        if index < len(self._containers):
            await self._activate_container(self._containers[index])

    def action_edit_filter(self) -> None:
        self._filter_input.start_editing()

    def action_accept_filter(self) -> None:
        if self.pane is None:
            self.screen.set_focus(None)
        self._call_pane(lambda pane: pane.focus_content())

    def action_clear_filter(self) -> None:
        self._filter_input.value = ""
        self.action_accept_filter()

    def action_refresh_remotes(self) -> None:
        def fetch_remotes(host: Host) -> str:
            try:
                return health.fetch_remotes(host)
            finally:
                self._is_refreshing = False

        if not self._is_refreshing:
            self._is_refreshing = True
            self._update_top_bar()
            self.start_write(fetch_remotes, str, must_finish=False)

    async def action_write_mail(self) -> None:
        if pane := await self.open_tab("mail"):
            await self.run_action("compose", pane)
        else:
            self.notify_text("The Mail tab is not available. `ab mail send` writes a message.")

    def action_show_rigs(self) -> None:
        render_report = partial(health.render_rig_report, warnings=list(self.launch.warnings))
        self.start_read(render_report, lambda report: self.push_screen(Pager("Rigs", report)))

    def action_next_theme(self) -> None:
        self.theme = self._theme_names[(self._theme_names.index(self.theme) + 1) % len(self._theme_names)]

    def action_help(self) -> None:
        self.push_screen(Pager("Keys", render_help(self, self._active_container.tab.name, self.pane)))

    # Tabs and themes

    async def _activate_container(self, container: TabContainer) -> None:
        self.screen_stack[0].set_focus(None)
        with self.batch_update():
            self._active_container.display = False
            self._active_container = container
            container.display = True
            self._applied_filters.setdefault(container, self.current_filter)
            await container.ensure_pane()
        self._update_top_bar()
        self._call_pane(lambda pane: pane.focus_content())
        self._apply_filter()
        self._call_pane(lambda pane: pane.reload_if_stale())
        if container.pane is None:
            self._finish_paint()

    def _find_container(self, pane: Widget) -> TabContainer | None:
        return next((container for container in self._containers if container.pane is pane), None)

    def _apply_filter(self) -> None:
        self.current_filter = parse_filter(self._filter_input.value, self.launch.locations)
        if self._applied_filters.get(self._active_container, self.current_filter) != self.current_filter:
            self._applied_filters[self._active_container] = self.current_filter
            self._call_pane(lambda pane: pane.apply_filter())

    def _call_pane(self, function: Callable[[Pane[Any]], object]) -> None:
        """Call `function` with the active pane, and discard the pane if that raises an exception."""
        try:
            if self.pane:
                function(self.pane)
        except Exception as error:
            self._active_container.discard_pane(error)

    def _try_register_theme(self, theme: Theme) -> bool:
        colors: dict[str, Any] = {}
        try:
            colors.update(theme.colours)
            textual_theme = TextualTheme(theme.name, dark=theme.is_dark, **colors)
            textual_theme.to_color_system().generate()
        except Exception as error:
            self.launch.warnings[f"The theme `{theme.name}` is left out. {convert_to_ab_error(error).message}"] = None
            return False
        self.register_theme(textual_theme)
        return True

    def _update_top_bar(self) -> None:
        tabs = []
        for index, container in enumerate(self._containers):
            style = "bold $background on $text-primary" if container is self._active_container else ""
            badge = "!" if container.has_error else container.badge
            label = line(
                (f" {container.tab.name[:20]} ", style), (f"{badge} " if badge else "", style or "bold yellow")
            )
            tabs.append(BarItem(label + " ", f"select_tab({index})"))
        status = BarItem(line(" ", *self._format_status(), " "), "show_rigs")
        self._top_bar.set_items(tabs, self._containers.index(self._active_container), status)

    def _format_status(self) -> list[Span]:
        # The labels are copied, because worker threads modify the dictionary.
        if labels := list(self.launch.progress_labels.values()):
            return [(f"{labels[0]}…", "yellow")]
        if self._is_refreshing:
            return [("Refreshing…", "yellow")]
        return health.format_health_summary(self.health_monitor.health, len(self.launch.warnings))

    # Live updates

    def _finish_paint(self) -> None:
        """Restore a lost focus. After the first paint, also release the watcher thread and enable the collector."""
        if len(self.screen_stack) == 1 and self.screen_stack[0].focused is None:
            self._call_pane(lambda pane: pane.focus_content())
        if not self._first_paint_done.is_set():
            self._first_paint_done.set()
            if not gc.isenabled():
                gc.freeze()  # otherwise each full collection would delay input while it scans every imported module
                gc.set_threshold(*_GC_THRESHOLDS)
                gc.enable()

    def _watch_changes(self) -> None:
        """Poll for changes. This runs in its own thread, so that an idle dashboard's event loop never wakes."""
        while not self._first_paint_done.wait(POLL_INTERVAL):
            self.post_message(DataChanged(()))
        if self._stop_requested.is_set():
            return
        # `post_message` raises RuntimeError once the event loop has closed.
        with suppress(RuntimeError), ChangeWatcher(self.launch.create_host()) as watcher:
            self.post_message(DataChanged(ALL_CHANGE_KINDS))
            had_progress = False
            while not self._stop_requested.wait(POLL_INTERVAL):
                kinds = watcher.poll_changes()
                if kinds or self.launch.progress_labels or had_progress:
                    self.post_message(DataChanged(kinds))
                had_progress = bool(self.launch.progress_labels)

    def _apply_health(self) -> None:
        unread_count = self.health_monitor.unread_count
        for container in self._containers:
            if container.tab.name.lower() == "mail":
                container.badge = "99+" if unread_count > 99 else str(unread_count or "")
        self._apply_filter()  # after a config change, an `@NAME` term may refer to a new rig
        self._update_top_bar()
