"""Advances a worker's run as far as it goes without the user, and records how the process ended."""

import signal
from contextlib import suppress
from functools import partial

import trio

from allbeads.errors import AbError, HeldError, convert_to_ab_error, unwrap_exception_group
from allbeads.host import Host
from allbeads_agents.api import STATUS_NO_PROVIDER
from allbeads_postmaster.api import LeaseLostError
from allbeads_relay.api import (
    PHASE_AWAITING_APPROVAL,
    PHASE_AWAITING_HUMAN,
    PHASE_COMPLETE,
    RunEvent,
    RunHaltedError,
    RunRequest,
    RunResult,
    SharedStoreUnavailableError,
    advance_run,
    render_run_event,
)
from allbeads_swarm.cluster.coordinator import ClusterCoordinator
from allbeads_swarm.logs import SwarmLog
from allbeads_swarm.processes.recovery import schedule_restart
from allbeads_swarm.workers.model import (
    STATE_FAILED,
    STATE_OVER_BUDGET,
    STATE_PARKED,
    STATE_QUEUED,
    STATE_TAKEN,
    STATE_WAITING,
    Worker,
)
from allbeads_swarm.workers.registry import WorkerRegistry

_IDLE_PHASES = (PHASE_AWAITING_APPROVAL, PHASE_AWAITING_HUMAN, PHASE_COMPLETE)


def run_worker(host: Host, registry: WorkerRegistry, worker: Worker) -> None:
    """Drive the run of a `running` worker. After a signal, the state is left for the sender or a patrol to set."""
    host.screen.line((worker.id, "bold cyan"), f"  {worker.title}")
    try:
        if result := trio.run(_advance_until_signal, host, worker):
            _record_result(host, registry, worker, result)
    except Exception as error:
        SwarmLog(host, context=worker.context, rig=worker.rig, id=worker.id).log_error(unwrap_exception_group(error))
        _record_error(host, registry, worker, convert_to_ab_error(error))
    current = registry.get_worker(worker.key)
    if current and current.launch == worker.launch:
        with ClusterCoordinator(host) as cluster:
            cluster.publish_state(registry, current)


async def _advance_until_signal(host: Host, worker: Worker) -> RunResult | None:
    result = None
    request = RunRequest(worker.id, worker.context, worker.rig, on_event=partial(_print_event, host))
    with trio.open_signal_receiver(signal.SIGTERM, signal.SIGINT, signal.SIGHUP) as signals:
        async with trio.open_nursery() as nursery:

            async def cancel_on_signal() -> None:
                await anext(signals)
                nursery.cancel_scope.cancel()

            nursery.start_soon(cancel_on_signal)
            result = await advance_run(host, request, "review", start_if_missing=True)
            nursery.cancel_scope.cancel()
    return result


def _print_event(host: Host, event: RunEvent) -> None:
    if event["event"] not in ("progress", "checkpoint"):
        with suppress(OSError):  # The tmux window has been closed.
            render_run_event(host.screen, event)


def _record_result(host: Host, registry: WorkerRegistry, worker: Worker, result: RunResult) -> None:
    error = result.get("error")
    if not error and result["phase"] in _IDLE_PHASES:
        registry.transition_worker(worker, STATE_WAITING, deaths=0)
    elif error and error.get("over_budget"):
        registry.transition_worker(worker, STATE_OVER_BUDGET, result["reason"], result["hint"])
    elif result["status"] != STATUS_NO_PROVIDER:
        registry.transition_worker(worker, STATE_FAILED, result["reason"], result["hint"])
    elif error and (resets_at := error.get("resets_at")):
        registry.transition_worker(worker, STATE_PARKED, result["reason"], result["hint"], until=resets_at)
    else:
        schedule_restart(host, registry, worker, result["reason"])


def _record_error(host: Host, registry: WorkerRegistry, worker: Worker, error: AbError) -> None:
    match error:
        case LeaseLostError():
            registry.transition_worker(worker, STATE_TAKEN, error.message, error.hint)
        case RunHaltedError():
            registry.transition_worker(worker, error.details["state"], error.message, error.hint)
        case SharedStoreUnavailableError():
            registry.transition_worker(worker, STATE_QUEUED, error.message, error.hint)
        case HeldError():
            registry.transition_worker(worker, STATE_FAILED, error.message, error.hint)
        case _:
            schedule_restart(host, registry, worker, error.message, error.hint)
