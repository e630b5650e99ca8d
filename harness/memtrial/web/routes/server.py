"""The server itself: its status, its API, signing in, and the health check."""

import re
from dataclasses import dataclass
from importlib.metadata import version

from fastapi import APIRouter, Request, Response
from pydantic import Field
from starlette.concurrency import run_in_threadpool
from starlette.exceptions import HTTPException
from starlette.responses import HTMLResponse, PlainTextResponse

from memtrial.reviewers import SESSION_SECONDS
from memtrial.status import Check
from memtrial.web.access import cookie_name
from memtrial.web.guard import HEALTH
from memtrial.web.monitor import in_public
from memtrial.web.rendering import page
from memtrial.web.routes.schemas import Body
from memtrial.web.sign_in import Credentials
from memtrial.web.site import Site, SiteDep
from memtrial.web.visitor import STRANGER, current_visitor
from memtrial_memory import StoreError

api = APIRouter(tags=["Server"])
pages = APIRouter()

_VERSION = version("memtrial")
_OWN_ADDRESS = re.compile(r"/([a-z][!-\[\]-~]*|\?[!-~]*)?")  # a browser reads // and /\ as the start of another site


@dataclass(frozen=True)
class Status:
    version: str
    checks: list[Check]


@dataclass(frozen=True)
class Session:
    signed_in: bool
    message: str = ""


class NewSession(Body):
    token: str = Field(max_length=1000)


@api.get("/status")
async def get_status(site: SiteDep, request: Request) -> Status:
    """The database and Phoenix are tried now. So is the embedder, or once a minute if it costs money.

    Of the model, it gives the latest call.
    """
    return Status(_VERSION, await site.monitor.checks(current_visitor().may_change, request.state.outage))


@api.post("/status/model")
def try_model(site: SiteDep, body: Body) -> Check:
    """Make one small call to the model, under the daily cap."""
    return site.judge.try_model()


@api.post("/session")
async def sign_in(site: SiteDep, body: NewSession, request: Request, response: Response) -> Session:
    """For a browser: exchange a reviewer's token, or MEMTRIAL_TOKEN, for a cookie that lasts 12 hours."""
    token = body.token.strip()
    try:
        if await site.sign_in.identify(Credentials(token)) is STRANGER:
            raise HTTPException(401, "That is not this server's token, or it has been revoked.")
    except StoreError as error:
        raise StoreError(f"Database failed, so the token cannot be checked. {in_public(error)}") from None
    session = await run_in_threadpool(site.sign_in.start_session, token)
    over_tls = request.headers.get("origin", "").startswith("https:")
    response.set_cookie(cookie_name(request.headers["host"]), session, SESSION_SECONDS, secure=over_tls, httponly=True)
    return Session(True)


@api.post("/session/end")
async def sign_out(site: SiteDep, body: Body, request: Request, response: Response) -> Session:
    """End the cookie's session, on every server of this store."""
    response.delete_cookie(cookie_name(request.headers["host"]))
    if await site.sign_in.end_session(Credentials.of(request).session):
        return Session(False, "You have signed out.")
    return Session(False, "You have signed out of this server. It will tell the database as soon as that takes writes.")


@pages.get("/status")
async def status_page(site: SiteDep, request: Request) -> HTMLResponse:
    return page("status.html", status=await get_status(site, request), has_model=site.judge.model is not None)


@pages.get("/api")
def api_page(request: Request) -> HTMLResponse:
    described = request.app.openapi()
    operations = [
        {**operation, "path": path, "method": method, "tag": operation["tags"][0]}
        for path, methods in described["paths"].items()
        for method, operation in methods.items()
    ]
    return page("api.html", operations=operations, schemas=described["components"]["schemas"])


@pages.get("/login")
async def login_page(site: SiteDep, request: Request, next: str = "/") -> HTMLResponse:
    """It says if the database has failed, since the Status page is then out of a reviewer's reach."""
    failure = in_public(request.state.outage) if request.state.outage else await _database_failure(site)
    return page("login.html", next=next if _OWN_ADDRESS.fullmatch(next) else "/", failure=failure)


@pages.api_route(HEALTH, methods=["GET", "HEAD"])
async def health_check(site: SiteDep) -> PlainTextResponse:
    """It needs no token, so it says nothing of where the database is."""
    failure = await _database_failure(site)
    return PlainTextResponse(f"{failure or 'ok'}\n", 503 if failure else 200)


async def _database_failure(site: Site) -> str | None:
    try:
        await site.monitor.ping()
    except StoreError as error:
        return in_public(error)
    return None
