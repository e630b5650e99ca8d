"""GET requests to a JSON API, with OAuth client credentials, retries and a limit on size."""

import base64
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any
from urllib.parse import quote_plus, urlsplit

import aiohttp

from memtrial.files import limits
from memtrial.files.json_text import parse_json
from memtrial.files.text import Decoder, require_size
from memtrial.wording import public
from memtrial_agents.core import secrets
from memtrial_agents.core.http import is_loopback, proxy_failure, proxy_for, seconds_to_wait
from memtrial_agents.core.retries import retrying
from memtrial_agents.protocol import Refused, Unavailable
from memtrial_memory import InputError, MemtrialError
from memtrial_memory.internal import excerpt

_ATTEMPTS = 5
_FIRST_WAIT, _LONGEST_WAIT = 0.5, 120
_HEADER = re.compile(r"[\w-]+:[ -~]*", re.ASCII)


@dataclass(frozen=True)
class ClientCredentials:
    token_url: str
    client_id: str
    client_secret: str
    """Written as env:NAME or ssm:/path."""
    scope: str | None = None
    audience: str | None = None


@dataclass(frozen=True)
class Page:
    body: Any
    next_link: str | None
    """From the Link header."""


@dataclass(frozen=True)
class _Reply:
    status: int
    text: str
    next_link: str | None


class TicketApi:
    def __init__(
        self, client: aiohttp.ClientSession, headers: Mapping[str, str], credentials: ClientCredentials | None
    ) -> None:
        for name, value in headers.items():
            if secrets.SECRET_NAME.search(name):
                _require_reference(value.rpartition(" ")[2], f"The header {name}")
        if credentials:
            _require_reference(credentials.client_secret, "The client secret")
        self._client = client
        self._headers = {"Accept": "application/json", **secrets.resolve_secrets(headers)}
        self._credentials = credentials
        self._tokens: list[str] = []
        self.warnings: set[str] = set()

    async def get(self, url: str) -> Page:
        if self._credentials and not self._tokens:
            await self._sign_in(self._credentials)
        reply = await self._send("GET", url, self._headers)
        if reply.status == 401 and self._credentials:  # a token may expire during a long pull
            await self._sign_in(self._credentials)
            reply = await self._send("GET", url, self._headers)
        if reply.status >= 300:
            raise InputError(self._failure(url, reply))
        if reply.text.lstrip().startswith("<"):
            raise InputError(f"{public(url)} answered with a web page, not JSON. Check the address.")
        return Page(parse_json(reply.text or "[]", public(url)), reply.next_link)

    def redactor(self) -> Callable[[str], str]:
        redact = secrets.redactor()
        tokens = [token for token in self._tokens if len(token) >= 8]
        pattern = re.compile("|".join(map(re.escape, tokens)) or "(?!)")
        return lambda text: pattern.sub(secrets.REDACTED, redact(text))

    async def _sign_in(self, credentials: ClientCredentials) -> None:
        client_id, secret = map(secrets.resolve_secret, (credentials.client_id, credentials.client_secret))
        asked = {"grant_type": "client_credentials", "scope": credentials.scope, "audience": credentials.audience}
        form = {name: value for name, value in asked.items() if value}
        url, accept = credentials.token_url, {"Accept": "application/json"}
        basic = base64.b64encode(f"{quote_plus(client_id)}:{quote_plus(secret)}".encode()).decode()
        self._tokens.append(basic)
        # RFC 6749 has every server take Basic, yet some take the credentials only in the form.
        reply = await self._send("POST", url, {**accept, "Authorization": f"Basic {basic}"}, form)
        if reply.status in (400, 401, 403):
            reply = await self._send("POST", url, accept, {**form, "client_id": client_id, "client_secret": secret})
        if reply.status >= 300:
            raise InputError(f"No token was granted. {self._failure(url, reply)}")
        grant = parse_json(reply.text, public(url))
        token = grant.get("access_token") if isinstance(grant, dict) else None
        if not token or not isinstance(token, str):
            raise InputError(f"{public(url)} answered with no access_token. Check --token-url.")
        self._tokens.append(token)
        self._headers["Authorization"] = f"Bearer {token}"

    async def _send(
        self, method: str, url: str, headers: Mapping[str, str], form: Mapping[str, str] | None = None
    ) -> _Reply:
        require_address(url, carries_secret=any(map(secrets.SECRET_NAME.search, headers)) or bool(form))
        if bad := next((name for name, value in headers.items() if not _HEADER.fullmatch(f"{name}:{value}")), None):
            raise InputError(f'The header "{excerpt(bad)}" has a line break or another forbidden character.')
        try:
            return await retrying(_ATTEMPTS, _FIRST_WAIT, _LONGEST_WAIT)(self._send_once)(method, url, headers, form)
        except (Unavailable, Refused) as failure:
            raise MemtrialError(f"{failure} Nothing was written. Try again later.") from None

    async def _send_once(
        self, method: str, url: str, headers: Mapping[str, str], form: Mapping[str, str] | None
    ) -> _Reply:
        try:
            # A redirect is not followed, since it would take the token to an address that nobody named.
            async with self._client.request(
                method, url, headers=headers, data=form, allow_redirects=False, proxy=proxy_for(url)
            ) as answer:
                link = answer.links.get("next")
                reply = _Reply(answer.status, await self._text(answer, url), str(link["url"]) if link else None)
        except aiohttp.ClientSSLError as error:
            raise InputError(f"No secure connection to {public(url)}: {error}") from None
        except aiohttp.ClientHttpProxyError as error:
            raise proxy_failure(error.status, public(url)) from None
        except (aiohttp.ClientError, OSError) as error:
            cause = error.strerror if isinstance(error, OSError) else None
            raise Unavailable(f"No answer from {public(url)}: {cause or type(error).__name__}.") from None
        if reply.status not in (408, 429) and reply.status < 500:
            return reply
        failure, asked = self._failure(url, reply), seconds_to_wait(answer.headers.get("Retry-After"))
        raise Refused(failure) if (asked or 0) > _LONGEST_WAIT else Unavailable(failure, retry_after=asked)

    async def _text(self, answer: aiohttp.ClientResponse, url: str) -> str:
        data = bytearray()
        while chunk := await answer.content.readany():
            data += chunk
            require_size(len(data), limits.PAGE_BYTES, f"A page of {public(url)}")
        # The decoder's own warning quotes a line, which here can hold a token.
        warning = f"{public(url)} is not Unicode, so it was read as Windows-1252. Check the letters with accents."
        decoder = Decoder(warn=lambda quoting: self.warnings.add(warning))
        return decoder.decode(bytes(data), public(url)) if answer.ok else data.decode(errors="replace")

    def _failure(self, url: str, reply: _Reply) -> str:
        advice = {3: " It redirects: give the final address.", 4: " Check the address and the credentials."}
        said = excerpt(self.redactor()(reply.text), 200)
        answer = f"HTTP {reply.status} ({said})" if said else f"HTTP {reply.status}"
        return f"{public(url)} answered {answer}.{advice.get(reply.status // 100, '')}"


def require_address(url: str, carries_secret: bool = False) -> None:
    try:
        parts = urlsplit(url)
        usable = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        usable = False
    if not usable:
        raise InputError("An address must look like https://host/path.")
    if parts.password:
        raise InputError(f"{public(url)} has a password in it. Pass it with --header, as env:NAME or ssm:/path.")
    if carries_secret and parts.scheme == "http" and not is_loopback(url):
        raise InputError(f"{public(url)} would get the credentials unencrypted. Use https://.")


def _require_reference(value: str, what: str) -> None:
    if not secrets.is_reference(value):
        raise InputError(f"{what} must be written as env:NAME or ssm:/path, which keeps it out of logs and history.")
