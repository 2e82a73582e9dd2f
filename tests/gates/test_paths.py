"""Path patterns, and the scope and protected-paths gates."""

import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from allbeads_gates.paths import PathPatterns


def build_changes(*paths):
    return dict.fromkeys(paths, "")


def test_scope_gate_lists_unowned_paths(run_gate):
    verdict = run_gate("scope", build_changes("src/a.py", "src2/a.py", "SRC/a.py"), owned=["src"])
    assert (verdict.status, verdict.evidence.split("\n")[1:]) == ("failed", ["src2/a.py", "SRC/a.py"])
    assert run_gate("scope", build_changes("any/where")).status == "passed"


@pytest.mark.parametrize(
    "pattern", ["app", "app/", "./app", "/app", " app\r", "app\\[id]", "app/[id]/*.tsx", "**/*.{ts,tsx}", ".", "app/**"]
)
def test_pattern_spelling_variants_match(run_gate, pattern):
    assert run_gate("scope", build_changes("app/[id]/page.tsx"), owned=[pattern]).status == "passed"


@pytest.mark.parametrize("path", ["AGENTS.md", "agents.MD", ".agents/relay/adapter.json", ".agents", "ci/a.yml", "ci"])
def test_protected_path_change_fails(run_gate, path):
    protected = ["AGENTS.md", ".agents/relay/", "ci/*.yml", ""]
    assert run_gate("protected-paths", build_changes(path), protected=protected).status == "failed"
    assert (
        run_gate("protected-paths", build_changes(".agents/a", "ci/a.sh", "AGENTS.mdx"), protected=protected).status
        == "passed"
    )


@pytest.mark.parametrize("pattern", ["../other", "{a,b}" * 30])
def test_invalid_pattern_is_cannot_run(run_gate, pattern):
    verdict = run_gate("protected-paths", build_changes("a"), protected=[pattern])
    assert (verdict.status, pattern in verdict.evidence) == ("cannot-run", True)


def test_evidence_is_truncated_and_escaped(run_gate):
    evidence = run_gate("scope", build_changes("a\x1b[2J\nb", *map(str, range(999))), owned=["src"]).evidence
    assert "\x1b" not in evidence
    assert evidence.split("\n")[51:] == ["and 950 more"]


_NAME = st.text("ab[]", min_size=1, max_size=2)
_PATH = st.lists(_NAME, min_size=1, max_size=4).map("/".join)
_GLOB = st.lists(_NAME | st.sampled_from(["**", "*", "?", "a*", "*b", "[*]", "*a*"]), min_size=1, max_size=4)


@settings(max_examples=500)
@given(_GLOB, _PATH)
def test_glob_matches_equivalent_regex(segments, path):
    def translate_segment(segment):
        return (
            "([^/]+/)*" if segment == "**" else re.escape(segment).replace(r"\*", "[^/]*").replace(r"\?", "[^/]") + "/"
        )

    assert PathPatterns(["/".join(segments)]).matches_path(path) == bool(
        re.match("".join(map(translate_segment, segments)), path + "/")
    )


@given(_PATH, _PATH)
def test_literal_pattern_matches_descendants_only(directory, suffix):
    assert PathPatterns([directory]).matches_path(f"{directory}/{suffix}")
    assert not PathPatterns([directory]).matches_path(directory + suffix)
    assert PathPatterns([f"{directory}/{suffix}"], ignore_case=True).is_pattern_ancestor(directory.upper())


@given(_PATH, _PATH, _PATH)
def test_braces_match_either_alternative(first, second, path):
    assert PathPatterns([f"{{{first},{second}}}"]).matches_path(path) == PathPatterns([first, second]).matches_path(
        path
    )
