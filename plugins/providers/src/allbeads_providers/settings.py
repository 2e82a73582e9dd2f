"""The config's `[providers.NAME]` tables, and each context's `[contexts.NAME.accounts.PROVIDER]`."""

from importlib.metadata import entry_points
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, Field, RootModel, model_validator

from allbeads.config.schema import Named, Public, SecretTable
from allbeads.credentials import checked_url
from allbeads.errors import ConfigError, suggest_spelling
from allbeads.hooks import GROUPS, hookimpl
from allbeads.protocols.settings import Section, Table


def _normalize_url(url: str) -> str:
    try:
        return checked_url(url.strip()).rstrip("/")
    except ConfigError as error:
        raise ValueError(f"{error.message} {error.hint}".rstrip(".")) from None


def _reject_misspelled_kind(kind: str) -> str:
    """Other unknown kinds are reported when providers are loaded, so a missing plugin stops no unrelated command."""
    installed_kinds = entry_points(group=GROUPS["ab_providers"]).names
    if kind not in installed_kinds and (suggestion := suggest_spelling(kind, installed_kinds)):
        raise ValueError(f"no installed plugin provides the kind `{kind}`. {suggestion} Correct it, or install one")
    return kind


_NonEmptyText = Annotated[Public, Field(min_length=1)]


class ProviderTable(Table):
    """One `[providers.NAME]` table, which applies to every context."""

    kind: Annotated[_NonEmptyText, AfterValidator(_reject_misspelled_kind)] | None = None
    program: _NonEmptyText | None = None
    argv: list[Public] | None = Field(default=None, min_length=1)
    model: _NonEmptyText | None = None
    vendor: _NonEmptyText | None = None
    strong: bool | None = None
    read_only_mounts: list[_NonEmptyText] = Field(default_factory=list)
    idle_timeout: float | None = Field(default=None, gt=0)
    retries: int | None = Field(default=None, ge=0, le=10)

    @model_validator(mode="after")
    def _check_program_and_argv(self) -> Self:
        if self.kind == "command" and (self.program or not self.argv):
            raise ValueError('the kind `command` needs `argv`, such as ["/opt/mybot/run"], and takes no `program`')
        if self.kind != "command" and self.argv:
            raise ValueError('`argv` needs kind = "command"; for any other kind, set `program` instead')
        return self


class ProvidersTable(RootModel[Named[ProviderTable]]):
    """The `[providers]` table."""

    root: Named[ProviderTable] = Field(default_factory=dict)


class AccountTable(SecretTable):
    """One `[contexts.NAME.accounts.PROVIDER]` table."""

    program: _NonEmptyText | None = None
    model: _NonEmptyText | None = None
    base_url: Annotated[Public, AfterValidator(_normalize_url)] | None = None
    token_kind: Literal["api-key", "subscription"] = "api-key"


class AccountsTable(RootModel[Named[AccountTable]]):
    """The `[contexts.NAME.accounts]` table."""

    root: Named[AccountTable] = Field(default_factory=dict)


@hookimpl
def ab_settings() -> list[Section]:
    """Register the `providers` and `accounts` sections."""
    return [Section("providers", ProvidersTable), Section("accounts", AccountsTable, per_context=True)]
