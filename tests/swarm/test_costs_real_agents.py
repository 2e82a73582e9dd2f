"""Cost accounting for the real Claude Code and Codex, with a scripted model."""

import json
import threading

import pytest

from allbeads_swarm.costs.totals import format_cost
from tests.agents.clis import DUMMY_KEY, ClaudeCli, CodexCli
from tests.agents.model import Call, Say, ScriptedModel
from tests.helpers import wait_until

CALL_USD = {"claude": 0.005, "codex": 0.01}
"""1,000 tokens in and 50 out, at the list price of each program's default model."""
DONE = Say(json.dumps({"status": "success", "summary": "Done"}))


@pytest.fixture(params=[ClaudeCli, CodexCli])
def agent(request, swarm, user):
    cli, app = request.param(user.home), swarm.create_project()
    with ScriptedModel() as model:
        user.env["DUMMY_KEY"] = DUMMY_KEY
        url = model.url + ("/v1" if cli.name == "codex" else "")
        account = f'accounts.{cli.name} = {{ token_env = "DUMMY_KEY", base_url = "{url}" }}'
        user.write_config(
            f'providers.{cli.name}.program = "{cli.program}"\n[contexts.work]\nrigs.app.path = "~/app"\n{account}'
        )
        app.adapter["providers"] = {"providerOrder": [cli.name]}
        app.write_adapter()
        yield app, cli, model


def get_total_cost(user):
    return user.json("swarm", "stats")["cost"]


def test_calls_counted_once_across_kill_and_resume(agent, user):
    app, cli, model = agent
    killed = threading.Event()
    model.steps = [
        cli.build_shell_call("echo 1 > one"),
        cli.build_shell_call("echo 2 > two"),
        lambda _: killed.wait(60) and DONE,
    ]
    with user.start("relay", "run", "app-1") as process:
        try:
            wait_until(lambda: get_total_cost(user)["input_tokens"] == 2000 and len(model.requests) == 3)
        finally:
            process.kill()
    killed.set()
    assert get_total_cost(user)["usd"] == pytest.approx(2 * CALL_USD[cli.name])
    model.steps = [cli.build_shell_call("echo 3 > three"), DONE]
    app.run_relay("resume")
    assert "echo 2 > two" in model.requests[-1].text
    assert get_total_cost(user) == {
        "usd": pytest.approx(4 * CALL_USD[cli.name]),
        "unknown": False,
        "input_tokens": 4000,
        "output_tokens": 200,
    }


def test_limit_ends_turn_within_one_call(agent, user):
    app, cli, model = agent
    model.steps = [cli.build_shell_call(f"echo {n} >> steps; sleep 0.4") for n in range(10)]
    user.json("swarm", "budget", "--per-bead", 1.5 * CALL_USD[cli.name])
    assert app.run_relay("run", expected_exit_code=10)["error"]["over_budget"]
    request_count = len(model.requests)
    # Codex has sent its next request by the time it records a call.
    assert request_count == 2 if cli.name == "claude" else request_count in (2, 3)
    assert format_cost(get_total_cost(user)).startswith(f"${2 * CALL_USD[cli.name]:.2f}")
    app.run_relay("resume", expected_exit_code=10)
    assert len(model.requests) == request_count


@pytest.mark.parametrize("agent", [ClaudeCli], indirect=True)
def test_subagent_calls_counted_immediately_and_once(agent, user):
    app, cli, model = agent
    delegate = Call("Agent", {"description": "Help", "prompt": "Do it", "run_in_background": False})
    model.steps = [delegate, *(cli.build_shell_call("sleep 0.6") for _ in range(10))]
    user.json("swarm", "budget", "--per-bead", 2.5 * CALL_USD["claude"])
    assert app.run_relay("run", expected_exit_code=10)["error"]["over_budget"]
    assert (len(model.requests), get_total_cost(user)["usd"]) == (3, pytest.approx(3 * CALL_USD["claude"]))
    user.json("swarm", "budget", "--per-bead", "none")
    model.steps = [delegate, cli.build_shell_call("echo 1 > one"), Say("Helped"), DONE]
    app.run_relay("resume")
    assert (get_total_cost(user)["input_tokens"], get_total_cost(user)["usd"]) == (
        7000,
        pytest.approx(7 * CALL_USD["claude"]),
    )
