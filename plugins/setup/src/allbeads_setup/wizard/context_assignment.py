"""Assigns the repositories that a scan found to contexts."""

from collections import defaultdict
from collections.abc import Sequence

from allbeads_federation.api import validate_name
from allbeads_setup.wizard.draft import ConfigDraft
from allbeads_setup.wizard.models import InitOptions
from allbeads_setup.wizard.owners import Remote, describe_owner, find_assigned_context, generate_context_names
from allbeads_setup.wizard.prompts import Prompter


def assign_repositories(
    draft: ConfigDraft, directories: Sequence[str], options: InitOptions, prompter: Prompter
) -> None:
    """Register the new repositories among `directories` that the user selects, with one context for each owner."""
    remotes = {
        directory: Remote.from_checkout(directory)
        for directory in directories
        if _check_addable(draft, directory, options)
    }
    if not remotes:
        return
    titles = {
        directory: f"{draft.host.paths.shorten(directory)}  ({describe_owner(remote.owner)})"
        for directory, remote in remotes.items()
    }
    by_owner: dict[str, list[str]] = defaultdict(list)
    for directory in prompter.select_many("Which repositories should be added?", titles, list(titles)):
        by_owner[remotes[directory].owner].append(directory)
    registered = {rig: Remote.from_checkout(rig.path) for rig in draft.registrar.rigs_by_name.values()}
    clones = {(rig.context, remote): rig for rig, remote in registered.items() if remote.path}
    owners = _group_owners_by_context(draft, [(rig.context, remote) for rig, remote in registered.items()])
    # Repositories without a remote come last.
    for owner, members in sorted(by_owner.items(), key=lambda item: (not item[0], item[0])):
        context = find_assigned_context(owner, options.assign) or options.context
        context = context or prompt_for_context(prompter, owner, len(members), _propose_context(draft, owner, owners))
        for directory in members:
            if not context:
                draft.record_skipped(
                    directory, f"no one context is its owner's: add --assign {owner or 'none'}=CONTEXT"
                )
            elif duplicate := clones.get((draft.ensure_context(context), remotes[directory])):
                draft.record_skipped(
                    directory, f"it is another clone of {duplicate.full_name}, so its beads would show twice"
                )
            elif not draft.registrar.find_registered_rig(directory):
                rig = draft.add_rig(context, directory)
                if remotes[directory].path:
                    clones[rig.context, remotes[directory]] = rig


def prompt_for_context(prompter: Prompter, owner: str, count: int, proposal: str) -> str:
    """Ask for the context of the `count` repositories of `owner`, with `proposal` as the default."""
    repositories = f"{count} repositories" if count > 1 else "1 repository"
    return prompter.read_text(f"Context for {describe_owner(owner)} ({repositories}):", proposal, validate_name)


def _check_addable(draft: ConfigDraft, directory: str, options: InitOptions) -> bool:
    """Return whether `directory` can become a new rig. If not, record any reason that the user should see."""
    if rig := draft.registrar.find_registered_rig(directory):
        if options.context and rig.context.lower() != options.context.lower():
            draft.record_skipped(directory, f"it is already registered, as {rig.full_name}")
        return False
    if draft.lacks_store(directory):
        draft.record_skipped(directory, "no installed plugin finds a store in it")
        return False
    return True


def _group_owners_by_context(draft: ConfigDraft, rigs: list[tuple[str, Remote]]) -> dict[str, set[str]]:
    owners: dict[str, set[str]] = {name: set() for name in draft.contexts}
    for context, remote in rigs:
        owners[context].add(remote.owner)
    for name, table in draft.contexts.items():
        if (boss := Remote.parse(table.get("boss", ""))).host:
            owners[name].add(boss.owner)
    return owners


def _propose_context(draft: ConfigDraft, owner: str, owners: dict[str, set[str]]) -> str:
    """Return the context that already has `owner`, a new name if none has, or "" if several have.

    An existing context is never proposed merely because its name matches the owner's.
    """
    if not owner:
        matches = [name for name, members in owners.items() if members == {""} and name.partition("-")[0] == "local"]
    else:
        matches = [name for name, members in owners.items() if owner in members]
    if matches:
        return matches[0] if len(matches) == 1 else ""
    return draft.find_unused_name(generate_context_names(owner))
