"""Synchronization between a Markdown checklist and beads."""

import random
import re

import pytest

from allbeads.testing import bead, provided
from allbeads.testing.conformance.sources import SourceConformance
from allbeads_checklist.document import Document

CHECKLIST = "- [ ] Write the guide\n- [X] Pick a name  \n\nSome prose.\n\n```\n- [ ] Only an example\n```\n"


@pytest.fixture
def checklist_path(user, rig):
    user.write_config('[contexts.work]\nrigs.api.path = "~/api"\nchecklist.rig = "api"\n')
    path = user.home / "api" / "TODO.md"
    path.write_text(CHECKLIST)
    return path


def get_beads_by_title(user):
    return {record["title"]: record for record in user.json("list", "--all")}


def get_statuses(user):
    return {title: record["status"] for title, record in get_beads_by_title(user).items()}


def read_without_comments(path):
    return re.sub(" <!-- ab.*? -->", "", path.read_bytes().decode())


@pytest.mark.parametrize("ending", ["\n", ""])
@pytest.mark.parametrize(("bom", "newline"), [("", "\n"), ("\ufeff", "\r\n")])
def test_two_way_sync_preserves_other_content(user, checklist_path, bom, newline, ending):
    def apply_file_format(text):
        return bom + (text.removesuffix("\n") + ending).replace("\n", newline)

    checklist_path.write_bytes(apply_file_format(CHECKLIST).encode())
    user.json("checklist", "sync")
    assert get_statuses(user) == {"Write the guide": "open", "Pick a name": "closed"}

    user.json("close", get_beads_by_title(user)["Write the guide"]["id"])
    user.json("create", "Ship it", "--rig", "api", "-l", "export:checklist")
    user.json("create", "Stays here", "--rig", "api")
    checklist_path.write_bytes(checklist_path.read_bytes().replace(b"[X] Pick a name", b"[ ] Pick a better name"))
    user.json("checklist", "sync")
    expected = (
        CHECKLIST.replace("[ ] Write", "[x] Write").replace("[X] Pick a", "[ ] Pick a better") + "- [ ] Ship it\n"
    )
    assert read_without_comments(checklist_path) == apply_file_format(expected)
    open_titles = ["Pick a better name", "Ship it", "Stays here"]
    assert get_statuses(user) == {"Write the guide": "closed"} | dict.fromkeys(open_titles, "open")
    assert user.json("checklist", "sync")["changes"] == []


def test_pull_and_dry_run_do_not_write_file(user, checklist_path):
    assert len(user.json("checklist", "sync", "--dry-run")["changes"]) == 2
    user.json("checklist", "pull")
    assert checklist_path.read_text() == CHECKLIST
    user.json("checklist", "sync")
    assert len(user.json("list", "--all")) == 2


def test_duplicate_titles_create_separate_beads(user, checklist_path):
    checklist_path.write_text("- [ ] Test\n  1. [x] Test\n")
    user.json("checklist", "sync")
    assert sorted(record["status"] for record in user.json("list", "--all")) == ["closed", "open"]


def test_comments_and_edges_written_once(user, checklist_path):
    checklist_path.write_text("")
    user.write_store(
        "api", bead("api-1", labels=["export:checklist"]), bead("api-2", "api-1", labels=["export:checklist"])
    )
    user.json("checklist", "sync")
    user.json("comments", "add", "api-1", "Two\n- [ ] lines")
    user.json("checklist", "sync")
    assert user.json("checklist", "sync")["changes"] == []
    first, note, second = checklist_path.read_text().splitlines()
    assert ("api-1" in first, "Two - [ ] lines" in note, " blocks:" in second) == (True, True, True)


@pytest.mark.parametrize(
    ("data", "cause"),
    [(CHECKLIST.encode("utf-16"), "not UTF-8"), (b"- [ ] A <!-- ab:1 -->\n- [ ] B <!-- ab:1 -->\n", "lines 1 and 2")],
)
def test_invalid_file_rejected_and_unchanged(user, checklist_path, data, cause):
    checklist_path.write_bytes(data)
    result = user.run("checklist", "sync", "--json")
    assert (result.code, checklist_path.read_bytes(), get_beads_by_title(user)) == (1, data, {})
    assert cause in result.json["error"]["message"]


def test_no_break_spaces_parsed_as_spaces(user, checklist_path):
    checklist_path.write_bytes("- [ ] Write the guide\n".replace(" ", "\xa0").encode())
    user.json("checklist", "sync")
    assert get_statuses(user) == {"Write the guide": "open"}


def test_save_adds_only_ids_and_preserves_tasks(tmp_path):
    sample_lines = [
        "- [ ] A",
        "* [x]\xa0 A\t",
        "  - [ ] é\u2028b",
        "> 1) [X] C",
        "- [ ]",
        "- plain",
        "```",
        "",
        "text",
        "<!--",
        "-->",
    ]
    path, rng = tmp_path / "TODO.md", random.Random(1)
    for _ in range(200):
        text = "".join(rng.choice(sample_lines) + rng.choice(["\n", "\r\n", "\r"]) for _ in range(rng.randrange(9)))
        path.write_bytes(text.encode())
        original = Document(str(path))
        original.save()
        assert (read_without_comments(path), Document(str(path)).tasks) == (text, original.tasks)


class TestConformance(SourceConformance):
    @pytest.fixture
    def source(self, user, checklist_path):
        checklist_path.write_text("# To do\n")
        host = user.host()
        return provided(host, "ab_sources", "api/TODO.md", context=host.context("work"))
