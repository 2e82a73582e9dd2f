"""Proposes and revises the plan for an epic of the Boss."""

import os
from collections.abc import Sequence
from functools import partial

from allbeads.concurrency import run_trio
from allbeads.errors import AbError, NotFoundError, UsageError
from allbeads.host import Host
from allbeads.model import INACTIVE_STATUSES
from allbeads_agents.api import STATUS_HUMAN_REQUIRED, CommandStoppedError, get_rig_provider_names, truncate_text
from allbeads_boss.api import (
    PLAN_APPROVED,
    PLAN_FILING,
    PLAN_PROPOSED,
    BossTeam,
    EpicPlan,
    PlanDiscussion,
    PlanOrigin,
    compute_epic_hash,
    get_last_plan_question,
    get_stale_plan_reason,
    is_awaiting_approval,
    is_question_current,
    lock_plan,
    read_plan,
    read_plan_discussion,
    read_team,
    save_plan,
    save_plan_discussion,
)
from allbeads_federation.api import BeadDetail, get_bead
from allbeads_gates.api import redact_secrets
from allbeads_postmaster.api import CallerSession
from allbeads_swarm.planner.agent import request_plan
from allbeads_swarm.planner.prompt import PlanHistory
from allbeads_swarm.planner.text import CheckedPlan

_MAX_TEXT_LENGTH = 4000


def get_plan(host: Host, epic: BeadDetail) -> CheckedPlan:
    """Return the epic's plan.

    Raises:
        CommandStoppedError: The planning agent's question is unanswered.
        NotFoundError: The epic has no plan.
    """
    _require_no_open_question(host, epic)
    plan = read_plan(host, epic)
    if plan is None:
        raise NotFoundError(f"{epic['uri']} has no plan.", f"`ab boss plan {epic['uri']}` makes one.")
    return {**plan, "void": get_stale_plan_reason(plan, epic)}


def propose_plan(
    host: Host, epic: BeadDetail, feedback: str | None = None, provider_names: Sequence[str] = ()
) -> CheckedPlan:
    """Have an agent plan the epic. Without `feedback`, a current plan or question is reused, and no agent runs."""
    CallerSession(host).require_human("have an epic planned")
    if feedback is not None and not 0 < len(feedback.strip()) <= _MAX_TEXT_LENGTH:
        raise UsageError(f"The text must have 1 to {_MAX_TEXT_LENGTH} characters.", "Say briefly what should change.")
    team = _read_team_for_epic(host, epic)
    with lock_plan(host, epic):
        if not feedback:
            _require_no_open_question(host, epic)
        plan = read_plan(host, epic)
        if feedback and plan and plan["state"] == PLAN_FILING:
            raise AbError("Its approved plan is only partly filed.", f"Run `ab boss approve {epic['uri']}` first.")
        if feedback or plan is None or not _is_reusable(plan, epic):
            provider_names = provider_names or get_rig_provider_names(host, team.boss.rig)
            _replace_plan(host, team, epic, plan, feedback, provider_names)
    return get_plan(host, get_bead(host, epic["uri"]))


def _is_reusable(plan: EpicPlan, epic: BeadDetail) -> bool:
    return plan["state"] in (PLAN_PROPOSED, PLAN_FILING, PLAN_APPROVED) and not get_stale_plan_reason(plan, epic)


def _require_no_open_question(host: Host, epic: BeadDetail) -> None:
    question = get_last_plan_question(host, epic)
    if question and not question["answer"] and is_question_current(question, epic):
        raise _build_question_error(question["provider"], question["question"], epic)


def _build_question_error(provider_name: str, question: str, epic: BeadDetail) -> CommandStoppedError:
    hint = f'Answer with `ab boss revise {epic["uri"]} "TEXT"`.'
    return CommandStoppedError(STATUS_HUMAN_REQUIRED, f"{provider_name} asks: {question}", hint)


def _read_team_for_epic(host: Host, epic: BeadDetail) -> BossTeam:
    """Return the team of the epic's Boss. Raises `UsageError` if the bead cannot be planned."""
    context = host.context(epic["context"])
    uri = epic["uri"]
    if not context.settings["boss"]:
        raise UsageError(f"The context `{context.name}` has no Boss.", "Make one with `ab boss init`.")
    team = read_team(host, context)
    if epic["rig"] != team.boss.rig.name or epic["issue_type"] != "epic":
        hint = f"Make one with `ab create TITLE --rig {team.boss.rig.name} -t epic`."
        raise UsageError(f"{uri} is not an epic of the Boss.", hint)
    if epic["status"] in INACTIVE_STATUSES:
        raise UsageError(f"{uri} is closed.", f"Run `ab reopen {uri}` first.")
    if is_awaiting_approval(epic):
        raise UsageError(f"{uri} itself waits for approval.", f"Read it, and run `ab boss approve {uri}`.")
    if not team.members:
        raise UsageError("The Boss has no rig to plan for.", "List the rigs in manifests/default.xml.")
    return team


def _replace_plan(
    host: Host,
    team: BossTeam,
    epic: BeadDetail,
    previous_plan: EpicPlan | None,
    feedback: str | None,
    provider_names: Sequence[str],
) -> None:
    """Run the agent, and save its plan, its question or the failure."""
    discussion = read_plan_discussion(host, epic, previous_plan)
    discussion["problem"] = ""
    if feedback:
        discussion["feedback"] = [*(text for text in discussion["feedback"] if text != feedback), feedback]
        if discussion["questions"]:
            discussion["questions"][-1]["answer"] = feedback
        save_plan_discussion(host, epic, discussion)
    history = _build_history(previous_plan, discussion)
    try:
        reply = run_trio(partial(request_plan, host, team, epic, history, provider_names))
    except AbError as error:
        # The dashboard does not wait for the agent, so the failure is saved for the brief.
        save_plan_discussion(host, epic, {**discussion, "problem": error.message})
        if previous_plan and previous_plan["state"] == PLAN_PROPOSED:
            save_plan(host, {**previous_plan, "problem": error.message})
        raise
    summary = truncate_text(redact_secrets(host, reply.summary), _MAX_TEXT_LENGTH)
    origin = PlanOrigin(
        epic={
            "id": epic["id"],
            "title": epic["title"],
            "rig": epic["rig"],
            "context": epic["context"],
            "uri": epic["uri"],
        },
        basis=compute_epic_hash(epic),
        provider=reply.provider_name,
    )
    if reply.children is None:
        discussion["questions"] = [question for question in discussion["questions"] if question["answer"]]
        discussion["questions"].append({"question": summary, "answer": None})
        discussion["asked"] = {**origin, "plan_state": previous_plan["state"] if previous_plan else None}
        save_plan_discussion(host, epic, discussion)
        raise _build_question_error(reply.provider_name, summary, epic)
    plan: EpicPlan = {
        "id": os.urandom(4).hex(),
        "state": PLAN_PROPOSED,
        **origin,
        "summary": summary,
        "children": reply.children,
        "feedback": history.feedback,
        "questions": history.questions,
        "problem": "",
    }
    save_plan(host, plan)


def _build_history(previous_plan: EpicPlan | None, discussion: PlanDiscussion) -> PlanHistory:
    # An approved plan is not revised: the agent sees its children as the epic's existing ones.
    if previous_plan is None or previous_plan["state"] == PLAN_APPROVED:
        return PlanHistory([], discussion["feedback"], discussion["questions"])
    return PlanHistory(
        previous_plan["children"],
        previous_plan["feedback"] + discussion["feedback"],
        previous_plan["questions"] + discussion["questions"],
    )
