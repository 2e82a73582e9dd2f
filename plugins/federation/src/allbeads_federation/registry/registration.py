"""Adding, removing and trusting rigs and contexts. These functions change the config file and never a repository."""

import os
import re

from allbeads.config.editor import ConfigDocument, edit_config, ensure_table
from allbeads.errors import AbError, NotFoundError, UsageError
from allbeads.host import Host
from allbeads.model import NAME_PATTERN, Rig
from allbeads.repository import find_enclosing_checkout
from allbeads_federation.registry.fleet import Fleet, get_clones_directory
from allbeads_federation.registry.names import get_default_rig_name, is_remote_address

_DEFAULT_FIRST_CONTEXT = "personal"


class RigRegistrar:
    """Adds rigs to a config document that is being edited. It locates each existing rig's store only once.

    Attributes:
        rigs_by_name: The document's rigs, by their full name in lower case.
    """

    def __init__(self, host: Host, document: ConfigDocument) -> None:
        self._host = host
        self._document = document
        self.rigs_by_name: dict[str, Rig] = {}
        self._rigs_by_path: dict[str, Rig] = {}
        config_directory = os.path.dirname(host.paths.config)
        for context, context_table in document.get("contexts", {}).items():
            for name, rig_table in context_table.get("rigs", {}).items():
                self._index_rig(Rig(context, name, host.paths.expand(str(rig_table["path"]), config_directory)))

    def register_rig(self, path: str, context: str | None, name: str | None = None) -> Rig:
        """Validate and add the repository at `path`, or return its rig if the context already has it."""
        host = self._host
        directory = resolve_repository_root(host, path)
        context = resolve_context_name(host, self._document, context)
        rig = Rig(context, validate_name(name or get_default_rig_name(directory)), directory)
        if _find_store_directory(host, rig) is None:
            raise NotFoundError(f"{directory} has no Beads store.", "Add --init to `ab rig add` to start one.")
        if existing := self.find_registered_rig(directory):
            if existing.context == context and (name is None or name.lower() == existing.name.lower()):
                return existing
            if host.confined_to and existing.context != context:
                raise AbError(f"The store of {directory} belongs to another context.", "A store can be in only one.")
            hint = f"A store can be in only one rig. To move it, first run `ab rig remove {existing.full_name}`."
            raise AbError(f"The store of {directory} is already registered, as {existing.full_name}.", hint)
        existing = self.rigs_by_name.get(rig.full_name.lower())
        # The user's checkout may replace a clone that AllBeads made.
        if existing and not existing.path.startswith(get_clones_directory(host) + os.sep):
            raise AbError(f"{existing.full_name} already names {existing.path}.", "Choose another name with --name.")
        return self.write_rig(rig)

    def write_rig(self, rig: Rig) -> Rig:
        """Add `rig` to the document without validation, and return it."""
        table: dict[str, str | bool] = {"path": self._host.paths.shorten(rig.path)}
        if rig.trust == "untrusted":
            table["trusted"] = False
        ensure_table(self._document, ["contexts", rig.context, "rigs"])[rig.name] = table
        self._index_rig(rig)
        return rig

    def find_registered_rig(self, directory: str) -> Rig | None:
        """Return the rig that is at `directory`, or that shares its store."""
        for path in self._list_identifying_paths(Rig("", "", directory)):
            if path in self._rigs_by_path:
                return self._rigs_by_path[path]
        return None

    def _index_rig(self, rig: Rig) -> None:
        self.rigs_by_name[rig.full_name.lower()] = rig
        for path in self._list_identifying_paths(rig):
            self._rigs_by_path.setdefault(path, rig)

    def _list_identifying_paths(self, rig: Rig) -> list[str]:
        try:
            store_directory = _find_store_directory(self._host, rig)
        except AbError, OSError:
            store_directory = None
        return [rig.path, store_directory] if store_directory else [rig.path]


def add_rig(host: Host, path: str, context: str | None = None, name: str | None = None) -> Rig:
    """Register a repository, and create its context if necessary. Adding a rig again changes nothing."""
    added: list[Rig] = []
    edit_config(host, lambda document: added.append(RigRegistrar(host, document).register_rig(path, context, name)))
    return added[0]


def remove_rig(host: Host, name: str, context: str | None = None) -> Rig:
    """Unregister a rig, and return it. Its context remains."""
    fleet = Fleet(host)
    if not fleet.is_registered:
        raise NotFoundError("No rig is registered.", "The rigs that you see were found near the current directory.")
    rig = fleet.resolve_rig(name, context)

    def edit_document(document: ConfigDocument) -> None:
        contexts = ensure_table(document, ["contexts"])
        ensure_table(contexts, [rig.context, "rigs"]).pop(rig.name, None)
        if not contexts[rig.context].get("rigs"):
            # An implicit TOML table would disappear with its last child, so write the context explicitly.
            contexts[rig.context].pop("rigs", None)
            if not contexts.get(rig.context):
                contexts[rig.context] = {}

    edit_config(host, edit_document)
    return rig


def set_rig_trust(host: Host, name: str, context: str | None = None, *, trusted: bool = True) -> Rig:
    """Set whether a rig's files may make `ab` run a program or send a token, and return the updated rig."""
    if host.confined_to:
        raise AbError(
            "Trust can't be changed while AB_CONTEXT is set, as it is for agents.",
            "The user must run `ab rig trust` in a shell without it.",
        )
    fleet = Fleet(host)
    if not fleet.is_registered:
        raise NotFoundError("No rig is registered.", "`ab rig add PATH` registers a repository and trusts it.")
    rig = fleet.resolve_rig(name, context)

    def edit_document(document: ConfigDocument) -> None:
        ensure_table(document, ["contexts", rig.context, "rigs", rig.name])["trusted"] = trusted

    updated_rig = rig._replace(trust="trusted" if trusted else "untrusted")
    if updated_rig != rig:
        edit_config(host, edit_document)
    return updated_rig


def add_context(host: Host, name: str, boss: str | None = None) -> str:
    """Create or update a context, and return its name. A local Boss checkout that has a store becomes a rig."""
    resolved_names: list[str] = []

    def edit_document(document: ConfigDocument) -> None:
        context = resolve_context_name(host, document, name)
        resolved_names.append(context)
        table = ensure_table(document, ["contexts", context])
        if boss is None:
            return
        if url := _get_boss_url(host, boss):
            table["boss"] = url
            return
        directory = resolve_repository_root(host, boss)
        table["boss"] = host.paths.shorten(directory)
        if _find_store_directory(host, Rig(context, "", directory)):
            RigRegistrar(host, document).register_rig(directory, context)

    edit_config(host, edit_document)
    return resolved_names[0]


def remove_context(host: Host, name: str, force: bool = False) -> str:
    """Remove a context, and return its name. One that still has rigs needs `force`."""
    context = host.context(name)
    if context.rigs and not force:
        raise AbError(
            f"The context `{context.name}` still has {len(context.rigs)} rig(s).",
            "Add --force to unregister them too. Their repositories are not changed.",
        )
    edit_config(host, lambda document: ensure_table(document, ["contexts"]).pop(context.name, None))
    return context.name


def validate_name(name: str) -> str:
    """Return `name` if it is valid for a rig or a context, or raise UsageError."""
    if not re.fullmatch(NAME_PATTERN, name):
        raise UsageError(f"`{name}` is not a valid name.", "Use up to 100 letters, digits, `_`, `.` and `-`.")
    return name


def resolve_repository_root(host: Host, path: str) -> str:
    """Return `path` if it has a store, or else the root of the checkout that contains it."""
    directory = host.paths.expand(path, host.cwd)
    if not os.path.isdir(directory):
        raise NotFoundError(f"{path} is not a directory.", "Give the path of a repository on this machine.")
    if os.path.basename(directory) == ".beads":
        return os.path.dirname(directory)
    if os.path.isdir(os.path.join(directory, ".beads")):
        return directory
    return find_enclosing_checkout(directory) or directory


def resolve_context_name(host: Host, document: ConfigDocument, requested_name: str | None) -> str:
    """Return `requested_name` in the letter case of an existing context. Only the first context has a default name."""
    if host.confined_to:
        return host.context(requested_name or host.confined_to).name
    existing_names = list(host.settings.contexts | dict(document.get("contexts", {})))
    if requested_name is not None:
        validate_name(requested_name)
        return next((name for name in existing_names if name.lower() == requested_name.lower()), requested_name)
    if existing_names:
        # A guess could put a personal repository under the work identity.
        hint = f"Add --context with {', '.join(existing_names)} or a new name."
        raise UsageError("Say which context the rig belongs to.", hint)
    return _DEFAULT_FIRST_CONTEXT


def _get_boss_url(host: Host, boss: str) -> str | None:
    """Return the URL to clone a Boss from, or None for a local checkout. A bare repository counts as a remote."""
    if is_remote_address(boss):
        return boss
    directory = host.paths.expand(boss, host.cwd)
    if not os.path.isdir(directory):
        hint = "Give the Boss's address, or the path of its checkout or bare repository. `ab boss init` makes one."
        raise NotFoundError(f"There is no repository at {boss}.", hint)
    is_bare = all(os.path.exists(os.path.join(directory, name)) for name in ("HEAD", "objects"))
    return f"file://{directory}" if is_bare else None


def _find_store_directory(host: Host, rig: Rig) -> str | None:
    store = host.plugins.open_store(host, rig)
    return os.path.realpath(store.folder) if store else None
