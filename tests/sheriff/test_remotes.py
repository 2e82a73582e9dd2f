"""Remotes that fail, hang or are untrusted. Every server is on loopback or behind a fake ssh."""

import socket
import threading
import time
from http.server import ThreadingHTTPServer

import pytest

from allbeads.testing import User, bead
from tests.helpers import get_ready_ids, wait_until
from tests.identity.test_git_credentials import LOGIN, TOKEN, Handler
from tests.sheriff.remote_repositories import build_manifest, format_jsonl, run_cycle, run_failing_cycle, run_git
from tests.sheriff.test_daemon import get_rig_statuses, running_daemon

FAKE_SSH = """#!/bin/sh
for last; do :; done
echo "$*" >> "$0.log"
case "$last" in *hung*) [ -e "$0.hang" ] && exec sleep 60;; esac
exec sh -c "$last"
"""


def create_ssh_user(remotes, projects):
    """Return a user whose Boss is on `boss.invalid`, and the log of a fake ssh that runs commands locally."""
    ssh = remotes.directory / "ssh"
    ssh.write_text(FAKE_SSH)
    ssh.chmod(0o755)
    remotes.create_boss(projects=projects)
    user = remotes.create_user("ann", join_boss=False)
    user.env |= {"GIT_SSH_COMMAND": str(ssh), "GIT_SSH_VARIANT": "ssh"}
    user.json("context", "add", f"ssh://boss.invalid{remotes.get_remote_path('boss')}", "--name", "work")
    return user, remotes.directory / "ssh.log"


@pytest.fixture
def servers(remotes):
    """Two HTTP servers that serve the remotes to clients with the token."""
    started = [ThreadingHTTPServer(("127.0.0.1", 0), Handler) for _ in range(2)]
    for server in started:
        server.logins, server.moved_to, server.url = [], None, f"http://127.0.0.1:{server.server_port}"
        server.env = remotes.admin.env | {"GIT_PROJECT_ROOT": str(remotes.directory / "remotes")}
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
    yield started
    for server in started:
        server.shutdown()
        server.server_close()


def build_remote_project(name, url):
    return f'<remote name="{name}" fetch="{url}"/><project name="{name}.git" remote="{name}"/>'


def test_token_sent_only_to_its_host_and_failures_back_off(remotes, servers):
    boss_server, other_server = servers
    with socket.socket() as closed_socket:  # bound, so nothing else has the port, but not listening
        closed_socket.bind(("127.0.0.1", 0))
        for name in ("api", "far"):
            remotes.create_remote(name, bead(f"{name}-1"))
        unreachable_url = f"http://127.0.0.1:{closed_socket.getsockname()[1]}"
        remotes.create_boss(
            projects=[
                "api",
                build_remote_project("far", other_server.url),
                build_remote_project("down", unreachable_url),
            ]
        )
        ann = User(remotes.directory / "ann")
        askpass = ann.home / "ask"
        askpass.write_text(f"#!/bin/sh\ntouch {ann.home}/prompted\n")
        askpass.chmod(0o755)
        ann.env |= {"WORK_TOKEN": TOKEN, "GIT_ASKPASS": str(askpass), "SSH_ASKPASS": str(askpass)}
        auth = f"strategy = 'gh_enterprise_token', host = '{boss_server.url[7:]}', token_env = 'WORK_TOKEN'"
        ann.write_config(f"[contexts.work]\nauth = {{ {auth} }}\nboss = '{boss_server.url}/boss.git'")
        untrusted = run_failing_cycle(ann)
        assert {report["rig"] for report in untrusted} == {"far", "down"}, untrusted
        for name in ("far", "down"):
            ann.json("rig", "trust", name)
        ann.json("close", "api-1")

        statuses = []
        for _ in range(2):
            assert {report["rig"] for report in run_failing_cycle(ann)} == {"far", "down"}
            statuses.append(get_rig_statuses(ann)["far"])
    assert remotes.read_beads("api")["api-1"]["status"] == "closed"
    assert [report["failures"] for report in statuses] == [1, 2]
    assert statuses[0]["next_retry"] < statuses[1]["next_retry"]
    assert "prompts disabled" in statuses[0]["problems"][0]["message"]
    assert (get_rig_statuses(ann)["down"]["last_contact"], get_rig_statuses(ann)["api"]["problems"]) == (None, [])
    assert (set(boss_server.logins), other_server.logins, (ann.home / "prompted").exists()) == ({LOGIN}, [], False)
    assert not any(TOKEN.encode() in path.read_bytes() for path in ann.home.rglob("*") if path.is_file())


def test_project_on_other_host_not_contacted_until_trusted(remotes):
    remotes.create_remote("far", bead("far-1"))
    ann, log = create_ssh_user(
        remotes, [build_remote_project("far", f"ssh://other.invalid{remotes.directory}/remotes")]
    )
    for arguments in (["sheriff", "once"], ["sync", "--all"], ["sheriff", "status"], ["doctor"], ["boss", "show"]):
        ann.run(*arguments)
    assert "other.invalid" not in log.read_text()
    assert "ab rig trust work/far" in get_rig_statuses(ann)["far"]["problems"][0]["hint"]
    ann.json("rig", "trust", "far")
    run_cycle(ann)
    assert get_ready_ids(ann) == {"far-1"}


def test_hanging_remotes_do_not_delay_others_and_back_off(remotes):
    hung = [f"hung{number}" for number in range(9)]  # more than may start at once
    remotes.create_remote("web", bead("web-1"))
    ann, log = create_ssh_user(remotes, ["web"])
    (remotes.directory / "ssh.hang").touch()
    remotes.push_files("boss", {"manifests/default.xml": build_manifest(*hung, "web")})
    remotes.push_files("web", {".beads/issues.jsonl": format_jsonl(bead("web-1"), bead("web-2"))})
    ann.env |= {"AB_SHERIFF__GIT_TIMEOUT": "8", "AB_SHERIFF__INTERVAL": "0.1"}
    with running_daemon(ann):
        wait_until(lambda: ann.run("close", "web-2").code == 0)
        wait_until(lambda: remotes.read_beads("web")["web-2"]["status"] == "closed")
        assert not any(status["failures"] for status in get_rig_statuses(ann).values()), (
            "the hanging exchanges should not have timed out yet"
        )
        wait_until(lambda: all(get_rig_statuses(ann)[name]["failures"] for name in hung))
        assert "did not finish within 8 s" in ann.run("sheriff", "status").out
        request_count = log.read_text().count("web.git")
        wait_until(lambda: log.read_text().count("web.git") > request_count + 3)
        assert log.read_text().count("hung") == len(hung)


def test_read_only_remote_still_fetched(remotes):
    remotes.create_remote("api", bead("api-1"))
    remotes.create_boss(projects=["api"])
    ann = remotes.create_user("ann")
    remotes.push_files("api", {".beads/issues.jsonl": format_jsonl(bead("api-1"), bead("api-2"))}, branch="later")
    hook = remotes.get_remote_path("api") / "hooks/pre-receive"
    hook.write_text("#!/bin/sh\nexit 1\n")
    hook.chmod(0o755)
    ann.json("close", "api-1")
    run_failing_cycle(ann)
    run_git(ann, remotes.get_remote_path("api"), "update-ref", "refs/heads/main", "later")
    run_failing_cycle(ann)
    assert (get_ready_ids(ann), get_rig_statuses(ann)["api"]["failures"]) == ({"api-2"}, 2)
    hook.unlink()
    run_cycle(ann)
    assert (remotes.read_beads("api")["api-1"]["status"], get_rig_statuses(ann)["api"]["problems"]) == ("closed", [])


def test_slow_token_command_does_not_delay_other_contexts(remotes):
    remotes.create_boss(bead("hq-1"), projects=[])
    ann = User(remotes.directory / "ann")
    boss = f"boss = 'file://{remotes.get_remote_path('boss')}'"
    auth = "auth = { strategy = 'personal_access_token', host = 'a.invalid', token_command = ['sleep', '12'] }"
    ann.write_config(f"[contexts.a]\n{boss}\n{auth}\n[contexts.b]\n{boss}\n")
    started = time.monotonic()
    with running_daemon(ann, signal_name="SIGKILL"):
        wait_until(lambda: "hq-1" in ann.run("list", "--context", "b").out)
    assert time.monotonic() - started < 12


def test_repository_without_boss_layout_not_modified(remotes):
    closed_child = bead("api-1.1", ("parent-child", "api-1"), status="closed")
    remotes.create_remote("api", bead("api-1", issue_type="epic"), closed_child, bead("api-2", labels=["rig:web"]))
    ann = remotes.create_user("ann", join_boss=False)
    tables = []
    for number in range(50):
        run_git(ann, ann.home, "clone", "-q", f"file://{remotes.get_remote_path('api')}", f"r{number}")
        tables.append(
            f"[contexts.c{number}]\nboss = 'file://{remotes.get_remote_path('api')}'\nrigs.api.path = '~/r{number}'"
        )
    ann.write_store("web", bead("web-1", issue_type="epic"))
    ann.write_config("\n".join([*tables, "rigs.web.path = '~/web'"]))

    def snapshot_files():
        return remotes.read_refs(), {path: path.stat().st_ctime_ns for path in ann.home.glob("[rw]*/**/*")}

    before = snapshot_files()
    assert (run_cycle(ann), snapshot_files()) == ([], before)
    assert not (ann.home / ".local/state/allbeads/clones").exists()
