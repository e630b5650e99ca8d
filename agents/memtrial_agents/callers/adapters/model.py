"""An agent that is one call to a model."""

from memtrial_agents.models.base import Model, Question
from memtrial_agents.models.prompt import Prompt, case_message
from memtrial_agents.protocol import Reply, Request


class ModelAdapter:
    def __init__(self, model: Model, prompt: Prompt) -> None:
        self._model = model
        self._prompt = prompt

    async def call(self, request: Request) -> Reply:
        prompt = self._prompt
        system, user = prompt.system(request.memory), case_message(request.case)
        return await self._model.ask(
            Question(system, user, prompt.schema, prompt.tools, request.seed, request.traceparent)
        )

    async def close(self) -> None:
        await self._model.close()
