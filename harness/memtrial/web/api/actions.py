from dataclasses import dataclass
from typing import Literal

from fastapi import APIRouter
from pydantic import Field

from memtrial.web.api.schemas import BodyWithActor, Id, Limit
from memtrial.web.site import SiteDep
from memtrial_memory import ActionStatus
from memtrial_memory.effects import Actions, Execution

router = APIRouter(tags=["Actions"])

WaitingFor = Literal["approval", "reconciliation"]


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


@router.get("/actions")
def list_actions(site: SiteDep, status: ActionStatus | None = None, limit: Limit = 50) -> list[ActionState]:
    """Newest first, with receipts and steps. Those that wait have the status `needs_person`."""
    return [ActionState.of(each) for each in Actions(site.reader).latest(status=status, limit=limit)]


@router.get("/actions/{id}")
def get_action(site: SiteDep, id: Id) -> ActionState:
    """With its receipt and steps."""
    return ActionState.of(Actions(site.reader).get(id))


@router.post("/actions/{id}/approve")
def approve_action(site: SiteDep, id: Id, body: Ruling) -> ActionState:
    """Let a worker send the request that policy held."""
    return ActionState.of(Actions(site.writer).approve(id, note=body.note, actor=body.name, seen=body.seen))


@router.post("/actions/{id}/reject")
def reject_action(site: SiteDep, id: Id, body: Ruling) -> ActionState:
    """Cancel an action that has sent nothing."""
    return ActionState.of(Actions(site.writer).reject(id, note=body.note, actor=body.name, seen=body.seen))


@router.post("/actions/{id}/reconcile")
def reconcile_action(site: SiteDep, id: Id, body: Reconciliation) -> ActionState:
    """Say what the provider's own records show."""
    return ActionState.of(Actions(site.writer).reconcile(id, actor=body.name, **body.model_dump(exclude={"actor"})))
