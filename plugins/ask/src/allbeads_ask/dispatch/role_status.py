"""Read-only queries for the state of roles, their open questions and their events."""

import os
import time
from collections import deque
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from typing import Literal, TypedDict

from allbeads_ask.dispatch import processes, queue, turns
from allbeads_ask.dispatch.operations import build_result
from allbeads_ask.dispatch.role_addresses import RoleRef, get_installation_id
from allbeads_ask.history.events import Event, parse_event, read_events
from allbeads_ask.questions import ACTIVE_STATUSES, QuestionResult
from allbeads_ask.roles.project import AskProject
from allbeads_ask.roles.role import find_role_directory, list_roles
from allbeads_postmaster.api import KeyValueTransaction, MailStorePool

_FOLLOW_INTERVAL = 0.2


class ServerInfo(TypedDict):
    """A running server of a role."""

    machine: str
    pid: int
    since: str
    is_here: bool


class RoleStatus(TypedDict):
    """The result of `ask status`."""

    agent: str
    address: str
    status: Literal["busy", "up", "down"]
    inbox: int
    """The number of open questions."""
    queued: int
    """The number of those that are queued or being answered."""
    answering: str | None
    """The id of the question that is being answered."""
    last_active: str | None
    processes: list[ServerInfo]


class RoleLocation(TypedDict):
    """The result of `ask where`."""

    agent: str
    address: str
    path: str


def list_role_statuses(project: AskProject) -> list[RoleStatus]:
    """Return the status of each role, including those that exist only on another machine."""
    installation_id = get_installation_id(project.host)

    def read_statuses(transaction: KeyValueTransaction) -> list[RoleStatus]:
        names = set(list_roles(project))
        for presence in turns.list_presences(transaction):
            if RoleRef(project, presence["role"]).address == presence["address"]:
                names.add(presence["role"])
        return [_read_status(transaction, RoleRef(project, name), installation_id) for name in sorted(names)]

    with MailStorePool(project.host) as stores:
        return stores.read(project.rig.context, read_statuses)


def get_role_status(role: RoleRef) -> RoleStatus:
    """Return a role's status. Raise `UnknownRoleError` if it has neither a directory here nor a server anywhere."""
    host = role.project.host
    with MailStorePool(host) as stores:
        status = stores.read(role.context, partial(_read_status, role=role, installation_id=get_installation_id(host)))
    if not status["processes"]:
        find_role_directory(role.project, role.name)
    return status


def get_role_location(role: RoleRef) -> RoleLocation:
    """Return a role's address and directory."""
    return {"agent": role.name, "address": role.address, "path": find_role_directory(role.project, role.name)}


def list_open_questions(project: AskProject, role_name: str | None) -> list[QuestionResult]:
    """Return the unanswered questions of one role or of all, oldest first."""
    context = project.rig.context
    address = RoleRef(project, role_name).address if role_name else ""
    with MailStorePool(project.host) as stores:
        questions = [
            question
            for question in stores.read(context, partial(queue.list_open_questions, address=address))
            if question["rig"] == project.rig.name and question["line"] == project.branch_key
        ]
    if role_name and not questions:
        get_role_status(RoleRef(project, role_name))  # raises for an unknown role
    questions.sort(key=lambda question: question["number"])
    return [build_result(context, question) for question in questions]


def list_recent_events(project: AskProject, role_name: str | None, limit: int) -> list[Event]:
    """Return the last `limit` events that involve one role or any, oldest first. A `limit` of 0 means all."""
    if role_name:
        get_role_status(RoleRef(project, role_name))  # raises for an unknown role
    events = (event for event in read_events(project) if _involves_role(event, project, role_name))
    return list(deque(events, maxlen=limit or None))


def follow_events(project: AskProject, role_name: str | None, limit: int) -> Iterator[Event]:
    """Yield `list_recent_events`, and then each new event as it is appended."""
    path = project.event_log_path
    offset = os.path.getsize(path) if os.path.exists(path) else 0
    recent_events = list_recent_events(project, role_name, limit)
    yield from recent_events
    # An event that was appended after `offset` was taken may be among those.
    reported_ids = [event.get("event") for event in recent_events]
    while True:
        time.sleep(_FOLLOW_INTERVAL)
        with suppress(FileNotFoundError), open(path, "rb") as log:
            offset = min(offset, os.fstat(log.fileno()).st_size)
            log.seek(offset)
            for line in log:
                if not line.endswith(b"\n"):
                    break
                offset += len(line)
                event = parse_event(path, line)
                if event and event.get("event") not in reported_ids and _involves_role(event, project, role_name):
                    yield event


def _involves_role(event: Event, project: AskProject, role_name: str | None) -> bool:
    if role_name is None:
        return True
    participants = [event.get("from"), event.get("to"), event.get("by"), *(event.get("watchers") or ())]
    return role_name in participants or RoleRef(project, role_name).address in participants


def _read_status(transaction: KeyValueTransaction, role: RoleRef, installation_id: str) -> RoleStatus:
    servers = processes.list_servers(transaction, role, installation_id)
    open_questions = queue.list_open_questions(transaction, role.address)
    status: RoleStatus = {
        "agent": role.name,
        "address": role.address,
        "status": "up" if any(server["stays"] for server in servers) else "down",
        "inbox": len(open_questions),
        "queued": sum(question["status"] in ACTIVE_STATUSES for question in open_questions),
        "answering": None,
        "last_active": turns.get_last_active(transaction, role.address),
        "processes": [
            ServerInfo(
                machine=server["machine"],
                pid=server["pid"],
                since=server["since"],
                is_here=server["place"] == installation_id,
            )
            for server in servers
        ],
    }
    turn = turns.find_active_turn(transaction, role.address)
    if turn and any(server["token"] == turn["token"] for server in servers):
        status["status"] = "busy"
        status["answering"] = turn["question"]
    return status
