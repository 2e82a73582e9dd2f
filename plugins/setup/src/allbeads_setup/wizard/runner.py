"""Runs the `ab init` wizard. The config is written only in the last step."""

import os
from copy import deepcopy
from difflib import unified_diff

from allbeads.config.editor import ConfigDocument, edit_config, preview_config
from allbeads.config.settings import read_config_text
from allbeads.errors import AbError, NotFoundError
from allbeads.hooks import Hooks
from allbeads.host import Host
from allbeads.protocols.setup import WizardStep
from allbeads_setup.config.schema import KeyPath, format_key, get_value, set_value
from allbeads_setup.config.values import require_unconfined
from allbeads_setup.wizard.config_import import ConfigImporter
from allbeads_setup.wizard.context_assignment import assign_repositories
from allbeads_setup.wizard.draft import ConfigDraft
from allbeads_setup.wizard.identity import prompt_for_identity
from allbeads_setup.wizard.models import InitOptions, InitResult
from allbeads_setup.wizard.prompts import Prompter
from allbeads_setup.wizard.report import render_skipped
from allbeads_setup.wizard.scanner import resolve_directory, scan_directories
from allbeads_setup.wizard.tables import offer_step
from allbeads_setup.yaml_import.translation import read_legacy_config


class _ConfigUnchangedError(Exception):
    """Aborts `edit_config`, so that an unchanged config is not rewritten."""


def run_wizard(host: Host, options: InitOptions, prompter: Prompter) -> InitResult:
    """Build the new config and, unless this is a dry run, write it. An interactive user confirms it first."""
    require_unconfined(host)
    result: InitResult = {}
    original: ConfigDocument = {}
    edited: ConfigDocument = {}

    def build_document(document: ConfigDocument) -> None:
        nonlocal original, edited
        _ = host.settings  # Report an invalid config before the first prompt.
        original = deepcopy(document)
        result.update(_fill_draft(ConfigDraft(host, document), options, prompter))
        result["changed"] = document != original
        if not result["changed"] and not options.dry_run:
            raise _ConfigUnchangedError
        edited = document

    def apply_edits(document: ConfigDocument) -> None:
        if document != original:
            raise AbError(f"{host.paths.config} changed meanwhile, so nothing was written.", "Run `ab init` again.")
        document.update(edited)

    try:
        if options.dry_run:
            text = preview_config(host, build_document)
            return result | {"written": False, "config": text}
        if not prompter.is_interactive:
            edit_config(host, build_document)
            return result | {"written": True}
        # Prompts run without the config lock, because a user may take longer than other processes wait for it.
        _render_preview(host, preview_config(host, build_document), result)
    except _ConfigUnchangedError:
        return result | {"written": False}
    if not prompter.confirm(f"Write {host.paths.shorten(host.paths.config)}?", True):
        raise AbError("Nothing was written.", "Run `ab init` again when you are ready.")
    edit_config(host, apply_edits)
    return result | {"written": True, "reviewed": True}


def _fill_draft(draft: ConfigDraft, options: InitOptions, prompter: Prompter) -> InitResult:
    host = draft.host
    steps = host.plugins.collect(Hooks.ab_wizard_steps, host=host)
    importer = None
    if legacy_path := _select_import_file(draft, options, prompter):
        importer = ConfigImporter(draft, read_legacy_config(host, legacy_path))
        importer.import_config(options, prompter)
    imported = set(draft.new_contexts)
    directories = _select_scan_directories(draft, options, prompter)
    scan = scan_directories(host, directories, options.depth, options.skip)
    if directories and prompter.is_interactive:
        host.screen.line((f"Repositories with a Beads store: {len(scan.with_store)}.", "dim"))
    assign_repositories(draft, scan.with_store, options, prompter)
    if options.context:
        draft.ensure_context(options.context)
    for key, text in options.settings:
        _apply_setting(draft, key, text, options.context, steps)
    selected_contexts = _select_contexts(draft, imported, options, prompter)
    for context in draft.contexts:
        context_prompter = prompter if context in selected_contexts else Prompter()
        if context_prompter.is_interactive:
            host.screen.line()
            host.screen.line((f"The context {context}", "bold"))
            prompt_for_identity(draft, context, prompter)
        for step in steps:
            if step.per_context:
                offer_step(draft, step, context, context_prompter, verify=not options.no_verify)
    for step in steps:
        if not step.per_context:
            offer_step(draft, step, None, prompter, verify=not options.no_verify)
    return {
        "path": host.paths.config,
        "contexts": draft.new_contexts,
        "rigs": [{"name": rig.name, "context": rig.context, "path": rig.path} for rig in draft.new_rigs],
        "settings": sorted(map(format_key, draft.explicit_keys)),
        "skipped": draft.skipped,
        "without_store": scan.without_store,
        "imported": importer.finish() if importer else None,
    }


def _get_legacy_config_path(host: Host) -> str:
    return os.path.join(os.path.dirname(host.paths.config), "config.yaml")


def _select_import_file(draft: ConfigDraft, options: InitOptions, prompter: Prompter) -> str | None:
    paths = draft.host.paths
    if options.import_file is not None:
        path = paths.expand(options.import_file, draft.host.cwd)
        if not os.path.isfile(path):
            raise NotFoundError(f"{options.import_file} is not a file.", "Give the path of a config.yaml.")
        return path
    path = _get_legacy_config_path(draft.host)
    was_imported = paths.shorten(path) in (get_value(draft.document, ["init", "imported"]) or ())
    should_offer = not options.no_import and (options.group or not was_imported) and os.path.isfile(path)
    return (
        path if should_offer and prompter.confirm(f"Import {paths.shorten(path)}? It stays as it is.", True) else None
    )


def _select_scan_directories(draft: ConfigDraft, options: InitOptions, prompter: Prompter) -> list[str]:
    host = draft.host
    if options.scan:
        return list(options.scan)
    if not prompter.is_interactive:
        has_legacy_config = not options.no_import and os.path.isfile(_get_legacy_config_path(host))
        return [] if options.settings or options.import_file or has_legacy_config else [host.cwd]
    workspace = get_value(draft.document, ["init", "workspace"])
    default = workspace if workspace and os.path.isdir(host.paths.expand(workspace, host.cwd)) else ""
    default = default or ("~" if host.cwd == host.paths.home else host.paths.shorten(host.cwd))
    directories: list[str] = []
    prompt = "Directory to scan for repositories (empty for none):"
    while answer := prompter.read_text(prompt, default, lambda path: resolve_directory(host, path), is_directory=True):
        directories.append(answer)
        prompt, default = "Another directory (empty to continue):", ""
    return directories


def _apply_setting(draft: ConfigDraft, key: str, text: str, context: str | None, steps: list[WizardStep]) -> None:
    schema = draft.schema
    keys: KeyPath = schema.parse_key(key, draft.document)
    if context and keys[0] not in [*schema.list_keys(()), *(step.name for step in steps if not step.per_context)]:
        keys = schema.parse_key(f"{format_key(['contexts', draft.ensure_context(context)])}.{key}", draft.document)
    elif keys[0] in schema.list_keys(["contexts", ""]) and keys[0] not in schema.list_keys(()):
        raise AbError(f"`{key}` belongs to a context.", f"Add --context NAME, or write `contexts.NAME.{key}`.")
    schema.validate_key(keys, draft.document)
    if keys[0] == "contexts" and len(keys) > 1:
        draft.ensure_context(keys[1])
    set_value(draft.document, keys, schema.parse_value(keys, text))
    draft.explicit_keys.add(keys)


def _select_contexts(draft: ConfigDraft, imported: set[str], options: InitOptions, prompter: Prompter) -> list[str]:
    if options.context:
        return [draft.ensure_context(options.context)]
    new_contexts = [name for name in draft.new_contexts if name not in imported]
    if len(new_contexts) == len(draft.contexts):
        return new_contexts
    return prompter.select_many(
        "Set up the author, sign-in and plugins of which contexts?",
        {name: name for name in draft.contexts},
        new_contexts,
    )


def _render_preview(host: Host, text: str, result: InitResult) -> None:
    screen = host.screen
    old_lines = read_config_text(host).splitlines()
    screen.line()
    if old_lines:
        for line in list(unified_diff(old_lines, text.splitlines(), lineterm=""))[2:]:
            style = {"+": "green", "-": "red"}.get(line[0], "dim")
            screen.line(("  ..." if line[0] == "@" else f"{line[0]} {line[1:]}", style))
    else:
        screen.text(text, indent=2)
    screen.line()
    render_skipped(screen, result)
