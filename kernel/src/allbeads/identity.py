"""Builds the environment of a process that acts for one context. Every write does this, so it starts no process."""

import os
import re
from collections.abc import Iterator, Mapping
from typing import Any
lazy import tomllib

from allbeads.errors import ConfigError, suggest_spelling
from allbeads.host import Host
lazy from allbeads.config.settings import read_config_text

_VARIABLE_REFERENCE = re.compile(r"\$(?:\$|(\w+)|\{(\w+)\})")
_AGENT_SOCKET = "SSH_AUTH_SOCK"
_SHARED_VARIABLES = frozenset(
    {"HOME", "PATH", "USER", "LOGNAME", "SHELL", "LANG", "LC_ALL", "TZ", "TERM", "TMPDIR", "EDITOR", "VISUAL"}
    | {"XDG_CONFIG_HOME", "XDG_CACHE_HOME", "XDG_STATE_HOME", "XDG_DATA_HOME", "XDG_RUNTIME_DIR", _AGENT_SOCKET}
)
"""A context may refer to these, as in `PATH = "$HOME/work/bin:$PATH"`, without hiding them from other contexts."""
_GITHUB_TOKENS = frozenset({"GITHUB_TOKEN", "GH_TOKEN", "GITHUB_ENTERPRISE_TOKEN", "GH_ENTERPRISE_TOKEN"})
"""Tools use whichever of these is set, so an inherited one could override the context's token."""
_REPOSITORY_VARIABLES = frozenset(
    {"GIT_DIR", "GIT_COMMON_DIR", "GIT_WORK_TREE", "GIT_IMPLICIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_PREFIX"}
    | {"GIT_OBJECT_DIRECTORY", "GIT_ALTERNATE_OBJECT_DIRECTORIES", "GIT_QUARANTINE_PATH", "GIT_NAMESPACE"}
    | {"GIT_CONFIG", "GIT_GRAFT_FILE", "GIT_SHALLOW_FILE", "BEADS_DIR", "PWD", "OLDPWD"}
)
"""These locate the repository in which `ab` was started, for example by a git hook."""
_STARTED_FOR = "AB_STARTED_FOR"
"""Tells a nested `ab` which context's variables its environment contains."""
_MIN_SECRET_LENGTH = 12
NO_PROMPT_ENV = frozendict(GIT_TERMINAL_PROMPT="0", GIT_ASKPASS="", SSH_ASKPASS_REQUIRE="never", GCM_INTERACTIVE="0")
"""Makes git, ssh and the Git Credential Manager fail instead of asking for a password."""


def environment(host: Host, context: str) -> dict[str, str]:
    """Return the user's environment without other contexts' variables, and with those of `context` added.

    A variable whose template refers to an unset variable is omitted; `unset_variables` reports it. With the context "",
    the variables of all contexts are removed.
    """
    base_env = _get_base_env(host, context)
    env = _filter_inherited_env(host, context, base_env)
    if context not in host.settings.contexts:
        return {name: value for name, value in env.items() if name not in ("AB_CONTEXT", _STARTED_FOR)}
    table = host.settings.contexts[context].settings
    for name, template in _get_templates(table).items():
        if (value := _expand_template(host, template, base_env)) is None:
            env.pop(name, None)
        else:
            env[name] = value
    return env | _build_author_variables(table) | {"AB_CONTEXT": context, _STARTED_FOR: context}


def unset_variables(host: Host, context: str) -> list[ConfigError]:
    """Return an error for each unset variable that `context` requires. Its `details` have `variable` and `key`."""
    if context not in host.settings.contexts:
        return []
    table = host.settings.contexts[context].settings
    base_env = _get_base_env(host, context)
    env = environment(host, context)
    templates = _get_templates(table)
    unset = [
        (f"env.{name}" if template == table["env"].get(name) else "auth.ssh_auth_sock", variable)
        for name, template in templates.items()
        for variable in _list_references(template)
        if not base_env.get(variable)
    ]
    unset += [
        (key, name)
        for key, name in _find_secret_variables(table)
        if name not in templates and not env.get(name, "").strip()
    ]
    return [build_unset_error(host, context, variable, key) for key, variable in unset]


def build_unset_error(host: Host, context: str, variable: str, key: str = "") -> ConfigError:
    """Return the error for an unset `variable`. `key` is the context's setting that refers to it."""
    defined_names = [name for name, value in environment(host, context).items() if value.strip()]
    subject = f"`contexts.{context}.{key}`" if key else f"the context `{context}`"
    hint = f"{suggest_spelling(variable, defined_names)} Export it, or correct its name in the config.".strip()
    message = f"{host.paths.config}: {subject} needs ${variable}, which is not set."
    return ConfigError(message, hint, variable=variable, key=key)


def list_secret_variables(host: Host) -> set[str]:
    """Return the names of the variables that any context's `*_env` settings refer to."""
    return {name for context in host.settings.contexts.values() for _, name in _find_secret_variables(context.settings)}


def config_path(host: Host, path: str) -> str:
    """Return the absolute form of a `path` from the config. A relative path starts at the config file's directory."""
    return host.paths.expand(path, os.path.dirname(host.paths.config))


def _get_base_env(host: Host, context: str) -> Mapping[str, str]:
    """Return the host's environment without the variables that a parent `ab` set for a different context."""
    parent_context = host.settings.contexts.get(host.env.get(_STARTED_FOR, ""))
    if parent_context is None or parent_context.name == context:
        return host.env
    table = parent_context.settings
    injected = {*_get_templates(table), *_build_author_variables(table), "GIT_SSH_COMMAND"}
    injected -= _SHARED_VARIABLES - {_AGENT_SOCKET}
    return {name: value for name, value in host.env.items() if name not in injected and not _is_git_setting(name)}


def _is_git_setting(name: str) -> bool:
    return name.startswith(("GIT_CONFIG_COUNT", "GIT_CONFIG_KEY_", "GIT_CONFIG_VALUE_"))


def _filter_inherited_env(host: Host, context: str, base_env: Mapping[str, str]) -> dict[str, str]:
    """Return `base_env` without the variables that belong to other contexts or locate the caller's repository."""
    tables_by_context = _load_context_tables(host)
    table = tables_by_context.pop(context, {"env": {}})
    other_tables = tables_by_context.values()
    context_inputs = _list_input_variables(table)
    foreign_inputs = {name for other in other_tables for name in _list_input_variables(other)} - _SHARED_VARIABLES
    foreign_outputs = {name for other in other_tables for name in other["env"]} - _SHARED_VARIABLES

    excluded = foreign_inputs | foreign_outputs | _REPOSITORY_VARIABLES
    has_token = any((candidate.get("auth") or {}).get("host") for candidate in (table, *other_tables))
    if has_token or not _GITHUB_TOKENS.isdisjoint({*excluded, *context_inputs, *table["env"]}):
        excluded |= _GITHUB_TOKENS
    if _AGENT_SOCKET in base_env and any(_owns_ssh_agent(host, other, table, base_env) for other in other_tables):
        excluded.add(_AGENT_SOCKET)
    for other in other_tables:
        excluded.update(name for name, value in _build_author_variables(other).items() if base_env.get(name) == value)

    # A token is often exported under a second name too, so foreign secrets are also matched by value.
    values = {base_env.get(name, "") for name in foreign_inputs} - {base_env.get(name) for name in context_inputs}
    secrets = {value for value in values if len(value) >= _MIN_SECRET_LENGTH and not value.startswith("/")}
    override_prefixes = tuple(f"AB_CONTEXTS__{name.upper()}__" for name in tables_by_context)

    def is_foreign(name: str, value: str) -> bool:
        contains_secret = name not in _SHARED_VARIABLES and any(secret in value for secret in secrets)
        return name in excluded or name.upper().startswith(override_prefixes) or contains_secret

    return {name: value for name, value in base_env.items() if name in context_inputs or not is_foreign(name, value)}


def _load_context_tables(host: Host) -> dict[str, Mapping[str, Any]]:
    tables = {name: context.settings for name, context in host.settings.contexts.items()}
    if any(name.startswith("contexts.") for name in host.settings.unknown_tables):
        # An uninstalled plugin's table still assigns its token variable to a context.
        raw_tables = tomllib.loads(read_config_text(host)).get("contexts", {})
        return {name: {**raw_tables.get(name, {}), **table} for name, table in tables.items()}
    return tables


def _owns_ssh_agent(
    host: Host, other: Mapping[str, Any], table: Mapping[str, Any], base_env: Mapping[str, str]
) -> bool:
    """Return whether the inherited ssh agent belongs to the context `other`, and must be hidden from `table`."""
    if template := _get_templates(other).get(_AGENT_SOCKET):
        other_socket = _expand_template(host, template, base_env) or ""
        return os.path.realpath(other_socket) == os.path.realpath(base_env[_AGENT_SOCKET])
    uses_ssh = not (auth := table.get("auth")) or auth["strategy"] == "ssh_agent" or auth["ssh_key"]
    return not uses_ssh and (other.get("auth") or {}).get("strategy") == "ssh_agent"


def _get_templates(table: Mapping[str, Any]) -> dict[str, str]:
    socket = (table.get("auth") or {}).get("ssh_auth_sock")
    return {**table["env"], **({_AGENT_SOCKET: socket} if socket else {})}


def _build_author_variables(table: Mapping[str, Any]) -> dict[str, str]:
    return {
        f"GIT_{role}_{key.upper()}": value
        for key, value in table["git"].items()
        for role in ("AUTHOR", "COMMITTER")
        if value
    }


def _list_input_variables(table: Mapping[str, Any]) -> set[str]:
    """Return the variables that a context's settings refer to."""
    referenced = (name for template in _get_templates(table).values() for name in _list_references(template))
    return {*referenced, *(name for _, name in _find_secret_variables(table))}


def _find_secret_variables(value: object, key: str = "") -> Iterator[tuple[str, str]]:
    """Yield the dotted key and the variable name of each `*_env` setting, at any depth."""
    if isinstance(value, dict):
        for name, child in value.items():
            if child and (key or name not in ("env", "rigs")):
                yield from _find_secret_variables(child, f"{key}.{name}" if key else name)
    elif isinstance(value, list):
        for child in value:
            yield from _find_secret_variables(child, key)
    elif isinstance(value, str) and key.endswith("_env"):
        yield key, value.strip("${}")


def _list_references(template: str) -> list[str]:
    return [plain or braced for plain, braced in _VARIABLE_REFERENCE.findall(template) if plain or braced]


def _expand_template(host: Host, template: str, base_env: Mapping[str, str]) -> str | None:
    """Substitute the variables and a leading `~` in `template`. Return None if a variable is unset or empty."""
    if not all(base_env.get(name) for name in _list_references(template)):
        return None
    value = _VARIABLE_REFERENCE.sub(lambda match: "$" if match[0] == "$$" else base_env[match[1] or match[2]], template)
    return host.paths.home + value[1:] if template.startswith("~/") else value
