"""Keeps a bead's lease in step with its run, in a context that several machines share."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager

lazy import trio

from allbeads.errors import unwrap_exception_group
from allbeads_postmaster.api import LEASE_FREE, is_context_shared, mark_lease_landed, release_lease
from allbeads_relay.runs.lease_renewer import CHECKPOINTS_PER_TOKEN, LeaseRenewer
from allbeads_relay.runs.run import Run
from allbeads_relay.runs.shared_store import SharedStoreClient


@contextmanager
def hold_shared_lease(run: Run) -> Iterator[None]:
    """Hold and renew the bead's lease. Do nothing if the context is not shared, or the run and bead are finished.

    A run from before this machine took the bead over is ignored: its worktree is elsewhere, or has been superseded.
    """
    is_finished = run.bead["status"] == "closed" and run.state.is_complete
    if is_finished or not is_context_shared(run.host, run.rig.context):
        yield
        return
    with SharedStoreClient(run.host, run.rig.context) as shared_store:
        renewer = LeaseRenewer(shared_store, run.lease_name, run.bead, lambda: _build_lease_details(run))
        run.lease_renewer = renewer
        run.ignore_checkpoints_below(renewer.lease["first_token"] * CHECKPOINTS_PER_TOKEN)
        was_cancelled = False
        try:
            yield
        except BaseException as error:
            was_cancelled = isinstance(unwrap_exception_group(error), trio.Cancelled)  # as on a shutdown
            raise
        finally:
            renewer.stop_renewal(None if was_cancelled else _get_idle_lease_state(run, renewer))


def publish_run_end(run: Run) -> None:
    """Mark the bead's lease as landed, or release it if the run has not landed."""
    if not is_context_shared(run.host, run.rig.context):
        return
    with SharedStoreClient(run.host, run.rig.context) as shared_store:
        machine = shared_store.lease_holder.machine
        if run.state.landed_commit:
            shared_store.run_write_transaction(mark_lease_landed, run.lease_name, machine, run.state.landed_commit)
        else:
            shared_store.run_write_transaction(release_lease, run.lease_name, machine)


def _build_lease_details(run: Run) -> Mapping[str, str | None]:
    if not run.exists:
        return {}
    return {"phase": run.state.phase, "provider": run.state.provider or None, "branch": run.state.branch or None}


def _get_idle_lease_state(run: Run, renewer: LeaseRenewer) -> str:
    """Return the state in which to leave the lease when no process drives the run."""
    if run.state.awaits_merge:
        return "delivered"
    if (error := renewer.get_stop_error()) and "state" in error.details:
        return str(error.details["state"])
    if not run.exists or run.state.is_complete:
        is_landing_unpublished = run.state.landed_commit not in (None, renewer.lease["landed"])
        return "delivered" if renewer.lease["delivered"] or is_landing_unpublished else LEASE_FREE
    return "waiting" if run.state.awaits_user else "stopped"
