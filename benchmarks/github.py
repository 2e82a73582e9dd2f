"""Imports from the fake GitHub server at 50 ms per request, compared with `bd github sync`."""

import os
import random
import shutil
import subprocess
import time

from allbeads.testing import User
from benchmarks.measurement import measure_peak_megabytes, time_ab, time_command
from tests.bd import SERVER_VARIABLES, RealBd
from tests.github.fake_server import REPO, TOKEN, FakeGitHub, FakeResponse, format_timestamp
from tests.github.sync_harness import API, GitHubSyncHarness

_WORDS = ["cache", "login", "retry", "parser", "timeout", "index", "upload", "token", "layout", "queue"]


def _generate_issues(server, issue_count, rng):
    server.delay = 0.05
    for number in range(issue_count):
        title, body = (" ".join(rng.choices(_WORDS, k=length)) for length in (6, 120))
        state = rng.choice(["OPEN", "CLOSED"])
        issue = server.create_issue(API, f"{title} {number}", body=body, state=state, labels=rng.sample(_WORDS, 2))
        for _ in range(rng.randrange(3)):
            server.add_comment(issue, " ".join(rng.choices(_WORDS, k=30)))
    server.clock_skew = 3600  # makes the issues one hour old


def _add_rest_list_route(server):
    """Serve the REST issue list, which bd reads."""

    def list_issues(request, repo):
        page_size, page = int(request.query.get("per_page", 30)), int(request.query.get("page", 1))
        rows = [
            server.build_rest_issue(issue) | {"id": issue.number, "updated_at": format_timestamp(issue.updated)}
            for issue in server.repos[repo][(page - 1) * page_size : page * page_size]
        ]
        next_link = f'<{server.url}/api/v3{request.path}?state=all&per_page={page_size}&page={page + 1}>; rel="next"'
        return FakeResponse(200, rows, {"Link": next_link} if page * page_size < len(server.repos[repo]) else {})

    server.routes.append(("GET", rf"{REPO}/issues", list_issues))


def _create_harness(directory, server):
    harness = GitHubSyncHarness(User(directory), server)
    harness.configure_rigs()
    return harness


def _time_bd_sync(directory, server, issue_count):
    user = User(directory)
    store = RealBd(user).create_store("peer", context=None)
    env = user.env | {"GITHUB_TOKEN": TOKEN, "GITHUB_REPOSITORY": API, "GITHUB_API_URL": f"{server.url}/api/v3"}
    status = subprocess.run(["bd", "github", "status"], env=env, cwd=store.path, capture_output=True, check=True)
    if server.url.encode() not in status.stdout:
        raise RuntimeError("This bd ignores GITHUB_API_URL, and would call github.com.")
    elapsed = time_command(["bd", "github", "sync", "--pull-only"], env, store.path)
    exported = subprocess.run(["bd", "export"], env=env, cwd=store.path, capture_output=True, check=True)
    assert len(exported.stdout.splitlines()) == issue_count
    return elapsed


def _time_import_into_bd(directory, server, issue_count):
    harness = _create_harness(directory, server)
    shutil.rmtree(directory / "api")
    RealBd(harness.user).create_store("api", context=None)
    subprocess.run(["git", "remote", "add", "origin", f"{server.url}/{API}"], cwd=directory / "api", check=True)
    elapsed = time_ab(harness.user, "github", "pull")
    assert len(harness.user.json("list", "--all", "--limit", 0)) == issue_count
    return elapsed


def run_benchmark(directory, seed, report):
    rng = random.Random(seed)
    with FakeGitHub(API) as server:
        _generate_issues(server, 10_000, rng)
        harness, started = _create_harness(directory / "large", server), time.perf_counter()
        peak_megabytes = measure_peak_megabytes(harness.user, "github", "sync")
        report.add_value("First import of 10,000 issues", time.perf_counter() - started, "s")
        assert len(harness.read_beads()) == 10_000
        report.add_limit("Its requests", len(server.requests), 110, "requests")
        report.add_limit("Its memory", peak_megabytes, 200, "MB")
        server.requests.clear()
        report.add_value("The next sync, with nothing changed", time_ab(harness.user, "github", "sync"))
        report.add_limit("Its requests", len(server.requests), 3, "requests")
        report.add_limit("Its writes", len(server.write_requests), 0, "writes")
    if not (shutil.which("bd") and all(name in os.environ for name in SERVER_VARIABLES)):
        print("| `bd github sync` was not run: it needs bd and its database server | | | | | |")
        return
    with FakeGitHub(API) as server:
        _generate_issues(server, issue_count := 1000, rng)
        _add_rest_list_route(server)
        baseline = _time_bd_sync(directory / "peer", server, issue_count)
        harness = _create_harness(directory / "small", server)
        label = "1,000 issues into a {} store, beside `bd github sync`"
        report.add_ratio(label.format("JSONL"), time_ab(harness.user, "github", "pull"), baseline, max_ratio=0.5)
        assert len(harness.read_beads()) == issue_count
        report.add_ratio(
            label.format("bd"),
            _time_import_into_bd(directory / "database", server, issue_count),
            baseline,
            max_ratio=0.5,
        )
