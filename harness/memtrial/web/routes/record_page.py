"""One belief, episode, decision or action, with all that surrounds it."""

from typing import Annotated, Any

from fastapi import APIRouter, Query
from pydantic import BaseModel
from starlette.responses import HTMLResponse

from memtrial.web.graph_layout import lay_out
from memtrial.web.rendering import page
from memtrial.web.routes.schemas import Offset
from memtrial.web.site import UsersSiteDep
from memtrial_memory import Action, Belief, BeliefStatus, Decision, Kind
from memtrial_memory.internal import Reader, Window, browsing, forecasts, graph, reasons_of, surroundings, user_of

pages = APIRouter(prefix="/memory")

_PAGE_SIZE = 20


class RecordView(BaseModel):
    """The page's address."""

    evidence_q: str = ""
    evidence_offset: Offset = 0
    event_offset: Offset = 0
    built_offset: Offset = 0
    generation: Offset = 0


@pages.get("/{id}")
def record_page(site: UsersSiteDep, id: str, view: Annotated[RecordView, Query()]) -> HTMLResponse:
    user_id, shown = site.reader.engine.user, site.reader.engine.read(lambda reader: _record(reader, id, view))
    return page("record.html", view=view, query=view.model_dump() | {"user_id": user_id}, user_id=user_id, **shown)


def _record(reader: Reader, id: str, view: RecordView) -> dict[str, Any]:
    subject = reader.get(id)
    (because, recalled), drawn, built = reasons_of(reader, subject), graph(reader, subject.id), None
    if not (drawn.complete or isinstance(subject, Action)):
        built = surroundings.dependents(reader, subject, Window(_PAGE_SIZE, view.built_offset))
    decisions = [each for each in (*drawn.decisions, *(built or ())) if isinstance(each, Decision)]
    owners = browsing.users_of_decisions(reader, decisions)
    shown = {
        "subject": subject,
        "because": because,
        "recalled": recalled,
        "graph": drawn,
        "grid": lay_out(drawn),
        "built": built,
        "owners": owners,
        "events": surroundings.events(reader, subject.id, Window(_PAGE_SIZE, view.event_offset)),
    }
    if isinstance(subject, Belief):
        return shown | _belief(reader, subject, view)
    if isinstance(subject, Decision):
        return shown | {"kind": "decision", "owner": owners.get(subject.id)}
    return shown | {"kind": "action", "owner": owners.get(subject.decision_id)}


def _belief(reader: Reader, belief: Belief, view: RecordView) -> dict[str, Any]:
    owner, window = user_of(belief.metadata), Window(_PAGE_SIZE, view.evidence_offset)
    shown: dict[str, Any] = {
        "kind": belief.kind.value,
        "owner": owner,
        "evidence": surroundings.evidence(reader, belief, view.evidence_q, window),
    }
    if belief.kind != Kind.BELIEF:
        return shown
    shown["lineage"] = surroundings.lineage(reader, belief, view.generation or belief.generation)
    if belief.status == BeliefStatus.ERASED or (reader.user and not owner):
        return shown
    ahead = {"support": forecasts.of_support(reader, belief), "withdrawal": forecasts.of_withdrawal(reader, belief)}
    shown["support_owners"] = browsing.users_of_decisions(reader, ahead["support"].impact.decisions)
    return shown | ahead | {"seen": {name: forecasts.digest([forecast], belief) for name, forecast in ahead.items()}}
