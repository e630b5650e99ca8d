"""Actions: those that wait for a person, and all the others."""

from dataclasses import dataclass
from typing import Annotated, Literal

from fastapi import APIRouter, Query, Response
from pydantic import Field
from starlette.responses import HTMLResponse

from memtrial.web.action_wording import standing
from memtrial.web.rendering import page
from memtrial.web.routes.schemas import BodyWithActor, Id, Limit, Offset
from memtrial.web.site import Site, UsersSiteDep
from memtrial_memory import ActionStatus, ConflictError
from memtrial_memory.effects import Actions, Execution
from memtrial_memory.internal import (
    ActionFilter,
    ActionState,
    Reader,
    WaitingFor,
    Window,
    action_names,
    find_actions,
    latest_change,
    read_queue,
    read_state,
    read_states,
)

api = APIRouter(tags=["Actions"])
pages = APIRouter(prefix="/actions")

_PAGE_SIZE = 30
_MOST_NAMES = 200  # the search finds any other
_STATUSES = {
    "approval": "Waits for approval",
    "reconciliation": "Waits for reconciliation",
    **{status.value: status.replace("_", " ").capitalize() for status in ActionStatus},
}
_RECONCILED = {"done": "as done", "not_done": "as not done", "resend": "to be resent", "recover": "to be recovered"}


@dataclass(frozen=True)
class RuledAction(ActionState):
    message: str


class Ruling(BodyWithActor):
    note: str = ""
    seen: int | None = Field(None, description="How many steps the action had when you looked. If it has more: 409.")


class ActionApproval(Ruling):
    seen_doubts: list[str] | None = Field(
        None, description="The ids of the `doubts` that you saw. With a new one: 409."
    )


class Reconciliation(Ruling):
    outcome: Literal["done", "not_done", "resend", "recover"]
    warning: str = Field("", description="To remember, for later crashes of this kind.")


@api.get("/actions")
def list_actions(
    site: UsersSiteDep,
    response: Response,
    status: ActionStatus | None = None,
    waiting_for: WaitingFor | None = None,
    name: str = "",
    containing: Annotated[str, Query(description="Words of the name, request or decision. Or an id or key.")] = "",
    limit: Limit = 50,
    offset: Offset = 0,
) -> list[ActionState]:
    """Newest first, with receipts and steps. Those that wait have the status `needs_person`.

    The header X-Total-Count says how many match.
    """
    wanted = ActionFilter(status, waiting_for, name, containing)
    found = site.reader.engine.read(lambda reader: find_actions(reader, wanted, Window(limit, offset)))
    response.headers["X-Total-Count"] = str(found.total)
    return list(found)


@api.get("/actions/{id}")
def get_action(site: UsersSiteDep, id: Id) -> ActionState:
    """With its receipt and steps."""
    return site.reader.engine.read(lambda reader: read_state(reader, id))


@api.post("/actions/{id}/approve")
def approve_action(site: UsersSiteDep, id: Id, body: ActionApproval) -> RuledAction:
    """Let a worker send the request that policy held."""
    # A doubt adds no step. One that arises after this check has the worker hold the action again.
    if body.seen_doubts is not None and {each.id for each in get_action(site, id).doubts} - set(body.seen_doubts):
        raise ConflictError("A belief behind this action has come into doubt since you looked, so it was not approved.")
    return _ruled(site, "Approved", Actions(site.writer).approve(id, note=body.note, actor=body.name, seen=body.seen))


@api.post("/actions/{id}/reject")
def reject_action(site: UsersSiteDep, id: Id, body: Ruling) -> RuledAction:
    """Cancel an action that has sent nothing."""
    return _ruled(site, "Rejected", Actions(site.writer).reject(id, note=body.note, actor=body.name, seen=body.seen))


@api.post("/actions/{id}/reconcile")
def reconcile_action(site: UsersSiteDep, id: Id, body: Reconciliation) -> RuledAction:
    """Say what the provider's own records show."""
    execution = Actions(site.writer).reconcile(id, actor=body.name, **body.model_dump(exclude={"actor"}))
    return _ruled(site, "Reconciled", execution, f" {_RECONCILED[body.outcome]}")


@pages.get("")
def actions_page(
    site: UsersSiteDep,
    status: ActionStatus | WaitingFor | Literal[""] = "",
    name: str = "",
    q: str = "",
    offset: Offset = 0,
    all_offset: Offset = 0,
    since: Annotated[int | None, Query(ge=0)] = None,
) -> HTMLResponse:
    """An action that has been settled since the change `since` keeps its place among those that wait."""
    wanted = ActionFilter(name=name, containing=q)
    if isinstance(status, ActionStatus):
        wanted = wanted._replace(status=status)
    elif status:
        wanted = wanted._replace(waiting_for=status)

    def read(reader: Reader) -> dict[str, object]:
        waiting = wanted._replace(status=ActionStatus.NEEDS_PERSON)
        start = latest_change(reader, since)
        has_queue = wanted.status in (None, ActionStatus.NEEDS_PERSON)
        return {
            "since": start,
            "queue": read_queue(reader, wanted, Window(_PAGE_SIZE, offset), start) if has_queue else None,
            "still_waiting": find_actions(reader, waiting, Window(0)).total,
            "latest": find_actions(reader, wanted, Window(_PAGE_SIZE, all_offset)),
            "names": sorted({*action_names(reader, _MOST_NAMES), name} - {""}),
        }

    engine = site.reader.engine
    return page(
        "actions.html",
        **engine.read(read),
        offset=offset,
        filters={"status": status, "name": name, "q": q},
        statuses=_STATUSES,
        user_id=engine.user,
        stuck=0 if engine.user else sum(each.stuck for each in Actions(site.reader).counts().values()),
    )


@pages.get("/{id}")
def action_page(site: UsersSiteDep, id: str) -> HTMLResponse:
    return page("action.html", state=get_action(site, id), user_id=site.reader.engine.user)


def _ruled(site: Site, verb: str, execution: Execution, how: str = "") -> RuledAction:
    (state,) = site.writer.engine.read(lambda reader: read_states(reader, [execution]))
    action = execution.action
    return RuledAction(**vars(state), message=f"{verb} {action.name} {action.id[:12]}{how}. {standing(execution)}")
