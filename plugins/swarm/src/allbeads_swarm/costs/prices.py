"""Converts tokens to dollars, for providers that report only tokens."""

import re
from collections.abc import Mapping
from typing import NamedTuple

from allbeads.host import Host
from allbeads_swarm.costs.database import CostDatabase, TokenCounts


class Price(NamedTuple):
    """Dollars per million tokens. Cached tokens without a price cost as much as other input."""

    input: float
    output: float
    cached: float | None = None
    cache_write: float | None = None


# Standard list prices, from platform.claude.com and developers.openai.com in January 2027.
_DEFAULT_PRICES = frozendict(
    {
        "claude-opus-5-6": Price(4, 20, 0.2, 5),
        "claude-opus-5-5": Price(4, 20, 0.2, 5),
        **{f"claude-opus-{version}": Price(5, 25, 0.5, 6.25) for version in ("5", "4-8", "4-7", "4-6", "4-5")},
        "claude-fable-5-1": Price(10, 50, 0.25, 12.5),
        "claude-fable-5": Price(10, 50, 1, 12.5),
        "gpt-6.3-astra": Price(8, 40, 0.4, 10),
    }
)
_SERVICE_PREFIX_OR_DATE_SUFFIX = r"^.*/|-\d{4}-?\d\d-?\d\d$"


def load_prices(host: Host) -> dict[str, Price]:
    """Return the default and configured prices, by lowercase model or provider name."""
    configured = {name.lower(): Price(**table) for name, table in host.settings.values["prices"].items()}
    return {**_DEFAULT_PRICES, **configured}


def estimate_cost(prices: Mapping[str, Price], provider: str, model: str | None, tokens: TokenCounts) -> float | None:
    """Return the cost of a call in dollars, or None if its price or token counts are unknown.

    The price is looked up by the model's name, then by that name without service and date, then by the provider's.
    """
    model_name = (model or "").lower()
    names = (model_name, re.sub(_SERVICE_PREFIX_OR_DATE_SUFFIX, "", model_name), provider.lower())
    price = next((prices[name] for name in names if name in prices), None)
    if price is None or tokens.input_tokens is None or tokens.output_tokens is None:
        return None
    microdollars = tokens.output_tokens * price.output
    uncached_tokens = tokens.input_tokens
    for count, rate in ((tokens.cached_tokens, price.cached), (tokens.cache_write_tokens, price.cache_write)):
        if count and rate is not None:
            microdollars += count * rate
            uncached_tokens -= count
    return (microdollars + max(0, uncached_tokens) * price.input) / 1e6


def backfill_prices(host: Host, database: CostDatabase) -> None:
    """Apply the current prices to charges that have none. Other charges keep their original price."""
    prices = load_prices(host)
    token_columns = ", ".join(TokenCounts._fields)
    sql = f"SELECT id, provider, model, {token_columns} FROM charges INDEXED BY unpriced WHERE usd IS NULL"
    updates = [
        (usd, charge_id)
        for charge_id, provider, model, *tokens in database.execute_sql(sql)
        if (usd := estimate_cost(prices, provider, model, TokenCounts(*tokens))) is not None
    ]
    if updates:
        with database.begin_transaction():
            for parameters in updates:
                database.execute_sql("UPDATE charges SET usd = ? WHERE id = ? AND usd IS NULL", parameters)
