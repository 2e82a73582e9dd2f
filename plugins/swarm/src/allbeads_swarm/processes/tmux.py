"""One tmux server for each context, with a session for each epic and a window for each bead."""

import os
import re
import shutil
from collections.abc import Sequence
lazy import subprocess

from allbeads.errors import AbError
from allbeads.files import compute_short_hash
from allbeads.host import Host
from allbeads.process import run
from allbeads_swarm.workers.model import Worker

_INHERITED_VARIABLES = ("HOME", "PATH", "LANG", "LC_ALL", "TMUX_TMPDIR", "PYTHONPATH")
_OPEN_ATTEMPTS = 3


def is_enabled(host: Host) -> bool:
    """Return whether the config allows tmux and it is installed."""
    return bool(host.settings.values["swarm"]["tmux"] and shutil.which("tmux", path=host.env.get("PATH")))


def build_minimal_environment(host: Host) -> dict[str, str]:
    """Return an environment without secrets. The server outlives its first worker, and any client can read it."""
    return {name: host.env[name] for name in _INHERITED_VARIABLES if name in host.env}


def build_command(host: Host, context: str) -> list[str]:
    """Return the start of a tmux command line for the context's server."""
    # The user's tmux.conf is not read, because it may destroy unattached sessions or restore old ones.
    return ["tmux", "-L", f"allbeads-{compute_short_hash(host.paths.state + context)[:10]}", "-f", os.devnull]


def open_window(host: Host, worker: Worker, argv: Sequence[str]) -> None:
    """Run `argv` in a new window of the worker's session, creating the session if necessary."""
    session = _get_session_name(worker)
    window_arguments = ["-d", "-n", _get_window_name(worker), *argv]
    # The session, or the whole server, may exit with its last window between two commands.
    for _ in range(_OPEN_ATTEMPTS):
        for subcommand in (["new-window", "-t", f"={session}:"], ["new-session", "-s", session]):
            command = [*build_command(host, worker.context), *subcommand, *window_arguments]
            result = run(command, env=build_minimal_environment(host), cwd=os.sep, timeout=30)
            if result.code == 0:
                return
    raise AbError(f"tmux could not open a window: {result.complaint}", "Run `ab config set swarm.tmux false`.")


def attach_window(host: Host, worker: Worker) -> bool:
    """Attach the terminal to the worker's window until the user detaches. Return False if tmux fails."""
    target = f"={_get_session_name(worker)}:={_get_window_name(worker)}"
    command = [*build_command(host, worker.context), "attach", "-t", target]
    env = build_minimal_environment(host) | {"TERM": host.env.get("TERM", "xterm")}
    # The kernel's process runner captures output and starts a new session, but this client needs the terminal.
    return subprocess.run(command, env=env, check=False).returncode == 0


def _get_session_name(worker: Worker) -> str:
    return _sanitize_name(worker.epic or worker.rig)


def _get_window_name(worker: Worker) -> str:
    epic_rig = worker.epic.partition("/")[0]
    return _sanitize_name(worker.id if epic_rig in ("", worker.rig) else f"{worker.rig}-{worker.id}")


def _sanitize_name(name: str) -> str:
    return re.sub(r"[^\w-]", "_", name.replace("/", "-"), flags=re.ASCII)[:80].lstrip("-") or "bead"
