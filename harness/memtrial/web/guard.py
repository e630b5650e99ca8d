"""What every request passes before it reaches a route: its Host, its Origin, the token, its size and its turn."""

import asyncio
from contextlib import nullcontext
from urllib.parse import urlencode

from starlette.datastructures import MutableHeaders
from starlette.requests import ClientDisconnect, Request
from starlette.responses import RedirectResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from memtrial.web.access import SESSION_COOKIE, Access, host_name
from memtrial.web.errors import API, json_failure, wants_json

HEALTH = "/healthz"
LARGEST_BODY = 1_000_000
_CONCURRENCY = 32  # routes share 40 threads, so slow ones can never keep the health check waiting for one
_NEED_NO_TOKEN = ("/login", f"{API}/session")
_HEADERS = {
    "Cache-Control": "no-store",  # an erased text must not outlive its erasure in a browser
    "Content-Security-Policy": "frame-ancestors 'none'",  # each page adds its own policy
    "Cross-Origin-Resource-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}


class Guard:
    def __init__(self, app: ASGIApp, access: Access) -> None:
        self._app = app
        self._access = access
        self._slots = asyncio.Semaphore(_CONCURRENCY)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            await self._app(scope, receive, send)
            return

        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(_HEADERS)
            await send(message)

        request = Request(scope, receive)
        try:
            admitted = self._refusal(request) or await _body(request)
        except ClientDisconnect:
            return
        if isinstance(admitted, Response):
            await admitted(scope, receive, send_with_headers)
            return
        unread: list[Message] = [{"type": "http.request", "body": admitted}]

        async def replay() -> Message:
            return unread.pop() if unread else await receive()

        async with nullcontext() if scope["path"] == HEALTH else self._slots:
            await self._app(scope, replay, send_with_headers)

    def _refusal(self, request: Request) -> Response | None:
        path, headers, reads = request.scope["path"], request.headers, request.method in ("GET", "HEAD")
        if path == HEALTH and reads:  # a load balancer asks by address, and has no token
            return None
        # Another site can point its own name at this address, and its pages would then count as this app's.
        if host_name(headers.get("host", "")) not in self._access.hosts:
            return json_failure(421, "This server does not answer to that name. Add it with --allow-host.")
        if not reads and _is_cross_origin(request):
            return json_failure(403, "Only this app's own pages may change anything from a browser.")
        if path not in _NEED_NO_TOKEN and not self._is_signed_in(request):
            if wants_json(request):
                message = "Sign in again, or send the token as: Authorization: Bearer TOKEN"
                return json_failure(401, message, {"WWW-Authenticate": "Bearer"})
            wanted = f"{path}?{request.scope['query_string'].decode(errors='replace')}".removesuffix("?")
            return RedirectResponse(f"/login?{urlencode({'next': wanted}, errors='replace')}", 303)
        # A form on another site can send anything but JSON.
        if request.method == "POST" and headers.get("content-type", "").partition(";")[0].strip() != "application/json":
            return json_failure(415, "Send JSON, with Content-Type: application/json.")
        return None

    def _is_signed_in(self, request: Request) -> bool:
        scheme, _, token = request.headers.get("authorization", "").partition(" ")
        return (
            self._access.token is None
            or (scheme.lower() == "bearer" and self._access.is_token(token.strip()))
            or self._access.is_session(request.cookies.get(SESSION_COOKIE, ""))
        )


def _is_cross_origin(request: Request) -> bool:
    """A program sends neither header. The scheme is not compared, since TLS may end at a proxy."""
    origin, site = request.headers.get("origin"), request.headers.get("sec-fetch-site", "same-origin")
    return site != "same-origin" or (
        origin is not None and origin.partition("://")[2].lower() != request.headers["host"].lower()
    )


async def _body(request: Request) -> bytes | Response:
    too_large = json_failure(413, f"A request may have {LARGEST_BODY:,} bytes at most. Split or shorten it.")
    if int(request.headers.get("content-length", 0)) > LARGEST_BODY:
        return too_large
    body = bytearray()
    async for chunk in request.stream():
        body += chunk
        if len(body) > LARGEST_BODY:
            return too_large
    return bytes(body)
