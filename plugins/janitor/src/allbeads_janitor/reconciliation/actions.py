"""Plans and applies the changes that make the Janitor's beads match its findings."""

import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Literal, NamedTuple

from allbeads.model import INACTIVE_STATUSES
from allbeads.protocols.writing import Change, Writer
from allbeads.records import BeadFields, BeadRecord
from allbeads_federation.api import MAX_TEXT_BYTES
from allbeads_janitor.reconciliation.backlog import ANALYSIS_KEY, JANITOR_ACTOR, Backlog, build_labels
from allbeads_janitor.reconciliation.fingerprints import TopicState, compute_digest, format_state_comment
from allbeads_janitor.reconciliation.topics import Topic

type Action = Literal["created", "updated", "reopened", "closed", "dismissed", "unchanged"]
"""A "dismissed" topic still has findings, but a user closed or deleted its bead."""

_START_MARKER = "<!-- janitor -->"
_END_MARKER = "<!-- /janitor -->"
_REPORT_PATTERN = re.compile(f"(?ms)^{_START_MARKER}$.*?^{_END_MARKER}")


class Step(NamedTuple):
    """The planned action for one topic."""

    key: str
    action: Action
    topic: Topic | None
    """None if the topic no longer has findings."""
    bead: BeadRecord | None
    previous_state: TopicState
    has_changed: bool
    """Whether the findings differ from the recorded state."""


def plan_steps(topics: Mapping[str, Topic], backlog: Backlog, is_partial: bool) -> Iterator[Step]:
    """Yield a step for each topic that has findings or a bead.

    `is_partial` means that some files were unreadable, so a missing finding does not count as fixed.
    """
    for key in {**topics, **backlog.beads}:
        topic = topics.get(key)
        bead = backlog.beads.get(key)
        current = topic.fingerprints.build_state() if topic else TopicState()
        # A bead has no recorded state if a run was interrupted, or if the Analysis bead was deleted.
        previous = backlog.states.get(key) or (current if bead else TopicState())
        has_new_findings = current.has_new_findings(previous)
        has_changed = (
            key not in backlog.states or has_new_findings or not (is_partial or current.has_same_findings(previous))
        )
        action: Action
        if bead is None or bead["status"] == "closed":
            if has_new_findings:
                action = "reopened" if bead else "created"
            elif topic:
                action = "dismissed"
            else:
                action = "unchanged"
        elif not has_changed:
            action = "unchanged"
        elif topic:
            action = "updated"
        else:
            action = "unchanged" if is_partial or bead["status"] in INACTIVE_STATUSES else "closed"
        yield Step(key, action, topic, bead, previous, has_changed)


def apply_steps(writer: Writer, steps: Sequence[Step], backlog: Backlog) -> tuple[BeadRecord, list[Step]]:
    """Write `steps` to the store, and return the Analysis bead and the steps with their updated beads."""
    analysis = backlog.analysis or _create_analysis_bead(writer)
    has_new_work = any(step.action in ("created", "reopened") for step in steps)
    if has_new_work and analysis["status"] == "closed":
        analysis = writer.update(analysis["id"], Change({"status": "open"}))
    applied = [_apply_step(writer, step, analysis["id"]) if step.has_changed else step for step in steps]
    closed_ids = {step.bead["id"] for step in applied if step.bead and step.action == "closed"}
    if closed_ids and backlog.analysis and not has_new_work and backlog.active_child_ids <= closed_ids:
        analysis = _close_bead(writer, analysis)
    return analysis, applied


def _create_analysis_bead(writer: Writer) -> BeadRecord:
    fields: BeadFields = {
        "title": "Analysis: what the Janitor found",
        "description": "Its children are the work that `ab janitor` found. Its comments are the Janitor's memory.",
        "issue_type": "epic",
        "priority": 2,
        "assignee": JANITOR_ACTOR,
        "labels": build_labels(ANALYSIS_KEY),
    }
    return writer.create(fields, None, [])


def _apply_step(writer: Writer, step: Step, analysis_id: str) -> Step:
    topic, bead = step.topic, step.bead
    report_digest = step.previous_state.report_digest
    if topic and step.action != "dismissed":
        report = f"{_START_MARKER}\n{topic.format_report()}\n{_END_MARKER}"
        if bead is None:
            fields: BeadFields = {
                "title": topic.template.title,
                "issue_type": topic.template.issue_type,
                "priority": topic.template.priority,
                "description": report,
                "labels": build_labels(step.key),
            }
            bead = writer.create(fields, analysis_id, [])
            report_digest = compute_digest(report)
        else:
            bead, report_digest = _update_report(writer, bead, report, report_digest)
    elif bead and step.action == "closed":
        bead = _close_bead(writer, bead)
    state = topic.fingerprints.build_state() if topic else TopicState()
    state = state._replace(bead_id=bead["id"] if bead else step.previous_state.bead_id, report_digest=report_digest)
    writer.comment(analysis_id, format_state_comment(step.key, state))
    return step._replace(bead=bead)


def _update_report(writer: Writer, bead: BeadRecord, report: str, report_digest: str) -> tuple[BeadRecord, str]:
    """Replace the report in the description of `bead`, or add it as a comment if a user has edited the old one.

    Returns the updated bead, and the digest of the last report that was written to its description.
    """
    fields = {"status": "open"} if bead["status"] == "closed" else {}
    stored_description = bead.get("description") or ""
    description = stored_description.replace("\r\n", "\n")
    match = _REPORT_PATTERN.search(description)
    if match and (match[0] == report or compute_digest(match[0]) == report_digest):
        description = description.replace(match[0], report, 1)
        if len(description.encode(errors="replace")) <= MAX_TEXT_BYTES:
            change = Change(fields | {"description": description}, expected={"description": stored_description})
            return writer.update(bead["id"], change), compute_digest(report)
    writer.comment(bead["id"], f"The findings have changed.\n\n{report}")
    return writer.update(bead["id"], Change(fields)), report_digest


def _close_bead(writer: Writer, bead: BeadRecord) -> BeadRecord:
    if bead["status"] in INACTIVE_STATUSES:
        return bead
    fields = {"status": "closed", "close_reason": "The Janitor finds none of this any more."}
    return writer.update(bead["id"], Change(fields, force=True))
