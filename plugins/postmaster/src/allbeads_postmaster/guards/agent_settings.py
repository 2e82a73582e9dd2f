"""Installs and removes the hooks in the settings of Claude Code and Codex. No tracked file is ever written."""

import json
import os
import re
import shlex
from contextlib import suppress
from typing import NamedTuple, NotRequired, TypedDict

from allbeads.errors import AbError
from allbeads.files import compute_short_hash, read_file, read_text, replace_file
from allbeads.host import Host
from allbeads.model import Record, Rig
from allbeads.repository import find_enclosing_checkout, get_main_checkout
from allbeads.state import JsonFormat
from allbeads_postmaster.guards.installation import (
    GuardStatus,
    create_git,
    find_command_problem,
    format_allbeads_command,
    resolve_git_path,
)
from allbeads_postmaster.guards.tool_calls import EDIT_TOOLS, IDENTITY_TOOLS
lazy from allbeads.git import Git


class _CliProfile(NamedTuple):
    """Where an agent CLI keeps its settings, and which events end a turn."""

    project_file: str
    user_file: str
    directory_variable: str
    end_events: tuple[str, ...]
    note: str


class _Hook(TypedDict):
    type: str
    command: str
    timeout: int


class _HookGroup(TypedDict):
    matcher: NotRequired[str]
    hooks: list[_Hook]


_CLI_PROFILES = frozendict(
    claude=_CliProfile(
        project_file=".claude/settings.local.json",
        user_file="settings.json",
        directory_variable="CLAUDE_CONFIG_DIR",
        end_events=("Stop", "StopFailure", "SessionEnd"),
        note="Restart any Claude Code session that is open there.",
    ),
    codex=_CliProfile(
        project_file=".codex/hooks.json",
        user_file="hooks.json",
        directory_variable="CODEX_HOME",
        end_events=("Stop", "SessionEnd"),
        note="Codex silently skips hooks until you trust them: start it there, trust the directory, then approve them "
        "under /hooks. Unattended, `codex exec` needs --trust and --dangerously-bypass-hook-trust.",
    ),
)
_HOOK_TIMEOUT = 120  # longer than the mail store's busy timeout, since a hook that times out allows the edit
_SESSION_END_TIMEOUT = 3  # the maximum that Codex allows for that event
_COMMAND_MARKER = " guard hook "
_BACKUP_FORMAT = JsonFormat(1, damage_hint="Delete it, then try again.")
"""The text of a settings file before the first install, or null if the file did not exist."""


class _SettingsFile:
    """The project's settings file, or the user's, which serves when the repository tracks its own."""

    def __init__(self, host: Host, rig: Rig, cli: str, *, is_user_file: bool) -> None:
        self._host = host
        self.cli = cli
        self.is_user_file = is_user_file
        rig_path = os.path.realpath(rig.path)
        self.checkout = get_main_checkout(find_enclosing_checkout(rig_path) or rig.path)
        self.command_suffix = _COMMAND_MARKER + cli
        profile = _CLI_PROFILES[cli]
        if is_user_file:
            self.command_suffix += f" --only {shlex.quote(rig_path)}"
            directory = host.env.get(profile.directory_variable) or os.path.join(host.paths.home, f".{cli}")
            self.path = os.path.join(directory, profile.user_file)
        else:
            self.path = os.path.join(self.checkout, profile.project_file)
        self.backup_path = os.path.join(host.paths.state, "guards", f"{compute_short_hash(self.path)}.json")

    def is_modifiable(self) -> bool:
        """Return false if the file is tracked, or a link in the repository points it outside."""
        real_path = os.path.realpath(self.path)
        if not self.is_user_file and not real_path.startswith(os.path.realpath(self.checkout) + "/"):
            return False
        git = self._find_repository()
        return git is None or not git.get_output("ls-files", "--", real_path)

    def has_guard(self) -> bool:
        """Return whether the guard is installed here. A file without the marker is not parsed, so it may be invalid."""
        has_marker = os.path.isfile(self.path) and _COMMAND_MARKER.encode() in read_file(self.path)
        return has_marker and bool(self.list_guard_commands())

    def read(self) -> Record:
        return _parse_settings(read_text(self.path) if os.path.exists(self.path) else "", self.path)

    def write(self, document: Record) -> None:
        os.makedirs(os.path.dirname(self.path), exist_ok=True)
        text = json.dumps(document, indent=2, ensure_ascii=False) + "\n"
        replace_file(self.path, text.encode(errors="backslashreplace"), mode=0o666)

    def list_guard_commands(self) -> list[str]:
        groups = [group for event_groups in self.read().get("hooks", {}).values() for group in event_groups]
        return [hook["command"] for group in groups for hook in group.get("hooks", ()) if self._is_guard_hook(hook)]

    def read_without_guard(self) -> Record:
        """Return the document without the guard's hooks, and without the groups and events that this empties."""
        document = self.read()
        for groups in document.get("hooks", {}).values():
            for group in list(groups):
                if any(map(self._is_guard_hook, group.get("hooks", ()))):
                    group["hooks"] = [hook for hook in group["hooks"] if not self._is_guard_hook(hook)]
                    if not group["hooks"]:
                        groups.remove(group)
        return _drop_empty_hooks(document)

    def set_git_excluded(self, is_excluded: bool) -> None:
        """Add the file to the repository's `info/exclude`, or remove it from there."""
        if (git := self._find_repository()) is None:
            return
        pattern = re.sub(r"[\\*?\[]", r"\\\g<0>", os.path.realpath(self.path).removeprefix(git.cwd))
        entry = os.fsencode(f"\n# AllBeads guard\n{pattern}\n")
        exclude_path = resolve_git_path(git, "--git-path", "info/exclude")
        old_content = read_file(exclude_path) if os.path.exists(exclude_path) else b""
        new_content = old_content.replace(entry, b"") + (entry if is_excluded else b"")
        if new_content != old_content:
            os.makedirs(os.path.dirname(exclude_path), exist_ok=True)
            replace_file(exclude_path, new_content, mode=0o666)

    def list_worktree_directories(self) -> list[str]:
        """Return each worktree's `.codex` directory. Codex runs the main checkout's hooks only where that exists."""
        if self.cli != "codex" or self.is_user_file or (git := self._find_repository()) is None:
            return []
        worktrees = re.findall(r"(?m)^worktree (.+)$", git.get_output("worktree", "list", "--porcelain"))
        return [os.path.join(worktree, ".codex") for worktree in worktrees if os.path.isdir(worktree)]

    def _find_repository(self) -> Git | None:
        checkout = find_enclosing_checkout(os.path.realpath(self.path))
        return create_git(self._host, checkout) if checkout else None

    def _is_guard_hook(self, hook: _Hook) -> bool:
        return f"{self.command_suffix} || " in str(hook.get("command"))


def install_guard(host: Host, rig: Rig, cli: str) -> GuardStatus:
    """Add the hooks to the project's settings, or to the user's if the project's are tracked."""
    candidates = _list_settings_files(host, rig, cli)
    settings = next((candidate for candidate in candidates if candidate.is_modifiable()), None)
    if settings is None:
        paths = " and ".join(candidate.path for candidate in candidates)
        raise AbError(f"{paths} are tracked, and the guard names a path of this machine.", "Stop tracking one of them.")
    document = settings.read_without_guard()
    if _COMMAND_MARKER not in json.dumps(settings.read().get("hooks")):
        original = read_file(settings.path).decode() if os.path.exists(settings.path) else None
        _BACKUP_FORMAT.write(settings.backup_path, {"original": original})
    for event, group in _build_hook_groups(cli, format_allbeads_command() + settings.command_suffix):
        document.setdefault("hooks", {}).setdefault(event, []).append(group)
    settings.set_git_excluded(True)
    settings.write(document)
    for directory in settings.list_worktree_directories():
        os.makedirs(directory, exist_ok=True)
    return get_guard_status(host, rig, cli)


def remove_guard(host: Host, rig: Rig, cli: str) -> GuardStatus:
    """Remove the hooks. A file without other changes since the install is restored byte for byte."""
    for settings in _list_settings_files(host, rig, cli):
        if settings.has_guard():
            _remove_hooks(settings)
    return get_guard_status(host, rig, cli)


def get_guard_status(host: Host, rig: Rig, cli: str) -> GuardStatus:
    """Return whether the hooks are installed, and any reason why they would not run."""
    project_file, user_file = _list_settings_files(host, rig, cli)
    settings = next((candidate for candidate in (project_file, user_file) if candidate.has_guard()), None)
    return {
        "guard": cli,
        "rig": rig.name,
        "installed": settings is not None,
        "hook": (settings or project_file).path,
        "problem": _find_problem(settings, user_file.path) if settings else None,
        "note": _CLI_PROFILES[cli].note if settings else "",
    }


def _list_settings_files(host: Host, rig: Rig, cli: str) -> tuple[_SettingsFile, _SettingsFile]:
    return _SettingsFile(host, rig, cli, is_user_file=False), _SettingsFile(host, rig, cli, is_user_file=True)


def _remove_hooks(settings: _SettingsFile) -> None:
    document = settings.read_without_guard()
    backup = _BACKUP_FORMAT.read(settings.backup_path, lambda fields: {"original": fields["original"]})
    original: str | None = backup["original"] if backup else "{}\n"
    original_document = _parse_settings((original or "").removeprefix("\ufeff"), settings.backup_path)
    if document != _drop_empty_hooks(original_document):
        settings.write(document)
        if original is None or settings.is_user_file:
            return  # the remaining settings are private, so the file stays excluded
    elif original is not None:
        replace_file(settings.path, original.encode())
    else:
        os.unlink(settings.path)
        for directory in (os.path.dirname(settings.path), *settings.list_worktree_directories()):
            with suppress(OSError):
                os.rmdir(directory)
    settings.set_git_excluded(False)
    with suppress(FileNotFoundError):
        os.unlink(settings.backup_path)


def _build_hook_groups(cli: str, command: str) -> list[tuple[str, _HookGroup]]:
    """Return each event with a group that runs `command`.

    If the command fails before an edit, exit code 2 denies the edit. For any other event that code would stop the
    agent, or prevent it from stopping.
    """

    def build_group(event: str, matcher: str | None = None, on_failure: str = "exit 1") -> tuple[str, _HookGroup]:
        timeout = _SESSION_END_TIMEOUT if event == "SessionEnd" else _HOOK_TIMEOUT
        hook: _Hook = {"type": "command", "command": f"{command} || {on_failure}", "timeout": timeout}
        return event, {"matcher": matcher, "hooks": [hook]} if matcher else {"hooks": [hook]}

    deny = "{ echo 'The AllBeads guard could not run, so the edit is denied. Tell the user.' >&2; exit 2; }"
    return [
        build_group("PreToolUse", "|".join(EDIT_TOOLS), deny),
        build_group("PreToolUse", f"^(Bash|mcp__.+__({'|'.join(IDENTITY_TOOLS)}))$"),
        *map(build_group, ("SessionStart", "UserPromptSubmit", "PostToolUse", *_CLI_PROFILES[cli].end_events)),
    ]


def _find_problem(settings: _SettingsFile, user_file_path: str) -> str | None:
    commands = settings.list_guard_commands()
    if len(commands) != len(_build_hook_groups(settings.cli, "")):
        return "Some of its hooks are missing. Install it again."
    for directory in settings.list_worktree_directories():
        if not os.path.isdir(directory):
            worktree = os.path.dirname(directory)
            return f"Codex runs no hooks in {worktree}, which has no .codex directory. Install it again."
    if settings.cli == "claude" and (path := _find_disabling_file(settings.checkout, user_file_path)):
        return f"`disableAllHooks` in {path} turns it off."
    return find_command_problem(commands[0])


def _find_disabling_file(checkout: str, user_file_path: str) -> str | None:
    """Return the first file that sets `disableAllHooks`, if it sets it to true."""
    for path in (f"{checkout}/.claude/settings.local.json", f"{checkout}/.claude/settings.json", user_file_path):
        with suppress(OSError, AbError, KeyError):
            return path if _parse_settings(read_text(path), path)["disableAllHooks"] else None
    return None


def _drop_empty_hooks(document: Record) -> Record:
    pruned = dict(document)
    pruned["hooks"] = {event: groups for event, groups in document.get("hooks", {}).items() if groups}
    if not pruned["hooks"]:
        del pruned["hooks"]
    return pruned


def _parse_settings(text: str, path: str) -> Record:
    hint = "Fix it, then try again. It was not changed."
    try:
        document = json.loads(text.strip() or "{}")
    except ValueError as error:
        raise AbError(f"{path} is not valid JSON: {error}.", hint) from None
    if not (isinstance(document, dict) and _is_hook_table(document.get("hooks", {}))):
        raise AbError(f"{path} is not an object whose `hooks` give a list of groups for each event.", hint)
    return document


def _is_hook_table(value: object) -> bool:
    return isinstance(value, dict) and all(
        _is_object_list(groups) and all(_is_object_list(group.get("hooks", [])) for group in groups)
        for groups in value.values()
    )


def _is_object_list(value: object) -> bool:
    return isinstance(value, list) and all(isinstance(item, dict) for item in value)
