"""Body templates. They are filled as data, not as text, so a case's quotes and braces cannot change the request."""

import json
import re
from collections.abc import Mapping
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


def with_secrets(template: Any) -> Any:
    """Resolve each string that is one secret's reference. This comes before filling, so a case cannot name a secret."""
    if isinstance(template, dict):
        return {key: with_secrets(child) for key, child in template.items()}
    if isinstance(template, list):
        return [with_secrets(child) for child in template]
    return resolve_secret(template) if isinstance(template, str) and is_reference(template) else template


def fill(template: Any, request: Mapping[str, Any]) -> Any:
    """A string that is one placeholder becomes its value, of any type. Within a longer string it becomes text."""
    if isinstance(template, dict):
        return {key: fill(child, request) for key, child in template.items()}
    if isinstance(template, list):
        return [fill(child, request) for child in template]
    if not isinstance(template, str):
        return template

    def value(name: str) -> Any:
        values = request["case"] if name.startswith("case.") else request
        if (key := name.removeprefix("case.")) not in values:
            raise Refused(f"In the body's {{{{{name}}}}}, {not_one_of(key, values)}")
        return values[key]

    def text(match: re.Match[str]) -> str:
        found = value(match[1])
        return found if isinstance(found, str) else json.dumps(found, ensure_ascii=False)

    whole = _PLACEHOLDER.fullmatch(template)
    return value(whole[1]) if whole else _PLACEHOLDER.sub(text, template)
