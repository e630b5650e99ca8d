"""An agent that is a Python function."""

from memtrial_agents.protocol import Reply, Request
from memtrial_agents.usercode.functions import UserCode


class PythonAdapter:
    def __init__(self, code: UserCode, target: str) -> None:
        self._code = code
        self._function = code.load(target)

    async def call(self, request: Request) -> Reply:
        answer = await self._code.call(self._function, request)
        return answer if isinstance(answer, Reply) else Reply(answer)

    async def close(self) -> None:
        """The code is closed by its owner."""
