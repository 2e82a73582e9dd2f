"""Selection of the store that a merge or repair command acts on."""

import os
from functools import cached_property
from typing import override

from allbeads.errors import AbError, AmbiguousError, NotFoundError, StoreError, UsageError, suggest_spelling
from allbeads.git import Git
from allbeads.host import Host
from allbeads.model import Rig
from allbeads.paths import list_ancestor_directories
from allbeads.process import ProcessResult
from allbeads.repository import get_main_checkout
from allbeads_storage.beads_directory import BeadsDirectory
from allbeads_storage.discovery import find_beads_directory
from allbeads_storage.layout import detect_layout


class _StoreGit(Git):
    """A git runner whose errors name the store's directory and have the general error code."""

    @override
    def build_error(self, command: str, result: ProcessResult) -> AbError:
        hint = "The store must be in a git repository that you can write to."
        return AbError(f"git failed in {self.cwd}: {result.complaint}", hint)


class TargetStore:
    """A rig's store. `path` is the real path of its JSONL file."""

    def __init__(self, host: Host, rig: Rig, directory: BeadsDirectory) -> None:
        self.host = host
        self.rig = rig
        self.directory = directory
        self.path = os.path.realpath(directory.jsonl_path)

    @cached_property
    def git(self) -> Git:
        """A git runner in the directory of the JSONL file."""
        return _StoreGit.for_context(self.host, self.rig.context, os.path.dirname(self.path))

    def require_jsonl(self) -> None:
        """Raise StoreError if this is a Dolt store."""
        if detect_layout(self.directory).startswith("dolt"):
            message = f"{self.directory.path} is a Dolt store, whose JSONL is only an export."
            raise StoreError(message, "Dolt merges its own data. `bd export` regenerates the file.")


def find_target_store(
    host: Host, path: str | None = None, rig_name: str | None = None, context: str | None = None
) -> TargetStore:
    """Find a store by its rig's name, or else by `path` or the current directory. It need not be registered."""
    if path and rig_name:
        raise UsageError("Both a PATH and --rig were given.", "Give one of them.")
    if rig_name:
        rig = _find_rig_by_name(host, rig_name, context)
    else:
        rig = _find_rig_by_path(host, host.paths.expand(path or ".", host.cwd))
    if context and host.context(context).name != rig.context:
        raise NotFoundError(f"{rig.path} is not a rig of the context `{context}`.", "Name the rig with --rig.")
    directory = find_beads_directory(rig)
    if directory is None:
        raise NotFoundError(f"{rig.path} has no Beads store.", "Check the rig's path with `ab rig list`.")
    return TargetStore(host, rig, directory)


def _find_rig_by_name(host: Host, name: str, context_name: str | None) -> Rig:
    contexts = [host.context(context_name)] if context_name else host.contexts.values()
    rigs = [rig for context in contexts for rig in context.rigs]
    matches = [rig for rig in rigs if name.lower() in (rig.name.lower(), rig.full_name.lower())]
    if not matches:
        hint = suggest_spelling(name, [rig.name for rig in rigs]) or "`ab rig list` shows the rigs."
        raise NotFoundError(f"There is no rig `{name}`.", hint)
    if len(matches) > 1:
        choices = ", ".join(rig.full_name for rig in matches)
        raise AmbiguousError(f"Several contexts have a rig `{name}`.", f"Name one of: {choices}.")
    return matches[0]


def _find_rig_by_path(host: Host, path: str) -> Rig:
    if not os.path.exists(path):
        raise NotFoundError(f"{path} does not exist.", "Give the path of a repository or of its store.")
    rigs = {os.path.realpath(rig.path): rig for context in host.settings.contexts.values() for rig in context.rigs}
    for directory in list_ancestor_directories(os.path.realpath(path)):
        if rig := rigs.get(directory) or rigs.get(get_main_checkout(directory)):
            if rig.context not in host.contexts:
                raise AbError("That repository is not in this context.", "Name one of this context's rigs with --rig.")
            return rig._replace(path=directory)
        is_checkout = os.path.exists(os.path.join(directory, ".git"))
        # ~/.beads holds bd's global files, and is not a store.
        if os.path.isdir(os.path.join(directory, ".beads")) and (is_checkout or directory != host.paths.home):
            return Rig(host.confined_to or "", "", directory, "found")
        if is_checkout:
            break
    raise NotFoundError(f"There is no Beads store at {path}.", "Go to a repository, or name one with --rig.")
