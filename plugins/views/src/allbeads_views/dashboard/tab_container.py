"""The container of each tab, which creates its pane on demand and confines the pane's errors to the tab."""

import traceback
from collections.abc import Callable
from typing import override

from textual import events
from textual.app import ComposeResult
from textual.containers import Container
from textual.css.stylesheet import Stylesheet
from textual.screen import Screen
from textual.widget import Widget
from textual.widgets import Static

from allbeads.errors import convert_to_ab_error
from allbeads.protocols.views import Tab
from allbeads_views.dashboard.pane import Pane
from allbeads_views.dashboard.text import block


class TabContainer(Widget):
    """Displays a tab's pane, its error, or both. `on_error_change` is called whenever `has_error` is set."""

    DEFAULT_CSS = """
    TabContainer { width: 1fr; height: 1fr; display: none; }
    TabContainer > .error { display: none; padding: 1 2; max-height: 60%; background: $error 12%; }
    """

    def __init__(self, tab: Tab, on_error_change: Callable[[], None]) -> None:
        super().__init__()
        self.tab = tab
        self.pane: Pane[object] | None = None
        self.badge = ""
        self.has_error = False
        self._error_listener = on_error_change
        self._pane_wrapper: Container | None = None
        self._error_label = Static(classes="error")

    @override
    def compose(self) -> ComposeResult:
        yield self._error_label

    async def ensure_pane(self) -> None:
        """Create and mount the pane, if it does not exist yet or was discarded."""
        if self.pane is not None:
            return
        try:
            pane = self.tab.make()
            if not isinstance(pane, Pane):
                raise TypeError(f"`make` returned a {type(pane).__name__}, which is not a Pane")
            self.pane = pane
            # Textual cannot remove a widget that failed to mount, but it can remove that widget's parent.
            self._pane_wrapper = Container()
            await self.mount(self._pane_wrapper)
            await self._pane_wrapper.mount(pane)
            if pane.RELOAD_SECONDS and self.pane:
                pane.set_interval(pane.RELOAD_SECONDS, pane.reload)
        except (Exception, SystemExit) as error:
            self.discard_pane(error)

    def discard_pane(self, error: BaseException) -> None:
        """Remove the pane, and show `error` instead."""
        self._remove_invalid_styles()
        if self.pane and self._pane_wrapper:
            self.pane = None
            self._pane_wrapper.display = False
            self.call_later(self._pane_wrapper.remove)
        self.set_error(error)

    def set_error(self, error: BaseException | None) -> None:
        """Show `error` above the pane, or hide the previous error if it is None."""
        self.has_error = error is not None
        self._error_label.display = self.has_error
        if error is not None:
            ab_error = convert_to_ab_error(error)
            heading = block(f"The {self.tab.name} tab has a problem.", "bold red")
            self._error_label.update(heading + "\n" + block(f"{ab_error.message[:1000]}\n{ab_error.hint}"))
        self._error_listener()

    def _remove_invalid_styles(self) -> None:
        """Drop the CSS sources that do not parse. The app has one stylesheet, so one error would break every tab."""
        sources = self.app.stylesheet.source
        for location, source in list(sources.items()):
            stylesheet = Stylesheet(variables=self.app.get_css_variables())
            stylesheet.source[location] = source
            try:
                stylesheet.parse()
            except Exception:
                del sources[location]


class MainScreen(Screen[None]):
    """The screen that holds the tabs. Panes are measured and drawn in its task, which must survive their errors."""

    AUTO_FOCUS = ""

    @override
    async def on_event(self, event: events.Event) -> None:
        try:
            await super().on_event(event)
        except Exception as error:
            if not report_error_in_tab(error):
                raise


def report_error_in_tab(error: BaseException) -> bool:
    """Discard the pane whose widget is innermost in the traceback of `error`. Return False if there is none."""
    for frame, _ in reversed(list(traceback.walk_tb(error.__traceback__))):
        widget = frame.f_locals.get("self")
        if isinstance(widget, Widget):
            for ancestor in widget.ancestors:
                if isinstance(ancestor, TabContainer):
                    ancestor.discard_pane(error)
                    return True
    return False
