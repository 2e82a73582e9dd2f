"""One provider works without the other providers, the routing plugin and the relay."""

import json

import pytest

from tests.ask.helpers import AskHarness, build_answer_script, needs_sandbox
from tests.install.wheels import get_installed_members

LOGIN_SCRIPT = """
from allbeads.testing import User
from pathlib import Path
print(User(Path.home()).run("relay", "login", "codex", "--context", "work").err)
"""


@needs_sandbox
def test_ask_answers_with_only_command_provider(wheelhouse, tmp_path, user):
    environment = wheelhouse.create_environment(
        tmp_path / "venv", "allbeads-ask", "allbeads-command", "allbeads-sandbox", "allbeads-storage"
    )
    absent = {f"allbeads-{name}" for name in ("relay", "routing", "claude", "codex", "agy", "opencode")}
    assert get_installed_members(environment).isdisjoint(absent)
    harness = AskHarness(user)
    harness.set_provider("first", build_answer_script("Forty-two"))
    user.json("config", "set", "relay.sandbox", "bubblewrap")
    output = wheelhouse.run_program(user, environment, "ab", "ask", "architect", "Why?", "--json", cwd=harness.path)
    assert json.loads(output)["answer"] == "Forty-two"


@pytest.mark.parametrize("table", ["", "[providers.codex]\nretries = 1", "[providers.second]\nkind = 'codex'"])
def test_missing_kind_error_names_install_step(wheelhouse, tmp_path, user, table):
    environment = wheelhouse.create_environment(tmp_path / "venv", "allbeads-claude")
    user.write_config(f"[contexts.work]\n{table}\n")
    output = wheelhouse.run_program(user, environment, "python", "-P", "-c", LOGIN_SCRIPT)
    assert "`pip install ./plugins/providers/codex`" in output
    assert "Traceback" not in output
