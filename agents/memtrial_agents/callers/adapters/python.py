"""An agent that is a Python function."""

from typing import ClassVar, Literal

from memtrial_agents.callers.agent_types import AgentSpec, AgentType, Function, FunctionAdapter
from memtrial_agents.core.config import Target
from memtrial_agents.protocol import Adapter
from memtrial_agents.usercode.functions import UserCode


class PythonConfig(AgentType):
    """A Python function, sync or async, that takes a Request."""

    type: Literal["python"] = "python"
    target: Target
    """The function, as "path/to/file.py:function" or "package.module:function"."""

    is_service: ClassVar[bool] = False

    def open_adapter(self, spec: AgentSpec, code: UserCode) -> Adapter:
        return FunctionAdapter(code, code.load(self.target))

    def python_targets(self) -> list[str]:
        return [self.target, *super().python_targets()]

    def store_hooks(self, code: UserCode) -> tuple[Function | None, Function | None]:
        setup, teardown = super().store_hooks(code)
        return setup or code.sibling(self.target, "setup"), teardown or code.sibling(self.target, "teardown")
