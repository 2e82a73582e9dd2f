"""Tests of the `ab view` server: authentication, context confinement and shutdown."""

import json
import os
import signal
import socket
import stat
import time
from pathlib import Path
from urllib.parse import urlsplit

import httpx
import pytest

from allbeads.testing import User, bead
from allbeads_views.viewer.markdown_tree import parse_markdown
from allbeads_views.viewer.queries import QueryHandler


class ViewerServer:
    def __init__(self, user, *arguments):
        self.process = user.start("view", "--json", *arguments)
        self.url = json.loads(self.process.stdout.readline())["url"]
        self.origin, _, self.token = self.url.partition("/#token=")
        headers = {"authorization": f"Bearer {self.token}"}
        self.http = httpx.Client(base_url=self.origin, headers=headers, trust_env=False, timeout=60, verify=False)

    def call_api(self, name, **values):
        return self.http.post(f"/api/{name}", json=values).json()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.http.close()
        with self.process:
            self.process.kill()


def add_two_contexts(user):
    user.add_rig("api", bead("api-1"), bead("api-2", "api-1"))
    user.add_rig("blog", bead("blog-1", title="Secret plan"), context="personal")


@pytest.fixture(scope="module")
def confined_server(tmp_path_factory):
    """A server for the context `work`, with BEADS_DIR set to the other context's store."""
    user = User(tmp_path_factory.mktemp("home"))
    add_two_contexts(user)
    user.json("dep", "add", "api-2", "blog-1")
    user.env["BEADS_DIR"] = str(user.home / "blog" / ".beads")
    with ViewerServer(user, "--no-open", "--context", "work") as server:
        server.user = user
        yield server


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({"authorization": ""}, 401),
        ({"authorization": "Bearer wrong"}, 401),
        ({"authorization": "Bearer é".encode()}, 401),
        ({"host": "elsewhere.example"}, 403),
        ({"origin": "https://elsewhere.example"}, 403),
        ({"origin": "http://127.0.0.1:1"}, 403),
        ({"origin": "null"}, 403),
    ],
)
def test_unauthorized_request_changes_nothing(confined_server, headers, status):
    response = confined_server.http.post("/api/create", json={"title": "Intruder", "rig": "api"}, headers=headers)
    assert response.status_code == status
    assert "Intruder" not in (confined_server.user.home / "api/.beads/issues.jsonl").read_text()


def test_invalid_requests_return_error_status(confined_server):
    post = confined_server.http.post
    too_large = post("/api/create", content=b" " * ((2 << 20) + 1))
    assert (too_large.status_code, too_large.headers["connection"]) == (413, "close")
    assert post("/api/create", content=b"{").status_code == 400
    assert "title" in post("/api/create", json={"title": 1, "rig": "api"}).json()["error"]["message"]
    assert post("/api/nothing").status_code == 404
    assert confined_server.http.get("/api/board").status_code == 405
    assert confined_server.http.get("/..%2Froutes.py").status_code == 404


def test_page_has_strict_policy_and_no_token(confined_server):
    page = confined_server.http.get("/", headers={"authorization": ""})
    policy = page.headers["content-security-policy"]
    assert "default-src 'none'" in policy and "frame-ancestors 'none'" in policy and "unsafe" not in policy
    assert "set-cookie" not in page.headers and confined_server.token not in page.text
    assert confined_server.http.get("/", headers={"host": "elsewhere.example"}).status_code == 403


def test_context_confines_every_endpoint(confined_server):
    recorded = json.dumps(
        [*map(confined_server.call_api, ("metadata", "graph", "board")), confined_server.call_api("show", ref="api-2")]
    )
    assert "api-2" in recorded
    assert not [word for word in ("blog", "personal", "Secret") if word in recorded]
    for name, values in {
        "show": {"ref": "blog-1"},
        "create": {"title": "No", "rig": "personal/blog"},
        "set_status": {"ref": "bead://blog/blog-1", "status": "closed"},
        "add_edge": {"ref": "api-1", "target": "blog-1"},
    }.items():
        assert confined_server.call_api(name, **values)["error"]["code"] == "not-found"


def test_inherited_beads_dir_is_ignored(confined_server):
    other = confined_server.user.home / "blog/.beads/issues.jsonl"
    before = other.read_bytes()
    confined_server.call_api("create", title="Mine", rig="work/api")
    assert "Mine" in (confined_server.user.home / "api/.beads/issues.jsonl").read_text()
    assert other.read_bytes() == before


def test_busy_port_and_unknown_bead_report_errors(user):
    add_two_contexts(user)
    with socket.create_server(("127.0.0.1", 0)) as occupied_socket:
        port = occupied_socket.getsockname()[1]
        result = user.run("view", "--no-open", "--port", port)
    assert result.code == 1 and f"Port {port} can't be used" in result.err and "--port" in result.err
    assert "no bead `api-9`" in user.run("view", "--no-open", "api-9").err


def test_browser_opens_private_file_and_sigint_exits_cleanly(user):
    add_two_contexts(user)
    browser, recorded, exit_fifo = (user.home / name for name in ("browser", "seen", "gate"))
    os.mkfifo(exit_fifo)
    browser.write_text(
        f'#!/bin/sh\necho noise; echo "$@" > {recorded}.new; mv {recorded}.new {recorded}; cat {exit_fifo}\n'
    )
    browser.chmod(0o755)
    user.env["BROWSER"] = str(browser)
    with ViewerServer(user, "api-2") as server:
        deadline = time.monotonic() + 60
        while not recorded.exists() and time.monotonic() < deadline:
            time.sleep(0.02)
        browser_argument = recorded.read_text().strip()
        try:  # the browser is still running
            file = Path(urlsplit(browser_argument).path)
            assert server.token not in browser_argument and server.url in file.read_text()
            assert stat.S_IMODE(file.stat().st_mode) == 0o600
            assert server.call_api("metadata")["focus"] == "bead://api/api-2"
            server.process.send_signal(signal.SIGINT)
            assert server.process.communicate(timeout=60) == ("", "")
        finally:
            exit_fifo.write_text("")
        assert server.process.returncode == 0 and not file.exists()


@pytest.mark.skipif(os.uname().sysname == "Darwin", reason="a Mac always has a display")
def test_address_printed_without_display(user):
    user.env["TERM"] = "xterm"
    with user.start("view") as process:
        lines = [process.stdout.readline() for _ in range(2)]
        process.terminate()
        assert "no display" in process.stderr.read()
    assert lines[1].startswith("http://127.0.0.1:") and process.returncode == 0


def test_large_graph_reports_omitted_count(user, monkeypatch):
    monkeypatch.setattr("allbeads_views.viewer.queries.MAX_NODES", 3)
    user.add_rig("api", *(bead(f"api-{n}", priority=4 - n) for n in range(5)))
    graph = QueryHandler().get_graph(user.host())
    assert ({node["id"] for node in graph["nodes"]}, graph["left_out"]) == ({"api-2", "api-3", "api-4"}, 2)


def test_markdown_allows_only_web_links_and_survives_deep_nesting():
    text = json.dumps(parse_markdown("[a](javascript:x) [b](file:///x) [c](/api/x) [d](https://example.com/)"))
    assert text.count('"href"') == 1
    assert "deep" in json.dumps(parse_markdown("*" * 4000 + "deep" + "*" * 4000))
