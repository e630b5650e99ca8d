"""Calling one agent under a deadline. Whatever happens comes back as an Attempt."""

import asyncio
import os
import time
import uuid
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Protocol

from memtrial_agents.callers.agent_types import AgentSpec
from memtrial_agents.callers.own_store import OwnStores
from memtrial_agents.core.attempt import Attempt, amount, answered, combined, reply_text
from memtrial_agents.core.details import Details, ModelStep, TurnReply, WorkspaceResult
from memtrial_agents.core.secrets import redactor
from memtrial_agents.models.prompt import case_text
from memtrial_agents.protocol import Crash, Refused, Reply, Request, RunState, TimedOut, Unavailable, partial_of
from memtrial_agents.usercode.functions import UserCode, describe_exception
from memtrial_memory import InputError, Version
from memtrial_memory.internal import storable

_LONGEST_ERROR = 2000


@dataclass(frozen=True)
class Script:
    """What a run is to do. The agent is not shown it."""

    turns: Sequence[str] = ()
    """The user's messages. Empty if the case is no conversation."""
    without_agent: bool = False
    """Only grade the untouched workspace."""


ONE_CALL = Script()


class Caller(Protocol):
    async def attempt(self, request: Request, version: Version, script: Script = ONE_CALL) -> Attempt:
        """One whole run. `version` is the one that the request's memory came from."""

    async def close(self) -> None: ...


@dataclass(slots=True)
class _Run:
    """What has happened so far. A run that fails keeps it, since it was paid for and explains the failure."""

    state: RunState
    replies: list[Reply] = field(default_factory=list)
    seconds: float = 0
    read: set[str] = field(default_factory=set)
    workspace: WorkspaceResult | None = None

    @property
    def details(self) -> Details:
        replies = self.replies if self.state.is_conversation else ()
        turns = [TurnReply(reply_text(reply), len(reply.tool_calls or ())) for reply in replies]
        history = self.state.history if self.state.tool_results else ()
        steps = [ModelStep(each.reply.output, len(each.reply.tool_calls), bool(each.results)) for each in history]
        return Details(turns, self.state.tool_results, self.workspace, steps)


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
            self._workspaces = None
            if spec.workspace:
                from memtrial_agents.workspace.copies import Workspaces

                self._workspaces = Workspaces(spec.workspace, spec.folder)
        except BaseException as error:
            self._code.close()
            if isinstance(error, InputError):
                raise InputError(f"Agent {spec.name}: {redactor()(str(error))}") from None
            raise
        self._redact, self._variables = redactor(), len(os.environ)

    async def attempt(self, request: Request, version: Version, script: Script = ONE_CALL) -> Attempt:
        run = _Run(RunState(bool(script.turns)))
        why_slow = self._config.why_slow_at_first(self._adapter)
        try:
            if self._stores:
                request = replace(request, store=await self._stores.handle(version))
            await (self._work if self._workspaces else self._converse)(request, script, run)
            replies = run.replies or [Reply()]
            reply = replies[0] if len(replies) == 1 else combined(replies, replies[-1].output)
            return answered(reply, run.seconds, self._has_read(request, run.read), self._clean, run.details)
        except Exception as error:
            if (task := asyncio.current_task()) and task.cancelling():
                raise asyncio.CancelledError from None  # the trial is stopping, whatever became of this call
            is_slow_start = why_slow and isinstance(error, TimedOut)
            return self._failed(Unavailable(f"{error} {why_slow}") if is_slow_start else error, run)

    async def _work(self, request: Request, script: Script, run: _Run) -> None:
        assert self._workspaces
        async with self._workspaces.copy(request.entries, request.case) as workspace:
            run.state.environment = workspace.environment
            try:
                if not script.without_agent:
                    await self._converse(replace(request, workspace=workspace.path), script, run)
            except Exception:
                run.workspace = await workspace.changes()
                raise
            run.workspace = await workspace.graded(look_at_imports=script.without_agent)

    async def _converse(self, request: Request, script: Script, run: _Run) -> None:
        session, messages = str(uuid.uuid4()), list[tuple[str, str]]()
        for message in script.turns or [case_text(request.case)]:
            if run.replies:
                messages.append(("assistant", reply_text(run.replies[-1])))
            messages.append(("user", message))
            # Each call has a case and messages of its own, so that an agent which changes them changes no other's.
            own: dict[str, Any] = {
                "case": dict(request.case),
                "entries": tuple(request.entries),
                "messages": [{"role": role, "content": content} for role, content in messages],
                "session": session,
            }
            await self._call((_WatchedRequest if self._can_watch else Request)(**vars(request) | own), run)

    async def _call(self, request: Request, run: _Run) -> None:
        started = time.perf_counter()
        try:
            async with asyncio.timeout(self._timeout) as deadline:
                reply = await self._adapter.call(request, run.state)
        except TimeoutError:
            if deadline.expired():
                raise TimedOut(f"No reply within the timeout of {self._timeout:g} s.") from None
            raise
        finally:
            run.seconds += time.perf_counter() - started
        if run.state.is_conversation:  # an agent may go on to change the list or the dict that it returned
            reply = replace(reply, output=reply_text(reply), tool_calls=list(reply.tool_calls or ()))
        run.replies.append(reply)
        if isinstance(request, _WatchedRequest):
            run.read |= request.read

    def files(self) -> list[Path]:
        """The user's Python files that loading the agent imported."""
        return self._code.modules.files()

    async def close(self) -> None:
        try:
            if self._stores:
                await self._stores.close()
            await self._adapter.close()
        finally:
            if self._workspaces:
                self._workspaces.close()
            self._code.close()

    def _has_read(self, request: Request, read: set[str]) -> bool | None:
        if self._stores and request.store is None:
            return False
        if not self._can_watch or self._workspaces:
            return None
        return bool(read & ({"store", "__dict__"} if self._stores else {"memory", "entries", "__dict__"}))

    def _failed(self, error: Exception, run: _Run) -> Attempt:
        while isinstance(error, ExceptionGroup):  # from a task group, which says nothing itself
            error = (error.subgroup(Unavailable) or error).exceptions[0]
        ours = isinstance(error, Crash | Refused | Unavailable)
        text = self._clean(str(error) if ours else describe_exception(error))
        if len(text) > _LONGEST_ERROR:
            text = f"{text[: _LONGEST_ERROR // 2]} … {text[-_LONGEST_ERROR // 2 :]}"
        so_far = Attempt("crashed", run.seconds)
        if (replies := [*run.replies, *partial_of(error)]) or run.workspace:
            with suppress(Exception):  # it may be a reply that is at fault
                so_far = answered(combined(replies, None), run.seconds, None, self._clean, run.details)
        failed = so_far._replace(status="crashed", text=text, cut_off=False, unredacted=None)
        if isinstance(error, Unavailable):
            wait = amount(error.retry_after)
            return failed._replace(status="unavailable", throttled=bool(error.throttled), retry_after=wait)
        return failed._replace(status="refused") if isinstance(error, Refused) else failed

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
