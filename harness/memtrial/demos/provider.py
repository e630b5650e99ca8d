"""A stand-in for a payment or mail provider, on loopback. It keeps its own ledger, and knows nothing of the store.

It follows the Idempotency-Key header convention: a repeat gets the first answer, a repeat that overlaps the first
gets 409, and a different request under a known key gets 422.
"""

import json
import threading
from collections.abc import Callable
from contextlib import suppress
from dataclasses import asdict, dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any, Self

Answer = tuple[int, dict[str, Any]]


@dataclass(frozen=True)
class Received:
    path: str
    key: str
    body: Any
    headers: dict[str, str]


class Provider:
    def __init__(self, ledger_file: Path | None = None) -> None:
        """With a `ledger_file`, it carries on from the last provider that had that file, and knows the same keys."""
        self.received: list[Received] = []
        self.ledger: list[Received] = []
        """The requests that it acted on."""
        self.on_arrival: Callable[[Received], Answer | None] = lambda request: None
        """An answer from this is given in place of the provider's, as by a gateway in front of it."""
        self.before_acting: Callable[[Received], object] = lambda request: None
        self.after_acting: Callable[[Received], object] = lambda request: None
        self._lock = threading.Lock()
        self._keys: dict[str, tuple[object, Answer | None]] = {}
        self._ledger_file = ledger_file
        if ledger_file and ledger_file.exists():
            with ledger_file.open(encoding="utf-8") as lines:
                for line in filter(str.strip, lines):
                    self._enter(Received(**json.loads(line)))
        self._server = _Server(self._answer)
        self.url = f"http://127.0.0.1:{self._server.server_port}"

    def __enter__(self) -> Self:
        threading.Thread(target=self._server.serve_forever, args=[0.02], daemon=True).start()
        return self

    def __exit__(self, *exception: object) -> None:
        self._server.shutdown()
        self._server.server_close()

    def forget_keys(self) -> None:
        with self._lock:
            self._keys.clear()

    def _answer(self, request: Received) -> Answer:
        self.received.append(request)
        if answer := self.on_arrival(request):
            return answer
        if not request.key:
            return 400, {"error": "The header with the key is missing."}
        fingerprint = (request.path, request.body)
        with self._lock:
            if known := self._keys.get(request.key):
                if known[0] != fingerprint:
                    return 422, {"error": "This key was used for a different request."}
                return known[1] or (409, {"error": "A request with this key is in progress."})
            self._keys[request.key] = (fingerprint, None)
        self.before_acting(request)
        with self._lock:
            answer = self._enter(request)
            if self._ledger_file:
                with self._ledger_file.open("a", encoding="utf-8") as file:
                    print(json.dumps(asdict(request)), file=file)
        self.after_acting(request)
        return answer

    def _enter(self, request: Received) -> Answer:
        self.ledger.append(request)
        answer = 201, {"id": f"op_{len(self.ledger)}"}
        self._keys[request.key] = ((request.path, request.body), answer)
        return answer


class _Server(ThreadingHTTPServer):
    request_queue_size = 128

    def __init__(self, answer: Callable[[Received], Answer]) -> None:
        super().__init__(("127.0.0.1", 0), _Request)
        self.answer = answer


class _Request(BaseHTTPRequestHandler):
    server: _Server

    def handle(self) -> None:
        with suppress(ConnectionError):  # its clients get killed
            super().handle()

    def do_POST(self) -> None:
        try:
            body = json.loads(self.rfile.read(int(self.headers.get("Content-Length", 0))))
        except ValueError:
            status, answer = 400, {"error": "The body is not JSON."}
        else:
            key = self.headers.get("Idempotency-Key", "")
            status, answer = self.server.answer(Received(self.path, key, body, dict(self.headers)))
        data = json.dumps(answer).encode()
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(data)))
        self.end_headers()
        self.wfile.write(data)

    def log_message(self, format: str, *args: object) -> None:
        pass
