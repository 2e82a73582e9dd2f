"""The example plugins, installed as third-party distributions."""

import ast
import json
import re

import pytest
import tomlkit

from tests.agents.clis import DUMMY_KEY, OpencodeCli
from tests.agents.model import ScriptedModel
from tests.install.workspace import EXAMPLES, ROOT
from tests.relay.helpers import RelayHarness
from tests.relay.test_real_agents import build_report_step, expect_in_conversation, expect_in_tool_result

parametrize_examples = pytest.mark.parametrize("example", EXAMPLES, ids=lambda directory: directory.name)


@pytest.fixture
def run_ab(user, wheelhouse, installation):
    return lambda *args: json.loads(wheelhouse.run_program(user, installation.environment, "ab", "--json", *args))


def test_examples_load_with_bundled_plugins(run_ab):
    errors = {plugin["distribution"]: plugin["error"] for plugin in run_ab("plugins", "list")}
    assert errors.keys() > {f"allbeads-{example.name}" for example in EXAMPLES} > set()
    assert set(errors.values()) == {None}


@parametrize_examples
def test_example_test_suite_passes(example, user, wheelhouse, installation):
    args = ["-q", f"--basetemp={user.home / 'tmp'}"]
    output = wheelhouse.run_program(
        user, installation.environment, "pytest", *args, cwd=installation.sources / example.name
    )
    assert re.fullmatch(r"\d+ passed in .*", output.splitlines()[-1]), output


@parametrize_examples
def test_example_uses_only_public_names(example):
    names = []
    for node in (node for path in example.glob("*/**/*.py") for node in ast.walk(ast.parse(path.read_bytes()))):
        if isinstance(node, ast.ImportFrom):
            names += [*node.module.split("."), *(alias.name for alias in node.names)]
        elif isinstance(node, ast.Attribute) and ast.unparse(node.value) not in ("self", "super()"):
            names.append(node.attr)
    assert "allbeads" in names
    assert {name for name in names if name.startswith("_")} <= {"_replace"}


def test_relay_run_with_opencode_over_acp_and_example_gate(user, run_ab):
    project, cli = RelayHarness(user), OpencodeCli(user.home)
    project.adapter["providers"] = {"providerOrder": ["opencode-acp", "second"]}
    project.write_adapter()
    with ScriptedModel() as model:
        readme = (ROOT / "contrib/acp/README.md").read_text()
        readme_config = tomlkit.parse(re.search(r"```toml\n(.*?)```", readme, re.S)[1]).unwrap()
        table = readme_config["acp"]["opencode-acp"]
        table["argv"][0] = str(cli.program)
        opencode_config = json.loads(table["env"]["OPENCODE_CONFIG_CONTENT"])
        opencode_config["provider"] = {"anthropic": {"options": {"baseURL": f"{model.url}/v1"}}}
        opencode_config |= {"permission": {"bash": "ask"}, "agent": {"title": {"disable": True}}}
        table["env"] |= cli.prepare_environment(model) | {"OPENCODE_CONFIG_CONTENT": json.dumps(opencode_config)}
        config = tomlkit.parse((user.home / ".config/allbeads/config.toml").read_text()).unwrap()
        config["acp"] = readme_config["acp"]
        config["contexts"]["work"] |= readme_config["contexts"]["work"]
        user.write_config(tomlkit.dumps(config))
        user.env["WORK_ANTHROPIC_KEY"] = DUMMY_KEY

        model.steps += [
            expect_in_conversation("Title of app-1"),
            cli.build_mcp_call("allbeads", "show", id="app-1"),
            expect_in_tool_result("Title of app-1"),
            cli.build_shell_call("echo fixed > app.txt; echo 'breakpoint()' > app.py; echo Written"),
            build_report_step("It ought to work"),
            expect_in_conversation("a breakpoint", "It ought to work"),  # gate evidence, in the same session
            cli.build_write_call("app.py", "print('fine')"),
            build_report_step("Fixed"),
        ]
        run = run_ab("relay", "run", "app-1")
    assert (run["phase"], model.steps) == ("reviewing", [])
    assert project.run_git("show", f"{run['branch']}:app.py") == "print('fine')"
    assert {request.headers["x-api-key"] for request in model.requests} == {DUMMY_KEY}
    events = run_ab("relay", "logs", "app-1", "--limit", "0")
    assert "Written" in [event["text"] for event in events if event["event"] == "result"]
    costs = [event["usd"] for event in events if event["event"] == "usage"]
    assert costs[1] / costs[0] == pytest.approx(2 / 3)  # the second turn is charged for 2 calls, not all 5
    assert DUMMY_KEY not in str(events)
