"""The real Claude Code and Codex, with the guards installed and a scripted model."""

import json
import sys
from pathlib import Path

import pytest

from tests.agents.clis import ClaudeCli, CodexCli, OpencodeCli
from tests.agents.model import Fail, ScriptedModel
from tests.agents.repositories import commit_all, run_git, start_repository

AB = Path(sys.executable).with_name("allbeads")
SERVER = {"ab": [AB, "mcp"]}


@pytest.fixture
def api(user, rigs):
    return start_repository(user, "api", "README.md")


@pytest.fixture(params=[ClaudeCli, CodexCli])
def cli(user, api, request):
    agent_cli = request.param(user.home)
    user.json("guard", "install", "git", agent_cli.name, "--rig", "api")
    return agent_cli


def run_turn(cli, directory, *steps, **options):
    """Run a scripted turn, and return the last request that the model received."""
    with ScriptedModel(*steps) as model:
        run = cli.run_turn(model, directory, **options)
    assert (run.exit_code, model.steps) == (0, []), run
    return model.requests[-1]


def get_lock_holders(user):
    return {lock["path"]: lock["holder"] for lock in user.json("lock", "list")}


def lock_held_file(user):
    user.json("lock", "acquire", "held.py", "--as", "bo@api", "--reason", "New tokens")


def test_locked_file_denied_and_free_file_locked(user, api, cli):
    lock_held_file(user)
    holders_during_turn = {}
    last_request = run_turn(
        cli,
        api,
        cli.build_write_call(api / "held.py", "mine"),
        cli.build_write_call(api / "[id]*.py", "mine"),
        lambda _: holders_during_turn.update(get_lock_holders(user)),
    )
    assert "held.py is locked by bo@api until" in last_request.tool_results[0]
    assert "New tokens" in last_request.tool_results[0]
    assert not (api / "held.py").exists()
    assert (api / "[id]*.py").read_text() == "mine\n"
    assert f"AllBeads knows you as {holders_during_turn['[id]*.py']}" in last_request.text
    assert get_lock_holders(user) == {"held.py": "bo@api"}


def test_guard_runs_in_worktree(user, api, cli):
    run_git(user, api, "worktree", "add", "../side")
    user.json("guard", "install", cli.name, "--rig", "api")
    lock_held_file(user)
    worktree = user.home / "side"
    assert "bo@api" in run_turn(cli, worktree, cli.build_write_call(worktree / "held.py", "mine")).tool_results[0]


def test_guard_runs_with_tracked_settings(user, api, cli):
    [guard] = user.json("guard", "remove", cli.name, "--rig", "api")
    Path(guard["hook"]).parent.mkdir()
    Path(guard["hook"]).write_text('{"hooks": {}}')
    commit_all(user, api)
    user.json("guard", "install", cli.name, "--rig", "api")
    lock_held_file(user)
    assert "bo@api" in run_turn(cli, api, cli.build_write_call(api / "held.py", "mine")).tool_results[0]
    assert "AllBeads" not in run_turn(cli, start_repository(user, "web", "README.md")).text


def test_reserve_edit_and_commit(user, api, cli):
    lock_held_file(user)
    project = {"project_key": str(api)}
    last_request = run_turn(
        cli,
        api,
        cli.build_write_call(api / "a.py", "first"),
        cli.build_mcp_call("ab", "register_agent", **project, program=cli.name, model="scripted", name="ann"),
        cli.build_mcp_call("ab", "file_reservation_paths", **project, agent_name="ann", paths=["a.py", "src/**"]),
        cli.build_write_call(api / "src/b.py", "second"),
        cli.build_shell_call("git add a.py src && git commit -m 'By ann'"),
        cli.build_shell_call("echo x > held.py && git add held.py && git commit -m 'Round the guard'"),
        cli.build_mcp_call(
            "ab", "send_message", **project, sender_name="ann", to=["bo"], subject="Done", body_md="Yours now"
        ),
        mcp_servers=SERVER,
    )
    assert get_lock_holders(user) == {"held.py": "bo@api", "a.py": "ann@api", "src/**": "ann@api"}
    assert run_git(user, api, "show", "--name-only", "--format=%s").stdout.split() == ["By", "ann", "a.py", "src/b.py"]
    assert "held.py is locked by bo@api" in last_request.tool_results[5]
    [message] = user.json("mail", "inbox", "--as", "bo@api")
    assert (message["from"], message["body"]) == ("ann@api", "Yours now")


def test_server_assigned_name_adopted(user, api, cli):
    holders_during_turn = {}
    last_request = run_turn(
        cli,
        api,
        cli.build_mcp_call("ab", "register_agent", project_key=str(api), program="nameless", model="scripted"),
        cli.build_write_call(api / "a.py", "mine"),
        lambda _: holders_during_turn.update(get_lock_holders(user)),
        mcp_servers=SERVER,
    )
    assert holders_during_turn["a.py"].removesuffix("@api") in last_request.tool_results[0]


def test_shell_shares_session_identity(user, api, cli):
    run_turn(
        cli,
        api,
        cli.build_write_call(api / "a.py", "mine"),
        cli.build_shell_call("git add a.py && git commit -m Mine"),
        cli.build_shell_call(f"{AB} lock acquire a.py b.py --as ann@api"),
        cli.build_write_call(api / "b.py", "mine"),
    )
    assert run_git(user, api, "log", "-1", "--format=%s").stdout == "Mine\n"
    assert get_lock_holders(user) == {"a.py": "ann@api", "b.py": "ann@api"}
    assert (api / "b.py").exists()


def test_claude_shell_needs_no_as_flag(user, api):
    claude = ClaudeCli(user.home)
    user.json("guard", "install", "claude", "--rig", "api")
    last_request = run_turn(claude, api, claude.build_shell_call(f"{AB} lock acquire a.py"))
    assert f"AllBeads knows you as {get_lock_holders(user)['a.py']}" in last_request.text


def test_codex_shell_patch_denied(user, api):
    codex = CodexCli(user.home)
    user.json("guard", "install", "codex", "--rig", "api")
    lock_held_file(user)
    last_request = run_turn(
        codex, api, codex.build_shell_call(f"apply_patch <<'END'\n{codex.build_write_call('held.py', 'mine').input}END")
    )
    assert "bo@api" in last_request.tool_results[0]
    assert not (api / "held.py").exists()


def test_mail_reaches_model_once(user, api, cli):
    def send_mail(subject):
        user.json("mail", "send", "--as", "bo@api", "--to", "ann@api", "--subject", subject)

    send_mail("Before the session")
    steps = [lambda _: send_mail("During the turn"), cli.build_shell_call("true"), cli.build_shell_call("true")]
    last_request = run_turn(cli, api, *steps, env={"AB_AGENT": "ann@api"})
    assert [
        last_request.text.count(text) for text in ("Before the session", "During the turn", "1 new message for")
    ] == [1, 1, 2]


@pytest.mark.parametrize("failure", ["config", "program"])
def test_broken_guard_denies_edit(user, api, cli, failure):
    settings = Path(user.json("guard", "status", cli.name, "--rig", "api")[0]["hook"])
    if failure == "config":
        user.write_config("[contexts")
    else:
        settings.write_text(settings.read_text().replace("/allbeads guard", "/gone guard"))
    assert "the edit is denied" in run_turn(cli, api, cli.build_write_call(api / "a.py", "mine")).tool_results[0]
    assert not (api / "a.py").exists()


def test_failed_turn_releases_locks(user, api):
    claude = ClaudeCli(user.home)
    user.json("guard", "install", "claude", "--rig", "api")
    error = {"type": "error", "error": {"type": "rate_limit_error", "message": "Slow down"}}
    with ScriptedModel(
        claude.build_write_call(api / "a.py", "mine"), Fail(429, error, {"retry-after": "3600"})
    ) as model:
        run = claude.run_turn(model, api)
    assert (run.exit_code, run.events[-1]["api_error_status"]) == (1, 429)
    assert (api / "a.py").exists()
    assert get_lock_holders(user) == {}


def test_opencode_calls_mcp_tools(user, api):
    opencode = OpencodeCli(user.home)
    reserve = opencode.build_mcp_call(
        "ab", "file_reservation_paths", project_key=str(api), agent_name="ann", paths=["a.py"]
    )
    last_request = run_turn(opencode, api, reserve, mcp_servers=SERVER)
    assert json.loads(last_request.tool_results[0])["granted"][0]["path_pattern"] == "a.py"
    assert get_lock_holders(user) == {"a.py": "ann@api"}
