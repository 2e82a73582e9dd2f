"""The presence of agents. An agent needs no registration, and keeps its name, inbox and locks across restarts."""

import os

from allbeads_postmaster.caller_session import CallerSession
from allbeads_postmaster.limits import validate_text
from allbeads_postmaster.mail.delivery import build_agent_prefix, record_agent_activity
from allbeads_postmaster.storage.steps import OperationSteps, read_contexts, write_transaction
from allbeads_postmaster.storage.transactions import KeyValueTransaction, format_timestamp
lazy from allbeads_postmaster.records import AgentDetails, AgentPresence, StoredAgent

_PRESENCE_TIMEOUT = 180


def record_heartbeat(
    session: CallerSession,
    *,
    agent: str | None = None,
    status: str | None = None,
    program: str | None = None,
    model: str | None = None,
    task: str | None = None,
) -> OperationSteps[AgentPresence]:
    """Record that an agent is active, and update the details that are not None. A HEARTBEAT reaches no inbox."""
    principal, rig = session.authorize_agent(agent)
    details: AgentDetails = {}
    for field_name, value in (("program", program), ("model", model), ("task", task), ("status", status)):
        if value is not None:
            details[field_name] = validate_text(field_name, value)  # type: ignore[literal-required]

    def update_agent(transaction: KeyValueTransaction) -> AgentPresence:
        stored = record_agent_activity(transaction, principal.address, force_write=True, **details)
        presence = _build_presence(transaction, rig.context, stored)
        transaction.emit_event("heartbeat", agent=principal.address, status=presence["status"])
        return presence

    return (yield from write_transaction(rig.context, update_agent))


def list_agents(
    session: CallerSession, *, context: str | None = None, rig: str | None = None
) -> OperationSteps[list[AgentPresence]]:
    """Return every agent that was ever active, most recent first. Any call by an agent counts as activity."""
    rigs = session.fleet.select_rigs(context, rig)

    def read_agents(context_name: str, transaction: KeyValueTransaction) -> list[AgentPresence]:
        return [
            _build_presence(transaction, context_name, agent)
            for selected_rig in rigs
            if selected_rig.context == context_name
            for agent in transaction.scan(build_agent_prefix(selected_rig.name))
        ]

    agents = yield from read_contexts((selected_rig.context for selected_rig in rigs), read_agents)
    return sorted(agents, key=lambda agent: agent["last_seen_at"], reverse=True)


def generate_agent_name(program: str) -> str:
    """Return a name for an agent that chose none. It is random, so that equal settings give distinct agents."""
    stem = "".join(character for character in program.lower() if character.isascii() and character.isalnum())[:20]
    return f"{stem or 'agent'}-{os.urandom(4).hex()}"


def _build_presence(transaction: KeyValueTransaction, context: str, agent: StoredAgent) -> AgentPresence:
    name, _, rig_name = agent["address"].partition("@")
    return {
        "id": agent["id"],
        "address": agent["address"],
        "name": name,
        "rig": rig_name,
        "context": context,
        "program": agent.get("program", ""),
        "model": agent.get("model", ""),
        "task": agent.get("task", ""),
        "status": agent.get("status", ""),
        "first_seen_at": format_timestamp(agent["since"]),
        "last_seen_at": format_timestamp(agent["seen"]),
        "present": transaction.now - agent["seen"] < _PRESENCE_TIMEOUT,
    }
