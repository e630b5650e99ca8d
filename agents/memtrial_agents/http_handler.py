"""A handler for a provider that takes JSON by POST and follows the Idempotency-Key header convention."""

import json
import re
from collections.abc import Callable, Mapping
from typing import Any
from urllib.parse import quote, urlsplit

from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator

from memtrial_agents.core.http import Endpoint, Response
from memtrial_agents.core.json_paths import follow
from memtrial_agents.core.secrets import (
    SECRET_NAME,
    is_reference,
    redactor,
    resolve_secret,
    resolve_secrets,
    url_holds_a_secret,
)
from memtrial_agents.protocol import Crash, Refused, Unavailable
from memtrial_memory import Action, InputError
from memtrial_memory.effects import Declined, KeyReused, Prepared, TryAgain
from memtrial_memory.internal import as_result, excerpt

_PLACEHOLDER = re.compile(r"\{(\w+)\}")
_LENGTH = re.compile(r"len\((.+)\)")
_IN_PROGRESS = (409, 425)


class HttpHandler:
    """Posts an action's arguments, or what `body` makes of them.

    `amounts` gives each unit's path in the body, such as "payment.cents", or "len(to)" for a list. `{name}` in the
    URL's path or query is an argument. A secret is written `env:NAME` or `ssm:/path`, as a header or as the whole URL.
    """

    def __init__(
        self,
        url: str,
        *,
        headers: Mapping[str, str] | None = None,
        amounts: Mapping[str, str] | None = None,
        body: Callable[[Any], Any] | None = None,
        key_header: str = "Idempotency-Key",
    ) -> None:
        headers = headers or {}
        self._url = url
        self._references = {name: value for name, value in headers.items() if is_reference(value.rpartition(" ")[2])}
        self._plain = {name: value for name, value in headers.items() if name not in self._references}
        self._amounts = dict(amounts or {})
        self._body = body
        self._key_header = key_header
        if key_header.lower() in map(str.lower, headers):
            raise InputError(f"The header {key_header} comes from the receipt. Leave it out of headers.")
        _refuse_written_secrets(url, self._plain)
        self._secrets: tuple[str, dict[str, str]] | None = None
        address, secret_headers = self._resolved()
        Endpoint(address, {**self._plain, **secret_headers, key_header: ""})  # checks them, and connects to nothing

    def prepare(self, action: Action) -> Prepared:
        body = self._body(action.arguments) if self._body else action.arguments
        url = _PLACEHOLDER.sub(lambda match: _url_part(action.arguments, match[1]), self._url)
        amounts = {unit: _amount(body, path) for unit, path in self._amounts.items()}
        return Prepared({"url": url, "headers": self._plain, "body": body}, amounts)

    async def send(self, request: Any, key: str) -> object:
        url = request["url"]
        if _origin(url) != _origin(self._url):  # neither the key nor the secrets mean anything elsewhere
            raise KeyReused("The receipt is for another provider than the one that this handler now has.")
        address, secret_headers = self._resolved()
        headers = {**request["headers"], **secret_headers, self._key_header: key}
        trace: dict[str, str] = {}
        TraceContextTextMapPropagator().inject(trace)
        endpoint, redact = Endpoint(address if is_reference(url) else url, headers, has_quota=False), redactor()
        try:
            response = await endpoint.post(request["body"], trace.get("traceparent", ""))
        except Unavailable as error:
            raise TryAgain(redact(str(error)), retry_after=error.retry_after) from None
        except Refused as error:  # the set-up is wrong, not the action, which must not be lost for it
            self._secrets = None
            raise TryAgain(redact(re.sub(r"^Check the address and.*?\. ", "", str(error)))) from None
        except Crash:
            return "(a success, with an answer too long to keep)"
        finally:
            await endpoint.close()
        return _result(response, redact)

    def _resolved(self) -> tuple[str, dict[str, str]]:
        """Read again after a refusal, since a key may have been rotated."""
        secrets = self._secrets = self._secrets or (resolve_secret(self._url), resolve_secrets(self._references))
        return secrets


def _result(response: Response, redact: Callable[[str], str]) -> object:
    status, summary = response.status, redact(response.summary)
    if status in _IN_PROGRESS:
        raise TryAgain(summary)
    if status == 422 or (status == 400 and "idempoten" in response.text.lower()):
        raise KeyReused(summary)
    if status >= 400:
        raise Declined(summary)
    try:
        return as_result(json.loads(response.text), redact)
    except (ValueError, RecursionError):
        return redact(response.text)


def _amount(body: Any, path: str) -> int:
    counted = _LENGTH.fullmatch(path)
    found = follow(body, counted[1] if counted else path)
    amounts: list[Any] = [len(value) if isinstance(value, list) else None for value in found] if counted else found
    if not amounts or any(type(amount) is not int or amount < 0 for amount in amounts):
        wanted = "a list" if counted else "a whole number of 0 or more"
        shown = excerpt(json.dumps(found, ensure_ascii=False)[1:-1]) or "nothing"
        raise Declined(f'The amount "{path}" needs {wanted}, and the request has {shown} there.')
    return int(sum(amounts))


def _url_part(arguments: Any, name: str) -> str:
    value = arguments.get(name) if isinstance(arguments, dict) else None
    if type(value) not in (str, int) or value in ("", ".", ".."):
        raise Declined(f'The URL needs the argument "{name}", as a name or a whole number.')
    return quote(str(value), safe="")


def _origin(url: str) -> object:
    return url if is_reference(url) else urlsplit(url)[:2]


def _refuse_written_secrets(url: str, headers: Mapping[str, str]) -> None:
    try:
        parts = urlsplit(url)
    except ValueError:
        raise InputError("The address is malformed. Write it as https://host/path.") from None
    if not is_reference(url):
        if url_holds_a_secret(parts):
            raise InputError("The URL holds a secret, which would reach every receipt. Give all of it as env:NAME.")
        if "{" in parts.netloc:
            raise InputError("An action's arguments cannot choose the host. Use {name} only in the path or the query.")
    for name in filter(SECRET_NAME.search, headers):
        raise InputError(
            f'The header "{excerpt(name)}" would reach every receipt. Write its secret as env:NAME or ssm:/path, '
            'as in "Bearer env:PAYMENTS_KEY".'
        )
