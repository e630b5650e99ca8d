"""The routes, put together behind the guard."""

from importlib.metadata import version
from typing import Any

from fastapi import Depends, FastAPI
from fastapi.security import HTTPBearer

from memtrial.web.errors import API, Failure, add_error_handlers
from memtrial.web.guard import Guard
from memtrial.web.routes import (
    accept,
    actions,
    chat,
    experiments,
    impact,
    memory,
    memory_changes,
    memory_pages,
    record_page,
    rollback,
    server,
    tasks,
    trials,
    users,
)
from memtrial.web.site import Site

_FAILURES: dict[int | str, dict[str, Any]] = {
    "4XX": {"model": Failure, "description": "The request was refused, and nothing was changed."},
    "503": {"model": Failure, "description": "The database or the embedder is unavailable."},
}


def create_app(site: Site) -> FastAPI:
    app = FastAPI(
        title="memtrial",
        version=version("memtrial"),
        openapi_url="/api/openapi.json",
        docs_url=None,  # both load scripts from the network
        redoc_url=None,
        redirect_slashes=False,
        generate_unique_id_function=lambda route: route.name,
    )
    app.state.site = site
    # The guard checks the token. This only tells the description's readers of it.
    described = [Depends(HTTPBearer(auto_error=False))] if site.sign_in.is_required else []
    for router in (
        trials.api,
        accept.api,
        rollback.api,
        experiments.api,
        memory.api,
        memory_changes.api,
        users.api,
        chat.api,
        actions.api,
        tasks.api,
        server.api,
    ):
        app.include_router(router, prefix=API, responses=_FAILURES, dependencies=described)
    for router in (
        trials.pages,
        impact.pages,
        accept.pages,
        rollback.pages,
        experiments.pages,
        memory_pages.pages,
        record_page.pages,
        chat.pages,
        actions.pages,
        tasks.pages,
        server.pages,
    ):
        app.include_router(router, include_in_schema=False)
    add_error_handlers(app)
    app.add_middleware(Guard, site=site)
    return app
