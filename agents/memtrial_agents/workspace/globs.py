"""Patterns over whole paths. `*` stays within a folder, `**` crosses folders, and a folder stands for all in it."""

import re
from collections.abc import Callable
from functools import lru_cache

_PART = re.compile(r"\*\*/|/\*\*$|\*\*|\*|\?|.", re.DOTALL)
_WILDCARDS = {"**/": "(?:.*/)?", "/**": "/.*", "**": ".*", "*": "[^/]*", "?": "[^/]"}


@lru_cache(maxsize=1024)
def glob_matcher(*patterns: str) -> Callable[[str], bool]:
    """Brackets are plain characters, as in app/[id]/page.tsx."""
    plain = (pattern.strip().removeprefix("./").strip("/") for pattern in patterns)
    each = ("".join(_WILDCARDS.get(part) or re.escape(part) for part in _PART.findall(text)) for text in plain if text)
    compiled = re.compile(f"(?:{'|'.join(each) or '(?!)'})(?:/.*)?", re.DOTALL)
    return lambda path: bool(compiled.fullmatch(path))
