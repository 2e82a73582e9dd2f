"""Cost statistics and limits. A caller that is confined to a context sees nothing that contexts share."""

import time
from collections import Counter
from collections.abc import Iterator, Mapping

from allbeads.errors import UsageError
from allbeads.host import Host
from allbeads.model import Rig
from allbeads_federation.api import Fleet
from allbeads_postmaster.api import CallerSession
from allbeads_swarm.cluster.remote_workers import list_remote_workers
from allbeads_swarm.costs.database import ChargeFilter, CostDatabase
from allbeads_swarm.costs.limits import (
    SECONDS_PER_DAY,
    BudgetLimit,
    Period,
    get_bead_limit,
    get_budget_settings,
    get_period_limits,
    get_period_start,
    load_allowance,
)
from allbeads_swarm.costs.prices import backfill_prices, load_prices
from allbeads_swarm.costs.replication import sync_context_charges
from allbeads_swarm.costs.totals import group_charges, sum_charges
from allbeads_swarm.operations.status import exclude_remote_workers
from allbeads_swarm.records import BudgetReport, CostGroup, LimitUsage, SwarmStatistics
from allbeads_swarm.workers.liveness import has_died
from allbeads_swarm.workers.model import STATE_DEAD
from allbeads_swarm.workers.registry import WorkerRegistry
lazy from allbeads.config.editor import ConfigDocument, edit_config, ensure_table
lazy from allbeads_relay.api import resolve_bead_ref

_PATROL_SETTINGS = ("per_patrol", "runs_per_patrol")
_MAX_ALLOWANCE_AGE = 30 * SECONDS_PER_DAY


def get_statistics(
    host: Host, *, context: str | None = None, rig: str | None = None, period: Period = "total", limit: int = 0
) -> SwarmStatistics:
    """Count the workers, and sum the charges of the current `period`. Each grouping has up to `limit` rows, or all."""
    session = CallerSession(host)
    rigs = session.fleet.select_rigs(context, rig)
    if rig:
        charges = _build_scope_filter([selected.context for selected in rigs], rigs[0].name, period)
    else:  # By context, so that the charges of a removed rig still count.
        charges = _build_scope_filter([host.context(context).name] if context else list(session.contexts), None, period)
    unpriced_charges = charges._replace(condition=f"{charges.condition} AND usd IS NULL AND input_tokens IS NOT NULL")
    worker_counts = _count_workers(host, rigs)  # This also receives other machines' charges.
    with CostDatabase(host) as database:
        backfill_prices(host, database)

        def group_by(*columns: str) -> list[CostGroup]:
            return group_charges(database, charges, columns)[: limit or None]

        unpriced_groups = group_charges(database, unpriced_charges, ["provider", "model"])
        return SwarmStatistics(
            workers=worker_counts,
            cost=sum_charges(database, charges),
            by_context=group_by("context"),
            by_provider=group_by("provider"),
            by_epic=group_by("context", "epic"),
            by_bead=group_by("context", "rig", "bead"),
            by_run=group_by("context", "rig", "bead", "run"),
            unpriced=sorted({group["model"] or group["provider"] for group in unpriced_groups}),
        )


def get_budget_report(host: Host, *, ref: str | None = None, context: str | None = None) -> BudgetReport:
    """Return the limits with their use, and the prices. With `ref`, the only bead listed is that one."""
    session = CallerSession(host)
    sync_context_charges(host, session.host.contexts)
    scopes: list[str | None] = [host.context(context).name] if context else list(session.host.contexts)
    if session.can_act_as_human:
        scopes.insert(0, None)
    beads = [resolve_bead_ref(session.host, ref, context, None)] if ref else _list_limited_beads(session, context)
    with CostDatabase(host) as database:
        backfill_prices(host, database)
        rows = [row for scope in scopes for row in _iter_scope_limits(host, database, scope)]
        for rig, bead_id in beads:
            if limit := get_bead_limit(host, rig, bead_id):
                rows.append(_measure_limit(database, "per_bead", limit, rig.context, f"{rig.name}/{bead_id}"))
        if session.can_act_as_human:
            rows.extend(_iter_allowance_limits(host, database))
    return BudgetReport(limits=rows, prices={name: price._asdict() for name, price in load_prices(host).items()})


def set_limits(host: Host, limits: Mapping[str, float | None], *, ref: str | None, context: str | None) -> None:
    """Write `limits` to the config, for a bead, a context or all contexts. None removes a limit or resets it."""
    CallerSession(host).require_human("set a budget")
    table_path = ["contexts", host.context(context).name, "budget"] if context else ["budget"]
    if ref:
        if set(limits) != {"per_bead"}:
            raise UsageError("A bead has only one limit.", "Give `--per-bead USD`, or leave out the bead.")
        rig, bead_id = resolve_bead_ref(host, ref, context, None)
        if not Fleet(host).is_registered:
            raise UsageError(f"{rig.path} is not a registered rig.", "Run `ab rig add`, or leave out the bead.")
        table_path = ["contexts", rig.context, "budget", "beads"]
        limits = {f"{rig.name}/{bead_id}": limits["per_bead"]}
    elif context and any(name in limits for name in _PATROL_SETTINGS):
        raise UsageError("A patrol's limits apply to every context.", "Leave out `--context`.")

    def update_config(document: ConfigDocument) -> None:
        table = ensure_table(document, table_path)
        for name, value in limits.items():
            if value is None:
                table.pop(name, None)
            else:
                table[name] = value

    edit_config(host, update_config)


def _build_scope_filter(contexts: list[str], rig_name: str | None, period: Period) -> ChargeFilter:
    contexts = list(dict.fromkeys(contexts))
    condition = f"+at >= ? AND context IN ({', '.join('?' * len(contexts))})"
    parameters = [get_period_start(period), *contexts]
    if rig_name:
        return ChargeFilter(f"{condition} AND rig = ?", [*parameters, rig_name])
    return ChargeFilter(condition, parameters)


def _count_workers(host: Host, rigs: list[Rig]) -> dict[str, int]:
    remote_workers = list_remote_workers(host, rigs, include_finished=True)
    with WorkerRegistry(host) as registry:
        local_workers = exclude_remote_workers(registry.list_workers(rigs, include_finished=True), remote_workers)
    counts = Counter(STATE_DEAD if has_died(host, worker) else worker.state for worker in local_workers)
    counts.update(worker["state"] for worker in remote_workers)
    return dict(counts)


def _list_limited_beads(session: CallerSession, context: str | None) -> list[tuple[Rig, str]]:
    """Return the beads that have an individual limit."""
    beads = []
    for rig in session.fleet.in_context(context):
        for name in get_budget_settings(session.host, rig.context).get("beads", {}):
            rig_name, _, bead_id = name.partition("/")
            if rig_name == rig.name:
                beads.append((rig, bead_id))
    return beads


def _iter_scope_limits(host: Host, database: CostDatabase, context: str | None) -> Iterator[LimitUsage]:
    for period, limit in get_period_limits(host, context).items():
        yield _measure_limit(database, period, limit, context)
    settings = get_budget_settings(host, context)
    defaults = {
        "per_bead": settings.get("per_bead"),
        "per_patrol": settings.get("per_patrol"),
        "runs_per_patrol": settings.get("runs_per_patrol"),
    }
    for name, value in defaults.items():
        if value is not None:
            yield LimitUsage(context=context, bead=None, limit=name, value=value, cost=None, used=None)


def _iter_allowance_limits(host: Host, database: CostDatabase) -> Iterator[LimitUsage]:
    sql = "SELECT id FROM allowances WHERE daily OR (NOT closed AND opened > ?)"
    for (allowance_id,) in database.execute_sql(sql, [time.time() - _MAX_ALLOWANCE_AGE]):
        allowance = load_allowance(host, database, allowance_id)
        yield _measure_limit(database, "sheriff" if allowance.is_daily else "patrol", allowance.limit)


def _measure_limit(
    database: CostDatabase, name: str, limit: BudgetLimit, context: str | None = None, bead: str | None = None
) -> LimitUsage:
    cost = sum_charges(database, limit.charges)
    used_fraction = limit.get_used_fraction(database)
    return LimitUsage(context=context, bead=bead, limit=name, value=limit.usd, cost=cost, used=used_fraction)
