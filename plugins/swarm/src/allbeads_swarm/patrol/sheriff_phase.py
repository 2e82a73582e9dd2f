"""The Sheriff phase that patrols the contexts in which `swarm.patrol` is enabled."""

from threading import Event
from typing import NamedTuple

import trio

from allbeads.errors import AbError
from allbeads.hooks import hookimpl
from allbeads.protocols.sheriff import Cycle, Phase
lazy from allbeads_swarm.patrol.loop import run_patrol
lazy from allbeads_swarm.patrol.options import PatrolOptions
lazy from allbeads_swarm.patrol.reporter import PatrolEvent

_MEMORY_KEY = "patrol"


class _BackgroundPatrol(NamedTuple):
    contexts: tuple[str, ...]
    stop_event: Event


async def ensure_patrol(cycle: Cycle) -> None:
    """Start a patrol that runs independently of the cycles, or stop it if the enabled contexts have changed.

    Without the daemon, the patrol runs one round.
    """
    contexts = tuple(
        name for name, context in cycle.host.contexts.items() if context.settings["swarm"]["patrol"] and context.rigs
    )
    patrol: _BackgroundPatrol | None = cycle.memory.get(_MEMORY_KEY)
    if patrol:
        if patrol.contexts != contexts:
            patrol.stop_event.set()
    elif contexts and not cycle.dry_run and not cycle.host.confined_to:
        patrol = cycle.memory[_MEMORY_KEY] = _BackgroundPatrol(contexts, Event())
        cycle.nursery.start_soon(_run_in_thread, cycle, patrol)


async def _run_in_thread(cycle: Cycle, patrol: _BackgroundPatrol) -> None:
    def report_change(event: PatrolEvent) -> None:
        if event.context:
            cycle.changed(event.context, event.rig, f"worker {event.event}", f"{event.id} {event.text}")

    options = PatrolOptions(patrol.contexts, by_sheriff=True, max_rounds=None if cycle.goes_on else 1)
    try:
        await trio.to_thread.run_sync(
            run_patrol, cycle.host, options, report_change, patrol.stop_event, abandon_on_cancel=True
        )
    except AbError as error:
        cycle.failed("", "", f"The patrol failed. {error.message}", error.hint)
    finally:
        patrol.stop_event.set()
        del cycle.memory[_MEMORY_KEY]


@hookimpl
def ab_sheriff_phases() -> list[Phase]:
    """Register the `patrol` phase."""
    return [Phase("patrol", 70, ensure_patrol)]
