"""Prints the brief in a terminal."""

import textwrap
import time
from collections.abc import Sequence

from allbeads.screen import Screen, Span, printable
from allbeads_federation.api import format_context_tag
from allbeads_swarm.brief.model import Brief, BriefBead, ContextActivity, Decision
from allbeads_swarm.costs.totals import format_cost

_INDENT = "   "
_QUOTE_WIDTH = 74
_MAX_QUOTE_LINES = 12
_MAX_LISTED_IDS = 5
_MAX_LISTED_LANDED = 30


def render_brief(screen: Screen, brief: Brief) -> None:
    """Print the decisions, followed by each context's activity."""
    screen.line((format_decision_count(len(brief["decisions"])), "bold"))
    for number, decision in enumerate(brief["decisions"], 1):
        _render_decision(screen, number, decision)
    for context in brief["since"]:
        _render_activity(screen, ContextActivity.from_brief(brief, context))
    if not brief["since"]:
        screen.footnote("No rig is registered. Run `ab init`, or try `ab demo`.")
    if not brief["with_mail"]:
        screen.footnote("Requests by mail are left out: only the user sees them, with AB_CONTEXT unset.")


def format_decision_count(count: int) -> str:
    """Return the brief's headline."""
    return f"{_pluralize(count, 'decision')} for you" if count else "Nothing needs a decision."


def format_decision_kind(decision: Decision) -> str:
    """Return the kind as a label, such as "Lock steal"."""
    return decision["kind"].replace("-", " ").capitalize()


def format_decision_scope(decision: Decision) -> list[Span]:
    """Return styled text with the decision's context, its beads, and the work that it unblocks."""
    impact = decision["frees"]
    spans = [format_context_tag(decision["context"])]
    if decision["beads"]:
        spans.append((f" {format_bead_ids(decision['beads'])}", "cyan"))
    if impact["beads"]:
        spans.append((f"  frees {_pluralize(impact['beads'], 'bead')} in {_pluralize(impact['rigs'], 'rig')}", "green"))
    return spans


def format_period(since: float | None) -> str:
    """Describe the period that starts at the Unix time `since`."""
    return time.strftime("since %a %d %b %H:%M", time.localtime(since)) if since else "so far"


def format_bead_ids(beads: Sequence[BriefBead]) -> str:
    """Return the first few ids, and the number of the others."""
    text = ", ".join(bead["id"] for bead in beads[:_MAX_LISTED_IDS])
    omitted_count = len(beads) - _MAX_LISTED_IDS
    return f"{text} and {omitted_count} more" if omitted_count > 0 else text


def _render_decision(screen: Screen, number: int, decision: Decision) -> None:
    screen.line()
    screen.line((f"{number}. {format_decision_kind(decision)}: ", "bold yellow"), (decision["title"], "bold"))
    screen.line(_INDENT, *format_decision_scope(decision))
    _render_quote(screen, decision["evidence"])
    _render_command(screen, "$", decision["command"])
    for action, command in decision["otherwise"].items():
        _render_command(screen, f"or {action}:", command)


def _render_activity(screen: Screen, activity: ContextActivity) -> None:
    screen.line()
    screen.line(format_context_tag(activity.context), (f" {format_period(activity.since)}", "bold"))
    screen.line(("Landed: ", "green"), _pluralize(len(activity.landed), "bead") if activity.landed else "nothing")
    for bead in activity.landed[:_MAX_LISTED_LANDED]:
        screen.line(_INDENT, (bead["id"], "cyan"), f"  {bead['title']}", cut=True)
    if len(activity.landed) > _MAX_LISTED_LANDED:
        screen.line(f"{_INDENT}and {len(activity.landed) - _MAX_LISTED_LANDED} more")
    screen.line(("Cost: ", "blue"), format_cost(activity.cost, "nothing"))
    for group in activity.failed:
        screen.line(("Failed: ", "red"), (format_bead_ids(group["beads"]), "cyan"))
        _render_quote(screen, [f"{group['cause']} {group['hint']}"])
        _render_command(screen, "$", group["command"])
    if activity.not_running:
        screen.line(("Why work is not running:", "yellow"))
    for reason in activity.not_running:
        prefix = f"{_pluralize(reason['count'], 'bead')}: " if reason["count"] else ""
        _render_quote(screen, [prefix + reason["reason"]])
        if reason["command"]:
            _render_command(screen, "$", reason["command"])


def _render_quote(screen: Screen, texts: Sequence[str]) -> None:
    """Print text behind a bar, so that an agent's output cannot be mistaken for one of the brief's commands."""
    lines = [wrapped for text in texts for line in text.splitlines() for wrapped in textwrap.wrap(line, _QUOTE_WIDTH)]
    for line in lines[:_MAX_QUOTE_LINES]:
        screen.line((f"{_INDENT}│ ", "dim"), line)
    if len(lines) > _MAX_QUOTE_LINES:
        screen.line((f"{_INDENT}│ {_pluralize(len(lines) - _MAX_QUOTE_LINES, 'more line')} with `--json`", "dim"))


def _render_command(screen: Screen, prefix: str, command: str) -> None:
    """Print a command without wrapping it, so that it can be copied as one line."""
    screen.out.write(f"{_INDENT}{prefix} {printable(command)}\n")


def _pluralize(count: int, noun: str) -> str:
    return f"{count} {noun}" if count == 1 else f"{count} {noun}s"
