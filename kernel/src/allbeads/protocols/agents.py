"""Providers run coding agents, routers select a provider, overseers wrap each turn, and nudgers detect stuck agents."""

from collections.abc import AsyncIterable, Awaitable, Callable, Mapping, Sequence
from typing import Literal, NamedTuple, Protocol

from allbeads.protocols.sandboxes import Workplace
from allbeads.records import AgentEvent, AgentReport

Role = Literal["planner", "coder", "reviewer", "ask"]
"""The agent's function in a turn."""
Failure = Literal[
    "quota", "rate-limit", "auth", "service", "network", "timeout", "crash", "endless-output", "no-report", "bad-report"
]
"""The reason that a turn ended without a valid report."""


class Assignment(NamedTuple):
    """The input of one agent turn."""

    workplace: Workplace
    role: Role
    bead: str
    """The bead's id."""
    prompt: str
    """The full prompt, which requests the report as a JSON object on the last line of output."""
    timeout: float
    """The maximum duration of the turn, in seconds."""
    conversation: str | None = None
    """The id of an earlier conversation of the same provider to resume."""
    mcp: Sequence[str] = ()
    """The argv of a stdio MCP server, valid inside the workplace."""
    agent: str = ""
    """The agent's mail address."""
    idle_timeout: float | None = None
    """Seconds without an event after which an overseer intervenes.

    While the agent is busy, the provider must emit `alive` events at least ten times per interval.
    """


class Usage(NamedTuple):
    """The tokens and cost of a single call of `Provider.work`. None means unknown, not zero."""

    input_tokens: int | None = None
    output_tokens: int | None = None
    usd: float | None = None


class Outcome(NamedTuple):
    """The result of one agent turn."""

    report: AgentReport | None
    """The agent's report. It is None if and only if `failure` is set."""
    failure: Failure | None = None
    detail: str = ""
    """A description of the failure, for the user."""
    conversation: str | None = None
    """The id with which `Assignment.conversation` can resume this conversation."""
    usage: Usage = Usage()
    resets_at: float | None = None
    """The Unix time at which an exhausted quota or rate limit resets, if known."""


class Provider(Protocol):
    """Runs one kind of coding agent."""

    @property
    def name(self) -> str:
        """The name that the config and the project adapter use."""

    @property
    def vendor(self) -> str:
        """The maker of the model. Independent reviews require different vendors."""

    @property
    def is_strong(self) -> bool:
        """Whether the provider may review the risk classes that require strong reviewers."""

    def unusable(self, context: str) -> str | None:
        """Return why the provider cannot run in `context`, such as a missing program or login, or None if it can.

        This must not start an agent.
        """

    async def work(
        self, assignment: Assignment, emit: Callable[[AgentEvent], None], nudges: AsyncIterable[str] | None = None
    ) -> Outcome:
        """Run one turn to completion. Cancellation terminates the agent and all of its descendants.

        Each event has the keys `event` and `text`. The values of `event` are:

        - `conversation`, `text` and `error`.
        - `tool`: a tool call, optionally with an id in `call`. `uncounted` means that the `usage` event of the model
        call that requested it is still pending.
        - `result`: a tool's result. It repeats `call`, and has the tool's input in `given` and the flag `failed`.
        - `prompt`: an unterminated line of output.
        - `alive`: activity that produces no other event. `in_tool` is true if a tool causes it.
        - `usage`: one model call, with the fields of `Usage` and, if known, `model`, `cached_tokens` and
        `cache_write_tokens`. An event with `covers` ends a turn: its `usd` includes that many earlier events, but its
        token counts do not.

        Args:
            assignment: The prompt, the workplace and the limits.
            emit: Called with each event as it occurs.
            nudges: Messages to deliver to the agent during the turn.
        """


type Work = Callable[[Assignment, Callable[[AgentEvent], None], AsyncIterable[str] | None], Awaitable[Outcome]]
"""A function with the signature of `Provider.work`."""


class Overseer(NamedTuple):
    """Middleware around every agent turn. It may meter or nudge the turn, end it with a failure, or raise."""

    name: str
    order: int
    """An overseer wraps those with a lower value. Cost metering has 10, and nudging has 50."""
    wrap: Callable[[Provider, Work], Work]
    """Takes the provider and the inner function, and returns the function to call instead."""


class RouteRequest(NamedTuple):
    """The input of `Router.select_providers`."""

    context: str
    role: Role
    candidates: Sequence[Provider]
    """The providers that are installed, allowed by the context and usable, in the configured order."""
    task: str | None = None
    """The id of the bead or question. None for an availability check, which no turn follows."""
    previous_provider: str | None = None
    """The name of the coder that last worked on this task."""


class Route(NamedTuple):
    """The result of `Router.select_providers`."""

    provider_names: Sequence[str]
    """The candidates to try, in order. Any other name is ignored with a warning."""
    skip_reasons: Mapping[str, str] = frozendict()
    """For the user: why a candidate was left out, by its name."""


class FailedTurn(NamedTuple):
    """The input of `Router.handle_failure`."""

    context: str
    role: Role
    task: str
    provider: Provider
    outcome: Outcome
    attempt_count: int
    """How many consecutive attempts of this provider have failed, including this one."""


type FailureAction = Literal["retry", "hand-off"]

MAX_ATTEMPTS = 5
"""After this many failed attempts the next provider takes over, whatever the router returns."""


class Router(Protocol):
    """Both methods are called on the event loop, so they must not block."""

    def select_providers(self, request: RouteRequest) -> Route:
        """Order and filter `request.candidates`. It has no side effects, as availability checks also call it."""

    def handle_failure(self, failure: FailedTurn) -> FailureAction:
        """Return "retry" to resume the same provider, or "hand-off" to continue with the next one of the route."""


class RoutingPolicy(NamedTuple):
    """Middleware around the selection of providers."""

    name: str
    order: int
    """A policy wraps those with a lower value. The default policy has 10."""
    wrap: Callable[[Router], Router]
    """Takes the inner router. The result delegates to it to extend it, or ignores it to replace it."""


class PassThroughRouter:
    """The innermost router: it keeps the configured order and never retries."""

    def select_providers(self, request: RouteRequest) -> Route:
        """Return all candidates in their configured order."""
        return Route([provider.name for provider in request.candidates])

    def handle_failure(self, failure: FailedTurn) -> FailureAction:
        """Hand off to the next provider."""
        return "hand-off"


class Observation(NamedTuple):
    """The recent activity of an agent, as passed to a `Nudger`."""

    events: Sequence[AgentEvent]
    """The most recent events since the last nudge.

    Each event also has `at` (a time in seconds), `is_new` (no earlier event of the turn had the same content) and
    `repeating_since` (the `at` of the last new event). A `result` has `failed_before`, which is true if the same tool
    call failed earlier.
    """
    idle_seconds: float
    """Seconds since the agent or one of its tools last wrote output or used the CPU."""
    idle_timeout: float
    """The configured limit for `idle_seconds`."""


class Nudger(Protocol):
    """Detects one way in which an agent gets stuck. It is polled often, so it must not block or call a model."""

    @property
    def name(self) -> str:
        """The nudger's unique name."""

    @property
    def trouble(self) -> str:
        """A clause that completes "is stuck:" in a message to the user, such as "it has gone silent"."""

    def advise(self, seen: Observation) -> str | None:
        """Return the message to send to the agent, or None if the agent is not stuck."""

    def has_recovered(self, seen: Observation) -> bool:
        """Return whether the agent has made progress since this nudger's last message."""
