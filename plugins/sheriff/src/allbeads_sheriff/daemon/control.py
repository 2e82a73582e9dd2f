"""Discovery, start and stop of the user's single daemon. Liveness comes from a lock, because PIDs are reused."""

from contextlib import AbstractContextManager
from typing import TypedDict, cast

from allbeads.cycle import state_file
from allbeads.daemons import hold_instance_lock, start_detached_process, stop_process
from allbeads.errors import AbError, HeldError
from allbeads.files import is_file_locked
from allbeads.host import Host
from allbeads.process import get_allbeads_command
from allbeads_postmaster.api import ForbiddenError
from allbeads_sheriff.daemon.state_files import read_state, write_state

_INFO_FILE = "daemon.json"
_INSTANCE_LOCK = "daemon.lock"
_LIVENESS_LOCK = "alive.lock"


class PostmasterAddress(TypedDict):
    """Where the Postmaster listens, and the process that serves it."""

    url: str
    socket: str
    pid: int


class DaemonInfo(TypedDict):
    """What a running daemon records about itself."""

    pid: int
    started: str
    postmaster: PostmasterAddress | None
    postmaster_problem: str | None


class StartResult(DaemonInfo):
    """The result of `ab sheriff start`."""

    was_running: bool


class StopResult(TypedDict):
    """The result of `ab sheriff stop`."""

    stopped: bool
    pid: int | None


def build_daemon_command() -> list[str]:
    """Return the command line that runs the daemon in the foreground."""
    return [*get_allbeads_command(), "sheriff", "--foreground"]


def require_unconfined_user(host: Host, action: str) -> None:
    """Raise ForbiddenError for an agent or a caller confined to a context. `action` is a participle: "started"."""
    for variable in ("AB_CONTEXT", "AB_AGENT"):
        if host.env.get(variable):
            raise ForbiddenError(
                f"The Sheriff serves every context, so it can't be {action} while {variable} is set.",
                "The user can do that in a shell without it. `ab sheriff once` works here.",
            )


def find_running_daemon(host: Host) -> DaemonInfo | None:
    """Return the running daemon's information, or None if no daemon is running."""
    if not is_file_locked(state_file(host, _LIVENESS_LOCK)):
        return None
    return cast("DaemonInfo", read_state(host, _INFO_FILE)) or None


def write_daemon_info(host: Host, info: DaemonInfo) -> None:
    """Replace what `find_running_daemon` returns."""
    write_state(host, _INFO_FILE, info)


def hold_daemon_lock(host: Host, info: DaemonInfo) -> AbstractContextManager[None]:
    """Make this process the running daemon for the duration of the block. Raise HeldError if another one is."""

    def build_error() -> HeldError:
        message = f"A Sheriff is already running (process {_get_daemon_pid(host)})."
        return HeldError(message, "`ab sheriff stop` stops it.")

    return hold_instance_lock(
        state_file(host, _INSTANCE_LOCK),
        state_file(host, _LIVENESS_LOCK),
        lambda: write_daemon_info(host, info),
        build_error,
    )


def start_daemon(host: Host) -> StartResult:
    """Start the daemon in the background unless one is running, and wait until it is ready."""
    require_unconfined_user(host, "started")
    if info := find_running_daemon(host):
        return {**info, "was_running": True}
    _ = host.contexts  # report an invalid config here, not only in the daemon's log
    report = start_detached_process([*build_daemon_command(), "--json"], host.env)
    if info := find_running_daemon(host):
        return {**info, "was_running": info["pid"] != report.get("pid")}  # a concurrent start may have won
    cause = report.get("error", {}).get("message", "")
    raise AbError(f"The Sheriff did not start. {cause}".strip(), "`ab sheriff --foreground` shows why.")


def stop_daemon(host: Host) -> StopResult:
    """Stop the daemon. If it ignores SIGTERM it is killed, which loses no data."""
    require_unconfined_user(host, "stopped")
    pid = _get_daemon_pid(host)
    if pid is not None:
        stop_process("The Sheriff", pid, lambda: _get_daemon_pid(host) == pid)
    return {"stopped": pid is not None, "pid": pid}


def _get_daemon_pid(host: Host) -> int | None:
    info = find_running_daemon(host)
    return info["pid"] if info else None
