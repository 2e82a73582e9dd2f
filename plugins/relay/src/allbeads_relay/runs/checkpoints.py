"""The stored form of a run: checkpoints, each a JSON comment on the bead that patches the run's state.

Anyone who can write to the store can write such a comment, and its values are passed to git, so decoding validates
them. `ab brief` imports this module, which is why it does not use msgspec.
"""

import json
import re
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from types import NoneType
from typing import NamedTuple, cast

from allbeads.model import Record
from allbeads.state import NewerFormatError, check_format_version
from allbeads_agents.api import STATUS_UNRECOVERABLE, CommandStoppedError
from allbeads_relay.runs.state import PHASE_AWAITING_HUMAN, PHASES, RunState, StatePatch, UserRequest
lazy from allbeads.records import BeadRecord, CommentRecord

FORMAT_VERSION = 1
CHECKPOINT_KIND = "agent-relay-checkpoint"
PLAN_APPROVAL_KIND = "agent-relay-plan-approval"
PLAN_REVIEW_KIND = "agent-relay-plan-review"
START_LABEL = "started"
"""The label of a run's first checkpoint. It discards the state of the bead's earlier runs."""

_STORED_FIELDS: Mapping[str, tuple[str, type | tuple[type, ...]]] = frozendict(
    phase=("phase", str),
    goal=("goal", str),
    spec_hash=("specHash", str),
    branch=("branch", str),
    base_branch=("baseBranch", str),
    base_commit=("base", str),
    parents=("parents", list),
    head=("head", (str, NoneType)),
    revision=("revision", int),
    plan=("plan", str),
    provider=("provider", (str, NoneType)),
    conversation=("conversation", (str, NoneType)),
    coder_vendors=("coders", list),
    is_coded=("coded", bool),
    summary=("summary", str),
    pending_correction=("pendingCorrection", (dict, NoneType)),
    correction_counts=("corrections", dict),
    conflicts=("conflicts", list),
    gates=("gates", list),
    reviews=("reviews", list),
    waiting=("waiting", (dict, NoneType)),
    approved_gates=("cleared", list),
    delivery=("delivery", (str, NoneType)),
    landed_commit=("landed", (str, NoneType)),
    landed_head=("landedHead", (str, NoneType)),
    pending_rebase=("moving", (dict, NoneType)),
    needs_manual_check=("byHand", bool),
    has_open_children=("outlived", bool),
)
"""For each field of `StatePatch`: its stored key and its JSON type."""
_USER_REQUEST_KEYS = ("for", "text", "then")
"""The stored keys of the fields of `UserRequest`, in order."""


class DamagedCheckpointError(CommandStoppedError):
    """A checkpoint has a value that no run writes."""

    def __init__(self, bead_id: str) -> None:
        super().__init__(
            STATUS_UNRECOVERABLE, f"The checkpoints of {bead_id} are damaged.", f"See `ab comments {bead_id}`."
        )


class Checkpoint(NamedTuple):
    """One step of a run."""

    number: int
    label: str
    created_at: str | None
    patch: StatePatch
    document: Record
    """The JSON object as it is stored, which is what the cache holds and a restore writes back."""


def encode_patch(patch: StatePatch) -> dict[str, object]:
    """Return `patch` under its stored keys."""
    stored = {_STORED_FIELDS[field][0]: value for field, value in patch.items()}
    if request := patch.get("waiting"):
        stored["waiting"] = dict(zip(_USER_REQUEST_KEYS, request, strict=True))
    return stored


def decode_checkpoints(documents: Iterable[Record], bead_id: str) -> list[Checkpoint]:
    """Return the checkpoints among `documents`, by number. Agent Relay's own have no version, and are skipped.

    Raises:
        DamagedCheckpointError: A checkpoint is invalid.
        CommandStoppedError: A checkpoint has a newer format version.
    """
    checkpoints = []
    for document in documents:
        if isinstance(document.get("number"), int) and "version" in document:
            checkpoints.append(_decode_checkpoint(document, bead_id))
    return sorted(checkpoints, key=lambda checkpoint: checkpoint.number)


def replay_checkpoints(checkpoints: Sequence[Checkpoint], bead_id: str) -> RunState | None:
    """Return the state of the latest run, or None if no run was started.

    Raises:
        DamagedCheckpointError: The resulting state is invalid.
    """
    start_indexes = [index for index, checkpoint in enumerate(checkpoints) if checkpoint.label == START_LABEL]
    if not start_indexes:
        return None
    fields: StatePatch = {}
    for checkpoint in checkpoints[start_indexes[-1] :]:
        fields |= checkpoint.patch
    state = RunState(**fields, checkpoint_number=checkpoints[-1].number, updated_at=checkpoints[-1].created_at)
    if not _is_valid_state(state):
        raise DamagedCheckpointError(bead_id)
    return state


def parse_relay_comments(comments: Iterable[CommentRecord], kind: str) -> list[Record]:
    """Return the JSON objects in `comments` whose "kind" is `kind`."""
    documents = []
    for comment in comments:
        text = comment.get("text")
        if isinstance(text, str) and kind in text:
            with suppress(ValueError, RecursionError):
                document = json.loads(text)
                if isinstance(document, dict) and document.get("kind") == kind:
                    documents.append(document)
    return documents


def read_checkpoints(bead: BeadRecord) -> list[Checkpoint]:
    """Return the checkpoints in the comments of `bead`, by number."""
    return decode_checkpoints(parse_relay_comments(bead.get("comments") or (), CHECKPOINT_KIND), bead["id"])


def read_run_state(bead: BeadRecord) -> RunState | None:
    """Return the state of the latest run of `bead`, or None if it has had none."""
    return replay_checkpoints(read_checkpoints(bead), bead["id"])


def list_landed_commits(bead: BeadRecord) -> list[str]:
    """Return the commit as which each run of `bead` landed, according to this clone. It never raises."""
    documents = parse_relay_comments(bead.get("comments") or (), CHECKPOINT_KIND)
    patches = (document.get("statePatch") for document in documents)
    return [patch["landed"] for patch in patches if isinstance(patch, dict) and patch.get("landed")]


def _decode_checkpoint(document: Record, bead_id: str) -> Checkpoint:
    if type(document["version"]) is not int or document["version"] < 1:
        raise DamagedCheckpointError(bead_id)
    try:
        check_format_version(f"The run of {bead_id}", document["version"], FORMAT_VERSION)
    except NewerFormatError as error:
        raise CommandStoppedError(STATUS_UNRECOVERABLE, error.message, error.hint) from None
    stored_patch = document.get("statePatch")
    try:
        patch = _decode_patch(stored_patch if isinstance(stored_patch, dict) else {})
    except KeyError, TypeError:
        raise DamagedCheckpointError(bead_id) from None
    return Checkpoint(document["number"], str(document.get("label")), document.get("at"), patch, document)


def _decode_patch(stored: Record) -> StatePatch:
    patch = {}
    for field, (key, json_type) in _STORED_FIELDS.items():
        if key in stored:
            if not isinstance(stored[key], json_type):
                raise TypeError(key)
            patch[field] = stored[key]
    for gate in patch.get("gates", ()):
        _require_strings(gate, ("name", "status"))
    for review in patch.get("reviews", ()):
        _require_strings(review, ("provider", "status", "summary"))
    if correction := patch.get("pending_correction"):
        _require_strings(correction, ("text",))
    if rebase := patch.get("pending_rebase"):
        _require_strings(rebase, ("tip", "tree"))
        if not all(isinstance(value, str) for value in rebase["parents"] + rebase["conflicts"]):
            raise TypeError("moving")
    if (request := patch.get("waiting")) is not None:
        _require_strings(request, _USER_REQUEST_KEYS)
        patch["waiting"] = UserRequest._make(request[key] for key in _USER_REQUEST_KEYS)
    return cast("StatePatch", patch)


def _require_strings(document: Record, keys: Sequence[str]) -> None:
    for key in keys:
        if not isinstance(document[key], str):
            raise TypeError(key)


def _is_valid_state(state: RunState) -> bool:
    commits = [state.base_commit, state.tip_commit, *state.parents]
    return bool(
        state.phase in PHASES
        and state.goal in ("plan", "run", "review")
        and (state.waiting or state.phase != PHASE_AWAITING_HUMAN)
        and re.fullmatch(r"relay/[a-z0-9-]+", state.branch)
        and re.fullmatch(r"\w[\w./+@#-]*", state.base_branch)
        and all(re.fullmatch("[0-9a-f]{40,64}", str(commit)) for commit in commits)
    )
