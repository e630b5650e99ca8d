"""The connection to Phoenix: a short wait, a few retries, and errors in plain words."""

import os
import re
import time
from typing import Any

import httpx

from memtrial.suite.config import PhoenixSettings
from memtrial.tracing.destinations import phoenix_address, public
from memtrial.tracing.sending import PublishError
from memtrial_agents.secrets import redactor, resolve
from memtrial_memory import InputError
from memtrial_memory.errors import excerpt

_PAUSES = (0.2, 1.0, 3.0)
_BUSY = (429, 500, 502, 503, 504)
_ANSWERS = (404, 409)  # "not there yet" and "there already"
_GREETING_SHARE = 0.25


class Connection(httpx.Client):
    """For Phoenix's client to talk through. Left to itself, that would also look for settings in files."""

    def __init__(self, settings: PhoenixSettings, timeout: float) -> None:
        url = phoenix_address(settings)
        key = resolve(settings.api_key) if settings.api_key else os.environ.get("PHOENIX_API_KEY", "").strip()
        if not re.fullmatch("[ -~]*", key):
            raise InputError("Phoenix's API key holds a line break or another character that no key has.")
        super().__init__(
            base_url=url,
            headers={"Authorization": f"Bearer {key.removeprefix('Bearer ')}"} if key else None,
            trust_env=httpx.URL(url).host not in ("127.0.0.1", "localhost", "::1"),  # no proxy reaches these
        )
        self.address = public(url)
        self.patience = timeout

    def greet(self) -> None:
        """Asks for something that costs the server nothing, so that a dead one is found out quickly."""
        patience, self.patience = self.patience, self.patience * _GREETING_SHARE
        try:
            response = self._send_once(self.build_request("GET", "arize_phoenix_version"))
        except httpx.TransportError as error:
            raise self._unreachable(error) from None
        finally:
            self.patience = patience
        if not re.match(r"\d+\.\d+\.\d+", self._checked(response).text):
            raise PublishError(f"The server at {self.address} is not Phoenix. Give the address of its home page.")

    def send(self, request: httpx.Request, **options: Any) -> httpx.Response:
        # Sent twice, this request alone would make a duplicate.
        repeatable = not (request.method == "POST" and request.url.path.endswith("/experiments"))
        try:
            for pause in _PAUSES if repeatable else ():
                try:
                    if (response := self._send_once(request, **options)).status_code not in _BUSY:
                        return self._checked(response)
                except (httpx.NetworkError, httpx.RemoteProtocolError):
                    pass
                time.sleep(pause)
            return self._checked(self._send_once(request, **options))
        except httpx.TransportError as error:
            raise self._unreachable(error) from None

    def _send_once(self, request: httpx.Request, **options: Any) -> httpx.Response:
        request.extensions = {**request.extensions, "timeout": httpx.Timeout(self.patience).as_dict()}
        return super().send(request, **options)

    def _unreachable(self, error: httpx.TransportError) -> PublishError:
        why = "it gave no answer in time" if isinstance(error, httpx.TimeoutException) else redactor()(str(error))
        return PublishError(f"Phoenix at {self.address} cannot be reached: {why.rstrip('.')}.")

    def _checked(self, response: httpx.Response) -> httpx.Response:
        status = response.status_code
        if response.is_success or status in _ANSWERS:
            return response
        if status in (401, 403):
            why = "Check api_key in the suite's [phoenix], or PHOENIX_API_KEY."
        elif 300 <= status < 400:
            why = "It redirects. Give the final address."
        else:
            why = excerpt(redactor()(response.text), 200)
        raise PublishError(f"Phoenix at {self.address} answered HTTP {status}. {why}".rstrip())
