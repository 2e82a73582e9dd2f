"""A run that this process has opened for writing."""

import json
import os
import time
from collections.abc import Callable, Sequence
from functools import cached_property
from logging import Logger
from typing import Unpack, cast

from allbeads.files import private_folder, replace_file
from allbeads.host import Host
from allbeads.logs import create_file_logger
from allbeads.model import Record, Rig
from allbeads.protocols.writing import Author, Change
from allbeads_federation.api import get_bead, open_store
from allbeads_relay.runs.checkpoint_cache import CheckpointCache, StoredRun
from allbeads_relay.runs.checkpoints import (
    CHECKPOINT_KIND,
    FORMAT_VERSION,
    Checkpoint,
    decode_checkpoints,
    encode_patch,
    read_checkpoints,
    replay_checkpoints,
)
from allbeads_relay.runs.lease_renewer import CHECKPOINTS_PER_TOKEN, LeaseRenewer
from allbeads_relay.runs.paths import EVENT_LOG_NAME, get_run_directory
from allbeads_relay.runs.shared_store import get_relay_actor
from allbeads_relay.runs.state import RunState, StatePatch
lazy from allbeads.records import AgentEvent
lazy from allbeads_relay.runs.results import RunEvent

_MAX_COMMENT_BYTES = 60_000


class Run:
    """A locked run, from `RunRepository.open_run`.

    Attributes:
        host: Sees only the bead's context, so that nothing from another context can reach a prompt.
        exists: Whether the run has been started. If not, `state` has the default values.
        first_checkpoint_number: Checkpoints below it were written before this machine took the bead over.
        notes: Messages for the user, which are added to the command's result.
    """

    def __init__(self, host: Host, rig: Rig, bead_id: str, worktree: str, cache: CheckpointCache) -> None:
        self.host = host
        self.rig = rig
        self.id = bead_id
        self.lease_name = f"{rig.name}/{bead_id}"
        self.lease_renewer: LeaseRenewer | None = None
        self.first_checkpoint_number = 0
        self.worktree = worktree
        self.directory = private_folder(get_run_directory(host, rig, bead_id))
        self.actor = get_relay_actor(host)
        self.on_event: Callable[[RunEvent], None] = lambda _: None
        self.notes: list[str] = []
        self.bead = get_bead(host, bead_id, rig=rig.full_name)
        self._cache = cache
        self._checkpoints = read_checkpoints(self.bead)
        state = replay_checkpoints(self._checkpoints, bead_id)
        self.exists = state is not None
        self.state = state or RunState()

    @property
    def former_actors(self) -> Sequence[str]:
        """The actors whose claims on the bead this machine's lease overrides."""
        return self.lease_renewer.lease["actors"] if self.lease_renewer else []

    def as_stored_run(self) -> StoredRun:
        """Return a snapshot of the run."""
        return StoredRun(self.rig, self.id, self.bead["title"], self.worktree, self.state, tuple(self._checkpoints))

    def ignore_checkpoints_below(self, number: int) -> None:
        """Treat the run as not started if its latest checkpoint is below `number`."""
        self.first_checkpoint_number = number
        if self.state.checkpoint_number < number:
            self.exists = False
            self.state = RunState()

    def save_checkpoint(self, label: str, **patch: Unpack[StatePatch]) -> None:
        """Apply `patch` to the state. Once this returns, the change survives a crash."""
        number = max((checkpoint.number for checkpoint in self._checkpoints), default=0) + 1
        if self.lease_renewer:
            self.lease_renewer.require_lease()
            number = max(number, self.lease_renewer.token * CHECKPOINTS_PER_TOKEN)
        document = self.add_comment(
            CHECKPOINT_KIND, version=FORMAT_VERSION, number=number, label=label, statePatch=encode_patch(patch)
        )
        self._append_checkpoints(decode_checkpoints([document], self.id))
        self.log_event({"event": "checkpoint", "text": label})

    def restore_checkpoints(self, cached_checkpoints: Sequence[Checkpoint]) -> None:
        """Write back to the bead those of `cached_checkpoints` that are newer than its state."""
        missing = [checkpoint for checkpoint in cached_checkpoints if checkpoint.number > self.state.checkpoint_number]
        with open_store(self.host, self.rig).writing(Author(self.actor)) as writer:
            for checkpoint in missing:
                writer.comment(self.id, json.dumps(checkpoint.document, ensure_ascii=False))
        self._append_checkpoints(missing)

    def add_comment(self, kind: str, **fields: object) -> Record:
        """Add a JSON comment to the bead, with local paths replaced, and return the object as it was stored."""
        created_at = time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime())
        text = json.dumps({"kind": kind, "at": created_at, **fields}, ensure_ascii=False)
        for path, replacement in ((self.worktree, "."), (self.rig.path, "."), (self.host.paths.home, "~")):
            if len(path) > 1:
                text = text.replace(json.dumps(path, ensure_ascii=False)[1:-1], replacement)
        text = text.encode(errors="replace").decode()
        assert len(text.encode()) < _MAX_COMMENT_BYTES, "every text in a checkpoint must be truncated first"
        with open_store(self.host, self.rig).writing(Author(self.actor)) as writer:
            writer.comment(self.id, text)
        document: Record = json.loads(text)
        return document

    def update_bead(self, bead_id: str, change: Change) -> None:
        """Apply `change` to a bead of the run's rig, as the relay's actor."""
        with open_store(self.host, self.rig).writing(Author(self.actor)) as writer:
            writer.update(bead_id, change)

    def log_event(self, event: AgentEvent) -> None:
        """Append `event` to the run's log, and pass it to `on_event`."""
        run_event = cast("RunEvent", {"at": round(time.time(), 3), **event})
        self._event_logger.info(run_event)
        self.on_event(run_event)

    def report_progress(self, text: str) -> None:
        """Show `text` on the screen, and log it."""
        self.host.screen.note(f"{self.id}: {text}")
        self.log_event({"event": "progress", "text": text})

    def write_evidence(self, name: str, text: str) -> str:
        """Save an evidence file on this machine, and return its path."""
        path = os.path.join(private_folder(os.path.join(self.directory, "evidence")), name)
        replace_file(path, text.encode(errors="replace"), durable=False)
        return path

    def read_evidence(self, name: str) -> str:
        """Return the text of an evidence file, or "" if it does not exist."""
        try:
            with open(os.path.join(self.directory, "evidence", name), encoding="utf-8") as file:
                return file.read()
        except FileNotFoundError:
            return ""

    def _append_checkpoints(self, checkpoints: Sequence[Checkpoint]) -> None:
        self._checkpoints = sorted([*self._checkpoints, *checkpoints], key=lambda checkpoint: checkpoint.number)
        self.state = replay_checkpoints(self._checkpoints, self.id) or self.state
        self.exists = True
        self._cache.write_run(self.as_stored_run())

    @cached_property
    def _event_logger(self) -> Logger:
        return create_file_logger(os.path.join(self.directory, EVENT_LOG_NAME))
