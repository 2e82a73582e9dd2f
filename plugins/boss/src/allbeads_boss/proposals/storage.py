"""Plan files. They are in the user's local state, so no Sheriff or worker can act on a plan before its approval."""

import json
import os
from collections.abc import Callable, Iterable
from contextlib import AbstractContextManager, suppress
from glob import escape, glob
from hashlib import sha256
from typing import cast
from urllib.parse import quote

from allbeads.errors import AbError
from allbeads.files import file_lock, get_stat_signature, is_file_locked, private_folder
from allbeads.host import Host
from allbeads.model import INACTIVE_STATUSES, PARENT_CHILD
from allbeads.state import Document, JsonFormat
from allbeads_boss.proposals.records import (
    PLAN_APPROVED,
    PLAN_FILING,
    PLAN_PROPOSED,
    EpicKey,
    EpicPlan,
    OpenPlanQuestion,
    PlanDiscussion,
)
lazy from allbeads_federation.api import BeadDetail, RelatedBead

_FORMAT = JsonFormat(1, damage_hint="Delete the file, and plan the epic again.")
_HASHED_FIELDS = ("title", "description", "design", "acceptance_criteria", "notes")
_DISCUSSION_SUFFIX = ".talk"


def lock_plan(host: Host, epic: EpicKey) -> AbstractContextManager[None]:
    """Return the lock that lets one process at a time create, approve or deny the epic's plan."""
    path = _get_plan_path(host, epic)
    private_folder(os.path.dirname(path))
    return file_lock(f"{path}.lock", timeout=5)


def is_plan_locked(host: Host, epic: EpicKey) -> bool:
    """Return whether a process holds `lock_plan` for the epic."""
    return is_file_locked(f"{_get_plan_path(host, epic)}.lock")


def read_plan(host: Host, epic: EpicKey) -> EpicPlan | None:
    """Return the epic's latest plan, or None if it has none."""
    return _FORMAT.read(_get_plan_path(host, epic), _parse_plan)


def save_plan(host: Host, plan: EpicPlan) -> EpicPlan:
    """Replace the plan of `plan`'s epic, and return `plan`."""
    _FORMAT.write(_get_plan_path(host, plan["epic"]), plan)
    return plan


def read_plan_discussion(host: Host, epic: EpicKey, plan: EpicPlan | None) -> PlanDiscussion:
    """Return the discussion since `plan`, the epic's latest. It is empty if the stored one followed another plan."""
    since = f"{plan['id']} {plan['state'] == PLAN_APPROVED}" if plan else " False"
    discussion = _FORMAT.read(_get_plan_path(host, epic) + _DISCUSSION_SUFFIX, _parse_discussion)
    if discussion and discussion.get("since") == since:
        return discussion
    return {"since": since, "feedback": [], "questions": []}


def save_plan_discussion(host: Host, epic: EpicKey, discussion: PlanDiscussion) -> None:
    """Replace the epic's discussion."""
    _FORMAT.write(_get_plan_path(host, epic) + _DISCUSSION_SUFFIX, discussion)


def get_last_plan_question(host: Host, epic: EpicKey) -> OpenPlanQuestion | None:
    """Return the agent's last question, answered or not, unless a plan was created, approved or denied after it."""
    plan = read_plan(host, epic)
    discussion = read_plan_discussion(host, epic, plan)
    origin = discussion.get("asked")
    if not origin or origin["plan_state"] != (plan["state"] if plan else None):
        return None
    return {**origin, **discussion["questions"][-1], "problem": discussion.get("problem", "")}


def is_question_current(question: OpenPlanQuestion, epic: BeadDetail) -> bool:
    """Return whether the epic is still active, and unchanged since the question was asked."""
    return epic["status"] not in INACTIVE_STATUSES and question["basis"] == compute_epic_hash(epic)


def list_open_plans(host: Host, context: str) -> list[EpicPlan]:
    """Return the context's plans that are proposed or only partly filed."""
    plans = _read_matching_files(host, context, "*.json", _parse_plan)
    return [plan for plan in plans if plan["state"] in (PLAN_PROPOSED, PLAN_FILING)]


def list_open_plan_questions(host: Host, context: str) -> list[OpenPlanQuestion]:
    """Return the result of `get_last_plan_question` for each of the context's epics that has one."""
    questions = []
    for discussion in _read_matching_files(host, context, f"*.json{_DISCUSSION_SUFFIX}", _parse_discussion):
        with suppress(AbError):  # `list_open_plans` warns about a damaged plan
            if "asked" in discussion and (question := get_last_plan_question(host, discussion["asked"]["epic"])):
                questions.append(question)
    return questions


def get_plans_signature(host: Host, contexts: Iterable[str]) -> list[int]:
    """Return a value that changes whenever a plan or question in `contexts` does."""
    return get_stat_signature(_get_plans_directory(host, context) for context in sorted(contexts))


def list_epic_children(epic: BeadDetail) -> list[RelatedBead]:
    """Return the epic's children in its own context."""
    return [
        dependent
        for dependent in epic["dependents"]
        if dependent.get("context") == epic["context"] and dependent["dependency_type"] == PARENT_CHILD
    ]


def compute_epic_hash(epic: BeadDetail) -> str:
    """Hash the epic's text and its children's ids. The children count because a teammate may plan the same epic."""
    texts = [epic.get(field) or "" for field in _HASHED_FIELDS]
    child_ids = sorted(child["id"] for child in list_epic_children(epic))
    return sha256(json.dumps([texts, child_ids]).encode()).hexdigest()


def get_stale_plan_reason(plan: EpicPlan, epic: BeadDetail) -> str:
    """Return why a proposed plan can no longer be approved, or "" if it can."""
    if plan["state"] != PLAN_PROPOSED:
        return ""
    if epic["status"] in INACTIVE_STATUSES:
        return f"{epic['id']} is closed."
    if plan["basis"] != compute_epic_hash(epic):
        return f"{epic['id']} or its children changed after the plan was made."
    return ""


def _read_matching_files[T](host: Host, context: str, pattern: str, parse: Callable[[Document], T]) -> list[T]:
    documents = []
    for path in sorted(glob(os.path.join(escape(_get_plans_directory(host, context)), pattern))):
        try:
            if document := _FORMAT.read(path, parse):
                documents.append(document)
        except AbError as error:
            host.screen.warn(f"{error.message} {error.hint}")
    return documents


def _parse_plan(document: Document) -> EpicPlan:
    del document["version"]
    return cast("EpicPlan", document)


def _parse_discussion(document: Document) -> PlanDiscussion:
    del document["version"]
    return cast("PlanDiscussion", document)


def _get_plans_directory(host: Host, context: str) -> str:
    return os.path.join(host.paths.state, "plans", context)


def _get_plan_path(host: Host, epic: EpicKey) -> str:
    file_name = quote(f"{epic['rig']}/{epic['id']}", safe="") + ".json"
    return os.path.join(_get_plans_directory(host, epic["context"]), file_name)
