"""Path normalization, and the overlap of lock patterns."""

import re
import subprocess
from itertools import product

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from allbeads_postmaster.locks.patterns import patterns_overlap

pytestmark = pytest.mark.usefixtures("rigs")

OVERLAPPING = [
    ("a.py", "a.py"),
    ("a.py", "./a.py"),
    ("src/a.py", "src//a.py"),
    ("src/a.py", "src/x/../a.py"),
    ("src/a.py", "{root}/src/a.py"),
    ("src/**", "src/a/b.py"),
    ("src/*.py", "src/a*"),
    ("src/**/*.py", "src/api/**"),
    ("src", "src/a.py"),
    ("src/", "src/a.py"),
    ("app/[id].tsx", "app/[id].tsx"),
    ("app/[id].tsx", "app/*.tsx"),
    ("src", "**/*.py"),
    ("src/*", "src/a/b.py"),
    ("src/**.py", "src/a/b.py"),
    ("src/*.{{ts,tsx}}", "src/a.tsx"),
    ("v1.2", "**/*.md"),
    ("site.old", "site.old/notes.md"),
    (".", "a.py"),
    ("caf\u00e9.py", "cafe\u0301.py"),
]
DISJOINT = [
    ("a.py", "lib/a.py"),
    ("src/*.py", "src/a/b.py"),
    ("src/a.py", "SRC/A.py"),
    ("src", "src2/a.py"),
    ("app/[id].tsx", "app/i.tsx"),
    ("**/*.py", "README.md"),
    ("**/*.py", "**/*.md"),
]


@pytest.mark.parametrize("order", [1, -1])
@pytest.mark.parametrize("pair", OVERLAPPING + DISJOINT, ids=" ".join)
def test_overlap_is_symmetric(user, pair, order):
    held, requested = (path.format(root=user.home / "api") for path in pair[::order])
    user.json("lock", "acquire", held, "--as", "ann@api")
    assert user.run("lock", "acquire", requested, "--as", "bo@api").code == (3 if pair in OVERLAPPING else 0)


def test_case_ignored_on_case_insensitive_file_system(user):
    (user.home / "api" / ".BEADS").symlink_to(".beads")  # simulates a case-insensitive file system
    user.json("lock", "acquire", "src/a.py", "--as", "ann@api")
    assert user.run("lock", "acquire", "SRC/A.py", "--as", "bo@api").code == 3


def test_equivalent_paths_share_one_lock(user):
    root = user.home / "api"
    (root / "src").mkdir()
    (root / "link").symlink_to("src")
    (user.home / "alias").symlink_to(root)
    git = ["git", "-c", "user.name=T", "-c", "user.email=t@example.com", "-C", root]
    for args in (
        ["init"],
        ["commit", "--allow-empty", "-m", "Start"],
        ["worktree", "add", "../out"],
        ["worktree", "add", "trees/in"],
    ):
        subprocess.run([*git, *args], env=user.env, check=True, capture_output=True)
    assert user.json("lock", "acquire", "link/a.py", "--as", "ann@api")[0]["path"] == "src/a.py"
    for directory, path in (
        ("api/src", "a.py"),
        ("alias", "src/a.py"),
        ("out", "src/a.py"),
        ("api/trees/in", "src/a.py"),
        ("web", "src/a.py"),
    ):
        user.cwd = user.home / directory
        assert user.run("lock", "acquire", path, "--as", "bo@api").code == 3, directory


@pytest.mark.parametrize(
    "path", ["../outside", "/etc/hosts", "out/x", "", "*/../../x", "../*", "a" * 2000, "{a,b}" * 12]
)
def test_invalid_or_outside_path_rejected(user, path):
    (user.home / "api" / "out").symlink_to(user.home)
    assert user.run("lock", "acquire", "fine.py", path, "--as", "ann@api").code == 2
    assert user.json("lock", "list") == []


NAMES = ["".join(letters) for size in (1, 2, 3, 4) for letters in product("ab", repeat=size)]
names = st.text("ab*?", min_size=1, max_size=2).filter(lambda name: name != "**")
patterns = st.lists(names | st.just("**"), min_size=1, max_size=2).map("/".join)


def list_matching_paths(pattern):
    """Return every short path that the pattern matches, using a regular expression."""
    segment_patterns = [
        "(?:[ab]+/)*" if name == "**" else name.replace("*", "[ab]*").replace("?", "[ab]") + "/"
        for name in pattern.split("/")
    ]
    paths = [*NAMES, *map("/".join, product(NAMES, repeat=2))]
    return {path for path in paths if re.fullmatch("".join(segment_patterns), path + "/")}


@settings(max_examples=400)
@given(patterns, patterns)
def test_overlap_matches_brute_force(first, second):
    is_ancestor = first.startswith(second + "/") or second.startswith(first + "/")
    assert (
        patterns_overlap(first, second)
        is patterns_overlap(second, first)
        is (bool(list_matching_paths(first) & list_matching_paths(second)) or is_ancestor)
    )
