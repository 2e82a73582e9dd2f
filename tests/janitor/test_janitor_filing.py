"""How the Janitor creates, updates and closes beads."""

import json
import os

from hypothesis import given
from hypothesis import strategies as st

from allbeads_janitor.reconciliation.fingerprints import Fingerprints, format_state_comment, parse_state_comments


def snapshot_files(directory):
    return {path: path.read_bytes() for path in directory.rglob("*") if path.is_file() and ".cache" not in path.parts}


def assert_bead_lifecycle(user, rig):
    rig.write_file("a.py", "# TODO: one\n# TODO: two\n")
    todo = rig.run_janitor()["todo"]["id"]
    analysis = user.json("list", "--label", "janitor:analysis")[0]["id"]
    assert todo in [bead["id"] for bead in user.json("children", analysis)]
    rig.write_file("a.py", "\n\n# TODO: two\nx = 1\n# TODO: one\n")
    assert rig.run_janitor()["todo"]["action"] == "unchanged"
    user.json("close", todo)
    rig.write_file("a.py", "# TODO: one\n")
    assert rig.run_janitor()["todo"]["action"] == "dismissed"
    rig.write_file("a.py", "# TODO: three\n")
    assert rig.run_janitor()["todo"]["action"] == "reopened"
    assert "a.py:1 TODO three" in user.json("show", todo)["description"]
    rig.write_file("a.py", "")
    rig.run_janitor()
    assert [user.json("show", item)["status"] for item in (todo, analysis)] == ["closed", "closed"]
    rig.write_file("a.py", "# TODO: three\n")
    rig.run_janitor()
    assert [user.json("show", item)["status"] for item in (todo, analysis)] == ["open", "open"]
    assert len(user.json("list", "--all")) == 2


def test_bead_lifecycle_jsonl(user, rig):
    assert_bead_lifecycle(user, rig)


def test_bead_lifecycle_dolt(user, legacy, bd):
    bd.create_store("legacy")
    for name in ("README.md", "LICENSE", "CONTRIBUTING.md", "SECURITY.md", ".gitignore"):
        legacy.write_file(name, "\n")
    assert_bead_lifecycle(user, legacy)


def test_moved_lines_cause_no_write_or_mail(user, rig):
    rig.write_file("a.py", "# TODO: same\n# TODO: same\neval(x)\n")
    rig.run_janitor()
    rig.write_file("a.py", "\n\neval(x)\n# TODO: same\n\n    # TODO: same\n")
    before = snapshot_files(user.home)
    rig.run_janitor()
    assert snapshot_files(user.home) == before
    for reader in ([], ["--as", "ann@legacy"]):
        assert [item["subject"] for item in user.json("mail", "inbox", *reader)] == [
            "The Janitor's beads in legacy: 2 created"
        ]


def test_dry_run_writes_nothing_and_real_run_creates_store(user, legacy):
    before = snapshot_files(user.home)
    planned = legacy.run_janitor("--dry-run", "--context", "work")
    assert snapshot_files(user.home) == before
    assert not legacy.store.parent.exists()
    assert legacy.run_janitor().keys() == planned.keys()
    user.cwd = legacy.path
    assert len(user.json("list")) == 6
    assert len(user.json("mail", "inbox")) == 1
    assert legacy.run_git("status", "--porcelain") == "?? .beads/\n"


def test_context_never_guessed_or_crossed(user, legacy):
    user.add_rig("other", context="home")
    assert "no mail was sent" in user.run("janitor", legacy.path).err
    assert user.json("mail", "inbox") == []
    assert user.json("janitor", legacy.path, "--context", "work")["context"] == "work"
    user.env["AB_CONTEXT"] = "home"
    assert "another context" in user.run("janitor", legacy.path).err


def test_user_edits_preserved(user, rig):
    rig.write_file("a.py", "# TODO: one\n")
    todo = rig.run_janitor()["todo"]["id"]
    report = user.json("show", todo)["description"]
    user.json("update", todo, "--title", "Mine", "-p", 0, "--description", f"Before\n{report}\nAfter")
    user.json("create", "A part of it", "--parent", todo)
    rig.write_file("a.py", "# TODO: two <!-- /janitor -->\n")
    rig.run_janitor()
    bead = user.json("show", todo)
    assert (bead["title"], bead["priority"]) == ("Mine", 0)
    assert bead["description"] == f"Before\n{report.replace('TODO one', 'TODO two <!-- /janitor')}\nAfter"
    edited = bead["description"].replace("TODO two", "TODO two (Ann has this)")
    user.json("update", todo, "--description", edited)
    rig.write_file("a.py", "# TODO: three\n")
    rig.run_janitor()
    assert user.json("show", todo)["description"] == edited
    assert "TODO three" in user.json("comments", todo)[0]["text"]


def test_deleted_bead_recreated_only_for_new_findings(user, rig):
    rig.write_file("a.py", "# TODO: one\neval(x)\n")
    user.json("delete", rig.run_janitor()["todo"]["id"], "--force")
    assert rig.run_janitor()["todo"]["action"] == "dismissed"
    rig.write_file("a.py", "# TODO: two\neval(x)\n")
    assert rig.run_janitor()["todo"]["action"] == "created"
    user.json("delete", user.json("janitor", rig.path)["analysis"], "--force")
    rig.run_janitor()
    assert len(user.json("list", "--all")) == 3


def test_concurrent_runs_on_large_repository_file_few_beads(user, rig):
    for number in range(400):
        rig.write_file(f"part{number % 20}/m{number}.py", "".join(f"# TODO: {'é ' * 60}{n}\n" for n in range(10)))
    rig.write_file(os.fsdecode(b"odd\n\xff.py"), "# TODO: \x1b[2J\n")
    runs = [user.start("janitor", rig.path) for _ in range(2)]
    assert [(item.communicate()[1], item.returncode) for item in runs] == [("", 0)] * 2
    beads = user.json("list", "--all")
    assert len(beads) == 10
    assert all(len(bead["description"].encode()) < 30_000 and "\x1b" not in bead["description"] for bead in beads)
    for number in range(100):
        rig.write_file(f"later/m{number}.py", "# TODO: more\n")
    results = rig.run_janitor()
    assert [key for key, bead in results.items() if bead["action"] != "unchanged"] == ["todo"]
    assert sum(bead["count"] for bead in results.values()) == 4101


def test_unreadable_files_not_treated_as_fixed(user, rig, monkeypatch):
    rig.write_file("src/a.py", "# TODO: one\n")
    rig.run_janitor()
    before = rig.store.read_bytes()

    def deny_read(path, limit):
        raise PermissionError(13, "Permission denied")

    with monkeypatch.context() as patch:  # File permissions do not apply to root.
        patch.setattr("allbeads_janitor.scan.files.read_file", deny_read)
        assert "Can't read .gitignore" in user.run("janitor", rig.path).err
    rig.run_git("add", ".")
    rig.run_git("commit", "-qm", "Start")
    rig.run_git("sparse-checkout", "set", ".beads")
    assert "sparse checkout" in user.run("janitor", rig.path).err
    assert rig.store.read_bytes() == before


def test_a_git_failure_names_the_directory_and_has_the_code_failed(user):
    directory = user.home / "damaged"
    (directory / ".git").mkdir(parents=True)
    error = json.loads(user.run("janitor", directory, "--dry-run", "--json").out)["error"]
    assert error["code"] == "failed"
    assert error["message"].startswith(f"git can't list the files of {directory}: ")


@given(st.sets(st.integers(0, 30)), st.sets(st.integers(0, 30)), st.sampled_from([0, 1500]))
def test_fingerprints_detect_only_added_findings(previous, current, common):
    def build_state(numbers):
        fingerprints = Fingerprints()
        for number in [*numbers, *range(100, 100 + common)]:
            fingerprints.add(str(number))
        return parse_state_comments([{"text": format_state_comment("todo", fingerprints.build_state())}])["todo"]

    is_new = build_state(current).has_new_findings(build_state(previous))
    assert build_state(current).has_same_findings(build_state(previous)) == (current == previous)
    if not common or current <= previous or current > previous:
        assert is_new == bool(current - previous)
