"""The pre-commit check, which rejects a commit of files that someone else has locked."""

import os
from functools import partial
from typing import TypedDict

from allbeads.errors import HeldError
from allbeads.git import Git
from allbeads.host import Host
from allbeads.identity import environment
from allbeads.model import Rig
from allbeads_postmaster.caller_session import HUMAN_ADDRESS, CallerSession, Principal
from allbeads_postmaster.guards.files import (
    FileConflict,
    build_conflict,
    create_unconfined_fleet,
    find_blocking_lock,
    find_foreign_conflicts,
    format_conflicts,
    group_files_by_rig,
    match_locks,
)
from allbeads_postmaster.guards.sessions import list_shell_sessions
from allbeads_postmaster.locks.table import LockTable
from allbeads_postmaster.storage.pool import MailStorePool
from allbeads_postmaster.storage.transactions import KeyValueTransaction

_HOOK_VARIABLES = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE")
"""git sets these for a hook. They are needed because `git commit -a` stages into a temporary index."""
_GIT_TIMEOUT = 300
_LIST_STAGED = ("diff", "--cached", "--name-only", "-z", "--no-renames", "--no-relative", "--ignore-submodules=none")


class CheckResult(TypedDict):
    """The number of staged files that belong to a rig."""

    checked: int


def check_staged_files(host: Host) -> CheckResult:
    """Raise `HeldError` if a staged file is locked, unless the committer holds a lock on it."""
    env = environment(host, "") | {name: host.env[name] for name in _HOOK_VARIABLES if name in host.env}
    git = Git(host.cwd, env, allow_drivers=True, timeout=_GIT_TIMEOUT, error_hint="Run this in a git repository.")
    root = git.get_output("rev-parse", "--show-toplevel")
    staged_files = _list_staged_files(git)
    fleet = create_unconfined_fleet(host, root)
    files_by_rig = group_files_by_rig(fleet, (os.path.join(root, name) for name in staged_files))
    if staged_files and not files_by_rig:
        contains_rig = any(os.path.realpath(rig.path).startswith(root + "/") for rig in fleet.visible_rigs)
        if not contains_rig:
            hint = "Run `ab rig add`, or `ab guard remove git`."
            host.screen.warn(f"{root} is not a rig, so no lock was checked. {hint}")
    bound_agent = CallerSession(host).bound_agent
    own_context = bound_agent.rig.context if bound_agent and bound_agent.rig else host.confined_to

    def find_conflicts(rig: Rig, transaction: KeyValueTransaction) -> list[FileConflict]:
        if own_context is not None and own_context.lower() != rig.context.lower():
            return find_foreign_conflicts(rig, files_by_rig[rig], transaction)
        committer = _list_committer_addresses(host, transaction, rig, bound_agent)
        return [
            build_conflict(file, blocker)
            for file, locks in match_locks(LockTable(transaction, rig.name), files_by_rig[rig])
            if (blocker := find_blocking_lock(locks, committer))
        ]

    conflicts: list[FileConflict] = []
    with MailStorePool(host) as stores:
        for rig in files_by_rig:
            conflicts += stores.read(rig.context, partial(find_conflicts, rig))
    if conflicts:
        for line in format_conflicts(conflicts):
            host.screen.note(line)
        hint = "Unstage them, or wait. If you are the holder, say so: AB_AGENT=NAME@RIG git commit"
        raise HeldError("The commit changes files that someone else has locked.", hint, conflicts=conflicts)
    return {"checked": sum(map(len, files_by_rig.values()))}


def _list_committer_addresses(
    host: Host, transaction: KeyValueTransaction, rig: Rig, bound_agent: Principal | None
) -> set[str]:
    """Return every address that the committer may have. A session shares its shell with its subagents."""
    addresses: set[str] = set()
    context = host.settings.contexts.get(rig.context)
    context_rigs = context.rigs if context else [rig]
    for session in list_shell_sessions(host.env):
        addresses.update(session.load_addresses(transaction).values())
        addresses.update(f"{session.default_name}@{context_rig.name}" for context_rig in context_rigs)
    if bound_agent:
        addresses.add(bound_agent.address)
    elif name := host.env.get("AGENT_NAME"):  # Agent Mail's prompts set this
        addresses.add(f"{name.lower()}@{rig.name}")
    return addresses or {HUMAN_ADDRESS}


def _list_staged_files(git: Git) -> list[str]:
    """Return the staged paths, with both names of a rename, but not what a merge brings in unchanged."""
    names = git.get_output(*_LIST_STAGED).split("\0")[:-1]
    if os.path.exists(os.path.join(git.cwd, git.get_output("rev-parse", "--git-path", "MERGE_HEAD"))):
        changed_names = set(git.get_output(*_LIST_STAGED, "MERGE_HEAD", "--").split("\0"))
        return [name for name in names if name in changed_names]
    return names
