"""What the tables of a suite file share: strict validation, and no secret written out."""

import json
import re
from collections.abc import Iterator
from typing import Annotated, Any
from urllib.parse import urlsplit

from pydantic import AfterValidator, BaseModel, ConfigDict, Field

from memtrial_agents.core.secrets import SECRET_NAME, is_reference, url_holds_a_secret

# Narrower than SECRET_NAME, since in a body or an argument a plain "key" or "token" is usually data.
_CREDENTIAL = re.compile(r"(?i)(?:(?:api|access|auth|secret)[-_]?(?:key|token)|password|secret|authorization)$")


class Settings(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, defer_build=True, allow_inf_nan=False)

    def __setstate__(self, state: dict[Any, Any]) -> None:
        """A pickle from an earlier release lacks the newer settings."""
        fields = type(self).model_fields
        defaults = {name: field.default for name, field in fields.items() if not field.is_required()}
        missing = {name: default for name, default in defaults.items() if name not in state["__dict__"]}
        super().__setstate__(state | {"__dict__": state["__dict__"] | missing})


def newer(default: Any, **constraints: Any) -> Any:
    """A setting that 0.1.0 did not have. It is hashed and stored only when it is set, so that old ids hold."""
    return Field(default, exclude_if=lambda value: value == default, **constraints)


def _reference(value: str) -> str:
    if not is_reference(value):
        raise ValueError('write "env:NAME" or "ssm:/path" here, never the secret itself')
    return value


def _no_literal_secrets(values: dict[str, str]) -> dict[str, str]:
    for name, value in values.items():
        if SECRET_NAME.search(name):
            _require_reference(name, value)
    return values


def _require_reference(name: str, value: str) -> None:
    if not is_reference(value.rpartition(" ")[2]):
        raise ValueError(f'{name} looks like a secret: write "env:NAME" or "ssm:/path", or "Bearer env:NAME"')


def _web_address(url: str) -> str:
    if is_reference(url):
        return url
    parts = urlsplit(url)
    if parts.scheme not in ("http", "https") or not parts.hostname or parts.port == 0:
        raise ValueError("write an address that starts with http:// or https://")
    if url_holds_a_secret(parts):
        raise ValueError('the address holds a secret: send it in a header, or write the whole address as "env:NAME"')
    return url


def _target(target: str) -> str:
    if not re.fullmatch(r".+:[^\W\d][\w.]*", target):
        raise ValueError('write "path/to/file.py:function" or "package.module:function"')
    return target


def _json_table(table: dict[str, Any]) -> dict[str, Any]:
    try:
        json.dumps(table, allow_nan=False)
    except (TypeError, ValueError):
        raise ValueError("JSON has no dates, nan or inf: put such a value in quotes") from None
    no_literal_credentials(table)
    return table


def no_literal_credentials(table: dict[str, Any]) -> None:
    for name, text in strings_in(table):
        if _CREDENTIAL.search(name) and "{{" not in text:
            _require_reference(name, text)


def no_literal_secrets_in(table: dict[str, Any]) -> None:
    """For a client's settings, where even a plain "token" or "key" is a secret."""
    for name, text in strings_in(table):
        _no_literal_secrets({name: text})


def strings_in(value: Any, name: str = "") -> Iterator[tuple[str, str]]:
    """Each string, with the name that it stands under."""
    if isinstance(value, str):
        yield name, value
    elif isinstance(value, dict | list | tuple):
        for key, child in value.items() if isinstance(value, dict) else ((name, child) for child in value):
            yield from strings_in(child, key)


def _arguments(words: list[str]) -> list[str]:
    for word, following in zip(words, [*words[1:], ""], strict=True):
        flag, _, value = word.partition("=")
        if flag.startswith("-") and _CREDENTIAL.search(flag) and (value or following)[:1] not in ("", "-"):
            raise ValueError(f'{flag} looks like a secret: have the program read it from env = {{ NAME = "env:NAME" }}')
    return words


JsonTable = Annotated[dict[str, Any], AfterValidator(_json_table)]
SecretReference = Annotated[str, AfterValidator(_reference)]
ValuesOrReferences = Annotated[dict[str, str], AfterValidator(_no_literal_secrets)]
WebAddress = Annotated[str, AfterValidator(_web_address)]
CommandLine = Annotated[list[str], AfterValidator(_arguments)]
Target = Annotated[str, AfterValidator(_target)]


class Price(Settings):
    """US dollars for a million tokens."""

    input: float = Field(ge=0)
    """For the tokens that are sent."""
    output: float = Field(ge=0)
    """For the tokens that come back, reasoning included."""
    cached: float | None = Field(None, ge=0)
    """For input tokens that the provider had cached. The default is `input`."""
    cache_write: float | None = Field(None, ge=0)
    """For input tokens that the provider wrote to its cache. The default is `input`."""
