"""The mapping between `RunState` and stored checkpoints."""

import json
import random

import pytest

from allbeads_agents.api import CommandStoppedError
from allbeads_relay.runs.checkpoints import CHECKPOINT_KIND, encode_patch, read_run_state
from allbeads_relay.runs.state import RunState, StatePatch, UserRequest

COMMIT = "a" * 40
STORED_PATCH = {
    "phase": "awaiting-human",
    "goal": "review",
    "specHash": "hash",
    "branch": "relay/app-1",
    "baseBranch": "main",
    "base": COMMIT,
    "parents": [COMMIT],
    "head": "b" * 40,
    "revision": 2,
    "plan": "The plan",
    "provider": "first",
    "conversation": "c1",
    "coders": ["acme"],
    "coded": True,
    "summary": "The summary",
    "pendingCorrection": {"cause": "gates", "text": "Fix it"},
    "corrections": {"gates": 1},
    "conflicts": ["app.txt"],
    "gates": [{"name": "check", "status": "passed"}],
    "reviews": [{"provider": "p", "vendor": "v", "tree": "t", "status": "success", "summary": "", "findings": []}],
    "waiting": {"for": "merge", "text": "Merge it", "then": "implementing"},
    "cleared": [["t", "looks"]],
    "delivery": "https://example.com/pull/1",
    "landed": "c" * 40,
    "landedHead": "d" * 40,
    "moving": {"tip": COMMIT, "tree": "t", "conflicts": [], "parents": [COMMIT]},
    "byHand": True,
    "outlived": True,
}


def build_checkpoint(number, patch, label="step", **fields):
    return {"kind": CHECKPOINT_KIND, "version": 1, "number": number, "label": label, "statePatch": patch, **fields}


def replay(*documents):
    return read_run_state({"id": "app-1", "comments": [{"text": json.dumps(document)} for document in documents]})


def test_every_field_round_trips():
    state = replay(build_checkpoint(1, STORED_PATCH, "started"))
    assert StatePatch.__optional_keys__ == set(RunState._fields) - {"checkpoint_number", "updated_at"}
    assert encode_patch({field: getattr(state, field) for field in StatePatch.__optional_keys__}) == STORED_PATCH
    assert state.waiting == UserRequest(kind="merge", text="Merge it", next_phase="implementing")
    assert (state.base_commit, state.landed_commit, state.landed_head) == (COMMIT, "c" * 40, "d" * 40)


@pytest.mark.parametrize("seed", range(10))
def test_replay_independent_of_comment_order(seed):
    documents = [
        build_checkpoint(1, STORED_PATCH, "started"),
        build_checkpoint(2, {"branch": "relay/app-2", "baseBranch": "main", "base": COMMIT}, "started"),
        *(build_checkpoint(number, {"revision": number}) for number in range(3, 9)),
    ]
    random.Random(seed).shuffle(documents)
    assert replay(*documents) == RunState(
        branch="relay/app-2", base_branch="main", base_commit=COMMIT, revision=8, checkpoint_number=8
    )


@pytest.mark.parametrize("key", STORED_PATCH)
def test_value_of_wrong_type_rejected(key):
    with pytest.raises(CommandStoppedError, match="checkpoints of app-1 are damaged"):
        replay(build_checkpoint(1, STORED_PATCH | {key: 1.5}, "started"))


@pytest.mark.parametrize(
    "patch",
    [
        {"head": "--force"},
        {"baseBranch": "-x"},
        {"goal": "deploy"},
        {"waiting": None},
        {"waiting": {"for": "merge"}},
        {"phase": "implementing", "waiting": {}},
        {"gates": ["check"]},
        {"reviews": [{}]},
        {"moving": {"tip": COMMIT, "tree": "t", "conflicts": [], "parents": [1]}},
    ],
)
def test_invalid_value_rejected(patch):
    with pytest.raises(CommandStoppedError, match="checkpoints of app-1 are damaged"):
        replay(build_checkpoint(1, STORED_PATCH | patch, "started"))


@pytest.mark.parametrize(
    "patch",
    [
        {"head": None, "parents": [COMMIT]},
        {"provider": "second", "conversation": None},
        {"phase": "complete", "landed": COMMIT, "landedHead": None, "waiting": None, "outlived": False},
        {"delivery": None, "byHand": False},
        {"phase": "planning", "plan": "", "corrections": {}, "waiting": None, "reviews": [], "pendingCorrection": None},
        {"waiting": {"for": "question", "text": "", "then": "planning"}},
        {"pendingCorrection": {"cause": "person", "text": "Yes", "you_asked": "May I?"}},
        {"gates": [{"name": "check", "status": "failed", "fails_on_base": False}]},
        {"moving": {"tip": COMMIT, "tree": "t", "conflicts": ["app.txt"], "parents": ["b" * 40, COMMIT]}},
        {"moving": None, "conflicts": [], "cleared": []},
    ],
)
def test_optional_and_null_values_round_trip(patch):
    state = replay(build_checkpoint(1, STORED_PATCH, "started"), build_checkpoint(2, patch))
    fields = {field: getattr(state, field) for field in StatePatch.__optional_keys__}
    assert encode_patch(fields) == STORED_PATCH | patch


def test_newer_version_rejected():
    with pytest.raises(CommandStoppedError, match="format version 2") as error:
        replay(build_checkpoint(1, STORED_PATCH, "started", version=2))
    assert error.value.exit_code == 13


def test_unversioned_agent_relay_checkpoint_ignored():
    assert replay({"kind": CHECKPOINT_KIND, "number": 1, "label": "started", "statePatch": STORED_PATCH}) is None
