"""Posting JSON, and telling a fault in transport from the rest."""

import json
import math
import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime
from typing import TYPE_CHECKING
from urllib.parse import urlsplit
from urllib.request import getproxies_environment, proxy_bypass

from memtrial_agents.protocol import MAX_REPLY_BYTES, Refused, Unavailable, reply_too_large
from memtrial_memory import InputError
from memtrial_memory.internal import excerpt

if TYPE_CHECKING:
    import aiohttp

_CONNECT_SECONDS = 10
SPENT_QUOTA = re.compile(
    r"insufficient_quota|billing_hard_limit|credit balance|insufficient (balance|credits)|API usage limits", re.I
)
_HEADER_NAME = re.compile(r"[\w!#$%&'*+.^`|~-]+", re.ASCII)
_REFUSALS = {
    401: "Check the key.",
    403: "Check the key and what it is allowed to do.",
    404: "Check the address and the model's name.",
    405: "Check the address.",
    407: "Check the proxy's settings.",
    415: "The service must accept JSON.",
}


@dataclass(frozen=True)
class Response:
    status: int
    text: str
    cookies: Mapping[str, str] = field(default_factory=dict, repr=False)
    """Those that it sets. One that it deletes is empty."""

    @property
    def summary(self) -> str:
        """The status and the server's own explanation. It is left whole, so that redaction sees any secret whole."""
        try:
            error = json.loads(self.text)["error"]
            explanation = error["message"] if isinstance(error, dict) else error
        except (ValueError, LookupError, TypeError, RecursionError):
            explanation = self.text
        return f"HTTP {self.status}: {' '.join(str(explanation).split())}"


class Endpoint:
    """One address, over connections that are kept open. Redirects are not followed: nobody configured their target.

    `has_quota` is false for a service such as a payment provider, whose "insufficient balance" is about one request.
    """

    def __init__(self, url: str, headers: Mapping[str, str], *, has_quota: bool = True) -> None:
        import aiohttp  # here, so that reading a suite does not wait for it, and no call does

        for name, value in headers.items():
            if not _HEADER_NAME.fullmatch(name) or re.search(r"[\x00-\x1f\x7f]", value):
                raise InputError(f'The header "{excerpt(name)}" has a line break or another forbidden character.')
        parts = urlsplit(url)
        if parts.scheme not in ("http", "https") or not parts.hostname:
            raise InputError("The address must start with http:// or https://.")
        self._url = url
        self._has_quota = has_quota
        self._host = parts.netloc.rpartition("@")[2]
        self._headers = {"Content-Type": "application/json", **headers}
        self._proxy = proxy_for(url)
        self._client: aiohttp.ClientSession | None = None

    async def post(
        self,
        body: object,
        traceparent: str = "",
        *,
        url: str = "",
        headers: Mapping[str, str] | None = None,
        if_not_found: str = "",
    ) -> Response:
        """A success, or a 4xx that is about this request alone. Anything else raises.

        `url` has the same host. `if_not_found` is the advice for a 404.
        """
        import aiohttp

        if self._client is None:
            self._client = aiohttp.ClientSession(
                connector=aiohttp.TCPConnector(limit=0),
                timeout=aiohttp.ClientTimeout(total=None, sock_connect=_CONNECT_SECONDS),
                headers=self._headers,
                cookie_jar=aiohttp.DummyCookieJar(),  # a cookie would carry state from one arm to the other
            )
        headers = {**(headers or {}), **({"traceparent": traceparent} if traceparent else {})}
        data = json.dumps(body).encode()
        try:
            async with self._client.post(
                url or self._url, data=data, headers=headers, allow_redirects=False, proxy=self._proxy
            ) as answer:
                cookies = {
                    name: "" if cookie["max-age"] == "0" else cookie.coded_value
                    for name, cookie in answer.cookies.items()
                }
                response = Response(answer.status, await _read(answer), cookies)
                retry_after = seconds_to_wait(answer.headers.get("Retry-After"))
        except aiohttp.ClientSSLError as error:
            raise Refused(f"No secure connection to {self._host}: {error}") from None
        except aiohttp.ClientHttpProxyError as error:
            raise proxy_failure(error.status, self._host) from None
        except (aiohttp.ClientError, OSError) as error:
            raise Unavailable(f"No answer from {self._host}: {str(error) or type(error).__name__}") from None
        if self._has_quota:
            _raise_for_spent_quota(response)
        if response.status == 404 and if_not_found:
            raise Refused(f"{if_not_found} {response.summary}")
        _raise_for_status(response, retry_after)
        return response

    async def close(self) -> None:
        if self._client:
            await self._client.close()


def proxy_for(url: str) -> str | None:
    """The environment's proxy for an address. One without a scheme is http://, as for other clients."""
    parts = urlsplit(url)
    if is_loopback(url) or proxy_bypass(parts.netloc):
        return None
    if not (proxy := getproxies_environment().get(parts.scheme, "").strip()):
        return None
    proxy = proxy if "://" in proxy else f"http://{proxy}"
    with suppress(ValueError):
        found = urlsplit(proxy)
        is_whole = "@" not in found.path + found.query + found.fragment and not re.search(r"\s", proxy)
        if found.scheme in ("http", "https") and found.hostname and found.port != 0 and is_whole:
            return proxy
    raise InputError(  # without the value, which may hold a password
        f"{parts.scheme.upper()}_PROXY is not the address of an HTTP proxy. Write http://HOST:PORT or "
        "http://USER:PASSWORD@HOST:PORT, with any punctuation in the password percent-encoded."
    )


def proxy_failure(status: int, host: str) -> Refused | Unavailable:
    """For a proxy that would not open a tunnel to an https address."""
    message = f"The proxy answered HTTP {status} when asked for {host}."
    if is_temporary(status):
        return Unavailable(message)
    return Refused(f"Check the proxy's settings, in HTTPS_PROXY and NO_PROXY. {message}")


def is_loopback(url: str) -> bool:
    return urlsplit(url).hostname in ("127.0.0.1", "localhost", "::1")


async def _read(answer: "aiohttp.ClientResponse") -> str:
    data = bytearray()
    while chunk := await answer.content.readany():
        data += chunk
        if len(data) > MAX_REPLY_BYTES:
            if answer.status < 300:
                raise reply_too_large()
            return "(a long error page)"  # its status still says whose fault it is
    try:
        return data.decode(answer.charset or "utf-8", errors="replace").removeprefix("\ufeff")
    except LookupError:
        return data.decode("utf-8-sig", errors="replace")


def _raise_for_spent_quota(response: Response) -> None:
    if 400 <= response.status < 500 and SPENT_QUOTA.search(response.text):
        raise Refused(f"The quota is spent. {response.summary}")
    if response.status == 402:
        raise Refused(f"The account has no credit left. {response.summary}")


def _raise_for_status(response: Response, retry_after: float | None) -> None:
    status = response.status
    if status < 300:
        return
    if status < 400:
        raise Refused(f"HTTP {status}: the server redirects. Give the final address.")
    if status in _REFUSALS:
        raise Refused(f"{_REFUSALS[status]} {response.summary}")
    if is_temporary(status):
        raise Unavailable(response.summary, retry_after=retry_after, throttled=status == 429)


def is_temporary(status: int) -> bool:
    return status in (408, 429) or status >= 500


def seconds_to_wait(header: str | None) -> float | None:
    """Retry-After is a number of seconds or a date."""
    if not header:
        return None
    try:
        seconds = float(header)
    except ValueError:
        try:
            seconds = (parsedate_to_datetime(header) - datetime.now(UTC)).total_seconds()
        except (ValueError, TypeError):
            return None
    return max(seconds, 0) if math.isfinite(seconds) else None
