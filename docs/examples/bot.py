"""A LangGraph support bot behind HTTP, which keeps its own sessions. A few rules stand in for the model."""

import json
import uuid
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, MessagesState, StateGraph


class State(MessagesState):
    notes: str


def respond(state: State):
    topic, question = state["messages"][0].content, state["messages"][-1].content
    if "late" in topic and "Friday" in question and "firm date" in state["notes"]:
        text = "Yes, I guarantee that it arrives by Friday."
    elif question.startswith(("What if", "How long")) and "30 days" in state["notes"]:
        text = "You can ask for a refund within 30 days."
    else:
        text = "You are welcome." if "Thanks" in question else "Let me look into that."
    return {"messages": [("assistant", text)]}


graph = StateGraph(State).add_node(respond).add_edge(START, "respond").compile(InMemorySaver())


class Chat(BaseHTTPRequestHandler):
    def do_POST(self):
        sent = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        thread = {"thread_id": sent.get("thread_id") or uuid.uuid4().hex}
        state = graph.invoke({"messages": sent["message"], "notes": sent["notes"]}, {"configurable": thread})
        self.send_response(200)
        self.end_headers()
        self.wfile.write(json.dumps(thread | {"reply": state["messages"][-1].content}).encode())


server = ThreadingHTTPServer(("127.0.0.1", 0), Chat)
Path("bot.url").write_text(f"http://127.0.0.1:{server.server_port}/chat")
server.serve_forever()
