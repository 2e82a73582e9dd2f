"""The activity sections of the brief: what landed, what failed, and why work is not running."""

import re
import shlex
import time
from collections import Counter
from collections.abc import Iterator, Mapping
from typing import NamedTuple
lazy from datetime import datetime

from allbeads_swarm.brief.budget_decisions import is_budget_reason
from allbeads_swarm.brief.model import FailureGroup, IdleReason, LandedBead
from allbeads_swarm.brief.snapshot import SwarmSnapshot
from allbeads_swarm.workers.liveness import has_died
from allbeads_swarm.workers.model import HALTED_STATES, STATE_FAILED, STATE_LANDED, STATE_PARKED, BeadKey


class _Failure(NamedTuple):
    key: BeadKey
    title: str
    timestamp: float
    reason: str
    hint: str
    resume_command: tuple[str, ...] = ("ab", "swarm", "resume")


def list_landed_beads(snapshot: SwarmSnapshot, start_times: Mapping[str, float]) -> list[LandedBead]:
    """Return the beads that landed after their context's time in `start_times`, oldest first."""
    landings: dict[BeadKey, tuple[str, float]] = {}
    for key, run in snapshot.idle_runs.items():
        if run.state.landed_commit:
            updated_at = run.state.updated_at
            landings[key] = run.title, datetime.fromisoformat(updated_at).timestamp() if updated_at else 0
    for key, worker in snapshot.workers.items():
        if worker.state == STATE_LANDED and worker.since > start_times[worker.context]:
            landings[key] = worker.title, worker.since
    beads: list[LandedBead] = []
    for key, (title, recorded_at) in landings.items():
        bead = snapshot.describe_bead(key, title)
        # The run's log is preferred, because a patrol may record a landing long after a brief has reported it.
        landed_at = _find_logged_landing_time(snapshot, key) or recorded_at
        if start_times[bead["context"]] < landed_at <= snapshot.read_at:
            beads.append({**bead, "at": landed_at})
    return sorted(beads, key=lambda bead: bead["at"])


def group_failures(snapshot: SwarmSnapshot, start_times: Mapping[str, float]) -> list[FailureGroup]:
    """Return the failures after their context's time in `start_times`, grouped by cause, largest group first."""
    failures_by_cause: dict[tuple[str, str], list[_Failure]] = {}
    for failure in _iter_failures(snapshot):
        context, _, bead_id = failure.key
        if failure.timestamp > start_times[context]:
            failures_by_cause.setdefault((context, _mask_bead_id(failure.reason, bead_id)), []).append(failure)
    groups = []
    for (context, masked_reason), failures in failures_by_cause.items():
        first = failures[0]
        if len(failures) == 1:
            cause, hint = first.reason, first.hint
        else:
            cause, hint = masked_reason, _mask_bead_id(first.hint, first.key[2])
        beads = [snapshot.describe_bead(failure.key, failure.title) for failure in failures]
        command = " && ".join(
            shlex.join([*failure.resume_command, bead["uri"]]) for failure, bead in zip(failures, beads, strict=True)
        )
        groups.append(FailureGroup(context=context, cause=cause, hint=hint, beads=beads, command=command))
    return sorted(groups, key=lambda group: -len(group["beads"]))


def list_idle_reasons(
    snapshot: SwarmSnapshot, context: str, since: float, *, has_active_epic: bool
) -> list[IdleReason]:
    """Return why work is not running in `context`. Reached limits are left out, because they are decisions."""
    reasons = []

    def add_reason(reason: str, count: int = 0, *arguments: str) -> None:
        command = shlex.join(["ab", *arguments, "--context", context]) if arguments else None
        reasons.append(IdleReason(context=context, reason=reason, count=count, command=command))

    is_paused = context in snapshot.paused_contexts
    if is_paused:
        add_reason("It is paused.", 0, "swarm", "resume")
    if not has_active_epic:
        add_reason("No epic is in progress. Start one with `ab update EPIC -s in_progress`.", 0, "list", "-t", "epic")
    elif not snapshot.has_live_patrol(context):
        add_reason("No patrol is running.", 0, "swarm", "patrol")
    for reason, count in _count_held_beads(snapshot, context, since).most_common():
        is_duplicate = reason.startswith("It is parked") or (is_paused and " is paused." in reason)
        if not is_duplicate and not is_budget_reason(reason):
            add_reason(reason, count)
    for (state, reason), count in _count_inactive_workers(snapshot, context, since).items():
        add_reason(f"Workers are {state}. {reason}".strip(), count, "swarm", "list")
    return reasons


def _find_logged_landing_time(snapshot: SwarmSnapshot, key: BeadKey) -> float | None:
    for event in snapshot.read_recent_events(key):
        if event["event"] == "checkpoint" and event["text"] == "landed":
            return event["at"]
    return None


def _iter_failures(snapshot: SwarmSnapshot) -> Iterator[_Failure]:
    recovered_keys = {key for key, run in snapshot.idle_runs.items() if run.state.awaits_user or run.state.is_complete}
    for key, worker in snapshot.workers.items():
        if worker.state == STATE_FAILED and key not in recovered_keys and worker.uri not in snapshot.active_run_uris:
            yield _Failure(key, worker.title, worker.since, worker.reason, worker.hint)
        elif has_died(snapshot.host, worker):
            # The time of death is unknown, so every brief reports it until it is handled.
            yield _Failure(key, worker.title, time.time(), "Its process died.", "A patrol would restart it.")
    for key, run in snapshot.idle_runs.items():
        if key not in snapshot.workers and key not in recovered_keys:
            events = snapshot.read_recent_events(key)
            if events and events[0]["event"] == "error":
                yield _Failure(key, run.title, events[0]["at"], events[0]["text"], "", ("ab", "relay", "resume"))


def _mask_bead_id(text: str, bead_id: str) -> str:
    """Replace `bead_id` with "REF", except within a path or a longer id."""
    return re.sub(rf"(?<![\w/-]){re.escape(bead_id)}(?![\w/-]|\.\w)", "REF", text)


def _count_held_beads(snapshot: SwarmSnapshot, context: str, since: float) -> Counter[str]:
    """Count by reason. Patrols may overlap, so each count is the maximum over them rather than the sum."""
    counts: Counter[str] = Counter()
    for record, is_live in snapshot.list_patrols(context):
        if is_live or record["at"] > since:
            counts |= Counter(
                {group["reason"]: group["count"] for group in record["held"] if group["context"] == context}
            )
    return counts


def _count_inactive_workers(snapshot: SwarmSnapshot, context: str, since: float) -> Counter[tuple[str, str]]:
    """Count halted workers by state and parked ones by reason. New failures have their own section."""
    counts: Counter[tuple[str, str]] = Counter()
    for worker in snapshot.workers.values():
        if worker.context != context or (worker.state == STATE_FAILED and worker.since > since):
            continue
        if worker.state == STATE_PARKED:
            counts[worker.state, worker.reason] += 1
        elif worker.state in HALTED_STATES:
            counts[worker.state, ""] += 1
    return counts
