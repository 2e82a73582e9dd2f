"""Latency of the commands, MCP tools, HTTP calls and dashboard tabs on 2, 50 and 500 rigs.

Commands that need an agent or a server are excluded. Each figure is one run, and later steps depend on earlier ones.
For a command with several invocations, the slowest is reported.
"""

import json
import shlex
import shutil
import subprocess
import time
from functools import partial

import httpx
import trio

from allbeads.testing import bead
from allbeads_postmaster.api import BUILTIN_MCP_TOOLS
from allbeads_postmaster.operations import OPERATIONS
from benchmarks.fleet import Fleet, make_bead_id
from benchmarks.measurement import time_ab
from tests.helpers import make_parent_edge
from tests.identity.command_cases import COMMAND_CASES
from tests.postmaster.server_process import run_postmaster
from tests.postmaster.test_mcp_kit import over_http
from tests.views.dashboard_driver import run_dashboard_scenario

RIG_COUNTS = (2, 50, 500)
_EXTRA_COMMANDS = [
    "relay status",
    "swarm list",
    "swarm logs",
    "swarm patrol --dry-run",
    "swarm pause",
    "swarm resume",
    "ask who",
]
_EXCLUDED_COMMANDS = ("demo", "init")  # they do not read the rigs
_CONFIG_COMMANDS = ("boss init", "config set", "config unset", "rig trust", "rig add", "context remove")
"""Each of these makes the next command revalidate the config or reindex, so an untimed command follows it."""


def run_benchmark(directory, seed, report):
    columns = []
    for rig_count in RIG_COUNTS:
        fleet = Fleet(directory / "fleet", rig_count, seed)
        columns.append(_measure_all(fleet))
        shutil.rmtree(directory / "fleet")
    report.start_table(["Case", *(f"{rig_count} rigs" for rig_count in RIG_COUNTS)])
    for name in columns[0]:
        report.add_timings(name, *(column[name] for column in columns))


def _measure_all(fleet):
    user, placeholders, timings = fleet.user, _create_fixtures(fleet), {}
    for name, milliseconds in (
        *_time_commands(user, placeholders),
        *_time_postmaster(user, fleet),
        *_time_viewer(user),
        *_time_dashboard_tabs(user),
    ):
        timings[name] = max(milliseconds, timings.get(name, 0))
    return timings


def _create_fixtures(fleet):
    """Create the beads and files that `COMMAND_CASES` refers to, and return its placeholder values."""
    user = fleet.user
    names = {role: f"r0-{role}" for role in ("epic", "task", "spare", "waiter")}
    edges = {"task": [make_parent_edge(names["epic"])], "waiter": [names["epic"]]}
    with fleet.get_store_path(0).open("a") as store:
        store.writelines(json.dumps(bead(name, *edges.get(role, ()))) + "\n" for role, name in names.items())
    user.write_store("r0-far", bead("far-1"))
    (user.home / "scratch").touch()
    for name in ("r0", "r0-far"):
        subprocess.run(["git", "init", "-q", name], cwd=user.home, env=user.env, check=True)
    user.json("rig", "add", user.home / "r0-far", "--name", "work-far", "--context", "work")
    user.cwd, user.env["EDITOR"] = user.home / "r0", "true"
    time_ab(user, "search", "anything")
    return names | {"context": "work", "rig": "r0", "path": user.cwd, "far": "far-1", "scratch": user.home / "scratch"}


def _time_commands(user, placeholders):
    cases = {name.replace(".", " "): lines for name, lines in COMMAND_CASES.items() if name not in _EXCLUDED_COMMANDS}
    for name, lines in (cases | {line: [line] for line in _EXTRA_COMMANDS}).items():
        for line in lines:
            arguments = shlex.split(line.format(**placeholders))
            if name == "graph":
                arguments += ["--limit", "1000"]
            yield f"`ab {name}`", time_ab(user, *arguments)
        if name in _CONFIG_COMMANDS:
            time_ab(user, "search", "anything")


def _time_call(call):
    started = time.perf_counter()
    result = call()
    return result, (time.perf_counter() - started) * 1000


def _time_postmaster(user, fleet):
    with run_postmaster(user) as server:
        yield from trio.run(_time_mcp_tools, server, str(user.cwd), fleet.words[900])
        token, called = server.issue_token(), set()
        steps = _generate_http_calls()
        step = next(steps)
        while step:
            result, elapsed = _time_call(partial(server.call, token, step[0], **step[1]))
            called.add(step[0])
            yield f"HTTP `{step[0]}`", elapsed
            step = steps.send(result)
        assert called == OPERATIONS.keys()
        yield "HTTP `/health`", _time_call(partial(server.request, "GET", "/health"))[1]


def _generate_http_calls():
    """Yield (operation, arguments) pairs, then None. The caller sends back each call's result."""
    ann, bo = {"agent": "ann@r1"}, {"agent": "bo@r1"}
    yield "mail.heartbeat", ann
    sent = yield "mail.send", ann | {"to": ["bo@r1"], "subject": "News"}
    for name in ("mail.mark", "mail.thread"):
        yield name, bo | {"message": sent["id"]}
    yield "mail.reply", bo | {"message": sent["id"], "body": "Yes"}
    request = yield "mail.send", ann | {"to": ["human@localhost"], "subject": "May I?", "type": "REQUEST"}
    yield "mail.decide", {"message": request["ref"], "decision": "approved"}
    yield "mail.search", ann | {"text": "news"}
    yield "lock.acquire", ann | {"paths": ["a.py", "b.py"]}
    yield "lock.break", {"paths": ["b.py"], "rig": "r1"}
    for name in ("mail.inbox", "mail.remind", "lock.renew", "lock.release"):
        yield name, ann
    for name in ("mail.requests", "mail.agents", "lock.list", "events"):
        yield name, {}
    yield None


async def _time_mcp_tools(server, path, search_term):
    timings = {}
    async with over_http(f"{server.url}/mcp", server.issue_token(context="work")) as client:

        async def call_tool(tool, **arguments):
            project = {} if "human_key" in arguments else {"project_key": path}
            started = time.perf_counter()
            result = await client.call_tool(tool, project | arguments)
            timings[tool] = (time.perf_counter() - started) * 1000
            assert not result.is_error, result.content
            return result.structured_content

        agent, model = {"agent_name": "cy"}, {"program": "benchmark", "model": "none"}
        await client.list_tools()
        await call_tool("ensure_project", human_key=path)
        await call_tool("register_agent", name="cy", **model)
        await call_tool("macro_start_session", human_key=path, **agent, **model)
        await call_tool("send_message", sender_name="cy", to=["cy"], subject="News", body_md="Some")
        message = {"message_id": (await call_tool("fetch_inbox", **agent))["result"][0]["id"]}
        await call_tool("reply_message", sender_name="cy", body_md="More", **message)
        await call_tool("search_messages", query="news", **agent)
        for tool in ("mark_message_read", "acknowledge_message"):
            await call_tool(tool, **agent, **message)
        for tool in ("macro_file_reservation_cycle", "file_reservation_paths"):
            await call_tool(tool, paths=["c.py"], **agent)
        for tool in ("whois", "renew_file_reservations", "release_file_reservations"):
            await call_tool(tool, **agent)
        await call_tool("install_precommit_guard", code_repo_path=path)
        await call_tool("ready")
        await call_tool("search", query=search_term)
        for tool in ("show", "why"):
            await call_tool(tool, id=make_bead_id(1, 1000))
        created = {"id": (await call_tool("create", title="New", **agent))["id"], **agent}
        await call_tool("claim", **created)
        await call_tool("update", title="Newer", **created)
        await call_tool("dep", depends_on="r0-epic", type="related", **created)
        await call_tool("close", **created)
    assert timings.keys() == BUILTIN_MCP_TOOLS.keys()
    return [(f"MCP `{tool}`", elapsed) for tool, elapsed in timings.items()]


def _time_viewer(user):
    with user.start("view", "--no-open", "--json") as server:
        try:
            address, _, token = json.loads(server.stdout.readline())["url"].partition("#")
            headers = {"Authorization": f"Bearer {token.rpartition('=')[2]}"}
            edge = {"ref": "r0-waiter", "target": "r0-task"}
            with httpx.Client(base_url=address, headers=headers, timeout=120, trust_env=False) as client:
                for name, body in (
                    *((name, {}) for name in ("metadata", "graph", "board")),
                    ("show", {"ref": "r0-epic"}),
                    ("create", {"title": "New", "rig": "r0"}),
                    ("set_status", {"ref": "r0-waiter", "status": "in_progress"}),
                    ("add_edge", edge),
                    ("remove_edge", edge),
                ):
                    response, elapsed = _time_call(partial(client.post, f"/api/{name}", json=body))
                    assert "error" not in response.json(), response.text
                    yield f"Viewer `{name}`", elapsed
        finally:
            server.terminate()


def _time_dashboard_tabs(user):
    async def visit_tabs(driver):
        timings = []
        for key, name in zip("23451", ("Graph", "Mail", "Swarm", "Brief", "Kanban"), strict=True):
            started = time.perf_counter()
            await driver.press_keys(key)
            timings.append((f"Dashboard, switching to {name}", (time.perf_counter() - started) * 1000))
        return timings

    return run_dashboard_scenario(user, visit_tabs, size=(120, 40))
