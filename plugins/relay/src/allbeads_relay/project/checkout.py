"""Finds the checkout that a project command applies to, and adds files to it without overwriting or leaving it."""

import os
from collections.abc import Iterable

from allbeads.errors import UsageError
from allbeads.files import read_file
from allbeads.host import Host
from allbeads.model import Rig
from allbeads.paths import list_ancestor_directories
from allbeads.repository import find_enclosing_checkout, get_git_common_directory, get_main_checkout
from allbeads_agents.api import is_inside, require_project_path
from allbeads_federation.api import IMPLICIT_CONTEXT, Caller, Fleet, get_default_rig_name, select_target_rig
from allbeads_relay.git.runner import build_exclude_pattern


def resolve_project_rig(host: Host, caller: Caller) -> Rig:
    """Return the rig that `caller` names, else the project around the working directory, which may have no store."""
    if caller.rig or caller.context:
        return select_target_rig(host, caller)
    fleet = Fleet(host)
    working_directory = os.path.realpath(host.cwd)
    checkout = find_enclosing_checkout(working_directory)
    root = os.path.realpath(get_main_checkout(checkout)) if checkout else working_directory
    if rig := fleet.current_rig:
        # A repository inside a rig's directory is a separate project.
        is_nested = checkout and os.path.realpath(rig.path) in list_ancestor_directories(root)[1:]
        if not is_nested:
            return rig
    if (fleet.is_registered and host.env.get("AB_CONTEXT")) or root == os.path.realpath(host.paths.home):
        raise UsageError("This directory is in none of your projects.", "Run it inside one, or add --rig NAME.")
    return Rig(IMPLICIT_CONTEXT, get_default_rig_name(root), root, "found")


def is_visible_rig(host: Host, rig: Rig) -> bool:
    """Return whether other commands can find the beads of `rig`."""
    return rig in Fleet(host).visible_rigs


def create_file(root: str, relative_path: str, text: str) -> bool:
    """Write a new file, and return True. Return False if the path exists, even as a broken symlink."""
    if os.path.lexists(os.path.join(root, relative_path)):
        return False
    path = require_project_path(root, relative_path)
    os.makedirs(os.path.dirname(path), exist_ok=True)
    with open(path, "xb") as file:
        file.write(text.encode())
    return True


def exclude_paths(root: str, relative_paths: Iterable[str]) -> list[str]:
    """Add paths to the clone's `info/exclude`. Return their patterns, or none if that file cannot be used."""
    git_directory = get_git_common_directory(root)
    if not os.path.isfile(os.path.join(git_directory, "HEAD")) or not is_inside(git_directory, "info/exclude"):
        return []
    path = os.path.join(git_directory, "info", "exclude")
    patterns = [build_exclude_pattern(relative_path) for relative_path in relative_paths]
    content = read_file(path) if os.path.exists(path) else b""
    if new_lines := [line for line in map(os.fsencode, patterns) if line not in content.splitlines()]:
        os.makedirs(os.path.dirname(path), exist_ok=True)
        separator = b"\n" if content and not content.endswith(b"\n") else b""
        with open(path, "ab") as file:
            file.write(separator + b"\n".join(new_lines) + b"\n")
    return patterns
