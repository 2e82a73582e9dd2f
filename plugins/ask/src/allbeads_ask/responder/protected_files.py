"""The files that configure agents or git. No role may write them, directly or through a symlink with such a name."""

import os
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress

from allbeads.paths import is_within, resolve_symlinks

_PROTECTED_NAME = re.compile(
    r"(?is)(?:agents?|claude|gemini)(?:\.local|\.override)?\.md|run\.sh|events\.jsonl|\.git(?:ignore|attributes|modules)?"
    r"|\.(?:beads|agents|claude|codex|gemini|opencode|cursor|mcp\.json)|opencode\.jsonc?"
)
# Deep enough for .claude/skills/NAME/SKILL.md, but not for the whole worktrees that such directories may contain.
_MAX_SEARCH_DEPTH = 3


def is_protected_name(name: str) -> bool:
    """Return whether a file or directory with this base name is protected, wherever it is."""
    return _PROTECTED_NAME.fullmatch(name) is not None


def find_link_targets(protected_paths: Iterable[str], root: str) -> set[str]:
    """Return the paths below `root` that symlinks at or in `protected_paths` lead to or through, existing or not."""
    targets = set()
    for path in protected_paths:
        for link in _find_symlinks(path, _MAX_SEARCH_DEPTH):
            real_path, intermediate_links = resolve_symlinks(link)
            targets.update([real_path, *intermediate_links])
    return {target for target in targets if target != root and is_within(target, root)}


def _find_symlinks(path: str, max_depth: int) -> Iterator[str]:
    if os.path.islink(path):
        yield path
    elif max_depth and os.path.basename(path) != ".git":
        with suppress(OSError):
            for name in os.listdir(path):
                yield from _find_symlinks(os.path.join(path, name), max_depth - 1)
