"""The Janitor's use case: scan a repository, update its beads, and announce the changes by mail."""

import os
from collections import Counter
from collections.abc import Sequence
from contextlib import nullcontext
from typing import NotRequired, TypedDict, cast

from allbeads.errors import AbError, UsageError
from allbeads.files import compute_short_hash
from allbeads.host import Host
from allbeads.model import Rig
from allbeads.protocols.writing import Author
from allbeads.repository import get_main_checkout
from allbeads_federation.api import (
    IMPLICIT_CONTEXT,
    Fleet,
    get_default_rig_name,
    initialize_rig,
    initialize_store,
    lock_across_stores,
    open_store,
    resolve_repository_root,
)
from allbeads_janitor.reconciliation.actions import Action, Step, apply_steps, plan_steps
from allbeads_janitor.reconciliation.backlog import JANITOR_ACTOR, Backlog, read_backlog
from allbeads_janitor.reconciliation.topics import group_findings
from allbeads_janitor.scan.scanner import scan_repository
from allbeads_postmaster.api import BROADCAST_NAME, HUMAN_ADDRESS, run_operation, send_message

_WRITE_ACTIONS: tuple[Action, ...] = ("created", "reopened", "updated", "closed")


class FindingRecord(TypedDict):
    """The JSON form of a `Finding`."""

    kind: str
    path: str
    line: int
    label: str
    quote: str
    sequel: str


class TopicResult(TypedDict):
    """What a run did with the bead of one topic. `id` is None if no bead exists."""

    id: str | None
    topic: str
    title: str
    action: Action
    priority: int
    count: int
    findings: NotRequired[list[FindingRecord]]


class FileCounts(TypedDict):
    """The number of files that were read, and the number skipped for each reason."""

    read: int
    skipped: dict[str, int]


class JanitorResult(TypedDict):
    """The result of a run. `analysis` is the id of the parent bead, and `mail` that of the announcement."""

    rig: str
    context: str | None
    path: str
    dry_run: bool
    files: FileCounts
    analysis: str | None
    beads: list[TopicResult]
    mail: int | None


def run_janitor(
    host: Host, path: str, *, context: str | None = None, dry_run: bool = False, verbose: bool = False
) -> JanitorResult:
    """Scan the repository at `path`, and create, update or close one bead for each topic of findings.

    An unregistered repository is added to `context`, if that is given. `verbose` includes the findings in the result.
    A large repository is scanned in spawned processes, so a calling script needs a `__main__` guard.
    """
    rig = _resolve_rig(host, path, context)
    if context and rig.trust == "found" and not dry_run:
        rig = initialize_rig(host, rig.path, context, None, None)
        host.reload()
    lock_name = f"janitor-{compute_short_hash(os.path.realpath(rig.path))}"
    with scan_repository(host, rig) as scan, nullcontext() if dry_run else lock_across_stores(host, lock_name):
        for problem in scan.read_errors:
            host.screen.warn(f"Can't read {problem}. No bead is closed until every file can be read.")
        if not dry_run:
            initialize_store(host, rig, None)
        store = host.plugins.open_store(host, rig)
        backlog = read_backlog(store) if store else Backlog()
        topics = group_findings(scan, {*backlog.beads, *backlog.states})
        steps = list(plan_steps(topics, backlog, is_partial=bool(scan.read_errors)))
        analysis = backlog.analysis
        if not dry_run and any(step.has_changed for step in steps):
            with open_store(host, rig).writing(Author(JANITOR_ACTOR, is_chosen=True)) as writer:
                analysis, steps = apply_steps(writer, steps, backlog)
    beads = [_serialize_step(step, verbose) for step in steps if step.topic or step.action == "closed"]
    changed = [bead for bead in beads if bead["action"] in _WRITE_ACTIONS]
    return {
        "rig": rig.name,
        "context": None if rig.trust == "found" else rig.context,
        "path": rig.path,
        "dry_run": dry_run,
        "files": {"read": scan.read_count, "skipped": dict(scan.skip_counts)},
        "analysis": analysis["id"] if analysis else None,
        "beads": beads,
        "mail": _send_announcement(host, rig, changed) if changed and not dry_run else None,
    }


def summarize_changes(beads: Sequence[TopicResult]) -> str:
    """Return a summary such as "3 created, 1 closed"."""
    counts = Counter(bead["action"] for bead in beads)
    return ", ".join(f"{counts[action]} {action}" for action in _WRITE_ACTIONS if counts[action])


def _resolve_rig(host: Host, path: str, context: str | None) -> Rig:
    """Return the rig at `path`. A worktree resolves to its main checkout, since a fix on a branch is not yet merged."""
    directory = resolve_repository_root(host, path)
    real_path = os.path.realpath(directory)
    main_checkout = os.path.realpath(get_main_checkout(directory))
    if real_path in (os.path.realpath(host.paths.home), "/"):
        raise UsageError(f"{directory} is not a project's directory.", "Give the path of one repository.")
    rigs_by_path = {os.path.realpath(rig.path): rig for entry in host.settings.contexts.values() for rig in entry.rigs}
    rig = rigs_by_path.get(real_path) or rigs_by_path.get(main_checkout)
    if rig is None:
        return Rig(IMPLICIT_CONTEXT, get_default_rig_name(directory), main_checkout, "found")
    if rig.context not in host.contexts or (context and context.lower() != rig.context.lower()):
        raise AbError(f"{directory} belongs to another context.", "Run it without --context and AB_CONTEXT.")
    return rig


def _serialize_step(step: Step, verbose: bool) -> TopicResult:
    topic, bead = step.topic, step.bead
    title, priority = "", 0
    if bead:
        title, priority = bead.get("title", ""), bead.get("priority", 0)
    elif topic:
        title, priority = topic.template.title, topic.template.priority
    result = TopicResult(
        id=bead["id"] if bead else None,
        topic=step.key,
        title=title,
        action=step.action,
        priority=priority,
        count=topic.fingerprints.count if topic else 0,
    )
    if verbose:
        findings = topic.listed_findings if topic else []
        result["findings"] = [cast("FindingRecord", finding._asdict()) for finding in findings]
    return result


def _send_announcement(host: Host, rig: Rig, changed: Sequence[TopicResult]) -> int | None:
    """Mail the changes to the user and the rig's agents. Returns the message id, or None after a warning."""
    rig_host = host.derive(cwd=rig.path)
    current_rig = Fleet(rig_host).current_rig
    if current_rig is None or os.path.realpath(current_rig.path) != os.path.realpath(rig.path):
        host.screen.warn(f"{rig.path} is in no context, so no mail was sent. `ab rig add` registers it.")
        return None
    try:
        message = run_operation(
            rig_host,
            send_message,
            agent=None if host.env.get("AB_AGENT") else f"{JANITOR_ACTOR}@{current_rig.full_name}",
            to=[HUMAN_ADDRESS, f"{BROADCAST_NAME}@{current_rig.full_name}"],
            subject=f"The Janitor's beads in {rig.name}: {summarize_changes(changed)}",
            body="\n".join(
                f"{bead['id']} {bead['action']}: {bead['title']} ({bead['count']:,} found)" for bead in changed
            ),
        )
    except (AbError, OSError) as error:
        host.screen.warn(f"The beads are filed, but no mail was sent: {error}")
        return None
    return message["id"]
