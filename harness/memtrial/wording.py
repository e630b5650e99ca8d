"""Numbers, lists and addresses as a reader expects them."""

import math
from collections.abc import Sequence
from urllib.parse import urlsplit, urlunsplit


def plural(count: int, noun: str, nouns: str | None = None) -> str:
    return f"{count:,} {noun if count == 1 else nouns or noun + 's'}"


def listed(names: Sequence[str], most: int = 5) -> str:
    """Such as "a, b and c", or "a, b and 4 more"."""
    shown = [*names[:most], f"{len(names) - most:,} more"] if len(names) > most else names
    return " and ".join(filter(None, (", ".join(shown[:-1]), *shown[-1:])))


def dollars(amount: float | None) -> str:
    if amount is None:
        return "unknown"
    if amount >= 0.1 or not amount:
        return f"${amount:,.2f}"
    return f"${amount:.{min(1 - math.floor(math.log10(amount)), 12)}f}"


def about_dollars(amount: float | None) -> str:
    """It follows "at" in an estimate."""
    return "an unknown cost" if amount is None else f"about {dollars(amount)}"


def whole(count: float | None) -> str:
    return "unknown" if count is None else f"{count:,.0f}"


def duration(seconds: float | None) -> str:
    if seconds is None:
        return "unknown"
    if seconds < 1:
        return f"{seconds * 1000:.0f} ms" if seconds >= 0.001 else "<1 ms"
    if seconds < 120:
        return f"{seconds:.1f} s"
    return f"{seconds / 60:.0f} min" if seconds < 7200 else f"{seconds / 3600:.1f} h"


def public(url: str) -> str:
    """Without a login or a query, and so fit for a report or a message."""
    parts = urlsplit(url)
    return urlunsplit((parts.scheme, parts.netloc.rpartition("@")[2], parts.path, "", ""))
