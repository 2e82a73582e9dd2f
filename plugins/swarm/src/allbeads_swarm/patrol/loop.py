"""The patrol's main loop. Between rounds it only polls for changes."""

import gc
import math
import time
from collections import Counter
from collections.abc import Callable
from itertools import count
from threading import Event

from allbeads.errors import AbError, convert_to_ab_error
from allbeads.host import Host
from allbeads_boss.api import LocalChangeWatcher
from allbeads_postmaster.api import CallerSession
from allbeads_swarm.brief.notifications import notify_new_decisions
from allbeads_swarm.costs.limits import close_allowance, open_allowance
from allbeads_swarm.logs import SwarmLog
from allbeads_swarm.patrol.options import PatrolOptions
from allbeads_swarm.patrol.reporter import PatrolEvent
from allbeads_swarm.patrol.rounds import Patrol
from allbeads_swarm.records import PatrolResult
from allbeads_swarm.workers.model import LIVE_STATES
from allbeads_swarm.workers.registry import WorkerRegistry

_MAX_IDLE_WAIT = 60
"""A worker that is parked for more seconds than this does not keep an `--until-idle` patrol running."""
_RETRY_DELAY = 2


def run_patrol(
    host: Host, options: PatrolOptions, on_event: Callable[[PatrolEvent], None], stop_event: Event
) -> PatrolResult:
    """Run rounds until `stop_event` is set or `options` ends the patrol. Workers keep running afterwards.

    Every event and error is also written to the swarm's log.
    """
    CallerSession(host).require_human("start a patrol")
    gc.set_threshold(10_000)
    log = SwarmLog(host)

    def handle_event(event: PatrolEvent) -> None:
        log.log_event(event._asdict())
        on_event(event)

    try:
        with WorkerRegistry(host) as registry:
            patrol = Patrol(host, registry, options, handle_event)
            with patrol.acquire_scope():
                patrol.allowance_id, description = open_allowance(
                    host, options.scope, options.budget, options.max_runs, is_daily=options.by_sheriff
                )
                handle_event(PatrolEvent("started", description))
                end_reason = _run_rounds(host, patrol, stop_event, log)
                close_allowance(host, patrol.allowance_id)
            held = registry.get_patrol_records()[options.scope]["held"]
    except Exception as error:
        log.log_error(error)
        raise
    log.log_event(PatrolEvent("ended", end_reason)._asdict())
    return PatrolResult(ended=end_reason, workers=dict(Counter(worker.state for worker in patrol.workers)), held=held)


def _run_rounds(initial_host: Host, patrol: Patrol, stop_event: Event, log: SwarmLog) -> str:
    """Return why the patrol ended."""
    options = patrol.options
    watcher = LocalChangeWatcher(initial_host)
    wake_event = Event()
    next_fetch_at = -math.inf

    def wake_if_due() -> None:
        if stop_event.is_set() or patrol.is_round_due():
            wake_event.set()

    for round_number in count(1):
        if stop_event.is_set() or round_number > (options.max_rounds or math.inf):
            break
        if options.until is not None and time.time() >= options.until:
            return "time"
        host = initial_host.derive()  # Each round reads the config again.
        is_fetch_due = time.monotonic() >= next_fetch_at
        if is_fetch_due:
            next_fetch_at = time.monotonic() + options.poll_interval
        try:
            watcher.reset_baseline(host)
            patrol.run_round(host, fetch=is_fetch_due)
            notify_new_decisions(host)
        except (AbError, OSError) as error:  # For example, a partly edited config or a full disk.
            cause = convert_to_ab_error(error)
            log.log_error(cause)
            host.screen.warn(f"A round failed. {cause.message}")
            stop_event.wait(_RETRY_DELAY)
            continue
        if round_number == options.max_rounds:
            break
        if options.until_idle and _is_idle(patrol):
            if not patrol.is_round_due():
                return "idle"
            continue
        wake_event.clear()
        watcher.wait_for_change(min(next_fetch_at, _get_next_deadline(patrol)), wake_event, wake_if_due)
    return "stopped"


def _is_idle(patrol: Patrol) -> bool:
    if patrol.is_waiting_for_server or any(worker.state in LIVE_STATES for worker in patrol.workers):
        return False
    return (patrol.next_restart_time or math.inf) > time.time() + _MAX_IDLE_WAIT


def _get_next_deadline(patrol: Patrol) -> float:
    """Return the monotonic time at which a round is due even if nothing changes."""
    delays = [timestamp - time.time() for timestamp in (patrol.options.until, patrol.next_restart_time) if timestamp]
    if patrol.is_waiting_for_server:
        delays.append(_RETRY_DELAY)
    return time.monotonic() + min(delays, default=math.inf)
