"""The files that every repository should have."""

import os
import re
from contextlib import suppress
from typing import NamedTuple


class RequiredFile(NamedTuple):
    """How to recognize a required file, and how to report its absence."""

    name_pattern: str
    priority: int
    advice: str


_DOC_SUFFIX = r"(?:\.(?:[a-z_-]{2,5}\.)?(?:md|markdown|mdx|rst|txt|adoc|org|rdoc))?"
REQUIRED_FILES = frozendict(
    {
        "README": RequiredFile(
            f"readme{_DOC_SUFFIX}", 2, "Say what the project is, and how to install, run and test it."
        ),
        "LICENSE": RequiredFile(
            r"(?:\w+-|un)?licen[cs]es?(?:[.-].*)?|copying(?:\..*)?",
            2,
            "Ask the owner which terms apply; choosing them is a person's decision.",
        ),
        "CONTRIBUTING": RequiredFile(f"contributing{_DOC_SUFFIX}", 3, "Say how to set up, test and propose a change."),
        "SECURITY.md": RequiredFile(f"security{_DOC_SUFFIX}", 3, "Say how to report a vulnerability in private."),
        ".gitignore": RequiredFile(r"\.gitignore", 2, "Keep build output, caches and local secrets out of commits."),
    }
)


def list_missing_files(directory: str) -> list[str]:
    """Return the keys of `REQUIRED_FILES` that the repository in `directory` lacks."""
    names = os.listdir(directory)
    for subdirectory in (".github", ".gitlab", "docs", "doc"):
        with suppress(OSError):
            names += (name for name in os.listdir(os.path.join(directory, subdirectory)) if name != ".gitignore")
    return [
        key
        for key, required_file in REQUIRED_FILES.items()
        if not any(re.fullmatch(required_file.name_pattern, name.lower()) for name in names)
    ]
