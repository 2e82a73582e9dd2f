"""The kernel's config tables, and field types for the tables that plugins add through `ab_settings`."""

import re
from collections.abc import Mapping
from typing import Annotated, Literal, Self, TypeVar

from pydantic import AfterValidator, Field, model_validator

from allbeads.model import NAME_PATTERN
from allbeads.protocols.settings import Table

CONFIG_VERSION = 1
_VARIABLE_PATTERN = r"[A-Za-z_][A-Za-z0-9_]*"
_TOKEN_FORMAT = re.compile(
    r"((?<=://)|(?<![\w/.$-]))(gh[pousr]_|github_pat_|glpat-|xox[abpr]-|sk-|ATATT|AKIA)[\w-]{16,}"
)
_URL_PASSWORD = re.compile(r"://[^/@:\s]*:(?!\$\{?\w+\}?@)[^/@\s]+@")
_SECRET_NAME = re.compile(
    r"(^|_)(PAT|PASS|CREDENTIALS?)$|(TOKEN|SECRET|PASSWORD|PASSWD|(API|ACCESS|SECRET)_?KEY)$", re.I
)
_REFERENCE_OR_PATH = re.compile(r"((Bearer|token) )?(\$\w+|\$\{\w+\})|(~|\.|\$HOME|\$\{HOME\})?/.*[/.].*|")


def _validate_names[Value](table: Mapping[str, Value]) -> Mapping[str, Value]:
    names_by_lowercase: dict[str, str] = {}
    for name in table:
        if not re.fullmatch(NAME_PATTERN, name):
            raise ValueError(f"`{name}` is not a valid name: use up to 100 letters, digits, `_`, `.` and `-`")
        if names_by_lowercase.setdefault(name.lower(), name) != name:
            raise ValueError(f"`{name}` and `{names_by_lowercase[name.lower()]}` differ only in letter case")
    return table


def _validate_version(version: int) -> int:
    if version != CONFIG_VERSION:
        raise ValueError(f"this AllBeads reads config version {CONFIG_VERSION}; upgrade it to read version {version}")
    return version


def _reject_secret(text: str) -> str:
    if _TOKEN_FORMAT.search(text) or _URL_PASSWORD.search(text):
        raise ValueError(
            "it holds a token or password; keep that in a variable, and name the variable with `token_env`"
        )
    if "\0" in text:
        raise ValueError("it holds a NUL character")
    return text


def _validate_variable_name(text: str) -> str:
    name = text.removeprefix("$").removeprefix("{").removesuffix("}")
    if not re.fullmatch(_VARIABLE_PATTERN, name) or _TOKEN_FORMAT.search(name) or re.fullmatch("[0-9a-f]{32,}", name):
        raise ValueError("give the name of a variable, such as WORK_TOKEN, and not its value")
    return name


def _validate_env(env: dict[str, str]) -> dict[str, str]:
    for name, text in env.items():
        if not re.fullmatch(_VARIABLE_PATTERN, name) or "\0" in text:
            raise ValueError("a variable's name takes letters, digits and `_`, and its value no NUL character")
        if name in ("HOME", "XDG_CONFIG_HOME", "XDG_CACHE_HOME", "XDG_STATE_HOME", "AB_CONTEXT"):
            raise ValueError(f"{name} can't be set here, as `ab` needs it when the context's own programs call it")
        is_literal_secret = _SECRET_NAME.search(name) and not _REFERENCE_OR_PATH.fullmatch(text)
        if is_literal_secret or _TOKEN_FORMAT.search(text) or _URL_PASSWORD.search(text):
            raise ValueError(f'{name} holds a secret; export it under another name, and write {name} = "$THAT_NAME"')
    return env


def _normalize_host(text: str) -> str:
    host = text.strip().lower().removeprefix("https://").removesuffix("/")
    match = re.fullmatch(r"(?:[a-z0-9_][a-z0-9_.-]*|\[[0-9a-f:]+\])(?::([0-9]{1,5}))?", host)
    if not match or not 0 < int(match[1] or 443) < 65536:
        raise ValueError("give a host's name, such as github.example.com, with a port if it needs one")
    return host


def _validate_socket_path(text: str) -> str:
    if not text.startswith(("/", "~/", "$")):
        raise ValueError("give the socket's full path, or the variable that holds it as $NAME")
    return text


def _reject_windows_path(text: str) -> str:
    # In a TOML basic string, the `\t` of `C:\tools` has already been parsed as a tab.
    if re.match(r"([A-Za-z]:|~|\.\.?)[\\\x08-\x0d]|[A-Za-z]:/|\\\\", text):
        raise ValueError("this is a Windows path; write it with /, as in ~/work/api or under WSL /mnt/c/work/api")
    return text


_Value = TypeVar("_Value")
Named = Annotated[dict[str, _Value], AfterValidator(_validate_names)]
"""`Named[T]` is a table of `T` whose keys are valid names that differ by more than letter case."""
Version = Annotated[int, AfterValidator(_validate_version)]
Public = Annotated[str, AfterValidator(_reject_secret)]
"""A string, such as a URL, that is rejected if it contains a password or a token in a well-known format."""
VariableName = Annotated[str, AfterValidator(_validate_variable_name)]
"""The name of an environment variable. A leading `$` and braces are removed."""
_SingleLine = Annotated[str, Field(pattern=r"^[^\x00-\x1f]+$")]


class SecretTable(Table):
    """The base class of a table that refers to a secret, which `allbeads.credentials.secret` resolves."""

    token_env: VariableName | None = None
    """The environment variable that holds the secret."""
    token_command: list[Public] | None = Field(default=None, min_length=1)
    """The argv of a program that prints the secret."""

    @property
    def names_secret(self) -> bool:
        """Whether `token_env` or `token_command` is set."""
        return bool(self.token_env or self.token_command)

    @model_validator(mode="after")
    def _validate_single_source(self) -> Self:
        if self.token_env and self.token_command:
            raise ValueError("set `token_env` or `token_command`, not both")
        return self


class AuthTable(SecretTable):
    """`[contexts.NAME.auth]`: how git authenticates to remotes."""

    strategy: Literal["ssh_agent", "ssh_key", "gh_enterprise_token", "personal_access_token"]
    host: Annotated[str, AfterValidator(_normalize_host)] | None = None
    username: Annotated[_SingleLine, AfterValidator(_reject_secret)] | None = None
    ssh_key: Annotated[_SingleLine, AfterValidator(_reject_windows_path)] | None = None
    ssh_auth_sock: Annotated[_SingleLine, AfterValidator(_validate_socket_path)] | None = None

    @model_validator(mode="after")
    def _validate_strategy(self) -> Self:
        if self.strategy == "personal_access_token":
            self.host = self.host or "github.com"
        if self.strategy == "ssh_key" and not self.ssh_key:
            raise ValueError("the strategy `ssh_key` needs `ssh_key`, the path of the key")
        if self.strategy.endswith("_token") and not self.names_secret:
            raise ValueError(f"the strategy `{self.strategy}` needs `token_env` or `token_command`")
        if self.names_secret and not self.host:
            raise ValueError("a token needs `host`, the only server that it is sent to")
        return self


class PluginsTable(Table):
    """`[plugins]`."""

    disabled: list[str] = Field(default_factory=list)
    waived: list[str] = Field(default_factory=list)
    """The disabled plugins whose gates and overseers are not required for a run."""


class GitTable(Table):
    """`[contexts.NAME.git]`: the author of commits."""

    name: _SingleLine | None = None
    email: _SingleLine | None = None


class RigTable(Table):
    """`[contexts.NAME.rigs.NAME]`."""

    path: Annotated[str, Field(min_length=1, pattern=r"^[^\x00]*$"), AfterValidator(_reject_windows_path)]
    trusted: bool = True


class ContextTable(Table):
    """`[contexts.NAME]`, without the plugins' sections."""

    boss: Public | None = None
    providers: list[str] | None = None
    env: Annotated[dict[str, str], AfterValidator(_validate_env)] = Field(default_factory=dict)
    auth: AuthTable | None = None
    git: GitTable = Field(default_factory=GitTable)
    rigs: Named[RigTable] = Field(default_factory=dict)
