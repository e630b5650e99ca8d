"""Agents that retrieve for themselves: each version is loaded once into the agent's own store."""

import asyncio
import logging
from typing import Any

from memtrial_agents.config import Hooked, PythonConfig
from memtrial_agents.protocol import Refused
from memtrial_agents.secrets import redactor
from memtrial_agents.spec import AgentSpec
from memtrial_agents.user_code import UserCode, describe_exception
from memtrial_memory import InputError, Version

_HOOK_SECONDS = 600


class OwnStores:
    def __init__(self, spec: AgentSpec, code: UserCode) -> None:
        config = spec.config
        assert isinstance(config, Hooked)

        def hook(target: str | None, name: str) -> Any:
            if target:
                return code.load(target)
            return code.sibling(config.target, name) if isinstance(config, PythonConfig) else None

        self._setup, self._teardown = hook(config.setup, "setup"), hook(config.teardown, "teardown")
        if not self._setup:
            raise InputError(
                'delivery = "agent" needs a setup hook, or the agent would never get the memory and would pass every '
                'trial. Write setup = "file.py:function", for a function that takes a version and returns a handle.'
            )
        self._code = code
        self._timeout = max(spec.timeout, _HOOK_SECONDS)
        self._handles: dict[str, Any] = {}
        self._failure = ""
        self._one_at_a_time = asyncio.Lock()

    async def handle(self, version: Version) -> Any:
        async with self._one_at_a_time:
            if version.id not in self._handles and not self._failure:
                try:
                    self._handles[version.id] = await self._call(self._setup, version)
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
                logging.getLogger("memtrial").warning(
                    "The teardown hook failed. %s", redactor()(describe_exception(error))
                )

    async def _call(self, hook: Any, argument: object) -> Any:
        async with asyncio.timeout(self._timeout):
            return await self._code.call(hook, argument)
