"""Decisions for the spending limits that hold workers, each with the command that raises or renews the limit."""

import math
from collections.abc import Iterator
from typing import NamedTuple

from allbeads.model import Ref
from allbeads_swarm.brief.model import BriefBead, DecisionItem, Step
from allbeads_swarm.brief.snapshot import PatrolStatus, SwarmSnapshot
from allbeads_swarm.costs.database import CostDatabase
from allbeads_swarm.costs.limits import BudgetLimit, get_bead_limit, get_budget_settings, get_period_limits
from allbeads_swarm.costs.totals import format_usd
from allbeads_swarm.workers.model import RESTARTABLE_STATES, STATE_OVER_BUDGET

_PATROL_LIMIT_PREFIX = "The patrol's "
_WORK_KEPT_NOTE = "All work so far is kept."


class _HeldBead(NamedTuple):
    bead: BriefBead
    reason: str
    patrol: PatrolStatus | None
    unlisted_count: int = 0
    """The number of further beads that the patrol holds for the same reason."""


class _AdjustableLimit(NamedTuple):
    limit: BudgetLimit
    step: Step
    """The `swarm budget` command that selects the limit's bead or context."""
    flag: str


def is_budget_reason(reason: str) -> bool:
    """Return whether a stored hold reason is that of a spending limit."""
    return " is reached. " in reason


def iter_budget_decisions(snapshot: SwarmSnapshot) -> Iterator[DecisionItem]:
    """Check the limits of each held bead again, so that a raised or expired limit gives no decision."""
    held_beads = [held for context in snapshot.contexts for held in _iter_held_beads(snapshot, context)]
    if not held_beads:
        return
    with CostDatabase(snapshot.host) as database:
        for held in held_beads:
            items = [
                _build_raise_item(snapshot, held.bead, adjustable, used_fraction)
                for adjustable in _iter_limits(snapshot, held.bead)
                if (used_fraction := adjustable.limit.get_used_fraction(database)) >= 1
            ]
            if not items and held.reason.startswith(_PATROL_LIMIT_PREFIX):
                items = [_build_patrol_item(snapshot, held)]
            for item in items:
                yield item._replace(unlisted_bead_count=held.unlisted_count)


def _iter_held_beads(snapshot: SwarmSnapshot, context: str) -> Iterator[_HeldBead]:
    patrols = snapshot.list_patrols(context)
    for worker in snapshot.workers.values():
        if worker.context == context and worker.state == STATE_OVER_BUDGET:
            patrol = next((patrol for patrol in patrols if worker.rig_full_name in patrol.record["rigs"]), None)
            yield _HeldBead(snapshot.describe_bead(worker.key, worker.title), worker.reason, patrol)
    for patrol in patrols:
        yield from _iter_beads_held_by_patrol(snapshot, context, patrol)


def _iter_beads_held_by_patrol(snapshot: SwarmSnapshot, context: str, patrol: PatrolStatus) -> Iterator[_HeldBead]:
    for group in patrol.record["held"]:
        if group["context"] != context or not is_budget_reason(group["reason"]):
            continue
        for ref in map(Ref.parse, group["beads"]):
            rig_name = ref.rig.partition("/")[2]
            key = (context, rig_name, ref.id)
            worker = snapshot.workers.get(key)
            if (context, rig_name) in snapshot.rigs and (worker is None or worker.state in RESTARTABLE_STATES):
                bead = snapshot.describe_bead(key, worker.title if worker else "")
                yield _HeldBead(bead, group["reason"], patrol, group["count"] - len(group["beads"]))


def _iter_limits(snapshot: SwarmSnapshot, bead: BriefBead) -> Iterator[_AdjustableLimit]:
    for context in (bead["context"], None):
        step = Step("swarm budget", options=(("context", context),) if context else ())
        for period, limit in get_period_limits(snapshot.host, context).items():
            yield _AdjustableLimit(limit, step, period.replace("_", "-"))
    if bead_limit := get_bead_limit(snapshot.host, snapshot.rigs[bead["context"], bead["rig"]], bead["id"]):
        yield _AdjustableLimit(bead_limit, Step("swarm budget", bead["uri"]), "per-bead")


def _build_raise_item(
    snapshot: SwarmSnapshot, bead: BriefBead, adjustable: _AdjustableLimit, used_fraction: float
) -> DecisionItem:
    limit, step, flag = adjustable
    spent_usd = used_fraction * limit.usd
    evidence = [_WORK_KEPT_NOTE]
    is_global_limit = not step.ref and not step.options
    if is_global_limit and snapshot.host.confined_to:
        new_amount = "USD"  # Any figure would reveal other contexts' spending.
    else:
        new_amount = str(max(1, math.ceil(spent_usd + limit.usd)))
        if limit.usd:
            evidence.insert(0, f"{format_usd(spent_usd)} of {format_usd(limit.usd)} is spent.")
    steps = [step.with_option(flag, new_amount)]
    has_worker = (bead["context"], bead["rig"], bead["id"]) in snapshot.workers
    if has_worker and not snapshot.has_live_patrol(bead["context"]):
        steps.append(Step("swarm resume", bead["uri"]))
    cause = repr((limit.name, limit.period_key, limit.usd))
    return DecisionItem(
        "budget", bead["context"], cause, f"{limit.name} is reached", evidence, {"raise": steps}, [bead]
    )


def _build_patrol_item(snapshot: SwarmSnapshot, held: _HeldBead) -> DecisionItem:
    """Offer to raise the limit of the Sheriff's patrol, or to replace any other patrol with a new one."""
    bead, patrol = held.bead, held.patrol
    limit_name = held.reason.partition(" is reached")[0]
    evidence = [_WORK_KEPT_NOTE]
    if patrol and patrol.record["by_sheriff"]:
        actions = {"raise": [_build_doubling_step(snapshot, limit_name)]}
    else:
        actions = {"renew": _build_renewal_steps(patrol, bead["context"])}
        evidence.append("A new patrol has new limits.")
    cause = repr((limit_name, patrol.record["pid"] if patrol else None))
    return DecisionItem("budget", bead["context"], cause, f"{limit_name} is reached", evidence, actions, [bead])


def _build_doubling_step(snapshot: SwarmSnapshot, limit_name: str) -> Step:
    settings = get_budget_settings(snapshot.host, None)
    if limit_name.endswith("budget"):
        flag, value = "per-patrol", settings["per_patrol"]
    else:
        flag, value = "runs-per-patrol", settings["runs_per_patrol"]
    return Step("swarm budget").with_option(flag, str(max(1, math.ceil(2 * value))))


def _build_renewal_steps(patrol: PatrolStatus | None, context: str) -> list[Step]:
    flags = patrol.record["flags"] if patrol else {"context": context}
    options = tuple((name, str(value)) for name, value in flags.items())
    start_step = Step("swarm patrol", options=options)
    if patrol and patrol.is_live:
        scope_options = tuple((name, value) for name, value in options if name in ("context", "rig"))
        return [Step("swarm stop", options=scope_options), start_step]
    return [start_step]
