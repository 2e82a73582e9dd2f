"""Renders a decision and starts its actions, for the Brief tab and for a run's message in the Mail tab."""

from collections import Counter
from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

from textual.content import Content

from allbeads.host import Host
from allbeads.screen import printable
from allbeads_swarm.brief.decision_actions import (
    action_requires_text,
    apply_decision_action,
    get_action_steps,
    get_decision_diff,
)
from allbeads_swarm.brief.model import Decision, format_steps_command
from allbeads_views.api import Confirm, Field, Form, Pane, block, join_lines, line, to_theme_style

_MAX_DIFF_LINES = 1000
_MAX_DIFF_LENGTH = 100_000
_HUNK_LINE_KINDS = frozendict({"+": "added", "-": "removed", "@": "hunk"})
_DIFF_STYLES = frozendict(file="bold", metadata="dim", hunk="cyan", added="green", removed="red", context="")
_RESULT_LABELS = frozendict(
    {
        "merge": "Merged",
        "approve": "Approved",
        "deny": "Denied",
        "answer": "Answered",
        "change": "Sent back",
        "retry": "Trying again",
        "raise": "Raised",
        "renew": "A new patrol is starting",
    }
)


def render_decision_evidence(decision: Decision) -> Content:
    """Render the evidence, preceded by the commit if the decision is about exactly one."""
    parts = [block(text) for text in decision["evidence"]]
    runs = decision["runs"]
    if len(runs) == 1 and (commit := runs[0]["commit"]):
        parts.insert(0, line(("Commit ", "dim"), (commit[:12], "yellow"), (" for ", "dim"), runs[0]["base_branch"]))
    return join_lines(*parts)


def render_decision_diff(decision: Decision, host: Host) -> Content:
    """Render the totals of the decision's change, followed by its diff. A long diff is truncated with a warning."""
    diff = get_decision_diff(host, decision)
    if not diff:
        return Content()
    diff_lines = diff.removesuffix("\n").split("\n")
    visible_lines = "\n".join(diff_lines[:_MAX_DIFF_LINES])[:_MAX_DIFF_LENGTH].split("\n")
    kinds = list(_classify_diff_lines(diff_lines))
    counts = Counter(kinds)
    totals = line(
        (f"{counts['file']} file(s) ", "bold"), (f"+{counts['added']} ", "green"), (f"-{counts['removed']}", "red")
    )
    body = [
        Content.styled(printable(text.expandtabs(4)), to_theme_style(_DIFF_STYLES[kind]))
        for text, kind in zip(visible_lines, kinds, strict=False)
        if kind != "hidden"
    ]
    warning = None
    if visible_lines != diff_lines:
        [run] = decision["runs"]
        command = f"git diff {run['base'][:12]}..{str(run['commit'])[:12]}"
        warning = block(f"Only its start is shown. For all of it: {command}", "bold yellow")
    return join_lines(totals, warning, *body, warning)


def start_decision_action(pane: Pane[Any], decision: Decision, action: str) -> None:
    """Apply an action, after prompting for any text. A merge or more spending must be confirmed."""
    operation = partial(_apply_action, decision, action)

    def show_form(label: str, field: Field, verb: str) -> None:
        title = f"{label}: {decision['title']}"
        pane.app.push_screen(Form(title, [field], verb=verb, save=lambda host, values: operation(host, values["text"])))

    if action_requires_text(decision, action):
        label = "Request changes" if action == "change" else "Answer"
        show_form(label, Field("text", "Your words", lines=8, required=True), "Send")
    elif action == "deny":
        show_form("Deny", Field("text", "Why", placeholder="You may leave this empty"), "Deny")
    elif action in ("merge", "raise", "renew"):
        dialog = _build_merge_dialog(decision) if action == "merge" else _build_spending_dialog(decision, action)
        pane.app.push_screen(dialog, lambda is_confirmed: pane.act(operation, str) if is_confirmed else None)
    else:
        pane.act(operation, str)


def _classify_diff_lines(diff_lines: Sequence[str]) -> Iterator[str]:
    """Yield a key of `_DIFF_STYLES` for each line, or "hidden" for a redundant header."""
    is_in_hunk = False
    for text in diff_lines:
        if text.startswith("diff --git "):
            is_in_hunk = False
            yield "file"
        elif is_in_hunk or text.startswith("@@"):
            is_in_hunk = True
            yield _HUNK_LINE_KINDS.get(text[:1], "context")
        else:
            yield "hidden" if text.startswith(("index ", "--- ", "+++ ")) else "metadata"


def _build_spending_dialog(decision: Decision, action: str) -> Confirm:
    command = format_steps_command(get_action_steps(decision, action))
    return Confirm("Let the workers spend more?", command, verb=action.title())


def _build_merge_dialog(decision: Decision) -> Confirm:
    [run] = decision["runs"]
    if run["delivery"]:
        effect = f"This merges {run['delivery']}."
    elif run["remote"]:
        effect = f"It is pushed to `{run['remote']}`."
    else:
        effect = "Your uncommitted work is left alone."
    question = f"Merge {str(run['commit'])[:12]} into {run['base_branch']} of {decision['context']}/{run['rig']}?"
    detail = f"{run['id']}: {decision['title'][:200]}\n{effect}\n{run['first_check']}"
    return Confirm(question, detail.strip(), verb="Merge")


def _apply_action(decision: Decision, action: str, host: Host, text: str = "") -> str:
    notes = apply_decision_action(host, decision, action, text)
    summary = f"{_RESULT_LABELS[action]}: {decision['title'][:80].rstrip('.')}."
    return " ".join([summary, *(note for note in notes if note)])
