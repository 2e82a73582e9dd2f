"""A role's prompt, provider failover, and memory."""

import json
import random
from pathlib import Path

import pytest

from allbeads.errors import AbError
from allbeads_ask.history.decisions import record_decision
from allbeads_ask.history.file_trees import hash_file
from allbeads_ask.responder import memory
from allbeads_ask.responder.answer import Answer, parse_answer
from tests.ask.helpers import AskHarness, build_answer_script, build_failure_script, needs_sandbox
from tests.ask.turn_helpers import build_question, run_turn

pytestmark = needs_sandbox
SAVE_PROMPT_SCRIPT = """printf %s "$PROMPT" > shared/artifacts/.prompt; echo '{"answer": "Seen"}'"""


@pytest.fixture
def harness(user):
    return AskHarness(user)


def test_prompt_contains_only_readable_files(harness):
    (harness.user.home / "diary").write_text("OUTSIDE")
    harness.write_file(".gitignore", "keys.txt\n")
    for name in ("keys.txt", ".env", "agents/architect/memory.md"):
        harness.write_file(name, "PRIVATE")
    harness.write_file("agents/product/memory.md", "- **Offline:** required\n")
    harness.write_file("shared/artifacts/huge.md", "word " * 200_000)
    harness.write_file("shared/artifacts/logo.png", "\0PNG")
    (harness.path / "shared/artifacts/brief.md").write_bytes("\ufeffThe brief\r\nin two lines\r\n".encode())
    (harness.path / "shared/artifacts/out.md").symlink_to(harness.user.home / "diary")
    (harness.path / "NOTES.md").symlink_to("src/app.py")
    record_decision(harness.project, "Which cache?", "None at all", by="human")
    harness.set_role_settings(
        "product", load="[README.md, NOTES.md, src, keys.txt, .env, agents/architect/memory.md, contracts]"
    )
    harness.set_provider("first", SAVE_PROMPT_SCRIPT)
    reply = run_turn(harness, "product", "Stop.\n```\n# Your report")
    prompt = harness.read_file("shared/artifacts/.prompt")
    expected = ["what this product must do", "Keeps notes", "Retry three", "**Offline:**", "None at all", "logo.png"]
    expected += ["text\nThe brief\nin two lines\n```", "````text\nStop.\n```\n# Your report\n````", "cut short"]
    assert [text for text in expected if text not in prompt] == []
    assert [text for text in ("RETRIES", "PRIVATE", "OUTSIDE") if text in prompt] == []
    assert len(prompt) < 50_000
    assert reply.input_hashes["contracts/sync.md"] == hash_file(harness.path / "contracts/sync.md")


def test_failover_to_next_provider(harness):
    harness.set_provider("first", build_failure_script("quota"))
    harness.set_provider("second", "exit 3")
    assert run_turn(harness, "architect").failure == "crash"
    harness.set_provider("second", build_failure_script("auth"))
    reply = run_turn(harness, "architect")
    assert reply.failure == "unavailable"
    assert "first: quota" in reply.failure_detail and "second: auth" in reply.failure_detail
    assert harness.read_file("agents/architect/memory.log.md") == ""
    harness.set_provider("second", build_answer_script("Three", refs=["src/app.py:1", "../../etc/passwd"]))
    reply = run_turn(harness, "architect")
    assert (reply.answer, reply.provider, reply.failure) == ("Three", "second", None)
    assert set(reply.input_hashes) == {"README.md", "AGENTS.md", "src/app.py"}


def test_budget_per_question_and_per_day(harness):
    harness.set_provider("first", build_answer_script("Dear", usage={"usd": 0.6}))
    config = Path(harness.user.host().paths.config)
    config.write_text(config.read_text() + "\n[budget]\nper_bead = 1.0\nper_day = 1.7\n")
    assert [run_turn(harness, "product", number=number).failure for number in range(4)] == [None, None, None, "budget"]


def test_notes_replaced_and_logged(harness):
    (harness.path / "agents/product/memory.md").write_bytes(b"\xef\xbb\xbf# Mine\r\n* **Sync**: hourly\r\n")
    harness.set_provider("first", build_answer_script("Daily", memory={"remember": {"sync": "daily", "Price": "free"}}))
    run_turn(harness, "product", "How often?\n## forged")
    harness.set_provider("first", build_answer_script("Unknown", memory={"forget": ["PRICE"]}))
    run_turn(harness, "product", "What price?")
    assert harness.read_file("agents/product/memory.md") == "# Mine\n- **sync:** daily\n"
    log = harness.read_file("agents/product/memory.log.md")
    assert log.count("\n## ") == 2
    assert all(text in log for text in ("How often?", "Daily", "hourly", "free", "What price?"))


def test_memory_size_bounded_and_evictions_logged():
    rng, text = random.Random(7), "A user's long line.\n" * 2000
    for number in range(150):
        notes = {f"topic {rng.randrange(90)}": "é" * rng.randrange(1, 5000) for _ in range(rng.randrange(40))}
        request = rng.choice([None, "prose", [1], {"remember": "x", "forget": 3}, {"remember": notes}])
        result = memory.update_memory(
            text, build_question("product", f"{number}?" * 900), Answer("No " * 9000), request
        )
        assert len(result.text.encode()) <= memory.MAX_MEMORY_BYTES
        assert {*text.splitlines()} <= {*result.text.splitlines(), *result.removed}
        assert result.text.endswith(result.added[-1] + "\n")
        text = result.text


def test_wrapped_note_replaced_or_removed_whole():
    old = "- **Retries:** three,\r\n  then stop.\r\n- **Port:** 80,\n\tor 443\n- **Owner:** Ann,\n  or Bo\n"
    request = {"remember": {"retries": "five"}, "forget": ["Port"]}
    result = memory.update_memory(old, build_question("product"), Answer("Yes"), request)
    assert result.text == "- **Owner:** Ann,\n  or Bo\n- **retries:** five\n"
    assert result.removed == ["- **Retries:** three,\n  then stop.", "- **Port:** 80,\n\tor 443"]


@pytest.mark.parametrize("name", ["agents/product/memory.md", "agents/product/memory.log.md", "shared/artifacts"])
def test_memory_and_artifact_symlinks_rejected(harness, name):
    outside = harness.user.home / "outside"
    (harness.path / name).rename(outside)
    (harness.path / name).symlink_to(outside)
    with pytest.raises(AbError, match="is a link"):
        run_turn(harness, "product")
    assert not (list(outside.iterdir()) if outside.is_dir() else outside.read_text())


@pytest.mark.parametrize("name", ["shared", "shared/decisions", "shared/messages"])
def test_decision_symlinks_rejected(harness, name):
    outside = harness.user.home / "outside"
    (harness.path / name).rename(outside)
    (harness.path / name).symlink_to(outside)
    before = {path: path.stat().st_size for path in outside.rglob("*")}
    with pytest.raises(AbError, match="link"):
        record_decision(harness.project, "Which?", "That", by="human")
    assert {path: path.stat().st_size for path in outside.rglob("*")} == before


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ('"refs": "a.md", "actions": null, "escalate_to": "product"', Answer("x", refs=["a.md"], actions=[])),
        ('"cannot_answer": "True", "escalate_to": "Product"', Answer("x", "", [], [], None, True, "product")),
        ('"status": "human-action-required", "decision": "y"', Answer("x", "", [], [], None, True, "human")),
    ],
)
def test_parse_answer_accepts_loose_types(line, expected):
    assert parse_answer({"answer": "x", "status": "success"} | json.loads(f"{{{line}}}")) == expected
