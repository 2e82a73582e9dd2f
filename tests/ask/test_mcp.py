"""The tool `ask`, for MCP clients, workers and roles."""

import json
import subprocess
import sys

import pytest

from allbeads_ask.roles.project import AskProject
from allbeads_ask.scaffold import initialize_project
from tests.ask.helpers import AskHarness, needs_sandbox
from tests.postmaster.server_process import run_postmaster
from tests.postmaster.test_mcp_kit import connect_mcp_client, over_http, over_stdio
from tests.relay import helpers as relay

pytestmark = needs_sandbox
TRY_EDIT_SCRIPT = """(echo edit >> src/app.py) 2>/dev/null && A=wrote || A=denied; echo '{"answer": "'$A'"}'"""


def build_ask_command(role):
    return f""""$AB_TOOL" ask '{json.dumps({"role": role, "question": "Edit it"})}'"""


@pytest.fixture(autouse=True)
def stop_servers(user):
    yield
    user.run("ask", "down", "--all")


def test_client_asks_as_agent_and_collects_by_id(user):
    harness = AskHarness(user)
    harness.set_provider("first", TRY_EDIT_SCRIPT)
    with connect_mcp_client(over_stdio(user), str(harness.path)) as tools:
        pending = tools.ask(role="engineer", question="Edit it", wait_seconds=0)
        assert (pending["status"], "only this id" in pending["hint"]) == ("timeout", True)
        assert tools.ask(id=pending["id"])["answer"] == "denied"
        assert "no question" in tools.expect_error("ask", id=pending["id"], agent_name="other")
        assert "Only the user" in tools.expect_error("ask", role="engineer", question="Edit it", agent_name="human")
        assert "role and question" in tools.expect_error("ask", question="Edit it")
    assert [event["from"] for event in harness.read_events("question")] == ["guest@app"]


def test_http_token_sets_asker_and_context(user):
    AskHarness(user, "blog", "personal")
    harness = AskHarness(user)
    with (
        run_postmaster(user) as server,
        connect_mcp_client(over_http(f"{server.url}/mcp", server.issue_token("ann@app", "work")), "app") as tools,
    ):
        assert tools.ask(role="product", question="Offline?")["answer"] == "yes"
        assert "no rig `blog`" in tools.expect_error("ask", role="blog:product", question="Offline?")
    assert [event["from"] for event in harness.read_events("question")] == ["ann@app"]


def test_nested_question_stays_in_worker_chain(user):
    app = relay.RelayHarness(user)
    app.commit_files({"src/app.py": "RETRIES = 3\n"})
    initialize_project(AskProject.find_project(user.host(), "app"))
    architect = f"""{build_ask_command("engineer")} | sed 's/"status":"answered",//'"""
    engineer = f"{build_ask_command('architect')} | grep -q '\"circle\"' && {{ {TRY_EDIT_SCRIPT}; }}"
    roles = f"case $AB_AGENT in architect@*) {architect};; engineer@*) {engineer};; esac"
    app.set_provider("first", coder=f"{build_ask_command('architect')} > ~/heard; {relay.FIX_SCRIPT}\n;; ask) {roles}")
    app.run_relay("run")
    reply = json.loads((app.run_directory / "homes/coder-first/heard").read_text())
    assert (reply["status"], reply["answer"], reply["answered_by"]) == ("answered", "denied", "architect@app")
    assert (app.path / "src/app.py").read_text() == "RETRIES = 3\n"
    assert "from relay-app-1@app" in (app.path / "agents/architect/memory.log.md").read_text()


def test_tool_module_imports_lazily():
    code = "import sys, allbeads_ask.responder.mcp_tool; print(*(m for m in sys.modules if m.startswith('allbeads_')))"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.split()
    assert {module.rpartition(".")[2] for module in loaded} == {"allbeads_ask", "responder", "mcp_tool", "questions"}
