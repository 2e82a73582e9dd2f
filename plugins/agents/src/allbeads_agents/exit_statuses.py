"""The statuses and exit codes of the commands that run agents."""

from typing import override

from allbeads.errors import AbError
from allbeads.model import Record

STATUS_SUCCESS = "success"
STATUS_HUMAN_REQUIRED = "human-action-required"
STATUS_NO_PROVIDER = "provider-quorum-unavailable"
STATUS_MISCONFIGURED = "project-misconfigured"
STATUS_UNRECOVERABLE = "unrecoverable-run-state"
EXIT_CODES = frozendict(
    {
        STATUS_SUCCESS: 0,
        STATUS_HUMAN_REQUIRED: 10,
        STATUS_NO_PROVIDER: 11,
        STATUS_MISCONFIGURED: 12,
        STATUS_UNRECOVERABLE: 13,
    }
)


class CommandStoppedError(AbError):
    """Ends a command with `status`, a key of `EXIT_CODES`. The work so far is kept."""

    def __init__(self, status: str, message: str, hint: str = "", **details: object) -> None:
        super().__init__(message, hint, **details)
        self.code = status
        self.exit_code = EXIT_CODES[status]

    @override
    def as_json(self) -> Record:
        """Return the error, together with the fields that every relay result has."""
        return {"status": self.code, "phase": None, "branch": None, "worktree": None, **super().as_json()}
