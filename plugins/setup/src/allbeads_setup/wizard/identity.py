"""Prompts for a context's commit author and git authentication."""

from collections.abc import Mapping
from contextlib import suppress

from allbeads.author import resolve_author
from allbeads.errors import AbError
from allbeads.protocols.setup import Question, WizardStep
from allbeads_setup.config.schema import get_value
from allbeads_setup.wizard.draft import ConfigDraft
from allbeads_setup.wizard.owners import Remote
from allbeads_setup.wizard.prompts import Prompter
from allbeads_setup.wizard.tables import fill_table

_UNCHANGED = "unchanged"
_STRATEGY_TITLES = frozendict(
    {
        "ssh_agent": "An SSH agent",
        "ssh_key": "One SSH key",
        "personal_access_token": "A personal access token",
        "gh_enterprise_token": "A GitHub Enterprise token",
    }
)


def prompt_for_identity(draft: ConfigDraft, context: str, prompter: Prompter) -> None:
    """Fill the `git` and `auth` tables of `context`, with defaults from its first rig."""
    rig = next((rig for rig in draft.registrar.rigs_by_name.values() if rig.context == context), None)
    name = email = ""
    if rig and rig.trust == "trusted":
        with suppress(AbError):
            author = resolve_author(draft.host, rig)
            if author.email and not author.is_chosen:
                name, email = author.name, author.email
    questions = [Question("name", "Name in commits", name), Question("email", "Email in commits", email)]
    fill_table(draft, WizardStep("git", "Author", questions), context, prompter)
    _prompt_for_auth(draft, context, Remote.from_checkout(rig.path).host if rig else "", prompter)


def _prompt_for_auth(draft: ConfigDraft, context: str, server: str, prompter: Prompter) -> None:
    keys = ("contexts", context, "auth")
    existing = get_value(draft.document, keys) or {}
    current = existing.get("strategy")
    if (*keys, "strategy") in draft.explicit_keys:
        strategy = str(current)
    else:
        titles = {_UNCHANGED: f"Keep {current}" if current else "As git does now"} | _STRATEGY_TITLES
        strategy = prompter.select_one("How does it sign in?", titles, _UNCHANGED)
    if strategy != _UNCHANGED:
        # The keys of the previous strategy would conflict with those of the new one.
        retained = {
            key: value for key, value in existing.items() if strategy == current or (*keys, key) in draft.explicit_keys
        }
        step = WizardStep("auth", "Sign-in", _build_auth_questions(strategy, context, server, retained))
        fill_table(draft, step, context, prompter, initial=retained | {"strategy": strategy})


def _build_auth_questions(strategy: str, context: str, server: str, existing: Mapping[str, object]) -> list[Question]:
    if strategy == "ssh_agent":
        return [Question("ssh_auth_sock", "The agent's socket (empty for the usual one)")]
    if strategy == "ssh_key":
        return [Question("ssh_key", "The key's path", "~/.ssh/id_ed25519")]
    variable = "".join(char if char.isalnum() else "_" for char in context.upper()) + "_GIT_TOKEN"
    token = Question("token_env", "The name of the variable that holds the token", variable.lstrip("0123456789"))
    if "token_command" in existing:
        token = Question("token_command", "The command that prints the token")
    return [Question("host", "The only host that gets the token", server), token]
