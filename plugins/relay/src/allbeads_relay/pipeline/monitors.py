"""Cancels a run's work when its bead is closed or blocked, or when its lease is lost."""

from collections.abc import Awaitable, Callable
from contextlib import suppress

import trio

from allbeads.errors import AbError
from allbeads_agents.api import STATUS_HUMAN_REQUIRED, CommandStoppedError
from allbeads_federation.api import get_bead
from allbeads_relay.runs.run import Run

_BEAD_POLL_INTERVAL = 2
_LEASE_POLL_INTERVAL = 0.1


def find_bead_stop_error(run: Run) -> CommandStoppedError | None:
    """Return an error if the user or a tracker has withdrawn the bead. An unreadable store is no reason to stop."""
    with suppress(AbError, OSError):
        bead = get_bead(run.host.derive(), run.id, rig=run.rig.full_name)
        if bead["status"] in ("closed", "blocked"):
            message = f"{run.id} was {bead['status']}, so its worker was stopped."
            hint = f"The work is kept. To continue, run `ab update {run.id} -s open -a ''` and resume."
            return CommandStoppedError(STATUS_HUMAN_REQUIRED, message, hint)
        if "needs-approval" in bead.get("labels", ()):
            message = f"{run.id} needs approval again, so its worker was stopped."
            hint = f"The work is kept. Read the bead, run `ab boss approve {run.id}` and resume."
            return CommandStoppedError(STATUS_HUMAN_REQUIRED, message, hint)
    return None


async def run_with_bead_monitor(run: Run, work: Callable[[], Awaitable[None]]) -> None:
    """Await `work`. Cancel it and raise as soon as `find_bead_stop_error` returns an error."""

    async def poll_bead() -> AbError | None:
        await trio.sleep(_BEAD_POLL_INTERVAL)
        return await trio.to_thread.run_sync(find_bead_stop_error, run, abandon_on_cancel=True)

    await _run_until_error(work, poll_bead)


async def run_with_lease_monitor[Result](run: Run, work: Callable[[], Awaitable[Result]]) -> Result:
    """Await `work`. Cancel it and raise as soon as the shared lease is lost or another machine halts the run."""
    renewer = run.lease_renewer
    if renewer is None:
        return await work()

    async def poll_lease() -> AbError | None:
        await trio.sleep(_LEASE_POLL_INTERVAL)
        return renewer.get_stop_error()

    if error := renewer.get_stop_error():
        raise error
    return await _run_until_error(work, poll_lease)


async def _run_until_error[Result](
    work: Callable[[], Awaitable[Result]], poll: Callable[[], Awaitable[AbError | None]]
) -> Result:
    errors: list[Exception] = []

    async def cancel_on_error() -> None:
        while not errors:
            if error := await poll():
                errors.append(error)
        nursery.cancel_scope.cancel()

    async with trio.open_nursery() as nursery:
        nursery.start_soon(cancel_on_error)
        try:
            result = await work()
        except Exception as error:  # raised below, where the nursery does not wrap it in a group
            errors.append(error)
        nursery.cancel_scope.cancel()
    if errors:
        raise errors[0]
    return result
