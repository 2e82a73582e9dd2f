"""The wizard's prompts, in a non-interactive and a terminal implementation."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, override

lazy import questionary

from allbeads.errors import AbError
from allbeads.screen import printable

type Validator = Callable[[str], object]
"""Raises `AbError` to reject an answer."""


class Prompter:
    """Answers every prompt with its default, as `--yes` requires."""

    is_interactive = False

    def read_text(
        self, prompt: str, default: str = "", validator: Validator = str, *, is_directory: bool = False
    ) -> str:
        """Return a line of text. An empty answer is not validated."""
        return default

    def confirm(self, prompt: str, default: bool) -> bool:
        """Return the answer to a yes-or-no question."""
        return default

    def select_one(self, prompt: str, titles: Mapping[str, str], default: str) -> str:
        """Return one key of `titles`."""
        return default

    def select_many(self, prompt: str, titles: Mapping[str, str], default: Sequence[str]) -> list[str]:
        """Return any number of keys of `titles`."""
        return list(default)


class TerminalPrompter(Prompter):
    """Prompts the user in the terminal."""

    is_interactive = True

    @override
    def read_text(
        self, prompt: str, default: str = "", validator: Validator = str, *, is_directory: bool = False
    ) -> str:
        def validate_answer(answer: str) -> bool | str:
            try:
                if answer.strip():
                    validator(answer.strip())
            except AbError as error:
                return printable(error.message)
            return True

        prompt, default = printable(prompt), printable(default)
        if is_directory:
            question = questionary.path(
                prompt, default, validate=validate_answer, only_directories=True, validate_while_typing=False
            )
        else:
            question = questionary.text(prompt, default, validate=validate_answer, validate_while_typing=False)
        return str(_read_answer(question)).strip()

    @override
    def confirm(self, prompt: str, default: bool) -> bool:
        # With auto_enter, the Enter that users type after `y` would answer the next prompt.
        return bool(_read_answer(questionary.confirm(printable(prompt), default, auto_enter=False)))

    @override
    def select_one(self, prompt: str, titles: Mapping[str, str], default: str) -> str:
        choices = {key: questionary.Choice(printable(title), key) for key, title in titles.items()}
        return str(_read_answer(questionary.select(printable(prompt), list(choices.values()), choices.get(default))))

    @override
    def select_many(self, prompt: str, titles: Mapping[str, str], default: Sequence[str]) -> list[str]:
        checked = set(default)
        choices = [questionary.Choice(printable(text), key, checked=key in checked) for key, text in titles.items()]
        hint = "(Space toggles, a toggles all, Enter continues)"
        return list(_read_answer(questionary.checkbox(printable(prompt), choices, instruction=hint)))


def _read_answer(question: questionary.Question) -> Any:
    try:
        return question.unsafe_ask()
    except EOFError:
        raise KeyboardInterrupt from None
