"""A plugin's tables in the config file."""

from typing import NamedTuple

from pydantic import BaseModel, ConfigDict


class Table(BaseModel):
    """The base class of config tables. It rejects unknown keys, so that a misspelled key is never ignored."""

    model_config = ConfigDict(extra="forbid", hide_input_in_errors=True)


class Section(NamedTuple):
    """A config table that a plugin declares."""

    name: str
    model: type[BaseModel]
    """The table's schema. Validated values are cached on disk, so a field may name a secret but never hold one."""
    per_context: bool = False
    """True for `[contexts.NAME.<name>]`, False for `[<name>]`.

    If the model has required fields, the value of an absent table is None.
    """
