"""User-facing errors and their exit codes."""

from collections.abc import Iterable
from enum import IntEnum
from typing import Any
lazy from difflib import get_close_matches


class ExitCode(IntEnum):
    """The exit codes that all commands share."""

    DONE = 0
    FAILED = 1
    USAGE = 2
    HELD = 3


class AbError(Exception):
    """An expected failure, which is shown without a traceback.

    Args:
        message: What failed, and why.
        hint: The user's next step.
        **details: Additional keys for the JSON form.
    """

    code = "failed"
    exit_code: int = ExitCode.FAILED

    def __init__(self, message: str, hint: str = "", **details: Any) -> None:
        super().__init__(message)
        self.message = message
        self.hint = hint
        self.details = details

    def as_json(self) -> dict[str, Any]:
        """Return the object that `--json` prints."""
        return {"error": {"code": self.code, "message": self.message, "hint": self.hint, **self.details}}


class UsageError(AbError):
    """The command line is invalid."""

    code = "usage"
    exit_code = ExitCode.USAGE


class NotFoundError(AbError):
    """A bead, rig, context, program or other named object does not exist."""

    code = "not-found"


class AmbiguousError(AbError):
    """A name matches more than one object."""

    code = "ambiguous"


class ConfigError(AbError):
    """The config is invalid, or refers to something that is unavailable."""

    code = "config"


class PluginError(AbError):
    """A plugin is missing, disabled or broken."""

    code = "plugin"


class StoreError(AbError):
    """A Beads store cannot be read or written."""

    code = "store"


class TimedOutError(AbError):
    """An operation exceeded its timeout."""

    code = "timeout"


class HeldError(AbError):
    """Another agent or process holds the lock or claim."""

    code = "held"
    exit_code = ExitCode.HELD


def unwrap_exception_group(error: BaseException) -> BaseException:
    """Return the first leaf of an exception group, or `error` itself if it is not a group."""
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    return error


def convert_os_error(error: OSError) -> AbError:
    """Return a user-facing error that names the file and the cause."""
    prefix = f"{error.filename}: " if error.filename else ""
    return AbError(f"{prefix}{error.strerror or error}", "Check the path, its permissions and the free disk space.")


def convert_to_ab_error(error: BaseException) -> AbError:
    """Return a user-facing error for any exception or exception group."""
    error = unwrap_exception_group(error)
    if isinstance(error, AbError):
        return error
    return convert_os_error(error) if isinstance(error, OSError) else AbError(f"{type(error).__name__}: {error}")


def suggest_spelling(word: str, candidates: Iterable[str]) -> str:
    """Return a "Did you mean" hint for the candidate most similar to `word`, or "" if none is similar."""
    spellings = {name.lower(): name for name in candidates}
    matches = get_close_matches(word.lower(), spellings, n=1, cutoff=0.7)
    return f"Did you mean `{spellings[matches[0]]}`?" if matches else ""
