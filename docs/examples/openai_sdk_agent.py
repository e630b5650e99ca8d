"""An agent on the OpenAI Agents SDK, whose tool is a stub and whose calls can be graded."""

from typing import Literal

import openai
from pydantic import BaseModel

from agents import Agent, OpenAIChatCompletionsModel, Runner, ToolCallItem, function_tool, set_tracing_disabled
from memtrial import Reply, Unavailable

set_tracing_disabled(True)  # or the SDK uploads every run to OpenAI


class Routing(BaseModel):
    team: Literal["billing", "technical"]


@function_tool
def refund(amount: float) -> str:
    """Pay the customer back."""
    return "Refunded."  # a stub: a trial calls this hundreds of times


model = OpenAIChatCompletionsModel("gpt-4o-mini", openai.AsyncOpenAI(max_retries=0))
agent = Agent(name="desk", model=model, tools=[refund], output_type=Routing)


async def decide(request):
    with_memory = agent.clone(instructions=f"Route the ticket.\n\nNotes:\n{request.memory}")
    try:
        result = await Runner.run(with_memory, request.case["text"])
    except (openai.RateLimitError, openai.InternalServerError, openai.APIConnectionError) as error:
        raise Unavailable(str(error), throttled=isinstance(error, openai.RateLimitError)) from error
    usage = result.context_wrapper.usage
    calls = [item.raw_item for item in result.new_items if isinstance(item, ToolCallItem)]
    return Reply(result.final_output, usage.input_tokens, usage.output_tokens, calls, model=model.model)
