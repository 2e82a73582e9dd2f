"""Classification of paths whose passwords are usually fictitious."""

import re

_TEST_PATH_PATTERN = re.compile(
    r"(?i:/(?:tests?|__tests__|specs?|e2e|[^/]+\.tests)/|/(?:test[_-][^/]*|tests?\.\w+|conftest\.py)$"
    r"|[._-](?:tests?|spec)\.\w+$)|[a-z](?:Tests?|Spec)\.\w+$"
)
_SAMPLE_PATH_PATTERN = re.compile(
    r"(?i)/_*(?:docs?|examples?|samples?|demos?|fixtures?|testdata|testing|mocks?|benchmarks?)_*/"
    r"|\.(?:md|rst|adoc|example|sample|template)$"
)


def is_test_path(path: str) -> bool:
    """Return whether `path`, relative to the repository's root, is a test or is in a test directory."""
    return bool(_TEST_PATH_PATTERN.search(f"/{path}"))


def is_sample_path(path: str) -> bool:
    """Return whether `path` is documentation, an example, a fixture or a benchmark."""
    return bool(_SAMPLE_PATH_PATTERN.search(f"/{path}"))
