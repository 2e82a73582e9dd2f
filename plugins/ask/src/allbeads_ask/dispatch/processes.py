"""Finds, starts, wakes and stops the server process of a role on this machine."""

import os
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from functools import partial
from typing import TypedDict
lazy from select import select

from allbeads.errors import AbError
from allbeads.files import file_lock, get_stat_signature, is_file_locked, private_folder, read_text, replace_file
from allbeads_ask.dispatch import turns
from allbeads_ask.dispatch.role_addresses import RoleRef, get_installation_id
from allbeads_ask.dispatch.turns import Presence
from allbeads_ask.questions import UnavailableError
from allbeads_ask.roles.project import AskProject
from allbeads_ask.roles.role import find_role_directory
from allbeads_postmaster.api import KeyValueTransaction, MailStorePool, write_transaction
lazy from allbeads.daemons import hold_instance_lock, start_detached_process, stop_process
lazy from allbeads.process import get_allbeads_command

_CALLER_VARIABLES = ("AB_AGENT", "AB_ROLE", "AB_BEAD", "ASK_TIMEOUT")
"""These describe the asker, so a server must not inherit them."""
_START_LOCK_TIMEOUT = 60
_INSTANCE_LOCK_TIMEOUT = 3
"""Long enough for a server that has just found its queue empty to exit."""


class StartResult(TypedDict):
    """The result of `ask up` for one role."""

    agent: str
    pid: int
    was_running: bool


class StopResult(TypedDict):
    """The result of `ask down` for one role."""

    agent: str
    pid: int | None
    stopped: bool


def is_running(role: RoleRef) -> bool:
    """Return whether the role has a server on this machine."""
    return is_file_locked(get_server_file(role, "alive"))


def list_running_roles(project: AskProject) -> list[str]:
    """Return the names of the roles with a server on this machine, even if their directories have been removed."""
    names = [name.removesuffix(".alive") for name in os.listdir(_get_directory(project)) if name.endswith(".alive")]
    return sorted(name for name in names if is_running(RoleRef(project, name)))


def list_servers(transaction: KeyValueTransaction, role: RoleRef, installation_id: str) -> list[Presence]:
    """Return the role's servers on all machines. A killed local server is excluded even before its presence expires."""
    presences = turns.list_presences(transaction, role.address)
    return [presence for presence in presences if presence["place"] != installation_id or is_running(role)]


def start_server(stores: MailStorePool, role: RoleRef, *, persistent: bool) -> StartResult:
    """Start the role's server unless it is running on this machine, and return once it is up.

    A server that is not `persistent` exits when its queue is empty. The repository's run.sh is never executed.
    """
    project = role.project
    find_role_directory(project, role.name)
    env = {name: value for name, value in project.host.env.items() if name not in _CALLER_VARIABLES}
    env.update(project.location_env)
    if role.context in project.host.settings.contexts:
        env["AB_CONTEXT"] = role.context
    argv = [*get_allbeads_command(), "ask", "up", "--json", "--foreground"]
    if not persistent:
        argv.append("--until-idle")
    argv += ["--", role.name]

    reuse_server = partial(
        _reuse_server, role=role, installation_id=get_installation_id(project.host), persistent=persistent
    )
    with file_lock(get_server_file(role, "start"), _START_LOCK_TIMEOUT):
        if presence := stores.run(write_transaction(role.context, reuse_server)):
            return {"agent": role.name, "pid": presence["pid"], "was_running": presence["stays"]}
        report = start_detached_process(argv, env, project.rig.path)
    if "pid" not in report:
        error = report.get("error") or {"message": f"{role.name} did not start.", "hint": ""}
        raise AbError(error["message"], error["hint"] or f"`ask up {role.name} --foreground` shows why.")
    return {"agent": role.name, "pid": report["pid"], "was_running": False}


def stop_server(role: RoleRef) -> StopResult:
    """Stop the role's server on this machine. The question that it is answering returns to the queue."""
    replace_file(get_server_file(role, "down"), b"", durable=False)
    pid = _read_pid(role)
    if pid:
        stop_process(role.name, pid, lambda: _read_pid(role) == pid)
    return {"agent": role.name, "pid": pid, "stopped": pid is not None}


def get_stop_signature(role: RoleRef) -> list[int]:
    """Return a value that changes with each `stop_server`, so that a waiting asker does not restart the role."""
    return get_stat_signature([get_server_file(role, "down")])


def hold_server_lock(role: RoleRef, on_acquired: Callable[[], object]) -> AbstractContextManager[None]:
    """Make this process the role's only local server. `on_acquired` is called before others can see it running."""

    def register_process() -> None:
        replace_file(get_server_file(role, "pid"), b"%d" % os.getpid(), durable=False)
        on_acquired()

    def build_error() -> UnavailableError:
        return UnavailableError(f"{role.name} is already running here.", f"`ask down {role.name}` stops it.")

    return hold_instance_lock(
        get_server_file(role, "turn"),
        get_server_file(role, "alive"),
        register_process,
        build_error,
        _INSTANCE_LOCK_TIMEOUT,
    )


@contextmanager
def open_wakeup_pipe(role: RoleRef) -> Iterator[Callable[[float], None]]:
    """Yield a sleep function that `wake_server` interrupts."""
    path = get_server_file(role, "bell")
    with suppress(FileExistsError):
        os.mkfifo(path, 0o600)
    descriptor = os.open(path, os.O_RDWR)

    def wait_for_wakeup(timeout: float) -> None:
        readable, _, _ = select([descriptor], [], [], timeout)
        if readable:
            os.read(descriptor, 1 << 16)

    try:
        yield wait_for_wakeup
    finally:
        os.close(descriptor)


def wake_server(role: RoleRef) -> None:
    """Make the role's local server, if there is one, poll its queue immediately."""
    with suppress(OSError):
        descriptor = os.open(get_server_file(role, "bell"), os.O_WRONLY | os.O_NONBLOCK)
        try:
            os.write(descriptor, b".")
        finally:
            os.close(descriptor)


def get_server_file(role: RoleRef, extension: str) -> str:
    """Return the path of one of the server's state files."""
    return os.path.join(_get_directory(role.project), f"{role.name}.{extension}")


def _reuse_server(
    transaction: KeyValueTransaction, role: RoleRef, installation_id: str, persistent: bool
) -> Presence | None:
    """Make a running local server persistent if requested, and return its presence from before that change."""
    presence = turns.find_presence(transaction, role.address, installation_id) if is_running(role) else None
    if presence and persistent:
        turns.make_persistent(transaction, presence)
    return presence


def _read_pid(role: RoleRef) -> int | None:
    return int(read_text(get_server_file(role, "pid"))) if is_running(role) else None


def _get_directory(project: AskProject) -> str:
    return private_folder(os.path.join(project.state_directory, "processes"))
