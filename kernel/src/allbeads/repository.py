"""Inspects a git checkout by reading its files, because starting git would double a command's run time."""

import os

from allbeads.files import read_text
from allbeads.paths import list_ancestor_directories


def get_git_common_directory(checkout: str) -> str:
    """Return the `.git` directory that `checkout` shares with its linked worktrees. It may not exist."""
    directory = os.path.join(checkout, ".git")
    if os.path.isfile(directory):
        directory = os.path.join(checkout, read_text(directory).removeprefix("gitdir:").strip())
        pointer = os.path.join(directory, "commondir")
        if os.path.isfile(pointer):
            directory = os.path.join(directory, read_text(pointer).strip())
    return os.path.normpath(directory)


def get_main_checkout(checkout: str) -> str:
    """Return the main checkout of a linked worktree. Return any other directory unchanged."""
    parent, name = os.path.split(get_git_common_directory(checkout))
    return parent if name == ".git" else checkout


def find_enclosing_checkout(start: str) -> str | None:
    """Return the nearest directory at or above `start` that contains `.git`, or None."""
    for directory in list_ancestor_directories(start):
        if os.path.exists(os.path.join(directory, ".git")):
            return directory
    return None
