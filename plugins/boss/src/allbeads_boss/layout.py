"""The files of a Boss repository: its config, the member rigs in its manifest, and its personas."""

import os
import re
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import yaml
from pydantic import Field, ValidationError

from allbeads.errors import AbError, suggest_spelling
from allbeads.files import read_text
from allbeads.model import NAME_PATTERN
from allbeads.protocols.settings import Table
from allbeads.state import check_format_version
from allbeads.syntax_hints import find_syntax_hint, normalize_whitespace, strip_curly_quotes
from allbeads_boss.manifest import Manifest, Project, build_manifest_error
from allbeads_federation.api import sanitize_name

BOSS_CONFIG_PATH = ".boss/config.yaml"
MANIFEST_PATH = "manifests/default.xml"
PERSONAS_DIRECTORY = "agents/personas"
SHADOWS_DIRECTORY = "beads/shadow"
FORMAT_VERSION = 1

_ANNOTATION_PREFIX = "allbeads."


class BossConfig(Table):
    """The contents of `.boss/config.yaml`."""

    version: int = Field(FORMAT_VERSION, le=FORMAT_VERSION)
    groups: str = "default"
    """A git-repo group filter that selects which of the manifest's projects are rigs."""
    persona: str = ""
    """The persona of rigs that specify none."""


class ManifestMember(NamedTuple):
    """A rig as the manifest declares it."""

    name: str
    url: str
    branch: str
    """Empty for the remote's default branch."""
    annotations: dict[str, str]
    """The project's `allbeads.*` annotations, without that prefix."""


class BossLayout(NamedTuple):
    """A Boss's config and member rigs."""

    config: BossConfig
    members: list[ManifestMember]
    warnings: list[str]
    advisories: Sequence[str] = ()
    """Notes on syntax that AllBeads accepts but git-repo does not."""


def read_boss_layout(boss_directory: str, boss_url: str) -> BossLayout:
    """Read the Boss in `boss_directory`. Relative remotes in its manifest are resolved against `boss_url`."""
    config_path = os.path.join(boss_directory, BOSS_CONFIG_PATH)
    manifest_path = os.path.join(boss_directory, MANIFEST_PATH)
    config, warnings = _read_config(config_path)
    if not os.path.lexists(manifest_path):
        return BossLayout(config, [], warnings)
    manifest = Manifest(boss_directory, MANIFEST_PATH, boss_url)
    # git-repo can check out one repository at several paths, but it still has only one store.
    selected = (project for project in reversed(manifest.projects) if project.matches_groups(config.groups))
    projects = list(reversed({project.url: project for project in selected}.values()))
    if manifest.projects and not projects:
        groups = {group for project in manifest.projects for group in project.groups}
        suggestion = suggest_spelling(config.groups, groups)
        warnings.append(f"{config_path}: no project is in `{config.groups}`. {suggestion}".strip())
    return BossLayout(
        config,
        _build_members(manifest_path, projects),
        list(dict.fromkeys(warnings + manifest.warnings)),
        sorted(set(manifest.advisories)),
    )


def read_persona(boss_directory: str, name: str) -> str | None:
    """Return the text of `agents/personas/NAME.md`, or None if that is missing or resolves outside the Boss."""
    path = os.path.realpath(os.path.join(boss_directory, PERSONAS_DIRECTORY, f"{name}.md"))
    if path.startswith(os.path.realpath(boss_directory) + os.sep) and os.path.isfile(path):
        return read_text(path)
    return None


def is_branch_name(name: str) -> bool:
    """Return whether `name` is safe to pass to git as a branch name."""
    return bool(re.fullmatch(r"\w[\w./+@-]*", name)) and ".." not in name


def _build_members(manifest_path: str, projects: list[Project]) -> list[ManifestMember]:
    short_name_counts = Counter(_get_short_name(project).lower() for project in projects)
    members: dict[str, ManifestMember] = {}
    for project in projects:
        annotations = {
            key.lower().removeprefix(_ANNOTATION_PREFIX): value.strip()
            for key, value in project.annotations
            if key.lower().startswith(_ANNOTATION_PREFIX)
        }
        default_name = _get_short_name(project)
        if short_name_counts[default_name.lower()] > 1:
            default_name = sanitize_name(project.name.removesuffix(".git"))
        name = annotations.get("name") or default_name
        for identifier in (name, annotations.get("prefix"), annotations.get("persona")):
            if identifier is not None and not re.fullmatch(NAME_PATTERN, identifier):
                cause = f"`{identifier}`, in the project `{project.name}`, is not a valid name"
                raise build_manifest_error(manifest_path, cause)
        if name.lower() in members:
            cause = f"two projects would be the rig `{name}`; tell them apart with `allbeads.name`"
            raise build_manifest_error(manifest_path, cause)
        members[name.lower()] = ManifestMember(name, project.url, _get_branch(manifest_path, project), annotations)
    return list(members.values())


def _get_short_name(project: Project) -> str:
    return sanitize_name(project.name.rpartition("/")[2].removesuffix(".git"))


def _get_branch(manifest_path: str, project: Project) -> str:
    is_pinned = project.revision.startswith("refs/tags/") or re.fullmatch("[0-9a-f]{40}|[0-9a-f]{64}", project.revision)
    branch = (project.upstream if is_pinned else project.revision).removeprefix("refs/heads/")
    if branch.startswith("refs/"):
        return ""
    if branch and not is_branch_name(branch):
        cause = f"`{branch}`, in the project `{project.name}`, is not the name of a branch"
        raise build_manifest_error(manifest_path, cause)
    return branch


def _read_config(path: str) -> tuple[BossConfig, list[str]]:
    """Return the config and a warning for each unknown key, which may belong to a newer release or to a plugin."""
    text = normalize_whitespace(read_text(path)) if os.path.lexists(path) else ""
    try:
        # BaseLoader keeps every scalar a string, so a group may be named `no` or `2024`.
        document = yaml.load(text, yaml.BaseLoader) or {}
    except (yaml.YAMLError, RecursionError, OverflowError, ValueError) as error:
        cause = " ".join(str(error).replace('in "<unicode string>", ', "at ").split())
        raise AbError(f"{path} is not valid YAML: {cause}", find_syntax_hint(text, error) or "Correct it.") from None
    if not isinstance(document, dict):
        raise AbError(f"{path} does not hold keys and values.", "Write lines such as `groups: default`.")
    values = {
        key.lower(): strip_curly_quotes(value) if isinstance(value, str) else value
        for key, value in document.items()
        if value not in ("", "~", "null")
    }
    # The version comes first, because a newer format may give the other keys different types.
    if re.fullmatch(r"0*[1-9][0-9]{0,8}", version := str(values.get("version"))):
        check_format_version(path, int(version), FORMAT_VERSION)
    fields = BossConfig.model_fields
    warnings = [
        f"{path}: `{key}` is not read. {suggest_spelling(key, fields)}".strip() for key in values if key not in fields
    ]
    try:
        return BossConfig.model_validate({key: value for key, value in values.items() if key in fields}), warnings
    except ValidationError as error:
        detail = error.errors()[0]
        raise AbError(f"{path}: `{detail['loc'][0]}`: {detail['msg']}.", "Correct it.") from None
