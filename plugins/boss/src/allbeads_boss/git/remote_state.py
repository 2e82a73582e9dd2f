"""The state of one repository's exchange with its remote, which persists between cycles."""

import os
import time
from contextlib import suppress
from typing import NamedTuple, TypedDict, Unpack, cast

from allbeads.errors import AbError
from allbeads.files import compute_short_hash, private_folder
from allbeads.host import Host
from allbeads.state import JsonFormat

_FORMAT = JsonFormat(1)
_INITIAL_BACKOFF_SECONDS = 15
_MAX_BACKOFF_SECONDS = 900


class BackoffState(NamedTuple):
    """The last of a series of consecutive failures. It is stored as a JSON array."""

    message: str
    hint: str
    failure_count: int
    failed_at: float

    @property
    def retry_at(self) -> float:
        """The POSIX time of the next attempt. The delay doubles with each failure."""
        delay = _INITIAL_BACKOFF_SECONDS << min(self.failure_count - 1, 10)
        return self.failed_at + min(delay, _MAX_BACKOFF_SECONDS)


class SyncValues(TypedDict, total=False):
    """The contents of the state file. The keys are a stored format."""

    heads: dict[str, str] | None
    """The remote's heads after the last exchange. None until the first one."""
    main: str
    """The tracked branch."""
    taken: list[str]
    """The branch and commit that were last merged."""
    offered: list[str] | None
    """The branch and commit of a push that may have succeeded."""
    sent: list[int] | None
    """The signature of the exchanged files when they were last published."""
    protected: list[str] | None
    """A branch that rejects pushes, and the side branch that receives them instead."""
    refused: float
    """When the protected branch last rejected a push."""
    contact: float
    """When the remote last responded."""
    nickname: str
    """The value of `RemoteSyncState.anonymous_id`."""
    head: list[int]
    """The signature of a checkout's HEAD after the last exchange."""
    index: list[int]
    """The signature of a checkout's index after the last exchange."""
    database: str | None
    """The remote's Dolt ref after the last exchange."""
    export: list[int]
    """The signature of the Dolt export when it last had no unpublished changes."""
    contents: str
    """The hash of the Dolt export when it was last pushed."""
    fetch_setback: tuple[str, str, int, float] | None
    push_setback: tuple[str, str, int, float] | None


class RemoteSyncState:
    """The state file for the repository at `repository_path`. Modify it only while holding the lock at `lock_path`.

    Losing the file costs only a fetch, so a damaged one is read as empty.
    """

    def __init__(self, host: Host, repository_path: str) -> None:
        directory = private_folder(os.path.join(host.paths.state, "sheriff", "links"))
        stem = os.path.join(directory, compute_short_hash(repository_path))
        self.lock_path = f"{stem}.lock"
        self._path = f"{stem}.json"
        self.values: SyncValues = {}
        with suppress(OSError):
            self.values = cast("SyncValues", _FORMAT.read(self._path, dict, ignore_damage=True) or {})

    @property
    def anonymous_id(self) -> str:
        """A random id that distinguishes this repository from teammates' without identifying the user."""
        self.save_values(nickname=self.values.get("nickname") or os.urandom(4).hex())
        return self.values["nickname"]

    @property
    def is_fetched(self) -> bool:
        """Whether an exchange has completed in this repository."""
        return self.values.get("heads") is not None

    def save_values(self, **values: Unpack[SyncValues]) -> None:
        """Update `values`, and write the file if that changed anything."""
        updated: SyncValues = {**self.values, **values}
        if updated != self.values:
            self.values = updated
            _FORMAT.write(self._path, updated, durable=False)

    def reset_state(self) -> None:
        """Discard everything but the id and the backoff, for a clone that is being recreated."""
        preserved_keys = ("nickname", "fetch_setback", "push_setback")
        self.values = cast("SyncValues", {key: value for key, value in self.values.items() if key in preserved_keys})
        self.save_values(heads=None)

    def get_backoff(self, *, publish: bool) -> BackoffState | None:
        """Return the backoff of pushes or of fetches. They are separate, so a read-only remote is still fetched."""
        backoff = self.values.get("push_setback") if publish else self.values.get("fetch_setback")
        return BackoffState(*backoff) if backoff else None

    def is_backing_off(self, *, publish: bool, since: float) -> bool:
        """Return whether a failure after `since` delays the next attempt. A failed fetch also delays pushes."""
        backoffs = (self.get_backoff(publish=False), self.get_backoff(publish=publish))
        return any(backoff and since <= backoff.failed_at <= time.time() < backoff.retry_at for backoff in backoffs)

    def should_retry_protected_branch(self, since: float) -> bool:
        """Return whether to try the protected branch again. Rejections before `since` cause no delay."""
        rejected_at = self.values.get("refused", 0)
        is_recent = since <= rejected_at <= time.time() < rejected_at + _MAX_BACKOFF_SECONDS
        return bool(self.values.get("protected")) and not is_recent

    def record_failure(self, error: AbError, *, publish: bool) -> None:
        """Start or extend the backoff."""
        previous = self.get_backoff(publish=publish)
        failure_count = previous.failure_count + 1 if previous else 1
        backoff = BackoffState(error.message, error.hint, failure_count, time.time())
        if publish:
            self.save_values(push_setback=backoff)
        else:
            self.save_values(fetch_setback=backoff)

    def record_success(self, *, publish: bool, contacted_remote: bool) -> None:
        """End the backoff. Any response from the remote also ends the backoff of fetches."""
        values: SyncValues = {"push_setback": None} if publish else {"fetch_setback": None}
        if contacted_remote:
            values |= {"contact": time.time(), "fetch_setback": None}
        self.save_values(**values)
