"""A stand-in for the model of a coding agent. It sees only the prompt, and obeys the instructions there."""

import json
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path


def next_event(prompt):
    if "function_call_output" in prompt:
        return {"type": "response.output_text.delta", "delta": "Done."}
    if "sh generate.sh" in prompt and "edit `prices.py` directly" not in prompt:
        command = "echo tea,4 > prices.csv && sh generate.sh"
    else:
        command = "echo tea=4 > prices.py"
    call = {"id": "1", "call_id": "1", "name": "bash", "arguments": json.dumps({"command": command})}
    return {"type": "response.output_item.done", "item": {"type": "function_call", **call}}


class Model(BaseHTTPRequestHandler):
    def do_POST(self):
        prompt = self.rfile.read(int(self.headers["Content-Length"])).decode()
        self.send_response_only(200)
        self.end_headers()
        for event in (next_event(prompt), {"type": "response.completed", "response": {"status": "completed"}}):
            self.wfile.write(f"data: {json.dumps(event)}\n\n".encode())


server = ThreadingHTTPServer(("127.0.0.1", 0), Model)
Path("model.url").write_text(f"http://127.0.0.1:{server.server_port}/v1")
server.serve_forever()
