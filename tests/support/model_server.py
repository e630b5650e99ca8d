"""Loopback servers that stand in for a web service and for an OpenAI-compatible model."""

import json
import threading
from dataclasses import dataclass, field, replace
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

HANG_UP = 0
"""As a status: close the connection without an answer."""


@dataclass(frozen=True)
class Response:
    status: int = 200
    body: Any = ""
    """Text and bytes are sent as they are, anything else as JSON. See ModelServer for what it adds."""
    headers: dict[str, str] = field(default_factory=dict)
    delay: float = 0


class Received(dict):
    """A request's JSON body, with its `path` and `headers`."""

    def __init__(self, body, path, headers):
        super().__init__(body)
        self.path, self.headers = path, headers


class LoopbackServer:
    def __init__(self, respond, handler):
        self.respond = respond
        self.requests = []
        self.connections = 0
        self._stopping = threading.Event()
        self._errors = []
        self._server = _Server(("127.0.0.1", 0), handler)
        self._server.owner = self
        self.url = f"http://127.0.0.1:{self._server.server_port}"

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *exception):
        self._stopping.set()
        self._server.shutdown()
        self._server.server_close()
        if self._errors:  # a mistake in a test must not pass for a fault in transport
            raise self._errors[0]


class JsonServer(LoopbackServer):
    """Calls `respond(body)` on a thread for each POST. It returns a Response, or just the body of a success."""

    def __init__(self, respond):
        super().__init__(respond, _Handler)

    def answer(self, request):
        self.requests.append(request)
        try:
            response = self.respond(request)
        except Exception as error:
            self._errors.append(error)
            response = Response(500, repr(error))
        response = response if isinstance(response, Response) else Response(200, response)
        return Response(HANG_UP) if self._stopping.wait(response.delay) else response


class ModelServer(JsonServer):
    """A text body becomes a chat completion, or an error's message if the status is not 200.

    A dict with "role" is the completion's message, as `calling` makes one. Any other body is sent as it is.
    """

    def __init__(self, respond):
        super().__init__(respond)
        self.url += "/v1"

    def answer(self, request):
        response = super().answer(request)
        body = response.body
        if isinstance(body, str):
            body = {"role": "assistant", "content": body} if response.status == 200 else {"error": {"message": body}}
        if isinstance(body, dict) and "role" in body:
            body = _completion(request, body)
        return replace(response, body=body)


def calling(*calls, content=None):
    """A message that calls tools, each given as (name, arguments)."""
    tool_calls = [
        {"id": f"call_{number}", "type": "function", "function": {"name": name, "arguments": json.dumps(arguments)}}
        for number, (name, arguments) in enumerate(calls)
    ]
    return {"role": "assistant", "content": content, "tool_calls": tool_calls}


def _completion(request, message):
    read, written = (len(json.dumps(part)) // 4 for part in (request.get("messages"), message))
    finish_reason = "tool_calls" if message.get("tool_calls") else "stop"
    return {
        "id": "chatcmpl-1",
        "object": "chat.completion",
        "created": 1,
        "model": request.get("model"),
        "choices": [{"index": 0, "message": message, "finish_reason": finish_reason}],
        "usage": {"prompt_tokens": read, "completion_tokens": written, "total_tokens": read + written},
    }


class _Server(ThreadingHTTPServer):
    request_queue_size = 256

    def process_request(self, request, client_address):
        self.owner.connections += 1
        super().process_request(request, client_address)

    def handle_error(self, request, client_address):
        """A client that gave up is part of many tests."""


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        response = self.server.owner.answer(Received(body, self.path, self.headers))
        if response.status == HANG_UP:
            self.close_connection = True
            return
        data = response.body if isinstance(response.body, str | bytes) else json.dumps(response.body)
        data = data.encode() if isinstance(data, str) else data
        self.send_response(response.status)
        for name, value in {
            "Content-Type": "application/json",
            "Content-Length": len(data),
            **response.headers,
        }.items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(data)

    def log_message(self, *arguments):
        pass
