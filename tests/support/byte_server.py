"""A loopback server for bodies that are not JSON, such as OTLP's."""

import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any, NamedTuple


class Request(NamedTuple):
    method: str
    path: str
    headers: Any
    body: bytes


class ByteServer:
    """`respond(request)` returns a status and a body, or None to say nothing until the server closes."""

    def __init__(self, respond=lambda request: (200, b"")):
        self.respond, self.requests, self._closing = respond, [], threading.Event()
        self._server = ThreadingHTTPServer(("127.0.0.1", 0), _Handler)
        self._server.owner = self
        self.url = f"http://127.0.0.1:{self._server.server_port}"

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *exception):
        self._closing.set()
        self._server.shutdown()
        self._server.server_close()

    def answer(self, request):
        self.requests.append(request)
        if (response := self.respond(request)) is None:
            self._closing.wait()
        return response


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        if response := self.server.owner.answer(Request(self.command, self.path, self.headers, body)):
            self.send_response(response[0])
            self.send_header("Content-Length", str(len(response[1])))
            self.end_headers()
            self.wfile.write(response[1])

    do_GET = do_POST

    def log_message(self, *arguments):
        pass
