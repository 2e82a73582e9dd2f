"""Resolves a provider's settings and state directory for one context."""

import os
import shutil
from collections.abc import Mapping
from typing import Any, NamedTuple

from allbeads.host import Host
from allbeads.identity import config_path, environment


class Account(NamedTuple):
    """The table `[providers.NAME]`, overridden by `[contexts.CONTEXT.accounts.NAME]`."""

    context: str
    login_directory: str
    """The only directory that the provider's runs in this context share."""
    program: str = ""
    argv: list[str] | None = None
    model: str | None = None
    vendor: str | None = None
    strong: bool | None = None
    read_only_mounts: tuple[str, ...] = ()
    idle_timeout: float | None = None
    retries: int = 2
    base_url: str | None = None
    token_env: str | None = None
    token_command: list[str] | None = None
    token_kind: str = "api-key"

    @property
    def has_token(self) -> bool:
        """Whether a variable or a command is configured to supply a token."""
        return bool(self.token_env or self.token_command)


def list_provider_names(host: Host, kind: str, *, include_default: bool = True) -> list[str]:
    """Return the lower-case names of the configured providers of `kind`.

    `include_default` adds the provider that is named after `kind`, which needs no table that sets `kind`.
    """
    tables = _lowercase_keys(host.settings.values["providers"])
    if not include_default:
        return [name for name, table in tables.items() if table["kind"] == kind]
    names = dict.fromkeys([kind, *tables])
    return [name for name in names if (tables.get(name, {}).get("kind") or name) == kind]


def get_provider_directory(host: Host, context: str, provider_name: str) -> str:
    """Return the directory that holds a provider's login and limit for `context`."""
    # "@" is not valid in a context's name, so it can stand for repositories outside any context.
    return os.path.join(host.paths.state, "providers", context.lower() or "@", provider_name.lower())


def read_account(host: Host, context: str, name: str, kind: str) -> Account:
    """Return the account of the provider `name` in `context`. The program defaults to `kind`."""
    provider_table = _lowercase_keys(host.settings.values["providers"]).get(name, {})
    account_table = _lowercase_keys(get_context_settings(host, context).get("accounts", {})).get(name, {})
    fields = {
        key: value for table in (provider_table, account_table) for key, value in table.items() if value is not None
    }
    fields.pop("kind", None)
    program = fields.get("program") or fields.get("argv", [kind])[0]
    fields["program"] = config_path(host, program) if "/" in program else program
    fields["read_only_mounts"] = tuple(config_path(host, mount) for mount in fields.get("read_only_mounts", ()))
    return Account(context, os.path.join(get_provider_directory(host, context, name), "login"), **fields)


def get_context_settings(host: Host, context: str) -> Mapping[str, Any]:
    """Return the table `[contexts.CONTEXT]`, which is empty for an unknown context."""
    contexts = host.settings.contexts
    return contexts[context].settings if context in contexts else {}


def is_provider_allowed(host: Host, context: str, provider_name: str) -> bool:
    """Return whether the provider may see the code of `context`. A context without `providers` allows all."""
    allowed_names = get_context_settings(host, context).get("providers")
    return allowed_names is None or provider_name.lower() in map(str.lower, allowed_names)


def find_program(host: Host, account: Account) -> str | None:
    """Return the path of the account's program, or None if it is not an installed executable."""
    directories = environment(host, account.context).get("PATH", os.defpath).split(os.pathsep)
    # A relative entry would resolve inside the worktree, whose files must never be run in place of the agent.
    return shutil.which(account.program, path=os.pathsep.join(filter(os.path.isabs, directories)))


def _lowercase_keys[T](tables: Mapping[str, T]) -> dict[str, T]:
    return {name.lower(): table for name, table in tables.items()}
