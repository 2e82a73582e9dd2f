"""Imports from the fake JIRA Cloud server at 50 ms per request, compared with `bd jira sync`."""

import os
import random
import shutil
import subprocess
import time

from allbeads.testing import User
from benchmarks.measurement import measure_peak_megabytes, time_ab, time_command
from tests.bd import SERVER_VARIABLES, RealBd
from tests.jira.conftest import JiraSyncHarness
from tests.jira.fake_server import EMAIL, TOKEN, FakeJira, serve_fake_jira

_WORDS = ["cache", "login", "retry", "parser", "timeout", "index", "upload", "token", "layout", "queue"]
_ACCOUNTS = [f"person{number:02}" for number in range(20)]


def _create_fake_jira(issue_count, rng):
    def generate_text(word_count):
        return " ".join(rng.choices(_WORDS, k=word_count))

    jira = FakeJira(delay=0.05)
    jira.members.update(_ACCOUNTS)
    for number in range(issue_count):
        fields = {"status": rng.choice(["To Do", "In Progress", "Done"]), "labels": rng.sample(_WORDS, 2)}
        issue = jira.create_issue(
            f"{generate_text(6)} {number}",
            description=jira.build_rich_text(generate_text(120)),
            creator=rng.choice(_ACCOUNTS),
            **fields,
        )
        for _ in range(rng.randrange(3)):
            jira.add_comment(issue, jira.build_rich_text(generate_text(30)), rng.choice(_ACCOUNTS))
    jira.clock_skew = 3600  # makes the issues one hour old
    return jira


def _time_bd_sync(directory, jira):
    user = User(directory)
    store = RealBd(user).create_store("peer", context=None)
    for key, value in {"url": jira.url, "project": "SEC", "username": EMAIL, "api_token": TOKEN}.items():
        time_command(["bd", "config", "set", f"jira.{key}", value], user.env, store.path)
    elapsed = time_command(["bd", "jira", "sync", "--pull"], user.env, store.path)
    exported = subprocess.run(["bd", "export"], env=user.env, cwd=store.path, capture_output=True, check=True)
    return elapsed, len(exported.stdout.splitlines())


def _time_import(directory, jira, *, into_bd):
    user = JiraSyncHarness(User(directory), jira).user
    if into_bd:
        shutil.rmtree(directory / "auth")
        RealBd(user).create_store("auth", context=None)
    elapsed = time_ab(user, "jira", "pull")
    assert len(user.json("list", "--all", "--limit", 0)) == len(jira.issues)
    return elapsed


def run_benchmark(directory, seed, report):
    rng = random.Random(seed)
    with serve_fake_jira(_create_fake_jira(10_000, rng)) as jira:
        harness, started = JiraSyncHarness(User(directory / "large"), jira), time.perf_counter()
        peak_megabytes = measure_peak_megabytes(harness.user, "jira", "sync")
        report.add_value("First import of 10,000 issues by 20 users", time.perf_counter() - started, "s")
        assert len(harness.beads) == 10_000
        report.add_limit("Its requests", len(jira.requests), 101 + len(_ACCOUNTS), "requests")
        report.add_limit("Its memory", peak_megabytes, 200, "MB")
        jira.requests.clear()
        report.add_value("The next sync, with nothing changed", time_ab(harness.user, "jira", "sync"))
        report.add_limit("Its requests", len(jira.requests), 3, "requests")
        report.add_limit("Its writes", len(jira.write_requests), 0, "writes")
    if not (shutil.which("bd") and all(name in os.environ for name in SERVER_VARIABLES)):
        print("| `bd jira sync` was not run: it needs bd and its database server | | | | | |")
        return
    with serve_fake_jira(_create_fake_jira(issue_count := 1000, rng)) as jira:
        # Some versions of bd stop after one page unless the response has a total, which JIRA Cloud omits.
        jira.gives_total = True
        baseline, imported_count = _time_bd_sync(directory / "peer", jira)
        assert imported_count == issue_count, f"bd imported {imported_count}"
        for store, into_bd in (("JSONL", False), ("bd", True)):
            import_ms = _time_import(directory / store, jira, into_bd=into_bd)
            report.add_ratio(
                f"{issue_count:,} issues into a {store} store, beside `bd jira sync`",
                import_ms,
                baseline,
                max_ratio=0.5,
            )
