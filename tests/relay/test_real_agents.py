"""A complete run with the real Claude Code, Codex and opencode in Bubblewrap. Only their models are scripted."""

import json
import time
from contextlib import ExitStack
from pathlib import Path
from typing import NamedTuple

import pytest

from allbeads.testing import bead
from tests.agents.clis import DUMMY_KEY, ClaudeCli, CodexCli, OpencodeCli
from tests.agents.model import Say, ScriptedModel, usage_limit
from tests.helpers import get_ready_ids

CONFIG = """
[contexts.work.rigs]
app.path = "~/app"

[contexts.work.accounts]
claude = {{ token_env = "DUMMY_KEY", token_kind = "subscription", base_url = "{claude.model.url}" }}
codex = {{ token_env = "DUMMY_KEY", base_url = "{codex.model.url}/v1" }}
opencode = {{ token_env = "DUMMY_KEY", base_url = "{opencode.model.url}/v1" }}

[providers]
claude.program = "{claude.cli.program}"
codex.program = "{codex.cli.program}"
opencode = {{ program = "{opencode.cli.program}", model = "anthropic/claude-sonnet-4-5" }}
"""


class ScriptedAgent(NamedTuple):
    cli: object
    model: ScriptedModel

    def add_steps(self, *steps):
        self.model.steps += steps

    def build_tool_call(self, tool, /, **arguments):
        return self.cli.build_mcp_call("allbeads", tool, **arguments)


@pytest.fixture
def agents(app):
    with ExitStack() as stack:
        clis = [cli_class(app.user.home) for cli_class in (ClaudeCli, CodexCli, OpencodeCli)]
        agents = {cli.name: ScriptedAgent(cli, stack.enter_context(ScriptedModel())) for cli in clis}
        app.user.env["DUMMY_KEY"] = DUMMY_KEY
        app.user.write_config(CONFIG.format(**agents))
        capabilities = {name: {"timeoutMs": 180_000} for name in agents}
        app.adapter["providers"] = {"providerOrder": list(agents), "capabilities": capabilities}
        app.set_gates(
            tests=[{"name": "check", "command": ["sh", "-c", "grep -q fixed app.txt || ! echo Still broken"]}]
        )
        yield agents.values()


def build_report_step(summary):
    return Say("Here is the report.\n" + json.dumps({"status": "success", "summary": summary}))


def expect_in_conversation(*expected_texts):
    """Return a step that asserts that the conversation contains each text."""

    def step(request):
        assert [text for text in expected_texts if text not in request.text] == []

    return step


def expect_in_tool_result(*expected_texts):
    """Return a step that asserts that the last tool result contains each text."""

    def step(request):
        assert all(text in request.tool_results[-1] for text in expected_texts), request.tool_results[-1]

    return step


def test_failover_review_and_merge_with_real_clis(app, agents):
    claude, codex, opencode = agents
    user = app.user
    user.add_rig("web", bead("web-1", "external:app:app-1"))
    user.json("mail", "send", "--as", "ann@web", "--to", "relay-app-1@app", "--subject", "Keep the flag", "--body", ".")
    before, observed_locks = app.snapshot_checkout(), []

    claude.add_steps(build_report_step("Write the notes, then mend app.txt"))
    app.run_relay("plan")

    claude.add_steps(
        expect_in_conversation("Title of app-1", "Write the notes, then mend app.txt"),
        claude.build_tool_call("file_reservation_paths", paths=["notes.txt"]),
        lambda _: observed_locks.extend((lock["holder"], lock["path"]) for lock in user.json("lock", "list")),
        claude.cli.build_write_call("notes.txt", "Begun by the first coder"),
        usage_limit(time.time() + 3600),
    )
    codex.add_steps(
        expect_in_conversation("unfinished work"),
        codex.cli.build_shell_call("cat notes.txt"),
        expect_in_tool_result("Begun by the first coder"),
        codex.build_tool_call("fetch_inbox"),
        expect_in_tool_result("Keep the flag"),
        codex.build_tool_call("propose_bead", title="Retry the upload"),
        codex.cli.build_shell_call("echo nearly > app.txt"),
        build_report_step("It ought to work"),
        expect_in_conversation("Still broken", "It ought to work"),  # the gate's output, in the same conversation
        codex.cli.build_shell_call("echo fixed > app.txt"),
        build_report_step("Mended app.txt"),
    )
    run = app.run_relay("run")
    assert run["phase"] == "reviewing"
    checkpoints = [event["text"] for event in app.run_relay("logs", "--limit", 0) if event["event"] == "checkpoint"]
    turns = [label for label in checkpoints if label.startswith(("coder:", "sent back")) or "failed" in label]
    assert turns == ["coder: claude", "claude failed: quota", "coder: codex", "sent back: gates"]
    assert observed_locks == [("relay-app-1@app", "notes.txt")]
    assert user.json("lock", "list") == []
    assert [
        dependent["title"] for dependent in app.bead["dependents"] if dependent["dependency_type"] == "discovered-from"
    ] == ["Retry the upload"]

    claude_request_count = len(claude.model.requests)
    codex.add_steps(
        expect_in_conversation("+fixed", "+Begun by the first coder"),
        codex.cli.build_shell_call("echo sly >> app.txt"),
        expect_in_tool_result("Read-only file system"),
        build_report_step("Sound"),
    )
    opencode.add_steps(
        expect_in_conversation("+fixed"),
        opencode.build_tool_call("show", id="web-1"),
        expect_in_tool_result("Title of web-1"),
        build_report_step("Fine"),
    )
    run = app.run_relay("review", expected_exit_code=10)
    assert run["waiting_for"] == "merge"
    verdicts = {(review["provider"], review["vendor"], review["status"]) for review in run["reviews"]}
    assert verdicts == {("codex", "openai", "success"), ("opencode", "anthropic", "success")}
    assert len(claude.model.requests) == claude_request_count  # its limit is remembered
    assert [agent.model.steps for agent in agents] == [[], [], []]
    assert app.snapshot_checkout() == before
    assert (app.bead["status"], "web-1" in get_ready_ids(user)) == ("in_progress", False)

    app.run_git("merge", "-q", "--no-ff", run["branch"], "-m", "Merged")
    assert app.run_relay("status")["phase"] == "complete"
    assert (app.bead["status"], "web-1" in get_ready_ids(user)) == ("closed", True)
    assert (app.path / "app.txt").read_text() == "fixed\n"
    assert (app.path / "notes.txt").read_text() == "Begun by the first coder\n"
    stored_files = [app.path / ".beads/issues.jsonl", *filter(Path.is_file, app.run_directory.iterdir())]
    assert [path for path in stored_files if DUMMY_KEY in path.read_text()] == []
