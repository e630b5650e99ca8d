"""A pydantic-ai agent, which takes the memory as its dependency."""

from typing import Literal

from pydantic import BaseModel
from pydantic_ai import Agent, RunContext
from pydantic_ai.exceptions import ModelAPIError, ModelHTTPError

from memtrial import Reply, Unavailable


class Routing(BaseModel):
    team: Literal["billing", "technical"]


agent = Agent("openai-chat:gpt-4o-mini", deps_type=str, output_type=Routing)


@agent.instructions
def instructions(context: RunContext[str]) -> str:
    return f"Route the ticket.\n\nNotes:\n{context.deps}"


async def decide(request):
    try:
        result = await agent.run(request.case["text"], deps=request.memory)
    except ModelAPIError as error:
        status = error.status_code if isinstance(error, ModelHTTPError) else None
        if status is None or status == 429 or status >= 500:
            raise Unavailable(str(error), throttled=status == 429) from error
        raise
    return Reply(result.output, result.usage.input_tokens, result.usage.output_tokens, model="gpt-4o-mini")
