"""The detail view of the Kanban tab."""

from functools import partial
from typing import ClassVar, override

from textual.binding import Binding, BindingType
from textual.geometry import Size
from textual.scroll_view import ScrollView
from textual.strip import Strip

from allbeads.errors import AbError
from allbeads.host import Host
from allbeads_federation.api import Fleet, get_bead
from allbeads_views.board.status_sources import get_run_evidence, load_agent_activity
from allbeads_views.browser import has_browser, open_url
from allbeads_views.dashboard.background import CoalescingWorker, run_in_thread
from allbeads_views.dashboard.base_app import get_dashboard
from allbeads_views.dashboard.dialogs import SCROLL_BINDINGS, Choice
from allbeads_views.dashboard.kanban.detail_renderer import RenderedDetail, render_detail
from allbeads_views.dashboard.palette import Palette
from allbeads_views.dashboard.text import line


class DetailView(ScrollView, can_focus=True):
    """Displays all fields of the bead `uri`, which are loaded and rendered in a worker thread."""

    DEFAULT_CSS = """
    DetailView { height: 1fr; padding: 0 1; overflow: hidden scroll; background: $surface;
                 border: round $panel; border-title-style: bold; border-title-color: $foreground; }
    DetailView:focus { border: round $primary; }
    """
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("o", "choose_link", "Links", tooltip="In the detail, choose a web link to open", priority=True),
        *SCROLL_BINDINGS,
    ]

    def __init__(self, uri: str) -> None:
        super().__init__()
        self.uri = uri
        self.border_title = line(uri)
        self._detail = RenderedDetail([], [])
        self._loader = CoalescingWorker(self, self._update_detail)

    @override
    def on_mount(self) -> None:
        self.app.theme_changed_signal.subscribe(self, lambda _: self.call_after_refresh(self.reload_bead))

    def on_resize(self) -> None:
        self.reload_bead()

    def set_uri(self, uri: str) -> None:
        """Switch to the bead `uri`."""
        if uri != self.uri:
            self.uri = uri
            self.border_title = line(uri)
            self.scroll_home(animate=False)
            self.reload_bead()

    def reload_bead(self) -> None:
        """Load and render the bead again."""
        self._loader.request_run()

    @override
    def render_line(self, y: int) -> Strip:
        row = y + self.scroll_offset.y
        segments = self._detail.lines[row] if row < len(self._detail.lines) else []
        return Strip(segments).adjust_cell_length(self.size.width, self.rich_style).apply_style(self.rich_style)

    @override
    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        return action != "choose_link" or bool(self._detail.urls)

    async def action_choose_link(self) -> None:
        urls = self._detail.urls
        dashboard = get_dashboard(self)

        def open_selected_url(index: int | None) -> None:
            if index is not None:
                dashboard.start_read(partial(_open_link, url=urls[index]), dashboard.notify_text)

        await self.app.push_screen(Choice("Open in the browser", urls), open_selected_url)

    async def _update_detail(self) -> None:
        width = self.scrollable_content_region.width
        if not width:
            return
        palette = Palette(self.app)
        host = get_dashboard(self).launch.create_host()
        try:
            self._detail = await run_in_thread(partial(_load_detail, host, self.uri, width, palette))
        except AbError as error:
            lines = [palette.render_spans([(text, "red")], width, "surface") for text in (error.message, error.hint)]
            self._detail = RenderedDetail(lines, [])
        self.virtual_size = Size(width, len(self._detail.lines))
        self.refresh()
        self.refresh_bindings()


def _open_link(host: Host, url: str) -> str:
    if not has_browser(host):
        raise AbError(f"There is no display to open {url} on.", "Set BROWSER, or copy the address.")
    open_url(host, url)
    return f"Opened {url}"


def _load_detail(host: Host, uri: str, width: int, palette: Palette) -> RenderedDetail:
    bead = get_bead(host, uri)
    rig = Fleet(host).resolve_rig(bead["rig"], bead["context"])
    locked_paths = load_agent_activity(host).get_locked_paths(rig, bead)
    return render_detail(bead, get_run_evidence(host, bead), locked_paths, width, palette)
