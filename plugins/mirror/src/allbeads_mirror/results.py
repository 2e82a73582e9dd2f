"""The results of the mirror's commands, as `--json` prints them."""

from typing import NotRequired, TypedDict


class SyncChange(TypedDict):
    """A write to a bead or to a tracker. A change that concerns a pull request has no `source` or `side`."""

    context: str
    rig: str
    source: NotRequired[str]
    side: NotRequired[str]
    """Where the write goes: "beads" or "tracker"."""
    action: str
    id: str
    detail: str


class ErrorDetails(TypedDict):
    """The `error` object of a failed command."""

    code: str
    message: str
    hint: str


class SyncProblem(ErrorDetails):
    """An error during a sync. A problem that concerns a pull request has no `source` or `id`."""

    context: str
    rig: str
    source: NotRequired[str]
    id: NotRequired[str]
    """The bead's id, or "" if the whole source failed."""


class SyncResult(TypedDict):
    """The result of `pull`, `push` and `sync`."""

    dry_run: bool
    changes: list[SyncChange]
    problems: list[SyncProblem]
    error: NotRequired[ErrorDetails]
    """The first problem."""


class PendingWrite(TypedDict):
    """A local change that has not been pushed."""

    id: str
    action: str
    detail: str


class SyncConflict(TypedDict):
    """A bead whose conflict the user has not resolved."""

    id: str
    ref: str
    hint: str


class LinkProblem(TypedDict):
    """A bead whose item cannot be synced."""

    id: str
    message: str
    hint: str


class SourceStatus(TypedDict):
    """The result of `status` for one source."""

    context: str
    rig: str
    source: str
    linked: int
    cursor: str | None
    synced_at: str | None
    waiting: list[PendingWrite]
    conflicts: list[SyncConflict]
    problems: list[SyncProblem | LinkProblem]


def build_sync_result(changes: list[SyncChange], problems: list[SyncProblem], *, dry_run: bool) -> SyncResult:
    """Return the result of a sync, with an `error` if there are any `problems`."""
    result: SyncResult = {"dry_run": dry_run, "changes": changes, "problems": problems}
    if problems:
        first = problems[0]
        result["error"] = {"code": first["code"], "message": first["message"], "hint": first["hint"]}
    return result
