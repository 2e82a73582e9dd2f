"""Asks a snapshot's recorded questions again, and compares the answers."""

from collections.abc import Iterator
from typing import Literal, NamedTuple, TypedDict

from allbeads_ask.history.provenance import History
from allbeads_ask.polls.isolated_questions import IsolatedQuestion, ask_in_isolation
from allbeads_ask.responder.answer import Answer
from allbeads_ask.roles.project import AskProject
from allbeads_ask.roles.role import HUMAN, find_role_directory, list_roles
from allbeads_ask.snapshots.store import open_snapshot


class ReplayedQuestion(TypedDict):
    """A recorded question, with its old answer (`then`) and its new one (`now`)."""

    id: str
    role: str
    question: str
    then: str
    result: Literal["not asked", "unanswered", "same", "different"]
    now: str | None
    rationale: str
    reason: str
    """Why the question is unanswered."""
    changed_inputs: list[str]


class ReplayResult(TypedDict):
    """The result of `ask snapshot replay`."""

    name: str
    on: str | None
    questions: list[ReplayedQuestion]
    left_out: int
    """The number of older questions beyond the limit."""


class _RecordedAnswer(NamedTuple):
    question_id: str
    role_name: str
    question: str
    answer: str
    input_hashes: dict[str, str]


def replay_snapshot(
    project: AskProject,
    name: str,
    *,
    on: str | None = None,
    role_name: str | None = None,
    limit: int = 20,
    dry_run: bool = False,
) -> ReplayResult:
    """Replay the last `limit` answered questions of the snapshot `name`, or all of them if `limit` is 0.

    Args:
        on: The snapshot or branch whose roles answer. The default is the current roles.
        role_name: Replay only this role's questions.
        dry_run: List the questions without asking them.
    """
    source = open_snapshot(project, name)
    target = open_snapshot(project, on) if on else project
    records = list(_read_recorded_answers(source))
    if role_name:
        find_role_directory(source, role_name)
        records = [record for record in records if record.role_name == role_name.lower()]
    selected = records[-limit:]
    if dry_run:
        questions = [_build_entry(record) for record in selected]
    else:
        replies = ask_in_isolation(target, [IsolatedQuestion(record.role_name, record.question) for record in selected])
        questions = [_compare_answers(record, reply.answer) for record, reply in zip(selected, replies, strict=True)]
    return {"name": name, "on": on, "questions": questions, "left_out": len(records) - len(selected)}


def _read_recorded_answers(snapshot: AskProject) -> Iterator[_RecordedAnswer]:
    """Yield the answered questions, except ballots, nested questions and those that the user answered."""
    history = History(snapshot)
    role_names = list_roles(snapshot)
    for question_id, question in history.questions.items():
        answer = history.results.get(question_id)
        if not answer or question.get("parent") or question.get("vote"):
            continue
        name = answer["from"].partition("@")[0]
        if name == HUMAN:
            continue
        if name not in role_names:
            name = name.rsplit(".", 1)[0]  # an address on a branch ends in the branch key
        yield _RecordedAnswer(question_id, name, question["body"], answer["answer"], answer.get("given", {}))


def _build_entry(record: _RecordedAnswer) -> ReplayedQuestion:
    return ReplayedQuestion(
        id=record.question_id,
        role=record.role_name,
        question=record.question,
        then=record.answer,
        result="not asked",
        now=None,
        rationale="",
        reason="",
        changed_inputs=[],
    )


def _compare_answers(record: _RecordedAnswer, answer: Answer) -> ReplayedQuestion:
    entry = _build_entry(record)
    if answer.failure:
        return entry | {"result": "unanswered", "reason": answer.failure_detail}
    is_same = not answer.cannot_answer and _split_words(answer.answer) == _split_words(record.answer)
    old_hashes, new_hashes = record.input_hashes, answer.input_hashes
    changed_inputs = [path for path in {*old_hashes, *new_hashes} if old_hashes.get(path) != new_hashes.get(path)]
    return entry | {
        "result": "same" if is_same else "different",
        "now": f"Can't answer: {answer.answer}" if answer.cannot_answer else answer.answer,
        "rationale": answer.rationale,
        "changed_inputs": sorted(changed_inputs),
    }


def _split_words(text: str) -> list[str]:
    return text.casefold().strip().rstrip(".").split()
