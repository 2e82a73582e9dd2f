"""Uses a release through its command line until the user's home holds every durable format."""

import json
import os
import shlex
import signal
import subprocess
import time
import tomllib
from contextlib import suppress
from pathlib import Path

from allbeads.testing import bead

AGENT_SCRIPT = Path(__file__).with_name("agent.sh").read_text()

CONFIG = """version = 1
relay.sandbox = "none"
brief.notify = ["sh", "-c", "cat >> HOME/.cache/notifications"]
swarm = { tmux = false, min_free_gb = 0 }
budget = { per_bead = 20, total = 500 }
prices.acme-large = { input = 2, output = 10, cached = 0.25 }
providers.limited = { kind = "command", argv = ["sh", "HOME/agent.sh", "limited", "HOME"], vendor = "initech" }
providers.first = { kind = "command", argv = ["sh", "HOME/agent.sh", "first", "HOME"], vendor = "acme" }
providers.second = { kind = "command", argv = ["sh", "HOME/agent.sh", "second", "HOME"], vendor = "globex" }

[contexts.work]
providers = ["first", "second", "limited"]
env = { DEPLOY_REGION = "north" }
"""

ADAPTER = {
    "name": "api",
    "version": 1,
    "repository": {"baseBranch": "main"},
    "beads": {},
    "guidance": {},
    "gates": {"routing": {}, "groups": {}},
    "controlPlane": {"protectedPaths": []},
    "providers": {"providerOrder": ["limited", "first", "second"]},
    "riskClasses": {"normal-code": {"reviewVendors": 1}},
    "humanOnlyActions": [],
}


def run_commands(user, script):
    """Run each line of `script` as `ab` arguments. A trailing `-> N` is the expected exit code."""
    for line in script.strip().splitlines():
        command, _, exit_code = line.partition(" -> ")
        result = user.run("--json", *shlex.split(command))
        assert result.code == int(exit_code or 0), (line, result)


def run_shell(user, script):
    subprocess.run(["sh", "-ec", script], cwd=user.home, env=user.env, check=True)


def write_files(user, files):
    for name, text in files.items():
        (user.home / name).parent.mkdir(parents=True, exist_ok=True)
        (user.home / name).write_text(text)


def create_repository(user, name, *beads, context="work"):
    user.add_rig(name, *beads, context=context)
    run_shell(user, f"cd {name}; git init -q -b main --template=; git add .; git commit -qm Start")


def create_base(user):
    user.write_config(CONFIG.replace("HOME", str(user.home)))
    write_files(user, {"agent.sh": AGENT_SCRIPT})


def create_mail(user):
    run_commands(
        user,
        """
        mail send --as ann@api --to bob@api --cc cy@api --bcc di@api -s Tokens -b 'See café' --key once --thread auth
        mail reply 1 --as bob@api -b Thanks
        mail send --as ann@api --to bob@api -s 'Stop now' -b 'The build is broken' --critical --importance high
        mail send --as ann@api --to human@localhost -t request -s 'Drop the old table?' -b 'It is unused'
        mail send --as ann@api --to human@localhost -t request -s 'Rename the column?' -b 'It is vague'
        mail send --as ann@api --to all@api -s 'Freeze at noon' -b 'No merges'
        mail deny 5 'Keep the name'
        mail read 1 --as bob@api
        mail ack 3 --as bob@api
        mail heartbeat --as ann@api --status busy --task api-1 --program editor --model acme-large
        lock acquire src/auth.py --rig api --as ann@api --ttl 2d --reason 'New tokens'
        lock acquire 'docs/**' --rig api --as bob@api --ttl 3d --shared
        lock acquire src/auth.py --rig api --as bob@api --steal --reason Urgent -> 3
        """,
    )


def create_runs(user):
    create_base(user)
    write_files(user, {"api/.agents/agent-relay/adapter.json": json.dumps(ADAPTER)})
    children = [bead(f"api-e.{number}", ("parent-child", "api-e"), priority=number) for number in (1, 2, 3)]
    create_repository(user, "api", bead("api-e", issue_type="epic", status="in_progress"), *children, bead("api-1"))
    run_commands(user, "swarm patrol --until-idle --max-workers 1 --budget 40")
    [decision] = [row for row in user.json("brief", "--peek")["decisions"] if "api-e.3" in row["command"]]
    run_commands(user, decision["command"].removeprefix("ab "))
    run_commands(user, "swarm patrol --until-idle")
    run_commands(
        user, "swarm list\nrelay plan api-1\nbrief\nswarm budget api-1 --per-bead 7\nswarm pause --context work"
    )


def create_graph(user):
    create_base(user)
    write_files(user, {"web/app.py": "# TODO: cache this\n# FIXME: handle errors\n"})
    create_repository(user, "api", bead("api-1"), bead("api-2", "api-1", labels=["backend"]), bead("api-3", priority=0))
    create_repository(user, "web", bead("web-1"))
    create_repository(user, "blog", bead("blog-1"), bead("blog-2"), context="personal")
    create_mail(user)
    run_commands(
        user,
        f"""
        dep add blog-1 api-3
        dep add blog-2 api-2 -t related
        dep add web-1 api-2
        comments add api-1 'First comment'
        remember 'Use tabs' --key style --rig api
        postmaster token --as ann@api
        janitor {user.home}/web
        guard install claude git --rig api
        """,
    )


def create_boss(user):
    create_base(user)
    create_repository(user, "api", bead("api-e", issue_type="epic", priority=1), bead("api-1", labels=["rig:web"]))
    create_repository(user, "web", bead("web-e", issue_type="epic"))
    for name in ("api", "web"):
        run_shell(
            user, f"git clone -q --bare --template= {name} {name}.git; git -C {name} remote add origin ~/{name}.git"
        )
    run_commands(user, f"boss init {user.home}/boss --context work")
    epics = [bead(f"boss-{number}", issue_type="epic") for number in (1, 2)]
    user.write_store("boss", *epics, bead("boss-3", labels=["rig:api"]))
    run_shell(user, "cd boss; rm -f .git/hooks/*.sample; git add .beads .boss; git commit -qm Plan")
    run_commands(user, "sheriff once")
    run_shell(user, "rm -rf web.git")
    run_commands(user, "sheriff once -> 1\nboss plan boss-1\nboss plan boss-2 -> 10")


def create_roles(user):
    create_base(user)
    write_files(user, {"api/contracts/sync.md": "Retry three times.\n", "api/src/app.py": "print()\n"})
    create_repository(user, "api", bead("api-1"))
    user.cwd = user.home / "api"
    run_commands(
        user,
        """
        ask init architect product
        ask architect 'How often do we retry?'
        ask snapshot save baseline -m 'Before the vote'
        ask snapshot branch strict --from baseline
        ask vote 'Do we need an offline mode?' --roles architect,product
        """,
    )
    write_files(user, {"api/contracts/sync.md": "Retry five times.\n"})
    run_commands(user, "ask product 'When do we ship?' -> 1\nask down --all")
    user.env["ASK_BRANCH"] = "strict"
    run_commands(user, "ask product 'When do we ship the beta?' -> 1\nask down --all")
    del user.env["ASK_BRANCH"]
    with user.start("ask", "up", "architect", "--foreground") as role:
        wait_until(lambda: user.json("ask", "status", "architect")["status"] == "up")
        run_commands(user, "ask architect 'Never finish' --async")
        pid_file = user.home / ".cache/agent-pid"
        wait_until(lambda: pid_file.exists() and pid_file.read_text())
        role.kill()
    with suppress(ProcessLookupError):
        os.kill(int(pid_file.read_text()), signal.SIGKILL)


def wait_until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.1)


def create_mirror(user):
    """Mirrors a JSON file through the release's own `source` scaffold."""
    create_repository(user, "api", bead("api-1", labels=["export:items"]))
    run_commands(user, f"plugins new items --kind source --dir {user.home}/.cache/items")
    run_shell(user, "mkdir site; cp -r .cache/items/src/allbeads_items site")
    entry_points = tomllib.loads((user.home / ".cache/items/pyproject.toml").read_text())["project"]["entry-points"]
    sections = [
        f"[{group}]\n" + "".join(f"{k} = {v}\n" for k, v in entries.items()) for group, entries in entry_points.items()
    ]
    write_files(
        user,
        {
            "site/allbeads_items-0.1.0.dist-info/METADATA": "Name: allbeads-items\nVersion: 0.1.0\n",
            "site/allbeads_items-0.1.0.dist-info/entry_points.txt": "".join(sections),
            "items.json": json.dumps({"7": {"title": "Renew the certificate", "description": "Before May"}}),
        },
    )
    run_commands(user, "comments add api-1 'Sent once'")
    user.write_config('[contexts.work]\nrigs.api.path = "~/api"\nitems = { path = "~/items.json", rig = "api" }\n')
    user.env["PYTHONPATH"] = str(user.home / "site")
    result = user.spawn("items", "sync")
    assert result.code == 0, result


def create_shared(user, redis_url):
    create_base(user)
    write_files(user, {"api/.agents/agent-relay/adapter.json": json.dumps(ADAPTER)})
    create_repository(user, "api", bead("api-1"))
    run_commands(user, f"mail move {redis_url} --context work")
    create_mail(user)
    run_commands(user, "relay run api-1\nswarm pause --context work")
