"""Start-up state of the dashboard. This module does not import Textual, so the board loads while Textual does."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import NoReturn, override

from allbeads.errors import PluginError, UsageError, suggest_spelling
from allbeads.hooks import Hooks
from allbeads.host import Host
from allbeads.protocols.views import Tab, Theme
from allbeads.screen import CapturingScreen, printable
from allbeads_views.board.cards import load_board
from allbeads_views.board.filters import list_locations
from allbeads_views.dashboard.background import start_thread

_BROKEN_TAB_ORDER = 1000


class _ProgressScreen(CapturingScreen):
    """Captures output, which would otherwise overwrite the dashboard, and records progress in `progress_labels`."""

    def __init__(self, on_warning: Callable[[str], object], progress_labels: dict[object, str]) -> None:
        super().__init__(on_warning=lambda message: on_warning(printable(message)))
        self._progress_labels = progress_labels

    @contextmanager
    @override
    def progress(self, label: str, total: int) -> Iterator[Callable[[], None]]:
        steps = iter(range(total + 1))
        task_id = object()

        def advance_progress() -> None:
            if total > 1:
                self._progress_labels[task_id] = f"{label} {next(steps, total)}/{total}"

        advance_progress()
        try:
            yield advance_progress
        finally:
            self._progress_labels.pop(task_id, None)


class Launch:
    """The tabs, themes and options of a dashboard, resolved before it takes over the terminal.

    Raises:
        UsageError: `tab`, `theme` or the `[tui]` table names something that does not exist.
    """

    def __init__(self, host: Host, *, tab: str | None = None, theme: str | None = None, filter_text: str = "") -> None:
        self._base_host = host
        self.filter_text = filter_text
        self.warnings: dict[str, None] = {}
        """An ordered set of the warnings that the `!` key lists."""
        self.progress_labels: dict[object, str] = {}
        """A label for each operation that is in progress."""
        host = self.create_host()
        self.locations = list_locations(host)
        self.tabs = _collect_tabs(host)
        self.themes = host.plugins.collect(Hooks.ab_themes, host=host)
        self.initial_tab = _select_by_name(host, "tab", tab, self.tabs)
        self.initial_theme = _select_by_name(host, "theme", theme, self.themes)
        is_kanban = self.initial_tab.name == "Kanban"
        self.preloaded_board = start_thread(partial(load_board, self.create_host())) if is_kanban else None

    def create_host(self, on_warning: Callable[[str], object] | None = None) -> Host:
        """Return a host for one operation, with the current config. By default its warnings go to `warnings`."""
        screen = _ProgressScreen(on_warning or self.warnings.setdefault, self.progress_labels)
        return self._base_host.derive(screen=screen)


def _collect_tabs(host: Host) -> list[Tab]:
    """Return all tabs in order. A plugin that fails, or returns an invalid item, gets a tab that shows the error."""
    items, failures = host.plugins.call_all(Hooks.ab_tabs, host=host)
    tabs = [_build_error_tab(entry.name, error) for entry, error in failures.items()]
    for item in items:
        if isinstance(item, Tab) and isinstance(item.name, str) and isinstance(item.order, int):
            tabs.append(item)
        else:
            error = PluginError(f"`{item.name}` from `ab_tabs` is not a Tab with a string name and an integer order.")
            tabs.append(_build_error_tab(str(item.name), error))
    return sorted(tabs, key=lambda tab: (tab.order, tab.name))


def _build_error_tab(name: str, error: PluginError) -> Tab:
    def raise_error() -> NoReturn:
        raise error

    return Tab(name, _BROKEN_TAB_ORDER, raise_error)


def _select_by_name[Option: (Tab, Theme)](
    host: Host, setting: str, argument: str | None, options: Sequence[Option]
) -> Option:
    """Return the option that `argument` names, or else the one that `tui.<setting>` names in the config."""
    option_by_name = {option.name.lower(): option for option in options}
    name = argument or host.settings.values["tui"][setting]
    if option := option_by_name.get(name.strip().lower()):
        return option
    prefix = "" if argument else f"{host.paths.config}: `tui.{setting}`: "
    hint = suggest_spelling(name, option_by_name) or f"Choose one of: {', '.join(option_by_name)}."
    raise UsageError(f"{prefix}There is no {setting} `{name}`.", hint)
