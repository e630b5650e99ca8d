"""Dotted paths into JSON, such as `payment.refund`, `items[0].sku` or `tool_calls.*.name`."""

import re
from functools import lru_cache
from typing import Any

_STEP = re.compile(r"[^.\[\]]+")
_SEPARATORS = re.compile(r"[\s_-]+")


@lru_cache(maxsize=256)
def steps(path: str) -> tuple[str, ...]:
    return tuple(_STEP.findall(path.removeprefix("$")))


def follow(document: Any, path: str) -> list[Any]:
    """Every value that the path reaches.

    Keys match regardless of case and spacing. In a list, a step is an index, `*` for all, or an item's `name`.
    """
    found = [document]
    for step in steps(path):
        found = [child for parent in found for child in _children(parent, step)]
    return found


def _children(parent: Any, step: str) -> list[Any]:
    if isinstance(parent, dict):
        wanted = _plain(step)
        return [value for key, value in parent.items() if step == "*" or _plain(key) == wanted]
    if not isinstance(parent, list):
        return []
    if re.fullmatch(r"-?[0-9]{1,9}", step):
        return [parent[int(step)]] if -len(parent) <= int(step) < len(parent) else []
    return [item for item in parent if step == "*" or (isinstance(item, dict) and item.get("name") == step)]


@lru_cache(maxsize=1024)
def _plain(key: str) -> str:
    return _SEPARATORS.sub("_", key.strip()).casefold()
