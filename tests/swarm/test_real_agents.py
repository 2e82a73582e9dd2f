"""The real Claude Code and Codex as a patrol's workers in real tmux. Only their models are scripted."""

import json
import os
import shutil
import signal
import subprocess
import threading
import time

import pytest

from allbeads_swarm.processes import tmux
from tests.agents.clis import DUMMY_KEY, ClaudeCli, CodexCli
from tests.agents.model import Say, ScriptedModel
from tests.helpers import wait_until
from tests.swarm.harness import build_epic, build_task

# The command computes this text, so it appears only in the tool's result.
TOOL_OUTPUT = "begun-42"


def run_tmux(swarm, *arguments):
    argv = [*tmux.build_command(swarm.user.host(), "work"), *arguments]
    return subprocess.run(argv, env=swarm.user.env, capture_output=True, text=True, check=False).stdout


@pytest.mark.parametrize("cli_class", [ClaudeCli, CodexCli])
def test_conversation_resumed_after_kill_and_nudge(swarm, cli_class):
    if not shutil.which("tmux"):
        pytest.skip("tmux is not installed")
    user, cli = swarm.user, cli_class(swarm.user.home)
    app = swarm.create_project(build_epic(), build_task("app-1"))
    app.adapter["providers"]["providerOrder"] = [cli.name]
    app.write_adapter()
    hung, released = threading.Semaphore(0), threading.Event()

    def block_request(_):
        hung.release()
        released.wait(120)
        return Say("Too late.")

    def wait_for_hang():
        wait_until(lambda: hung.acquire(blocking=False) or patrol.poll() is not None)
        assert patrol.poll() is None, swarm.log

    done = Say(json.dumps({"status": "success", "summary": "Mended"}))
    steps = [
        cli.build_shell_call("echo begun-$((6 * 7)) | tee notes.txt"),
        block_request,
        block_request,
        cli.build_shell_call("echo fixed > app.txt"),
        done,
    ]
    with ScriptedModel(*steps) as model:
        user.env["DUMMY_KEY"] = DUMMY_KEY
        account = f"contexts.work.accounts.{cli.name}"
        user.json("config", "set", f"{account}.token_env", "DUMMY_KEY")
        user.json("config", "set", f"{account}.base_url", model.url + ("/v1" if cli_class is CodexCli else ""))
        user.json("config", "set", f"providers.{cli.name}.program", cli.program)
        user.json("config", "set", "nudgers.hints", "false")  # A hint would consume a scripted step.
        try:
            patrol = swarm.start_patrol("--until-idle", "--idle-timeout", "8s")
            wait_for_hang()
            killed_pid = swarm.workers["app-1"]["pid"]
            assert run_tmux(swarm, "list-panes", "-a", "-F", "#W #{pane_pid}").split() == ["app-1", str(killed_pid)]
            time.sleep(1)  # Claude Code saves a result a moment after it has sent it
            os.kill(killed_pid, signal.SIGKILL)
            wait_for_hang()
            wait_until(lambda: "nudge reminder" in run_tmux(swarm, "capture-pane", "-p", "-t", "=app-app-0:=app-1"), 30)
            assert patrol.wait(60) == 0, swarm.log
        finally:
            released.set()

    assert swarm.states == {"app-1": "delivered"}, swarm.log
    _, _, resumed, nudged, _ = model.requests
    assert TOOL_OUTPUT in resumed.tool_results[0]
    assert TOOL_OUTPUT in nudged.tool_results[0]
    assert ("Status check" in resumed.text, "Status check" in nudged.text) == (False, True)
    events = app.run_relay("logs", "--limit", 0)
    assert len({event["text"] for event in events if event["event"] == "conversation"}) == 1
    # The turn may end before the next check detects the recovery.
    assert [event["step"] for event in events if event["event"] == "nudge"] in (["reminder"], ["reminder", "recovered"])
    branch = swarm.workers["app-1"]["branch"]
    assert [app.run_git("show", f"{branch}:{name}") for name in ("notes.txt", "app.txt")] == [TOOL_OUTPUT, "fixed"]
    wait_until(lambda: not swarm.list_processes(), 30)
