"""An agent that is a web service. A body template and a path to the answer fit it as it already is."""

import json
from collections.abc import Sequence
from typing import Any, ClassVar, Literal

from memtrial_agents.callers.adapters.wire import reply_from_text, request_json
from memtrial_agents.callers.agent_types import AgentSpec, AgentType
from memtrial_agents.core.config import JsonTable, ValuesOrReferences, WebAddress
from memtrial_agents.core.http import Endpoint
from memtrial_agents.core.json_paths import follow
from memtrial_agents.core.secrets import resolve_secret, resolve_secrets
from memtrial_agents.core.template import fill, placeholders, with_secrets
from memtrial_agents.protocol import Adapter, Crash, Reply, Request
from memtrial_agents.usercode.functions import UserCode
from memtrial_memory import InputError
from memtrial_memory.internal import not_one_of

_REQUEST_NAMES = ("case", "memory", "entries", "seed", "store", "traceparent")


class HttpConfig(AgentType):
    """A web service that takes JSON by POST."""

    type: Literal["http"] = "http"
    url: WebAddress
    """The service's address."""
    headers: ValuesOrReferences = {}
    """Further HTTP headers."""
    body: JsonTable | None = None
    """A template to send instead of the whole request. Its strings may hold {{memory}}, {{case.COLUMN}} and so on."""
    answer_path: str | None = None
    """Where the answer is in the response, such as "result.decision". The default is the whole response."""

    is_watched: ClassVar[bool] = False

    def open_adapter(self, spec: AgentSpec, code: UserCode) -> Adapter:
        return HttpAdapter(self)

    def check_against_suite(self, where: str, columns: Sequence[str], retrieves: bool) -> None:
        super().check_against_suite(where, columns, retrieves)
        allowed = [*_REQUEST_NAMES, *(f"case.{column}" for column in columns)]
        for unknown in sorted(placeholders(self.body).difference(allowed)):
            raise InputError(f"{where}.body: {not_one_of(unknown, allowed)}")

    def why_memory_is_unsent(self, names: Sequence[str]) -> str | None:
        if self.body is None or placeholders(self.body).intersection(names):
            return None
        return f"its body template has no {{{{{names[0]}}}}}"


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
