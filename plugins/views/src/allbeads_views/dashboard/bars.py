"""The top bar, with the tabs, the filter and the status, and the bottom bar, with the key bindings."""

from collections.abc import Sequence
from typing import ClassVar, NamedTuple, override

from textual import events
from textual.binding import Binding, BindingType
from textual.containers import Horizontal
from textual.content import Content
from textual.geometry import Size
from textual.reactive import Reactive
from textual.widget import Widget
from textual.widgets import Input

from allbeads_views.dashboard.text import line

_IDLE_PLACEHOLDER = "/ filter"
_EDITING_PLACEHOLDER = "@context #tag words"
_MIN_FILTER_WIDTH = 12


class BarItem(NamedTuple):
    """A label, and the app's action that a click on it runs."""

    label: Content
    action: str = ""


class Bar(Widget):
    """One row of items. The right items are always shown, and left items that do not fit are omitted."""

    DEFAULT_CSS = "Bar { height: 1; background: $panel; text-wrap: nowrap; text-overflow: clip; }"
    ALLOW_SELECT = False

    _left_items: Sequence[BarItem] = ()
    _right_items: Sequence[BarItem] = ()

    def set_items(self, left_items: Sequence[BarItem], right_items: Sequence[BarItem]) -> None:
        """Replace the items."""
        self._left_items = left_items
        self._right_items = right_items
        self.refresh()

    @override
    def render(self) -> Content:
        return Content("").join(item.label for item in self._list_visible_items())

    async def on_click(self, event: events.Click) -> None:
        right_edge = 0
        for item in self._list_visible_items():
            right_edge += item.label.cell_length
            if event.x < right_edge:
                if item.action:
                    self.app.call_later(self.app.run_action, item.action)
                return

    def _list_visible_items(self) -> list[BarItem]:
        free_width = self.size.width - sum(item.label.cell_length for item in self._right_items)
        left_items = []
        for item in self._left_items:
            if item.label.cell_length > free_width:
                break
            free_width -= item.label.cell_length
            left_items.append(item)
        return [*left_items, BarItem(Content(" " * free_width)), *self._right_items]


class KeyBar(Bar):
    """Lists the key bindings that are active for the focused widget."""

    def on_mount(self) -> None:
        self.screen.bindings_updated_signal.subscribe(self, lambda _: self._update_items(), immediate=True)
        self._update_items()

    def _update_items(self) -> None:
        widget_items: dict[str, BarItem] = {}
        app_items: list[BarItem] = []
        for node, binding, is_enabled, _ in self.screen.active_bindings.values():
            if binding.show and is_enabled and binding.description:
                label = line(" ", (self.app.get_key_display(binding), "bold blue"), f" {binding.description} ")
                item = BarItem(label, f"simulate_key({binding.key!r})")
                if node is not self.app:
                    widget_items.setdefault(binding.action, item)
                elif not isinstance(self.screen.focused, Input):
                    app_items.append(item)
        # The app's last two bindings, Help and Quit, stay visible at any width.
        self.set_items([*widget_items.values(), *app_items[:-2]], app_items[-2:])


class FilterInput(Input, can_focus=False):
    """The filter's input. It is focusable only while editing, so it never inherits the focus from another widget."""

    DEFAULT_CSS = """
    FilterInput, FilterInput:focus { width: 1fr; height: 1; border: none; padding: 0 1; background: $panel; }
    FilterInput:focus { background: $background; }
    """
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("enter", "app.accept_filter", "Keep", priority=True),
        Binding("down", "app.accept_filter", show=False, priority=True),
        Binding("escape", "app.clear_filter", "Clear"),
    ]

    virtual_size = Reactive(Size(0, 0))
    """Redeclared without `layout=True`, which would lay out the whole screen for each typed character."""

    def __init__(self, text: str) -> None:
        super().__init__(placeholder=_IDLE_PLACEHOLDER, select_on_focus=False, max_length=500)
        self.set_reactive(Input.value, text)  # bypasses the watchers, which need a running app
        self.cursor_blink = False

    def start_editing(self) -> None:
        """Take the focus."""
        self.can_focus = True
        self.placeholder = _EDITING_PLACEHOLDER
        self.screen.set_focus(self)

    def on_click(self) -> None:
        self.start_editing()

    def on_blur(self) -> None:
        if self.screen.focused is not self:
            self.can_focus = False
            self.placeholder = _IDLE_PLACEHOLDER


class TopBar(Horizontal):
    """The tabs, the filter and the status. The filter is always present, as inserting it would redraw the screen."""

    DEFAULT_CSS = "TopBar { height: 1; }"

    def __init__(self, filter_text: str) -> None:
        self.filter_input = FilterInput(filter_text)
        self._tab_bar = Bar()
        self._status_bar = Bar()
        super().__init__(self._tab_bar, self.filter_input, self._status_bar)

    def set_items(self, tabs: Sequence[BarItem], active_index: int, status: BarItem) -> None:
        """Show `tabs` and `status`. Leading tabs are omitted as needed to keep the active one visible."""
        widths = [tab.label.cell_length for tab in tabs]
        available_width = max(0, self.app.size.width - status.label.cell_length - _MIN_FILTER_WIDTH)
        first_index = 0
        while first_index < active_index and sum(widths[first_index : active_index + 1]) > available_width:
            first_index += 1
        self._tab_bar.styles.width = min(available_width, sum(widths[first_index:]))
        self._status_bar.styles.width = status.label.cell_length
        self._tab_bar.set_items(tabs[first_index:], [])
        self._status_bar.set_items([], [status])
