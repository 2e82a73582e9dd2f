"""Imports a legacy config into the draft. Existing settings always take precedence."""

import os
from itertools import chain

from allbeads.config.editor import ensure_table
from allbeads_setup.config.schema import KeyPath, format_key, get_value, set_value
from allbeads_setup.wizard.context_groups import assign_groups, describe_grouping, find_groups
from allbeads_setup.wizard.draft import ConfigDraft
from allbeads_setup.wizard.models import ImportReport, InitOptions, SkippedKey
from allbeads_setup.wizard.owners import generate_numbered_names
from allbeads_setup.wizard.prompts import Prompter
from allbeads_setup.yaml_import.translation import LegacyConfig, LegacyContext, LegacyRig

_LEGACY_TABLE_NAMES = frozendict(
    {
        "auth": "auth_strategy",
        "env": "env_vars",
        "jira": "integrations.jira",
        "github": "integrations.github",
        "postmaster": "agent_mail",
        "tui": "visualization",
    }
)


class ConfigImporter:
    """Imports `legacy` into `draft`: call `import_config` before the wizard's questions, and `finish` after them."""

    def __init__(self, draft: ConfigDraft, legacy: LegacyConfig) -> None:
        self._draft = draft
        self._legacy = legacy
        self._skipped_keys = dict(legacy.skipped_keys)
        self._notes: list[str] = []
        self._imported_tables: dict[KeyPath, str] = {}
        """The key in the legacy file of each imported table."""

    def import_config(self, options: InitOptions, prompter: Prompter) -> None:
        """Copy the contexts, rigs and settings, and offer to group single-repository contexts."""
        if not (self._legacy.contexts or self._legacy.tables):
            self._notes.append("The file holds no settings to import.")
            return
        groups = find_groups(self._legacy)
        grouped: dict[str, str] = {}
        offer = describe_grouping(groups)
        if options.group or (offer and prompter.confirm(f"{offer} Group them?", prompter.is_interactive)):
            grouped = assign_groups(self._draft, self._legacy, groups, options, prompter)
        elif offer:
            self._notes.append(f"{offer} `ab init --group` groups them.")
        used_names = {name.lower() for name in grouped.values()}
        for context in self._legacy.contexts:
            if context.key in grouped:
                self._import_context(context, self._draft.ensure_context(grouped[context.key]), is_grouped=True)
                continue
            candidates = chain([context.valid_name], generate_numbered_names(context.valid_name))
            name = next(candidate for candidate in candidates if candidate.lower() not in used_names)
            used_names.add(name.lower())
            if name != context.name:
                self._notes.append(f"The context `{context.name}` is now `{name}`.")
            self._import_context(context, self._draft.ensure_context(name), is_grouped=False)
        if any(context.url and not context.rigs and context.key not in grouped for context in self._legacy.contexts):
            self._notes.append("Nothing is cloned yet. `ab sheriff once` fetches each context's Boss and its rigs.")
        for name, table in self._legacy.tables.items():
            if name == "init":
                self._import_value(("init", "workspace"), table["workspace"], "workspace_directory")
            else:
                self._import_value((name,), table, _LEGACY_TABLE_NAMES.get(name, name))
        imported = ensure_table(self._draft.document, ["init"]).setdefault("imported", [])
        if (path := self._draft.host.paths.shorten(self._legacy.path)) not in imported:
            imported.append(path)

    def finish(self) -> ImportReport:
        """Remove the imported tables that are still invalid after the user's answers, and return the report."""
        draft = self._draft
        for problem in draft.schema.find_problems(draft.document):
            keys = tuple(map(str, problem.keys))
            table = keys[:3] if keys[0] == "contexts" else keys[:1]
            if (
                table in self._imported_tables
                and keys not in draft.explicit_keys
                and get_value(draft.document, table) is not None
            ):
                is_unknown = len(keys) == len(table) + 1 and keys[-1] not in draft.schema.list_keys(table)
                removed = keys if is_unknown else table
                del get_value(draft.document, removed[:-1])[removed[-1]]
                cause = problem.error.message.removeprefix(f"{draft.host.paths.config}: ")
                hint = "" if is_unknown else f" Run `ab init --import FILE --set {format_key(keys)}=VALUE`"
                self._skipped_keys[".".join([self._imported_tables[table], *removed[len(table) :]])] = cause + hint
        skipped = [SkippedKey(key=key, reason=reason.rstrip(".")) for key, reason in self._skipped_keys.items()]
        return {"path": self._legacy.path, "not_carried": skipped, "notes": self._notes}

    def _import_context(self, context: LegacyContext, name: str, *, is_grouped: bool) -> None:
        if context.url and is_grouped:
            self._skipped_keys[f"{context.key}.url"] = (
                "the repository is now one rig of an identity, which has one Boss at most"
            )
        elif context.url:
            self._import_value(("contexts", name, "boss"), context.url, f"{context.key}.url")
        for table, values in context.tables.items():
            self._import_value(("contexts", name, table), values, f"{context.key}.{_LEGACY_TABLE_NAMES[table]}")
        for rig in context.rigs:
            self._import_rig(rig, name)

    def _import_value(self, keys: KeyPath, value: object, legacy_key: str) -> None:
        """Set `keys` unless it has a value. Tables are never merged, which could send one server's token to another."""
        existing = get_value(self._draft.document, keys)
        if existing is None:
            set_value(self._draft.document, keys, value)
            if isinstance(value, dict):
                self._imported_tables[keys] = legacy_key
        elif existing != value:
            self._skipped_keys[legacy_key] = f"`{format_key(keys)}` already has another value"

    def _import_rig(self, rig: LegacyRig, context: str) -> None:
        draft = self._draft
        if registered := draft.registrar.find_registered_rig(rig.path):
            if registered.context != context:
                self._skipped_keys[rig.key] = f"the repository is already registered, as {registered.full_name}"
        elif os.path.isdir(rig.path) and draft.lacks_store(rig.path):
            self._skipped_keys[rig.key] = f"{rig.path} has no Beads store: `ab rig add --init` starts one"
        else:
            added = draft.add_rig(context, rig.path, rig.name, is_trusted=not rig.is_clone)
            if not os.path.isdir(rig.path):
                self._notes.append(f"{rig.path} is missing. Clone it there, or run `ab rig remove {added.full_name}`.")
