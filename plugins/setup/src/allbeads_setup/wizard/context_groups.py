"""Groups the contexts of a legacy config, which has one for each repository, into one for each identity."""

import json
from collections import Counter, defaultdict

from allbeads_federation.api import get_default_rig_name, sanitize_name
from allbeads_setup.wizard.context_assignment import prompt_for_context
from allbeads_setup.wizard.draft import ConfigDraft
from allbeads_setup.wizard.models import InitOptions
from allbeads_setup.wizard.owners import Remote, find_assigned_context, generate_context_names
from allbeads_setup.wizard.prompts import Prompter
from allbeads_setup.yaml_import.translation import LegacyConfig, LegacyContext

type ContextGroups = list[tuple[str, list[LegacyContext]]]
"""Pairs of an owner and that owner's contexts that have equal settings."""


def find_groups(config: LegacyConfig) -> ContextGroups:
    """Group the single-repository contexts of `config` by owner and settings."""
    groups: dict[tuple[str, str], list[LegacyContext]] = defaultdict(list)
    for context in config.contexts:
        if len(context.rigs) == 1 and (
            owner := Remote.parse(context.url).owner or Remote.from_checkout(context.rigs[0].path).owner
        ):
            groups[owner, json.dumps(context.tables, sort_keys=True)].append(context)
    return [(owner, members) for (owner, _), members in groups.items()]


def describe_grouping(groups: ContextGroups) -> str:
    """Return a sentence about the effect of grouping, or "" if it has none."""
    count = sum(len(members) for _, members in groups)
    description = f"{count} contexts hold one repository each; by owner and sign-in, they could be {len(groups)}."
    return description if count > len(groups) else ""


def assign_groups(
    draft: ConfigDraft, config: LegacyConfig, groups: ContextGroups, options: InitOptions, prompter: Prompter
) -> dict[str, str]:
    """Return the name of the context that each legacy context joins, by its key."""
    draft.remove_contexts(
        {context.valid_name for _, members in groups for context in members if _is_unmodified_import(draft, context)}
    )
    name_counts = Counter(context.valid_name.lower() for context in config.contexts)
    names: dict[str, str] = {}
    for owner, group in groups:
        # Rigs that the user moved or changed after an earlier import keep their context.
        registered = {
            context.key: rig.context
            for context in group
            if (rig := draft.registrar.find_registered_rig(context.rigs[0].path))
        }
        names |= registered
        members = {context.key: context.valid_name for context in group if context.key not in registered}
        if not members:
            continue
        name_counts.subtract(name.lower() for name in members.values())
        reusable_names = [name for name in members.values() if len(members) == 1 and not name_counts[name.lower()]]
        proposal = (
            reusable_names[0]
            if reusable_names
            else draft.find_unused_name(name for name in generate_context_names(owner) if not name_counts[name.lower()])
        )
        name = find_assigned_context(owner, options.assign) or prompt_for_context(
            prompter, owner, len(members), proposal
        )
        if name and name not in reusable_names:
            names |= dict.fromkeys(members, name)
            name_counts[name.lower()] += 1
        else:
            name_counts.update(name.lower() for name in members.values())
    return names


def _is_unmodified_import(draft: ConfigDraft, context: LegacyContext) -> bool:
    rig = context.rigs[0]
    table = {"path": draft.host.paths.shorten(rig.path)} | ({"trusted": False} if rig.is_clone else {})
    rigs = {sanitize_name(rig.name) if rig.name else get_default_rig_name(rig.path): table}
    existing = dict(draft.document.get("contexts", {}).get(context.valid_name, {"rigs": None}))
    # A repository without a store was not registered, so its context has no `rigs` table.
    has_same_rigs = existing.pop("rigs", rigs) == rigs
    boss = {"boss": context.url} if context.url else {}
    return has_same_rigs and existing == context.tables | boss
