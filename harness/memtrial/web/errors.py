"""Errors as answers: JSON for the API, and a page for a person."""

import logging
import traceback
from collections.abc import Mapping

from fastapi import FastAPI
from fastapi.exceptions import RequestValidationError
from pydantic import BaseModel
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.types import ASGIApp, Receive, Scope, Send

from memtrial.web.rendering import page
from memtrial_agents.core.secrets import redactor
from memtrial_memory import ConflictError, InputError, MemtrialError, NotFoundError
from memtrial_memory.internal import excerpt, in_app, storable

API = "/api/v1"
_LOG = logging.getLogger("uvicorn.error")
_STATUSES = ((NotFoundError, 404), (InputError, 400), (ConflictError, 409))
_TITLES = {400: "That cannot be shown", 404: "Not found", 503: "Unavailable"}


class Failure(BaseModel):
    error: str


def wants_json(request: Request) -> bool:
    return str(request.scope["path"]).startswith("/api/")


def json_failure(status: int, message: str, headers: Mapping[str, str] | None = None) -> Response:
    return JSONResponse({"error": message}, status, headers)


def add_error_handlers(app: FastAPI) -> None:
    for kind in (MemtrialError, RequestValidationError, HTTPException):
        app.add_exception_handler(kind, error_response)
    app.add_middleware(_catch_unexpected_errors)


def _catch_unexpected_errors(app: ASGIApp) -> ASGIApp:
    """A handler for Exception would answer from outside the guard, and have the server log any secret in it."""

    async def call(scope: Scope, receive: Receive, send: Send) -> None:
        try:
            await app(scope, receive, send)
        except Exception as error:
            _LOG.error(redactor()(traceback.format_exc()))
            response = await error_response(Request(scope), error)
            await response(scope, receive, send)

    return call


async def error_response(request: Request, error: Exception) -> Response:
    status, message = _explain(error)
    message = storable(redactor()(message))
    if status == 503:
        _LOG.warning(message)
    if wants_json(request):
        return json_failure(status, message, getattr(error, "headers", None))
    return page("failure.html", status, title=_TITLES.get(status, "That did not work"), message=message)


def _explain(error: Exception) -> tuple[int, str]:
    if isinstance(error, MemtrialError):
        return next((status for kind, status in _STATUSES if isinstance(error, kind)), 503), in_app(error)
    if isinstance(error, RequestValidationError):
        faults = (f"{excerpt('.'.join(map(str, each['loc'])))}: {each['msg']}." for each in error.errors()[:5])
        return 400, " ".join(faults)
    if isinstance(error, HTTPException):
        return error.status_code, "There is nothing at this address." if error.status_code == 404 else error.detail
    return 500, "memtrial itself failed. The server's log says where."
