"""Writes files into a run's HOME. The agent may have created symbolic links there, so none is followed."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial


def link_login(home: str, relative_path: str, target: str | None) -> None:
    """Replace `relative_path` with a symbolic link to `target`, or only remove it if `target` is None.

    The link lets runs share the login file and nothing else, without copying a token.
    """
    with _prepare_path(home, relative_path) as (parent_fd, name):
        if target:
            os.symlink(target, name, dir_fd=parent_fd)


def write_home_file(home: str, relative_path: str, text: str) -> None:
    """Replace `relative_path` with a private file that contains `text`."""
    with _prepare_path(home, relative_path) as (parent_fd, name):
        opener = partial(os.open, mode=0o600, dir_fd=parent_fd)
        with open(name, "x", encoding="utf-8", opener=opener) as file:
            file.write(text)


@contextmanager
def _prepare_path(home: str, relative_path: str) -> Iterator[tuple[int, str]]:
    """Create the parent directories and remove any existing file. Yield the parent's descriptor and the file name."""
    *directories, name = relative_path.split("/")
    parent_fd = os.open(home, os.O_DIRECTORY)
    try:
        for directory in directories:
            with suppress(FileExistsError):
                os.mkdir(directory, 0o700, dir_fd=parent_fd)
            child_fd = os.open(directory, os.O_DIRECTORY | os.O_NOFOLLOW, dir_fd=parent_fd)
            os.close(parent_fd)
            parent_fd = child_fd
        with suppress(FileNotFoundError):
            os.unlink(name, dir_fd=parent_fd)
        yield parent_fd, name
    finally:
        os.close(parent_fd)
