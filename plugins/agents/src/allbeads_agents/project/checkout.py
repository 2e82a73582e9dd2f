"""Paths in a rig's checkout, and the checks that must pass before its files are read."""

import os

from allbeads.host import Host
from allbeads.model import Rig
from allbeads_agents.exit_statuses import STATUS_MISCONFIGURED, CommandStoppedError
from allbeads_federation.api import get_clones_directory

RELAY_DIRECTORY = ".agents/agent-relay"
ADAPTER_FILE = f"{RELAY_DIRECTORY}/adapter.json"
INSTRUCTION_FILES = ("AGENTS.md", "CLAUDE.md", "GEMINI.md")


def check_checkout(host: Host, rig: Rig) -> None:
    """Raise CommandStoppedError unless `rig` is a trusted checkout, as opposed to a clone of only its store."""
    if rig.path.startswith(get_clones_directory(host) + os.sep):
        message = f"{rig.full_name} has no checkout here, only a clone of its store."
        hint = f"Clone it, and run `ab rig add PATH --context {rig.context} --name {rig.name}`."
        raise CommandStoppedError(STATUS_MISCONFIGURED, message, hint)
    if rig.trust == "untrusted":
        message = f"{rig.full_name} is not trusted, and an adapter names programs to run."
        raise CommandStoppedError(
            STATUS_MISCONFIGURED, message, f"If you trust it, run `ab rig trust {rig.full_name}`."
        )


def is_inside(root: str, relative_path: str) -> bool:
    """Return whether a path, with its symlinks resolved, is under `root` and not in a `.git` directory."""
    real_path = os.path.realpath(os.path.join(root, relative_path))
    segments = os.path.relpath(real_path, os.path.realpath(root)).split(os.sep)
    return segments[0] != ".." and ".git" not in segments


def require_project_path(project_root: str, relative_path: str) -> str:
    """Return the joined path, or raise CommandStoppedError if a symlink leads it out of the project."""
    path = os.path.join(project_root, relative_path)
    if not is_inside(project_root, relative_path):
        message = f"{path} leads out of the project through a link."
        raise CommandStoppedError(STATUS_MISCONFIGURED, message, "Replace the link with a real file or directory.")
    return path
