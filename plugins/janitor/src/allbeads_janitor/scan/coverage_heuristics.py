"""Estimates test coverage without running tests, from the names that source files define and tests reference."""

import re

_MIN_LINE_COUNT = 30
_MAX_NAMES = 100
_IDENTIFIER = re.compile(r"[A-Za-z_][\w-]{2,60}")
_DEFINITION = re.compile(
    r"\n(?:(?:export|default|pub|public|async|abstract|final|data) )*"
    r"(?:def|class|function|func|fn|fun|struct|object|module|defmodule|(?<=export )const) (?:\([^)\n]{0,80}\) )?(\w+)"
    r"|\n(?:module\.)?exports\.(\w+)|\n(?:\w+[ *]+){1,3}(\w+)\("
)
_CONTROL_FLOW = re.compile(
    r"\b(?:if|for|while|switch|match|case)\b[^\n]{0,200}(?:[:{)]|\bdo)\n|\n[ \t]*+(?:if|unless) "
)
_SUPPORT_FILE = re.compile(
    r"(?i)/(?:migrations?|locales?|scripts?|\.[^/]+)/|\.d\.[cm]?ts$|[.-](?:config|conf|stories)\.\w+$"
    r"|/(?:setup|noxfile|manage|__main__|gulpfile|gruntfile)\.\w+$"
)
_INLINE_TESTS = ("#[cfg(test)]", "#[test]", "import.meta.vitest")
_PACKAGE_ROOT_STEMS = ("__init__", "index", "mod", "lib")


def extract_referenced_names(path: str, text: str) -> set[str]:
    """Return the normalized identifiers in a test file, and the name of the module that it is named after."""
    subject = re.sub(r"(?i)^test[_-]?|[._-]?(?:tests?|spec)$", "", _get_module_name(path))
    return {_normalize_name(name) for name in {subject, *_IDENTIFIER.findall(text)}}


def extract_testable_names(path: str, text: str) -> list[str]:
    """Return the normalized names that a test of this file would reference: none if it needs no separate test."""
    if text.count("\n") < _MIN_LINE_COUNT or _SUPPORT_FILE.search(f"/{path}") or not _CONTROL_FLOW.search(text):
        return []
    if any(marker in text for marker in _INLINE_TESTS):
        return []
    definitions = ["".join(groups) for groups in _DEFINITION.findall(f"\n{text}")[:_MAX_NAMES]]
    return [
        _normalize_name(_get_module_name(path)),
        *(_normalize_name(name) for name in definitions if name[0] != "_" and name != "main"),
    ]


def _get_module_name(path: str) -> str:
    directory, _, name = path.rpartition("/")
    stem = name.rpartition(".")[0]
    return directory.rpartition("/")[2] or stem if stem in _PACKAGE_ROOT_STEMS else stem


def _normalize_name(name: str) -> str:
    """Map `rate_limit`, `rate-limit` and `RateLimit` to the same name."""
    return name.lower().replace("_", "").replace("-", "").encode("utf-8", "replace").decode()
