"""A loopback server for bodies that are not JSON, such as OTLP's."""

from http.server import BaseHTTPRequestHandler
from typing import Any, NamedTuple

from support.model_server import LoopbackServer


class Request(NamedTuple):
    method: str
    path: str
    headers: Any
    body: bytes


class ByteServer(LoopbackServer):
    """`respond(request)` returns a status, a body and any headers, or None to say nothing until the server closes."""

    def __init__(self, respond=lambda request: (200, b"")):
        super().__init__(respond, _Handler)

    def answer(self, request):
        self.requests.append(request)
        if (response := self.respond(request)) is None:
            self._stopping.wait()
        return response


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        if response := self.server.owner.answer(Request(self.command, self.path, self.headers, body)):
            self.send_response(response[0])
            self.send_header("Content-Length", str(len(response[1])))
            for name, value in dict(*response[2:]).items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(response[1])

    do_GET = do_CONNECT = do_POST

    def log_message(self, *arguments):
        pass
