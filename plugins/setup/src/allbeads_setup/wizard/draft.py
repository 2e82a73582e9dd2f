"""The in-memory config that `ab init` builds."""

import os
from collections.abc import Iterable
from contextlib import suppress
from itertools import chain

from allbeads.config.editor import ConfigDocument, ensure_table
from allbeads.errors import AbError
from allbeads.host import Host
from allbeads.model import Rig
from allbeads_federation.api import RigRegistrar, get_default_rig_name, sanitize_name, validate_name
from allbeads_setup.config.schema import ConfigSchema, KeyPath
from allbeads_setup.wizard.models import SkippedRepository
from allbeads_setup.wizard.owners import generate_numbered_names


class ConfigDraft:
    """A config document, with a record of the contexts and rigs that were added or skipped."""

    def __init__(self, host: Host, document: ConfigDocument) -> None:
        self.host = host
        self.document = document
        self.schema = ConfigSchema(host)
        self.registrar = RigRegistrar(host, document)
        self.new_contexts: list[str] = []
        self.new_rigs: list[Rig] = []
        self.skipped: list[SkippedRepository] = []
        self.explicit_keys: set[KeyPath] = set()
        """The keys that were set with `--set`."""
        self._spellings: dict[str, str] = {name.lower(): name for name in document.get("contexts", ())}

    @property
    def contexts(self) -> dict[str, ConfigDocument]:
        """The table of each context, by name."""
        return dict(self.document.get("contexts", {}))

    def has_context(self, name: str) -> bool:
        """Return whether the context `name` exists, ignoring case."""
        return name.lower() in self._spellings

    def ensure_context(self, name: str) -> str:
        """Create the context `name` if it is missing, and return its spelling in the config."""
        if not self.has_context(name):
            self._spellings[name.lower()] = validate_name(name)
            self.new_contexts.append(name)
            ensure_table(self.document, ["contexts", name])
        return self._spellings[name.lower()]

    def remove_contexts(self, names: Iterable[str]) -> None:
        """Remove the contexts `names` and their rigs."""
        for name in names:
            del self.document["contexts"][name], self._spellings[name.lower()]
        self.registrar = RigRegistrar(self.host, self.document)

    def find_unused_name(self, candidates: Iterable[str]) -> str:
        """Return the first of `candidates` that no context has."""
        return next(name for name in candidates if not self.has_context(name))

    def add_rig(self, context: str, directory: str, name: str = "", *, is_trusted: bool = True) -> Rig:
        """Register `directory`. If its name is in use in `context`, use the directory's name or a numeric suffix."""
        context = self.ensure_context(context)
        name = sanitize_name(name) if name else get_default_rig_name(directory)
        candidates = chain([name, sanitize_name(os.path.basename(directory))], generate_numbered_names(name))
        unique_name = next(
            candidate for candidate in candidates if f"{context}/{candidate}".lower() not in self.registrar.rigs_by_name
        )
        rig = self.registrar.write_rig(Rig(context, unique_name, directory, "trusted" if is_trusted else "untrusted"))
        self.new_rigs.append(rig)
        return rig

    def record_skipped(self, directory: str, reason: str) -> None:
        """Record that the repository in `directory` was not registered."""
        self.skipped.append({"path": directory, "reason": reason})

    def lacks_store(self, directory: str) -> bool:
        """Return whether `directory` has no store. An unreadable store counts as present, since it can be repaired."""
        with suppress(AbError, OSError):
            return self.host.plugins.open_store(self.host, Rig("", "", directory)) is None
        return False
