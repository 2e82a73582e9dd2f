"""Decisions that runs wait for: merges, plans, gates and questions. Runs started without the swarm are included."""

import shlex
from collections.abc import Iterator

from allbeads_federation.api import get_remote_name
from allbeads_postmaster.api import get_run_address
from allbeads_relay.api import PHASE_AWAITING_APPROVAL, PHASE_AWAITING_HUMAN, RunState, StoredRun
from allbeads_swarm.brief.model import DecisionItem, DecisionRun, Step
from allbeads_swarm.brief.snapshot import SwarmSnapshot
from allbeads_swarm.workers.model import FINISHED_STATES


def iter_run_decisions(snapshot: SwarmSnapshot) -> Iterator[DecisionItem]:
    """Yield an item for each idle run that waits for the user."""
    for run in snapshot.idle_runs.values():
        if run.state.phase == PHASE_AWAITING_APPROVAL:
            yield _build_item(snapshot, run, "plan", run.state.plan)
        elif run.state.phase == PHASE_AWAITING_HUMAN and (request := run.state.waiting):
            yield _build_item(snapshot, run, "gate" if request.kind == "gates" else request.kind, request.text)


def _build_item(snapshot: SwarmSnapshot, run: StoredRun, kind: str, text: str) -> DecisionItem:
    state = run.state
    key = (run.rig.context, run.rig.name, run.id)
    bead = snapshot.describe_bead(key, run.title)
    ref = bead["uri"]
    worker = snapshot.workers.get(key)
    has_worker = worker is not None and worker.state not in FINISHED_STATES
    answer_steps = [Step("swarm answer" if has_worker else "relay revise", ref)]
    cause = f"{run.rig.name}/{run.id} {state.revision} {state.head} {state.spec_hash}"
    evidence = [text]
    inspect_command = ""
    if kind == "merge":
        head = str(state.head)
        actions = {"merge": [Step("relay merge", ref).with_option("commit", head[:20])], "change": answer_steps}
        evidence = _list_verification_evidence(state)
        if state.delivery or state.needs_manual_check:
            evidence.append(text)
        inspect_command = shlex.join(["git", "-C", run.rig.path, "diff", f"{state.base_commit[:12]}..{head[:12]}"])
    elif kind in ("plan", "gate"):
        resume_step = Step("swarm resume" if has_worker else "relay resume", ref)
        actions = {"approve": [Step("relay approve", ref), resume_step], "change": answer_steps}
        if kind == "gate":
            evidence += _list_verification_evidence(state)
    else:
        actions = {"answer": answer_steps}
        if kind == "correction":
            actions["retry"] = [Step("relay resume", ref)]
        cause = f"{run.rig.name} {text}"  # The same question from several runs of a rig is one decision.
        inspect_command = shlex.join(["ab", "relay", "logs", ref])
    agents = [get_run_address(run.rig, run.id)]
    if state.provider:
        agents.append(state.provider)
    return DecisionItem(
        kind,
        run.rig.context,
        cause,
        run.title,
        evidence,
        actions,
        beads=[bead],
        runs=[_describe_run(run, manual_check=text if kind == "merge" and state.needs_manual_check else "")],
        agents=agents,
        inspect_command=inspect_command,
    )


def _describe_run(run: StoredRun, manual_check: str) -> DecisionRun:
    return DecisionRun(
        id=run.id,
        rig=run.rig.name,
        checkpoint=run.state.checkpoint_number,
        base=run.state.base_commit,
        commit=run.state.head,
        base_branch=run.state.base_branch,
        delivery=run.state.delivery,
        remote=get_remote_name(run.rig.path),
        first_check=manual_check,
    )


def _list_verification_evidence(state: RunState) -> list[str]:
    lines = [state.summary]
    if state.coder_vendors:
        lines.append(f"Written by {', then '.join(state.coder_vendors)}.")
    if passed_gates := [gate["name"] for gate in state.gates if gate["status"] == "passed"]:
        lines.append(f"Gates passed: {', '.join(passed_gates)}.")
    for review in state.reviews:
        lines.append(f"Review by {review['provider']}: {review['summary']}")
        for finding in review.get("findings", ()):
            lines.append(f"  {finding.get('severity', 'note')}: {finding.get('title', '')}")
    return lines
