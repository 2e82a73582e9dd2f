"""The Swarm tab: each worker's state, runtime, cost and locks."""

import time
from collections import Counter
from collections.abc import Collection, Hashable, Mapping, Sequence
from functools import partial
from typing import ClassVar, NamedTuple, override

from textual.binding import BindingType
from textual.content import Content

from allbeads.errors import AbError
from allbeads.host import Host
from allbeads.screen import Span
from allbeads_federation.api import Fleet, format_context_tag
from allbeads_postmaster.api import CallerSession, Lock, get_run_address, list_locks, run_operation
from allbeads_relay.api import RunRepository
from allbeads_swarm.cluster.remote_workers import get_cluster_paused_contexts
from allbeads_swarm.commands.worker_status import get_state_style
from allbeads_swarm.costs.alerts import ALERT_THRESHOLD
from allbeads_swarm.costs.limits import get_bead_limit
from allbeads_swarm.costs.totals import format_cost, format_usd
from allbeads_swarm.dashboard.worker_actions import ACTION_STATES, confirm_kill, pause_workers, resume_workers
from allbeads_swarm.operations.budgets import get_budget_report
from allbeads_swarm.operations.status import WorkerSelector, list_workers
from allbeads_swarm.records import Cost, LimitUsage, WorkerStatus
from allbeads_swarm.workers.model import LIVE_STATES, SUSPENDED_STATES
from allbeads_swarm.workers.registry import WorkerRegistry
from allbeads_views.api import (
    BEADS,
    MAIL,
    SWARM,
    DeferredDetail,
    ListData,
    ListPane,
    Pager,
    block,
    build_action_bindings,
    get_context_style,
    join_lines,
    line,
    render_cell,
)

_EMPTY_MESSAGE = (
    "No worker is at work.\nStart an epic with `ab update EPIC -s in_progress`,\nthen run `ab swarm patrol`.\n"
    "For one bead: `ab swarm spawn REF`."
)
_PAGER_EVENT_COUNT = 300
_DETAIL_EVENT_COUNT = 6
_MAX_EVENT_LENGTH = 2000
_MAX_TITLE_LENGTH = 200
_MAX_COLUMN_WIDTH = 22


class WorkerItem(NamedTuple):
    """One row of the tab."""

    worker: WorkerStatus
    address: str
    """The mail address of the worker's coder."""
    locked_paths: list[str]
    limit_usd: float | None

    @property
    def selector(self) -> WorkerSelector:
        """Selects this worker."""
        return WorkerSelector(self.worker["id"], self.worker["context"], self.worker["rig"])


class SwarmPane(ListPane[WorkerItem]):
    """Lists the workers, under a heading with each context's totals and limits."""

    CHANGES = (SWARM, MAIL, BEADS)  # An exited worker's state follows the checkpoints on its bead.
    RELOAD_SECONDS = 60
    ITEM_ACTIONS: ClassVar[Mapping[str, tuple[str, str]]] = frozendict(
        {
            "open": ("l", "Logs"),
            "pause": ("p", "Pause"),
            "resume": ("u", "Resume"),
            "kill": ("K", "Kill"),
            "pause-all": ("P", "Pause all"),
            "resume-all": ("U", "Resume all"),
        }
    )
    BINDINGS: ClassVar[list[BindingType]] = build_action_bindings(ITEM_ACTIONS)

    _contexts: Collection[str] = ()
    _is_user = False
    _column_widths: Sequence[int] = ()

    @override
    def load_items(self, host: Host) -> ListData[WorkerItem]:
        session = CallerSession(host)
        self._contexts = session.contexts
        self._is_user = session.can_act_as_human
        workers = sorted(list_workers(host), key=lambda worker: worker["context"])
        heading = _render_heading(host, session.contexts, workers)
        has_live_worker = any(worker["state"] in LIVE_STATES for worker in workers)
        return ListData(
            _build_items(host, session.fleet, workers), heading, _EMPTY_MESSAGE, is_transient=has_live_worker
        )

    @override
    def show(self, data: ListData[WorkerItem]) -> None:
        columns = zip(*map(_build_cells, data.items), strict=True)
        self._column_widths = [min(_MAX_COLUMN_WIDTH, max(len(text) for text, _ in column)) + 1 for column in columns]
        super().show(data)
        self.set_badge(sum(item.worker["state"] in LIVE_STATES for item in data.items))

    @override
    def get_item_key(self, item: WorkerItem) -> Hashable:
        return item.selector

    @override
    def matches_filter(self, item: WorkerItem) -> bool:
        worker = item.worker
        return self.sieve.matches_fields(
            context=worker["context"],
            rig=worker["rig"],
            agents=[item.address, worker["provider"]],
            tags=[worker["state"], worker["phase"]],
            text=" ".join(
                [worker["id"], worker["title"], worker["reason"], *item.locked_paths, worker["machine"] or ""]
            ),
        )

    @override
    def render_row(self, item: WorkerItem) -> Content:
        worker = item.worker
        cells = [
            render_cell(text, width, style)
            for (text, style), width in zip(_build_cells(item), self._column_widths, strict=True)
        ]
        description = line(
            (f"🔒{len(item.locked_paths)} " if item.locked_paths else "", "yellow"),
            (f"{worker['machine']} " if worker["machine"] else "", "dim"),
            worker["title"][:_MAX_TITLE_LENGTH],
        )
        return Content.assemble(*cells, description)

    @override
    def render_detail(self, item: WorkerItem) -> Content:
        worker = item.worker
        limit = "" if item.limit_usd is None else f" of {format_usd(item.limit_usd)}"
        fields = {
            "State": _format_state_details(worker),
            "On": worker["machine"],
            "Used": f"{_format_duration(worker['seconds'])} · cost {format_cost(worker['cost'])}{limit}",
            "Locks": ", ".join(item.locked_paths) or "none",
            "Now": worker["doing"] or f"{worker['reason']} {worker['hint']}".strip(),
        }
        title = line(
            (worker["id"], "bold cyan"),
            " ",
            format_context_tag(worker["context"], worker["rig"]),
            (f" {worker['title'][:_MAX_TITLE_LENGTH]}", "bold"),
        )
        return join_lines(title, *(line((f"{label:7}", "dim"), text) for label, text in fields.items() if text))

    @override
    def get_deferred_detail(self, item: WorkerItem) -> DeferredDetail:
        version = (item.worker["since"], item.worker["doing"])
        return DeferredDetail(item.selector, partial(_render_log, item.worker, _DETAIL_EVENT_COUNT), version)

    @override
    def get_item_actions(self, item: WorkerItem | None) -> Collection[str]:
        actions = ["open"] if item else []
        if self._is_user:
            actions += [action for action, states in ACTION_STATES.items() if item and item.worker["state"] in states]
            actions += ["pause-all", "resume-all"]
        return actions

    @override
    def run_item_action(self, action: str, item: WorkerItem | None) -> None:
        match action:
            case "open" if item:
                title = f"The log of {item.worker['id']}"
                self.fetch(
                    partial(_render_log, item.worker, _PAGER_EVENT_COUNT),
                    lambda log: self.app.push_screen(Pager(title, log, at_end=True)),
                )
            case "kill" if item:
                confirm_kill(self, item.selector)
            case "pause" if item:
                self.act(partial(pause_workers, [item.selector]), str)
            case "resume" if item:
                self.act(partial(resume_workers, [item.selector]), str)
            case "pause-all":
                self.act(partial(pause_workers, self._select_filtered(ACTION_STATES["pause"])), str)
            case "resume-all":
                self.act(partial(resume_workers, self._select_filtered(SUSPENDED_STATES)), str)

    def _select_filtered(self, states: Collection[str]) -> list[WorkerSelector]:
        """Select whole contexts if the filter names nothing else, and otherwise the listed workers in `states`."""
        locations = self.sieve.locations
        contexts = {name.lower(): name for name in self._contexts}
        if self.sieve._replace(locations=()).is_empty and all(location in contexts for location in locations):
            return [WorkerSelector(context=contexts[location]) for location in locations] or [WorkerSelector()]
        return [item.selector for item in self.items if item.worker["state"] in states]


def _build_items(host: Host, fleet: Fleet, workers: Sequence[WorkerStatus]) -> list[WorkerItem]:
    rigs = {(rig.context, rig.name): rig for rig in fleet.visible_rigs}
    locks = {context: _list_context_locks(host, context) for context in {worker["context"] for worker in workers}}
    items = []
    for worker in workers:
        rig = rigs[worker["context"], worker["rig"]]
        address = f"{get_run_address(rig, worker['id']).partition('@')[0]}@{rig.name}"
        locked_paths = [lock["path"] for lock in locks[rig.context] if lock["holder"] == address]
        limit = get_bead_limit(host, rig, worker["id"])
        items.append(WorkerItem(worker, address, locked_paths, limit.usd if limit else None))
    return items


def _list_context_locks(host: Host, context: str) -> list[Lock]:
    try:
        return run_operation(host, list_locks, context=context)
    except AbError as error:
        host.screen.warn(f"The locks of {context} can't be read. {error.message} {error.hint}")
        return []


def _build_cells(item: WorkerItem) -> list[tuple[str, str]]:
    worker = item.worker
    cost_text = _format_short_cost(worker["cost"])
    cost_style = ""
    if item.limit_usd is not None:
        cost_text += f"/{format_usd(item.limit_usd).removesuffix('.00')}"
        cost_style = _get_usage_style((worker["cost"]["usd"] or 0) / item.limit_usd if item.limit_usd else 1)
    return [
        (f"● {worker['state']}", get_state_style(worker["state"])),
        (f"@{worker['context']}", get_context_style(worker["context"])),
        (worker["id"], "cyan"),
        (_format_duration(worker["seconds"]).rjust(7), ""),
        (cost_text, cost_style),
    ]


def _render_heading(host: Host, contexts: Collection[str], workers: Sequence[WorkerStatus]) -> list[Content]:
    """Return a line for each context that is paused or has workers or limits, and one for the global limits."""
    with WorkerRegistry(host) as registry:
        paused_contexts = registry.get_paused_contexts() | get_cluster_paused_contexts(host, Fleet(host).visible_rigs)
    limits = _list_limits(host)
    heading = []
    for context in (*contexts, None):
        spans: list[Span] = [("paused", "bold yellow")] if context in paused_contexts else []
        state_counts = Counter(worker["state"] for worker in workers if worker["context"] == context)
        spans += [f"{count} {state}" for state, count in state_counts.items()]
        for usage in limits:
            if usage["context"] == context and usage["cost"] and not usage["bead"]:
                text = f"{_format_short_cost(usage['cost'])} of {format_usd(usage['value'])} {usage['limit']}"
                spans.append((text.replace("_", " "), _get_usage_style(usage["used"] or 0)))
        if spans:
            label = line(format_context_tag(context) if context else ("Overall", "bold"), "  ")
            heading.append(label + line((" · ", "dim")).join(map(line, spans)))
    return heading


def _list_limits(host: Host) -> list[LimitUsage]:
    try:
        return get_budget_report(host)["limits"]
    except AbError as error:
        host.screen.warn(f"{error.message} {error.hint}")
        return []


def _render_log(worker: WorkerStatus, event_count: int, host: Host) -> Content:
    runs = RunRepository(host, Fleet(host).resolve_rig(worker["rig"], worker["context"]))
    entries = []
    for event in runs.read_events(worker["id"], event_count):
        if event["text"]:
            prefix = line(
                (time.strftime("%H:%M:%S ", time.localtime(event["at"])), "dim"),
                (f"{event.get('provider', 'relay')} ", "cyan"),
                (f"{event['event']} ", "dim"),
            )
            style = "red" if event["event"] == "error" else ""
            entries.append(prefix + block(str(event["text"])[:_MAX_EVENT_LENGTH], style))
    if entries:
        return join_lines(*entries)
    machine = worker["machine"]
    return block(f"It has no log here. It is with {machine}." if machine else "It has done nothing yet.", "dim")


def _format_state_details(worker: WorkerStatus) -> str:
    details = [
        worker["state"],
        time.strftime("until %a %H:%M", time.localtime(worker["until"])) if worker["until"] else None,
        worker["phase"],
        worker["provider"],
        f"pid {worker['pid']}" if worker["pid"] else None,
        f"{worker['restarts']} restart(s)" if worker["restarts"] else None,
    ]
    return " · ".join(detail for detail in details if detail)


def _format_short_cost(cost: Cost) -> str:
    if cost["usd"] is None:
        return "$?" if cost["unknown"] else "$0.00"
    return format_usd(cost["usd"]) + ("+" if cost["unknown"] else "")


def _format_duration(total_seconds: int) -> str:
    total_minutes, seconds = divmod(total_seconds, 60)
    hours, minutes = divmod(total_minutes, 60)
    return f"{hours}h {minutes:02}m" if hours else f"{minutes}m {seconds:02}s"


def _get_usage_style(used_fraction: float) -> str:
    if used_fraction >= 1:
        return "red"
    return "yellow" if used_fraction >= ALERT_THRESHOLD else ""
