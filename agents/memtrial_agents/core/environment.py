"""What an agent's settings take from the environment, less the secrets: it is part of the agent's identity."""

import os
import re
from typing import Any

from memtrial_agents.core.config import strings_in
from memtrial_agents.core.secrets import SECRET_NAME, SECRET_SHAPES, is_reference

# Wider than SECRET_NAME, which also decides what a suite may hold and so cannot grow.
_OTHER_SECRET_NAME = re.compile(
    r"(?:(?i:(?:^|[-_])(?:key|token|auth|pat|pass|passphrase|pwd|jwt|bearer|signature))|[a-z](?:Key|Token))"
    r"(?i:[-_]?(?:id|\d+))?$"
)
_AUTH_SCHEME = re.compile(r"(?i)bearer|basic|token|api-?key")
_LOGIN = re.compile(r"(?<=://)[^/\s]*@")
_PARAMETER = re.compile(r"(?<![\w-])([\w-]+)=[^&;\s]*")


def referenced_variables(settings: dict[str, Any]) -> dict[str, str]:
    """The variables that are set and that `settings` name as env:NAME. An ssm:/path is never fetched."""
    names = []
    for setting, text in strings_in(settings):
        scheme, _, reference = text.rpartition(" ")
        is_secret = _AUTH_SCHEME.fullmatch(scheme) or _names_a_secret(setting) or _names_a_secret(reference[4:])
        if is_reference(reference) and reference.startswith("env:") and not is_secret:
            names.append(reference[4:])
    return variables(*names)


def variables(*names: str) -> dict[str, str]:
    values = {name: os.environ.get(name, "").strip() for name in names}
    return {name: kept for name, value in values.items() if (kept := without_secrets(value))}


def without_secrets(value: str) -> str:
    """Without an address's login, a parameter that is named like a secret, or what has the shape of a key."""
    value = _LOGIN.sub("", SECRET_SHAPES.sub("", value))
    return _PARAMETER.sub(lambda found: f"{found[1]}=" if _names_a_secret(found[1]) else found[0], value)


def _names_a_secret(name: str) -> bool:
    return bool(SECRET_NAME.search(name) or _OTHER_SECRET_NAME.search(name))


def unset_variables(settings: dict[str, Any]) -> list[str]:
    """Those that `settings` name as env:NAME, secret or not."""
    names = (text[4:] for _, text in strings_in(settings) if is_reference(text) and text.startswith("env:"))
    return [name for name in names if not os.environ.get(name, "").strip()]
