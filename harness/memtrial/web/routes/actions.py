"""Actions: those that wait for a person, and the latest of the others."""

from dataclasses import dataclass
from typing import Literal

from fastapi import APIRouter
from pydantic import Field
from starlette.responses import HTMLResponse

from memtrial.web.rendering import page
from memtrial.web.routes.schemas import BodyWithActor, Id, Limit
from memtrial.web.site import SiteDep, UsersSiteDep
from memtrial_memory import ActionStatus
from memtrial_memory.effects import Actions, Execution

api = APIRouter(tags=["Actions"])
pages = APIRouter(prefix="/actions")

WaitingFor = Literal["approval", "reconciliation"]
_MOST_SHOWN = 30


@dataclass(frozen=True)
class ActionState:
    waiting_for: WaitingFor | None
    execution: Execution

    @classmethod
    def of(cls, execution: Execution) -> "ActionState":
        return cls(execution.waiting_for, execution)


class Ruling(BodyWithActor):
    note: str = ""
    seen: int | None = Field(None, description="How many steps the action had when you looked. If it has more: 409.")


class Reconciliation(Ruling):
    outcome: Literal["done", "not_done", "resend", "recover"]
    warning: str = Field("", description="To remember, for later crashes of this kind.")


@api.get("/actions")
def list_actions(site: UsersSiteDep, status: ActionStatus | None = None, limit: Limit = 50) -> list[ActionState]:
    """Newest first, with receipts and steps. Those that wait have the status `needs_person`."""
    return [ActionState.of(each) for each in Actions(site.reader).latest(status=status, limit=limit)]


@api.get("/actions/{id}")
def get_action(site: UsersSiteDep, id: Id) -> ActionState:
    """With its receipt and steps."""
    return ActionState.of(Actions(site.reader).get(id))


@api.post("/actions/{id}/approve")
def approve_action(site: UsersSiteDep, id: Id, body: Ruling) -> ActionState:
    """Let a worker send the request that policy held."""
    return ActionState.of(Actions(site.writer).approve(id, note=body.note, actor=body.name, seen=body.seen))


@api.post("/actions/{id}/reject")
def reject_action(site: UsersSiteDep, id: Id, body: Ruling) -> ActionState:
    """Cancel an action that has sent nothing."""
    return ActionState.of(Actions(site.writer).reject(id, note=body.note, actor=body.name, seen=body.seen))


@api.post("/actions/{id}/reconcile")
def reconcile_action(site: UsersSiteDep, id: Id, body: Reconciliation) -> ActionState:
    """Say what the provider's own records show."""
    return ActionState.of(Actions(site.writer).reconcile(id, actor=body.name, **body.model_dump(exclude={"actor"})))


@pages.get("")
def actions_page(site: SiteDep) -> HTMLResponse:
    actions = Actions(site.reader)
    return page(
        "actions.html",
        waiting={why: actions.waiting(why, limit=_MOST_SHOWN) for why in ("approval", "reconciliation")},
        counts=actions.counts().values(),
        latest=actions.latest(limit=_MOST_SHOWN),
    )


@pages.get("/{id}")
def action_page(site: SiteDep, id: str) -> HTMLResponse:
    return page("action.html", execution=Actions(site.reader).get(id))
