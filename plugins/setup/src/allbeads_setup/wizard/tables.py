"""Fills a config table with the answers to a wizard step's questions."""

import shlex
from collections.abc import Mapping
from contextlib import redirect_stdout
from typing import Any

from allbeads.config.settings import build_settings
from allbeads.config.validation import validate_draft_config
from allbeads.errors import AbError, ConfigError, UsageError, suggest_spelling
from allbeads.protocols.setup import Question, WizardStep
from allbeads_setup.config.schema import KeyPath, format_key, get_value, is_command_line, set_value
from allbeads_setup.wizard.draft import ConfigDraft
from allbeads_setup.wizard.prompts import Prompter


def offer_step(draft: ConfigDraft, step: WizardStep, context: str | None, prompter: Prompter, *, verify: bool) -> None:
    """Run a plugin's `step` if the user accepts it, or if `--set` answers one of its questions."""
    keys = _get_table_key(step, context)
    verb = "Set up" if get_value(draft.document, keys) is None else "Change"
    has_answer = any(key[: len(keys)] == keys for key in draft.explicit_keys)
    suffix = f" for {context}" if context else ""
    if has_answer or prompter.confirm(f"{verb} {step.title}{suffix}?", False):
        fill_table(draft, step if verify else step._replace(verify=lambda *_: None), context, prompter)


def fill_table(
    draft: ConfigDraft,
    step: WizardStep,
    context: str | None,
    prompter: Prompter,
    initial: Mapping[str, Any] | None = None,
) -> None:
    """Prompt until the table is valid or the user skips it. Non-interactively, an invalid table raises `AbError`."""
    keys = _get_table_key(step, context)
    table = dict(initial or get_value(draft.document, keys) or {})
    answered_keys = draft.explicit_keys
    while True:
        for question in step.questions:
            if (*keys, question.key) not in answered_keys:
                _prompt_for_value(table, draft, (*keys, question.key), question, prompter)
        error = _find_table_error(draft, step, keys, table)
        problem = error.message if error else _verify_answers(draft, step, context, table)
        if problem is None:
            break
        if not prompter.is_interactive:
            raise error or ConfigError(f"{step.title}: {problem}", "Correct the --set values, or add --no-verify.")
        draft.host.screen.line((problem.removeprefix(f"{draft.host.paths.config}: "), "red"))
        titles = {"again": "Answer again", "skip": "Skip this step"} | ({} if error else {"keep": "Keep the answers"})
        choice = prompter.select_one("What now?", titles, "again")
        if choice == "skip":
            return
        if choice == "keep":
            break
        answered_keys = set()
    if table or get_value(draft.document, keys):
        set_value(draft.document, keys, table)


def _get_table_key(step: WizardStep, context: str | None) -> KeyPath:
    return ("contexts", context, step.name) if context else (step.name,)


def _prompt_for_value(
    table: dict[str, Any], draft: ConfigDraft, keys: KeyPath, question: Question, prompter: Prompter
) -> None:
    def validate_answer(text: str) -> None:
        if error := draft.schema.find_value_error(keys, draft.schema.parse_value(keys, text)):
            raise AbError(error.message.removeprefix(f"{draft.host.paths.config}: `{format_key(keys)}`: "))

    existing = _format_answer(question.key, table[question.key]) if question.key in table else None
    default = question.default if existing is None else existing
    prompt = question.prompt if question.prompt.endswith(("?", ":")) else f"{question.prompt}:"
    if question.choices:
        answer = prompter.select_one(prompt, {choice: choice for choice in question.choices}, default)
    else:
        answer = prompter.read_text(prompt, default, validate_answer)
    if not answer and existing != "":
        table.pop(question.key, None)
    elif answer != existing:
        table[question.key] = draft.schema.parse_value(keys, answer)


def _find_table_error(draft: ConfigDraft, step: WizardStep, keys: KeyPath, table: Mapping[str, Any]) -> AbError | None:
    for question in step.questions:
        answer = _format_answer(question.key, table.get(question.key, ""))
        if answer and question.choices and answer not in question.choices:
            message = f"`{format_key((*keys, question.key))}` must be one of: {', '.join(question.choices)}."
            return UsageError(message, suggest_spelling(answer, question.choices))
    return draft.schema.find_value_error(keys, table)


def _verify_answers(draft: ConfigDraft, step: WizardStep, context: str | None, table: Mapping[str, Any]) -> str | None:
    """Run the step's verification, and return its error message, if any."""
    # The verification needs the context and its token, which may exist only in the draft.
    host, saved_settings = draft.host, draft.host.settings
    if values := validate_draft_config(host, draft.document):
        host.settings = build_settings(host, values, saved_settings.unknown_tables)
    try:
        with redirect_stdout(draft.host.screen.err):
            return step.verify(context, {key: _format_answer(key, value) for key, value in table.items()}) or None
    except Exception as error:  # A bug in a plugin must not lose the user's answers.
        return error.message if isinstance(error, AbError) else f"The check failed: {type(error).__name__}: {error}"
    finally:
        host.settings = saved_settings


def _format_answer(key: str, value: object) -> str:
    if isinstance(value, list):
        return shlex.join(map(str, value)) if is_command_line(key) else ", ".join(map(str, value))
    return str(value).lower() if isinstance(value, bool) else str(value)
