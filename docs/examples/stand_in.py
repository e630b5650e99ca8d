"""A stand-in for an OpenAI-compatible model with tools. It acts on what its prompt says."""

import json
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path


def answer(messages):
    prompt, last = messages[0]["content"], messages[-1]
    refunds = "delivered" in last["content"] or (last["content"] == "pending" and "try it again" in prompt)
    if last["role"] == "user" or refunds:
        call = {"name": "refund", "arguments": '{"amount": 20}'} if refunds else {"name": "look_up", "arguments": "{}"}
        return {"tool_calls": [{"id": "1", "type": "function", "function": call}]}
    return {"content": "It is on its way." if "way" in last["content"] else "I have refunded you."}


class Model(BaseHTTPRequestHandler):
    def do_POST(self):
        messages = json.loads(self.rfile.read(int(self.headers["Content-Length"])))["messages"]
        self.send_response(200)
        self.end_headers()
        self.wfile.write(json.dumps({"choices": [{"message": answer(messages)}]}).encode())


server = ThreadingHTTPServer(("127.0.0.1", 0), Model)
Path("model.url").write_text(f"http://127.0.0.1:{server.server_port}/v1")
server.serve_forever()
