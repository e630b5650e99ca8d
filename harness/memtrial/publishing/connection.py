"""Phoenix's REST API, with a short wait, a few retries, and errors in plain words.

Phoenix's own client is not used: beside the server, importing it loads the whole server, which takes 15 seconds.
"""

import os
import re
from collections.abc import Iterator, Mapping
from typing import Any

import httpx
from tenacity import retry, retry_if_exception_type, retry_if_result, stop_after_attempt, wait_exponential

from memtrial.publishing.destinations import phoenix_address
from memtrial.publishing.sending import PublishError
from memtrial.suite.config import PhoenixSettings
from memtrial.wording import public
from memtrial_agents.core.http import is_loopback
from memtrial_agents.core.secrets import redactor, resolve_secret
from memtrial_memory import InputError
from memtrial_memory.internal import excerpt

Json = Mapping[str, Any]

_OLDEST_VERSION = (19, 6)  # the first that can look spans up by id
_BUSY = (429, 500, 502, 503, 504)
_DROPPED = (httpx.NetworkError, httpx.RemoteProtocolError)
_VERSION_SHARE = 0.25  # of the timeout
_with_retries = retry(
    retry=retry_if_exception_type(_DROPPED) | retry_if_result(lambda response: response.status_code in _BUSY),
    wait=wait_exponential(0.2, exp_base=5, max=3),
    stop=stop_after_attempt(4),
    retry_error_callback=lambda state: state.outcome and state.outcome.result(),  # the last answer, or its error
)


class AlreadyHeldError(PublishError):
    """Phoenix has this already, and will not replace it."""


class Connection:
    def __init__(self, settings: PhoenixSettings, timeout: float) -> None:
        url = phoenix_address(settings)
        key = resolve_secret(settings.api_key) if settings.api_key else os.environ.get("PHOENIX_API_KEY", "").strip()
        if not re.fullmatch("[ -~]*", key):
            raise InputError("Phoenix's API key holds a line break or another character that no key has.")
        self.address = public(url)
        self.timeout = timeout
        self._client = httpx.Client(
            base_url=url,
            headers={"Authorization": f"Bearer {key.removeprefix('Bearer ')}"} if key else None,
            timeout=timeout,
            trust_env=not is_loopback(url),  # no proxy reaches it
        )

    def close(self) -> None:
        self._client.close()

    def check_version(self) -> None:
        """Asks for something that costs the server nothing, so that a dead one is found out quickly."""
        said = self.request("GET", "arize_phoenix_version", once=True, timeout=self.timeout * _VERSION_SHARE).text
        if not (version := re.match(r"(\d+)\.(\d+)\.\d+", said)):
            raise PublishError(f"The server at {self.address} is not Phoenix. Give the address of its home page.")
        if (int(version[1]), int(version[2])) < _OLDEST_VERSION:
            needed = ".".join(map(str, _OLDEST_VERSION))
            raise PublishError(f"Phoenix at {self.address} is version {version[0]}. Upgrade it to {needed} or later.")

    def get(self, path: str, **query: Any) -> Any:
        return self._document(self.request("GET", path, params=query))

    def pages(self, path: str, **query: Any) -> Iterator[Json]:
        while True:
            page = self.get(path, **query)
            yield from page["data"]
            if not page.get("next_cursor"):
                return
            query["cursor"] = page["next_cursor"]

    def post(self, path: str, body: Json, *, once: bool = False, **query: Any) -> Json:
        created: Json = self._document(self.request("POST", path, once=once, json=body, params=query))["data"]
        return created

    def request(self, method: str, path: str, *, once: bool = False, **options: Any) -> httpx.Response:
        """`once` is for a request that must not be tried again."""
        send = self._client.request if once else _with_retries(self._client.request)
        try:
            return self._checked(send(method, path, **options))
        except httpx.RequestError as error:
            why = "it gave no answer in time" if isinstance(error, httpx.TimeoutException) else redactor()(str(error))
            raise PublishError(f"Phoenix at {self.address} cannot be reached: {why.rstrip('.')}.") from None

    def _checked(self, response: httpx.Response) -> httpx.Response:
        if response.is_success:
            return response
        status = response.status_code
        if status in (401, 403):
            why = "Check api_key in the suite's [phoenix], or PHOENIX_API_KEY."
        elif 300 <= status < 400:
            why = "It redirects. Give the final address."
        else:
            why = f"The request was for {response.url.path}. {excerpt(redactor()(response.text), 200)}"
        kind = AlreadyHeldError if status == httpx.codes.CONFLICT else PublishError
        raise kind(f"Phoenix at {self.address} answered HTTP {status}. {why}".rstrip())

    def _document(self, response: httpx.Response) -> Any:
        try:
            return response.json()
        except ValueError:
            raise PublishError(f"Phoenix at {self.address} did not answer {response.url.path} with JSON.") from None
