"""Adds or removes the AllBeads section in a repository's instruction files, without changing the user's text."""

import os
import re
from collections.abc import Sequence
from typing import Literal, NamedTuple, TypedDict

from allbeads.errors import AbError, UsageError, suggest_spelling
from allbeads.files import read_file, replace_file
from allbeads.host import Host
from allbeads.repository import find_enclosing_checkout
from allbeads_federation.api import Fleet, find_enclosing_repository
from allbeads_setup.agent_guidance.managed_section import InstructionDocument

type FileAction = Literal["created", "added", "updated", "removed", "deleted", "kept", "skipped", "unchanged"]

_FILE_NAMES = ("AGENTS.md", "CLAUDE.md", "GEMINI.md")
_AGENTS_IMPORT = re.compile(rb"^@(?:\./)?AGENTS\.md[ \t\r]*$", re.MULTILINE)


class FileResult(TypedDict):
    """The outcome for one instruction file."""

    file: str
    action: FileAction
    note: str


class SetupResult(TypedDict):
    """The result of `ab setup`. `folder` is the repository's root."""

    folder: str
    remove: bool
    dry_run: bool
    files: list[FileResult]


class _FileChange(NamedTuple):
    action: FileAction
    note: str = ""
    data: bytes | None = None


def update_instruction_files(
    host: Host, names: Sequence[str] = (), *, remove: bool = False, dry_run: bool = False
) -> SetupResult:
    """Add, update or remove the section in the files `names` (default: all) of the current repository.

    Every file is validated before any is written, so an `AbError` leaves all of them unchanged.
    """
    root = find_enclosing_repository(host) or find_enclosing_checkout(host.cwd)
    if root is None:
        raise AbError(
            f"{host.cwd} is not in a repository.", "Run this in the repository whose agents should use beads."
        )
    root = os.path.realpath(root)
    if host.confined_to:
        Fleet(host).require_path_in_context(root)
    paths = {name: os.path.realpath(os.path.join(root, name)) for name in _FILE_NAMES}
    selected_names = sorted({_resolve_file_name(name) for name in names}) or _FILE_NAMES
    changes: dict[str, _FileChange] = {}
    names_by_path: dict[str, str] = {}
    for name in selected_names:
        path = paths[name]
        if not path.startswith(root + os.sep) or not path.lower().endswith(".md"):
            changes[name] = _FileChange(
                "skipped", "It is a link to something other than a Markdown file in this repository."
            )
        elif path in names_by_path:
            changes[name] = _FileChange("unchanged", f"It is the same file as {names_by_path[path]}.")
        else:
            is_shared = list(paths.values()).count(path) > 1
            changes[name] = _plan_change(path, remove, is_shared, has_agents_md=paths["AGENTS.md"] in names_by_path)
            names_by_path[path] = name
    for name, change in changes.items():
        if (change.data is not None) and os.path.exists(paths[name]) and not os.access(paths[name], os.W_OK):
            raise AbError(f"{paths[name]} is read-only. No file was changed.", "Make it writable, or name the others.")
    if not dry_run:
        for name, change in changes.items():
            if change.action == "deleted":
                os.unlink(paths[name])
            elif change.data is not None:
                replace_file(paths[name], change.data, mode=0o666)
    files = [FileResult(file=name, action=change.action, note=change.note) for name, change in changes.items()]
    return {"folder": root, "remove": remove, "dry_run": dry_run, "files": files}


def _resolve_file_name(argument: str) -> str:
    file_names = {name.lower().removesuffix(".md"): name for name in _FILE_NAMES}
    if name := file_names.get(argument.lower().removesuffix(".md")):
        return name
    raise UsageError(
        f"`ab setup` does not know `{argument}`.",
        suggest_spelling(argument, file_names) or f"Name {', '.join(file_names)}.",
    )


def _plan_change(path: str, remove: bool, is_shared: bool, has_agents_md: bool) -> _FileChange:
    exists = os.path.lexists(path)
    try:
        document = InstructionDocument(read_file(path) if exists else b"")
    except ValueError as error:
        raise AbError(f"{path} {error}.", "No file was changed.") from None
    section = document.section
    if section and not section.is_unmodified:
        return _FileChange(
            "kept", "Its AllBeads section was edited. To remove it, delete it and both markers manually."
        )
    if remove:
        if section is None:
            return _FileChange("unchanged", "It has no AllBeads section." if exists else "There is no such file.")
        remainder = document.render_without_section()
        return _FileChange(
            "deleted" if section.created_file and not remainder and not is_shared else "removed", data=remainder
        )
    if section:
        if section.is_current:
            return _FileChange("unchanged")
        return _FileChange("updated", data=document.render_with_section())
    if document.text.decode(errors="replace").removeprefix("./") in _FILE_NAMES:
        return _FileChange("skipped", "It is a link that git checked out as a plain file.")
    if has_agents_md and _AGENTS_IMPORT.search(document.text):
        return _FileChange("unchanged", "It imports AGENTS.md.")
    data = document.render_with_section(is_new_file=not exists)
    return _FileChange("added" if exists else "created", data=data)
