"""Creation of a Boss repository, for `ab boss init`."""

import os
from typing import TypedDict
from xml.sax.saxutils import quoteattr

from allbeads.errors import AbError, UsageError
from allbeads.files import replace_file
from allbeads.git import Git
from allbeads.host import Host
from allbeads.model import Context, Rig
from allbeads.remotes import convert_to_url, validate_remote
from allbeads_boss.layout import BOSS_CONFIG_PATH, FORMAT_VERSION, MANIFEST_PATH, PERSONAS_DIRECTORY, SHADOWS_DIRECTORY
from allbeads_federation.api import (
    Fleet,
    add_context,
    get_default_rig_name,
    get_remote_url,
    initialize_store,
)

_CONFIG_TEMPLATE = f"""version: {FORMAT_VERSION}
# Which of the manifest's projects are rigs, as a group filter of git-repo.
groups: default
# The persona of rigs that name none: a file in {PERSONAS_DIRECTORY}, without its .md.
# persona: generalist
"""
_INITIAL_FILES = frozendict(
    {
        BOSS_CONFIG_PATH: _CONFIG_TEMPLATE,
        ".boss/graph/README.md": "Each user's `ab` builds the graph in their own cache, not here.\n",
        f"{SHADOWS_DIRECTORY}/README.md": "The Sheriff keeps a line here for each epic of each rig. Don't edit them.\n",
        f"{PERSONAS_DIRECTORY}/generalist.md": "Make the smallest change that finishes the bead, and test it.\n",
    }
)
_EXAMPLE_PROJECT = """  <!--
  <remote name="origin" fetch="." />
  <project name="auth-service" remote="origin" revision="main">
    <annotation name="allbeads.persona" value="generalist" />
    <annotation name="allbeads.prefix" value="auth" />
  </project>
  -->
"""


class BossInitResult(TypedDict):
    """The result of `ab boss init`."""

    path: str
    created: list[str]
    """The new files, relative to `path`."""
    context: str | None


def init_boss(host: Host, path: str, context_name: str | None, prefix: str | None) -> BossInitResult:
    """Create the missing files of a Boss at `path`, without overwriting any.

    With `context_name`, the repository becomes that context's Boss, and a new manifest lists the context's rigs.
    """
    directory = host.paths.expand(path, host.cwd)
    Fleet(host).require_path_in_context(directory)
    context = _find_context(host, context_name) if context_name else None
    if context and context.settings["boss"] and all(rig.path != directory for rig in context.rigs):
        raise UsageError(f"The context `{context.name}` already has a Boss.", "Leave out --context, or name a new one.")
    os.makedirs(directory, exist_ok=True)
    if not os.path.exists(os.path.join(directory, ".git")):
        Git.for_context(host, context_name or "", directory).run_checked("init", "-q", "-b", "main")
    member_rigs = [rig for rig in context.rigs if rig.path != directory] if context else []
    created = []
    for relative_path, text in {**_INITIAL_FILES, MANIFEST_PATH: _build_manifest(host, member_rigs)}.items():
        file_path = os.path.join(directory, relative_path)
        if not os.path.lexists(file_path):
            os.makedirs(os.path.dirname(file_path), exist_ok=True)
            replace_file(file_path, text.encode(), mode=0o666)
            created.append(relative_path)
    if initialize_store(host, Rig(context_name or "", get_default_rig_name(directory), directory), prefix):
        created.append(".beads")
    added_context = add_context(host, context_name, directory) if context_name else None
    return {"path": directory, "created": created, "context": added_context}


def _find_context(host: Host, name: str) -> Context | None:
    return next((context for context in host.contexts.values() if context.name.lower() == name.lower()), None)


def _build_manifest(host: Host, rigs: list[Rig]) -> str:
    remote_names: dict[str, str] = {}
    project_lines = []
    for rig in rigs:
        try:
            url = convert_to_url(validate_remote(get_remote_url(rig.path) or ""))
        except AbError:
            host.screen.warn(f"{rig.full_name} has no remote that teammates could use, so the manifest leaves it out.")
            continue
        fetch_url, _, project_name = url.rstrip("/").rpartition("/")
        remote_name = remote_names.setdefault(fetch_url, f"remote{len(remote_names) + 1}")
        attributes = _format_attributes(
            name=project_name, path=rig.name, remote=remote_name, revision=_get_default_branch(host, rig)
        )
        project_lines += [
            f"  <project {attributes}>\n",
            f"    <annotation {_format_attributes(name='allbeads.name', value=rig.name)} />\n",
            "  </project>\n",
        ]
    remote_lines = [f"  <remote {_format_attributes(name=name, fetch=url)} />\n" for url, name in remote_names.items()]
    body = "".join(remote_lines + project_lines) or _EXAMPLE_PROJECT
    return f'<?xml version="1.0" encoding="UTF-8"?>\n<manifest>\n{body}</manifest>\n'


def _format_attributes(**attributes: str) -> str:
    return " ".join(f"{name}={quoteattr(value)}" for name, value in attributes.items())


def _get_default_branch(host: Host, rig: Rig) -> str:
    git = Git.for_context(host, rig.context, rig.path)
    for ref in ("refs/remotes/origin/HEAD", "HEAD"):
        result = git.run("symbolic-ref", "--short", ref)
        if result.code == 0:
            return result.text.removeprefix("origin/")
    return "main"
