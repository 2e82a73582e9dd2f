"""Generates a new plugin's package."""

import re
import shlex
import sys
from pathlib import Path
from string import Template
from typing import TypedDict

import tomli_w

from allbeads.config.validation import build_settings_model, list_table_keys
from allbeads.errors import AbError, UsageError
from allbeads.hooks import API_VERSION, GROUPS
from allbeads.host import Host
from allbeads.plugins.entries import API_GROUP, REQUIRES_GROUP, normalize_plugin_name
from allbeads_setup.scaffold.installers import build_install_command
from allbeads_setup.scaffold.kinds import PLUGIN_KINDS, PluginKind

type _EntryPoints = dict[str, dict[str, str]]

_TEMPLATES = Path(__file__).with_name("templates")


class GeneratedPlugin(TypedDict):
    """The result of `ab plugins new`."""

    name: str
    kind: str
    distribution: str
    path: str
    files: list[str]
    next: list[str]
    """The shell commands that install and test it."""


def generate_plugin(host: Host, requested_name: str, kind_name: str, directory: str | None = None) -> GeneratedPlugin:
    """Create a plugin of the kind `kind_name` in `directory`, which must be missing or empty."""
    name, kind = normalize_plugin_name(requested_name), PLUGIN_KINDS[kind_name]
    if not re.fullmatch(r"[a-z][a-z0-9]*(-[a-z0-9]+)*", name) or len(name) > 30:
        hint = "Use up to 30 letters, digits and hyphens, and start with a letter."
        raise UsageError(f"`{requested_name[:50]}` can't be a plugin's name.", hint)
    identifier, distribution = name.replace("-", "_"), f"allbeads-{name}"
    package = f"allbeads_{identifier}"
    entry_points = _build_entry_points(kind, name, identifier, package)
    _check_name_conflicts(host, name, entry_points)
    root = Path(host.paths.expand(directory or distribution, host.cwd))
    if root.exists() and (not root.is_dir() or any(root.iterdir())):
        raise AbError(f"{root} is already there.", "Name a new or empty directory with --dir.")

    def render_template(template: str) -> str:
        values = {"name": name, "word": identifier, "package": package, "example": kind.description, "hook": kind.hook}
        return Template((_TEMPLATES / f"{template}.in").read_text("utf-8")).substitute(values)

    modules = [*kind.modules, "settings"] if kind.has_settings else kind.modules
    files = {
        "pyproject.toml": _render_pyproject(kind, distribution, package, entry_points),
        "README.md": render_template("README.md"),
        f"src/{package}/__init__.py": f'"""{kind.description}."""\n',
        f"src/{package}/plugin.py": render_template(f"{kind_name}.py"),
        **{f"src/{package}/{module}.py": render_template(f"{kind_name}.{module}.py") for module in modules},
        f"tests/test_{identifier}.py": render_template(f"test_{kind_name}.py"),
    }
    for path, text in files.items():
        (root / path).parent.mkdir(parents=True, exist_ok=True)
        (root / path).write_text(text, "utf-8")
    # The commands name this interpreter, since `ab` finds plugins only in its own environment.
    commands = [
        ["cd", str(root.relative_to(host.cwd) if root.is_relative_to(host.cwd) else root)],
        build_install_command(Path(sys.prefix), sys.executable, distribution, ".[test]"),
        [sys.executable, "-m", "allbeads", "plugins", "show", name],
        [sys.executable, "-m", "pytest"],
    ]
    return {
        "name": name,
        "kind": kind_name,
        "distribution": distribution,
        "path": str(root),
        "files": list(files),
        "next": [shlex.join(command) for command in commands],
    }


def _build_entry_points(kind: PluginKind, name: str, identifier: str, package: str) -> _EntryPoints:
    entry_points = {GROUPS[kind.hook]: {name: f"{package}.plugin"}}
    if kind.has_settings:
        entry_points[GROUPS["ab_settings"]] = {identifier: f"{package}.settings"}
    if kind.commands:
        entry_points[GROUPS["ab_commands"]] = {f"{name}.{verb}": f"{package}.plugin" for verb in kind.commands}
    return entry_points


def _check_name_conflicts(host: Host, name: str, entry_points: _EntryPoints) -> None:
    if "help" in entry_points.get(GROUPS["ab_commands"], ()):
        raise AbError("`ab` already uses the name `help`.", "Choose another.")
    for entry in host.plugins.installed:
        if entry.plugin == name or entry.name.partition(".")[0] in entry_points.get(entry.group, ()):
            raise AbError(f"{entry.distribution} already uses the name `{name}`.", "Choose another.")
    for table in entry_points.get(GROUPS["ab_settings"], ()):
        model = build_settings_model(host)
        if table in (*list_table_keys(model, ()), *list_table_keys(model, ("contexts", "any"))):
            raise AbError(f"The config already has a key `{table}`.", "Choose another name.")


def _render_pyproject(kind: PluginKind, distribution: str, package: str, entry_points: _EntryPoints) -> str:
    # AllBeads is not among the dependencies. An exact pin would conflict with its next release, and a range would let
    # an installer fetch an unrelated package of the same name. `ab` checks these two groups instead.
    declarations = {API_GROUP: {API_VERSION: package}}
    if kind.plugins:
        declarations[REQUIRES_GROUP] = dict.fromkeys(kind.plugins, package)
    return tomli_w.dumps(
        {
            "build-system": {"requires": ["hatchling"], "build-backend": "hatchling.build"},
            "project": {
                "name": distribution,
                "version": "0.1.0",
                "description": kind.description,
                "readme": "README.md",
                "requires-python": ">=3.15",
                "dependencies": [*kind.libraries, *(["pydantic"] if kind.has_settings else [])],
                "optional-dependencies": {"test": ["pytest>=9", "trio"]},
                "entry-points": declarations | entry_points,
            },
            "tool": {"pytest": {"ini_options": {"addopts": "-p allbeads.testing.fixtures"}}},
        }
    )
