import glob
import random
import re
from itertools import islice, product

import pytest

from allbeads.globs import Glob, expand_braces, globs_intersect


@pytest.mark.parametrize(
    ("pattern", "path", "matches", "matches_prefix"),
    [
        ("src/*.py", "src/.hidden.py", True, True),
        ("src/*.py", "src/deep/a.py", False, False),
        ("src/**/a.py", "src/a.py", True, True),
        ("src/**", "src", True, True),
        ("src/?", "src/a/b", False, True),
        ("app/[id].*", "app/[id].tsx", True, True),
        ("app/[id].*", "app/i.tsx", False, False),
        ("README*", "readme", False, False),
        ("**/a/" * 40 + "b", "a/" * 80 + "c", False, False),
    ],
)
def test_matching(pattern, path, matches, matches_prefix):
    compiled, segments = Glob(pattern.split("/")), path.split("/")
    assert (compiled.matches(segments), compiled.matches_prefix(segments)) == (matches, matches_prefix)


def test_escapes():
    assert Glob([r"a\*\ b"], escapes=True).matches(["a* b"])
    assert not Glob([r"a\*"], escapes=True).matches(["ab"])
    assert Glob([r"a\*"]).matches(["a\\b"])


def test_brace_expansion():
    assert list(expand_braces("{a, b}/{c}.{x,y}")) == ["a/{c}.x", "a/{c}.y", " b/{c}.x", " b/{c}.y"]
    assert set(expand_braces("{a, {b,c}}", strip_spaces=True)) == {"a", "b", "c"}
    assert next(islice(expand_braces("{a,b}" * 100), 1, None)) == "a" * 99 + "b"


def test_matching_agrees_with_the_standard_library():
    generator = random.Random(1)
    for _ in range(500):
        pattern = [*generator.choices(["a", "*", "**", "?b", "a*"], k=generator.randint(0, 3)), "*b"]
        path = generator.choices(["a", "b", "ab", ".b"], k=generator.randint(1, 4))
        expression = glob.translate("/".join(pattern), recursive=True, include_hidden=True)
        assert Glob(pattern).matches(path) == bool(re.match(expression, "/".join(path))), (pattern, path)


def test_patterns_intersect_exactly_when_a_path_matches_both():
    generator = random.Random(2)
    paths = [path for length in range(5) for path in product(["a", "b", "ab"], repeat=length)]
    for _ in range(200):
        patterns = [generator.choices(["a", "b", "?", "a*", "*b", "**"], k=generator.randint(1, 2)) for _ in range(2)]
        first, second = map(Glob, patterns)
        expected = any(first.matches(path) and second.matches(path) for path in paths)
        assert globs_intersect(*map("/".join, patterns)) == expected, patterns
