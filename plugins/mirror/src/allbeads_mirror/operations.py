"""The use cases behind each tracker's commands."""

import time
from collections.abc import Iterator
from typing import NamedTuple

import trio

from allbeads.errors import ConfigError
from allbeads.host import Host
from allbeads.model import Context
from allbeads.protocols.sources import Source
from allbeads_mirror.engine.context_sync import sync_context
from allbeads_mirror.engine.field_merge import CONFLICT_LABEL
from allbeads_mirror.engine.pending_changes import find_beads_to_export, find_pending_changes
from allbeads_mirror.engine.session import SyncOptions, SyncSession
from allbeads_mirror.results import (
    LinkProblem,
    PendingWrite,
    SourceStatus,
    SyncChange,
    SyncConflict,
    SyncProblem,
    SyncResult,
    build_sync_result,
)
from allbeads_mirror.sources import load_sources
from allbeads_mirror.state import open_state

_LOCK_TIMEOUT = 60


class _Selection(NamedTuple):
    """A context's sources of one kind, and those among them that match the command's filters."""

    context: Context
    sources: list[Source]
    selected: list[Source]


def sync_sources(
    host: Host, kind: str, options: SyncOptions, context: str | None = None, rig: str | None = None
) -> SyncResult:
    """Sync the sources of `kind`, optionally only those of one context or rig."""
    changes: list[SyncChange] = []
    problems: list[SyncProblem] = []

    async def sync_contexts() -> None:
        for selection in _select_sources(host, kind, context, rig):
            source_options = {source.name: options for source in selection.selected}
            session = await sync_context(
                host, selection.context, selection.sources, source_options, lock_timeout=_LOCK_TIMEOUT
            )
            changes.extend(session.changes)
            problems.extend(session.problems)

    trio.run(sync_contexts)
    return build_sync_result(changes, problems, dry_run=options.dry_run)


def status(host: Host, kind: str, context: str | None = None, rig: str | None = None) -> list[SourceStatus]:
    """Return the status of each source of `kind` from local state alone, without contacting a tracker."""
    statuses = []
    for selection in _select_sources(host, kind, context, rig):
        with open_state(host, selection.context.name, in_memory=True) as state:
            session = SyncSession(host, selection.context, selection.sources, state, dry_run=True)
            statuses += [_build_source_status(session, source) for source in selection.selected]
    return statuses


def _select_sources(host: Host, kind: str, context_name: str | None, rig: str | None) -> list[_Selection]:
    selections = []
    contexts = [host.context(context_name)] if context_name else host.contexts.values()
    for context in contexts:
        sources = load_sources(host, context, kind)
        selected = [
            source
            for source in sources
            if not rig or rig.lower() in (source.rig.lower(), f"{context.name}/{source.rig}".lower())
        ]
        if selected:
            selections.append(_Selection(context, sources, selected))
    if not selections:
        scope = f" in the rig `{rig}`" if rig else ""
        hint = f"Run `ab init`, or add a [contexts.{context_name or 'NAME'}.{kind}] table to {host.paths.config}."
        raise ConfigError(f"Nothing is mirrored with {kind}{scope}.", hint)
    return selections


def _build_source_status(session: SyncSession, source: Source) -> SourceStatus:
    session.load_stores(source)
    progress = session.state.get_progress(source.name)
    links = session.get_links(source)
    pending_writes: list[PendingWrite] = [
        {"id": bead["id"], "action": "create", "detail": bead["title"]}
        for bead in find_beads_to_export(session, source)
    ]
    link_problems: list[LinkProblem] = []
    for link in links:
        if changes := find_pending_changes(session, source, link):
            pending_writes.append({"id": link.bead_id, "action": "update", "detail": changes.format_summary()})
        if link.error:
            hint = "Correct the bead's external_ref, or the token's access, and sync with --full."
            link_problems.append(
                {"id": link.bead_id, "message": f"{link.bead_id}: {link.ref} {link.error}", "hint": hint}
            )
    synced_at = time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(progress.synced_at)) if progress.synced_at else None
    return {
        "context": session.context.name,
        "rig": source.rig,
        "source": source.name,
        "linked": sum(1 for link in links if link.item_id and session.get_bead(link)),
        "cursor": progress.cursor,
        "synced_at": synced_at,
        "waiting": pending_writes,
        "conflicts": list(_find_conflicts(session, source)),
        "problems": [*progress.problems, *link_problems],
    }


def _find_conflicts(session: SyncSession, source: Source) -> Iterator[SyncConflict]:
    """Yield each unresolved conflict. Its hint continues a sentence that starts with the bead's id."""
    for link in session.get_links(source):
        bead = session.get_bead(link)
        if bead and CONFLICT_LABEL in (bead.get("labels") or ()):
            command = f"ab update {link.bead_id} --remove-label {CONFLICT_LABEL}"
            hint = f"was overwritten by {link.ref}; a comment has the old value. Once resolved, run `{command}`."
            yield {"id": link.bead_id, "ref": link.ref, "hint": hint}
        if link.diverged_fields:
            names = ", ".join(sorted(link.diverged_fields))
            hint = f"and {link.ref} differ in {names}. Edit the side that is right, or make them equal."
            yield {"id": link.bead_id, "ref": link.ref, "hint": hint}
