"""Returning `live` to an earlier version, after seeing what that would do."""

from dataclasses import dataclass
from typing import Annotated

from fastapi import APIRouter, Depends, Query
from pydantic import Field
from starlette.responses import RedirectResponse, Response

from memtrial.api import Project, RollbackPreview
from memtrial.web.rendering import address, page
from memtrial.web.routes.schemas import BodyWithActor, Offset
from memtrial.web.routes.trials import what_it_did
from memtrial.web.site import SiteDep, refuse_user
from memtrial_memory import InputError, NotFoundError, Release
from memtrial_memory.internal import LIVE, in_app

api = APIRouter(tags=["Trials"], dependencies=[Depends(refuse_user)])
pages = APIRouter(dependencies=[Depends(refuse_user)])

_ABOUT_VERSION = "One that has been live, by its id or the start of that. By default, the one before."
Target = Annotated[str, Query(max_length=200, description=_ABOUT_VERSION)]


class RollingBack(BodyWithActor):
    version: str = Field("", max_length=200, description=_ABOUT_VERSION)
    reason: str = Field("", max_length=10_000)
    override: bool = Field(False, description="Return to it despite its obstacles. Needs a reason, and is logged.")
    seen: str | None = Field(
        None, max_length=64, description="From `GET /rollback`. If that has changed since, the answer is 409."
    )


@dataclass(frozen=True, kw_only=True)
class RolledBack(Release):
    message: str


@api.get("/rollback")
def preview_rollback(site: SiteDep, version: Target = "") -> RollbackPreview:
    """What rolling back would change and invalidate now, and what stands against it."""
    return site.project.preview_rollback(version or None)


@api.post("/rollback")
def roll_back(site: SiteDep, body: RollingBack) -> RolledBack:
    """Return `live` to a version that it held before. With neither `seen` nor `version`, a repeat goes further back."""
    done = Project(site.writer).rollback(
        body.version or None, reason=body.reason, actor=body.name, override=body.override, seen=body.seen
    )
    return RolledBack(**vars(done), message=f"Rolled back. {what_it_did(done)}")


@pages.get("/rollback")
def rollback_page(
    site: SiteDep, version: Target = "", changes: Offset = 0, falls: Offset = 0, ends: Offset = 0, moves: Offset = 0
) -> Response:
    """The numbers are the offsets of its lists."""
    try:
        preview, why_not = site.project.preview_rollback(version or None), ""
    except NotFoundError:
        raise
    except InputError as error:
        preview, why_not = None, in_app(error)
    if preview and not version:  # or, once it is done, the same address would offer the next step back
        return RedirectResponse(address("/rollback", version=preview.target), 303)
    query = {"version": version, "changes": changes, "falls": falls, "ends": ends, "moves": moves}
    return page("rollback.html", preview=preview, why_not=why_not, log=site.reader.versions.log(LIVE), query=query)
