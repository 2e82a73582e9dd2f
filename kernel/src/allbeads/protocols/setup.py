"""Extensions of `ab init`, `ab doctor` and `ab context add`."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Literal, NamedTuple


class Finding(NamedTuple):
    """One result of a check."""

    status: Literal["ok", "warning", "error"]
    message: str
    fix: str = ""
    """The user's next step. Required unless `status` is "ok"."""


class Check(NamedTuple):
    """A diagnostic for `ab doctor`."""

    name: str
    run: Callable[[], Iterable[Finding]]
    """Yields the findings. It must not modify anything, or mention a context that the host cannot see."""


class Question(NamedTuple):
    """One prompt of a `WizardStep`."""

    key: str
    """The key under which the answer is stored in the step's table."""
    prompt: str
    default: str = ""
    """The suggested answer. If the answer is empty, the key is omitted."""
    choices: Sequence[str] = ()
    """The allowed answers. If empty, any text is allowed."""


class WizardStep(NamedTuple):
    """The prompts with which `ab init` fills one config table."""

    name: str
    """The name of the `Section` to fill."""
    title: str
    questions: Sequence[Question]
    per_context: bool = True
    verify: Callable[[str | None, Mapping[str, str]], str | None] = lambda context, answers: None
    """Takes the context's name and the answers, tests them, and returns an error message or None."""


class FollowUp(NamedTuple):
    """An action that runs after an event. `run` must be idempotent."""

    name: str
    run: Callable[[], None]
