"""The gate `leftovers`."""

import pytest
import trio

from allbeads.testing import provided, submission
from allbeads.testing.conformance.gates import GateConformance


@pytest.fixture
def gate(host):
    return provided(host, "ab_gates", "leftovers")


@pytest.mark.parametrize(
    ("name", "line"),
    [
        ("notes.txt", "<<<<<<< HEAD"),
        ("app.py", "    breakpoint()"),
        ("app.py", "import pdb; pdb.set_trace()"),
        ("App.TSX", "  debugger;"),
        ("app.test.js", "it.only('works', () => {})"),
    ],
)
def test_evidence_has_location_but_not_line(gate, workplace, name, line):
    verdict = trio.run(gate.check, submission(workplace, {name: f"fine\r\n{line}\r\n"}))
    assert verdict.status == "failed"
    assert f"'{name}', line 2" in verdict.evidence
    assert line.strip() not in verdict.evidence


def test_mentions_in_prose_and_comments_pass(gate, workplace):
    files = {
        "guide.md": "Title\n=======\nbreakpoint()\n",
        "app.py": "# no breakpoint() here\n",
        "a.js": "debugger_ = 1",
    }
    assert trio.run(gate.check, submission(workplace, files)).status == "passed"


def test_long_evidence_truncated(gate, workplace):
    verdict = trio.run(gate.check, submission(workplace, {"app.py": "breakpoint()\n" * 100}))
    assert verdict.evidence.endswith("and 80 more")


class TestConformance(GateConformance):
    @pytest.fixture
    def faulty(self, workplace):
        return submission(workplace, {"app.py": "breakpoint()\n"})
