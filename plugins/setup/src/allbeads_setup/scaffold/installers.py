"""Builds the command that adds a plugin to the environment of `ab` so that it survives an upgrade."""

import tomllib
from collections.abc import Iterator
from importlib.util import find_spec
from pathlib import Path
from typing import Any
from urllib.parse import parse_qsl

type _Table = dict[str, Any]


def build_install_command(prefix: Path, python: str, distribution: str, requirement: str) -> list[str]:
    """Return the argv that installs `requirement`, a path with extras, as editable in the environment `prefix`."""
    if (receipt := prefix / "uv-receipt.toml").is_file():
        tool = tomllib.loads(receipt.read_text("utf-8"))["tool"]
        return [*_rebuild_uv_command(tool, distribution), "--with-editable", requirement]
    if (prefix / "pipx_metadata.json").is_file():
        return ["pipx", "inject", "--editable", prefix.name, requirement]
    if find_spec("pip"):
        return [python, "-m", "pip", "install", "-e", requirement]
    return ["uv", "pip", "install", "--python", python, "-e", requirement]


def _rebuild_uv_command(tool: _Table, distribution: str) -> Iterator[str]:
    """Repeat the installation that uv's receipt records, without any earlier copy of `distribution`.

    `uv tool upgrade` removes whatever the receipt does not list, and `uv tool install` replaces the whole list.
    """
    main, *others = tool["requirements"]
    yield from ("uv", "tool", "install", *(["--editable"] if "editable" in main else []), _format_requirement(main))
    executable_owners = {entry_point.get("from") for entry_point in tool.get("entrypoints", ())}
    for requirement in others:
        if requirement["name"] != distribution:
            option = "--with-executables-from" if requirement["name"] in executable_owners else "--with"
            yield from ("--with-editable" if "editable" in requirement else option, _format_requirement(requirement))
    if python := tool.get("python"):
        yield from ("--python", python)
    for option, values in tool.get("options", {}).items():
        for value in values if isinstance(values, list) else [values]:
            if value is True:
                yield f"--{option}"
            elif isinstance(value, str):
                yield from (f"--{option}", value)
            elif option == "index":
                name = f"{value['name']}=" if "name" in value else ""
                yield from ("--default-index" if value.get("default") else "--index", name + value["url"])


def _format_requirement(requirement: _Table) -> str:
    """Convert a requirement in uv's receipt to PEP 508."""
    text: str = requirement["name"]
    if extras := requirement.get("extras"):
        text += f"[{','.join(extras)}]"
    if path := requirement.get("editable") or requirement.get("directory") or requirement.get("path"):
        text += f" @ {Path(path).absolute().as_uri()}"
    elif "git" in requirement:
        url, _, query = requirement["git"].partition("#")[0].partition("?")
        parameters = dict(parse_qsl(query))
        revision = parameters.get("rev") or parameters.get("branch") or parameters.get("tag")
        text += f" @ git+{url}@{revision}" if revision else f" @ git+{url}"
        text += _format_subdirectory(parameters)
    elif "url" in requirement:
        text += f" @ {requirement['url']}{_format_subdirectory(requirement)}"
    else:
        text += requirement.get("specifier", "")
    return f"{text} ; {requirement['marker']}" if "marker" in requirement else text


def _format_subdirectory(source: _Table) -> str:
    return f"#subdirectory={source['subdirectory']}" if "subdirectory" in source else ""
