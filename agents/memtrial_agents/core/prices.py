"""What tokens cost. An unknown price stays unknown, and is never taken for zero."""

from functools import lru_cache

from memtrial_agents.core.attempt import Tokens
from memtrial_agents.core.config import Price


def token_cost(tokens: Tokens, price: Price | None, model: str | None, provider: str | None = None) -> float | None:
    """US dollars at `price`, or else at the model's list price."""
    if tokens.total is None:
        return None
    if price:
        return cost_at(price, tokens)
    return _list_price(model, provider, tokens) if model else None


def cost_at(price: Price, tokens: Tokens) -> float:
    cached = min(tokens.cached or 0, tokens.input or 0)
    cached_price = price.input if price.cached is None else price.cached
    written = min(tokens.cache_write or 0, (tokens.input or 0) - cached)
    written_price = price.input if price.cache_write is None else price.cache_write
    plain = (tokens.input or 0) - cached - written
    input_cost = plain * price.input + cached * cached_price + written * written_price
    return (input_cost + (tokens.output or 0) * price.output) / 1e6


@lru_cache(maxsize=4096)
def _list_price(model: str, provider: str | None, tokens: Tokens) -> float | None:
    from genai_prices import Usage, calc_price

    try:
        usage = Usage(
            input_tokens=tokens.input or 0,
            output_tokens=tokens.output or 0,
            cache_read_tokens=tokens.cached or 0,
            cache_write_tokens=tokens.cache_write or 0,
        )
        return float(calc_price(usage, model, provider_id=provider).total_price)
    except (LookupError, ValueError):
        return None
