"""The entry point of the `github` delivery."""

from functools import partial

from allbeads.hooks import hookimpl
from allbeads.host import Host
from allbeads.model import Rig
from allbeads.protocols.gates import Delivery
from allbeads_github.repositories import find_repository, get_github_settings
lazy from allbeads_github.pulls.delivery import deliver_pull_request, merge_pull_request


@hookimpl
def ab_deliveries(host: Host, rig: Rig) -> list[Delivery]:
    """Return the delivery if `rig` is on GitHub and its context has pull requests enabled."""
    if not get_github_settings(host, rig.context).get("pull_requests"):
        return []
    repository = find_repository(host, rig)
    if not repository:
        return []
    deliver = partial(deliver_pull_request, host, repository)
    return [Delivery("github", deliver, partial(merge_pull_request, host, repository))]
