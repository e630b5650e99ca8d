"""A LangGraph agent that retrieves from its own store, for `delivery = "agent"`."""

import openai
from langchain_core.messages import SystemMessage
from langchain_openai import ChatOpenAI
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.runtime import Runtime
from langgraph.store.memory import InMemoryStore

from memtrial import Reply, Unavailable

NAMESPACE = ("desk", "notes")
INSTRUCTIONS = 'Route the ticket. Answer {"team": "billing"} or {"team": "technical"}.\n\nNotes:\n'
model = ChatOpenAI(model="gpt-4o-mini", max_retries=0)


def route(state: MessagesState, runtime: Runtime):
    found = runtime.store.search(NAMESPACE, query=state["messages"][-1].content, limit=20)
    notes = "\n".join(item.value["text"] for item in found)
    return {"messages": model.invoke([SystemMessage(INSTRUCTIONS + notes), *state["messages"]])}


graph = StateGraph(MessagesState).add_node(route).add_edge(START, "route")


def setup(version):
    """A store for each version, with the graph compiled against it."""
    store = InMemoryStore()  # give it production's index=..., or search() ignores the query
    for entry in version.entries:
        store.put(NAMESPACE, entry.key, {"text": entry.text})
    return graph.compile(store=store)


def decide(request):
    try:
        answer = request.store.invoke({"messages": request.case["text"]})["messages"][-1]
    except (openai.RateLimitError, openai.InternalServerError, openai.APIConnectionError) as error:
        raise Unavailable(str(error), throttled=isinstance(error, openai.RateLimitError)) from error
    usage = answer.usage_metadata or {}
    return Reply(answer.content, usage.get("input_tokens"), usage.get("output_tokens"), model=model.model_name)
