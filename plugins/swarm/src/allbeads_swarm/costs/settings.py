"""The `[budget]`, `[contexts.NAME.budget]` and `[prices]` tables of the config."""

from typing import Annotated

from pydantic import Field, RootModel, model_validator

from allbeads.hooks import hookimpl
from allbeads.protocols.settings import Section, Table

_Dollars = Annotated[float, Field(ge=0, le=1e9, allow_inf_nan=False)]


class _LimitsTable(Table):
    per_bead: _Dollars | None = None
    per_day: _Dollars | None = None
    per_week: _Dollars | None = None
    per_month: _Dollars | None = None
    total: _Dollars | None = None


class BudgetTable(_LimitsTable):
    """Limits for all contexts together."""

    per_patrol: _Dollars = 50
    runs_per_patrol: int = Field(50, ge=0, le=1_000_000)
    """Only runs of unknown cost are counted."""


class ContextBudgetTable(_LimitsTable):
    """Limits for one context."""

    beads: dict[Annotated[str, Field(pattern=r"^[^/]+/.+$")], _Dollars] = Field(default_factory=dict)
    """Overrides of `per_bead`, by `RIG/ID`."""


class PriceTable(Table):
    """A model's prices in dollars per million tokens."""

    input: _Dollars
    output: _Dollars
    cached: _Dollars | None = None
    cache_write: _Dollars | None = None

    @model_validator(mode="before")
    @classmethod
    def _reject_unquoted_name(cls, value: object) -> object:
        # TOML parses an unquoted key with a dot as a nested table.
        if isinstance(value, dict) and any(isinstance(item, dict) for item in value.values()):
            raise ValueError('a name with a dot needs quotes, as in "gpt-6.3-astra" = { input = 8, output = 40 }')
        return value


class PricesTable(RootModel[dict[str, PriceTable]]):
    """Prices by model or provider name."""

    root: dict[str, PriceTable] = Field(default_factory=dict)


@hookimpl
def ab_settings() -> list[Section]:
    """Register the `budget` and `prices` tables."""
    return [
        Section("budget", BudgetTable),
        Section("budget", ContextBudgetTable, per_context=True),
        Section("prices", PricesTable),
    ]
