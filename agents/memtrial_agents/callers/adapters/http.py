"""An agent that is a web service. A body template and a path to the answer fit it as it already is."""

import json
from typing import Any

from memtrial_agents.callers.adapters.wire import reply_from_text, request_json
from memtrial_agents.core.config import HttpConfig
from memtrial_agents.core.http import Endpoint
from memtrial_agents.core.json_paths import follow
from memtrial_agents.core.secrets import resolve_secret, resolve_secrets
from memtrial_agents.core.template import fill, with_secrets
from memtrial_agents.protocol import Crash, Reply, Request


class HttpAdapter:
    def __init__(self, config: HttpConfig) -> None:
        self._config = config
        self._body = with_secrets(config.body)
        self._endpoint = Endpoint(resolve_secret(config.url), resolve_secrets(config.headers))

    async def call(self, request: Request) -> Reply:
        body: Any = request_json(request)
        if self._body is not None:
            body = fill(self._body, body)
        response = await self._endpoint.post(body, request.traceparent)
        if response.status >= 400:
            raise Crash(response.summary)
        if not (path := self._config.answer_path):
            return reply_from_text(response.text)
        try:
            (answer,) = follow(json.loads(response.text), path)
        except (ValueError, RecursionError):
            raise Crash(f'The response has no single value at answer_path "{path}": {response.text}') from None
        return Reply(answer)

    async def close(self) -> None:
        await self._endpoint.close()
