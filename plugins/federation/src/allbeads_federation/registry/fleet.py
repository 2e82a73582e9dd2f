"""The set of rigs that one invocation works with, and lookups in it."""

import os
from collections import Counter
from collections.abc import Mapping
from functools import cached_property

from allbeads.errors import AbError, AmbiguousError, NotFoundError, suggest_spelling
from allbeads.host import Host
from allbeads.model import Rig
lazy from allbeads.paths import list_ancestor_directories
lazy from allbeads.repository import get_main_checkout
lazy from allbeads_federation.registry.discovery import discover_rigs, find_enclosing_repository


class Fleet:
    """The registered rigs or, if the config has no context, the rigs near the current directory.

    Attributes:
        rigs: Every rig, including those that `AB_CONTEXT` hides.
        visible_rigs: The rigs that may be named in output.
        is_registered: False if the rigs were discovered.
    """

    def __init__(self, host: Host) -> None:
        self._host = host
        self.rigs = [rig for context in host.settings.contexts.values() for rig in context.rigs]
        self.visible_rigs = [rig for context in host.contexts.values() for rig in context.rigs]
        self.is_registered = bool(host.settings.contexts)
        if not self.is_registered:
            self.rigs = self.visible_rigs = discover_rigs(host)
            legacy_config_path = host.paths.config.removesuffix(".toml") + ".yaml"
            if not os.path.exists(host.paths.config) and os.path.isfile(legacy_config_path):
                host.screen.warn("Your config.yaml is not imported yet. Run `ab init`.")

    def get_unique_name(self, rig: Rig) -> str:
        """Return the rig's name, qualified by its context if another visible rig has the same name."""
        return rig.full_name if self._name_counts[rig.name.lower()] > 1 else rig.name

    def format_uri(self, rig: Rig, bead_id: str) -> str:
        """Return the `bead://` URI of a bead."""
        return f"bead://{self.get_unique_name(rig)}/{bead_id}"

    def find_rigs_by_name(self, name: str, context: str | None = None) -> list[Rig]:
        """Return the rigs that match `name` or `context/name` in any letter case, or raise NotFoundError."""
        candidates = self.in_context(context)
        matches = [rig for rig in candidates if name.lower() in (rig.name.lower(), rig.full_name.lower())]
        if not matches:
            scope = f" in `{context}`" if context else ""
            hint = suggest_spelling(name, map(self.get_unique_name, candidates)) or "`ab rig list` shows the rigs."
            raise NotFoundError(f"There is no rig `{name}`{scope}.", hint)
        return matches

    def resolve_rig(self, name: str, context: str | None = None) -> Rig:
        """Return the rig of that name. If several contexts have one, use the current directory's context or raise."""
        matches = self.find_rigs_by_name(name, context)
        if len(matches) > 1 and self.current_rig:
            matches = [rig for rig in matches if rig.context == self.current_rig.context] or matches
        if len(matches) > 1:
            choices = ", ".join(rig.full_name for rig in matches)
            raise AmbiguousError(f"Several contexts have a rig `{name}`.", f"Name one of: {choices}.")
        return matches[0]

    def in_context(self, context: str | None) -> list[Rig]:
        """Return the rigs of `context`, or all visible rigs for None. Raise NotFoundError for an unknown context."""
        if context is None:
            return self.visible_rigs
        rigs = [rig for rig in self.visible_rigs if rig.context.lower() == context.lower()]
        if not rigs:
            self._host.context(context)  # raises unless the context exists and is merely empty
        return rigs

    def select_rigs(self, context: str | None, rig: str | None) -> list[Rig]:
        """Return the rigs that `--context` and `--rig` select."""
        return self.in_context(context) if rig is None else [self.resolve_rig(rig, context)]

    @cached_property
    def current_rig(self) -> Rig | None:
        """The visible rig that contains the current directory."""
        return self.find_rig_containing(self._host.cwd)

    @property
    def unregistered_repository(self) -> str | None:
        """The repository that contains the current directory, if it has a store but is not a rig."""
        return None if self.current_rig else find_enclosing_repository(self._host)

    def find_rig_containing(self, path: str) -> Rig | None:
        """Return the visible rig that contains `path`, in its main checkout or in one of its worktrees."""
        return _find_containing_rig(path, self._rigs_by_path)

    def require_path_in_context(self, path: str) -> None:
        """Raise if `path` is in a rig that `AB_CONTEXT` hides. The error names neither that rig nor its context."""
        if self._host.confined_to:
            all_rigs_by_path = {os.path.realpath(rig.path): rig for rig in self.rigs} | self._rigs_by_path
            rig = _find_containing_rig(path, all_rigs_by_path)
            if rig and rig not in self.visible_rigs:
                raise AbError("That repository is not in this context.", "Go to one of this context's rigs.")

    @cached_property
    def _rigs_by_path(self) -> dict[str, Rig]:
        return {os.path.realpath(rig.path): rig for rig in self.visible_rigs}

    @cached_property
    def _name_counts(self) -> Counter[str]:
        return Counter(rig.name.lower() for rig in self.visible_rigs)


def _find_containing_rig(path: str, rigs_by_path: Mapping[str, Rig]) -> Rig | None:
    for directory in list_ancestor_directories(os.path.realpath(path)):
        if rig := rigs_by_path.get(directory) or rigs_by_path.get(get_main_checkout(directory)):
            return rig
    return None


def get_clones_directory(host: Host) -> str:
    """Return the directory into which rigs that have no local checkout are cloned."""
    return os.path.join(host.paths.state, "clones")
