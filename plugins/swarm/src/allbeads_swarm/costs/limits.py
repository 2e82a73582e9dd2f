"""The limits that apply to a bead: those in the config, and the allowance of the patrol that started it."""

import os
import time
from datetime import date, timedelta
from typing import Literal, NamedTuple, TypedDict

from allbeads.host import Host
from allbeads.model import Rig
from allbeads_swarm.costs.database import ChargeFilter, CostDatabase, build_bead_filter, build_context_filter
from allbeads_swarm.costs.totals import format_usd
from allbeads_swarm.workers.model import BeadKey

type Period = Literal["per_day", "per_week", "per_month", "total"]

PERIODS: tuple[Period, ...] = ("per_day", "per_week", "per_month", "total")
SECONDS_PER_DAY = 86400


class BudgetSettings(TypedDict, total=False):
    """The values of a `budget` table. `costs.settings` has the schema."""

    per_bead: float | None
    per_day: float | None
    per_week: float | None
    per_month: float | None
    total: float | None
    per_patrol: float
    runs_per_patrol: int
    beads: dict[str, float]


class BudgetLimit(NamedTuple):
    """A maximum for the sum of some charges."""

    name: str
    """It may appear in a run's log, so the name of a limit that contexts share includes no amount."""
    usd: float
    charges: ChargeFilter
    hint: str
    period_key: str
    """Identifies the period, or the bead, for which the user gets one warning."""

    @property
    def exceeded_message(self) -> str:
        """The reason that is stored for a worker. The brief recognizes it by " is reached. "."""
        return f"{self.name} is reached. {self.hint}"

    def get_used_fraction(self, database: CostDatabase) -> float:
        """Return the fraction of the limit that is spent. A limit of zero is always fully used."""
        sql = f"SELECT total(usd) FROM charges WHERE {self.charges.condition}"
        spent_usd = float(database.query_value(sql, self.charges.parameters))
        return round(spent_usd / self.usd, 9) if self.usd else 1


class Allowance(NamedTuple):
    """What the workers of one patrol may spend in total."""

    id: str
    usd: float
    max_unpriced_runs: int
    is_daily: bool
    """Whether it covers a rolling 24 hours, as the Sheriff's does."""

    @property
    def limit(self) -> BudgetLimit:
        """The limit in dollars."""
        if self.is_daily:
            since, period_key = time.time() - SECONDS_PER_DAY, f"{self.id}{date.today()}"
            hint = "Wait, or raise it with `ab swarm budget --per-patrol USD`."
        else:
            since, period_key = 0, self.id
            hint = "Start a patrol again, which has a new one."
        charges = ChargeFilter("allowance = ? AND at >= ?", [self.id, since])
        return BudgetLimit("The patrol's budget", self.usd, charges, hint, period_key)

    def find_unpriced_beads(self, database: CostDatabase) -> set[BeadKey]:
        """Return the beads that have a charge whose cost is unknown, or not yet known."""
        charges = self.limit.charges
        sql = f"SELECT context, rig, bead FROM charges INDEXED BY unpriced WHERE usd IS NULL AND {charges.condition}"
        return set(database.execute_sql(sql, charges.parameters))


def get_budget_settings(host: Host, context: str | None) -> BudgetSettings:
    """Return a context's `budget` table, or with None the global one."""
    values = host.settings.values
    parent_table = values if context is None else values["contexts"].get(context, {})
    settings: BudgetSettings = parent_table.get("budget", {})
    return settings


def find_budget_violation(
    host: Host,
    database: CostDatabase,
    rig: Rig,
    bead_id: str,
    allowance_id: str | None,
    *,
    is_turn_running: bool = False,
) -> str | None:
    """Return a message about the first limit that forbids a turn for the bead, or None.

    The limit on runs of unknown cost does not apply if `is_turn_running`.
    """
    allowance = load_allowance(host, database, allowance_id) if allowance_id else None
    for limit in list_applicable_limits(host, rig, bead_id, allowance):
        if limit.get_used_fraction(database) >= 1:
            return limit.exceeded_message
    if is_turn_running or allowance is None:
        return None
    unpriced_beads = allowance.find_unpriced_beads(database)
    if len(unpriced_beads) < allowance.max_unpriced_runs or (rig.context, rig.name, bead_id) in unpriced_beads:
        return None
    hint = "Wait, or raise `ab swarm budget --runs-per-patrol N`" if allowance.is_daily else "Start a patrol again"
    return f"The patrol's limit on runs of unknown cost is reached. {hint}, or add the model to `[prices]`."


def list_applicable_limits(host: Host, rig: Rig, bead_id: str, allowance: Allowance | None) -> list[BudgetLimit]:
    """Return every limit in dollars that a charge for the bead counts towards."""
    limits = [*get_period_limits(host, rig.context).values(), *get_period_limits(host, None).values()]
    if allowance:
        limits.append(allowance.limit)
    if bead_limit := get_bead_limit(host, rig, bead_id):
        limits.append(bead_limit)
    return limits


def get_bead_limit(host: Host, rig: Rig, bead_id: str) -> BudgetLimit | None:
    """Return the bead's individual limit, else its context's default, else the global default."""
    context_settings = get_budget_settings(host, rig.context)
    usd = context_settings.get("beads", {}).get(f"{rig.name}/{bead_id}", context_settings.get("per_bead"))
    if usd is None:
        usd = get_budget_settings(host, None)["per_bead"]
    if usd is None:
        return None
    key = (rig.context, rig.name, bead_id)
    hint = "Raise it with `ab swarm budget REF --per-bead USD`."
    return BudgetLimit(f"The bead's limit of {format_usd(usd)}", usd, build_bead_filter(key), hint, repr(key))


def get_period_limits(host: Host, context: str | None) -> dict[Period, BudgetLimit]:
    """Return the calendar limits of one context, or with None those of all contexts together."""
    settings = get_budget_settings(host, context)
    limits = {}
    for period in PERIODS:
        if (usd := settings.get(period)) is None:
            continue
        since = get_period_start(period)
        period_name = "in total" if period == "total" else period.replace("_", " ")
        command = f"ab swarm budget --{period.replace('_', '-')} USD"
        if context is None:
            name = f"The overall limit {period_name}"
            charges = ChargeFilter("at >= ?", [since])
        else:
            name = f"The limit of {format_usd(usd)} {period_name} in {context}"
            charges = build_context_filter(context, since)
            command += f" --context {context}"
        limits[period] = BudgetLimit(name, usd, charges, f"Raise it with `{command}`.", str(since))
    return limits


def get_period_start(period: Period) -> float:
    """Return the Unix time at which the current period began in the local calendar. A week starts on Monday."""
    if period == "total":
        return 0
    today = date.today()
    elapsed_days = {"per_day": 0, "per_week": today.weekday(), "per_month": today.day - 1}[period]
    return time.mktime((today - timedelta(elapsed_days)).timetuple())


def load_allowance(host: Host, database: CostDatabase, allowance_id: str) -> Allowance:
    """Return an allowance. A limit that was not passed to its patrol follows the config."""
    rows = database.execute_sql("SELECT usd, runs, daily FROM allowances WHERE id = ?", [allowance_id])
    usd, max_runs, is_daily = rows[0] if rows else (None, None, False)
    defaults = get_budget_settings(host, None)
    return Allowance(
        allowance_id,
        defaults["per_patrol"] if usd is None else usd,
        defaults["runs_per_patrol"] if max_runs is None else max_runs,
        bool(is_daily),
    )


def open_allowance(
    host: Host, scope: str, usd: float | None, max_runs: int | None, *, is_daily: bool
) -> tuple[str, str]:
    """Create a patrol's allowance, or reuse one that a killed patrol left open. Return its id and a description."""
    with CostDatabase(host) as database, database.begin_transaction():
        previous_id = _find_reusable_allowance(database, scope, is_daily=is_daily)
        allowance_id = previous_id or os.urandom(8).hex()
        database.execute_sql("UPDATE allowances SET closed = 1 WHERE scope = ?", [scope])
        database.execute_sql(
            "INSERT OR REPLACE INTO allowances VALUES (?, ?, ?, ?, ?, ?, 0)",
            [allowance_id, scope, usd, max_runs, is_daily, time.time()],
        )
        allowance = load_allowance(host, database, allowance_id)
    description = (
        f"It may spend {format_usd(allowance.usd)}, and make {allowance.max_unpriced_runs} run(s) of unknown cost"
    )
    if is_daily:
        description += " in any 24 hours"
    elif previous_id:
        description += ", counting what it spent before it was killed"
    return allowance_id, f"{description}."


def close_allowance(host: Host, allowance_id: str) -> None:
    """Prevent reuse of an allowance by a later patrol. It still applies to the workers that have it."""
    with CostDatabase(host) as database:
        database.execute_sql("UPDATE allowances SET closed = 1 WHERE id = ?", [allowance_id])


def _find_reusable_allowance(database: CostDatabase, scope: str, *, is_daily: bool) -> str | None:
    if is_daily:
        # The Sheriff has a single allowance, whichever contexts it patrols and however often it restarts.
        allowance_id = database.query_value("SELECT id FROM allowances WHERE daily")
    else:
        last_use = "max(opened, coalesce((SELECT max(at) FROM charges WHERE allowance = allowances.id), 0))"
        sql = f"SELECT id FROM allowances WHERE scope = ? AND NOT daily AND NOT closed AND {last_use} > ?"
        allowance_id = database.query_value(sql, [scope, time.time() - SECONDS_PER_DAY])
    return str(allowance_id) if allowance_id else None
