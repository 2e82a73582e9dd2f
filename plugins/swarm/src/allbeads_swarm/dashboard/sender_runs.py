"""Finds the run behind each sender in the Mail tab, and the actions that it offers."""

from collections.abc import Collection
from typing import Any, NamedTuple, cast

from textual.content import Content

from allbeads.host import Host
from allbeads.protocols.status import Sender, SenderRun, SenderRuns
from allbeads_swarm.brief.decision_groups import merge_decision_items
from allbeads_swarm.brief.model import BriefBead, Decision
from allbeads_swarm.brief.run_decisions import iter_run_decisions
from allbeads_swarm.brief.snapshot import SwarmSnapshot
from allbeads_swarm.dashboard.decision_actions import (
    render_decision_diff,
    render_decision_evidence,
    start_decision_action,
)
from allbeads_swarm.dashboard.worker_actions import ACTION_STATES, confirm_kill
from allbeads_swarm.operations.status import WorkerSelector
from allbeads_views.api import Pane


class SwarmSenderRun(NamedTuple):
    """Implements `SenderRun`."""

    bead: BriefBead
    worker_state: str | None
    decision: Decision | None
    pull_request_url: str | None

    @property
    def bead_uri(self) -> str:
        """The URI of the run's bead."""
        return self.bead["uri"]

    @property
    def decision_key(self) -> str | None:
        """The key of the decision that the run waits for."""
        return self.decision["key"] if self.decision else None

    @property
    def actions(self) -> set[str]:
        """Those of "change", "merge" and "kill" that apply now."""
        actions = {"change", "merge"}.intersection(self.decision["actions"] if self.decision else ())
        if self.worker_state in ACTION_STATES["kill"]:
            actions.add("kill")
        return actions

    def render_evidence(self) -> Content | None:
        """Render the evidence for the pending decision."""
        return render_decision_evidence(self.decision) if self.decision else None

    def render_diff(self, host: Host) -> Content | None:
        """Render the change that the pending decision is about."""
        return render_decision_diff(self.decision, host) if self.decision else None

    def start_action(self, pane: object, action: str) -> None:
        """Prompt for one of `actions` and run it."""
        mail_pane = cast("Pane[Any]", pane)
        if action == "kill":
            confirm_kill(mail_pane, WorkerSelector(self.bead["id"], self.bead["context"], self.bead["rig"]))
        elif self.decision:
            start_decision_action(mail_pane, self.decision, action)


def find_sender_runs(host: Host, senders: Collection[Sender]) -> SenderRuns:
    """Return the runs of those `senders` that are a run's agents."""
    snapshot = SwarmSnapshot(host, None, detect_merges=False)
    items = {(item.context, item.beads[0]["rig"], item.beads[0]["id"]): item for item in iter_run_decisions(snapshot)}
    sender_runs: dict[Sender, SenderRun] = {}
    for sender in senders:
        if (key := snapshot.find_sender_bead(sender.context, sender.address)) is None:
            continue
        worker = snapshot.workers.get(key)
        run = snapshot.idle_runs.get(key)
        delivery = str(run.state.delivery) if run else ""
        sender_runs[sender] = SwarmSenderRun(
            bead=snapshot.describe_bead(key, ""),
            worker_state=worker.state if worker else None,
            decision=merge_decision_items([items[key]]) if key in items else None,
            pull_request_url=delivery if delivery.startswith(("https://", "http://")) else None,
        )
    return SenderRuns(sender_runs, is_changing=snapshot.has_pending_decision)
