"""Actions that wait for a person, and the latest of the others."""

from fastapi import APIRouter
from starlette.responses import HTMLResponse

from memtrial.web.rendering import page
from memtrial.web.site import SiteDep
from memtrial_memory.effects import Actions

router = APIRouter(prefix="/actions")

_MOST_SHOWN = 30


@router.get("")
def actions_page(site: SiteDep) -> HTMLResponse:
    actions = Actions(site.reader)
    return page(
        "actions.html",
        waiting={why: actions.waiting(why, limit=_MOST_SHOWN) for why in ("approval", "reconciliation")},
        counts=actions.counts().values(),
        latest=actions.latest(limit=_MOST_SHOWN),
    )


@router.get("/{id}")
def action_page(site: SiteDep, id: str) -> HTMLResponse:
    return page("action.html", execution=Actions(site.reader).get(id))
