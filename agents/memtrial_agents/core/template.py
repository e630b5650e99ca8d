"""Body templates. They are filled as data, not as text, so a case's quotes and braces cannot change the request."""

import json
import re
from collections.abc import Callable, Mapping
from typing import Any

from memtrial_agents.core.secrets import is_reference, resolve_secret
from memtrial_agents.protocol import Refused
from memtrial_memory.internal import not_one_of

_PLACEHOLDER = re.compile(r"\{\{\s*([^{}]+?)\s*\}\}")


def placeholders(template: Any) -> set[str]:
    if isinstance(template, str):
        return set(_PLACEHOLDER.findall(template))
    children = template.values() if isinstance(template, dict) else template if isinstance(template, list) else ()
    return {name for child in children for name in placeholders(child)}


def map_strings(template: Any, change: Callable[[str], Any]) -> Any:
    if isinstance(template, dict):
        return {key: map_strings(child, change) for key, child in template.items()}
    if type(template) in (list, tuple):
        return type(template)(map_strings(child, change) for child in template)
    return change(template) if isinstance(template, str) else template


def with_secrets(template: Any, scheme: str = "") -> Any:
    """Resolve each string that is one secret's reference. This comes before filling, so a case cannot name a secret."""
    return map_strings(template, lambda text: resolve_secret(text) if is_reference(text.removeprefix(scheme)) else text)


def fill(template: Any, request: Mapping[str, Any]) -> Any:
    """A string that is one placeholder becomes its value, of any type. Within a longer string it becomes text."""

    def value(name: str) -> Any:
        values = request["case"] if name.startswith("case.") else request
        if (key := name.removeprefix("case.")) not in values:
            raise Refused(f"In the body's {{{{{name}}}}}, {not_one_of(key, values)}")
        return values[key]

    def text(match: re.Match[str]) -> str:
        found = value(match[1])
        return found if isinstance(found, str) else json.dumps(found, ensure_ascii=False)

    def filled(string: str) -> Any:
        whole = _PLACEHOLDER.fullmatch(string)
        return value(whole[1]) if whole else _PLACEHOLDER.sub(text, string)

    return map_strings(template, filled)
