"""The status in the top bar: the freshness of each rig, and the number of unread messages."""

import time
from collections.abc import Callable, Collection
from contextlib import suppress
from functools import partial
from typing import NamedTuple

from textual.content import Content

from allbeads.errors import AbError
from allbeads.host import Host
from allbeads.protocols.status import RemoteSource, RemoteStatus
from allbeads.screen import Span, normalize_span
from allbeads_federation.api import RigStatus, format_age, format_context_tag, list_rigs
from allbeads_views.board.change_watcher import BEADS, CONFIG, MAIL
from allbeads_views.board.filters import list_locations
from allbeads_views.board.status_sources import get_sources
from allbeads_views.dashboard.background import CoalescingWorker, run_in_thread
from allbeads_views.dashboard.base_app import BaseDashboard
from allbeads_views.dashboard.text import block, join_lines, line
from allbeads_views.formats.labels import format_count
lazy from allbeads_postmaster.api import CallerSession, list_inbox, run_operation


class RigHealth(NamedTuple):
    """The state of a rig's store and of its remote."""

    rig: RigStatus
    remote: RemoteStatus

    @property
    def problem(self) -> str | None:
        """Why the rig is unreadable or stale, if it is."""
        stale = self.rig["stale"]
        return self.rig["error"] or (stale["reason"] if stale else None) or self.remote.error


class FleetHealth(NamedTuple):
    """The health of all visible rigs, or the error that prevented listing them."""

    rigs: list[RigHealth]
    error: str = ""


class HealthMonitor:
    """Keeps `health` and `unread_count` current, and calls `on_update` after each update."""

    def __init__(self, dashboard: BaseDashboard, on_update: Callable[[], None]) -> None:
        self.health: FleetHealth | None = None
        self.unread_count = 0
        self._launch = dashboard.launch
        self._on_update = on_update
        self._rig_warnings: dict[str, None] = {}
        self._pending_kinds: set[str] = set()
        self._worker = CoalescingWorker(dashboard, self._process_changes)

    def request_update(self, kinds: Collection[str]) -> None:
        """Schedule an update of the values that depend on these `kinds` of change."""
        self._pending_kinds.update(kinds)
        self._worker.request_run()

    async def _process_changes(self) -> None:
        kinds = self._pending_kinds
        self._pending_kinds = set()
        if BEADS in kinds:
            await self._update_rigs(has_config_changed=CONFIG in kinds)
        if MAIL in kinds:
            with suppress(AbError):  # the Mail tab reports it
                self.unread_count = await run_in_thread(partial(_count_unread, self._launch.create_host()))
        self._on_update()

    async def _update_rigs(self, *, has_config_changed: bool) -> None:
        warnings: dict[str, None] = {}
        host = self._launch.create_host(warnings.setdefault)
        try:
            self.health = FleetHealth(await run_in_thread(partial(_load_rig_health, host)))
            if has_config_changed:
                self._launch.locations = await run_in_thread(partial(list_locations, host))
        except AbError as error:
            self.health = FleetHealth([], error.message)
        for resolved_warning in self._rig_warnings.keys() - warnings.keys():
            self._launch.warnings.pop(resolved_warning, None)
        self._rig_warnings = warnings
        self._launch.warnings.update(warnings)


def fetch_remotes(host: Host) -> str:
    """Fetch every rig's store without publishing anything, and return a summary."""
    summaries = [source.fetch_all() for source in get_sources(host, RemoteSource)]
    return " ".join(summaries) or "Fetching from the remotes needs the plugin sheriff."


def format_health_summary(health: FleetHealth | None, warning_count: int) -> list[Span]:
    """Return the status text for the top bar. Warnings are counted only if no rig has a problem."""
    if health is None:
        return []
    unreadable_count = sum(1 for entry in health.rigs if entry.rig["error"])
    stale_count = sum(1 for entry in health.rigs if entry.problem) - unreadable_count
    spans: list[Span] = []
    if health.error:
        spans.append((" ✗ error", "bold red"))
    if unreadable_count:
        spans.append((f" ✗ {unreadable_count} unreadable", "bold red"))
    if stale_count:
        spans.append((f" ◷ {stale_count} stale", "bold yellow"))
    if not spans and warning_count:
        spans.append((f" ! {format_count(warning_count, 'warning')}", "yellow"))
    if not spans and health.rigs:
        spans += [("● ", "green"), (f"{format_count(len(health.rigs), 'rig')} live", "dim")]
    return spans


def render_rig_report(host: Host, warnings: list[str]) -> Content:
    """Return the page for the `!` key: every rig, those with problems first, and then `warnings`."""
    entries = sorted(_load_rig_health(host), key=lambda entry: not entry.problem)
    name_width = max((len(entry.rig["context"] + entry.rig["name"]) for entry in entries), default=0) + 4
    lines = []
    for entry in entries:
        name, style = normalize_span(format_context_tag(entry.rig["context"], entry.rig["name"]))
        bead_count = format_count(entry.rig["beads"], "bead")
        spans: list[Span] = [(name.ljust(name_width), style), f"{bead_count:>13}  ", _format_rig_state(entry)]
        if last_contact := entry.remote.last_contact:
            spans.append((f"  remote answered {format_age(max(0, time.time() - last_contact))} ago", "dim"))
        lines.append(line(*spans))
        if entry.problem:
            lines.append(block(f"  {entry.problem}", "dim"))
    if warnings:
        lines += [line(), line(("Warnings", "bold")), *(block(warning, "yellow") for warning in warnings)]
    return join_lines(*lines) if lines else line("No rig is registered. Run `ab init`.")


def _load_rig_health(host: Host) -> list[RigHealth]:
    sources = get_sources(host, RemoteSource)
    entries = []
    for rig in list_rigs(host):
        remote = RemoteStatus()
        for source in sources:
            status = source.get_status(rig["path"])
            remote = RemoteStatus(remote.last_contact or status.last_contact, remote.error or status.error)
        entries.append(RigHealth(rig, remote))
    return entries


def _count_unread(host: Host) -> int:
    if not CallerSession(host).can_act_as_human:
        return 0
    return len(run_operation(host, list_inbox, unread=True, limit=100))


def _format_rig_state(entry: RigHealth) -> Span:
    if entry.rig["error"]:
        return "unreadable", "bold red"
    if stale := entry.rig["stale"]:
        return f"stale by {format_age(stale['age_seconds'])}", "bold yellow"
    if entry.remote.error:
        return "stale: its remote fails", "bold yellow"
    return "live", "green"
