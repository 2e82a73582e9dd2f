"""Asks questions concurrently, each on its own temporary branch.

A role there cannot see another's answer, change a file, escalate the question, or remember it afterwards.
"""

import os
from collections.abc import Callable, Sequence
from typing import NamedTuple

import trio

from allbeads.concurrency import run_trio
from allbeads.errors import AbError
from allbeads_ask.dispatch.operations import resolve_timeout
from allbeads_ask.dispatch.role_addresses import RoleRef, resolve_asker
from allbeads_ask.history.events import Event, read_events
from allbeads_ask.questions import Question
from allbeads_ask.responder.answer import Answer
from allbeads_ask.responder.turn import answer_question
from allbeads_ask.roles.loader import load_role
from allbeads_ask.roles.project import AskProject
from allbeads_ask.snapshots.store import create_temporary_branch, prevent_deletion
from allbeads_postmaster.api import CallerSession

_MAX_CONCURRENCY = 8


class IsolatedQuestion(NamedTuple):
    """A question for one role."""

    role_name: str
    text: str


class IsolatedReply(NamedTuple):
    """The result of an `IsolatedQuestion`."""

    question_id: str
    answer: Answer
    nested_events: list[Event]
    """The questions that the role asked other roles during its turn, and their answers."""


def ask_in_isolation(
    project: AskProject, questions: Sequence[IsolatedQuestion], timeout: float | None = None
) -> list[IsolatedReply]:
    """Return the replies in the order of `questions`. `timeout` applies to each provider."""
    sender = resolve_asker(CallerSession(project.host), project)
    provider_timeout = resolve_timeout(project.host, timeout)
    replies: dict[int, IsolatedReply] = {}

    async def collect_reply(index: int, limiter: trio.CapacityLimiter, advance_progress: Callable[[], None]) -> None:
        async with limiter:
            replies[index] = await _ask_on_branch(project, sender, questions[index], provider_timeout)
        advance_progress()

    async def collect_replies() -> None:
        limiter = trio.CapacityLimiter(_MAX_CONCURRENCY)
        with project.host.screen.progress("Asking", len(questions)) as advance_progress:
            async with trio.open_nursery() as nursery:
                for index in range(len(questions)):
                    nursery.start_soon(collect_reply, index, limiter, advance_progress)

    with prevent_deletion(project):
        run_trio(collect_replies)
    return [replies[index] for index in range(len(questions))]


async def _ask_on_branch(project: AskProject, sender: str, request: IsolatedQuestion, timeout: float) -> IsolatedReply:
    question_id = f"aside-{os.urandom(5).hex()}"
    with create_temporary_branch(project, question_id) as branch:
        question = Question(question_id, sender, RoleRef(branch, request.role_name).address, request.text, (sender,))
        try:
            answer = await answer_question(branch, load_role(branch, request.role_name), question, timeout=timeout)
        except AbError as error:
            answer = Answer(failure="unavailable", failure_detail=f"{error.message} {error.hint}".strip())
        return IsolatedReply(question_id, answer, list(read_events(branch, "question", "answer")))
