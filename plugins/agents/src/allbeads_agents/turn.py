"""Runs one agent turn under the overseers and with its tools, with retries and failover between providers.

Nothing here depends on a relay run, so any plugin can use it.
"""

from collections.abc import Awaitable, Callable, Mapping, Sequence
from typing import NamedTuple

import trio

from allbeads.errors import unwrap_exception_group
from allbeads.hooks import Hooks
from allbeads.host import Host
from allbeads.protocols.agents import MAX_ATTEMPTS, Assignment, FailedTurn, Outcome, Provider, Role, Work
from allbeads.protocols.tools import AgentTool
from allbeads.records import AgentEvent, AgentReport
from allbeads_agents.selection import load_router
from allbeads_agents.worker.server import serve_worker
from allbeads_agents.workplace import SandboxedWorkplace
from allbeads_providers.api import record_provider_limit
lazy from allbeads_agents.worker.tools import ProposalHandler

type _OptionalProposalHandler = ProposalHandler | None
"""An alias, because a field's own annotation would import the MCP library when the class is created."""


class AgentTurn(NamedTuple):
    """What an agent is asked to do, and with what."""

    workplace: SandboxedWorkplace
    role: Role
    task_id: str
    """A bead's id, or another name for the unit of work that the per-bead budget applies to."""
    agent_address: str
    """The agent's mail address."""
    prompt: str
    timeout: float
    conversation: str | None = None
    """The id of a conversation to continue."""
    propose_bead: _OptionalProposalHandler = None
    """Creates a bead that the agent proposes. Without it, the agent has no such tool."""
    tools: Sequence[AgentTool] | None = None
    """The tools besides those that read beads. None means mail, locks and the plugins' tools for workers."""


class TurnObserver:
    """Receives the progress of a turn. Each method does nothing unless it is overridden."""

    def on_start(self, is_retry: bool) -> None:
        """Called before each attempt."""

    def on_event(self, event: AgentEvent) -> None:
        """Called for each event that the provider or an overseer emits."""

    def on_end(self, outcome: Outcome) -> None:
        """Called after each attempt."""


async def run_agent_turn(host: Host, provider: Provider, turn: AgentTurn, observer: TurnObserver) -> Outcome:
    """Run one provider's turn, with the retries that the router asks for, and return the last outcome."""
    context = turn.workplace.rig.context
    router = load_router(host)
    for attempt_count in range(1, MAX_ATTEMPTS + 1):
        observer.on_start(attempt_count > 1)
        outcome = await _run_attempt(host, provider, turn, observer.on_event)
        record_provider_limit(host, context, provider, outcome)
        observer.on_end(outcome)
        if outcome.failure is None:
            break
        failed_turn = FailedTurn(context, turn.role, turn.task_id, provider, outcome, attempt_count)
        if router.handle_failure(failed_turn) != "retry":
            break
        turn = turn._replace(conversation=outcome.conversation or turn.conversation)
    return outcome


async def run_with_failover(
    providers: Sequence[Provider], run_turn: Callable[[Provider], Awaitable[Outcome]], failure_reasons: dict[str, str]
) -> tuple[Provider, AgentReport] | None:
    """Return the first provider that reports, with its report. Each failure is added to `failure_reasons`."""
    for provider in providers:
        outcome = await run_turn(provider)
        if outcome.report is not None:
            return provider, outcome.report
        failure_reasons[provider.name] = describe_failure(outcome)
    return None


def describe_failure(outcome: Outcome) -> str:
    """Return the kind of a turn's failure, with its detail."""
    return f"{outcome.failure}: {outcome.detail}" if outcome.detail else str(outcome.failure)


def format_failure_reasons(failure_reasons: Mapping[str, str]) -> str:
    """Return a sentence of the form "PROVIDER: REASON." for each provider."""
    sentences = (f"{name}: {reason}" for name, reason in failure_reasons.items())
    return " ".join(sentence if sentence.endswith((".", "?")) else f"{sentence}." for sentence in sentences)


async def _run_attempt(host: Host, provider: Provider, turn: AgentTurn, emit: Callable[[AgentEvent], None]) -> Outcome:
    work = _wrap_in_overseers(host, provider)
    try:
        async with trio.open_nursery() as nursery:
            access = await nursery.start(serve_worker, host, turn.agent_address, turn.propose_bead, turn.tools)
            assignment = Assignment(
                workplace=turn.workplace.extend_access(access.env, access.readable, access.mcp_command[:1]),
                role=turn.role,
                bead=turn.task_id,
                prompt=turn.prompt,
                timeout=turn.timeout,
                conversation=turn.conversation,
                mcp=access.mcp_command,
                agent=turn.agent_address,
            )
            outcome = await work(assignment, emit, None)
            nursery.cancel_scope.cancel()
    except BaseExceptionGroup as group:
        raise unwrap_exception_group(group) from None
    return outcome


def _wrap_in_overseers(host: Host, provider: Provider) -> Work:
    """Raise PluginError if an overseer is broken, since the turn might otherwise run without a budget."""
    work: Work = provider.work
    overseers = host.plugins.collect_strict(Hooks.ab_overseers, host=host)
    for overseer in sorted(overseers, key=lambda overseer: overseer.order):
        work = overseer.wrap(provider, work)
    return work
