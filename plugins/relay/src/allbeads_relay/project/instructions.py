"""A project's instruction files: their templates, and their text for a prompt."""

import os

from allbeads.files import read_text
from allbeads_agents.api import is_inside
from allbeads_relay.project.loader import RelayProject

_MAX_FILE_LENGTH = 40_000


def read_template(name: str) -> str:
    """Return the template for a file such as AGENTS.md.

    Templates end in `.txt`, so that an agent working on AllBeads itself does not take them for its own instructions.
    """
    return read_text(os.path.join(os.path.dirname(__file__), "templates", f"{name.removesuffix('.md').lower()}.txt"))


def read_uncommitted_instructions(project: RelayProject, worktree: str) -> str:
    """Return, for a prompt, the instruction files that exist in the main checkout but not in `worktree`."""
    root = project.rig.path
    sections = []
    for name in dict.fromkeys(["AGENTS.md", *project.adapter.guidance.required_files]):
        path = os.path.join(root, name)
        if is_inside(root, name) and os.path.isfile(path) and not os.path.lexists(os.path.join(worktree, name)):
            text = read_text(path)
            suffix = "\n(The rest is truncated.)" if len(text) > _MAX_FILE_LENGTH else ""
            excerpt = text[:_MAX_FILE_LENGTH].strip() + suffix
            sections.append(f"The project's {name} is not in your worktree. It says:\n\n{excerpt}")
    return "\n\n".join(sections)
