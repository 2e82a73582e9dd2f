"""Runs the gates. The supervisor checks every change itself, whatever the agent reports."""

import json
import os
from collections.abc import Sequence

from allbeads.errors import PluginError
from allbeads.files import compute_short_hash
from allbeads.hooks import Hooks
from allbeads.protocols.gates import Gate, Submission, Verdict
from allbeads_agents.api import STATUS_MISCONFIGURED, CommandStoppedError
from allbeads_gates.api import run_gate_command
from allbeads_relay.git.changes import read_diff
from allbeads_relay.pipeline.job import Job
from allbeads_relay.project.adapter import GateEntry
from allbeads_relay.runs.state import GateResult

_EMPTY_CHANGE_RESULT: GateResult = {"name": "change", "status": "failed", "evidence": "No file was changed."}
_REQUIRED_GATES = ("scope", "protected-paths", "privacy", "attribution")
_RESULTS_FILE = "gates.json"
_MAX_STORED_RESULTS = 100


def require_working_guards(job: Job) -> None:
    """Raise if a gate or overseer plugin is broken or missing, so that no turn is paid for that cannot be accepted."""
    _, failures = _load_gates(job)
    if failures:
        message = f"The gate {failures[0]['name']} can't run, so no agent was started. {failures[0]['evidence']}"
        raise CommandStoppedError(STATUS_MISCONFIGURED, message, "Repair it, then run the command again.")
    try:
        job.host.plugins.collect_strict(Hooks.ab_overseers, host=job.host)
    except PluginError as error:
        raise CommandStoppedError(STATUS_MISCONFIGURED, error.message, error.hint) from None


async def run_plugin_gates(job: Job, head: str, summary: str) -> list[GateResult]:
    """Run every installed gate on the commit or tree `head`. A broken or missing gate cannot pass."""
    diff = read_diff(job.git, job.state.base_commit, head)
    submission = Submission(
        job.create_workplace("gates", writable=False),
        diff.paths,
        diff.added_lines,
        summary,
        job.policy.owned_paths,
        job.list_protected_paths(),
        job.project.adapter.guidance.no_attribution,
    )
    gates, results = _load_gates(job)
    for gate in gates:
        try:
            verdict = await gate.check(submission)
        except Exception as error:
            verdict = Verdict("cannot-run", f"{type(error).__name__}: {error}")
        results.append(_build_result(gate.name, verdict))
    unresolved_paths = [
        path
        for path in job.state.conflicts
        if any(line.startswith("<<<<<<< ") for _, line in diff.added_lines.get(path, ()))
    ]
    if unresolved_paths:
        verdict = Verdict("failed", f"Conflict markers remain in: {', '.join(unresolved_paths)}")
        results.append(_build_result("conflicts", verdict))
    if not diff.paths:
        results.append(_EMPTY_CHANGE_RESULT.copy())
    return results


async def run_command_gates(job: Job, gates: Sequence[GateEntry], tree: str | None) -> list[GateResult]:
    """Run the adapter's `gates` in the worktree, and move the files that they create out of it.

    `tree` is the worktree's content, or None before there is a change. With it, a failed gate is also run on the base.
    """
    results = []
    job.untracked_files.record_gates_baseline()
    try:
        for gate in gates:
            results.append(await _run_command_gate(job, gate, tree))
    finally:
        job.untracked_files.move_gate_output()
    return results


def is_empty_change(result: GateResult) -> bool:
    """Return whether `result` reports that the change has no files."""
    return result == _EMPTY_CHANGE_RESULT


def strip_evidence(results: Sequence[GateResult]) -> list[GateResult]:
    """Return `results` as they may be stored on a bead. A command's output stays on this machine."""
    copies = [result.copy() for result in results[:_MAX_STORED_RESULTS]]
    for result in copies:
        result.pop("evidence", None)
    return copies


def write_gate_results(job: Job, results: Sequence[GateResult]) -> str:
    """Save `results` with their output on this machine, and return the file's path."""
    return job.run.write_evidence(_RESULTS_FILE, json.dumps(results, indent=1))


def read_gate_results(job: Job) -> list[GateResult]:
    """Return what `write_gate_results` last saved."""
    results: list[GateResult] = json.loads(job.run.read_evidence(_RESULTS_FILE) or "[]")
    return results


def format_gate_names(results: Sequence[GateResult]) -> str:
    """Return the names in `results` as a comma-separated list, marking the gates that also fail on the base branch."""
    return ", ".join(
        f"{result['name']} (which also fails on the base branch)" if result.get("fails_on_base") else result["name"]
        for result in results
    )


def _load_gates(job: Job) -> tuple[list[Gate], list[GateResult]]:
    """Return the installed gates, and a `cannot-run` result for each one that is broken or missing."""
    gates, errors = job.host.plugins.call_all(Hooks.ab_gates, host=job.host)
    causes = [(entry.name, f"{error.message} {error.hint}") for entry, error in errors.items()]
    present_names = {gate.name for gate in gates} | {entry.name for entry in errors}
    causes += [(name, "No installed plugin provides it.") for name in _REQUIRED_GATES if name not in present_names]
    return gates, [_build_result(name, Verdict("cannot-run", cause)) for name, cause in causes]


async def _run_command_gate(job: Job, gate: GateEntry, tree: str | None) -> GateResult:
    if gate.human_only:
        is_approved = [tree, gate.name] in job.state.approved_gates
        return _build_result(gate.name, Verdict("passed" if is_approved else "needs-person", gate.reason))
    job.run.report_progress(f"running the gate {gate.name}")
    if gate.command is None:
        return _build_result(gate.name, Verdict("cannot-run", "It has no command, and is not marked humanOnly."))
    verdict = await run_gate_command(job.host, job.create_workplace("gates", writable=True), gate.command, gate.cwd)
    result = _build_result(gate.name, verdict)
    if verdict.status == "failed" and tree:
        result["fails_on_base"] = await _get_status_on_base(job, gate.command, gate) == "failed"
    return result


async def _get_status_on_base(job: Job, command: Sequence[str], gate: GateEntry) -> str:
    """Return the gate's status on the base commit, in a temporary worktree. The answer is cached."""
    cache_name = f"base-{compute_short_hash(repr((job.state.base_commit, command, gate.cwd)))}"
    if status := job.run.read_evidence(cache_name):
        return status
    job.run.report_progress(f"trying {gate.name} on the base branch")
    worktree = job.get_worktree_at(os.path.realpath(os.path.join(job.run.directory, "base")))
    worktree.remove()
    status = "unknown"
    try:
        worktree.create(job.state.base_commit, None)
        if await job.run_setup_command(worktree, "base") is None:
            workplace = job.create_workplace("base", writable=True, worktree=worktree)
            status = (await run_gate_command(job.host, workplace, command, gate.cwd)).status
    finally:
        worktree.remove()
    job.run.write_evidence(cache_name, status)
    return status


def _build_result(name: str, verdict: Verdict) -> GateResult:
    return {"name": name[:100], "status": verdict.status, "evidence": verdict.evidence}
