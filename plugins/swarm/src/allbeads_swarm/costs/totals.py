"""Sums of charges, and their display."""

from collections.abc import Mapping, Sequence
from typing import cast

from allbeads.errors import AbError
from allbeads.host import Host
from allbeads_swarm.costs.database import ChargeFilter, CostDatabase, build_bead_filter, build_context_filter
from allbeads_swarm.records import Cost, CostGroup
from allbeads_swarm.workers.model import BeadKey

_AGGREGATES = "sum(usd), count(*) > count(usd), sum(input_tokens), sum(output_tokens)"


def get_bead_costs(host: Host, keys: Sequence[BeadKey]) -> dict[BeadKey, Cost]:
    """Return the total cost of each bead."""
    return _sum_or_warn(host, {key: build_bead_filter(key) for key in keys})


def get_context_costs(host: Host, start_times: Mapping[str, float]) -> dict[str, Cost]:
    """Return each context's cost since its Unix time in `start_times`."""
    return _sum_or_warn(host, {context: build_context_filter(context, since) for context, since in start_times.items()})


def sum_charges(database: CostDatabase, charges: ChargeFilter) -> Cost:
    """Return the total of the selected charges."""
    [row] = database.execute_sql(f"SELECT {_AGGREGATES} FROM charges WHERE {charges.condition}", charges.parameters)
    return _build_cost(*row)


def group_charges(database: CostDatabase, charges: ChargeFilter, columns: Sequence[str]) -> list[CostGroup]:
    """Return the totals of the selected charges grouped by `columns`, most expensive first."""
    column_list = ", ".join(columns)
    rows = database.execute_sql(
        f"""SELECT {column_list}, {_AGGREGATES} FROM charges WHERE {charges.condition}
            GROUP BY {column_list} ORDER BY sum(usd) DESC""",
        charges.parameters,
    )
    groups = [dict(zip(columns, row, strict=False), cost=_build_cost(*row[len(columns) :])) for row in rows]
    return cast("list[CostGroup]", groups)


def format_cost(cost: Cost, empty_text: str = "-") -> str:
    """Format a cost, as in "$1.50 + unknown". `empty_text` is the result if there was no charge."""
    if cost["usd"] is None:
        return "unknown" if cost["unknown"] else empty_text
    return format_usd(cost["usd"]) + (" + unknown" if cost["unknown"] else "")


def format_usd(amount: float) -> str:
    """Format dollars and cents. A positive amount is never shown as zero."""
    return "<$0.01" if 0 < amount < 0.005 else f"${amount:,.2f}"


def _sum_or_warn[Key](host: Host, filters: Mapping[Key, ChargeFilter]) -> dict[Key, Cost]:
    """If the database is damaged, warn and return unknown costs, so that workers can still be listed and stopped."""
    try:
        with CostDatabase(host) as database:
            return {key: sum_charges(database, charges) for key, charges in filters.items()}
    except AbError as error:
        host.screen.warn(f"{error.message} {error.hint}")
        return {key: Cost(usd=None, unknown=True, input_tokens=None, output_tokens=None) for key in filters}


def _build_cost(usd: float | None, has_unpriced: int, input_tokens: int | None, output_tokens: int | None) -> Cost:
    known_usd = None if usd is None or (has_unpriced and not usd) else round(usd, 6)
    return Cost(usd=known_usd, unknown=bool(has_unpriced), input_tokens=input_tokens, output_tokens=output_tokens)
