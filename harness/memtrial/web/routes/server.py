"""The server itself: its status, its API, signing in, and the health check."""

import re
from dataclasses import dataclass
from importlib.metadata import version

from fastapi import APIRouter, Request, Response
from pydantic import Field
from starlette.exceptions import HTTPException
from starlette.responses import HTMLResponse, PlainTextResponse

from memtrial.status import Check, phoenix_check, store_checks
from memtrial.web.access import SESSION_COOKIE, SESSION_SECONDS
from memtrial.web.guard import HEALTH
from memtrial.web.rendering import page
from memtrial.web.routes.schemas import Body
from memtrial.web.site import SiteDep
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


class Credentials(Body):
    token: str = Field(max_length=1000)


@api.get("/status")
def get_status(site: SiteDep) -> Status:
    """The database, the embedder and Phoenix are tried now. Of the model, it gives the last try."""
    try:
        site.ping()
        store, spent = store_checks(site.reader, site.reader.health()), site.chat.spent_today()
    except StoreError as error:
        untried = Check("Embedder", "note", "not tried, since the database says which one to use.")
        store, spent = [Check("Database", "failed", str(error)), untried], None
    return Status(_VERSION, [*store, site.judge.check(spent), phoenix_check(site.suite)])


@api.post("/status/model")
def try_model(site: SiteDep, body: Body) -> Check:
    """Make one small call to the model, under the daily cap."""
    site.judge.try_model()
    return site.judge.check(site.chat.spent_today())


@api.post("/session")
def sign_in(site: SiteDep, body: Credentials, request: Request, response: Response) -> Session:
    """For a browser: exchange the token for a cookie that lasts 12 hours."""
    if site.access.token and not site.access.is_token(body.token.strip()):
        raise HTTPException(401, "That is not this server's token.")
    over_tls = request.headers.get("origin", "").startswith("https:")
    response.set_cookie(SESSION_COOKIE, site.access.new_session(), SESSION_SECONDS, secure=over_tls, httponly=True)
    return Session(True)


@api.post("/session/end")
def sign_out(body: Body, response: Response) -> Session:
    """Have the browser drop its cookie."""
    response.delete_cookie(SESSION_COOKIE)
    return Session(False)


@pages.get("/status")
def status_page(site: SiteDep) -> HTMLResponse:
    has_model, has_token = site.judge.model is not None, site.access.token is not None
    return page("status.html", status=get_status(site), has_model=has_model, has_token=has_token)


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
def login_page(next: str = "/") -> HTMLResponse:
    return page("login.html", next=next if _OWN_ADDRESS.fullmatch(next) else "/")


@pages.api_route(HEALTH, methods=["GET", "HEAD"])
def health_check(site: SiteDep) -> PlainTextResponse:
    """It needs no token, so it says nothing of where the database is."""
    try:
        site.ping()
    except StoreError:
        return PlainTextResponse("The database does not answer.\n", 503)
    return PlainTextResponse("ok\n")
