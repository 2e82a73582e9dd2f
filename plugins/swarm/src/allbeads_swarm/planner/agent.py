"""Runs the planning agent, with failover until a provider returns a valid plan or a question."""

import os
from collections.abc import Sequence
from tempfile import TemporaryDirectory
from typing import NamedTuple

from allbeads.errors import UsageError
from allbeads.files import private_folder
from allbeads.host import Host
from allbeads.protocols.agents import Outcome, Provider
from allbeads.protocols.sandboxes import Walls
from allbeads.records import AgentReport
from allbeads_agents.api import (
    STATUS_HUMAN_REQUIRED,
    STATUS_NO_PROVIDER,
    AgentTurn,
    CommandStoppedError,
    TurnObserver,
    create_workplace,
    format_failure_reasons,
    load_configured_sandbox,
    run_agent_turn,
    run_with_failover,
    select_usable_providers,
)
from allbeads_boss.api import BossTeam, PlanChild, validate_plan_children
from allbeads_federation.api import BeadDetail
from allbeads_gates.api import find_private_data, redact_secrets
from allbeads_swarm.database import ensure_swarm_directory
from allbeads_swarm.planner.prompt import PlanHistory, build_planner_prompt

_TURN_TIMEOUT = 1800
_ATTEMPTS_PER_PROVIDER = 2


class PlannerReply(NamedTuple):
    """The planning agent's result."""

    provider_name: str
    summary: str
    children: list[PlanChild] | None
    """None if `summary` is a question for the user."""


async def request_plan(
    host: Host, team: BossTeam, epic: BeadDetail, history: PlanHistory, provider_names: Sequence[str]
) -> PlannerReply:
    """Ask the providers in turn. An invalid plan is returned to its provider once, with the cause.

    Raises:
        CommandStoppedError: No provider returned a valid plan or a question.
    """
    boss_rig = team.boss.rig
    sandbox = load_configured_sandbox(host)

    async def run_turn(provider: Provider, rejection: str) -> Outcome:
        with TemporaryDirectory(dir=ensure_swarm_directory(host, "planning"), ignore_cleanup_errors=True) as directory:
            empty_directory = private_folder(os.path.join(directory, "empty"))
            walls = Walls(os.path.join(directory, "home"), [], [empty_directory], [], [])
            workplace = create_workplace(host, boss_rig, sandbox, empty_directory, walls)
            prompt = build_planner_prompt(host, team, epic, history, rejection)
            address = f"planner@{boss_rig.name}"
            turn = AgentTurn(workplace, "planner", epic["id"], address, prompt, _TURN_TIMEOUT, tools=())
            return await run_agent_turn(host, provider, turn, TurnObserver())

    async def run_until_valid(provider: Provider) -> Outcome:
        host.screen.note(f"{provider.name} is planning {epic['id']}.")
        rejection = ""
        for _ in range(_ATTEMPTS_PER_PROVIDER):
            outcome = await run_turn(provider, rejection)
            if outcome.report is None:
                return outcome
            try:
                _parse_children(host, team, outcome.report)
            except UsageError as error:
                rejection = redact_secrets(host, error.message)
            else:
                return outcome
        return Outcome(None, "bad-report", rejection)

    providers, reasons = select_usable_providers(
        host, boss_rig.context, provider_names, role="planner", task=epic["id"]
    )
    result = await run_with_failover(providers, run_until_valid, reasons)
    if result is None:
        message = f"No provider gave a plan. {format_failure_reasons(reasons)}".strip()
        raise CommandStoppedError(STATUS_NO_PROVIDER, message, "Try again, or name another with --provider.")
    provider, report = result
    return PlannerReply(provider.name, report["summary"], _parse_children(host, team, report))


def _parse_children(host: Host, team: BossTeam, report: AgentReport) -> list[PlanChild] | None:
    """Return the plan's children, or None for a question. Raises `UsageError` if the plan cannot be filed."""
    if report["status"] == STATUS_HUMAN_REQUIRED:
        return None
    children = validate_plan_children(report, [member.rig.name for member in team.members])
    text = "\n".join(f"{child['title']}\n{child['description']}" for child in children)
    if findings := find_private_data(host, text):
        raise UsageError(f"The plan holds {findings[0]}.")
    return children
