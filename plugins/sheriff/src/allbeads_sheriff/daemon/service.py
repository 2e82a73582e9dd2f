"""The systemd unit or launchd job that starts the daemon at login. The user enables it."""

import os
import plistlib
import shlex
from pathlib import Path
from typing import Literal, NamedTuple, TypedDict

from allbeads.errors import AbError
from allbeads.files import replace_file
from allbeads.host import Host
from allbeads.identity import unset_variables
from allbeads_sheriff.daemon.control import build_daemon_command, require_unconfined_user

type ServiceManager = Literal["systemd", "launchd"]

_SYSTEMD_UNIT = "allbeads-sheriff.service"
_LAUNCHD_LABEL = "allbeads.sheriff"
_INHERITED_VARIABLES = ("PATH", "XDG_CONFIG_HOME", "XDG_CACHE_HOME", "XDG_STATE_HOME")
"""An allowlist, so that no secret is written to the service file."""
_SYSTEMD_TEMPLATE = """[Unit]
Description=AllBeads Sheriff

[Service]
ExecStart={command}
Environment={variables}
Restart=on-failure
RestartSec=10
# Another Sheriff is running.
RestartPreventExitStatus=3
KillMode=mixed

[Install]
WantedBy=default.target
"""


class ServiceResult(TypedDict):
    """The result of `ab sheriff install`."""

    manager: ServiceManager
    file: str
    missing_variables: list[str]
    """The variables that the config needs and the service will not have."""
    action: Literal["written", "removed", "absent"]
    next: str | None
    """The shell command that the user should run next."""


class _Service(NamedTuple):
    """A service file, and the shell commands that enable and disable it."""

    path: Path
    contents: bytes
    enable_command: str
    disable_command: str
    symlinks: tuple[Path, ...] = ()


def install_service(host: Host, manager: ServiceManager) -> ServiceResult:
    """Write the service file."""
    require_unconfined_user(host, "installed")
    service = _build_service(host, manager)
    # Not `host.derive`: this host must have only the service's environment.
    service_host = Host(_get_service_environment(host) | {"HOME": host.paths.home}, host.cwd, host.screen)
    errors = (error for context in service_host.contexts for error in unset_variables(service_host, context))
    missing_variables = sorted({error.details["variable"] for error in errors})
    service.path.parent.mkdir(parents=True, exist_ok=True)
    replace_file(str(service.path), service.contents, mode=0o644)
    return {
        "manager": manager,
        "file": str(service.path),
        "missing_variables": missing_variables,
        "action": "written",
        "next": service.enable_command,
    }


def remove_service(host: Host, manager: ServiceManager) -> ServiceResult:
    """Delete the service file. A running daemon is not stopped."""
    require_unconfined_user(host, "removed")
    service = _build_service(host, manager)
    was_installed = service.path.exists()
    for path in (service.path, *service.symlinks):
        path.unlink(missing_ok=True)
    return {
        "manager": manager,
        "file": str(service.path),
        "missing_variables": [],
        "action": "removed" if was_installed else "absent",
        "next": service.disable_command if was_installed else None,
    }


def _get_service_environment(host: Host) -> dict[str, str]:
    return {name: host.env[name] for name in _INHERITED_VARIABLES if host.env.get(name)}


def _build_service(host: Host, manager: ServiceManager) -> _Service:
    env = _get_service_environment(host)
    if not all(value.isprintable() for value in (*build_daemon_command(), *env.values())):
        message = f"The program's path or one of {', '.join(_INHERITED_VARIABLES)} holds a control character."
        raise AbError(message, "Correct it.")
    return _build_launchd_job(host, env) if manager == "launchd" else _build_systemd_unit(host, env)


def _build_systemd_unit(host: Host, env: dict[str, str]) -> _Service:
    directory = Path(host.paths.config).parents[1] / "systemd" / "user"
    text = _SYSTEMD_TEMPLATE.format(
        command=" ".join(map(_quote_for_systemd, build_daemon_command())),
        variables=" ".join(_quote_for_systemd(f"{name}={value}") for name, value in env.items()),
    )
    reload_command = "systemctl --user daemon-reload"
    return _Service(
        directory / _SYSTEMD_UNIT,
        text.encode(),
        enable_command=f"{reload_command} && systemctl --user enable --now {_SYSTEMD_UNIT}",
        disable_command=f"systemctl --user stop {_SYSTEMD_UNIT}; {reload_command}",
        symlinks=(directory / "default.target.wants" / _SYSTEMD_UNIT,),
    )


def _quote_for_systemd(value: str) -> str:
    return '"' + value.replace("\\", "\\\\").replace('"', '\\"').replace("%", "%%") + '"'


def _build_launchd_job(host: Host, env: dict[str, str]) -> _Service:
    path = Path(host.paths.home, "Library", "LaunchAgents", f"{_LAUNCHD_LABEL}.plist")
    job = {
        "Label": _LAUNCHD_LABEL,
        "ProgramArguments": build_daemon_command(),
        "EnvironmentVariables": env,
        "RunAtLoad": True,
        "KeepAlive": {"SuccessfulExit": False},
        "ThrottleInterval": 30,
        "SoftResourceLimits": {"NumberOfFiles": 4096},
    }
    domain = f"gui/{os.getuid()}"
    return _Service(
        path,
        plistlib.dumps(job),
        enable_command=f"launchctl bootstrap {domain} {shlex.quote(str(path))}",
        disable_command=f"launchctl bootout {domain}/{_LAUNCHD_LABEL}",
    )
