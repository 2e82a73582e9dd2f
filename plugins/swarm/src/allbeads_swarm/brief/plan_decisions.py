"""Decisions about the plans for a Boss's epics and the planning agent's questions. Each epic has at most one."""

import shlex
from collections.abc import Iterator

from allbeads.errors import AbError, NotFoundError
from allbeads_boss.api import (
    PLAN_FILING,
    OpenPlanQuestion,
    PlanEpic,
    PlanOrigin,
    get_stale_plan_reason,
    is_plan_locked,
    is_question_current,
    list_open_plan_questions,
    list_open_plans,
)
from allbeads_federation.api import BeadDetail, get_bead
from allbeads_swarm.brief.model import BriefBead, DecisionItem, Step
from allbeads_swarm.brief.snapshot import SwarmSnapshot
from allbeads_swarm.planner.text import CheckedPlan, format_child_headings, list_plan_warnings
from allbeads_swarm.workers.model import BeadKey


def iter_plan_decisions(snapshot: SwarmSnapshot) -> Iterator[DecisionItem]:
    """Yield each epic's current question, or else its open plan."""
    host = snapshot.host
    plans = {_get_epic_key(plan): plan for context in snapshot.contexts for plan in list_open_plans(host, context)}
    questions = {
        _get_epic_key(question): question
        for context in snapshot.contexts
        for question in list_open_plan_questions(host, context)
    }
    origins: dict[BeadKey, PlanOrigin] = {**plans, **questions}
    for key, origin in origins.items():
        if (epic := _load_epic(snapshot, origin["epic"])) is None:
            continue
        bead = snapshot.describe_bead(key, epic["title"])
        plan: CheckedPlan | None = None
        if key in plans:
            plan = {**plans[key], "void": get_stale_plan_reason(plans[key], epic)}
        if key in questions and is_question_current(questions[key], epic):
            yield _build_question_item(questions[key], bead, plan)
        elif plan:
            yield _build_plan_item(plan, bead)


def _get_epic_key(origin: PlanOrigin) -> BeadKey:
    return origin["epic"]["context"], origin["epic"]["rig"], origin["epic"]["id"]


def _load_epic(snapshot: SwarmSnapshot, epic: PlanEpic) -> BeadDetail | None:
    """Return None if the epic is missing or unreadable, or if an agent is planning it now."""
    rig = snapshot.rigs.get((epic["context"], epic["rig"]))
    if rig is None:
        return None
    if is_plan_locked(snapshot.host, epic):
        snapshot.has_pending_decision = True
        return None
    try:
        return get_bead(snapshot.host, epic["id"], rig=rig.full_name)
    except NotFoundError:
        return None
    except AbError as error:
        snapshot.is_complete = False
        snapshot.host.screen.warn(f"The plan for {epic['id']} is left out. {error.message}")
        return None


def _build_question_item(question: OpenPlanQuestion, epic: BriefBead, plan: CheckedPlan | None) -> DecisionItem:
    evidence = [question["question"]]
    if question["answer"]:
        evidence += [f"Your answer brought no plan. {question['problem']}".strip(), f"You said: {question['answer']}"]
    actions = {"answer": [Step("boss revise", epic["uri"])]}
    if plan and not plan["void"]:  # Instead of answering, the user may still approve or deny the previous plan.
        plan_item = _build_plan_item({**plan, "problem": ""}, epic)
        evidence += ["The plan that you sent back:", *plan_item.evidence]
        actions |= {name: list(plan_item.actions[name]) for name in ("approve", "deny")}
    cause = repr([epic["id"], question["question"], question["answer"]])
    return DecisionItem(
        "question", epic["context"], cause, epic["title"], evidence, actions, [epic], agents=[question["provider"]]
    )


def _build_plan_item(plan: CheckedPlan, epic: BriefBead) -> DecisionItem:
    uri = epic["uri"]
    approve_step = Step("boss approve", uri).with_option("plan", plan["id"])
    actions = {"retry": [Step("boss plan", uri)]} if plan["void"] else {"approve": [approve_step]}
    if plan["state"] != PLAN_FILING:
        actions |= {"change": [Step("boss revise", uri)], "deny": [approve_step.with_option("deny")]}
    descriptions = [
        f"On {number}: {child['description']}"
        for number, child in enumerate(plan["children"], 1)
        if child["description"]
    ]
    return DecisionItem(
        "epic-plan",
        epic["context"],
        plan["id"] + plan["void"],
        epic["title"],
        [*list_plan_warnings(plan), *format_child_headings(plan), plan["summary"], *descriptions],
        actions,
        beads=[epic],
        agents=[plan["provider"]],
        inspect_command=shlex.join(["ab", "boss", "plan", uri, "--show"]),
    )
