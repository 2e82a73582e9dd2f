"""Tests of `ab graph`."""

import os
import random

import pytest

from allbeads.testing import User, bead

PREFIX_BY_SUFFIX = {"html": "<!doctype", "svg": "<svg", "dot": "digraph", "mmd": "flowchart", "txt": " "}


@pytest.fixture
def fleet_user(user):
    user.add_rig("api", bead("a-1"), bead("a-2", "a-1", "external:web:w-1"), bead("a-3", status="closed"))
    user.add_rig("web", bead("w-1", "w-2"), bead("w-2", "w-1"))
    user.add_rig("blog", bead("secret-1", title="Secret plan"), context="personal")
    user.json("dep", "add", "a-1", "secret-1")
    return user


@pytest.mark.parametrize("suffix", PREFIX_BY_SUFFIX)
def test_export_contains_one_context(fleet_user, suffix):
    result = fleet_user.json("graph", "--context", "work", "--out", f"g.{suffix.upper()}")
    content = (fleet_user.home / f"g.{suffix.upper()}").read_text()
    assert content.startswith(PREFIX_BY_SUFFIX[suffix])
    assert (result["beads"], result["folded"], result["cycles"]) == (4, 1, [["bead://web/w-1", "bead://web/w-2"]])
    assert all(word in content for word in ("a-2", "w-1", "another context"))
    assert not any(
        word in content.lower() for word in ("secret", "blog", "personal", "a-3", str(fleet_user.home).lower())
    )


def test_export_context_inferred_from_bead_rig_or_directory(fleet_user):
    for arguments in (["--out", "g.html"], ["--format", "dot"]):
        result = fleet_user.run("graph", *arguments)
        assert (result.code, result.out) == (2, "")
        assert "--context personal,work" in result.err
    assert not (fleet_user.home / "g.html").exists()
    for arguments in (["a-2", "--blockers"], ["--rig", "api", "--blockers"]):
        assert "Secret" not in fleet_user.json("graph", *arguments, "-f", "svg")["text"]
    fleet_user.cwd = fleet_user.home / "api"
    assert "Secret" not in fleet_user.json("graph", "-f", "svg")["text"]
    assert "Secret" in fleet_user.json("graph", "-f", "svg", "--context", "work,personal")["text"]
    fleet_user.env["AB_CONTEXT"] = "work"
    assert fleet_user.run("graph", "-f", "svg", "--context", "work,personal").code == 1
    assert "Secret" not in fleet_user.run("graph").out


def test_terminal_output_shows_all_contexts(fleet_user):
    result = fleet_user.run("graph")
    assert all(text in result.out for text in ("Secret plan", "@work/api", "Cycle: w-1 and w-2 wait for each other."))
    assert "--all" in result.err
    assert "a-3" in fleet_user.run("graph", "--all").out
    assert "3 less urgent left out" in fleet_user.run("graph", "--limit", "2").out
    assert {node["id"] for node in fleet_user.json("graph", "--rig", "web")["nodes"]} == {"w-1", "w-2"}


def test_output_is_deterministic(tmp_path):
    outputs = []
    for seed in (1, 2):
        rng, shuffler, user = random.Random(0), random.Random(seed), User(tmp_path / f"home{seed}")
        stores = {}
        for rig in "ab":
            stores[rig] = []
            for index in range(40):
                edges = [
                    (rng.choice(["blocks", "parent-child"]), f"{rig}-{target}")
                    for target in rng.sample(range(index + 2), 2)
                ]
                if index % 5 == 0:
                    edges.append(f"external:{rng.choice('abz')}:a-{rng.randrange(index + 1)}")
                stores[rig].append(bead(f"{rig}-{index}", *shuffler.sample(edges, len(edges))))
        for rig in sorted(stores, reverse=seed == 2):
            user.add_rig(rig, *shuffler.sample(stores[rig], 40))
        user.env["PYTHONHASHSEED"] = str(seed)
        names = ("svg", "dot", "mermaid", "text")
        outputs.append([user.run("graph", "-f", name, "-n", limit).out for name in names for limit in (0, 30)])
        outputs[-1].append(user.spawn("graph", "-f", "html").out)
    assert all(outputs[0])
    assert outputs[0] == outputs[1]


def test_output_file_replaced_atomically(fleet_user, monkeypatch):
    path = fleet_user.home / "out" / "g.svg"
    path.parent.mkdir()
    path.write_text("old")
    path.chmod(0o640)

    def raise_disk_full(_):
        raise OSError(28, "No space left on device")

    with monkeypatch.context() as patch:
        patch.setattr(os, "fsync", raise_disk_full)
        assert "No space" in fleet_user.run("graph", "a-1", "--out", path).err
    assert (path.read_text(), os.listdir(path.parent)) == ("old", ["g.svg"])
    assert "Wrote" in fleet_user.run("graph", "a-1", "--out", path).out
    assert (path.read_text()[:4], path.stat().st_mode & 0o777) == ("<svg", 0o640)


def test_invalid_arguments_report_cause(fleet_user):
    for arguments, expected in [
        (["--out", "g.png"], ".dot, .html, .mmd, .svg, .txt"),
        (["--out", "api"], "not a regular file"),
        (["--out", "nowhere/g.html"], "There is no directory"),
        (["--format", "mermaids"], "`mermaid`"),
        (["a-99"], "There is no bead"),
        (["--context", "wrok"], "`work`"),
        (["--rig", "blog", "--context", "work"], "There is no rig"),
    ]:
        result = fleet_user.run("graph", *arguments)
        assert result.code in (1, 2)
        assert expected in result.err


def test_empty_graph_suggests_next_step(user):
    assert "ab init" in user.run("graph").err
    user.add_rig("api", bead("a-1", status="closed"))
    assert "--all" in user.run("graph", "--out", "g.html").err
    assert "All of this work is closed" in (user.home / "g.html").read_text()
