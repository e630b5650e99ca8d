"""Secrets are written as `env:NAME` or `ssm:/path`, and are blanked out of whatever an agent says."""

import json
import os
import re
from collections.abc import Callable, Mapping
from urllib.parse import SplitResult, parse_qsl, quote, unquote

from memtrial_memory import InputError

SECRET_NAME = re.compile(
    r"(?i)authorization|cookie|password|passwd|secret|credential|(?:^|[-_]|api|access)(?:key|token|sig)$"
)
SECRET_SHAPES = re.compile(
    r"\b(?:sk-|[sr]k_live_|gh[pousr]_|github_pat_|xox[abprs]-|memtrial_(?:token|session)_)[\w-]{16,}|\b(?:AKIA|ASIA)[A-Z0-9]{16}\b"
    r"|-----BEGIN [A-Z ]{0,20}PRIVATE KEY-----.*?(?:-----END [A-Z ]{0,20}PRIVATE KEY-----|\Z)",
    re.DOTALL,
)
REDACTED = "[secret]"
_REFERENCE = re.compile(r"env:[A-Za-z_]\w*|ssm:\S+")
_URL_PASSWORD = re.compile(r"://[^/:@\s]*:([^@\s]+)@")
_PROXY_LOGIN = re.compile(r"(?:\w+://)?([^:]*:(.+))@")
# Blanking a shorter value, such as a local server's "ollama", would damage ordinary words.
_SHORTEST_SECRET = 8

_resolved: set[str] = set()


def is_reference(value: str) -> bool:
    return bool(_REFERENCE.fullmatch(value))


def holds_a_login(value: str) -> bool:
    """Whether it is an address or a connection string with a password or a key in it."""
    pairs = [part.partition("=") for part in re.split(r"[?&;\s]+", value.strip("; "))]
    is_connection = len(pairs) > 1 and all(equals for _, equals, _ in pairs[1:])
    has_secret = is_connection and any(secret and SECRET_NAME.search(name) for name, _, secret in pairs)
    return has_secret or bool(_URL_PASSWORD.search(value))


def url_holds_a_secret(parts: SplitResult) -> bool:
    return "@" in parts.netloc or any(SECRET_NAME.search(name) for name, _ in parse_qsl(parts.query))


def resolve_secret(value: str) -> str:
    """The secret that a reference names, also after a scheme ("Bearer env:NAME"). Other text is returned as it is."""
    scheme, space, reference = value.rpartition(" ")
    if not is_reference(reference):
        return value
    source, _, name = reference.partition(":")
    secret = (_from_environment(name) if source == "env" else _from_ssm(name)).strip()
    _resolved.update([secret, *_URL_PASSWORD.findall(secret)])
    return scheme + space + secret


def resolve_secrets(values: Mapping[str, str]) -> dict[str, str]:
    return {name: resolve_secret(value) for name, value in values.items()}


def redactor() -> Callable[[str], str]:
    """A function that blanks the secrets resolved so far, and the environment's keys, tokens and passwords."""
    secrets = set(_resolved)
    for name, value in os.environ.items():
        secrets.update([value.strip()] if SECRET_NAME.search(name) else _URL_PASSWORD.findall(value))
        if name.lower().endswith("_proxy") and (login := _PROXY_LOGIN.match(value.strip())):
            secrets.update([login[2], unquote(login[2])])
            secrets.update([login[1]] if len(login[2]) < _SHORTEST_SECRET else [])
    spellings = {spelling for secret in secrets if len(secret) >= _SHORTEST_SECRET for spelling in _spellings(secret)}
    longest_first = sorted(spellings, key=len, reverse=True)

    def redact(text: str) -> str:
        for spelling in longest_first:
            text = text.replace(spelling, REDACTED)
        return text

    return redact


def _spellings(secret: str) -> tuple[str, ...]:
    """As it is, and as it looks in JSON, in a repr, in a URL and on one line."""
    in_url = quote(secret, safe="", errors="replace")
    in_json = [json.dumps(secret, ensure_ascii=escaped)[1:-1] for escaped in (True, False)]
    in_json.append(in_json[0].replace("/", "\\/"))  # as PHP writes it
    return secret, *in_json, repr(secret)[1:-1], in_url, " ".join(secret.split())


def _from_environment(name: str) -> str:
    if not os.environ.get(name, "").strip():
        raise InputError(f"The environment variable {name} is not set, and env:{name} needs it.")
    return os.environ[name]


def _from_ssm(name: str) -> str:
    import boto3
    from botocore.config import Config
    from botocore.exceptions import BotoCoreError, ClientError

    try:
        session = boto3.Session(region_name=os.environ.get("AWS_REGION") or None)
        client = session.client("ssm", config=Config(connect_timeout=5, read_timeout=15))
        parameter = client.get_parameter(Name=name, WithDecryption=True)
    except (BotoCoreError, ClientError, ValueError) as error:
        raise InputError(
            f"Cannot read ssm:{name} ({error}). Check the name, AWS_REGION, and that the credentials "
            "allow ssm:GetParameter."
        ) from None
    return str(parameter["Parameter"]["Value"])
