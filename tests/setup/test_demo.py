"""`ab demo` on machines that lack a program or plugin."""

import shutil

from tests.swarm.harness import SwarmHarness


def restrict_path(user, *programs):
    (directory := user.home / "bin").mkdir()
    for name in programs:
        (directory / name).symlink_to(shutil.which(name))
    user.env["PATH"] = str(directory)


def test_swarm_steps_run_without_bubblewrap_or_tmux(user):
    restrict_path(user, "git", "sh", "cat")
    steps = user.json("demo", "--dir", user.home / "kept")["steps"]
    assert SwarmHarness(user).list_processes() == []
    first, second = (item["output"] for item in steps if item["command"].startswith("ab brief"))
    assert first.index("1. Merge: Publish the public keys") < first.index("2. Question")
    assert "scripted-a, then scripted-b" in first
    assert "Cost: $0.75" in first
    assert "Landed: 1 bead" in second
    assert "Question" not in second


def test_missing_git_reported(user):
    restrict_path(user)
    assert "it needs git" in user.run("demo").out


def test_missing_swarm_plugin_reported(user, monkeypatch):
    plugins = user.host().plugins
    entries = [item for item in plugins.entries if "allbeads_swarm" not in item.target]
    monkeypatch.setattr("allbeads.host.installed_entries", lambda _: entries)
    result = user.json("demo")
    assert "the swarm plugin" in result["left_out"]
    assert len(result["steps"]) == 4
