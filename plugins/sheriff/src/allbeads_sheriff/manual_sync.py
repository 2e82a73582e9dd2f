"""`ab sync`: publish the store changes in the user's checkouts, and merge the remotes' changes."""

import os
from contextlib import suppress
from functools import partial
from typing import TypedDict

import trio

from allbeads.concurrency import run_trio
from allbeads.errors import AbError, UsageError, convert_to_ab_error
from allbeads.host import Host
from allbeads.model import Rig
from allbeads_boss.api import (
    BossTeam,
    ExchangeResult,
    GitSession,
    SyncTarget,
    exchange_store,
    get_checkout_url,
    is_managed_clone,
    read_team,
)
from allbeads_federation.api import Fleet

_MAX_CONCURRENT_EXCHANGES = 16


class SyncError(TypedDict):
    """The JSON form of the error with which a rig failed."""

    code: str
    message: str
    hint: str


class RigSyncResult(TypedDict):
    """The outcome of `ab sync` for one rig."""

    rig: str
    context: str
    taken: list[str]
    """The local files that the merge changed."""
    published: list[str]
    branch: str | None
    side_branch: str | None
    skipped: str | None
    """Why no exchange was attempted."""
    error: SyncError | None
    dry_run: bool


def sync_rigs(
    host: Host,
    *,
    context: str | None = None,
    rig: str | None = None,
    all_rigs: bool = False,
    publish: bool = True,
    dry_run: bool = False,
) -> list[RigSyncResult]:
    """Exchange the selected rigs concurrently. A rig's failure is returned in its result, not raised.

    Without `context`, `rig` or `all_rigs`, this selects the current directory's rig, or outside a repository all rigs.
    """
    fleet = Fleet(host)
    rigs = fleet.select_rigs(context, rig)
    if not (context or rig or all_rigs):
        if fleet.current_rig:
            rigs = [fleet.current_rig]
        elif fleet.unregistered_repository:
            hint = "Add it with `ab rig add`, or sync the others with --all."
            raise UsageError(f"{fleet.unregistered_repository} is no rig.", hint)
    teams = {name: _find_team(host, name) for name in {selected.context for selected in rigs}}
    session = GitSession(host, trio.from_thread.check_cancelled)
    results: dict[Rig, RigSyncResult] = {}

    async def sync_in_thread(rig: Rig, limiter: trio.CapacityLimiter) -> None:
        sync = partial(_sync_rig, session, rig, teams[rig.context], publish=publish, dry_run=dry_run)
        results[rig] = await trio.to_thread.run_sync(sync, limiter=limiter)
        advance_progress()

    async def sync_concurrently() -> None:
        limiter = trio.CapacityLimiter(_MAX_CONCURRENT_EXCHANGES)
        async with trio.open_nursery() as nursery:
            for selected in rigs:
                nursery.start_soon(sync_in_thread, selected, limiter)

    with host.screen.progress("Syncing", len(rigs)) as advance_progress:
        run_trio(sync_concurrently)
    return [results[selected] for selected in rigs]


def _find_team(host: Host, context_name: str) -> BossTeam | None:
    # The Sheriff reports an unreadable team. Without one, each rig uses its remote's default branch.
    with suppress(AbError, OSError):
        context = host.contexts.get(context_name)
        if context and context.settings["boss"]:
            return read_team(host, context)
    return None


def _find_sync_target(host: Host, rig: Rig, team: BossTeam | None) -> SyncTarget | None:
    if is_managed_clone(host, rig):
        clones = team.clones if team else []
        return next((clone for clone in clones if clone.rig == rig), None)
    # With a redirect, or from a linked worktree, the store is in another checkout.
    store = host.plugins.open_store(host, rig)
    checkout = rig._replace(path=os.path.dirname(store.folder)) if store else rig
    if url := get_checkout_url(checkout):
        return SyncTarget(checkout, url, team.get_rig_branch(rig) if team else "", is_managed=False)
    return None


def _sync_rig(session: GitSession, rig: Rig, team: BossTeam | None, *, publish: bool, dry_run: bool) -> RigSyncResult:
    result = ExchangeResult()
    skip_reason = None
    sync_error = None
    try:
        if target := _find_sync_target(session.host, rig, team):
            result = exchange_store(session, target, publish=publish, dry_run=dry_run)
        else:
            skip_reason = "It has no remote, or its remote is not trusted."
    except (AbError, OSError) as error:
        sync_error = convert_to_ab_error(error).as_json()["error"]
    return {
        "rig": rig.name,
        "context": rig.context,
        "taken": list(result.fetched_paths),
        "published": list(result.published_paths),
        "branch": result.branch or None,
        "side_branch": result.side_branch or None,
        "skipped": skip_reason,
        "error": sync_error,
        "dry_run": dry_run,
    }
