"""The result of a role's turn, and its parser."""

from collections.abc import Mapping, Sequence
from typing import Literal, NamedTuple

from allbeads.records import AgentReport
from allbeads_ask.roles.role import HUMAN

_MAX_TEXT_BYTES = 50_000
_MAX_ITEM_BYTES = 1000
_MAX_NAME_BYTES = 100
_MAX_ITEMS = 50

type TurnFailure = Literal["unavailable", "budget", "timeout", "crash"]
"""The failure is "unavailable" if no provider is usable, or if every provider refused the request."""


class Answer(NamedTuple):
    """The result of a turn. Exactly one holds: it has a `failure`, the role `cannot_answer`, or the role answered."""

    answer: str = ""
    """The answer, or the reason why the role cannot give one."""
    rationale: str = ""
    refs: Sequence[str] = ()
    actions: Sequence[str] = ()
    followup: str | None = None
    cannot_answer: bool = False
    escalate_to: str | None = None
    """The role that should answer instead, or "human". With None, the role's AGENT.md decides."""
    decision: str | None = None
    """A decision to record, if the answer makes one."""
    input_hashes: Mapping[str, str] = frozendict()
    """The hash of each file in the prompt or in `refs`, by portable path. Private files are omitted."""
    output_hashes: Mapping[str, str | None] = frozendict()
    """The same for each file that the role wrote, with None for a deleted file."""
    provider: str | None = None
    failure: TurnFailure | None = None
    failure_detail: str = ""
    """The cause of `failure`, for the user."""


def parse_answer(report: AgentReport) -> Answer:
    """Convert a model's report. It may have a string in place of a list, or "true" in place of true."""
    text = _parse_text(report["answer"])
    answer = Answer(
        answer=text,
        rationale=_parse_text(report.get("rationale")),
        refs=_parse_items(report.get("refs")),
        actions=_parse_items(report.get("actions")),
        followup=_parse_text(report.get("followup")) or None,
    )
    if text and report["status"] == "success" and str(report.get("cannot_answer")).lower() != "true":
        return answer._replace(decision=_parse_text(report.get("decision")) or None)
    target = _parse_text(report.get("escalate_to"), _MAX_NAME_BYTES).lower() or None
    if target in ("person", "the person", "user", "the user"):
        target = HUMAN
    if target is None and report["status"] == "human-action-required":
        target = HUMAN
    return answer._replace(cannot_answer=True, escalate_to=target)


def _parse_text(value: object, max_bytes: int = _MAX_TEXT_BYTES) -> str:
    text = "\n".join(map(str, value)) if isinstance(value, list) else str(value or "")
    text = text.replace("\0", "").strip()
    data = text.encode()
    return text if len(data) <= max_bytes else data[:max_bytes].decode(errors="ignore") + " (cut short)"


def _parse_items(value: object) -> list[str]:
    items = value if isinstance(value, list) else [value]
    texts = [_parse_text(item, _MAX_ITEM_BYTES) for item in items[:_MAX_ITEMS]]
    return [" ".join(text.split()) for text in texts if text]
