"""The phase in which an agent writes a plan, which the user must approve for risky work."""

from allbeads_agents.api import STATUS_HUMAN_REQUIRED, CommandStoppedError, run_with_failover
from allbeads_relay.pipeline import gate_runner
from allbeads_relay.pipeline.agent_turns import build_no_provider_error, run_turn, select_providers
from allbeads_relay.pipeline.corrections import request_user_action, sanitize_agent_text
from allbeads_relay.pipeline.job import Job
from allbeads_relay.pipeline.prompts import build_prompt
from allbeads_relay.runs.checkpoints import PLAN_APPROVAL_KIND, PLAN_REVIEW_KIND, parse_relay_comments
from allbeads_relay.runs.state import PHASE_AWAITING_APPROVAL, PHASE_IMPLEMENTING, PHASE_PLANNING

_MAX_PLAN_BYTES = 12_000


async def run_plan_phase(job: Job) -> None:
    """Run the plan gates and then the planner."""
    gates = [gate for gate in job.policy.get_stage_gates("plan") if not gate.human_only]
    results = await gate_runner.run_command_gates(job, gates, None)
    if failed := [result for result in results if result["status"] != "passed"]:
        message = f"These gates fail before any work: {gate_runner.format_gate_names(failed)}."
        hint = f"Their output is in {gate_runner.write_gate_results(job, results)}."
        raise CommandStoppedError(STATUS_HUMAN_REQUIRED, message, hint)
    providers, reasons = select_providers(job, "planner")
    prompt = build_prompt(job, "planner", {"feedback": job.state.pending_correction})
    reported = await run_with_failover(providers, lambda provider: run_turn(job, provider, "planner", prompt), reasons)
    if reported is None:
        raise build_no_provider_error(job, "No provider could make the plan.", reasons)
    provider, report = reported
    text = sanitize_agent_text(job, report["summary"], _MAX_PLAN_BYTES)
    if report["status"] != "success":
        request_user_action(job, "question", text, {}, next_phase=PHASE_PLANNING)
        return
    job.run.add_comment(
        PLAN_REVIEW_KIND,
        specHash=job.policy.spec_hash,
        provider=provider.name,
        gates=gate_runner.strip_evidence(results),
    )
    phase = PHASE_AWAITING_APPROVAL if needs_plan_approval(job) else PHASE_IMPLEMENTING
    job.run.save_checkpoint("planned", phase=phase, plan=text, pending_correction=None)


def needs_plan_approval(job: Job) -> bool:
    """Return whether an approval is required and missing. An approval covers one version of the bead's text."""
    is_required = job.policy.needs_approval or any(gate.human_only for gate in job.policy.get_stage_gates("plan"))
    approvals = parse_relay_comments(job.run.bead.get("comments") or (), PLAN_APPROVAL_KIND)
    return is_required and not any(approval.get("specHash") == job.policy.spec_hash for approval in approvals)
