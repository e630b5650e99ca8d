"""Calling one agent under a deadline. Whatever happens comes back as an Attempt."""

import asyncio
import time
from typing import Any, Protocol

from memtrial_agents.adapters import open_adapter
from memtrial_agents.attempt import Attempt, answered
from memtrial_agents.config import PythonConfig
from memtrial_agents.own_store import OwnStores
from memtrial_agents.protocol import Crash, Refused, Request, Unavailable
from memtrial_agents.secrets import redactor
from memtrial_agents.spec import AgentSpec
from memtrial_agents.user_code import UserCode, describe_exception
from memtrial_memory import InputError, Version
from memtrial_memory.namespace import storable

_LONGEST_ERROR = 2000


class Caller(Protocol):
    async def attempt(self, request: Request, version: Version) -> Attempt:
        """`version` is the one that the request's memory came from."""

    async def close(self) -> None: ...


class LocalCaller:
    """Making one loads the agent and its secrets, so that a mistake shows before any call."""

    def __init__(self, spec: AgentSpec) -> None:
        self._timeout = spec.timeout
        self._can_watch = isinstance(spec.config, PythonConfig)
        self._code = UserCode(spec.folder)
        try:
            self._stores = OwnStores(spec, self._code) if spec.retrieves_for_itself else None
            self._adapter = open_adapter(spec, self._code)
        except InputError as error:
            self._code.close()
            raise InputError(f"Agent {spec.name}: {redactor()(str(error))}") from None
        self._redact = redactor()

    async def attempt(self, request: Request, version: Version) -> Attempt:
        started = time.perf_counter()
        deadline = None
        try:
            if self._stores:
                request = Request(**{**vars(request), "store": await self._stores.handle(version)})
                started = time.perf_counter()
            if self._can_watch:
                request = _WatchedRequest(**vars(request))
            async with asyncio.timeout(self._timeout) as deadline:
                reply = await self._adapter.call(request)
            read_memory = self._has_read(request) if self._can_watch else None
            return answered(reply, time.perf_counter() - started, read_memory, self._clean)
        except Exception as error:
            timed_out = isinstance(error, TimeoutError) and deadline is not None and deadline.expired()
            failure = Crash(f"No reply within the timeout of {self._timeout:g} s.") if timed_out else error
            return self._failed(failure, time.perf_counter() - started)

    async def close(self) -> None:
        try:
            if self._stores:
                await self._stores.close()
            await self._adapter.close()
        finally:
            self._code.close()

    def _has_read(self, request: Request) -> bool:
        return bool(vars(request).get("_read", set()) & ({"store"} if self._stores else {"memory", "entries"}))

    def _failed(self, error: Exception, seconds: float) -> Attempt:
        ours = isinstance(error, Crash | Refused | Unavailable)
        text = self._clean(str(error) if ours else describe_exception(error))
        if len(text) > _LONGEST_ERROR:
            text = f"{text[: _LONGEST_ERROR // 2]} … {text[-_LONGEST_ERROR // 2 :]}"
        if isinstance(error, Unavailable):
            return Attempt("unavailable", seconds, text, throttled=error.throttled, retry_after=error.retry_after)
        return Attempt("refused" if isinstance(error, Refused) else "crashed", seconds, text)

    def _clean(self, text: str) -> str:
        return storable(self._redact(text)) if text else ""


class _WatchedRequest(Request):
    """Notes what the agent looks at. One that never looks at its memory would pass every trial."""

    def __getattribute__(self, name: str) -> Any:
        if name in ("memory", "entries", "store"):
            super().__getattribute__("__dict__").setdefault("_read", set()).add(name)
        return super().__getattribute__(name)
