"""Translates the keys of `config.yaml` to this program's settings. Secrets are never copied."""

import os
import re
import unicodedata
from typing import Any, NamedTuple

from pydantic import TypeAdapter, ValidationError

from allbeads.config.schema import AuthTable, ContextTable, Public, VariableName
from allbeads.errors import suggest_spelling
from allbeads.host import Host
from allbeads_federation.api import sanitize_name
from allbeads_setup.yaml_import.reader import YamlFile, YamlMapping

type Tables = dict[str, dict[str, Any]]
"""Config tables by name."""

_SECRET_REASON = "it may be a secret, and secrets are never copied: export it, and name the variable in the config"
_TOKEN_VARIABLES = ("GH_ENTERPRISE_TOKEN", "GITHUB_ENTERPRISE_TOKEN", "GITHUB_TOKEN", "GH_TOKEN")
_VARIABLE_REFERENCE = re.compile(r"\$\{?(\w+)\}?")
_RANDOM_STRING = re.compile(r"(?=[A-Za-z+=]*[0-9])(?=[0-9+=]*[A-Za-z])[A-Za-z0-9+=]{20,}")
_SECRET_NAME = re.compile(r"(?i)(KEY|AUTH|AUTHORIZATION|COOKIE|PWD?)$|TOKEN|SECRET|PASSW")
_UNSUPPORTED_RIG_KEYS = frozendict(
    {
        "remote": "the checkout knows its remote",
        "branch": "AllBeads reads the branch that is checked out",
        "prefix": "the store knows its prefix",
        "persona": "a persona belongs in the Boss's manifest",
    }
)
_UNSUPPORTED_ONBOARDING_KEYS = frozendict(
    {
        "default_agent": "name a context's agents in its `providers`",
        "marketplaces": "your agent's own CLI adds marketplaces",
        "default_skills": "your agent's own CLI installs skills",
    }
)
_TABS = ("kanban", "graph", "mail", "swarm")
_THEMES = ("dark", "light")
_PUBLIC_TEXT = TypeAdapter(Public)
_VARIABLE_NAME = TypeAdapter(VariableName)


class LegacyRig(NamedTuple):
    """A repository in `config.yaml`."""

    key: str
    """Its location in the file."""
    name: str
    path: str
    is_clone: bool = False
    """Whether the Rust implementation cloned it, in which case the user never marked it as trusted."""


class LegacyContext(NamedTuple):
    """A context in `config.yaml`, with its settings translated."""

    key: str
    name: str
    url: str
    rigs: list[LegacyRig]
    tables: Tables

    @property
    def valid_name(self) -> str:
        """The name in ASCII. The repository's name replaces one that is entirely in a non-Latin script."""
        ascii_name = unicodedata.normalize("NFKD", self.name).encode("ascii", "ignore").decode()
        repository = self.url.rpartition("/")[2].removesuffix(".git")
        return sanitize_name(ascii_name if re.search(r"\w", ascii_name) else repository or "context")


class LegacyConfig(NamedTuple):
    """A translated `config.yaml`."""

    path: str
    contexts: list[LegacyContext]
    tables: Tables
    skipped_keys: dict[str, str]
    """The reason why each key is not imported."""


def read_legacy_config(host: Host, path: str) -> LegacyConfig:
    """Read and translate the file at `path`. Raises `ConfigError` if it is malformed."""
    file = YamlFile(path)
    root = file.root
    contexts = [_translate_context(host, file, mapping) for mapping in root.pop_mappings("contexts", "name")]
    mail = root.pop_mapping("agent_mail")
    views = root.pop_mapping("visualization")
    onboarding = root.pop_mapping("onboarding")
    web = root.pop_mapping("web_auth")
    tables: Tables = {
        "postmaster": {"port": mail.pop_integer("port")},
        "tui": {"tab": _pop_choice(views, "default_view", _TABS), "theme": _pop_choice(views, "theme", _THEMES)},
        "init": {"workspace": root.pop_text("workspace_directory")},
    }
    views.discard_key("refresh_interval", "the dashboard shows a change as it happens")
    for key, reason in _UNSUPPORTED_ONBOARDING_KEYS.items():
        onboarding.discard_key(key, reason)
    mail.discard_key("storage", "each context has a mailbox of its own, so that mail never mixes")
    web.discard_key("github_token", "it is a token in plain text, and secrets are never copied")
    for key in list(web.values):
        web.discard_key(key, "AllBeads has no hosted service to sign in to")
    for mapping in file.mappings:
        for key in list(mapping.values):
            mapping.discard_key(
                key, f"it is not a known key. {suggest_spelling(key, mapping.requested_keys)}".strip(". ")
            )
    return LegacyConfig(path, contexts, _drop_empty_values(tables), file.skipped_keys)


def _translate_context(host: Host, file: YamlFile, mapping: YamlMapping) -> LegacyContext:
    name = mapping.pop_text("name")
    if not name:
        raise file.build_error(f": `{mapping.location}` has no `name`", "Give it one.")
    if mapping.pop_text("type").lower() not in ("", "git"):
        mapping.report_skipped("type", "every repository is a git repository")
    url, strategy = _pop_url(mapping, "url"), _pop_auth_strategy(mapping)
    integrations = mapping.pop_mapping("integrations")
    jira, github = integrations.pop_mapping("jira"), integrations.pop_mapping("github")
    env = _translate_env(mapping.pop_mapping("env_vars", normalize_keys=False))
    tables: dict[str, dict[str, Any]] = {
        "auth": _translate_auth(mapping, strategy, url, env),
        "jira": {
            "url": _pop_url(jira, "url"),
            "project": _pop_public_text(jira, "project"),
            "token_env": _pop_token_variable(jira),
            "email": _pop_public_text(jira, "email"),
        },
        "github": {
            "url": _pop_url(github, "url"),
            "token_env": _pop_token_variable(github),
            "owner": _pop_public_text(github, "owner"),
            "repo_pattern": _pop_public_text(github, "repo_pattern"),
        },
    }
    directory = os.path.dirname(file.path)
    rigs = []
    if path := mapping.pop_text("path"):
        rigs.append(LegacyRig(mapping.qualify_key("path"), "", host.paths.expand(path, directory)))
    elif "/" not in name and os.path.isdir(os.path.join(directory, name, ".beads")):
        rigs.append(LegacyRig(mapping.qualify_key("url"), "", os.path.join(directory, name), is_clone=True))
    for rig in mapping.pop_mappings("rigs", "id"):
        rig_name, path = rig.pop_text("id"), rig.pop_text("path")
        if path:
            rigs.append(LegacyRig(rig.location, rig_name, host.paths.expand(path, directory)))
        else:
            rig.report_skipped("id", "the rig has no `path`: clone it, then run `ab rig add`")
        _report_unsupported_rig_keys(rig, name, strategy, tables["jira"]["project"])
    return LegacyContext(mapping.location, name, url, rigs, _drop_empty_values(tables) | ({"env": env} if env else {}))


def _report_unsupported_rig_keys(rig: YamlMapping, context: str, strategy: str, project: str) -> None:
    for key, reason in _UNSUPPORTED_RIG_KEYS.items():
        rig.discard_key(key, reason)
    if rig.pop_text("jira_project") not in ("", project):
        rig.report_skipped("jira_project", "a rig's own JIRA project belongs in the Boss's manifest")
    if _pop_auth_strategy(rig) not in ("", strategy):
        rig.report_skipped("auth_strategy", "a rig signs in as its context does")
    if rig.pop_text("context") not in ("", context):
        rig.report_skipped("context", "a rig belongs to the context that lists it")


def _pop_auth_strategy(mapping: YamlMapping) -> str:
    return mapping.pop_text("auth_strategy").lower().replace("-", "_")


def _translate_auth(mapping: YamlMapping, strategy: str, url: str, env: dict[str, str]) -> dict[str, Any]:
    table = {"strategy": strategy}
    if strategy.endswith("_token"):
        # The Rust implementation sent any token that it found to any host. Here both must be explicit.
        names = [name for name in _TOKEN_VARIABLES if name in env] or [name for name in env if "TOKEN" in name]
        names = [name for name in names if name.startswith(("GH", "GIT"))]
        variable = _VARIABLE_REFERENCE.fullmatch(env[names[0]]) if names else None
        server = re.match(r"(?i)https?://([^/]+)|(?:ssh://)?(?:[^@/]+@)?([^:/]+\.[^:/]+)[:/]", url)
        if not (variable and server):
            cause = "`url` names no host" if variable else "no variable in `env_vars` holds its token"
            mapping.report_skipped("auth_strategy", f"{cause}: run `ab init` again to choose how the context signs in")
            return {}
        table |= {"host": server[1] or server[2], "token_env": variable[1]}
    if strategy and not _is_valid(TypeAdapter(AuthTable), table):
        mapping.report_skipped(
            "auth_strategy", "it is not ssh_agent, gh_enterprise_token or personal_access_token with a host"
        )
        return {}
    return table


def _translate_env(mapping: YamlMapping) -> dict[str, str]:
    env = {}
    for name in list(mapping.values):
        value = mapping.pop_text(name)
        may_be_secret = _SECRET_NAME.search(name) or _RANDOM_STRING.search(value)
        if may_be_secret and not (_VARIABLE_REFERENCE.fullmatch(value) or value.startswith(("~/", "$HOME/"))):
            mapping.report_skipped(name, _SECRET_REASON)
        elif not _is_valid(TypeAdapter(ContextTable), {"env": {name: value}}):
            mapping.report_skipped(
                name, _SECRET_REASON if name.isidentifier() else "it is not a valid name for a variable"
            )
        else:
            env[name] = value
    return env


def _pop_token_variable(mapping: YamlMapping) -> str:
    mapping.discard_key("token", _SECRET_REASON)
    name = mapping.pop_text("token_env")
    if name and (_RANDOM_STRING.search(name) or not _is_valid(_VARIABLE_NAME, name)):
        mapping.report_skipped("token_env", _SECRET_REASON)
        return ""
    return name.strip("${}")


def _pop_url(mapping: YamlMapping, key: str) -> str:
    url = mapping.pop_text(key)
    # In an HTTP URL, even the user name is often a token.
    public_url = re.sub(r"(?i)^(https?://)(?:[^/]*@)?([^?#]*).*", r"\1\2", url, flags=re.S)
    if public_url != url:
        mapping.report_skipped(f"{key} (its sign-in or query)", _SECRET_REASON)
    return _drop_if_secret(mapping, key, public_url)


def _pop_public_text(mapping: YamlMapping, key: str) -> str:
    return _drop_if_secret(mapping, key, mapping.pop_text(key))


def _pop_choice(mapping: YamlMapping, key: str, choices: tuple[str, ...]) -> str:
    name = mapping.pop_text(key).lower()
    if name and name not in choices:
        mapping.report_skipped(key, f"the dashboard has {', '.join(choices)}")
    return name if name in choices else ""


def _drop_if_secret(mapping: YamlMapping, key: str, text: str) -> str:
    if _is_valid(_PUBLIC_TEXT, text):
        return text
    mapping.report_skipped(key, _SECRET_REASON)
    return ""


def _is_valid(adapter: TypeAdapter[Any], value: Any) -> bool:
    try:
        adapter.validate_python(value)
    except ValidationError:
        return False
    return True


def _drop_empty_values(tables: Tables) -> Tables:
    result = {}
    for name, table in tables.items():
        if values := {key: value for key, value in table.items() if value not in (None, "")}:
            result[name] = values
    return result
