"""Validates the config with pydantic-settings, against the tables of the kernel and of every plugin."""

import tomllib
from collections.abc import Iterator, Mapping, Sequence
from copy import deepcopy
from typing import Annotated, Any, NamedTuple, get_args, get_origin

from pydantic import BaseModel, Field, RootModel, ValidationError, create_model
from pydantic_core import ErrorDetails
from pydantic_settings import BaseSettings, EnvSettingsSource, PydanticBaseSettingsSource, SettingsConfigDict

from allbeads.config.schema import CONFIG_VERSION, ContextTable, Named, PluginsTable, Version
from allbeads.errors import ConfigError, suggest_spelling
from allbeads.hooks import GROUPS, Hooks
from allbeads.protocols.settings import Section
from allbeads.syntax_hints import find_syntax_hint
lazy from allbeads.host import Host


class ConfigProblem(NamedTuple):
    """A validation error, and the key path at which it occurred."""

    keys: tuple[str | int, ...]
    error: ConfigError


def parse_config(host: Host, text: str) -> dict[str, Any]:
    """Parse the TOML `text` without validating it. Raise ConfigError for a syntax error."""
    try:
        return tomllib.loads(text)
    except (ValueError, RecursionError) as error:
        hint = find_syntax_hint(text, error) or "Correct that line. Text needs quotes."
        raise ConfigError(f"{host.paths.config} is not valid TOML: {error}.", hint) from None


def validate_config(host: Host, text: str) -> tuple[dict[str, Any], list[str]]:
    """Return the validated values, and the names of the tables that no installed plugin declares.

    Raises:
        ConfigError: The first validation error. It does not name a context that `host` cannot see.
    """
    model = build_settings_model(host)
    values, unknown_tables, problems = _validate_document(model, parse_config(host, text))
    if problems:
        problems = [details for details in problems if _is_visible(host, details["loc"])]
        if not problems:
            raise ConfigError(f"{host.paths.config} has an error in another context.", "Run `ab doctor`.")
        raise _build_config_error(host, model, problems[0])
    disabled_names = {entry.name for entry in host.plugins.list_disabled_entries(GROUPS["ab_settings"])}
    unknown_tables = [table for table in unknown_tables if table[-1] not in disabled_names]
    tables_by_kind: dict[tuple[int, str], list[str]] = {}
    for table in unknown_tables:
        if _is_visible(host, table):
            tables_by_kind.setdefault((len(table), table[-1]), []).append(".".join(table))
    for first, *others in tables_by_kind.values():
        suffix = f", nor {len(others)} more like it" if others else ""
        host.screen.warn(f"{host.paths.config}: no installed plugin reads [{first}]{suffix}.")
    return values, [".".join(table) for table in unknown_tables]


def find_config_problems(host: Host, model: type[BaseModel], document: Mapping[str, Any]) -> list[ConfigProblem]:
    """Return every validation error in `document`, in all contexts."""
    errors = _validate_document(model, deepcopy(dict(document)))[2]
    return [ConfigProblem(details["loc"], _build_config_error(host, model, details)) for details in errors]


def validate_draft_config(host: Host, document: Mapping[str, Any]) -> dict[str, Any]:
    """Return the validated values of an incomplete config, omitting the tables that are still invalid."""
    model, trimmed = build_settings_model(host), deepcopy(dict(document))
    for problem in _validate_document(model, trimmed)[2]:
        first, *rest = problem["loc"]
        if first == "contexts" and len(rest) > 1:
            trimmed["contexts"][rest[0]].pop(rest[1], None)
        else:
            trimmed.pop(str(first), None)
    return _validate_document(model, trimmed)[0]


def _validate_document(
    model: type[BaseModel], document: dict[str, Any]
) -> tuple[dict[str, Any], list[tuple[str, ...]], list[ErrorDetails]]:
    """Return the values, the unknown tables and the errors. The unknown tables are removed from `document`."""
    unknown_tables = list(_remove_unknown_tables(document, model, ()))
    # pydantic-settings would interpret these keys as its own constructor options.
    if reserved := [key for key in document if key.startswith("_")]:
        errors = [ErrorDetails(type="extra_forbidden", loc=(key,), msg="", input=None) for key in reserved]
        return {}, unknown_tables, errors
    try:
        return model(**document).model_dump(mode="json"), unknown_tables, []
    except ValidationError as error:
        # A misspelled key also causes a "missing" error, so report the misspelling first.
        return {}, unknown_tables, sorted(error.errors(), key=lambda details: details["type"] != "extra_forbidden")


def build_settings_model(host: Host) -> type[BaseSettings]:
    """Return the model of the whole config, including the sections of the enabled plugins."""
    variables = {name.lower(): value for name, value in host.setting_overrides.items()}

    class BaseConfig(BaseSettings):
        model_config = SettingsConfigDict(
            env_prefix="ab_", env_nested_delimiter="__", case_sensitive=True, hide_input_in_errors=True
        )
        version: Version = CONFIG_VERSION
        plugins: PluginsTable = Field(default_factory=PluginsTable)

        @classmethod
        def settings_customise_sources(
            cls, settings_cls: type[BaseSettings], init_settings: PydanticBaseSettingsSource, *_: Any, **__: Any
        ) -> tuple[PydanticBaseSettingsSource, ...]:
            environment = EnvSettingsSource(settings_cls)
            environment.env_vars = variables  # the host's environment instead of the process's
            return environment, init_settings

    sections = host.plugins.collect(Hooks.ab_settings)
    context = create_model("Context", __base__=ContextTable, **_build_fields(sections, per_context=True))
    contexts: Any = (Named[context], Field(default_factory=dict))  # type: ignore[valid-type]
    return create_model("Config", __base__=BaseConfig, contexts=contexts, **_build_fields(sections, per_context=False))


def _build_fields(sections: list[Section], per_context: bool) -> dict[str, Any]:
    def build_field(model: type[BaseModel]) -> tuple[Any, Any]:
        if any(info.is_required() for info in model.model_fields.values()):
            return model | None, None
        return model, Field(default_factory=model)

    return {section.name: build_field(section.model) for section in sections if section.per_context == per_context}


def get_field_type(model: type[BaseModel], location: Sequence[str | int]) -> Any:
    """Return the type of the value at `location` without `Annotated` and `| None`, or None for an unknown key."""
    annotation: Any = model
    for key in location:
        if get_origin(annotation) in (dict, list):
            annotation = get_args(annotation)[-1]
        elif key in getattr(annotation, "model_fields", {}):
            annotation = annotation.model_fields[key].annotation
        else:
            return None
        while get_origin(annotation) is Annotated or _is_optional(annotation):
            annotation = next(argument for argument in get_args(annotation) if argument is not type(None))
        if isinstance(annotation, type) and issubclass(annotation, RootModel):  # a table with user-defined keys
            annotation = annotation.model_fields["root"].annotation
    return annotation


def _is_optional(annotation: object) -> bool:
    arguments = get_args(annotation)
    return len(arguments) == 2 and type(None) in arguments


def list_table_keys(model: type[BaseModel], location: Sequence[str | int]) -> list[str]:
    """Return the valid keys of the table at `location`. The list is empty if its keys are user-defined."""
    return list(getattr(get_field_type(model, location), "model_fields", {}))


def _remove_unknown_tables(
    table: dict[str, Any], model: type[BaseModel], location: tuple[str, ...]
) -> Iterator[tuple[str, ...]]:
    """Remove and yield the tables of uninstalled plugins. A probable misspelling is left for validation to reject."""
    valid_keys = list_table_keys(model, location)
    for name, value in list(table.items()):
        if isinstance(value, dict) and name not in valid_keys and not _is_misspelled(name, value, model, location):
            del table[name]
            yield (*location, name)
    contexts = table.get("contexts")
    if not location and isinstance(contexts, dict):
        for name, context in contexts.items():
            if isinstance(context, dict):
                yield from _remove_unknown_tables(context, model, ("contexts", name))


def _is_misspelled(name: str, table: dict[str, Any], model: type[BaseModel], location: tuple[str, ...]) -> bool:
    """Return whether both the name and the keys resemble a known table. By name alone, `gitea` would match `git`."""
    for candidate in list_table_keys(model, location):
        if suggest_spelling(name, [candidate]):
            keys = list_table_keys(model, (*location, candidate))
            if not keys or 2 * sum(bool(suggest_spelling(key, keys)) for key in table) >= len(table):
                return True
    return False


def _is_visible(host: Host, location: Sequence[str | int]) -> bool:
    if host.confined_to is None or location[0] != "contexts":
        return True
    return len(location) > 1 and str(location[1]).lower() == host.confined_to.lower()


def _build_config_error(host: Host, model: type[BaseModel], problem: ErrorDetails) -> ConfigError:
    location = problem["loc"]
    key = ".".join(map(str, location))
    variable = "AB_" + key.upper().replace(".", "__")
    source = f"The variable {variable}" if variable in host.env else host.paths.config
    if problem["type"] == "extra_forbidden":
        valid_keys = list_table_keys(model, location[:-1])
        hint = (
            suggest_spelling(str(location[-1]), valid_keys) or f"Remove it. The keys here are: {', '.join(valid_keys)}."
        )
        return ConfigError(f"{source}: `{key}` is not a setting.", hint)
    if problem["type"] == "missing":
        return ConfigError(f"{source}: `{key}` is missing.", "Add it.")
    if problem["type"] == "model_type":
        keys = ", ".join(list_table_keys(model, location))
        return ConfigError(f"{source}: `{key}` must be a table.", f"Write it as {{ key = value }}, with: {keys}.")
    cause = problem["msg"].removeprefix("Value error, ").replace("Input should", "the value should")
    choices = get_args(get_field_type(model, location)) if problem["type"] == "literal_error" else ()
    hint = suggest_spelling(str(problem["input"]), map(str, choices)) if choices else ""
    return ConfigError(f"{source}: `{key}`: {cause}.", hint or "Correct the value.")
