"""Installs and removes the pre-commit hook. Only files inside `.git` change, and no other hook is edited.

An existing hook in `.git/hooks` moves to a sibling directory, where its name, its neighbours and relative links remain
valid. If `core.hooksPath` names a tracked or shared directory, git is redirected to a directory of proxy hooks instead.
"""

import os
import re
import shlex
from contextlib import suppress

from allbeads.errors import AbError
from allbeads.files import read_file, replace_file
from allbeads.host import Host
from allbeads.model import Rig
from allbeads_postmaster.guards.installation import (
    GuardStatus,
    create_git,
    find_command_problem,
    format_allbeads_command,
    resolve_git_path,
)

# Removal compares installed scripts with the text that this module generates, so that text must not change.
_MARKER = "# Written by AllBeads. `ab guard remove git` undoes it."
_CHECK_LINE_PATTERN = re.compile(r"^(.+) guard check \|\| .*# AllBeads\n", re.MULTILINE)
_BACKUP_SUFFIX = ".before-allbeads"
_CALL_PREVIOUS_HOOK = (
    f'earlier="$(dirname "$0"){_BACKUP_SUFFIX}/pre-commit"\n[ ! -x "$earlier" ] || "$earlier" "$@" || exit\n'
)
_MAX_SCRIPT_BYTES = 1 << 20
_ALWAYS_PROXIED_HOOKS = (
    "applypatch-msg",
    "pre-applypatch",
    "post-applypatch",
    "pre-commit",
    "pre-merge-commit",
    "prepare-commit-msg",
    "commit-msg",
    "post-commit",
    "pre-rebase",
    "post-checkout",
    "post-merge",
    "pre-push",
    "post-rewrite",
)
_CONDITIONALLY_PROXIED_HOOKS = (
    "pre-receive",
    "update",
    "proc-receive",
    "post-receive",
    "post-update",
    "reference-transaction",
    "push-to-checkout",
    "pre-auto-gc",
    "sendemail-validate",
    "post-index-change",
)
"""Proxied only if they exist, because their presence alone slows git down or changes its behaviour."""


class _HookLayout:
    """The hook directories of one repository."""

    def __init__(self, host: Host, rig: Rig) -> None:
        self.git = create_git(host, rig.path)
        common_directory = resolve_git_path(self.git, "--git-common-dir")
        self.default_directory = os.path.join(common_directory, "hooks")
        self.proxy_directory = os.path.join(common_directory, "allbeads-hooks")

    def get_active_directory(self) -> str:
        """Return the directory from which git currently runs hooks."""
        return resolve_git_path(self.git, "--git-path", "hooks")

    def remove_redirect(self) -> None:
        """Stop including the config file that points git to the proxy directory."""
        self.git.run("config", "--local", "--unset-all", "include.path", "/allbeads-hooks/config$")


def install_guard(host: Host, rig: Rig) -> GuardStatus:
    """Make git run `ab guard check` before each commit, in addition to the existing hooks."""
    layout = _HookLayout(host, rig)
    layout.remove_redirect()
    hooks_directory = layout.get_active_directory()
    if hooks_directory == layout.default_directory:
        _install_hook(hooks_directory)
    else:
        _install_proxy_hooks(layout, hooks_directory)
    status = get_guard_status(host, rig)
    if not status["installed"]:
        remove_guard(host, rig)
        message = f"git takes hooks from {hooks_directory}, by a setting that overrides the repository's own."
        hint = f"Add this line to the pre-commit hook there: {format_allbeads_command()} guard check || exit 1"
        raise AbError(message, hint)
    return status


def remove_guard(host: Host, rig: Rig) -> GuardStatus:
    """Undo `install_guard`, keeping whatever other tools have added since."""
    layout = _HookLayout(host, rig)
    layout.remove_redirect()
    for name in _list_directory(layout.proxy_directory):
        path = os.path.join(layout.proxy_directory, name)
        if _MARKER in _read_script(path):
            os.unlink(path)
    with suppress(OSError):
        os.rmdir(layout.proxy_directory)
    _remove_hook(layout.default_directory)
    return get_guard_status(host, rig)


def get_guard_status(host: Host, rig: Rig) -> GuardStatus:
    """Return whether the active pre-commit hook runs the check, and any reason why it would fail."""
    hook = os.path.join(_HookLayout(host, rig).get_active_directory(), "pre-commit")
    match = _CHECK_LINE_PATTERN.search(_read_script(hook))
    problem = None
    if match and not os.access(hook, os.X_OK):
        problem = "git skips it, as it is not executable. Install it again."
    elif match:
        problem = find_command_problem(match[1])
    return {"guard": "git", "rig": rig.name, "installed": bool(match), "hook": hook, "problem": problem, "note": ""}


def _install_hook(hooks_directory: str) -> None:
    hook = os.path.join(hooks_directory, "pre-commit")
    script = _read_script(hook)
    if _CHECK_LINE_PATTERN.search(script):
        _write_script(hook, _CHECK_LINE_PATTERN.sub(lambda _: _build_check_line(), script))
        return
    os.makedirs(hooks_directory, exist_ok=True)
    if os.path.lexists(hook):
        _move_existing_hook(hooks_directory)
    _write_script(hook, _build_script(_build_check_line(), _CALL_PREVIOUS_HOOK))


def _move_existing_hook(hooks_directory: str) -> None:
    backup_directory = hooks_directory + _BACKUP_SUFFIX
    backup = os.path.join(backup_directory, "pre-commit")
    os.makedirs(backup_directory, exist_ok=True)
    if os.path.lexists(backup):  # another tool has replaced the guard, and with it the hook that the guard called
        os.rename(backup, f"{backup}.replaced-{os.urandom(4).hex()}")
    for name in set(os.listdir(hooks_directory)) - {"pre-commit", *os.listdir(backup_directory)}:
        os.symlink(f"../hooks/{name}", os.path.join(backup_directory, name))
    os.rename(os.path.join(hooks_directory, "pre-commit"), backup)


def _remove_hook(hooks_directory: str) -> None:
    hook = os.path.join(hooks_directory, "pre-commit")
    remainder, match_count = _CHECK_LINE_PATTERN.subn("", _read_script(hook))
    if not match_count:
        return
    if remainder != _build_script(_CALL_PREVIOUS_HOOK):
        _write_script(hook, remainder)  # it has been extended, so it stays and still calls the previous hook
        return
    os.unlink(hook)
    backup_directory = hooks_directory + _BACKUP_SUFFIX
    with suppress(FileNotFoundError):
        os.rename(os.path.join(backup_directory, "pre-commit"), hook)
    for name in _list_directory(backup_directory):
        path = os.path.join(backup_directory, name)
        if os.path.islink(path) and os.readlink(path) == f"../hooks/{name}":
            os.unlink(path)
    with suppress(OSError):
        os.rmdir(backup_directory)


def _install_proxy_hooks(layout: _HookLayout, hooks_directory: str) -> None:
    """Redirect git with an included config file, which survives husky resetting `core.hooksPath` at `npm install`."""
    proxy_directory = layout.proxy_directory
    os.makedirs(proxy_directory, exist_ok=True)
    find_hooks = f"git config --path --get-all core.hooksPath | grep -vxF {shlex.quote(proxy_directory)} | tail -n 1"
    existing = [name for name in _CONDITIONALLY_PROXIED_HOOKS if os.path.exists(os.path.join(hooks_directory, name))]
    for name in (*_ALWAYS_PROXIED_HOOKS, *existing):
        path = os.path.join(proxy_directory, name)
        if os.path.exists(path) and _MARKER not in _read_script(path):
            continue  # another tool has installed its hook here
        script = _build_script(
            _build_check_line() if name == "pre-commit" else "",
            f"directory=$({find_hooks})\n",
            f'hook="${{directory:-$(git rev-parse --git-common-dir)/hooks}}/{name}"\n',
            '[ ! -x "$hook" ] || "$hook" "$@" || exit\n',
        )
        _write_script(path, script)
    config_path = os.path.join(proxy_directory, "config")
    replace_file(config_path, f"{_MARKER}\n".encode(), mode=0o666)
    layout.git.run_checked("config", "--file", config_path, "core.hooksPath", proxy_directory)
    layout.git.run_checked("config", "--local", "--add", "include.path", config_path)


def _build_check_line() -> str:
    return f"{format_allbeads_command()} guard check || exit 1 # AllBeads\n"


def _build_script(*lines: str) -> str:
    return f"#!/bin/sh\n{_MARKER}\n" + "".join(lines)


def _list_directory(directory: str) -> list[str]:
    return os.listdir(directory) if os.path.isdir(directory) else []


def _read_script(path: str) -> str:
    """Return the file's text, or "" if this module cannot have written it: it is missing, a link, or large."""
    if not os.path.isfile(path) or os.path.islink(path) or os.path.getsize(path) >= _MAX_SCRIPT_BYTES:
        return ""
    return os.fsdecode(read_file(path))


def _write_script(path: str, script: str) -> None:
    replace_file(path, os.fsencode(script), mode=0o755)
    os.chmod(path, os.stat(path).st_mode | 0o100)  # replacing a file keeps its old mode
