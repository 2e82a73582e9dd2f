"""The real Claude Code answers as the architect, in Bubblewrap. Only its model is scripted."""

import json
from pathlib import Path

from tests.agents.clis import DUMMY_KEY, ClaudeCli
from tests.agents.model import Say, ScriptedModel
from tests.ask.helpers import AskHarness, needs_sandbox
from tests.relay.test_real_agents import expect_in_conversation, expect_in_tool_result

ACCOUNT = """
[contexts.work.accounts.claude]
token_env = "DUMMY_KEY"
base_url = "{model.url}"

[providers.claude]
program = "{cli.program}"
"""


@needs_sandbox
def test_architect_writes_contract_but_not_code(user):
    cli, harness = ClaudeCli(user.home), AskHarness(user)
    report = {"answer": "Three times", "refs": ["contracts/retry.md"], "memory": {"remember": {"retries": "three"}}}
    with ScriptedModel(
        expect_in_conversation("You own the contracts", "Keeps notes in step", "How often do we retry?"),
        cli.build_shell_call("cat src/app.py; echo 'RETRIES = 9' > src/app.py"),
        expect_in_tool_result("RETRIES = 3", "ead-only file system"),
        cli.build_write_call(harness.path / "src/retry.py", "RETRIES = 9"),
        expect_in_tool_result("EROFS"),
        cli.build_write_call(harness.path / "contracts/retry.md", "Three times."),
        cli.build_mcp_call("allbeads", "ask", role="architect", question="Am I sure?"),
        expect_in_tool_result("in a circle"),
        Say(f"I have looked.\n{json.dumps(report)}"),
    ) as model:
        user.env["DUMMY_KEY"] = DUMMY_KEY
        config = Path(user.host().paths.config)
        config.write_text(config.read_text().replace('["first"]', '["claude"]') + ACCOUNT.format(model=model, cli=cli))
        try:
            reply = user.json("ask", "architect", "How often do we retry?")
        finally:
            user.run("ask", "down", "--all")
    assert (reply["answer"], reply["provider"], model.steps) == ("Three times", "claude", [])
    assert [(path.name, path.read_text()) for path in (harness.path / "src").iterdir()] == [("app.py", "RETRIES = 3\n")]
    assert harness.read_file("contracts/retry.md") == "Three times.\n"
    assert harness.read_file("agents/architect/memory.md") == "- **retries:** three\n"
    assert list(harness.read_events("answer")[0]["changed"]) == ["contracts/retry.md"]
