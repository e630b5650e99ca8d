"""Agents that retrieve for themselves: each version is loaded once into the agent's own store."""

import asyncio
import logging
from typing import Any

from memtrial_agents.callers.agent_types import AgentSpec
from memtrial_agents.core.secrets import redactor
from memtrial_agents.protocol import Refused, Unavailable
from memtrial_agents.usercode.functions import UserCode, describe_exception
from memtrial_memory import InputError, Version

_HOOK_SECONDS = 600
_log = logging.getLogger("memtrial")


class OwnStores:
    def __init__(self, spec: AgentSpec, code: UserCode) -> None:
        self._setup, self._teardown = spec.config.store_hooks(code)
        if not self._setup:
            raise InputError(
                'delivery = "agent" needs a setup hook, or the agent would never get the memory and would pass every '
                'trial. Write setup = "file.py:function", for a function that takes a version and returns a handle.'
            )
        self._name = spec.name
        self._code = code
        self._has_warned = False
        self._timeout = max(spec.timeout, _HOOK_SECONDS)
        self._handles: dict[str, Any] = {}
        self._failure = ""
        self._one_at_a_time = asyncio.Lock()

    async def handle(self, version: Version) -> Any:
        async with self._one_at_a_time:
            if version.id not in self._handles and not self._failure:
                try:
                    self._keep(version, await self._call(self._setup, version))
                except Unavailable:
                    raise
                except Exception as error:
                    self._failure = describe_exception(error)
            if self._failure:
                raise Refused(f"The setup hook failed. {self._failure}")
            return self._handles[version.id]

    async def close(self) -> None:
        while self._teardown and self._handles:
            try:
                await self._call(self._teardown, self._handles.popitem()[1])
            except Exception as error:  # the runs are sound all the same
                _log.warning("The teardown hook failed. %s", redactor()(describe_exception(error)))

    def _keep(self, version: Version, handle: object) -> None:
        is_text = isinstance(handle, str)
        is_repeat = any(other is handle or (is_text and other == handle) for other in self._handles.values())
        if is_repeat and not self._has_warned:
            self._has_warned = True
            _log.warning(
                "WARNING: agent %s: setup returned the same handle for two versions. Both arms may be reading one "
                "store, and then every trial passes. Give each version a store of its own, named by version.id.",
                self._name,
            )
        self._handles[version.id] = handle

    async def _call(self, hook: Any, argument: object) -> Any:
        async with asyncio.timeout(self._timeout):
            return await self._code.call(hook, argument)
