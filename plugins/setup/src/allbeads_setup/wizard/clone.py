"""`ab init --remote`: clones a repository, creates its store and registers it as an untrusted rig."""

import os
from tempfile import TemporaryDirectory
from typing import TypedDict

from allbeads.cli.arguments import CommandParser
from allbeads.config.editor import ConfigDocument, edit_config
from allbeads.credentials import git_environment
from allbeads.errors import AbError, NotFoundError
from allbeads.git import Git
from allbeads.hooks import GROUPS
from allbeads.host import Host
from allbeads.model import Record, Rig
from allbeads.protocols.commands import Command
from allbeads.remotes import normalize_remote, validate_remote
from allbeads_federation.api import (
    RigRecord,
    RigRegistrar,
    derive_rig_name,
    get_clones_directory,
    get_remote_url,
    initialize_store,
    is_remote_address,
    resolve_context_name,
    serialize_rig,
)

_CLONE_TIMEOUT = 3600
_CLONE_CONFIG = frozendict({"http.lowSpeedLimit": "1", "http.lowSpeedTime": "60"})
_REPOSITORY_VARIABLES = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE")
"""Set when `ab` runs in a git hook, where they would redirect the clone to that repository."""


class CloneResult(TypedDict):
    """The result of `ab init --remote`."""

    remote: str
    cloned: bool
    """False if an existing clone was reused."""
    dry_run: bool
    janitor: Record | None
    """The JSON result of `ab janitor`, which is an optional plugin."""
    rig: RigRecord


def initialize_from_remote(
    host: Host, address: str, *, context: str | None, into: str | None, janitor: bool, dry_run: bool
) -> CloneResult:
    """Clone `address` and register it, then run the Janitor if `janitor` is true. An existing clone is reused."""
    if not is_remote_address(address) and os.path.isdir(local_path := host.paths.expand(address, host.cwd)):
        address = local_path
    address = validate_remote(address)
    command = _load_janitor_command(host) if janitor else None
    directory = host.paths.expand(into or derive_rig_name(address), host.cwd)
    rig = Rig(resolve_context_name(host, {}, context), derive_rig_name(address), directory, "untrusted")
    configured_rigs = [other for entry in host.settings.contexts.values() for other in entry.rigs]
    registered = _find_registered_rig(host, configured_rigs, rig)
    is_cloned = os.path.lexists(directory) and bool(os.listdir(directory))
    if is_cloned and normalize_remote(get_remote_url(directory) or "") != normalize_remote(address):
        raise AbError(
            f"{directory} is there already, and is no clone of that address.", "Choose a directory with --into."
        )
    janitor_result = None
    rig = registered or rig
    if not dry_run:
        if not is_cloned:
            _clone_repository(host, address, rig)
        initialize_store(host, rig, None)
        if not registered:
            edit_config(host, lambda document: _register_rig(host, document, rig))
            host.reload()
        if command:
            janitor_result = command.run(host, CommandParser(command).parse(["--", directory]))
    return CloneResult(
        remote=address, cloned=not is_cloned, dry_run=dry_run, janitor=janitor_result, rig=serialize_rig(rig)
    )


def _load_janitor_command(host: Host) -> Command:
    for entry in host.plugins.list_entries(GROUPS["ab_commands"]):
        if entry.name == "janitor":
            return host.plugins.load_command(entry)
    hint = "In your clone of AllBeads, run `pip install .`, which includes it. Or leave out --janitor."
    raise NotFoundError("The Janitor, allbeads-janitor, is not installed.", hint)


def _find_registered_rig(host: Host, rigs: list[Rig], rig: Rig) -> Rig | None:
    """Return the member of `rigs` with the path of `rig`. Raises `AbError` if the path or the name conflicts."""
    for other in rigs:
        if os.path.realpath(other.path) == os.path.realpath(rig.path):
            if other.context != rig.context:
                raise AbError(f"{rig.path} belongs to another context.", "Choose another directory with --into.")
            return other
        # A user's checkout replaces the clone that the Sheriff manages.
        is_managed_clone = other.path.startswith(get_clones_directory(host) + os.sep)
        if other.full_name.lower() == rig.full_name.lower() and not is_managed_clone:
            hint = "Run `ab janitor` there, or clone it yourself and use `ab rig add --name`."
            raise AbError(f"{other.full_name} already names {other.path}.", hint)
    return None


def _register_rig(host: Host, document: ConfigDocument, rig: Rig) -> None:
    registrar = RigRegistrar(host, document)
    # Check again, since the config may have changed during the clone.
    if not _find_registered_rig(host, list(registrar.rigs_by_name.values()), rig):
        registrar.write_rig(rig)


def _clone_repository(host: Host, address: str, rig: Rig) -> None:
    """Clone into a temporary sibling of `rig.path` and rename it, so that a partial clone is never reused."""
    env = {
        name: value for name, value in git_environment(host, rig.context).items() if name not in _REPOSITORY_VARIABLES
    }
    env["GIT_LFS_SKIP_SMUDGE"] = "1"  # The repository's .lfsconfig could name any host.
    parent = os.path.dirname(rig.path)
    os.makedirs(parent, exist_ok=True)
    host.screen.note(f"Cloning {address} …")
    with TemporaryDirectory(prefix=".allbeads-clone-", dir=parent) as temporary_directory:
        git = Git(temporary_directory, env, allow_drivers=True, timeout=_CLONE_TIMEOUT, config=_CLONE_CONFIG)
        result = git.run("clone", "-q", "--no-local", "--origin=origin", "--", address, "clone")
        if result.code:
            hint = "Check the address, and the context's sign-in with `ab whoami`."
            raise AbError(f"git could not clone {address}: {result.complaint}", hint)
        os.rename(os.path.join(temporary_directory, "clone"), rig.path)
