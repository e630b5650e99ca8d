"""One adapter for each type of agent."""

from memtrial_agents.callers.spec import AgentSpec
from memtrial_agents.core.config import CommandConfig, HttpConfig, PythonConfig
from memtrial_agents.protocol import Adapter
from memtrial_agents.usercode.functions import UserCode


def open_adapter(spec: AgentSpec, code: UserCode) -> Adapter:
    config = spec.config
    if isinstance(config, PythonConfig):
        from memtrial_agents.callers.adapters.python import PythonAdapter

        return PythonAdapter(code, config.target)
    if isinstance(config, CommandConfig):
        from memtrial_agents.callers.adapters.command import CommandAdapter

        return CommandAdapter(config, spec.folder)
    if isinstance(config, HttpConfig):
        from memtrial_agents.callers.adapters.http import HttpAdapter

        return HttpAdapter(config)
    from memtrial_agents.callers.adapters.model import ModelAdapter
    from memtrial_agents.models import open_model

    assert spec.prompt is not None
    return ModelAdapter(open_model(config, spec.concurrency, spec.timeout), spec.prompt)
