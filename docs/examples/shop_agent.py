"""A pydantic-ai agent that keeps a history for each session, and reports its tool calls."""

from pydantic_ai import Agent

from memtrial import Reply


def look_up(order: int) -> str:
    return "It arrives in 3 days."


def refund(order: int) -> str:
    return "Refunded."  # a stub: a trial calls this many times


agent = Agent("openai-chat:gpt-4o-mini", tools=[look_up, refund])
sessions = {}


async def reply(request):
    history = sessions.get(request.session)
    result = await agent.run(request.message, instructions=request.memory, message_history=history)
    sessions[request.session] = result.all_messages()
    calls = [call for message in result.new_messages() if message.kind == "response" for call in message.tool_calls]
    return Reply(result.output, tool_calls=calls)
