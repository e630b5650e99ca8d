"""Records the files beside it: real frameworks and instrumentations, around a scripted model.

Install the packages in ON_PYPI, and from `tests` run `python -m files.traces.record NAME`, once for each name.
"""

import gzip
import json
import os
import sys
from importlib import import_module
from pathlib import Path

from opentelemetry import trace
from opentelemetry.exporter.otlp.proto.common.trace_encoder import encode_spans
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

from support.model_server import ModelServer
from support.shop_traffic import SESSIONS, shop_model

INSTRUCTIONS = "You work for a shop. PRIVATE-INSTRUCTIONS: look an order up before you refund it."


def look_up(order: int) -> str:
    """Find an order."""
    return "PRIVATE-RESULT: it arrives in 3 days."


def refund(order: int) -> str:
    """Pay an order back."""
    return "PRIVATE-RESULT: refunded."


def openai_loop():
    """No span is around the loop and none names a session, so each call of the model is a trace."""
    import openai

    client = openai.OpenAI()
    tools = [{"type": "function", "function": {"name": name, "parameters": {}}} for name in ("look_up", "refund")]
    for said in SESSIONS.values():
        messages = [{"role": "system", "content": INSTRUCTIONS}]
        for text in said:
            messages.append({"role": "user", "content": text})
            while messages[-1]["role"] != "assistant":
                reply = client.chat.completions.create(model="m", messages=messages, tools=tools).choices[0].message
                messages.append(reply.model_dump(exclude_none=True))
                for call in reply.tool_calls or ():
                    result = globals()[call.function.name](**json.loads(call.function.arguments))
                    messages.append({"role": "tool", "tool_call_id": call.id, "content": result})


def langgraph(**config):
    from langchain.agents import create_agent
    from langchain_openai import ChatOpenAI
    from langgraph.checkpoint.memory import InMemorySaver

    model = ChatOpenAI(model="m")
    agent = create_agent(model, [look_up, refund], system_prompt=INSTRUCTIONS, checkpointer=InMemorySaver())
    for session, said in SESSIONS.items():
        for text in said:
            own = {"configurable": {"thread_id": session}, "metadata": {"langfuse_session_id": session}}
            agent.invoke({"messages": [("user", text)]}, own | config)


def agents_sdk():
    import openai
    from openinference.instrumentation import using_session

    import agents

    model = agents.OpenAIChatCompletionsModel("m", openai.AsyncOpenAI())
    agent = agents.Agent(
        "shop", instructions=INSTRUCTIONS, model=model, tools=[*map(agents.function_tool, (look_up, refund))]
    )
    for session, said in SESSIONS.items():
        history = agents.SQLiteSession(session)
        with using_session(session):
            for text in said:
                agents.Runner.run_sync(agent, text, session=history)


def pydantic_ai():
    from pydantic_ai import Agent

    Agent.instrument_all()
    agent = Agent("openai-chat:m", instructions=INSTRUCTIONS, tools=[look_up, refund])
    for said in SESSIONS.values():
        history = []
        for text in said:
            history = agent.run_sync(text, message_history=history).all_messages()


def langfuse():
    from langfuse import Langfuse
    from langfuse.langchain import CallbackHandler

    Langfuse(
        public_key="pk", secret_key="sk", base_url=os.environ["OPENAI_BASE_URL"], span_exporter=InMemorySpanExporter()
    )
    langgraph(callbacks=[CallbackHandler()])


RECORDINGS = {
    "openinference-openai": (openai_loop, "openinference.instrumentation.openai:OpenAIInstrumentor"),
    "openinference-langgraph": (langgraph, "openinference.instrumentation.langchain:LangChainInstrumentor"),
    "openinference-agents": (agents_sdk, "openinference.instrumentation.openai_agents:OpenAIAgentsInstrumentor"),
    "openllmetry-openai": (openai_loop, "opentelemetry.instrumentation.openai:OpenAIInstrumentor"),
    "openllmetry-langgraph": (langgraph, "opentelemetry.instrumentation.langchain:LangchainInstrumentor"),
    "pydantic-ai": (pydantic_ai, None),
    "langfuse-langgraph": (langfuse, None),
}
ON_PYPI = """
langchain==1.7.1 langfuse==5.3.0 openinference-instrumentation-langchain==0.1.90
openinference-instrumentation-openai==0.1.81 openinference-instrumentation-openai-agents==2.6.0
opentelemetry-instrumentation-langchain==0.62.4 opentelemetry-instrumentation-openai==0.62.4
"""


def record(name):
    converse, instrumentor = RECORDINGS[name]
    provider = TracerProvider()
    provider.add_span_processor(SimpleSpanProcessor(exporter := InMemorySpanExporter()))
    trace.set_tracer_provider(provider)
    if instrumentor:
        module, attribute = instrumentor.split(":")
        getattr(import_module(module), attribute)().instrument(tracer_provider=provider)
    with ModelServer(shop_model) as model:
        os.environ.update(OPENAI_BASE_URL=model.url, OPENAI_API_KEY="none")
        converse()
    request = encode_spans(exporter.get_finished_spans()).SerializeToString()
    Path(__file__).with_name(f"{name}.pb.gz").write_bytes(gzip.compress(request, mtime=0))


if __name__ == "__main__":
    record(sys.argv[1])
