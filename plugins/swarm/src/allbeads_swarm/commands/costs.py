"""`ab swarm stats` and `ab swarm budget`."""

from argparse import SUPPRESS, ArgumentParser, Namespace
from collections.abc import Sequence

from allbeads.cli.arguments import parse_count
from allbeads.hooks import hookimpl
from allbeads.host import Host
from allbeads.protocols.commands import Command, Group
from allbeads.screen import Column, Screen, Span
from allbeads_federation.api import add_scope_arguments, get_scope
from allbeads_swarm.commands.patrol import parse_dollars
from allbeads_swarm.costs.limits import Period
from allbeads_swarm.costs.totals import format_cost, format_usd
from allbeads_swarm.operations.budgets import get_budget_report, get_statistics, set_limits
from allbeads_swarm.records import BudgetReport, CostGroup, LimitUsage, SwarmStatistics

_DEFAULT_ROW_LIMIT = 10
_PERIODS: frozendict[str, Period] = frozendict(day="per_day", week="per_week", month="per_month")
_LIMIT_HELP = frozendict(
    per_bead="for each bead, or for REF",
    per_day="for a calendar day",
    per_week="for a week, from Monday",
    per_month="for a calendar month",
    total="for all time",
    per_patrol="for a patrol without `--budget` (default 50)",
    runs_per_patrol="a patrol's runs of unknown cost (default 50)",
)
_ALLOWANCE_LABELS = frozendict(patrol="patrol, so far", sheriff="Sheriff's patrol, 24 hours")


def _add_stats_arguments(parser: ArgumentParser) -> None:
    add_scope_arguments(parser)
    parser.add_argument("--period", type=str.lower, choices=tuple(_PERIODS), help="only the costs of the current one")
    parser.add_argument(
        "-n",
        "--limit",
        type=parse_count,
        metavar="N",
        help="the N most expensive of each kind (default 10; all with --json)",
    )


def _run_stats(host: Host, arguments: Namespace) -> SwarmStatistics:
    limit = arguments.limit
    if limit is None:
        limit = 0 if arguments.json else _DEFAULT_ROW_LIMIT
    return get_statistics(host, **get_scope(arguments), period=_PERIODS.get(arguments.period, "total"), limit=limit)


def _render_stats(screen: Screen, statistics: SwarmStatistics) -> None:
    worker_counts = ", ".join(f"{count} {state}" for state, count in statistics["workers"].items())
    screen.line(("Workers  ", "bold"), worker_counts or "none")
    screen.line(("Cost     ", "bold"), format_cost(statistics["cost"]))
    for groups in (
        statistics["by_context"],
        statistics["by_provider"],
        statistics["by_epic"],
        statistics["by_bead"],
        statistics["by_run"],
    ):
        if groups:
            screen.line("")
            _render_cost_table(screen, groups)
    if unpriced := statistics["unpriced"]:
        screen.footnote(f"There is no price for {', '.join(unpriced)}. Add one under `[prices]` in the config.")


def _render_cost_table(screen: Screen, groups: Sequence[CostGroup]) -> None:
    key_names = [name for name in groups[0] if name != "cost"]
    headings = [*(name.title() for name in key_names), "Cost", "Tokens in", "Tokens out"]
    rows = [
        [
            *(str(group.get(name) or "none") for name in key_names),
            format_cost(group["cost"]),
            _format_token_count(group["cost"]["input_tokens"]),
            _format_token_count(group["cost"]["output_tokens"]),
        ]
        for group in groups
    ]
    screen.table([Column(heading) for heading in headings], rows, always_headed=True)


def _format_token_count(count: int | None) -> str:
    return "unknown" if count is None else f"{count:,.0f}"


def _parse_optional_dollars(text: str) -> float | None:
    return None if text.lower() == "none" else parse_dollars(text)


def _parse_optional_count(text: str) -> int | None:
    return None if text.lower() == "none" else parse_count(text)


def _add_budget_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("ref", metavar="REF", nargs="?", help="one bead")
    parser.add_argument("--context", metavar="NAME", help="this context's limits, not those of all together")
    for name, help_text in _LIMIT_HELP.items():
        is_count = name == "runs_per_patrol"
        parser.add_argument(
            f"--{name.replace('_', '-')}",
            type=_parse_optional_count if is_count else _parse_optional_dollars,
            default=SUPPRESS,
            metavar="N" if is_count else "USD|none",
            help=help_text,
        )


def _run_budget(host: Host, arguments: Namespace) -> BudgetReport:
    if limits := {name: value for name, value in vars(arguments).items() if name in _LIMIT_HELP}:
        set_limits(host, limits, ref=arguments.ref, context=arguments.context)
    return get_budget_report(host, ref=arguments.ref, context=arguments.context)


def _render_budget(screen: Screen, report: BudgetReport) -> None:
    if not report["limits"]:
        screen.note("This context has no limits of its own.")
    rows = [
        [
            usage["bead"] or usage["context"] or "all contexts",
            _ALLOWANCE_LABELS.get(usage["limit"]) or usage["limit"].replace("_", " "),
            str(usage["value"]) if usage["limit"] == "runs_per_patrol" else format_usd(usage["value"]),
            format_cost(usage["cost"]) if usage["cost"] else "",
            _format_used_fraction(usage),
        ]
        for usage in report["limits"]
    ]
    screen.table([Column(heading) for heading in ("For", "Limit", "Amount", "Spent", "Used")], rows, always_headed=True)


def _format_used_fraction(usage: LimitUsage) -> Span:
    if usage["used"] is None or usage["cost"] is None:
        return ""
    suffix = " or more" if usage["cost"]["unknown"] else ""
    return f"{usage['used']:.0%}{suffix}", "red" if usage["used"] >= 1 else ""


@hookimpl
def ab_commands() -> list[Command]:
    """Register the commands."""
    stats_summary = "Count the workers, and show what they cost"
    budget_summary = "Show or set limits on spending"
    return [
        Command("swarm stats", Group.SUPERVISE, stats_summary, _run_stats, _render_stats, _add_stats_arguments),
        Command("swarm budget", Group.SUPERVISE, budget_summary, _run_budget, _render_budget, _add_budget_arguments),
    ]
