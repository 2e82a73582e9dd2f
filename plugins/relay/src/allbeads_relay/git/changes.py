"""Reads the difference between two commits, and sanitizes commit messages."""

import re
from typing import NamedTuple

from allbeads_relay.git.runner import HardenedGit, split_paths

_DIFF_COMMAND = ("diff-tree", "-r", "--no-ext-diff", "--no-textconv", "--no-renames")
# The keywords with which a commit closes an issue on GitHub, GitLab or Gitea.
_CLOSING_KEYWORD = re.compile(
    r"""(?<![a-z0-9])(?:(?:clos|resolv)(?:e[sd]?|ing)|fix(?:e[sd]|ing)?|implement(?:s|ed|ing)?)
        (?=[\W_]{0,20}(?:issues?\s{1,20})?
           (?:(?:[\w./-]{1,200})?[\#!]|gh-|https?://\S{1,300}/(?:issues|pulls?|work_items)/)\d)""",
    re.IGNORECASE | re.VERBOSE,
)


class Diff(NamedTuple):
    """The changed paths, and for each the added lines as `(line number, text)`."""

    paths: list[str]
    added_lines: dict[str, list[tuple[int, str]]]


def list_changed_paths(git: HardenedGit, base: str, head: str) -> list[str]:
    """Return the paths that differ between two commits or trees."""
    return split_paths(git.get_output(*_DIFF_COMMAND, "--name-only", "-z", base, head))


def read_diff(git: HardenedGit, base: str, head: str) -> Diff:
    """Return the difference between two commits or trees, as the gates check it."""
    paths = list_changed_paths(git, base, head)
    remaining_paths = iter(paths)
    added_lines: dict[str, list[tuple[int, str]]] = {}
    path = previous_header = ""
    line_number: int | None = None  # None until the file's first hunk
    for line in _read_patch(git, base, head, "-U0").split("\n"):
        if line.startswith("diff --git "):
            if line != previous_header:  # a file that became a symlink has two sections with the same header
                path = next(remaining_paths)
            previous_header = line
            line_number = None
        elif line.startswith("@@ ") and (hunk := re.match(r"@@ -\S+ \+(\d+)", line)):
            added_lines.setdefault(path, [])
            line_number = int(hunk[1])
        elif line_number is not None and line.startswith("+"):
            added_lines[path].append((line_number, line[1:]))
            line_number += 1
    return Diff(paths, added_lines)


def build_review_diff(git: HardenedGit, base: str, head: str) -> str:
    """Return the patch for a reviewer, with a placeholder for each binary file."""
    sections = re.split(r"(?m)^(?=diff --git )", _read_patch(git, base, head))
    return "".join(
        section.partition("\n")[0] + "\n(a binary file)\n" if "\0" in section else section for section in sections
    )


def replace_closing_keywords(message: str) -> str:
    """Replace `Fixes #1` with `Refs #1`. An agent may cite any number, and a code span does not disable the keyword."""
    return _CLOSING_KEYWORD.sub(lambda match: "Refs" if match[0][0].isupper() else "refs", message)


def _read_patch(git: HardenedGit, base: str, head: str, *flags: str) -> str:
    # Without --text, a worker's `.gitattributes` could declare any file binary and so hide its content.
    return git.run_checked(*_DIFF_COMMAND, "-p", *flags, "--text", base, head).out.decode(errors="replace")
