"""The effect of writes on the bytes of a JSONL file."""

import json
import os
import re
import resource
import subprocess
import sys
from datetime import datetime

import pytest
from hypothesis import given
from hypothesis import strategies as st

from allbeads.protocols.writing import Author, Change
from allbeads.testing import User, bead
from allbeads_storage.jsonl.edits import LineEditBuffer
from allbeads_storage.jsonl.ids import generate_hash_ids
from allbeads_storage.jsonl.reader import JsonlFile
from tests.helpers import get_ids


def encode_line(record, ending=b"\n"):
    return json.dumps(record).encode() + ending


def test_write_preserves_other_lines_and_unknown_fields(user):
    store = user.add_rig("a")
    unusual = bead(
        "a-1",
        issue_type="pm",
        mine={"x": [1, None]},
        nothing=None,
        notes="\ud83d",
        updated_at="2999-01-01T00:00:00.123456789-08:00",
    )
    others = [
        b"\xef\xbb\xbf" + encode_line(bead("a-0"), b"\r\n"),
        b"\r\n",
        b"not json \xff\r\n",
        encode_line(bead("a-1"), b"\r\n"),
    ]
    store.write_bytes(b"".join([*others, encode_line(unusual, b"\r\n"), encode_line(bead("a-2"), b"")]))
    store.chmod(0o640)

    user.json("update", "a-1", "-p", "0")
    new = user.json("create", "New", "-t", "pm")

    *preserved, changed, last, added = store.read_bytes().splitlines(keepends=True)
    assert (preserved, last) == (others, encode_line(bead("a-2"), b"\r\n"))
    assert json.loads(changed) == unusual | {"priority": 0, "updated_at": "2999-01-01T08:00:01.123456Z"}
    assert (json.loads(added)["id"], changed[-2:], added[-2:]) == (new["id"], b"\r\n", b"\r\n")
    assert (store.stat().st_mode & 0o777, os.listdir(store.parent)) == (0o640, ["issues.jsonl"])


def test_batched_edits_advance_updated_at_once(user):
    user.add_rig("a", bead("a-1", updated_at="2999-01-01T00:00:00Z"))
    host = user.host()
    with host.plugins.open_store(host, host.contexts["work"].rigs[0]).writing(Author("me")) as writer:
        for number in range(5):
            writer.add_edge("a-1", f"external:b:{number}", "related")
    assert user.json("show", "a-1")["updated_at"] == "2999-01-01T00:00:01.000000Z"


def test_noop_change_writes_nothing(user):
    store = user.add_rig("a", bead("a-1", labels=["x"]))
    before = store.read_bytes()
    user.json("update", "a-1", "-p", "2", "--add-label", "x")
    assert store.read_bytes() == before


@pytest.mark.parametrize("timing", ["before", "while editing", "before the rename", "at the rename"])
def test_concurrently_appended_lines_survive(user, monkeypatch, timing):
    store = user.add_rig("a", bead("a-1"))
    foreign_lines = b"".join(encode_line(bead(f"a-theirs{n}"), b" \n") for n in range(8))
    pending = [foreign_lines]

    def append_then(function):
        def wrapper(*arguments):
            with store.open("ab") as file:
                file.write(pending.pop() if pending else b"")
            return function(*arguments)

        return wrapper

    if timing == "before":
        append_then(bool)()
    elif timing == "while editing":
        monkeypatch.setattr(LineEditBuffer, "save", append_then(LineEditBuffer.save))
    else:
        name = "fsync" if timing == "before the rename" else "replace"
        monkeypatch.setattr(os, name, append_then(getattr(os, name)))
    user.json("update", "a-1", "--title", "Ours")
    assert store.read_bytes().endswith(foreign_lines)
    assert (user.json("show", "a-1")["title"], len(user.json("list"))) == ("Ours", 9)


def test_concurrent_edit_of_same_bead_not_overwritten(user, monkeypatch):
    user.add_rig("a", bead("a-1"))
    save = LineEditBuffer.save
    monkeypatch.setattr(
        LineEditBuffer, "save", lambda edits: (user.write_store("a", bead("a-1", title="Theirs")), save(edits))
    )
    assert "Try again" in user.run("update", "a-1", "-p", "0").err
    assert user.json("show", "a-1")["title"] == "Theirs"


def test_failed_write_leaves_file_intact(user):
    store = user.add_rig("a", *(bead(f"a-{n}") for n in range(50)))
    before = store.read_bytes()
    full = subprocess.run(
        [sys.executable, "-P", "-m", "allbeads", "create", "New"],
        env=user.env,
        cwd=user.cwd,
        capture_output=True,
        text=True,
        check=False,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (len(before) + 10,) * 2),
    )
    assert (full.returncode, str(store) in full.stderr, "Traceback" in full.stderr) == (1, True, False)
    store.chmod(0o444)
    assert "read-only" in user.run("close", "a-1").err
    assert (store.read_bytes(), os.listdir(store.parent)) == (before, ["issues.jsonl"])


@pytest.mark.parametrize(
    ("call", "is_written"), [("fchmod", False), ("fsync", False), ("replace", False), ("close", True)]
)
def test_write_is_atomic_under_sigkill(user, call, is_written):
    store = user.add_rig("a", bead("a-1"))
    script = f"""
import os
from allbeads.host import Host
from allbeads.protocols.writing import Author
host = Host()
with host.plugins.open_store(host, host.contexts["work"].rigs[0]).writing(Author("me")) as writer:
    writer.create({{"title": "New"}}, None, [])
    os.{call} = lambda *_: os.kill(os.getpid(), 9)
"""
    assert subprocess.run([sys.executable, "-c", script], env=user.env, check=False).returncode == -9
    assert (len(user.json("list")), user.run("list").err) == (1 + is_written, "")
    user.json("create", "Next")
    assert os.listdir(store.parent) == ["issues.jsonl"]


def test_bd_imports_written_store(user, bd):
    (user.home / "ours").mkdir()
    user.json("rig", "add", "ours", "--init", "--context", "work")
    epic, deleted_id, closed_id = (user.json("create", "Title", "-t", kind)["id"] for kind in ("epic", "task", "bug"))
    child = user.json("create", "--parent", epic, "-l", "x", "--due", "+1d", "--metadata", '{"a":1}', "--", '-"A"\nb')[
        "id"
    ]
    waiting = user.json("create", "W", "--deps", f"{child},discovered-from:{closed_id},external:other:thing")["id"]
    for args in (
        ["comments", "add", child, "Hi"],
        ["close", closed_id],
        ["delete", deleted_id, "-f"],
        ["remember", "Fact"],
    ):
        user.json(*args)
    user.json("update", epic, "--claim")

    bd_store = bd.create_store("theirs", prefix="ours", context=None)
    bd_store.run("import", user.home / "ours" / ".beads" / "issues.jsonl")

    user.json("dep", "remove", waiting, "external:other:thing")  # bd 0.62 imports the file, but not that edge

    def extract_fields(beads):
        fields = ("title", "status", "assignee", "labels", "due_at", "metadata", "comment_count")
        return {
            record["id"]: (
                [record.get(name) for name in fields],
                sorted(edge["depends_on_id"] for edge in record.get("dependencies", ())),
            )
            for record in beads
            if "id" in record
        }

    assert extract_fields(map(json.loads, bd_store.run("export").splitlines())) == extract_fields(
        user.json("list", "--all")
    )
    assert get_ids(bd_store.json("ready")) == get_ids(user.json("ready")) == [child]
    assert (get_ids(bd_store.json("blocked")), bd_store.json("memories")) == ([waiting], {"fact": "Fact"})


def test_generated_ids_match_bd(bd):
    store = bd.create_store("api", context=None)
    for count, length in ((0, 3), (200, 4)):
        if count:
            store.load(bead(f"api-n{n}") for n in range(count))
        created = store.json("create", "Tïtle|x", "-d", "Text", "--actor", "ann")
        whole_seconds, fraction = re.fullmatch(r"(.*?)(?:\.(\d+))?Z", created["created_at"]).groups("")
        nanoseconds = int(datetime.fromisoformat(whole_seconds + "Z").timestamp()) * 10**9 + int(fraction.ljust(9, "0"))
        assert next(generate_hash_ids("api", "Tïtle|x", "Text", "ann", nanoseconds, count)) == created["id"]
        assert len(created["id"]) == len("api-") + length


def test_child_id_skips_deleted_ids(user):
    user.add_rig("a", bead("a-1"), bead("a-1.2", status="tombstone"), bead("a-1.1.7"), bead("a-10.9"))
    assert user.json("create", "Child", "--parent", "a-1")["id"] == "a-1.3"


def test_br_store_stays_readable_by_br(user):
    store = user.add_rig("a", bead("a-1", comments=[{"id": 7, "text": 'say "id": 99'}]), bead("a-2"))
    (store.parent / ".br_history").mkdir()
    assert [user.json("comments", "add", "a-2", "Hi")["id"] for _ in range(2)] == [8, 9]
    user.json("remember", "Fact")
    assert [memory["value"] for memory in user.json("memories")] == ["Fact"]
    assert all("id" in json.loads(row) for row in store.read_text().splitlines())


def test_write_to_real_store_changes_one_line(user, real_stores):
    for store in real_stores.glob("*/.beads/*.jsonl"):
        user.cwd = store.parents[1]
        before = store.read_bytes().splitlines()
        [old] = user.json("list", "--all", "-n", "1")
        user.json("label", "add", old["id"], "mine")
        new = user.json("create", "New")
        after = store.read_bytes().splitlines()
        assert sum(old_line != new_line for old_line, new_line in zip(before, after[:-1], strict=True)) == 1
        assert "mine" in user.json("show", old["id"])["labels"]
        assert new["id"].rpartition("-")[0] == user.json("rig", "list")[0]["prefixes"][0]


@given(st.lists(st.text(st.characters(codec="utf-8"), min_size=1), min_size=1, max_size=4))
def test_text_round_trips(tmp_path_factory, texts):
    user = User(tmp_path_factory.getbasetemp() / "any-text")
    store = user.write_store("a", bead("a-1"))
    user.write_config('contexts.work.rigs.a.path = "~/a"')
    host = user.host()
    with host.plugins.open_store(host, host.contexts["work"].rigs[0]).writing(Author("me")) as writer:
        created = [writer.create({"title": text}, None, [])["id"] for text in texts]
        writer.update("a-1", Change({"title": texts[0]}))
    file = JsonlFile.read(str(store))
    assert ([file.beads[bead_id].title for bead_id in ["a-1", *created]], file.list_problems()) == (
        [texts[0], *texts],
        [],
    )


def test_decoder_imported_before_store_is_locked(user):
    user.add_rig("a", bead("a-1"))
    user.json("list")
    script = """
import fcntl, sys
from allbeads.host import Host
from allbeads.protocols.writing import Author
host = Host()
store = host.plugins.open_store(host, host.contexts["work"].rigs[0])
fcntl.flock = lambda *_: print("msgspec" in sys.modules)
with store.writing(Author("me")):
    pass
"""
    assert subprocess.check_output([sys.executable, "-c", script], env=user.env, text=True) == "True\n"
