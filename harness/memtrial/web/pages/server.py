"""Pages about the server itself: its status, its API, signing in, and the health check."""

import re

from fastapi import APIRouter, Request
from starlette.responses import HTMLResponse, PlainTextResponse

from memtrial.web.api.status import get_status
from memtrial.web.guard import HEALTH
from memtrial.web.rendering import page
from memtrial.web.site import SiteDep
from memtrial_memory import StoreError

router = APIRouter()

_OWN_ADDRESS = re.compile(r"/([a-z][!-\[\]-~]*|\?[!-~]*)?")  # a browser reads // and /\ as the start of another site


@router.get("/status")
def status_page(site: SiteDep) -> HTMLResponse:
    has_model, has_token = site.judge.model is not None, site.access.token is not None
    return page("status.html", status=get_status(site), has_model=has_model, has_token=has_token)


@router.get("/api")
def api_page(request: Request) -> HTMLResponse:
    described = request.app.openapi()
    operations = [
        {**operation, "path": path, "method": method, "tag": operation["tags"][0]}
        for path, methods in described["paths"].items()
        for method, operation in methods.items()
    ]
    return page("api.html", operations=operations, schemas=described["components"]["schemas"])


@router.get("/login")
def login_page(next: str = "/") -> HTMLResponse:
    return page("login.html", next=next if _OWN_ADDRESS.fullmatch(next) else "/")


@router.api_route(HEALTH, methods=["GET", "HEAD"])
def health_check(site: SiteDep) -> PlainTextResponse:
    """It needs no token, so it says nothing of where the database is."""
    try:
        site.ping()
    except StoreError:
        return PlainTextResponse("The database does not answer.\n", 503)
    return PlainTextResponse("ok\n")
