"""The status source with which the dashboard shows and fetches each rig's remote."""

from functools import partial

from allbeads.hooks import hookimpl
from allbeads.host import Host
from allbeads.protocols.status import RemoteSource, RemoteStatus, StatusSource
lazy from allbeads_boss.api import RemoteSyncState
lazy from allbeads_sheriff.manual_sync import sync_rigs


def get_remote_status(host: Host, rig_path: str) -> RemoteStatus:
    """Return when the rig's remote last responded, and why the last fetch failed if it did."""
    state = RemoteSyncState(host, rig_path)
    failure = state.get_backoff(publish=False)
    return RemoteStatus(state.values.get("contact"), f"{failure.message} {failure.hint}" if failure else None)


def fetch_all_rigs(host: Host) -> str:
    """Fetch every rig's store, warn about each failure, and return a summary."""
    results = sync_rigs(host, all_rigs=True, publish=False)
    for result in results:
        if error := result["error"]:
            rig_name = f"{result['context']}/{result['rig']}"
            host.screen.warn(f"{rig_name} was not refreshed. {error['message']} {error['hint']}")
    if all(result["skipped"] for result in results):
        return "No rig has a remote to ask."
    fetched = [result for result in results if not (result["skipped"] or result["error"])]
    changed_rigs = ", ".join(result["rig"] for result in fetched if result["taken"])
    rig_count = "1 rig" if len(fetched) == 1 else f"{len(fetched)} rigs"
    return f"Refreshed {rig_count}. " + (f"New in: {changed_rigs}." if changed_rigs else "Nothing was new.")


@hookimpl
def ab_status_sources(host: Host) -> list[StatusSource]:
    """Return the source of each rig's remote status."""
    return [RemoteSource("sheriff", partial(get_remote_status, host), partial(fetch_all_rigs, host))]
