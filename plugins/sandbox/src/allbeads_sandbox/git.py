"""The parts of a git directory that are safe to expose. Its config, reflogs and submodules can contain credentials.

The safe parts are mounted individually. A mount over `config` alone would vanish when git replaced that file outside
the sandbox.
"""

import os
import re
from contextlib import suppress

from allbeads.files import read_text
from allbeads.git import Git
from allbeads.host import Host

_READABLE_ENTRIES = (
    *("HEAD", "index", "objects", "refs", "packed-refs"),
    *("reftable", "shallow", "info", "lfs/objects", "worktrees"),
)
_STORAGE_SETTING_PATTERN = (
    r"^(core\.(repositoryformatversion|bare|filemode|symlinks|ignorecase|precomposeunicode|autocrlf|eol)"
    r"|extensions\.(objectformat|refstorage|relativeworktrees))$"
)


def is_git_directory(path: str) -> bool:
    """Return whether `path` is a `.git` directory or a bare repository."""
    return all(os.path.exists(os.path.join(path, name)) for name in ("HEAD", "objects", "refs", "config"))


def list_readable_paths(git_directory: str) -> list[str]:
    """Return the paths that git needs to read the history, including alternate object directories."""
    paths = [os.path.join(git_directory, name) for name in _READABLE_ENTRIES]
    with suppress(FileNotFoundError):
        alternates = read_text(os.path.join(git_directory, "objects/info/alternates")).splitlines()
        paths += [os.path.join(git_directory, "objects", path) for path in alternates if path.endswith("objects")]
    return paths


def list_worktree_configs(git_directory: str) -> list[str]:
    """Return the per-worktree config files, which are below a readable path and must be hidden."""
    worktrees_directory = os.path.join(git_directory, "worktrees")
    names = os.listdir(worktrees_directory) if os.path.isdir(worktrees_directory) else []
    return [os.path.join(worktrees_directory, name, "config.worktree") for name in names]


def build_sanitized_config(host: Host, git_directory: str) -> str:
    """Return a config file with only the settings that describe the repository's storage format."""
    git = Git("/", {"PATH": host.env.get("PATH", os.defpath)})
    result = git.run(
        "config", "--file", os.path.join(git_directory, "config"), "--get-regexp", _STORAGE_SETTING_PATTERN
    )
    settings = re.findall(r"(?m)^(\w+)\.(\w+)(?: (\w+))?$", result.text)
    return "".join(f"[{section}]\n\t{key} = {value or 'true'}\n" for section, key, value in settings)
