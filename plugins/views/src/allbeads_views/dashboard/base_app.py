"""The services that the dashboard offers to panes and dialogs: the filter, background operations and notifications."""

from collections.abc import Callable, Collection
from functools import partial
from typing import Any, cast, override

from textual.dom import DOMNode
from textual.notifications import SeverityLevel
from textual.widget import Widget

from allbeads.errors import AbError, convert_to_ab_error
from allbeads.host import Host
from allbeads.screen import printable
from allbeads_views.board.change_watcher import BEADS, MAIL, SWARM
from allbeads_views.board.filters import parse_filter
from allbeads_views.dashboard.background import run_in_thread
from allbeads_views.dashboard.key_queue import KeyQueueApp
from allbeads_views.dashboard.launch import Launch

_MAX_NOTIFICATION_LENGTH = 400
_MAX_WARNING_NOTIFICATIONS = 3


class BaseDashboard(KeyQueueApp):
    """The part of `Dashboard` that panes use. `Dashboard` implements the members that depend on its tabs."""

    def __init__(self, launch: Launch) -> None:
        super().__init__()
        self.launch = launch
        self.current_filter = parse_filter(launch.filter_text, launch.locations)

    @property
    def pane(self) -> Widget | None:
        """The active tab's pane."""
        raise NotImplementedError

    async def show_bead(self, uri: str) -> None:
        """Open the detail of a bead on the Kanban tab."""
        raise NotImplementedError

    def set_badge(self, pane: Widget, badge: object) -> None:
        """Show `badge` beside the name of the tab of `pane`."""
        raise NotImplementedError

    def report_load_result(self, pane: Widget, error: BaseException | None) -> None:
        """Show `error` above `pane`, or clear the previous error if it is None."""
        raise NotImplementedError

    def dispatch_changes(self, kinds: Collection[str]) -> None:
        """Reload everything that depends on the data of these `kinds`."""
        raise NotImplementedError

    def notify_text(self, text: str, severity: SeverityLevel = "information") -> None:
        """Show a notification, without interpreting `text` as markup."""
        self.notify(printable(text[:_MAX_NOTIFICATION_LENGTH]), severity=severity, markup=False)

    def notify_error(self, error: BaseException) -> None:
        """Show the message and the hint of `error` as a notification."""
        ab_error = convert_to_ab_error(error)
        self.notify_text(f"{ab_error.message} {ab_error.hint}".strip(), "error")

    def start_write[Result](
        self,
        operation: Callable[[Host], Result],
        on_success: str | Callable[[Result], object] = "",
        on_error: Callable[[AbError], object] | None = None,
        *,
        must_finish: bool = True,
    ) -> None:
        """Implement `Pane.act`. If `must_finish` is false, quitting does not wait for `operation`."""

        async def write_and_reload() -> None:
            await self._run_operation(operation, on_success, on_error, must_finish=must_finish)
            self.dispatch_changes((BEADS, MAIL, SWARM))

        self.run_worker(write_and_reload())

    def start_read[Result](self, operation: Callable[[Host], Result], on_success: Callable[[Result], object]) -> None:
        """Implement `Pane.fetch`."""

        def handle_result(result: Result) -> None:
            on_success(result)

        self.run_worker(self._run_operation(operation, handle_result, None, must_finish=False))

    @override
    async def run_action(self, *args: Any, **kwargs: Any) -> bool:
        # A pane's actions run in the app's task, where an exception would end the dashboard.
        try:
            return await super().run_action(*args, **kwargs)
        except Exception as error:
            self.notify_error(error)
            return True

    async def _run_operation[Result](
        self,
        operation: Callable[[Host], Result],
        on_success: str | Callable[[Result], object],
        on_error: Callable[[AbError], object] | None,
        *,
        must_finish: bool,
    ) -> None:
        warnings: dict[str, None] = {}
        # The outer handler also reports exceptions from the two callbacks.
        try:
            try:
                host = self.launch.create_host(warnings.setdefault)
                result = await run_in_thread(partial(operation, host), must_finish=must_finish)
            except AbError as error:
                if on_error is None:
                    raise
                on_error(error)
            else:
                message = on_success if isinstance(on_success, str) else on_success(result)
                if message and isinstance(message, str):
                    self.notify_text(message)
        except Exception as error:
            self.notify_error(error)
        new_warnings = [warning for warning in warnings if warning not in self.launch.warnings]
        for warning in new_warnings[:_MAX_WARNING_NOTIFICATIONS]:
            self.notify_text(warning, "warning")


def get_dashboard(node: DOMNode) -> BaseDashboard:
    """Return the dashboard that contains `node`."""
    return cast("BaseDashboard", node.app)
