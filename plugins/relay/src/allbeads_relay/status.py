"""The use cases that inspect runs. They need no project adapter and start no agent."""

from contextlib import suppress

from allbeads.errors import AbError, NotFoundError
from allbeads.host import Host
from allbeads.model import Rig
from allbeads_agents.api import STATUS_SUCCESS
from allbeads_federation.api import Fleet
from allbeads_relay.runs.checkpoint_cache import StoredRun
from allbeads_relay.runs.repository import RunRepository
from allbeads_relay.runs.results import RunEvent, RunList, RunResult, build_no_run_error, describe_run
lazy from allbeads_federation.api import Graph, ask, get_key_and_liveness, load_bead_summaries
lazy from allbeads_relay.runs.shared_store import require_no_remote_run


def get_run_status(host: Host, ref: str, *, context: str | None = None, rig: str | None = None) -> RunResult:
    """Return one run. Fetch its base branch, and close the bead if the change has landed."""
    bead_rig, bead_id = resolve_bead_ref(host, ref, context, rig)
    repository = RunRepository(host, bead_rig)
    run = repository.find_run(bead_id) or repository.read_bead_run(bead_id)
    if run is None:
        require_no_remote_run(host, bead_rig, bead_id)
        raise build_no_run_error(bead_id)
    return _inspect_run(host, repository, run, fetch=True)


def list_runs(host: Host, *, context: str | None = None, rig: str | None = None) -> RunList:
    """Return every run that has not been cleaned up, without contacting a remote."""
    results: list[RunResult] = []
    for selected_rig in Fleet(host).select_rigs(context, rig):
        repository = RunRepository(host, selected_rig)
        results.extend(_inspect_run(host, repository, run, fetch=False) for run in repository.list_runs())
    return {"status": STATUS_SUCCESS, "runs": results}


def get_run_log(
    host: Host, ref: str, *, limit: int, context: str | None = None, rig: str | None = None
) -> list[RunEvent]:
    """Return the last `limit` events of a run, or all for 0. Raise NotFoundError if there are none."""
    bead_rig, bead_id = resolve_bead_ref(host, ref, context, rig)
    if events := RunRepository(host, bead_rig).read_events(bead_id, limit):
        return events
    raise NotFoundError(f"{bead_id} has no log on this machine.", f"`ab comments {bead_id}` has its checkpoints.")


def resolve_bead_ref(host: Host, ref: str, context: str | None, rig: str | None) -> tuple[Rig, str]:
    """Return the rig and id of the bead that `ref` names, using only the index."""

    def find_bead(graph: Graph) -> tuple[str, str, str]:
        key = graph.resolve_ref(ref)
        summary = load_bead_summaries(graph, [key])[key]
        return summary["context"], summary["rig"], summary["id"]

    context_name, rig_name, bead_id = ask(host, find_bead, context=context, rig=rig)
    return Fleet(host).resolve_rig(rig_name, context_name), bead_id


def _inspect_run(host: Host, repository: RunRepository, run: StoredRun, *, fetch: bool) -> RunResult:
    is_running = repository.is_active(run.id)
    run = repository.close_if_merged(run, fetch=fetch) or run
    result = describe_run(run, is_closed=not run.state.is_complete and _is_bead_closed(host, run))
    result["running"] = is_running
    return result


def _is_bead_closed(host: Host, run: StoredRun) -> bool:
    """An absent bead does not count as closed, since it may be absent only on the branch that is checked out."""
    with suppress(AbError):
        key, is_live = ask(host, lambda graph: get_key_and_liveness(graph, run.rig, run.id), rig=run.rig.full_name)
        return key is not None and not is_live
    return False
