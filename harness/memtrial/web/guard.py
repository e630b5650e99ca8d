"""What every request passes before it reaches a route: its Host, its Origin, who sent it, its size and its turn."""

from contextlib import nullcontext, suppress
from urllib.parse import urlencode

from starlette.datastructures import MutableHeaders
from starlette.requests import ClientDisconnect, Request
from starlette.responses import RedirectResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from memtrial.web.access import host_name
from memtrial.web.errors import API, error_response, json_failure, wants_json
from memtrial.web.monitor import in_public, why_failed
from memtrial.web.request_queue import RequestQueue
from memtrial.web.sign_in import Credentials
from memtrial.web.site import READ_RETRY_SECONDS, Site
from memtrial.web.visitor import STRANGER, Visitor, visited_by
from memtrial_memory import StoreError

HEALTH = "/healthz"
LARGEST_BODY = 1_000_000
_READS = ("GET", "HEAD")
_NEED_NO_SIGN_IN = ("/login", f"{API}/session")
_SIGN_OUT = f"{API}/session/end"
_WORK_IN_AN_OUTAGE = (HEALTH, "/status", f"{API}/status", _SIGN_OUT, *_NEED_NO_SIGN_IN)
"""They wait for no slot. With the database gone they show nothing of it, so the last roster is good enough."""
_HEADERS = {
    "Cache-Control": "no-store",  # an erased text must not outlive its erasure in a browser
    "Content-Security-Policy": "frame-ancestors 'none'",  # each page adds its own policy
    "Cross-Origin-Resource-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}


class Guard:
    def __init__(self, app: ASGIApp, site: Site) -> None:
        self._app = app
        self._hosts = site.access.hosts
        self._sign_in = site.sign_in
        self._queue = RequestQueue()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            await self._app(scope, receive, send)
            return

        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(_HEADERS)
            await send(message)

        with suppress(ClientDisconnect):
            if refusal := await self._answer(Request(scope, receive), send_with_headers):
                await refusal(scope, receive, send_with_headers)

    async def _answer(self, request: Request, send: Send) -> Response | None:
        """Returns the refusal, unless a route has answered."""
        visitor = await self._admit(request)
        if isinstance(visitor, Response):
            return visitor
        body = await _body(request)
        if isinstance(body, Response):
            return body
        unread: list[Message] = [{"type": "http.request", "body": body}]

        async def replay() -> Message:
            return unread.pop() if unread else await request.receive()

        async with nullcontext() if request.scope["path"] in _WORK_IN_AN_OUTAGE else self._queue.turn():
            # A change can be held back for any time, by its sender or by the queue, and must not outlast a revocation.
            if request.method not in _READS and request.scope["path"] not in _WORK_IN_AN_OUTAGE:
                visitor = await self._admit(request) if self._sign_in.is_required else visitor
                if isinstance(visitor, Response):
                    return visitor
            with visited_by(visitor):
                await self._app(request.scope, replay, send)
        return None

    async def _admit(self, request: Request) -> Visitor | Response:
        path, headers, reads = request.scope["path"], request.headers, request.method in _READS
        if path == HEALTH and reads:  # a load balancer asks by address, and has no token
            return STRANGER
        # Another site can point its own name at this address, and its pages would then count as this app's.
        if host_name(headers.get("host", "")) not in self._hosts:
            return json_failure(421, "This server does not answer to that name. Add it with --allow-host.")
        if not reads and _is_cross_origin(request):
            return json_failure(403, "Only this app's own pages may change anything from a browser.")
        visitor = await self._identify(request)
        if isinstance(visitor, Response):
            return visitor
        if path not in _NEED_NO_SIGN_IN:
            if visitor is STRANGER:
                return _ask_to_sign_in(request)
            if not (reads or visitor.may_change or path == _SIGN_OUT):
                return json_failure(403, "Your role is read, so you can look but change nothing.")
        # A form on another site can send anything but JSON.
        if request.method == "POST" and headers.get("content-type", "").partition(";")[0].strip() != "application/json":
            return json_failure(415, "Send JSON, with Content-Type: application/json.")
        return visitor

    async def _identify(self, request: Request) -> Visitor | Response:
        given, works_anyway = Credentials.of(request), request.scope["path"] in _WORK_IN_AN_OUTAGE
        request.state.outage = None
        try:
            return await self._sign_in.identify(given, patience=0 if works_anyway else READ_RETRY_SECONDS)
        except StoreError as outage:
            visitor, request.state.outage = self._sign_in.last_known(given), outage
            if works_anyway and (visitor is not STRANGER or request.scope["path"] in _NEED_NO_SIGN_IN):
                return visitor
            why = in_public(outage) if visitor is STRANGER else why_failed(outage)
            with visited_by(visitor):
                return await error_response(request, StoreError(f"Database failed. {why}"))


def _ask_to_sign_in(request: Request) -> Response:
    if wants_json(request):
        message = "Sign in again, or send the token as: Authorization: Bearer TOKEN"
        return json_failure(401, message, {"WWW-Authenticate": "Bearer"})
    wanted = f"{request.scope['path']}?{request.scope['query_string'].decode(errors='replace')}".removesuffix("?")
    return RedirectResponse(f"/login?{urlencode({'next': wanted}, errors='replace')}", 303)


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
