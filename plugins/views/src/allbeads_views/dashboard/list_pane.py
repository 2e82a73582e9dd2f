"""Base class for tabs that show a list, the selected item's detail and an action bar."""

from collections.abc import Callable, Collection, Hashable, Mapping, Sequence
from functools import partial
from typing import ClassVar, NamedTuple, override

from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import Container, Horizontal
from textual.content import Content
from textual.timer import Timer
from textual.widgets import OptionList, Static

from allbeads.errors import AbError
from allbeads.host import Host
from allbeads.screen import CapturingScreen
from allbeads_views.dashboard.dialogs import Scroller
from allbeads_views.dashboard.pane import Pane
from allbeads_views.dashboard.text import block, join_lines, join_paragraphs, line

_SIDE_BY_SIDE_WIDTH = 140
_MAX_WARNINGS = 3
_TRANSIENT_RELOAD_SECONDS = 1


class ListData[Item](NamedTuple):
    """The result of `ListPane.load_items`."""

    items: Sequence[Item]
    heading: Sequence[Content] = ()
    empty_message: str = ""
    """Shown if there are no items. It should name the next step."""
    warnings: Sequence[str] = ()
    is_transient: bool = False
    """Whether the data can change without a change event, in which case it is reloaded after a second."""


class DeferredDetail(NamedTuple):
    """The part of an item's detail that is loaded in a worker thread."""

    key: Hashable
    """When it changes, the displayed text is cleared immediately."""
    load: Callable[[Host], Content]
    version: Hashable = None
    """When it changes, the text is reloaded, and the old text stays on screen meanwhile."""


class _ItemList(OptionList):
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("enter", "open", "Open", show=False),
        Binding("j", "cursor_down", "Down", show=False),
        Binding("k", "cursor_up", "Up", show=False),
        Binding("g", "first", "First", show=False),
        Binding("G", "last", "Last", show=False),
    ]
    last_highlighted = 0

    @override
    def action_cursor_down(self) -> None:
        if self.highlighted is None and self.option_count:
            self.highlighted = min(self.last_highlighted, self.option_count - 1)
        else:
            super().action_cursor_down()

    def action_open(self) -> None:
        # OptionList's `select` action is not used, because a single click triggers it too.
        self.query_ancestor(ListPane).action_trigger("open")


class _ActionButton(Static):
    ALLOW_SELECT = False

    def __init__(self, action: str, key: str, label: str) -> None:
        super().__init__(line((key, "bold cyan"), f" {label}"), id=f"do-{action}")
        self.action = action

    def on_click(self) -> None:
        self.query_ancestor(ListPane).action_trigger(self.action)


def build_action_bindings(actions: Mapping[str, tuple[str, str]]) -> list[BindingType]:
    """Return the key bindings for `ListPane.ITEM_ACTIONS`. The action bar shows them, so the footer does not."""
    return [Binding(key, f"trigger('{action}')", label, show=False) for action, (key, label) in actions.items()]


class ListPane[Item](Pane[ListData[Item]]):
    """A pane that lists items of type `Item`. Subclasses implement the methods that raise `NotImplementedError`."""

    DEFAULT_CSS = """
    ListPane #heading { padding: 0 1; max-height: 7; }
    ListPane #empty { height: 1fr; padding: 0 4; content-align: center middle; text-align: center; color: $text-muted; }
    ListPane #body { height: 1fr; }
    ListPane _ItemList, ListPane _ItemList:focus {
        height: auto; max-height: 40%; border: none; padding: 0 1; background: transparent; background-tint: 0%;
        text-wrap: nowrap; text-overflow: ellipsis; scrollbar-size-vertical: 1;
    }
    ListPane _ItemList:focus > .option-list--option-highlighted, ListPane _ItemList > .option-list--option-highlighted {
        background: $primary 25%; color: $foreground; text-style: none;
    }
    ListPane Scroller { height: 1fr; padding: 0 1; border-top: solid $primary 50%; scrollbar-size-vertical: 1; }
    ListPane #body.wide { layout: horizontal; }
    ListPane #body.wide _ItemList { width: 1fr; height: 100%; max-height: 100%; }
    ListPane #body.wide Scroller { width: 1fr; border-top: none; border-left: solid $primary 50%; }
    ListPane #bar { height: 1; padding-left: 1; }
    ListPane _ActionButton { width: auto; padding: 0 1; margin-right: 1; background: $panel; }
    ListPane _ActionButton:hover { background: $primary 40%; }
    """
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("space", "page(1)", "Scroll detail"),
        Binding("backspace", "page(-1)", "Scroll the detail back", show=False),
    ]
    ITEM_ACTIONS: ClassVar[Mapping[str, tuple[str, str]]] = frozendict()
    """Maps each action's name to its key and label."""

    def __init__(self) -> None:
        super().__init__()
        self.items: Sequence[Item] = ()
        """The loaded items that match the filter."""
        self._data: ListData[Item] = ListData(())
        self._item_list = _ItemList()
        self._detail = Static()
        self._detail_scroller = Scroller(self._detail, can_focus=False)
        self._row_by_key: dict[Hashable, Content] = {}
        self._displayed_rows: list[Content] = []
        self._reload_timer: Timer | None = None
        self._detail_key: Hashable = None
        self._deferred: DeferredDetail | None = None
        self._deferred_text = Content()

    def load_items(self, host: Host) -> ListData[Item]:
        """Load the items in a worker thread. Warnings sent to `host.screen` are shown above the list."""
        raise NotImplementedError

    def get_item_key(self, item: Item) -> Hashable:
        """Return a value that identifies `item` across reloads."""
        raise NotImplementedError

    def matches_filter(self, item: Item) -> bool:
        """Return whether `item` matches `self.sieve`."""
        raise NotImplementedError

    def render_row(self, item: Item) -> Content:
        """Return the list row for `item`."""
        raise NotImplementedError

    def render_detail(self, item: Item) -> Content:
        """Return the part of the detail that needs no I/O."""
        raise NotImplementedError

    def get_deferred_detail(self, item: Item) -> DeferredDetail | None:
        """Return the part of the detail that needs I/O, if there is one."""
        return None

    def get_item_actions(self, item: Item | None) -> Collection[str]:
        """Return the names of the actions that apply to `item`, which is None if nothing is selected."""
        raise NotImplementedError

    def run_item_action(self, action: str, item: Item | None) -> None:
        """Run `action` on `item` as it was displayed when the key was pressed, even if the selection changes later."""
        raise NotImplementedError

    @property
    def selected_item(self) -> Item | None:
        """The highlighted item."""
        index = self._item_list.highlighted
        return None if index is None else self.items[index]

    @override
    def compose(self) -> ComposeResult:
        yield Static(id="heading")
        yield Static(id="empty")
        yield Container(self._item_list, self._detail_scroller, id="body")
        buttons = [_ActionButton(action, key, label) for action, (key, label) in self.ITEM_ACTIONS.items()]
        yield Horizontal(*buttons, id="bar")

    def on_mount(self) -> None:
        self.query("#empty, _ActionButton").set(display=False)

    def on_resize(self) -> None:
        self.query_one("#body").set_class(self.size.width >= _SIDE_BY_SIDE_WIDTH, "wide")

    def on_option_list_option_highlighted(self) -> None:
        self._update_detail()

    @override
    def load(self, host: Host) -> ListData[Item]:
        screen = CapturingScreen()
        data = self.load_items(host.derive(screen=screen))
        return data._replace(warnings=list(dict.fromkeys([*data.warnings, *screen.warnings])))

    @override
    def show(self, data: ListData[Item]) -> None:
        self._data = data
        self._row_by_key = {self.get_item_key(item): self.render_row(item) for item in data.items}
        self._update_widgets(select_first=not self.items)
        if self._reload_timer:
            self._reload_timer.stop()
        self._reload_timer = self.set_timer(_TRANSIENT_RELOAD_SECONDS, self.reload) if data.is_transient else None

    @override
    def apply_filter(self) -> None:
        self._update_widgets(select_first=True)

    def action_trigger(self, action: str) -> None:
        item = self.selected_item
        if action in self.get_item_actions(item):
            self.run_item_action(action, item)

    def action_page(self, page_count: int) -> None:
        page_height = max(1, self._detail_scroller.size.height - 1)
        self._detail_scroller.scroll_relative(y=page_count * page_height, animate=False)

    def _get_selected_key(self) -> Hashable:
        item = self.selected_item
        return None if item is None else self.get_item_key(item)

    def _update_widgets(self, *, select_first: bool) -> None:
        self._update_rows(select_first=select_first)
        data = self._data
        warnings = [block(warning[:300], "red") for warning in data.warnings[:_MAX_WARNINGS]]
        heading = self.query_one("#heading", Static)
        _update_if_changed(heading, join_lines(*warnings, *data.heading))
        heading.display = bool(warnings or data.heading)
        placeholder = self.query_one("#empty", Static)
        message = "Nothing matches the filter.\nEsc clears it." if data.items else data.empty_message
        _update_if_changed(placeholder, block(message))
        placeholder.display = not self.items
        # An empty list is collapsed instead of hidden, because the key bindings need it to keep the focus.
        self.query_one("#body").styles.height = "1fr" if self.items else 0
        self._update_detail()

    def _update_rows(self, *, select_first: bool) -> None:
        """Refill the list. If the selected item is gone, select the first item or none, as `select_first` says.

        Selecting a neighbor instead would let a key press that was meant for the removed item act on that neighbor.
        """
        item_list = self._item_list
        selected_key = self._get_selected_key()
        if item_list.highlighted is not None:
            item_list.last_highlighted = item_list.highlighted
        self.items = [item for item in self._data.items if self.matches_filter(item)]
        keys = [self.get_item_key(item) for item in self.items]
        rows = [self._row_by_key[key] for key in keys]
        if len(rows) != len(self._displayed_rows):
            item_list.set_options(rows)
        else:
            for index, (old_row, new_row) in enumerate(zip(self._displayed_rows, rows, strict=True)):
                if not old_row.is_same(new_row):
                    item_list.replace_option_prompt_at_index(index, new_row)
        self._displayed_rows = rows
        if selected_key in keys:
            item_list.highlighted = keys.index(selected_key)
        else:
            item_list.highlighted = 0 if select_first and keys else None

    def _update_detail(self) -> None:
        item = self.selected_item
        actions = self.get_item_actions(item)
        for button in self.query(_ActionButton):
            button.display = button.action in actions
        if (key := self._get_selected_key()) != self._detail_key:
            self._detail_key = key
            self._detail_scroller.scroll_home(animate=False)
        if item is None:
            self._request_deferred_detail(None)
            detail = block("That item has gone. Press j to select the next.", "dim")
        else:
            self._request_deferred_detail(self.get_deferred_detail(item))
            detail = self.render_detail(item)
        _update_if_changed(self._detail, join_paragraphs(detail, self._deferred_text))

    def _request_deferred_detail(self, deferred: DeferredDetail | None) -> None:
        if not (deferred and self._deferred and deferred.key == self._deferred.key):
            self._deferred = None
            self._deferred_text = Content()
        if deferred and not (self._deferred and deferred.version == self._deferred.version):
            self._deferred = deferred
            self.fetch(partial(_load_deferred_detail, deferred), partial(self._show_deferred_detail, deferred))

    def _show_deferred_detail(self, deferred: DeferredDetail, text: Content) -> None:
        if deferred is self._deferred and self.is_attached:
            self._deferred_text = text
            self._update_detail()


def _update_if_changed(widget: Static, text: Content) -> None:
    if not (isinstance(widget.content, Content) and widget.content.is_same(text)):
        widget.update(text)


def _load_deferred_detail(deferred: DeferredDetail, host: Host) -> Content:
    try:
        return deferred.load(host)
    except AbError as error:
        return block(f"{error.message} {error.hint}", "red")
