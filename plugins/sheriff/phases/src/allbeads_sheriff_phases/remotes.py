"""Concurrent exchanges with remotes. A slow one continues in the background, so that it delays no other rig."""

import math
from collections.abc import Callable, Sequence
from functools import partial

import trio

from allbeads.protocols.sheriff import Cycle
from allbeads.remotes import normalize_remote
from allbeads_boss.api import (
    ExchangeResult,
    GitSession,
    RemoteSyncState,
    SyncTarget,
    exchange_store,
    may_have_local_changes,
)
from allbeads_sheriff_phases.cycle_state import ServerLimits, get_shared_state, report_error

_STARTING_SECONDS = 1
"""How long an exchange counts against `ServerLimits.starting`."""
_IDLE_TIMEOUT = 2
"""How many seconds a cycle waits for the next exchange to finish."""
_MAX_LISTED_PATHS = 5


async def exchange_targets(cycle: Cycle, targets: Sequence[SyncTarget], *, publish: bool) -> None:
    """Publish the targets that have changes, or fetch them all. An extra cycle fetches only those never fetched."""
    if not targets:
        return
    state = get_shared_state(cycle)
    if state.git_session is None or state.git_session.host is not cycle.host:
        state.git_session = GitSession(cycle.host, trio.from_thread.check_cancelled)
    exchange = partial(
        exchange_store, state.git_session, publish=publish, poll_remote=not publish, dry_run=cycle.dry_run
    )
    awaited_paths: set[str] = set()
    send_completion, completions = trio.open_memory_channel[None](math.inf)

    async def exchange_target(target: SyncTarget) -> None:
        rig = target.rig
        limits = state.server_limits[normalize_remote(target.url)[0]]
        try:
            _report_result(cycle, target, await _run_within_limits(limits, partial(exchange, target)))
        except Exception as error:
            report_error(cycle, rig.context, rig.name, error)
        finally:
            state.exchanging_paths.discard(rig.path)
        if rig.path in awaited_paths:
            awaited_paths.remove(rig.path)
            send_completion.send_nowait(None)
        else:
            cycle.again()  # the cycle stopped waiting, so another one must process the result

    for target in await trio.to_thread.run_sync(partial(_select_due_targets, cycle, targets, publish=publish)):
        state.exchanging_paths.add(target.rig.path)
        awaited_paths.add(target.rig.path)
        cycle.nursery.start_soon(exchange_target, target)
    try:
        with cycle.host.screen.progress("Asking remotes", len(awaited_paths)) as advance, trio.CancelScope() as scope:
            while awaited_paths:
                scope.deadline = trio.current_time() + _IDLE_TIMEOUT
                await completions.receive()
                advance()
    finally:
        awaited_paths.clear()
    await trio.to_thread.run_sync(partial(_report_stored_problems, cycle, targets, publish=publish))


def _select_due_targets(cycle: Cycle, targets: Sequence[SyncTarget], *, publish: bool) -> list[SyncTarget]:
    state = get_shared_state(cycle)
    targets_by_path = {}
    for target in targets:
        path = target.rig.path
        sync_state = RemoteSyncState(cycle.host, path)
        if path in state.exchanging_paths or sync_state.is_backing_off(publish=publish, since=state.started_at):
            continue
        if publish:
            is_due = (
                sync_state.get_backoff(publish=True) is not None
                or sync_state.should_retry_protected_branch(state.started_at)
                or may_have_local_changes(cycle.host, target, sync_state)
            )
        else:
            is_due = cycle.polls or not sync_state.is_fetched
        if is_due:
            targets_by_path[path] = target
    return list(targets_by_path.values())


async def _run_within_limits(limits: ServerLimits, exchange: Callable[[], ExchangeResult]) -> ExchangeResult:
    async def hold_starting_slot(task_status: trio.TaskStatus[None]) -> None:
        async with limits.starting:
            task_status.started()
            await trio.sleep(_STARTING_SECONDS)

    async with trio.open_nursery() as nursery:
        await nursery.start(hold_starting_slot)
        result = await trio.to_thread.run_sync(exchange, limiter=limits.running)
        nursery.cancel_scope.cancel()
    return result


def _report_result(cycle: Cycle, target: SyncTarget, result: ExchangeResult) -> None:
    rig = target.rig
    if result.fetched_paths and not target.is_mirror:
        cycle.changed(rig.context, rig.name, "fetched", ", ".join(result.fetched_paths[:_MAX_LISTED_PATHS]))
    if result.published_paths:
        paths = ", ".join(result.published_paths[:_MAX_LISTED_PATHS])
        destination = result.side_branch or result.branch or "its remote"
        cycle.changed(rig.context, rig.name, "published", f"{paths} to {destination}")


def _report_stored_problems(cycle: Cycle, targets: Sequence[SyncTarget], *, publish: bool) -> None:
    """Report failures and protected branches from the state files, so they stay visible in a backoff or restart."""
    for target in targets:
        rig = target.rig
        sync_state = RemoteSyncState(cycle.host, rig.path)
        if backoff := sync_state.get_backoff(publish=publish):
            cycle.failed(rig.context, rig.name, backoff.message, backoff.hint)
        if branches := sync_state.values.get("protected"):
            branch, side_branch = branches
            subject = f"`{branch}` of {rig.name} is protected, so its beads go to `{side_branch}`"
            body = f"Merge that branch from time to time, or set `sync-branch` in {rig.name}'s .beads/config.yaml."
            cycle.tell(rig.context, f"protected {rig.name} {side_branch}", subject, body)
