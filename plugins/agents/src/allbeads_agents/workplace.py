"""Builds the sandboxed environment in which an agent or a gate runs."""

import os
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from allbeads.errors import AbError
from allbeads.files import private_folder
from allbeads.hooks import GROUPS, Hooks
from allbeads.host import Host
from allbeads.identity import environment
from allbeads.model import Rig
from allbeads.paths import is_within
from allbeads.protocols.sandboxes import Launch, Sandbox, Walls
from allbeads_agents.exit_statuses import STATUS_MISCONFIGURED, CommandStoppedError

_INHERITED_VARIABLES = (
    "PATH",
    "LANG",
    "LC_ALL",
    "TZ",
    "USER",
    "LOGNAME",
    "SSL_CERT_FILE",
    "SSL_CERT_DIR",
    "NODE_EXTRA_CA_CERTS",
)


class SandboxedWorkplace(NamedTuple):
    """A working directory in a sandbox. It implements the kernel's `Workplace` protocol."""

    rig: Rig
    worktree: str
    home: str
    sandbox: Sandbox
    walls: Walls
    env: Mapping[str, str]

    def launch(
        self,
        argv: Sequence[str],
        *,
        env: Mapping[str, str] = frozendict(),
        cwd: str = ".",
        writable: Sequence[str] = (),
        readable: Sequence[str] = (),
    ) -> Launch:
        """Return the command that runs `argv` in the sandbox. No `readable` path may overlap the project."""
        for mount in map(os.path.realpath, readable):
            for project_path in map(os.path.realpath, (self.rig.path, self.worktree)):
                if is_within(mount, project_path) or is_within(project_path, mount):
                    message = f"The mount {mount} overlaps {project_path}."
                    raise CommandStoppedError(STATUS_MISCONFIGURED, message, "Name a directory outside the project.")
        walls = self.walls._replace(
            writable=[*self.walls.writable, *writable],
            readable=[*self.walls.readable, *readable],
            programs=[*self.walls.programs, argv[0]],
        )
        directory = os.path.normpath(os.path.join(self.worktree, cwd))
        return self.sandbox.wrap(Launch(argv, {**self.env, **env}, directory), walls)

    def aside(self, name: str) -> SandboxedWorkplace:
        """Return a read-only copy that has a separate home directory."""
        home = private_folder(f"{self.home}-{name}")
        walls = self.walls._replace(home=home, writable=[], readable=[*self.walls.writable, *self.walls.readable])
        return self._replace(home=home, walls=walls, env={**self.env, "HOME": home})

    def extend_access(
        self, env: Mapping[str, str], readable: Sequence[str], programs: Sequence[str] = ()
    ) -> SandboxedWorkplace:
        """Return a copy with additional variables, read-only mounts and programs."""
        walls = self.walls._replace(
            readable=[*self.walls.readable, *readable], programs=[*self.walls.programs, *programs]
        )
        return self._replace(env={**self.env, **env}, walls=walls)


def load_configured_sandbox(host: Host) -> Sandbox:
    """Return the sandbox that `relay.sandbox` names. Raise CommandStoppedError if it is missing or does not work."""
    try:
        sandbox = _load_sandbox(host, host.settings.values["relay"]["sandbox"])
    except AbError as error:
        raise CommandStoppedError(STATUS_MISCONFIGURED, error.message, error.hint) from None
    try:
        sandbox.check()
    except AbError as error:
        hint = (
            f'{error.hint} To run agents with no sandbox at all, set `relay.sandbox = "none"` in {host.paths.config}.'
        )
        raise CommandStoppedError(STATUS_MISCONFIGURED, error.message, hint.strip()) from None
    if not sandbox.isolates:
        host.screen.warn("There is no sandbox: agents and gates can reach all that you can.")
    return sandbox


def create_workplace(
    host: Host, rig: Rig, sandbox: Sandbox, working_directory: str, walls: Walls
) -> SandboxedWorkplace:
    """Return a workplace that hides every rig and all of AllBeads' own files, apart from what `walls` mount."""
    rig_paths = [other_rig.path for context in host.settings.contexts.values() for other_rig in context.rigs]
    hidden_paths = [rig.path, *rig_paths, os.path.dirname(host.paths.config), host.paths.state, host.paths.cache]
    home = private_folder(walls.home)
    env = _build_environment(host, rig) | {"HOME": home, "TERM": "dumb", "AB_CONTEXT": rig.context}
    walls = walls._replace(secret=[*hidden_paths, *walls.secret])
    return SandboxedWorkplace(rig, working_directory, home, sandbox, walls, env)


def _load_sandbox(host: Host, name: str) -> Sandbox:
    for entry in host.plugins.list_entries(GROUPS["ab_sandboxes"]):
        if entry.name == name:
            for sandbox in host.plugins.call_entry(Hooks.ab_sandboxes, entry, host=host):
                if sandbox.name == name:
                    return sandbox
    raise AbError(f"No installed plugin provides the sandbox `{name}`.", "The built-in ones are in allbeads-sandbox.")


def _build_environment(host: Host, rig: Rig) -> dict[str, str]:
    """Pass a context's variable only if the config has its literal value, which a secret never has."""
    env = environment(host, rig.context)
    context = host.settings.contexts.get(rig.context)
    literal_names = [name for name, value in context.settings["env"].items() if "$" not in value] if context else []
    return {name: env[name] for name in (*_INHERITED_VARIABLES, *literal_names) if name in env}
