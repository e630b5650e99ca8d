"""Calling one agent under a deadline. Whatever happens comes back as an Attempt."""

import asyncio
import os
import time
from dataclasses import replace
from pathlib import Path
from typing import Any, Protocol

from memtrial_agents.callers.agent_types import AgentSpec
from memtrial_agents.callers.own_store import OwnStores
from memtrial_agents.core.attempt import Attempt, amount, answered
from memtrial_agents.core.secrets import redactor
from memtrial_agents.protocol import Crash, Refused, Request, TimedOut, Unavailable
from memtrial_agents.usercode.functions import UserCode, describe_exception
from memtrial_memory import InputError, Version
from memtrial_memory.internal import storable

_LONGEST_ERROR = 2000


class Caller(Protocol):
    async def attempt(self, request: Request, version: Version) -> Attempt:
        """`version` is the one that the request's memory came from."""

    async def close(self) -> None: ...


class LocalCaller:
    """Making one loads the agent and its secrets, so that a mistake shows before any call."""

    def __init__(self, spec: AgentSpec) -> None:
        self._timeout = spec.timeout
        self._config = spec.config
        self._can_watch = spec.config.is_watched
        self._code = UserCode(spec.folder)
        try:
            self._stores = OwnStores(spec, self._code) if spec.retrieves_for_itself else None
            self._adapter = spec.config.open_adapter(spec, self._code)
        except BaseException as error:
            self._code.close()
            if isinstance(error, InputError):
                raise InputError(f"Agent {spec.name}: {redactor()(str(error))}") from None
            raise
        self._redact, self._variables = redactor(), len(os.environ)

    async def attempt(self, request: Request, version: Version) -> Attempt:
        started = time.perf_counter()
        deadline = None
        why_slow = self._config.why_slow_at_first(self._adapter)
        try:
            if self._stores:
                request = replace(request, store=await self._stores.handle(version))
                started = time.perf_counter()
            if self._can_watch:
                request = _WatchedRequest.of(request)
            async with asyncio.timeout(self._timeout) as deadline:
                reply = await self._adapter.call(request)
            return answered(reply, time.perf_counter() - started, self._has_read(request), self._clean)
        except Exception as error:
            if (task := asyncio.current_task()) and task.cancelling():
                raise asyncio.CancelledError from None  # the trial is stopping, whatever became of this call
            timed_out = isinstance(error, TimeoutError) and deadline is not None and deadline.expired()
            failure = TimedOut(f"No reply within the timeout of {self._timeout:g} s.") if timed_out else error
            if why_slow and isinstance(failure, TimedOut):
                failure = Unavailable(f"{failure} {why_slow}")
            return self._failed(failure, time.perf_counter() - started)

    def files(self) -> list[Path]:
        """The user's Python files that loading the agent imported."""
        return self._code.modules.files()

    async def close(self) -> None:
        try:
            if self._stores:
                await self._stores.close()
            await self._adapter.close()
        finally:
            self._code.close()

    def _has_read(self, request: Request) -> bool | None:
        read = request.read if isinstance(request, _WatchedRequest) else None
        if not self._stores:
            return None if read is None else bool(read & {"memory", "entries", "__dict__"})
        was_read = None if read is None else bool(read & {"store", "__dict__"})
        return False if request.store is None else was_read

    def _failed(self, error: Exception, seconds: float) -> Attempt:
        while isinstance(error, ExceptionGroup):  # from a task group, which says nothing itself
            error = (error.subgroup(Unavailable) or error).exceptions[0]
        ours = isinstance(error, Crash | Refused | Unavailable)
        text = self._clean(str(error) if ours else describe_exception(error))
        if len(text) > _LONGEST_ERROR:
            text = f"{text[: _LONGEST_ERROR // 2]} … {text[-_LONGEST_ERROR // 2 :]}"
        if isinstance(error, Unavailable):
            wait = amount(error.retry_after)
            return Attempt("unavailable", seconds, text, throttled=bool(error.throttled), retry_after=wait)
        return Attempt("refused" if isinstance(error, Refused) else "crashed", seconds, text)

    def _clean(self, text: str) -> str:
        if not text:
            return ""
        if len(os.environ) != self._variables:  # an agent may load its .env file during a call
            self._redact, self._variables = redactor(), len(os.environ)
        return storable(self._redact(text))


class _WatchedRequest(Request):
    """Notes what the agent looks at. One that never looks at its memory would pass every trial."""

    __slots__ = ("read",)  # outside vars(request), which an agent may log or pass on
    read: set[str]

    @classmethod
    def of(cls, request: Request) -> "_WatchedRequest":
        """With a case of its own, so that an agent which changes it cannot change another run's."""
        return cls(**{**vars(request), "case": dict(request.case), "entries": tuple(request.entries)})

    def __new__(cls, *args: Any, **fields: Any) -> "_WatchedRequest":
        request = super().__new__(cls)
        object.__setattr__(request, "read", set())
        return request

    def __getattribute__(self, name: str) -> Any:
        super().__getattribute__("read").add(name)
        return super().__getattribute__(name)

    def __reduce__(self) -> tuple[Any, ...]:
        """A copy is a plain request."""
        return Request, tuple(vars(self).values())
