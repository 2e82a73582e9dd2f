"""The phase in which the coder works and the gates check. A provider that takes over gets the same worktree."""

from functools import partial
from typing import override

from allbeads.protocols.agents import Outcome, Provider
from allbeads.records import AgentEvent, AgentReport
from allbeads_agents.api import STATUS_MISCONFIGURED, CommandStoppedError, run_with_failover
from allbeads_relay.pipeline import gate_runner
from allbeads_relay.pipeline.agent_turns import RunTurnObserver, build_no_provider_error, run_turn, select_providers
from allbeads_relay.pipeline.corrections import request_correction, request_user_action, sanitize_agent_text
from allbeads_relay.pipeline.discoveries import create_reported_beads
from allbeads_relay.pipeline.job import Job
from allbeads_relay.pipeline.prompts import build_prompt
from allbeads_relay.project.policy import GateStage
from allbeads_relay.runs.state import PHASE_REVIEWING, GateResult, StatePatch

_MAX_GATE_OUTPUT_LENGTH = 6000
_MAX_SUMMARY_BYTES = 4000
_SUMMARY_FILE = "summary.txt"


async def run_implementation_phase(job: Job) -> None:
    """Run the coder, or the gates once the coder has reported success."""
    if not job.state.is_coded:
        await _run_coder(job)
    elif await run_stage_gates(job, "implementation"):
        job.run.save_checkpoint("gates passed", phase=PHASE_REVIEWING, pending_correction=None, conflicts=[])


async def run_stage_gates(job: Job, stage: GateStage) -> bool:
    """Run the gates of `stage`. Return False if the run was returned to the coder or the user.

    Raises:
        CommandStoppedError: A gate cannot run.
    """
    summary = job.run.read_evidence(_SUMMARY_FILE) or job.state.summary
    patch, results = await _commit_and_check(job, stage, summary)
    evidence_path = gate_runner.write_gate_results(job, results)
    names = {result["name"] for result in results}
    earlier_results = (
        [] if stage == "implementation" else [gate for gate in job.state.gates if gate["name"] not in names]
    )
    patch["gates"] = earlier_results + gate_runner.strip_evidence(results)
    if broken := _filter_by_status(results, "cannot-run"):
        job.run.save_checkpoint("a gate cannot run", **patch)
        message = f"The gate {broken[0]['name']} can't run, so it has failed. {broken[0]['evidence'][-500:]}"
        hint = f"Repair it, then resume. All the output is in {evidence_path}."
        raise CommandStoppedError(STATUS_MISCONFIGURED, message, hint)
    if failed := _filter_by_status(results, "failed"):
        request_correction(job, "gates", _describe_failed_gates(failed), patch)
        return False
    if manual := _filter_by_status(results, "needs-person"):
        checks = "; ".join(f"{result['name']}: {result['evidence']}" for result in manual)
        request_user_action(job, "gates", f"Only a person can check: {checks}", patch, next_phase=job.state.phase)
        return False
    patch["summary"] = sanitize_agent_text(job, summary, _MAX_SUMMARY_BYTES)
    job.run.save_checkpoint(f"checked: {stage}", **patch)
    return True


async def _commit_and_check(job: Job, stage: GateStage, summary: str) -> tuple[StatePatch, list[GateResult]]:
    # Untracked files are left out, so that what a killed gate left behind cannot enter the commit.
    patch = job.commit_snapshot(include_untracked=False)
    results = await gate_runner.run_plugin_gates(job, patch["head"] or job.state.base_commit, summary)
    if any(result["status"] != "passed" for result in results):
        return patch, results
    public_summary = sanitize_agent_text(job, summary, _MAX_SUMMARY_BYTES)
    patch = job.commit_snapshot(public_summary, include_untracked=False)
    tree = job.git.resolve_tree(patch["head"] or job.state.base_commit)
    results += await gate_runner.run_command_gates(job, job.get_effective_policy().get_stage_gates(stage), tree)
    if job.worktree.stage_changes(include_untracked=False) != tree:  # a gate such as a formatter has edited files
        patch = job.commit_snapshot(public_summary, include_untracked=False)
        rechecked = await gate_runner.run_plugin_gates(job, patch["head"] or job.state.base_commit, summary)
        results += [result for result in rechecked if result["status"] != "passed"]
    return patch, results


def _filter_by_status(results: list[GateResult], status: str) -> list[GateResult]:
    return [result for result in results if result["status"] == status]


def _describe_failed_gates(failed: list[GateResult]) -> str:
    sentences = []
    other_gates = [result for result in failed if not gate_runner.is_empty_change(result)]
    if len(other_gates) < len(failed):
        sentences.append("The coder changed no file.")
    if other_gates:
        sentences.append(f"These gates failed: {gate_runner.format_gate_names(other_gates)}.")
    return " ".join(sentences)


class _CoderObserver(RunTurnObserver):
    """Also checkpoints the conversation id and a failed turn's work, so that the turn can be resumed."""

    @override
    def on_event(self, event: AgentEvent) -> None:
        super().on_event(event)
        if event["event"] == "conversation" and event["text"][:200] != self.job.state.conversation:
            self.job.run.save_checkpoint("conversation", conversation=event["text"][:200])

    @override
    def on_end(self, outcome: Outcome) -> None:
        super().on_end(outcome)
        if outcome.failure:
            label = f"{self.provider.name} failed: {outcome.failure}"
            self.job.run.save_checkpoint(label, **self.job.commit_snapshot())


async def _run_coder(job: Job) -> None:
    providers, reasons = select_providers(job, "coder")
    result = await run_with_failover(providers, partial(_run_coder_turn, job), reasons)
    if result is None:
        raise build_no_provider_error(job, "No provider could do the work.", reasons)
    _, report = result
    _apply_report(job, report)


async def _run_coder_turn(job: Job, provider: Provider) -> Outcome:
    state = job.state
    data: dict[str, object] = {"fix_this_first": _describe_correction(job)}
    if state.provider not in (None, provider.name) or (state.head and not state.pending_correction):
        data["already_begun"] = (
            f"The worktree holds unfinished work. See it with `git diff {state.base_commit}`, and finish it."
        )
    if state.provider != provider.name:
        vendors = list(dict.fromkeys([*state.coder_vendors, provider.vendor]))
        label = f"coder: {provider.name}"
        job.run.save_checkpoint(label, provider=provider.name, conversation=None, coder_vendors=vendors)
    job.untracked_files.record_coder_baseline()
    prompt = build_prompt(job, "coder", data)
    observer = _CoderObserver(job, provider, "coder")
    return await run_turn(job, provider, "coder", prompt, conversation=job.state.conversation, observer=observer)


def _describe_correction(job: Job) -> dict[str, object] | None:
    """Return the pending correction, with the output of the failed gates."""
    if job.state.pending_correction is None:
        return None
    data = dict(job.state.pending_correction)
    if any(gate["status"] == "failed" for gate in job.state.gates):
        if moved_paths := job.untracked_files.list_moved_coder_paths():
            data["removed_as_git_would_not_commit_them"] = moved_paths
        failed = _filter_by_status(gate_runner.read_gate_results(job), "failed")[:10]
        data["output"] = {result["name"]: result["evidence"][-_MAX_GATE_OUTPUT_LENGTH:] for result in failed}
    return data


def _apply_report(job: Job, report: AgentReport) -> None:
    patch = job.commit_snapshot()
    job.untracked_files.move_coder_output()
    job.run.write_evidence(_SUMMARY_FILE, str(report["summary"])[:20_000].replace(job.run.worktree, "."))
    create_reported_beads(job.run, report)
    if report["status"] == "success":
        patch["is_coded"] = True
        job.run.save_checkpoint("coded", **patch)
    elif report["status"] == "needs-fix":
        text = f"The coder says that it is not done: {sanitize_agent_text(job, report['summary'], 2000)}"
        request_correction(job, "gates", text, patch)
    else:
        request_user_action(job, "question", sanitize_agent_text(job, report["summary"], _MAX_SUMMARY_BYTES), patch)
