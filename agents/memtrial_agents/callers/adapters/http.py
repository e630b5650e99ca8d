"""An agent that is a web service. A body template and a path to the answer fit it as it already is."""

import json
import re
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, ClassVar, Literal
from urllib.parse import quote, urlsplit

from memtrial_agents.callers.adapters.wire import reply_from_text, request_json, template_values
from memtrial_agents.callers.agent_types import AgentSpec, AgentType
from memtrial_agents.core.attempt import tool_call_data
from memtrial_agents.core.config import JsonTable, ValuesOrReferences, WebAddress, newer
from memtrial_agents.core.http import Endpoint
from memtrial_agents.core.json_paths import follow
from memtrial_agents.core.secrets import resolve_secret, resolve_secrets
from memtrial_agents.core.template import fill, placeholders, with_secrets
from memtrial_agents.protocol import Adapter, Crash, Refused, Reply, Request, RunState
from memtrial_agents.usercode.functions import UserCode
from memtrial_memory import InputError
from memtrial_memory.internal import not_one_of

_REQUEST_NAMES = ("case", "memory", "entries", "seed", "store", "traceparent", "message", "messages", "session")
_SESSION = re.compile(r"\{\{\s*session\s*\}\}")


class HttpConfig(AgentType):
    """A web service that takes JSON by POST."""

    type: Literal["http"] = "http"
    url: WebAddress
    """The service's address. Its path and query may hold {{session}}."""
    headers: ValuesOrReferences = {}
    """Further HTTP headers. They may hold {{session}}."""
    body: JsonTable | None = None
    """A template to send instead of the whole request. Its strings may hold {{memory}}, {{case.COLUMN}} and so on."""
    answer_path: str | None = None
    """Where the answer is in the response, such as "result.decision". The default is the whole response."""
    tool_calls_path: str | None = newer(None)
    """Where the tool calls are in the response, such as "messages.*.tool_calls"."""
    repeats_tool_calls: bool = newer(False)
    """Whether each response of a conversation also lists the calls of the earlier turns."""
    session_path: str | None = newer(None)
    """Where the first response has the id that the server gave the conversation. {{session}} is then that id."""

    is_watched: ClassVar[bool] = False

    def open_adapter(self, spec: AgentSpec, code: UserCode) -> Adapter:
        return HttpAdapter(self)

    def check_against_suite(self, where: str, columns: Sequence[str], delivery: str) -> None:
        super().check_against_suite(where, columns, delivery)
        if delivery == "files":
            raise InputError(f'{where}: a service has no workspace. Give it memory = {{ delivery = "block" }}.')
        if _SESSION.search(urlsplit(self.url).netloc):
            raise InputError(f"{where}.url: {{{{session}}}} can stand in the path or the query, and not in the host.")
        allowed = [*_REQUEST_NAMES, *(f"case.{column}" for column in columns)]
        for unknown in sorted(placeholders(self.body).difference(allowed)):
            raise InputError(f"{where}.body: {not_one_of(unknown, allowed)}")

    def why_memory_is_unsent(self, names: Sequence[str]) -> str | None:
        if self.body is None or placeholders(self.body).intersection(names):
            return None
        return f"its body template has no {{{{{names[0]}}}}}"

    def why_message_is_unsent(self) -> str | None:
        return self.why_memory_is_unsent(("message", "messages"))


class HttpAdapter:
    def __init__(self, config: HttpConfig) -> None:
        self._config = config
        self._body = with_secrets(config.body)
        self._url, self._headers = resolve_secret(config.url), resolve_secrets(config.headers)
        fixed = {name: value for name, value in self._headers.items() if not _SESSION.search(value)}
        self._endpoint = Endpoint(self._url, fixed)
        self._session_headers = {name: value for name, value in self._headers.items() if name not in fixed}
        self._joins_messages = bool(
            config.body is None
            or placeholders(config.body) & {"session", "messages"}
            or self._session_headers
            or _SESSION.search(self._url)
        )

    async def call(self, request: Request, state: RunState) -> Reply:
        if request.messages[1:] and not (self._joins_messages or state.cookies):
            raise Refused(
                "Nothing tells the service which conversation a message belongs to, and it set no cookie. "
                "Put {{session}} in body, url or headers, or send {{messages}}."
            )
        is_unnamed = bool(self._config.session_path and not state.server_session)
        session = "" if is_unnamed else state.server_session or request.session
        if self._body is None:
            body = request_json(request, state)
            body = {name: value for name, value in body.items() if not (is_unnamed and name == "session")}
        else:
            template = _without_session(self._body) if is_unnamed else self._body
            body = fill(template, template_values(request, state) | ({"session": ""} if is_unnamed else {}))
        url = _SESSION.sub(lambda _: quote(session, safe=""), self._url)
        response = await self._endpoint.post(
            body,
            request.traceparent,
            url=url,
            headers=self._run_headers(session, state),
            if_not_found=self._advice_on_404(request, state),
        )
        if response.status >= 400:
            raise Crash(response.summary)
        state.cookies |= response.cookies
        if is_unnamed and state.is_conversation:
            state.server_session = self._session_in(response.text)
        return self._reply(response.text, state)

    def _advice_on_404(self, request: Request, state: RunState) -> str:
        if request.messages[1:]:
            return "It answered a conversation's first message and not a later one, so it may have lost the session."
        if state.is_conversation and not self._config.session_path:
            return "Check the address. A service that makes its own session ids needs session_path."
        return "Check the address."

    def _run_headers(self, session: str, state: RunState) -> dict[str, str]:
        headers = {
            name: _SESSION.sub(lambda _: session, text) for name, text in self._session_headers.items() if session
        }
        if cookies := [f"{name}={value}" for name, value in state.cookies.items() if value]:
            own = [text for name, text in (self._headers | headers).items() if name.lower() == "cookie"]
            headers = {name: text for name, text in headers.items() if name.lower() != "cookie"}
            headers["Cookie"] = "; ".join([*own, *cookies])
        return headers

    def _session_in(self, text: str) -> str:
        """Without it each message would start a new conversation, in both arms alike."""
        found = _values(text, self._config.session_path)
        if len(found) != 1 or type(found[0]) not in (str, int) or found[0] == "":
            raise Refused(f'The first response has no id at session_path "{self._config.session_path}": {text}')
        return str(found[0])

    def _reply(self, text: str, state: RunState) -> Reply:
        if not (path := self._config.answer_path):
            reply = reply_from_text(text)
        elif len(answers := _values(text, path)) == 1:
            reply = Reply(answers[0])
        else:
            raise Crash(f'The response has no single value at answer_path "{path}": {text}')
        if path := self._config.tool_calls_path:
            lists = (found if isinstance(found, list) else [found] for found in _values(text, path) if found)
            reply = replace(reply, tool_calls=[call for calls in lists for call in calls])
        if self._config.repeats_tool_calls:
            calls, seen = list(map(tool_call_data, reply.tool_calls or ())), state.calls_seen
            if calls[: len(seen)] != seen:  # to skip that many would hide new calls
                raise Refused(
                    "repeats_tool_calls is set, but a response does not begin with the calls of the earlier turns. "
                    "Remove it if each response lists only its own calls."
                )
            reply, state.calls_seen = replace(reply, tool_calls=calls[len(seen) :]), calls
        return reply

    async def close(self) -> None:
        await self._endpoint.close()


def _values(text: str, path: str | None) -> list[Any]:
    try:
        return follow(json.loads(text), path or "")
    except (ValueError, RecursionError):
        return []


def _without_session(template: Any) -> Any:
    """The server has made no id yet, and more servers take a missing member than a null."""
    if isinstance(template, list):
        return list(map(_without_session, template))
    if not isinstance(template, dict):
        return template
    kept = {
        name: child for name, child in template.items() if not (isinstance(child, str) and _SESSION.fullmatch(child))
    }
    return {name: _without_session(child) for name, child in kept.items()}
