"""The Sheriff's status. It is read from state files, so it needs no daemon and contacts no remote."""

from collections import defaultdict
from typing import TypedDict

from allbeads.cycle import CycleProblem
from allbeads.errors import ConfigError
from allbeads.host import Host
from allbeads.model import Rig
from allbeads_boss.api import RemoteSyncState, get_clone_path, is_managed_clone
from allbeads_postmaster.api import format_timestamp
from allbeads_sheriff.daemon.control import PostmasterAddress, find_running_daemon
from allbeads_sheriff.daemon.state_files import read_last_cycles


class SideBranch(TypedDict):
    """A protected branch, and the side branch that holds the beads that it rejected."""

    branch: str
    side_branch: str


class RigSideBranch(SideBranch):
    """A side branch together with its rig."""

    context: str
    rig: str


class RigProblem(TypedDict):
    """A problem in a `RigRemoteStatus`."""

    message: str
    hint: str


class RigRemoteStatus(TypedDict):
    """The state of one rig's exchange with its remote."""

    context: str
    rig: str
    last_contact: str | None
    problems: list[RigProblem]
    side_branches: list[SideBranch]
    failures: int
    """The number of consecutive failed exchanges."""
    next_retry: str | None


class CycleTiming(TypedDict):
    """When a cycle ended, and its duration."""

    at: str
    seconds: float


class SheriffStatus(TypedDict):
    """The result of `ab sheriff status`."""

    running: bool
    pid: int | None
    started: str | None
    postmaster: PostmasterAddress | None
    last_cycle: CycleTiming | None
    rigs: list[RigRemoteStatus]
    problems: list[CycleProblem]
    """The problems that belong to no registered rig."""


def get_status(host: Host) -> SheriffStatus:
    """Return the status of the daemon, and of each rig that is a managed clone, was exchanged or has a problem."""
    daemon = find_running_daemon(host)
    cycles = read_last_cycles(host).values()
    last_cycle = max(cycles, key=lambda cycle: cycle["at"], default=None)
    problems_by_rig = defaultdict(list)
    for cycle in cycles:
        for problem in cycle["problems"]:
            problems_by_rig[problem["context"], problem["rig"]].append(problem)
    try:
        rigs = _list_rigs(host)
    except ConfigError as error:
        rigs = []
        problems_by_rig["", ""] = [CycleProblem(context="", rig="", message=error.message, hint=error.hint)]
    rig_statuses = []
    for rig in rigs:
        status = _get_rig_status(host, rig, problems_by_rig.pop((rig.context, rig.name), []))
        if status["last_contact"] or status["problems"] or is_managed_clone(host, rig):
            rig_statuses.append(status)
    other_problems = [problem for problems in problems_by_rig.values() for problem in problems]
    if daemon and (cause := daemon["postmaster_problem"]) and not host.confined_to:
        other_problems.append(CycleProblem(context="", rig="", message="No Postmaster.", hint=cause))
    return {
        "running": daemon is not None,
        "pid": daemon["pid"] if daemon else None,
        "started": daemon["started"] if daemon else None,
        "postmaster": daemon["postmaster"] if daemon else None,
        "last_cycle": {"at": last_cycle["at"], "seconds": last_cycle["seconds"]} if last_cycle else None,
        "rigs": rig_statuses,
        "problems": other_problems,
    }


def list_problems(status: SheriffStatus) -> list[CycleProblem]:
    """Return all problems in `status` as one list, the rigs' first."""
    rig_problems: list[CycleProblem] = [
        {"context": rig["context"], "rig": rig["rig"], **problem}
        for rig in status["rigs"]
        for problem in rig["problems"]
    ]
    return rig_problems + status["problems"]


def list_side_branches(host: Host) -> list[RigSideBranch]:
    """Return every side branch with beads that its rig's branch still lacks."""
    return [
        {"context": rig.context, "rig": rig.name, **side_branch}
        for rig in _list_rigs(host)
        for side_branch in _get_side_branches(_read_sync_states(host, rig))
    ]


def _list_rigs(host: Host) -> list[Rig]:
    return [rig for context in host.contexts.values() for rig in context.rigs]


def _read_sync_states(host: Host, rig: Rig) -> list[RemoteSyncState]:
    """Return the state of the rig's managed clone and, if it has one, of its checkout."""
    paths = dict.fromkeys([get_clone_path(host, rig.context, rig.name), rig.path])
    return [RemoteSyncState(host, path) for path in paths]


def _get_side_branches(states: list[RemoteSyncState]) -> list[SideBranch]:
    branch_pairs = filter(None, (state.values.get("protected") for state in states))
    return [{"branch": branch, "side_branch": side_branch} for branch, side_branch in branch_pairs]


def _get_rig_status(host: Host, rig: Rig, problems: list[CycleProblem]) -> RigRemoteStatus:
    states = _read_sync_states(host, rig)
    backoffs = [
        backoff for state in states for publish in (False, True) if (backoff := state.get_backoff(publish=publish))
    ]
    last_contact = max(state.values.get("contact", 0) for state in states)
    hints_by_message = {backoff.message: backoff.hint for backoff in backoffs}
    hints_by_message |= {problem["message"]: problem["hint"] for problem in problems}
    return {
        "context": rig.context,
        "rig": rig.name,
        "last_contact": format_timestamp(last_contact) if last_contact else None,
        "problems": [{"message": message, "hint": hint} for message, hint in hints_by_message.items()],
        "side_branches": _get_side_branches(states),
        "failures": max((backoff.failure_count for backoff in backoffs), default=0),
        "next_retry": format_timestamp(min(backoff.retry_at for backoff in backoffs)) if backoffs else None,
    }
