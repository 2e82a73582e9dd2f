"""Command behaviour that matches bd, and the context boundary of commands that write files."""

import pytest

from allbeads.testing import bead
from tests.helpers import get_ready_ids, make_parent_edge


def test_update_multiple_beads_reports_partial_progress(user):
    user.add_rig("api", bead("api-1"), bead("api-2"), bead("api-e", issue_type="epic"))
    assert [record["priority"] for record in user.json("update", "api-1", "api-2", "-p", "0")] == [0, 0]
    assert user.json("update", "api-1", "-p", "1")["priority"] == 1
    user.json("update", "api-1", "api-2", "--parent", "api-e")
    assert len(user.json("children", "api-e")) == 2
    failed = user.run("--json", "update", "api-1", "api-404", "-p", "3")
    assert (failed.code, "Already done: bead://api/api-1" in failed.json["error"]["hint"]) == (1, True)


def test_show_multiple_beads(user):
    user.add_rig("api", bead("api-1"), bead("api-2"))
    assert [record["id"] for record in user.json("show", "api-2", "api-1")] == ["api-2", "api-1"]
    assert user.run("show", "api-1", "api-2").out.count("Title of") == 2


def test_create_waits_for_all_children(user):
    user.add_rig(
        "api", bead("api-e"), bead("api-1", make_parent_edge("api-e")), bead("api-2", make_parent_edge("api-e"))
    )
    waiter = user.json("create", "Release", "--waits-for", "api-e")["id"]
    user.json("close", "api-1")
    assert waiter not in get_ready_ids(user)
    user.json("close", "api-2")
    assert waiter in get_ready_ids(user)


def test_warns_on_deep_nesting_and_closing_parent_with_open_children(user):
    user.add_rig("api", bead("api-e", issue_type="epic"))
    stderr_outputs = [
        user.run("create", "Part", "--parent", parent).err for parent in ("api-e", "api-e.1", "api-e.1.1")
    ]
    assert ["levels deep" in stderr for stderr in stderr_outputs] == [False, False, True]
    closed = user.run("close", "api-e.1")
    assert (closed.code, "bead://api/api-e.1.1" in closed.err) == (0, True)


@pytest.mark.parametrize(
    "command",
    ["setup", "boss init .", "relay init", "ask init", "janitor", "janitor .", "guard install", "merge-driver install"],
)
def test_no_files_written_in_rig_of_other_context(user, command):
    user.add_rig("api", bead("api-1"))
    user.add_rig("blog", bead("blog-1"), context="personal")
    user.cwd = user.home / "blog"
    user.env["AB_CONTEXT"] = "work"

    def snapshot_files():
        return {path: path.is_file() and path.read_bytes() for path in user.cwd.rglob("*")}

    before = snapshot_files()
    result = user.run(*command.split())
    assert (snapshot_files(), "personal" in result.out + result.err) == (before, False)


def test_setup_writes_in_rig_of_current_context(user):
    user.add_rig("api", bead("api-1"))
    user.cwd = user.home / "api"
    user.env["AB_CONTEXT"] = "work"
    user.json("setup")
    assert (user.cwd / "AGENTS.md").exists()
