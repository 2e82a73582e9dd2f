"""Decisions that were explicitly requested: lock steals, other requests by mail, and new scope."""

from collections.abc import Iterator

from allbeads.errors import AbError
from allbeads_federation.api import Graph, find_unapproved_beads, load_bead_records
from allbeads_postmaster.api import MailStorePool, StoredMessage, load_open_requests
from allbeads_swarm.brief.model import DecisionItem, Step
from allbeads_swarm.brief.snapshot import SwarmSnapshot

_MAX_DESCRIPTION_LENGTH = 4000


def iter_mail_decisions(snapshot: SwarmSnapshot) -> Iterator[DecisionItem]:
    """Yield an item for each open request to the user. A context whose mail is unreadable is skipped with a warning."""
    with MailStorePool(snapshot.host) as stores:
        for context in snapshot.contexts:
            try:
                requests = stores.read(context, load_open_requests)
            except AbError as error:
                snapshot.is_complete = False
                snapshot.host.screen.warn(f"The requests of {context} are left out. {error.message} {error.hint}")
                continue
            for request in requests:
                if not _is_scope_notice(request):
                    yield _build_request_item(snapshot, context, request)


def iter_scope_decisions(snapshot: SwarmSnapshot, graph: Graph) -> Iterator[DecisionItem]:
    """Yield an item for each bead that is labelled `needs-approval`."""
    origin_keys = find_unapproved_beads(graph)
    for key, record in zip(origin_keys, load_bead_records(graph, list(origin_keys)), strict=True):
        bead = snapshot.describe_bead((record["context"], record["rig"], record["id"]), record["title"])
        evidence = [str(record.get("description") or "")[:_MAX_DESCRIPTION_LENGTH]]
        if rig_names := [label.removeprefix("rig:") for label in record["labels"] if label.startswith("rig:")]:
            evidence.append(f"For {', '.join(rig_names)}.")
        evidence += [f"Raised from {graph.get_uri(origin_key)}." for origin_key in origin_keys[key]]
        approve_step = Step("boss approve", bead["uri"])
        yield DecisionItem(
            "scope",
            bead["context"],
            f"{bead['rig']}/{bead['id']}",
            bead["title"],
            evidence if any(evidence) else ["It is labelled needs-approval."],
            {"approve": [approve_step], "deny": [approve_step.with_option("deny")]},
            beads=[bead],
            # A rig's bead closes with the bead that was raised from it, so its dependents are blocked too.
            dependency_keys=origin_keys[key],
        )


def _is_scope_notice(request: StoredMessage) -> bool:
    """Return whether this is the Sheriff's mail about new scope, which only duplicates the bead's label."""
    return request["from"].startswith("sheriff@") and request["thread"].startswith("scope:")


def _build_request_item(snapshot: SwarmSnapshot, context: str, request: StoredMessage) -> DecisionItem:
    ref = f"{context}/{request['id']}"
    sender = request["from"]
    evidence = [request["body"]]
    actions = {"approve": [Step("mail approve", ref)], "deny": [Step("mail deny", ref)]}
    if "steal" in request:
        kind, cause = "lock-steal", ref
    else:
        kind, cause = "request", repr((sender, request["subject"], request["body"]))
        evidence.append(f"Asked by {sender}.")
        actions = {"answer": [Step("mail answer", ref)], **actions}
    key = snapshot.find_sender_bead(context, sender)
    worker = snapshot.workers.get(key) if key else None
    beads = [snapshot.describe_bead(worker.key, worker.title)] if worker else []
    return DecisionItem(kind, context, cause, request["subject"], evidence, actions, beads, agents=[sender])
