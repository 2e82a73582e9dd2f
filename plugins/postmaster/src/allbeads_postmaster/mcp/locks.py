"""The tools for locks, with Agent Mail's names and result shapes. Unlike there, a conflicting path is not granted."""

import os
import time
from collections.abc import Sequence

from allbeads.globs import GLOBSTAR
from allbeads.screen import CapturingScreen
from allbeads_postmaster.caller_session import ForbiddenError
from allbeads_postmaster.lock_operations import DeadlockError, LockedError, acquire_locks, release_locks, renew_locks
from allbeads_postmaster.locks.paths import normalize_lock_paths
from allbeads_postmaster.mcp.caller import McpCaller, McpProject
from allbeads_postmaster.mcp.names import load_display_names
from allbeads_postmaster.mcp.results import (
    GuardInstallResult,
    ReleaseResult,
    RenewalResult,
    RenewedReservation,
    Reservation,
    ReservationConflict,
    ReservationCycleResult,
    ReservationHolder,
    ReservationResult,
)
from allbeads_postmaster.mcp.tool import McpTool
from allbeads_postmaster.records import Lock, LockConflict
from allbeads_postmaster.storage.steps import OperationSteps
from allbeads_postmaster.storage.transactions import format_timestamp
lazy from allbeads_postmaster.guards.precommit import install_guard

_CONFLICT_HINT = (
    "Do not edit these. WAIT (wait_seconds), ask the human to let you STEAL (steal), or ABORT and do other work."
)


def file_reservation_paths(
    caller: McpCaller,
    project_key: str,
    agent_name: str,
    paths: list[str],
    ttl_seconds: float = 3600,
    exclusive: bool = True,
    reason: str = "",
    wait_seconds: float = 0,
    steal: bool = False,
) -> OperationSteps[ReservationResult]:
    """Lock files, directories or globs before editing. Edit only what is in `granted`; `conflicts` were refused.
    wait_seconds queues for them; steal asks the human to hand them over."""
    project = caller.resolve_project(project_key)
    agent = project.authorize_agent(agent_name)
    locks: list[Lock] = []
    errors: list[LockedError] = []
    while True:  # `acquire_locks` grants all paths or none, so retry without the refused ones
        try:
            locks = yield from acquire_locks(
                project.session,
                agent=agent,
                paths=paths,
                folder=project.base_directory,
                ttl=ttl_seconds,
                exclusive=exclusive,
                reason=reason,
                wait=0 if errors else wait_seconds,
                steal=steal and not errors,
            )
            break
        except LockedError as error:
            errors.append(error)
            paths = _remove_refused_paths(project, paths, error)
            if not paths:
                break
    result: ReservationResult = {"granted": [_build_reservation(project, lock) for lock in locks], "conflicts": []}
    if errors:
        result["conflicts"] = yield from _build_conflicts(project, errors)
        first_error = errors[0]
        if "request" in first_error.details:
            result["hint"] = first_error.hint
            result["request_id"] = first_error.details["request"]
        elif isinstance(first_error, DeadlockError):
            result["hint"] = f"{first_error.message} {first_error.hint}"
        else:
            result["hint"] = _CONFLICT_HINT
    return result


def release_file_reservations(
    caller: McpCaller,
    project_key: str,
    agent_name: str,
    paths: list[str] | None = None,
    file_reservation_ids: list[int] | None = None,
) -> OperationSteps[ReleaseResult]:
    """Release your locks: those named, or all."""
    project = caller.resolve_project(project_key)
    locks = yield from release_locks(
        project.session,
        agent=project.authorize_agent(agent_name),
        paths=paths or (),
        ids=file_reservation_ids or (),
        folder=project.base_directory,
    )
    return _build_release_result(len(locks))


def renew_file_reservations(
    caller: McpCaller,
    project_key: str,
    agent_name: str,
    extend_seconds: float = 1800,
    paths: list[str] | None = None,
    file_reservation_ids: list[int] | None = None,
) -> OperationSteps[RenewalResult]:
    """Extend your locks: those named, or all."""
    project = caller.resolve_project(project_key)
    locks = yield from renew_locks(
        project.session,
        agent=project.authorize_agent(agent_name),
        paths=paths or (),
        ids=file_reservation_ids or (),
        ttl=extend_seconds,
        extend=True,
        folder=project.base_directory,
    )
    renewed: list[RenewedReservation] = [
        {
            "id": lock["id"],
            "path_pattern": _to_caller_path(project, lock["path"]),
            "old_expires_ts": lock["previous_expires_at"],
            "new_expires_ts": lock["expires_at"],
        }
        for lock in locks
    ]
    return {"renewed": len(renewed), "file_reservations": renewed}


def macro_file_reservation_cycle(
    caller: McpCaller,
    project_key: str,
    agent_name: str,
    paths: list[str],
    ttl_seconds: float = 3600,
    exclusive: bool = True,
    reason: str = "",
    auto_release: bool = False,
) -> OperationSteps[ReservationCycleResult]:
    """Reserve files, and with auto_release release them at once."""
    result = yield from file_reservation_paths(caller, project_key, agent_name, paths, ttl_seconds, exclusive, reason)
    lock_ids = [reservation["id"] for reservation in result["granted"]]
    released = None
    if auto_release and lock_ids:
        released = yield from release_file_reservations(caller, project_key, agent_name, None, lock_ids)
    elif auto_release:  # releasing with no ids would release all of the agent's locks
        released = _build_release_result(0)
    return {"file_reservations": result, "released": released}


def install_precommit_guard(caller: McpCaller, project_key: str, code_repo_path: str) -> GuardInstallResult:
    """Install a git hook that refuses commits of files that others have locked."""
    project = caller.resolve_project(project_key)
    own_rig = project.session.bound_agent.rig if project.session.bound_agent else project.rig
    if not own_rig == project.rig == caller.resolve_project(code_repo_path).rig:
        raise ForbiddenError("An agent installs the guard in its own rig only.", "Give your checkout for both paths.")
    host = project.session.host.derive(screen=CapturingScreen())  # this runs in a thread, which needs its own host
    return {"hook": install_guard(host, project.rig)["hook"]}


def _remove_refused_paths(project: McpProject, paths: Sequence[str], error: LockedError) -> list[str]:
    refused_paths = {conflict["path"] for conflict in error.details["conflicts"]}
    remaining = []
    for path, pattern in normalize_lock_paths(project.rig, paths, project.base_directory):
        if path not in refused_paths:
            is_directory = pattern.endswith(GLOBSTAR) and not path.endswith(GLOBSTAR)
            remaining.append(_to_caller_path(project, path) + ("/" if is_directory else ""))
    return remaining


def _build_conflicts(project: McpProject, errors: Sequence[LockedError]) -> OperationSteps[list[ReservationConflict]]:
    conflicts: list[LockConflict] = [conflict for error in errors for conflict in error.details["conflicts"]]
    display_names = yield from load_display_names(project, (conflict["holder"] for conflict in conflicts))
    holders_by_path: dict[str, list[ReservationHolder]] = {}
    for conflict in conflicts:
        holder: ReservationHolder = {
            "exclusive": conflict["exclusive"],
            "reason": conflict["reason"],
            "path_pattern": _to_caller_path(project, conflict["held_path"]),
            "expires_ts": conflict["expires_at"],
            "agent": display_names[conflict["holder"]],
        }
        if conflict["queued"]:
            holder["queued"] = True
        holders_by_path.setdefault(_to_caller_path(project, conflict["path"]), []).append(holder)
    return [{"path": path, "holders": holders} for path, holders in holders_by_path.items()]


def _build_reservation(project: McpProject, lock: Lock) -> Reservation:
    return {
        "id": lock["id"],
        "exclusive": lock["exclusive"],
        "reason": lock["reason"],
        "path_pattern": _to_caller_path(project, lock["path"]),
        "expires_ts": lock["expires_at"],
    }


def _to_caller_path(project: McpProject, path: str) -> str:
    """Make a path relative to the caller's directory instead of the rig's root, so that the caller can pass it back."""
    if project.base_directory is None:
        return path
    [base] = normalize_lock_paths(project.rig, ["."], project.base_directory)
    return os.path.relpath(f"/{path}", f"/{base.path}")


def _build_release_result(lock_count: int) -> ReleaseResult:
    return {"released": lock_count, "released_at": format_timestamp(time.time())}


TOOLS = (
    McpTool(file_reservation_paths),
    McpTool(release_file_reservations),
    McpTool(renew_file_reservations),
    McpTool(macro_file_reservation_cycle),
    McpTool(install_precommit_guard),
)
