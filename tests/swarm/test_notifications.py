"""Notifications of new decisions, with a real program as the notifier."""

import json
import time

import pytest

from allbeads.testing import bead
from allbeads_swarm.brief.notifications import notify_new_decisions

RECORDER = ["sh", "-c", 'cat >> "$HOME/$AB_CONTEXT.told"; echo "$WORK_HOOK" > "$HOME/$AB_CONTEXT.env"']


def configure_notifier(user, argv, extra=""):
    user.write_store("app", bead("app-1", labels=["needs-approval"]))
    user.write_store("blog", bead("blog-1", labels=["needs-approval"]))
    user.write_config(
        f"""[brief]\nnotify = {json.dumps(argv)}\nnotify_timeout = 1
        [contexts.work]\nrigs.app.path = "~/app"\nenv = {{ WORK_HOOK = "$WORK_SECRET" }}
        [contexts.home]\nrigs.blog.path = "~/blog"\n{extra}"""
    )
    user.env["WORK_SECRET"] = "planted"


def run_notifiers(user):
    for thread in notify_new_decisions(host := user.host()):
        thread.join()
    return host.screen.err.getvalue()


def read_notified_titles(user, context):
    lines = (user.home / f"{context}.told").read_text().splitlines()
    return [[decision["title"] for decision in json.loads(line)["decisions"]] for line in lines]


def test_decision_notified_once_per_context(user):
    configure_notifier(user, RECORDER)
    assert run_notifiers(user) + run_notifiers(user) == ""
    user.json("mail", "send", "--as", "ann@app", "--to", "human@localhost", "-t", "request", "-s", "$(May I?)")
    run_notifiers(user)
    assert read_notified_titles(user, "work") == [["Title of app-1"], ["$(May I?)"]]
    assert read_notified_titles(user, "home") == [["Title of blog-1"]]
    assert [(user.home / f"{name}.env").read_text() for name in ("work", "home")] == ["planted\n", "\n"]
    for verb in ("remove", "add"):
        user.json("label", verb, "blog-1", "needs-approval")
        run_notifiers(user)
    assert len(read_notified_titles(user, "home")) == 2


def test_patrol_notifies_unless_context_opts_out(swarm, user):
    configure_notifier(user, RECORDER, "brief.notify = []")
    swarm.run_until_idle()
    assert read_notified_titles(user, "work") == [["Title of app-1"]]
    assert not (user.home / "home.told").exists()


@pytest.mark.parametrize("argv", [["false"], ["no-such-program"], ["~/app"], ["sleep", "60"], [""], ["a\0b"]])
def test_notifier_failure_warns(user, argv):
    configure_notifier(user, argv)
    started = time.monotonic()
    assert "The notifier of work failed" in run_notifiers(user)
    assert time.monotonic() - started < 30
    assert run_notifiers(user) == ""


def test_no_notifier_touches_no_state(user):
    configure_notifier(user, [])
    assert notify_new_decisions(user.host()) == []
    assert not (user.home / ".local").exists()
    assert not (user.home / ".cache/allbeads/index").exists()
