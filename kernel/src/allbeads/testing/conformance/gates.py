"""Conformance suites for gates and deliveries."""

from collections.abc import Mapping
from pathlib import Path

import pytest
import trio

from allbeads.errors import AbError
from allbeads.protocols.gates import Delivery, Gate, Handoff, Submission
from allbeads.protocols.sandboxes import Workplace
from allbeads.testing.samples import submission

_UNUSUAL_FILES = {"with space.txt": "é😀\r\n", "-n": "", "folder/[x]*.py": "x = 1\n" * 500, "data.bin": "\0\x01"}


def _read_files(directory: str) -> Mapping[Path, bytes]:
    return {path: path.read_bytes() for path in Path(directory).rglob("*") if path.is_file()}


class GateConformance:
    """Requires the fixtures `gate` and `faulty`, a change that it must reject, built with `submission`."""

    def test_faulty_change_rejected_with_evidence(self, gate: Gate, faulty: Submission) -> None:
        verdict = trio.run(gate.check, faulty)
        assert verdict.status in ("failed", "needs-person")
        assert verdict.evidence.strip()

    def test_empty_change_passes(self, gate: Gate, workplace: Workplace) -> None:
        assert trio.run(gate.check, submission(workplace, {})).status == "passed"

    def test_unusual_and_deleted_files_get_verdict(self, gate: Gate, workplace: Workplace) -> None:
        change = submission(workplace, _UNUSUAL_FILES, changed_paths=[*_UNUSUAL_FILES, "deleted.py"])
        assert trio.run(gate.check, change).status in ("passed", "failed", "needs-person")

    def test_check_is_read_only_and_repeatable(self, gate: Gate, faulty: Submission) -> None:
        before = _read_files(faulty.workplace.worktree)
        assert trio.run(gate.check, faulty).status == trio.run(gate.check, faulty).status
        assert _read_files(faulty.workplace.worktree) == before


class DeliveryConformance:
    """Requires the fixtures `delivery` and `handoff`, a `Handoff` of an existing branch."""

    def test_redelivery_returns_same_location(self, delivery: Delivery, handoff: Handoff) -> None:
        location = trio.run(delivery.deliver, handoff)
        assert isinstance(location, str) and location
        assert trio.run(delivery.deliver, handoff) == location

    def test_merge_rejects_other_commit(self, delivery: Delivery, handoff: Handoff) -> None:
        if delivery.merge:
            location = trio.run(delivery.deliver, handoff)
            with pytest.raises(AbError):
                trio.run(delivery.merge, handoff._replace(commit="1" * 40), location)
