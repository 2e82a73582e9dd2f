"""The tools for projects and agents, with Agent Mail's names and result shapes."""

from allbeads.errors import NotFoundError, suggest_spelling
from allbeads_postmaster.limits import validate_page_size
from allbeads_postmaster.mail.presence import generate_agent_name, list_agents, record_heartbeat
from allbeads_postmaster.mcp import locks
from allbeads_postmaster.mcp.caller import McpCaller, McpProject, compute_numeric_id
from allbeads_postmaster.mcp.mail import fetch_inbox
from allbeads_postmaster.mcp.names import load_display_names, save_name_spelling
from allbeads_postmaster.mcp.results import AgentProfile, ProjectInfo, ReservationResult, SessionStartResult
from allbeads_postmaster.mcp.tool import McpTool
from allbeads_postmaster.records import AgentPresence, StoredProject
from allbeads_postmaster.storage.steps import OperationSteps, write_transaction
from allbeads_postmaster.storage.transactions import KeyValueTransaction, format_timestamp


def ensure_project(caller: McpCaller, human_key: str) -> OperationSteps[ProjectInfo]:
    """Find the project (rig) of a directory."""
    project = caller.resolve_project(human_key)
    key = f"project/{project.rig.name.lower()}"

    def record_first_use(transaction: KeyValueTransaction) -> StoredProject:
        stored: StoredProject | None = transaction.get(key)
        if stored is None:
            stored = {"since": transaction.now}
            transaction.put(key, stored)
        return stored

    stored = yield from write_transaction(project.rig.context, record_first_use)
    created_at = format_timestamp(stored["since"])
    return {"id": project.id, "slug": project.rig.name, "human_key": project.directory, "created_at": created_at}


def register_agent(
    caller: McpCaller, project_key: str, program: str, model: str, name: str = "", task_description: str | None = None
) -> OperationSteps[AgentProfile]:
    """Say who you are. The same name gets its inbox and locks back; no name gets a new one."""
    project = caller.resolve_project(project_key)
    bound_agent = project.session.bound_agent
    default_name = bound_agent.name if bound_agent else generate_agent_name(program)
    address = project.authorize_agent(name or default_name)
    agent = yield from record_heartbeat(
        project.session, agent=address, program=program, model=model, task=task_description
    )
    if name:
        yield from save_name_spelling(project, address, name)
    profile = yield from _build_profile(project, agent)
    return {**profile, "registration_token": "not-needed"}


def whois(caller: McpCaller, project_key: str, agent_name: str) -> OperationSteps[AgentProfile]:
    """An agent's task, and when it was last active."""
    project = caller.resolve_project(project_key)
    principal = project.session.resolve_address(agent_name, project.rig)
    agents = yield from list_agents(project.session, rig=(principal.rig or project.rig).name)
    for agent in agents:
        if agent["address"] == principal.address:
            profile = yield from _build_profile(project, agent)
            return {**profile, "recent_commits": []}
    names = [agent["name"] for agent in agents]
    hint = suggest_spelling(principal.name, names) or f"Last seen there: {', '.join(names[:20]) or 'nobody'}."
    raise NotFoundError(f"No agent {principal.address} has been seen.", hint)


def macro_start_session(
    caller: McpCaller,
    human_key: str,
    program: str,
    model: str,
    agent_name: str = "",
    task_description: str | None = None,
    file_reservation_paths: list[str] | None = None,
    file_reservation_reason: str = "",
    file_reservation_ttl_seconds: float = 3600,
    inbox_limit: int = 10,
) -> OperationSteps[SessionStartResult]:
    """Register, reserve files and fetch the inbox, in one call."""
    validate_page_size(inbox_limit)  # before any lock is acquired
    project = yield from ensure_project(caller, human_key)
    agent = yield from register_agent(caller, human_key, program, model, agent_name, task_description)
    reservations: ReservationResult = {"granted": [], "conflicts": []}
    if file_reservation_paths:
        reservations = yield from locks.file_reservation_paths(
            caller,
            human_key,
            agent["name"],
            file_reservation_paths,
            file_reservation_ttl_seconds,
            reason=file_reservation_reason,
        )
    inbox = yield from fetch_inbox(caller, human_key, agent["name"], inbox_limit)
    return {"project": project, "agent": agent, "file_reservations": reservations, "inbox": inbox}


def _build_profile(project: McpProject, agent: AgentPresence) -> OperationSteps[AgentProfile]:
    address = agent["address"]
    display_names = yield from load_display_names(project, [address])
    return {
        "id": compute_numeric_id(address),
        "name": display_names[address],
        "address": address,
        "program": agent["program"],
        "model": agent["model"],
        "task_description": agent["task"],
        "inception_ts": agent["first_seen_at"],
        "last_active_ts": agent["last_seen_at"],
        "project_id": compute_numeric_id(f"{agent['context']}/{agent['rig']}"),
        "attachments_policy": "none",
    }


TOOLS = (McpTool(macro_start_session), McpTool(ensure_project), McpTool(register_agent), McpTool(whois, read_only=True))
