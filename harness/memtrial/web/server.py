"""Listening, and running the app until it is stopped."""

import errno
import logging
import socket

import uvicorn

from memtrial.web.app import create_app
from memtrial.web.site import Site
from memtrial_memory import InputError


def listen(host: str, port: int) -> socket.socket:
    try:
        family = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)[0][0]
        listener = socket.create_server((host, port), family=family, backlog=1024)
    except (OSError, UnicodeError) as error:
        in_use = getattr(error, "errno", None) == errno.EADDRINUSE
        why = "the port is in use. Name another with --port" if in_use else f"{error}. Check --host and --port"
        raise InputError(f"Cannot listen on {host}, port {port}: {why}.") from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def home_page(listener: socket.socket) -> str:
    host, port = listener.getsockname()[:2]
    shown = "localhost" if host in ("0.0.0.0", "::") else f"[{host}]" if ":" in host else host
    return f"http://{shown}:{port}/"


def server_for(site: Site) -> uvicorn.Server:
    logging.getLogger("psycopg.pool").setLevel(logging.ERROR)  # in an outage it warns of each try, and answers say why
    config = uvicorn.Config(
        create_app(site),
        log_level="warning",
        access_log=False,  # an address can hold what someone searched for
        server_header=False,
        lifespan="off",
        ws="none",
        timeout_keep_alive=75,  # longer than a load balancer keeps a connection idle
        timeout_graceful_shutdown=20,
    )
    return uvicorn.Server(config)
