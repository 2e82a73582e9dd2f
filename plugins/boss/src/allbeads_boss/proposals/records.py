"""The stored form of an epic's plan and of the discussion about it."""

from typing import Final, Literal, NotRequired, ReadOnly, TypedDict

type PlanState = Literal["proposed", "filing", "approved", "denied"]

PLAN_PROPOSED: Final = "proposed"
PLAN_FILING: Final = "filing"
"""The state from a plan's approval until its last child is assigned to a rig."""
PLAN_APPROVED: Final = "approved"
PLAN_DENIED: Final = "denied"


class EpicKey(TypedDict):
    """The fields that identify an epic. Both a federated bead and a `PlanEpic` have them."""

    id: ReadOnly[str]
    rig: ReadOnly[str]
    context: ReadOnly[str]


class PlanEpic(EpicKey):
    """The epic that a plan or question belongs to."""

    title: str
    uri: str


class PlanChild(TypedDict):
    """A task that a plan proposes."""

    key: str
    rig: str
    title: str
    description: str
    after: list[str]
    """The keys of the children that block this one."""
    id: NotRequired[str]
    """The id of its bead, once the plan is approved."""


class PlanQuestion(TypedDict):
    """A question from the planning agent."""

    question: str
    answer: str | None


class PlanOrigin(TypedDict):
    """The epic and provider from which a plan or question came."""

    epic: PlanEpic
    basis: str
    """The result of `compute_epic_hash` at that time."""
    provider: str


class EpicPlan(PlanOrigin):
    """A proposal to split an epic into tasks."""

    id: str
    state: PlanState
    summary: str
    children: list[PlanChild]
    feedback: list[str]
    questions: list[PlanQuestion]
    problem: str
    """Why the last attempt to revise the plan failed, or ""."""


class QuestionOrigin(PlanOrigin):
    """The origin of a discussion's last question."""

    plan_state: PlanState | None
    """The state of the epic's plan when the question was asked. None if there was no plan."""


class PlanDiscussion(TypedDict):
    """The feedback and questions that no plan has incorporated yet."""

    since: str
    """Identifies the plan that the discussion follows."""
    feedback: list[str]
    questions: list[PlanQuestion]
    asked: NotRequired[QuestionOrigin]
    problem: NotRequired[str]


class OpenPlanQuestion(QuestionOrigin, PlanQuestion):
    """The planning agent's last question about an epic."""

    problem: str
    """Why the answer produced no plan, or ""."""
