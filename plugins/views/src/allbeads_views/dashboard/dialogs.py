"""Modal dialogs, which never interpret their text as markup.

Open one with `self.app.push_screen(Confirm("Kill the worker?"), callback)`. The callback receives the result.
"""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, ClassVar, NamedTuple, override

from textual import on
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import Horizontal, Vertical, VerticalScroll
from textual.content import Content
from textual.screen import ModalScreen
from textual.widget import Widget
from textual.widgets import Button, Input, OptionList, Select, Static
lazy from textual.widgets import TextArea

from allbeads.host import Host
from allbeads_views.dashboard.base_app import get_dashboard
from allbeads_views.dashboard.text import block, line, sanitize_text


class Dialog[Result](ModalScreen[Result]):
    """Base class of the dialogs: a box with a title. Esc dismisses it with the result None."""

    DEFAULT_CSS = """
    Dialog { align: center middle; background: $background 60%; }
    Dialog > #box {
        width: 76; max-width: 100%; height: auto; max-height: 100%; padding: 0 1;
        background: $surface; border: round $primary; border-title-style: bold; border-subtitle-color: $text-muted;
    }
    Dialog #buttons { height: 1; margin-top: 1; align-horizontal: right; dock: bottom; }
    Dialog #buttons Button { margin-left: 2; min-width: 10; }
    Dialog Input, Dialog TextArea, Dialog SelectCurrent { background: $panel; }
    """
    SCOPED_CSS = False
    BINDINGS: ClassVar[list[BindingType]] = [Binding("escape", "dismiss", "Cancel")]
    HINT = "Esc cancels"

    def __init__(self, title: str) -> None:
        super().__init__()
        self._heading = title

    @override
    def compose(self) -> ComposeResult:
        with Vertical(id="box") as box:
            box.border_title = line(self._heading)
            box.border_subtitle = self.HINT
            yield from self.compose_body()

    def on_mount(self) -> None:
        # Textual applies AUTO_FOCUS slightly later, which would lose type-ahead.
        self.set_focus(next((widget for widget in self.query(self.AUTO_FOCUS or "*") if widget.focusable), None))

    def compose_body(self) -> Iterator[Widget]:
        """Yield the widgets inside the box."""
        raise NotImplementedError

    @on(Button.Pressed, "#cancel")
    def _cancel_dialog(self) -> None:
        self.dismiss(None)


def _build_buttons(verb: str, *, is_destructive: bool = False) -> Horizontal:
    accept = Button(line(verb), "error" if is_destructive else "primary", id="accept", compact=True)
    return Horizontal(accept, Button("Cancel", id="cancel", compact=True), id="buttons")


class Confirm(Dialog[bool]):
    """A question whose result is True for the `y` key or the button labelled `verb`. The default button cancels."""

    AUTO_FOCUS = "#cancel"
    BINDINGS: ClassVar[list[BindingType]] = [Binding("y", "accept", "Yes"), Binding("n", "dismiss", "No")]
    HINT = "y yes · n no"

    def __init__(self, question: str, detail: str = "", *, verb: str = "Yes") -> None:
        super().__init__("Confirm")
        self._question = question
        self._detail = detail
        self._verb = verb

    @override
    def compose_body(self) -> Iterator[Widget]:
        yield Static(block(self._question[:400], "bold"))
        if self._detail:
            yield Static(block(self._detail[:1000]))
        yield _build_buttons(self._verb, is_destructive=True)

    @on(Button.Pressed, "#accept")
    def action_accept(self) -> None:
        self.dismiss(True)


class Prompt(Dialog[str]):
    """A one-line input whose result is the entered text, which may be empty."""

    HINT = "Enter accepts · Esc cancels"

    def __init__(self, title: str, value: str = "", *, placeholder: str = "") -> None:
        super().__init__(title)
        self._input = Input(line(value).plain, line(placeholder).plain, compact=True)

    @override
    def compose_body(self) -> Iterator[Widget]:
        yield self._input

    def on_input_submitted(self, event: Input.Submitted) -> None:
        self.dismiss(event.value)


class Choice(Dialog[int]):
    """A list whose result is the index of the selected option."""

    DEFAULT_CSS = "Choice OptionList { height: auto; max-height: 16; }"
    BINDINGS: ClassVar[list[BindingType]] = [Binding("j", "step(1)", "Down"), Binding("k", "step(-1)", "Up")]
    HINT = "Enter chooses · Esc cancels"

    def __init__(self, title: str, options: Sequence[str]) -> None:
        super().__init__(title)
        self._option_list = OptionList(*map(line, options), compact=True)

    @override
    def compose_body(self) -> Iterator[Widget]:
        yield self._option_list

    def action_step(self, step: int) -> None:
        self._option_list.highlighted = ((self._option_list.highlighted or 0) + step) % self._option_list.option_count

    def on_option_list_option_selected(self, event: OptionList.OptionSelected) -> None:
        self.dismiss(event.option_index)


class Field(NamedTuple):
    """A field of a `Form`: a drop-down list if it has `choices`, and otherwise a text input of `lines` rows."""

    name: str
    label: str
    value: str = ""
    choices: Sequence[str] = ()
    lines: int = 1
    required: bool = False
    placeholder: str = ""


class Form(Dialog[dict[str, str]]):
    """A form whose result maps each field's name to its text. An unedited field returns its original value exactly.

    If `save` is given, it is called in a worker thread with a host and those values. If it fails, the form stays open
    so that no input is lost. If it returns a string, that is shown as a notification.
    """

    DEFAULT_CSS = """
    Form .field { height: auto; }
    Form .label { width: 13; color: $text-muted; }
    Form Input, Form Select, Form TextArea { width: 1fr; }
    Form #fields { height: auto; max-height: 18; }
    Form #error { color: $text-error; max-height: 3; }
    """
    AUTO_FOCUS = "Input, TextArea, Select"
    BINDINGS: ClassVar[list[BindingType]] = [Binding("ctrl+s", "accept", "Save", priority=True)]
    HINT = "Tab next field · Ctrl+S accepts · Esc cancels"

    def __init__(
        self,
        title: str,
        fields: Sequence[Field],
        *,
        verb: str = "Save",
        save: Callable[[Host, dict[str, str]], object] | None = None,
    ) -> None:
        super().__init__(title)
        self._fields = fields
        self._verb = verb
        self._save = save
        self._editors: dict[str, Any] = {}
        self._is_saving = False

    @override
    def compose_body(self) -> Iterator[Widget]:
        self._editors = {field.name: _build_editor(field) for field in self._fields}
        rows = [
            Horizontal(Static(line(field.label), classes="label"), self._editors[field.name], classes="field")
            for field in self._fields
        ]
        yield VerticalScroll(*rows, id="fields", can_focus=False)
        yield Static(id="error")
        yield _build_buttons(self._verb)

    @on(Input.Submitted)
    @on(Button.Pressed, "#accept")
    def action_accept(self) -> None:
        values = {field.name: self._get_value(field) for field in self._fields}
        for field in self._fields:
            if field.required and not values[field.name].strip():
                self._editors[field.name].focus()
                self._show_error(f"{field.label} is required.")
                return
        if not (save := self._save):
            self.dismiss(values)
        elif not self._is_saving:
            self._is_saving = True
            get_dashboard(self).start_write(
                lambda host: save(host, values),
                lambda message: self._finish_saving(values, message),
                lambda error: self._show_error(f"{error.message} {error.hint}"),
            )

    def _get_value(self, field: Field) -> str:
        editor = self._editors[field.name]
        text: str = editor.text if field.lines > 1 else editor.value
        return field.value if text == _get_editable_text(field) and not field.choices else text

    def _finish_saving(self, values: dict[str, str], message: object) -> object:
        if self.is_active:
            self.dismiss(values)
        return message

    def _show_error(self, message: str) -> None:
        self._is_saving = False
        if self.is_active:
            self.query_one("#error", Static).update(line(message))
        else:
            get_dashboard(self).notify_text(message, "error")


def _get_editable_text(field: Field) -> str:
    return sanitize_text(field.value) if field.lines > 1 else sanitize_text(field.value).replace("\n", " ")


def _build_editor(field: Field) -> Widget:
    widget_id = f"field-{field.name}"
    if field.choices:
        choices = dict.fromkeys([*field.choices, field.value or field.choices[0]])
        options = [(line(choice), choice) for choice in choices]
        return Select(options, value=field.value or field.choices[0], allow_blank=False, compact=True, id=widget_id)
    if field.lines == 1:
        return Input(_get_editable_text(field), field.placeholder, compact=True, select_on_focus=False, id=widget_id)
    area = TextArea(
        _get_editable_text(field),
        compact=True,
        highlight_cursor_line=False,
        placeholder=field.placeholder,
        id=widget_id,
    )
    area.styles.height = field.lines
    return area


SCROLL_BINDINGS: list[BindingType] = [
    Binding("j", "scroll_down", "Scroll down", show=False),
    Binding("k", "scroll_up", "Scroll up", show=False),
    Binding("g", "scroll_home", "Top", show=False),
    Binding("G", "scroll_end", "Bottom", show=False),
    Binding("space", "page_down", "Next page", show=False),
]


class Scroller(VerticalScroll):
    """A scrolling container that also has Vim's key bindings."""

    BINDINGS = SCROLL_BINDINGS


class Pager(Dialog[None]):
    """A scrolling view of `text`, which starts at the bottom if `at_end` is true."""

    DEFAULT_CSS = """
    Pager > #box { width: 110; }
    Pager Scroller { height: auto; max-height: 100%; }
    """
    BINDINGS: ClassVar[list[BindingType]] = [Binding("q", "dismiss", "Close")]
    HINT = "j k scroll · Esc closes"

    def __init__(self, title: str, text: str | Content, *, at_end: bool = False) -> None:
        super().__init__(title)
        self._text = block(text) if isinstance(text, str) else text
        self._at_end = at_end

    @override
    def compose_body(self) -> Iterator[Widget]:
        yield Scroller(Static(self._text))

    @override
    def on_mount(self) -> None:
        if self._at_end:
            self.query_one(Scroller).scroll_end(animate=False)
