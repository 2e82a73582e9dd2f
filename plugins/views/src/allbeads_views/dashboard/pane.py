"""The base class of every tab, including those of community plugins."""

from collections.abc import Callable, Collection
from typing import ClassVar

from textual.widget import Widget

from allbeads.errors import AbError
from allbeads.host import Host
from allbeads_views.board.change_watcher import BEADS
from allbeads_views.board.filters import ParsedFilter
from allbeads_views.dashboard.background import run_in_thread
from allbeads_views.dashboard.base_app import BaseDashboard, get_dashboard


class Pane[Data](Widget):
    """The content of a tab. Implement `compose`, `load` and `show`, and return a `Tab` from the hook `ab_tabs`.

    The footer and the `?` page list the `BINDINGS` of the pane and its widgets. Those with `show=False` appear only
    on that page. The dashboard reserves Tab, Shift+Tab, the digits, /, ?, r, m, t, q and Esc, but a pane may bind Esc
    to go back.
    """

    DEFAULT_CSS = "Pane { width: 1fr; height: 1fr; }"

    CHANGES: ClassVar[Collection[str]] = (BEADS,)
    """The kinds of change that cause a reload: `BEADS`, `MAIL` or `SWARM`. A hidden pane reloads when it is shown."""
    RELOAD_SECONDS: ClassVar[float | None] = None
    """The interval of periodic reloads, for data that depends on the time."""

    _is_loading = False
    _is_stale = True

    def load(self, host: Host) -> Data:
        """Load the data. This runs in a worker thread, so it must not access widgets. An error is shown in the tab."""
        raise NotImplementedError

    def show(self, data: Data) -> None:
        """Display the result of `load`."""
        raise NotImplementedError

    def apply_filter(self) -> None:
        """Respond to a change of `sieve` by reloading. Override this to filter the loaded data instead."""
        self.reload()

    def focus_content(self) -> None:
        """Focus the first visible widget. It is called when the tab is opened and when the filter input is left."""
        candidates = [widget for widget in self.walk_children(Widget) if widget.focusable and _is_displayed(widget)]
        # The pane's bindings are active only while the focus is inside it.
        self.can_focus = type(self).can_focus or not candidates
        self.screen.set_focus(candidates[0] if candidates else self)

    @property
    def dashboard(self) -> BaseDashboard:
        """The app that contains this pane."""
        return get_dashboard(self)

    @property
    def sieve(self) -> ParsedFilter:
        """The filter that the user has entered."""
        return self.dashboard.current_filter

    def set_badge(self, badge: object) -> None:
        """Show a count or a word beside the tab's name. A false value removes it."""
        self.dashboard.set_badge(self, badge)

    def reload(self) -> None:
        """Call `load` and `show` again. Calls made during a load are coalesced into one more."""
        self._is_stale = True
        self.reload_if_stale()

    def reload_if_stale(self) -> None:
        """Start a pending reload, if this pane is active."""
        if self._is_stale and not self._is_loading and self.dashboard.pane is self:
            self._is_loading = True
            self.app.run_worker(self._load_while_stale())

    def act[Result](
        self,
        operation: Callable[[Host], Result],
        on_success: str | Callable[[Result], object] = "",
        on_error: Callable[[AbError], object] | None = None,
    ) -> None:
        """Run `operation`, which changes data, in a worker thread, and then reload.

        `on_success` is a message to show, or a function that takes the result and may return a message. Without
        `on_error`, an error is shown as a notification.
        """
        self.dashboard.start_write(operation, on_success, on_error)

    def fetch[Result](self, operation: Callable[[Host], Result], on_success: Callable[[Result], object]) -> None:
        """Run the read-only `operation` in a worker thread. An error is shown as a notification."""
        self.dashboard.start_read(operation, on_success)

    async def _load_while_stale(self) -> None:
        dashboard = self.dashboard
        try:
            while self._is_stale and self.is_attached:
                self._is_stale = False
                try:
                    data = await run_in_thread(lambda: self.load(dashboard.launch.create_host()))
                    if self.is_attached:
                        dashboard.report_load_result(self, None)
                        self.show(data)
                except Exception as error:
                    dashboard.report_load_result(self, error)
        finally:
            self._is_loading = False


def _is_displayed(widget: Widget) -> bool:
    return all(node.display for node in widget.ancestors_with_self if isinstance(node, Widget))
