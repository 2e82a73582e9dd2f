"""Writes the roles as each agent CLI's own subagent files, for a user who runs that CLI directly."""

import os
import re
from collections.abc import Callable, Sequence
from typing import NamedTuple

import tomli_w

from allbeads.errors import AbError
from allbeads.files import compute_short_hash, read_text, replace_file
from allbeads_agents.api import is_inside
from allbeads_relay.project.checkout import create_file, exclude_paths
from allbeads_relay.project.results import BundleAction, BundleResult
from allbeads_relay.project.roles import ROLES, RoleDefinition

_CHECKSUM_PREFIX = "# Written by `ab relay`, and left alone once edited: "


class _BundleFormat(NamedTuple):
    directory: str
    suffix: str
    render: Callable[[str, RoleDefinition], str]


def _render_markdown(front_matter: str, role: RoleDefinition) -> str:
    return f"---\n{_CHECKSUM_PREFIX}\ndescription: {role.description}\n{front_matter}---\n{role.prompt}"


def _render_claude_bundle(name: str, role: RoleDefinition) -> str:
    restriction = "" if role.may_write else "disallowedTools: Write, Edit, NotebookEdit\n"
    return _render_markdown(f"name: {name}\n{restriction}", role)


def _render_codex_bundle(name: str, role: RoleDefinition) -> str:
    table = {"name": name, "description": role.description}
    if not role.may_write:
        table["sandbox_mode"] = "read-only"
    table["developer_instructions"] = role.prompt
    return f"{_CHECKSUM_PREFIX}\n{tomli_w.dumps(table, multiline_strings=True)}"


def _render_agy_bundle(name: str, role: RoleDefinition) -> str:
    return _render_markdown(f"name: {name}\n", role)


def _render_opencode_bundle(_name: str, role: RoleDefinition) -> str:
    restriction = "" if role.may_write else "permission:\n  edit: deny\n"
    return _render_markdown(f"mode: subagent\n{restriction}", role)


_FORMATS = frozendict(
    claude=_BundleFormat(".claude/agents", ".md", _render_claude_bundle),
    codex=_BundleFormat(".codex/agents", ".toml", _render_codex_bundle),
    agy=_BundleFormat(".agents/agents", ".md", _render_agy_bundle),
    opencode=_BundleFormat(".opencode/agent", ".md", _render_opencode_bundle),
)
AGENT_CLIS = tuple(_FORMATS)


def detect_agent_clis(root: str) -> list[str]:
    """Return the agent CLIs that have a configuration directory in the project."""

    def is_used(name: str) -> bool:
        if name != "agy":
            return os.path.isdir(os.path.join(root, f".{name}"))
        # The relay also writes to `.agents`, so agy counts only if its directory is not just the relay's bundles.
        directory = os.path.join(root, _FORMATS[name].directory)
        return os.path.isdir(directory) and set(os.listdir(directory)) != {f"agent-relay-{role}.md" for role in ROLES}

    return [name for name in AGENT_CLIS if is_used(name)]


def sync_role_bundles(root: str, provider_names: Sequence[str]) -> list[BundleResult]:
    """Write or update the bundles of each CLI whose directory exists, and make git ignore them."""
    results: list[BundleResult] = []
    for provider, bundle_format in _FORMATS.items():
        required_directory = os.path.dirname(bundle_format.directory)
        if provider == "agy" and provider not in provider_names:
            required_directory = bundle_format.directory  # `.agents` exists in every project that has an adapter
        if not os.path.isdir(os.path.join(root, required_directory)):
            continue
        for role_name, role in ROLES.items():
            name = f"agent-relay-{role_name}"
            path = f"{bundle_format.directory}/{name}{bundle_format.suffix}"
            action = _sync_file(root, path, add_checksum(bundle_format.render(name, role)))
            results.append({"provider": provider, "role": role_name, "path": path, "action": action})
    exclude_paths(root, [result["path"] for result in results if result["action"] in ("written", "updated", "current")])
    return results


def add_checksum(text: str) -> str:
    """Return `text` with a checksum of itself, which distinguishes a user's edit from an older generated version."""
    text = re.sub(f"({re.escape(_CHECKSUM_PREFIX)})[0-9a-f]*", r"\1", text, count=1)
    return text.replace(_CHECKSUM_PREFIX, _CHECKSUM_PREFIX + compute_short_hash(text), 1)


def _sync_file(root: str, relative_path: str, text: str) -> BundleAction:
    path = os.path.join(root, relative_path)
    if not is_inside(root, relative_path) or os.path.islink(path):
        return "skipped"
    if create_file(root, relative_path, text):
        return "written"
    try:
        old_text = read_text(path).replace("\r\n", "\n")
    except AbError:
        return "kept"
    if old_text == text:
        return "current"
    if _CHECKSUM_PREFIX not in old_text or add_checksum(old_text) != old_text:
        return "kept"
    replace_file(path, text.encode())
    return "updated"
