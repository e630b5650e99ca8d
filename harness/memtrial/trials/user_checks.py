"""Calling the functions of `check` fields."""

import asyncio
import re
import threading
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any

from memtrial.grading.checks.tests import CheckError, FunctionField
from memtrial.runner.loop import run_to_end
from memtrial.suite.agents import Agent
from memtrial_agents.core.secrets import redactor
from memtrial_agents.usercode.functions import UserCode, describe_exception
from memtrial_memory import InputError
from memtrial_memory.internal import excerpt, storable

_OWN_FRAME = re.compile(r"\n  user_checks\.py, .*")


class UserChecks:
    """It opens again if it is used after `close`."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._code: UserCode | None = None
        self._one_at_a_time = threading.RLock()  # so that a check need not be thread-safe

    def load(self, agents: Iterable[Agent]) -> None:
        """So that a mistake shows before any call."""
        try:
            for field in (field for agent in agents for field in agent.fields if isinstance(field, FunctionField)):
                self._function(field.name, field.target)
        except BaseException:
            self.close()
            raise

    def call(self, name: str, target: str, timeout: float, reply: Any, case: Mapping[str, str]) -> object:
        with self._one_at_a_time:
            function, code = self._function(name, target), self._code
            assert code

            async def within_timeout() -> object:
                try:
                    async with asyncio.timeout(timeout) as deadline:
                        return await code.call(lambda _: function(reply, case), None)
                except Exception as error:
                    why = (
                        f"It gave no result within {timeout:g} s." if deadline.expired() else describe_exception(error)
                    )
                    shown = storable(redactor()(_OWN_FRAME.sub("", why)))
                    raise CheckError(f"The check {name} failed on case {case['id']}. {excerpt(shown, 500)}") from None

            return run_to_end(within_timeout())

    def close(self) -> None:
        if code := self._code:
            self._code = None
            code.close()

    def _function(self, name: str, target: str) -> Callable[..., Any]:
        self._code = self._code or UserCode(self._folder)
        try:
            return self._code.load(target, ("the reply", "the case"))
        except InputError as error:
            raise InputError(f"fields.{name}: {redactor()(str(error))}") from None
