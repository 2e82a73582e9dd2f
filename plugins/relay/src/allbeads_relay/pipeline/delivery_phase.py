"""The phase that runs the last gates and delivers the change. Only the user merges it."""

import trio

from allbeads.errors import AbError
from allbeads.hooks import Hooks
from allbeads.protocols.gates import Delivery, Handoff
from allbeads_agents.api import STATUS_HUMAN_REQUIRED, CommandStoppedError
from allbeads_federation.api import get_remote_name
from allbeads_relay.pipeline.corrections import request_user_action
from allbeads_relay.pipeline.implementation_phase import run_stage_gates
from allbeads_relay.pipeline.job import Job
from allbeads_relay.runs.state import PHASE_REVIEWING, StatePatch


async def run_delivery_phase(job: Job) -> None:
    """Run the delivery gates, deliver the change, and wait for the user to merge it."""
    if not await run_stage_gates(job, "delivery"):
        return
    run = job.run
    state = job.state
    tree = job.git.resolve_tree(state.tip_commit)
    if any(review["tree"] != tree for review in state.reviews):
        run.save_checkpoint("changed since the review", phase=PHASE_REVIEWING)
        return
    delivery = find_delivery(job)
    if run.lease_renewer:
        await trio.to_thread.run_sync(run.lease_renewer.record_delivery, abandon_on_cancel=True)
    location = None
    if delivery:
        try:
            location = await delivery.deliver(build_handoff(job))
        except AbError as error:
            message = f"The delivery failed. {error.message}"
            raise CommandStoppedError(STATUS_HUMAN_REQUIRED, message, f"{error.hint} Then resume.") from None
        text = f"Review and merge {location}."
    else:
        text = f"No delivery is configured. Merge the branch {state.branch} into {state.base_branch}"
        text += ", and push that." if get_remote_name(run.rig.path) else "."
    if manual_gates := job.policy.get_stage_gates("person"):
        text += " First check: " + "; ".join(f"{gate.name} ({gate.reason or 'by hand'})" for gate in manual_gates)
    # Others may now have the commit, so a revision is added on top of it instead of replacing it.
    patch: StatePatch = {"delivery": location, "parents": [state.tip_commit], "needs_manual_check": bool(manual_gates)}
    request_user_action(job, "merge", text, patch)


def find_delivery(job: Job) -> Delivery | None:
    """Return the first delivery that a plugin offers for the rig."""
    deliveries = job.host.plugins.collect(Hooks.ab_deliveries, host=job.host, rig=job.run.rig)
    return deliveries[0] if deliveries else None


def build_handoff(job: Job) -> Handoff:
    """Return the description of the change that a delivery receives."""
    state = job.state
    return Handoff(
        job.run.rig,
        job.run.bead,
        state.branch,
        state.base_branch,
        state.tip_commit,
        {"summary": state.summary, "gates": list(state.gates), "reviews": list(state.reviews)},
    )
