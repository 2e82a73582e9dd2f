"""The event log, change detection and traces."""

import json
from concurrent.futures import ThreadPoolExecutor

import pytest

from allbeads.errors import AbError
from allbeads_ask.history import change_detection, events
from allbeads_ask.history.change_detection import detect_changes
from allbeads_ask.history.decisions import record_decision
from allbeads_ask.history.file_trees import hash_file
from tests.ask.helpers import AskHarness, build_answer_script, needs_sandbox


@pytest.fixture
def harness(user):
    return AskHarness(user)


def detect_watchers(harness, *arguments):
    return {change["path"]: change["watchers"] for change in detect_changes(harness.project, *arguments)}


def test_concurrent_appends_after_truncated_line(harness):
    project, log = harness.project, harness.path / "shared/messages/events.jsonl"
    events.append_event(project, "note", {"number": -1})
    truncated = log.read_bytes() + b'{"version": 1, "type": "note", "text": "\xc3'
    log.write_bytes(truncated)

    def append_note(number):
        events.append_event(project, "note", {"number": number, "text": "\u2028\n" * 5000})

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(append_note, range(40)))
    assert sorted(event["number"] for event in harness.read_events("note")) == list(range(-1, 40))
    assert log.read_bytes().startswith(truncated + b"\n")
    assert log.read_bytes().count(b"\n") == 42


def test_newer_event_version_rejected_with_line(harness):
    harness.write_file("shared/messages/events.jsonl", "\ufeff[]\r\n" + json.dumps({"version": 2, "type": "note"}))
    with pytest.raises(AbError, match="line 2 has format version 2"):
        harness.read_events()


def test_concurrent_scans_report_change_once(harness):
    project = harness.project
    harness.write_file("contracts/sync.md", "Retry five times.\n")
    with ThreadPoolExecutor(4) as pool:
        [change] = [change for changes in pool.map(detect_changes, [project] * 4) for change in changes]
    assert change["watchers"] == ["architect", "engineer", "englead"]
    assert change["hash"] == hash_file(harness.path / "contracts/sync.md") != change["previous"]
    assert harness.read_events("artifact") == [change]


def test_only_content_changes_reported_to_readers(harness):
    harness.write_file("contracts/sync.md", harness.read_file("contracts/sync.md"))
    harness.write_file("contracts/.sync.md.swp", "")
    harness.set_role_settings("product", watches="[code, bdd]")
    assert detect_watchers(harness) == {}
    harness.write_file("src/app.py", "RETRIES = 4\n")
    (harness.path / "bdd/offline.feature").unlink()
    harness.write_file("contracts/new.md", "New.\n")
    changes = detect_watchers(harness, "architect", ["contracts/new.md"])
    assert changes["bdd/offline.feature"] == ["architect", "englead", "product"]
    assert changes["contracts/new.md"] == ["engineer", "englead"]
    assert not changes.get("src/app.py")


@needs_sandbox
def test_offline_change_appears_in_one_prompt(harness, user):
    notified, not_notified = build_answer_script("heard"), build_answer_script("no")
    harness.set_provider("first", f'case $PROMPT in *"sync.md was changed"*) {notified};; *) {not_notified};; esac')
    harness.write_file("contracts/sync.md", "Retry five times.\n")
    assert [user.json("ask", "engineer", "Any news?")["answer"] for _ in range(2)] == ["heard", "no"]


def test_unchanged_file_not_hashed(harness, monkeypatch):
    hashed_paths = []
    monkeypatch.setattr(change_detection, "hash_file", lambda path: hashed_paths.append(path) or "new")
    harness.write_file("contracts/new.md", "New.\n")
    assert [*detect_watchers(harness)] == ["contracts/new.md"]
    assert hashed_paths == [str(harness.path / "contracts/new.md")]


def log_answered_question(project, name, inputs=(), outputs=(), parent=None):
    def hash_files(paths):
        return {path: hash_file(project.resolve_portable_path(path)) for path in paths}

    events.append_event(
        project, "question", {"id": name, "to": "architect", "body": f"About {name}?", "parent": parent}
    )
    events.append_event(
        project,
        "answer",
        {"id": name, "from": "architect", "answer": "yes", "given": hash_files(inputs), "changed": hash_files(outputs)},
    )


def test_trace_links_file_versions_to_writers(harness, user):
    project = harness.project
    harness.write_file("contracts/sync.md", "Five.\n")
    contract_hash = hash_file(harness.path / "contracts/sync.md")
    log_answered_question(project, "ask-1", ["README.md"], ["contracts/sync.md"])
    log_answered_question(project, "ask-3", ["contracts/sync.md"], parent="ask-2")
    log_answered_question(project, "ask-2", ["contracts/sync.md"])
    log_answered_question(project, "ask-4", outputs=["contracts/sync.md"])
    decision = record_decision(project, "How often?", "Five", by="human", sources=["ask-2"])
    harness.write_file("contracts/sync.md", "Six.\n")

    graph = user.json("ask", "trace")
    contract = f"contracts/sync.md@{contract_hash} from ask-1"
    readme = f"README.md@{hash_file(harness.path / 'README.md')}"
    assert [node["id"] for node in graph["nodes"]] == [readme, "ask-1", contract, "ask-3", "ask-2", decision["id"]]
    assert {edge["to"] for edge in graph["edges"] if edge["from"] == contract} == {"ask-2", "ask-3"}
    output = user.run("ask", "trace", decision["path"]).out
    assert f"contracts/sync.md @{contract_hash} (changed since) (see above)" in output
    assert "human: Five" in output
    assert user.run("ask", "trace", "ask-9").code == 2


def test_trace_of_deep_cyclic_history_is_acyclic(harness, user):
    chain = [{"id": f"ask-{n}", "body": "?", "parent": f"ask-{(n + 1) % 2000}"} for n in range(2000)]
    events.append_events(harness.project, "question", chain)
    graph = user.json("ask", "trace", "ask-0")
    indexes = {node["id"]: index for index, node in enumerate(graph["nodes"])}
    assert len(indexes) == 2000
    assert all(indexes[edge["from"]] < indexes[edge["to"]] for edge in graph["edges"])
