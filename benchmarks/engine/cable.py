"""A TCP relay on loopback that can be cut, while the programs at its ends keep running."""

import select
import socket
import socketserver
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import Any
from urllib.parse import urlsplit

_KEEPALIVE_SECONDS = 60


@dataclass(eq=False)
class Cut:
    holds: bool
    caught_traffic: bool = False


class Cable(socketserver.ThreadingTCPServer):
    """Forwards to a server on this machine. `url` is that server's, by way of the cable."""

    daemon_threads = True
    request_queue_size = 128

    def __init__(self, url: str) -> None:
        super().__init__(("127.0.0.1", 0), socketserver.BaseRequestHandler)
        self._port = urlsplit(url).port or 0
        self.url = url.replace(f"127.0.0.1:{self._port}", f"127.0.0.1:{self.server_address[1]}")
        self._cuts: list[Cut] = []
        self._changed = threading.Condition()
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def __exit__(self, *exception: object) -> None:
        self.shutdown()
        self.server_close()

    @contextmanager
    def cut(self, holds: bool = False) -> Iterator[Cut]:
        """Neither end is told. What is sent arrives late if it `holds`, and is otherwise lost with its connection."""
        with self._changed:
            self._cuts.append(cut := Cut(holds))
        try:
            yield cut
        finally:
            with self._changed:
                self._cuts.remove(cut)
                self._changed.notify_all()

    def finish_request(self, client: Any, address: object) -> None:
        with suppress(OSError), socket.create_connection(("127.0.0.1", self._port)) as server:
            other_end = {client: server, server: client}
            for end in other_end:
                end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            while True:
                data = _receive(source := select.select(list(other_end), [], [])[0][0])
                if not self._gets_through():
                    break
                if not data:
                    return
                other_end[source].sendall(data)
            # Not even a close gets through now, so each end stays open until it gives up.
            still_open = list(other_end)
            while still_open and (ready := select.select(still_open, [], [], _KEEPALIVE_SECONDS)[0]):
                still_open = [end for end in still_open if end not in ready or _receive(end)]

    def _gets_through(self) -> bool:
        with self._changed:
            while self._cuts:
                for cut in self._cuts:
                    cut.caught_traffic = True
                if not all(cut.holds for cut in self._cuts):
                    return False
                self._changed.wait()
        return True


def _receive(end: socket.socket) -> bytes:
    """Nothing, once it has closed."""
    try:
        return end.recv(65536)
    except ConnectionError:
        return b""
