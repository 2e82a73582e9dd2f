"""Holds a vote among roles, and records the winner as a decision."""

import os
from collections import Counter
from collections.abc import Sequence
from typing import Literal, NamedTuple, TypedDict

from allbeads.errors import UsageError
from allbeads_ask.dispatch.role_addresses import RoleRef, resolve_asker
from allbeads_ask.history.decisions import record_decision
from allbeads_ask.history.events import Ballot, BallotStatus, Event, append_event, get_date
from allbeads_ask.polls.isolated_questions import IsolatedQuestion, IsolatedReply, ask_in_isolation
from allbeads_ask.questions import MAX_QUESTION_BYTES
from allbeads_ask.roles.loader import load_role
from allbeads_ask.roles.project import AskProject
from allbeads_ask.roles.role import list_roles
from allbeads_ask.snapshots.store import prevent_deletion
from allbeads_postmaster.api import CallerSession, validate_text

_ABSTAIN = "abstain"
_DEFAULT_ARBITER = "architect"
_DEFAULT_OPTIONS = ("yes", "no")
_MAX_OPTIONS = 50
_MAX_OPTION_BYTES = 1000
_MAX_RATIONALE_LENGTH = 2000

type VoteStatus = Literal["decided", "undecided", "incomplete"]
"""A vote is "incomplete" if a role whose providers failed could have changed the result."""


class DecisionRef(TypedDict):
    """The id of a decision, and the portable path of its page."""

    id: str
    path: str


class VoteResult(TypedDict):
    """The result of `ask vote`."""

    id: str
    question: str
    options: list[str]
    tally: dict[str, int]
    winner: str | None
    status: VoteStatus
    rationale: str
    ballots: list[Ballot]
    arbitration: Ballot | None
    """The arbiter's ballot, after a tie."""
    decision: DecisionRef | None


class _Verdict(NamedTuple):
    status: VoteStatus
    explanation: str
    winner: str | None = None
    arbitration: Ballot | None = None


def hold_vote(
    project: AskProject,
    question: str,
    options: Sequence[str] = (),
    role_names: Sequence[str] = (),
    *,
    arbiter: str | None = None,
    timeout: float | None = None,
) -> VoteResult:
    """Have `role_names`, by default all roles, choose among `options`, by default yes and no.

    The role `arbiter` breaks a tie. It defaults to the architect, if there is one.
    """
    question = validate_text("question", question, MAX_QUESTION_BYTES).strip()
    options = _validate_options(options or _DEFAULT_OPTIONS)
    if not question:
        raise UsageError("The question is empty.", 'Write: ask vote "QUESTION"')
    existing_roles = list_roles(project)
    if not arbiter and _DEFAULT_ARBITER in existing_roles:
        arbiter = _DEFAULT_ARBITER
    # Every role is loaded before any money is spent. In a project without roles, the error suggests `ask init`.
    requested_names = role_names or existing_roles or [_DEFAULT_ARBITER]
    voters = list(dict.fromkeys(load_role(project, name).name for name in requested_names))
    arbiter = load_role(project, arbiter).name if arbiter else None
    with prevent_deletion(project):
        return _Vote(project, question, options, timeout).decide_question(voters, arbiter)


class _Vote:
    def __init__(self, project: AskProject, question: str, options: list[str], timeout: float | None) -> None:
        self._id = f"vote-{get_date().replace('-', '')}-{os.urandom(3).hex()}"
        self._project = project
        self._question = question
        self._options = options
        self._timeout = timeout
        self._asker = resolve_asker(CallerSession(project.host), project)

    def decide_question(self, voters: list[str], arbiter: str | None) -> VoteResult:
        ballots = self._collect_ballots(voters, self._options, "Several roles are voting on this, each alone.")
        tally = Counter(dict.fromkeys(self._options, 0))
        tally.update(ballot["option"] for ballot in ballots if ballot["option"])
        verdict = self._determine_verdict(ballots, tally, arbiter)
        counts = ", ".join(f"{option}: {count}" for option, count in tally.most_common())
        result = VoteResult(
            id=self._id,
            question=self._question,
            options=self._options,
            tally=dict(tally),
            winner=verdict.winner,
            status=verdict.status,
            rationale=f"{counts}. {verdict.explanation}".strip(),
            ballots=ballots,
            arbitration=verdict.arbitration,
            decision=None,
        )
        result["decision"] = self._record_result(result)
        return result

    def _determine_verdict(self, ballots: list[Ballot], tally: Counter[str], arbiter: str | None) -> _Verdict:
        highest_count, second_count = sorted(tally.values(), reverse=True)[:2]
        missing_statuses = [ballot["status"] for ballot in ballots if ballot["status"] in ("failed", "spoiled")]
        if missing_statuses and highest_count - second_count <= len(missing_statuses):
            status: VoteStatus = "incomplete" if "failed" in missing_statuses else "undecided"
            return _Verdict(status, "The missing votes could change the result.")
        if highest_count == 0:
            return _Verdict("undecided", "Every role abstained.")
        leaders = [option for option in self._options if tally[option] == highest_count]
        if len(leaders) == 1:
            return _Verdict("decided", "", winner=leaders[0])
        if arbiter is None:
            return _Verdict("undecided", "It is a tie, and `--arbiter` names nobody.")

        votes = "\n".join(map(_format_ballot, ballots))
        preface = f"The vote is tied, and you break the tie. The votes:\n{votes}"
        [arbitration] = self._collect_ballots([arbiter], leaders, preface)
        if arbitration["option"]:
            return _Verdict("decided", f"{arbiter} broke the tie.", arbitration["option"], arbitration)
        status = "incomplete" if arbitration["status"] == "failed" else "undecided"
        return _Verdict(status, f"{arbiter} did not break the tie.", arbitration=arbitration)

    def _collect_ballots(self, voters: Sequence[str], options: Sequence[str], preface: str) -> list[Ballot]:
        option_list = "\n".join(f"- {option}" for option in options)
        text = (
            f"{self._question}\n\n{preface}\n\nThe options:\n{option_list}\n\n"
            f'Make your answer exactly one option, or "{_ABSTAIN}", and give your reasons as the rationale.'
        )
        replies = ask_in_isolation(self._project, [IsolatedQuestion(voter, text) for voter in voters], self._timeout)
        ballots = []
        for voter, reply in zip(voters, replies, strict=True):
            self._log_reply(RoleRef(self._project, voter).address, reply)
            ballots.append(_parse_ballot(voter, reply, options))
        return ballots

    def _log_reply(self, voter_address: str, reply: IsolatedReply) -> None:
        """Copy a voter's exchange from its temporary branch to the project's event log."""
        question_event: Event = {
            "id": reply.question_id,
            "from": self._asker,
            "to": voter_address,
            "body": self._question,
            "vote": self._id,
        }
        append_event(self._project, "question", question_event)
        for event in reply.nested_events:
            append_event(self._project, event["type"], event)
        answer = reply.answer
        if not answer.failure:
            answer_event: Event = {
                "id": reply.question_id,
                "from": voter_address,
                "to": self._asker,
                "answer": answer.answer,
                "rationale": answer.rationale,
                "refs": list(answer.refs),
                "provider": answer.provider,
                "given": dict(answer.input_hashes),
            }
            append_event(self._project, "answer", answer_event)

    def _record_result(self, result: VoteResult) -> DecisionRef | None:
        """Log the vote, and record a decision if it has a winner."""
        all_ballots = list(result["ballots"])
        if result["arbitration"]:
            all_ballots.append(result["arbitration"])
        event = Event(
            id=self._id,
            question=self._question,
            options=self._options,
            tally=result["tally"],
            winner=result["winner"],
            status=result["status"],
            rationale=result["rationale"],
            ballots=result["ballots"],
            arbitration=result["arbitration"],
            by=self._asker,
            sources=[ballot["id"] for ballot in all_ballots],
        )
        append_event(self._project, "vote", event)
        if result["winner"] is None:
            return None
        rationale = "\n".join([result["rationale"], "", *map(_format_ballot, all_ballots)])
        decision = record_decision(
            self._project, self._question, result["winner"], by="vote", rationale=rationale, sources=[self._id]
        )
        return {"id": decision["id"], "path": decision["path"]}


def _parse_ballot(voter: str, reply: IsolatedReply, options: Sequence[str]) -> Ballot:
    """Count an answer only if it equals an option. An answer such as "yes, unless" spoils the ballot."""
    answer = reply.answer
    choice = _normalize_option(answer.answer)
    option_by_choice = {_normalize_option(option): option for option in options}
    status: BallotStatus
    if answer.failure:
        status, rationale = "failed", answer.failure_detail
    elif answer.cannot_answer or choice == _ABSTAIN:
        status, rationale = "abstained", answer.rationale or answer.answer
    elif choice in option_by_choice:
        status, rationale = "voted", answer.rationale
    else:
        status, rationale = "spoiled", f"Its answer is not one of the options: {answer.answer}"
    option = option_by_choice[choice] if status == "voted" else None
    return Ballot(role=voter, id=reply.question_id, status=status, option=option, rationale=rationale)


def _format_ballot(ballot: Ballot) -> str:
    rationale = " ".join(ballot["rationale"][:_MAX_RATIONALE_LENGTH].split())
    return f"- {ballot['role']}: {ballot['option'] or ballot['status']}. {rationale}".rstrip()


def _validate_options(raw_options: Sequence[str]) -> list[str]:
    options = [" ".join(validate_text("option", option, _MAX_OPTION_BYTES).split()) for option in raw_options]
    if not 2 <= len(options) <= _MAX_OPTIONS:
        raise UsageError(f"A vote needs from 2 to {_MAX_OPTIONS} options.", "Give each with its own `--option`.")
    distinct_choices = {_normalize_option(option) for option in options} - {"", _ABSTAIN}
    if len(distinct_choices) < len(options):
        raise UsageError("An option is empty, repeated, or `abstain`.", "Remove it. Any role may abstain.")
    return options


def _normalize_option(text: str) -> str:
    """Remove differences in case, whitespace, quotes, Markdown emphasis and final punctuation."""
    return " ".join(text.casefold().split()).strip("\"'`*\u201c\u201d ").rstrip(".!\"'`*")
