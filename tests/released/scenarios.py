"""What a user does with each restored home. The outputs are compared with those of the release.

Each scenario first reads the stored data, then continues the work that was in progress, and last runs other commands
for their shapes. After a change here, record the outputs again from the release: see freeze.py.
"""

import json
import shutil

from allbeads.testing import bead

MAIL_QUERIES = """
    mail agents
    mail inbox --as bob@api
    mail inbox --as bob@api --unread
    mail inbox --as di@api
    mail inbox --as ann@api
    mail inbox
    mail requests
    mail thread 1 --as ann@api
    mail search café --as cy@api
    lock list
    mail send --as ann@api --to bob@api --cc cy@api --bcc di@api -s Tokens -b 'See café' --key once --thread auth
"""


def use_mail(ab):
    ab.record_all_values(MAIL_QUERIES)
    assert ab.user.run("lock", "acquire", "src/auth.py", "--as", "cy@api").code == 3
    [steal_request] = [row for row in ab.user.json("mail", "requests") if row["from"] == "bob@api"]
    ab.record_shape("mail approve {} 'Take it'", steal_request["id"])
    assert {row["path"]: row["holder"] for row in ab.user.json("lock", "list")} == {
        "src/auth.py": "bob@api",
        "docs/**": "bob@api",
    }


def use_graph(ab, user):
    ab.record_all_values("""
        config show
        context list
        rig list
        list --all --limit 0
        ready
        blocked
        show blog-1
        show blog-2
        show api-1
        why blog-1
        why web-1
        dep tree web-1
        comments api-1
        memories
        label list api-2
        postmaster token --as ann@api
        guard status claude git --rig api
    """)
    assert [row["id"] for row in user.json("blocked", "--context", "personal")] == ["blog-1"]
    use_mail(ab)

    # The Janitor recognizes its own beads from its notes, so a second run writes nothing.
    store = user.home / "web/.beads/issues.jsonl"
    stored_beads = store.read_text()
    ab.record_shape("janitor {}", user.home / "web")
    assert store.read_text() == stored_beads

    ab.record_shape("guard remove claude git --rig api")
    assert not (user.home / "api/.claude/settings.local.json").exists()
    use_bead_commands(ab, user)
    use_mail_commands(ab)
    use_setup_commands(ab, user)


def use_bead_commands(ab, user):
    user.write_store("blog", bead("blog-1", "blog-2"), bead("blog-2", "blog-1"))  # a cycle
    child = ab.record_shape("create Child --rig api --parent api-1 -l backend -d Text -t bug -p 1")
    ab.record_shapes("""
        children api-1
        search Child
        stats
        ready --sort impact
        update api-3 --claim --actor ann
        update api-3 --claim --actor bob
        update api-3 --title Renamed --actor ann
        comments add api-3 Second
        label add api-3 urgent
        label remove api-3 urgent
        close api-3 -r Done --actor ann
        reopen api-3
        dep add api-3 web-1
        dep add blog-2 web-1
        dep remove api-3 web-1
        dep cycles
        remember Spaces --key indent --rig api
        forget indent --rig api
        show api-404
        list --unknown-flag
        graph
        graph --out graph.dot
        relay graph --out graph.mmd
        repair --dry-run
        merge-driver install
        merge-driver remove
    """)
    ab.record_shape("delete {} --force", child["id"])
    ab.record_shape("merge {} {} {}", *[user.home / "blog/.beads/issues.jsonl"] * 3)


def use_mail_commands(ab):
    ab.record_shapes("""
        mail answer 4 'Not yet'
        mail read 6 --as bob@api
        mail ack 6 --as bob@api
        mail reply 1 --as cy@api -b Noted
        mail heartbeat --as cy@api --status idle --task api-1
        lock acquire src/new.py --as cy@api --ttl 60 --reason Edit
        lock acquire src/new.py --as ann@api
        lock renew --as cy@api
        lock release --as cy@api
        lock break src/auth.py -r Stale
        guard install git --rig api
        postmaster status
    """)
    request = ab.record_shape("mail send --as ann@api --to human@localhost -t request -s Deploy? -b Now")
    ab.record_shape("mail deny {} No", request["id"])


def use_setup_commands(ab, user):
    user.write_store("scanned/docs")
    user.write_store("tools")
    ab.record_shape("init --yes --scan {} --context work --no-verify --no-import", user.home / "scanned")
    ab.record_shape("rig add {} --context other", user.home / "tools")
    ab.record_shapes("""
        rig trust tools --revoke
        rig remove tools
        context remove other
        context add --name empty
        config path
        config set sheriff.interval 30
        config get sheriff.interval
        config unset sheriff.interval
        whoami
        info
        prime
        onboard
        quickstart
        human
        setup agents
        completion bash
        plugins show janitor
        plugins disable janitor
        plugins enable janitor
        plugins list
        plugins new example --kind gate
        --version
        doctor
    """)


def list_checkpoints(user):
    comments = [row for bead_id in ("api-1", "api-e.1", "api-e.2") for row in user.json("comments", bead_id)]
    return [json.loads(row["text"]) for row in comments if "agent-relay-checkpoint" in row["text"]]


def use_runs(ab, user):
    stored_checkpoints = list_checkpoints(user)
    ab.record_all_values("""
        swarm list --all
        relay status
        relay status api-e.1
        relay status api-e.2
        relay status api-1
        relay logs api-e.1
        swarm logs api-e.2
        swarm stats
        swarm budget
        swarm budget api-1
        brief --peek
        brief --since 1h
    """)
    assert {row["id"]: row["state"] for row in user.json("swarm", "list", "--all")} == {
        "api-e.1": "delivered",
        "api-e.2": "waiting",
        "api-e.3": "landed",
    }
    assert user.json("swarm", "stats")["cost"]["usd"] == 3.75

    # The checkpoints on the bead are enough without the local ledgers.
    expected = user.run("relay", "status", "api-e.2", "--json").json
    shutil.rmtree(user.home / "api/.agents/agent-relay/state", ignore_errors=True)
    assert user.run("relay", "status", "api-e.2", "--json").json == expected

    # Both decisions were already sent to the notifier.
    ab.record_shapes("swarm resume --context work\nswarm patrol --dry-run\nswarm patrol --until-idle")
    assert not (user.home / ".cache/notifications").exists()

    # The provider `limited` comes first, and is skipped until its stored limit resets.
    ab.record_shape("relay run api-1")
    assert user.run("relay", "status", "api-1", "--json").json["provider"] == "first"
    ab.record_shapes("relay gates api-1\nrelay review api-1")

    [merge] = [row for row in user.json("brief", "--peek")["decisions"] if row["beads"][0]["id"] == "api-e.1"]
    ab.record_shape("relay merge api-e.1 --commit {}", merge["command"].split("--commit")[1].strip(" =").split()[0])
    assert user.json("show", "api-e.1")["status"] == "closed"
    assert (user.home / "api/api-e.1.txt").read_text() == "api-e.1\n"

    ab.record_shapes("swarm answer api-e.2 'Use a cookie'\nswarm patrol --until-idle")
    worktree = user.home / ".local/state/allbeads/relay/worktrees/work/api/api-e.2"
    assert [(worktree / name).read_text() for name in ("draft.txt", "cookie.txt")] == ["draft\n", "cookie\n"]
    ab.record_shapes("""
        relay resume api-e.2
        relay revise api-1 Again
        relay cleanup api-e.1
        relay approve api-1
        relay status api-e
        swarm budget --per-day 30
        swarm pause --context work
        swarm stop
        swarm kill --all
        relay sync-adapters
        relay setup
        relay doctor
        relay init --force --providers first,second
    """)
    # Checkpoints travel to teammates who may run the release, so new ones keep its keys too.
    new_checkpoints = [checkpoint for checkpoint in list_checkpoints(user) if checkpoint not in stored_checkpoints]
    ab.record_response("new checkpoints", 0, json.dumps(new_checkpoints))


def use_boss(ab, user):
    ab.record_all_values("""
        boss show
        sheriff status
        sheriff logs
        boss plan boss-1 --show
        boss plan boss-2 --show
        brief --peek
        list --all --limit 0
    """)
    assert "does not appear to be a git repository" in json.dumps(user.json("sheriff", "status"))

    ab.record_shape("boss approve boss-1")
    assert sorted(row["title"] for row in user.json("children", "boss-1")) == ["Add the column", "Show the column"]
    ab.record_shape("boss revise boss-2 'Keep the users table'")
    assert "Which table stays?" in (user.home / ".cache/last-prompt").read_text()

    # The copy that the release handed down, and the bead that it raised, are not made again.
    ab.record_shapes("sheriff once --dry-run\nsheriff once")
    titles = [row["title"] for row in user.json("list", "--all", "--limit", "0")]
    assert (titles.count("Title of boss-3"), titles.count("Title of api-1")) == (2, 2)
    ab.record_shapes("""
        sync --rig api --dry-run
        sync --rig api
        sheriff install --manager systemd
        sheriff stop
    """)
    user.add_rig("tools", context="other")
    ab.record_shape("boss init {} --context other", user.home / "other-boss")
    ab.record_shape("context add {} --name team", user.home / "api.git")


def use_roles(ab, user):
    ab.record_all_values("""
        ask who
        ask status architect
        ask where architect
        ask log
        ask trace
        ask snapshot list
        ask snapshot diff baseline
        ask snapshot replay baseline --dry-run
        mail requests
    """)
    questions = [row["id"] for row in user.json("ask", "log") if row["type"] == "question" and row["id"][:4] == "ask-"]
    answered, escalated, interrupted = questions
    ab.record_values("ask trace {}", answered)
    assert ab.record_values("ask collect {} --timeout 0", answered)["answer"] == "Three times"
    ab.record_values("ask peek")

    # The record of the killed turn is settled, and its question is asked again with the role's memory and news.
    ab.record_shape("ask down --all")
    assert any(
        interrupted in row["subject"] and "contracts/.claude" in row["body"] for row in user.json("mail", "inbox")
    )
    ab.record_shape("ask up architect --foreground --until-idle")
    assert ab.record_shape("ask collect {} --timeout 0", interrupted)["answer"] == "Finished after all"
    prompt = (user.home / ".cache/last-prompt").read_text()
    assert "three, with backoff" in prompt
    assert "contracts/sync.md was changed" in prompt
    # The watch list is intact, so no unchanged file is announced again.
    assert [row["type"] for row in user.json("ask", "log", "-n", "100")].count("artifact") == 2

    for request in user.json("mail", "requests"):
        user.json("mail", "answer", request["id"], "On Monday")
    # A question that was asked on a branch has its decision recorded on that branch.
    [decision] = (user.home / "api/.snapshots/.branches/strict/shared/decisions").glob("*.md")
    assert "When do we ship the beta?" in decision.read_text()
    assert ab.record_shape("ask collect {} --timeout 0", escalated)["answer"] == "On Monday"
    ab.record_shapes("""
        ask vote 'Do we keep the offline mode?' --roles architect,product
        ask snapshot replay baseline --on strict
        ask snapshot save later -m Note
        ask snapshot branch other --from later
        ask snapshot restore baseline
        ask snapshot delete other
        ask init security
        ask architect 'How often now?'
        ask nobody Hello
    """)
    question = ab.record_shape("ask product 'Crash now' --retries 0")
    ab.record_shape("ask retry {}", question["id"])
    ab.record_shape("ask drop {}", question["id"])
    ab.record_shape("ask down --all")


def use_mirror(ab, user):
    user.env["PYTHONPATH"] = str(user.home / "site")
    [status] = ab.record_values("items status", spawn=True)
    assert (status["linked"], status["waiting"], status["conflicts"]) == (2, [], [])

    # With the stored baselines, an edit of each side merges without a conflict, and no comment is sent twice.
    items_path = user.home / "items.json"
    items = json.loads(items_path.read_text())
    items["7"]["description"] = "Before June"
    items_path.write_text(json.dumps(items))
    [mirrored] = user.json("search", "certificate")
    user.json("update", mirrored["id"], "--title", "Renew both certificates")
    user.json("comments", "add", "api-1", "Sent later")
    ab.record_shape("items sync", spawn=True)
    items, merged = json.loads(items_path.read_text()), user.json("show", mirrored["id"])
    for side in (items.pop("7"), merged):
        assert (side["title"], side["description"]) == ("Renew both certificates", "Before June")
    assert [len(item["remarks"]) for item in items.values()] == [2]

    user.write_config("""
        [contexts.work]
        rigs.api.path = "~/api"
        jira = { url = "http://127.0.0.1:9", email = "a@b.test", token_env = "UNSET", project = "API", rig = "api" }
        github = { url = "http://127.0.0.1:9", token_env = "UNSET", issues = ["api"], repos.api = "acme/api" }
    """)
    ab.record_shapes("jira status\ngithub status\njira sync --dry-run\ngithub sync --dry-run")


def use_shared(ab, user):
    ab.record_all_values("swarm list --all\nswarm stats\nrelay status api-1\nbrief --peek")
    use_mail(ab)

    # Another machine has only the server's leases and spend log.
    shutil.rmtree(user.home / ".local/state")
    [worker] = ab.record_values("swarm list --all")
    assert (worker["id"], worker["state"]) == ("api-1", "stopped")
    assert ab.record_values("swarm stats")["cost"]["usd"] == 1
    ab.record_shapes("swarm release api-1\nmail move sqlite: --context work")
    ab.record_values("mail inbox --as cy@api")
