"""The beliefs over time, and one belief, decision or action with all that surrounds it."""

from bisect import bisect_right
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, date, datetime, time, timedelta
from typing import Annotated, Literal

from fastapi import APIRouter, Query
from pydantic import AwareDatetime, Field
from starlette.responses import HTMLResponse

from memtrial.web.graph_layout import lay_out
from memtrial.web.rendering import page
from memtrial.web.routes.schemas import BodyWithActor, Id, Limit, Offset
from memtrial.web.site import SiteDep, UsersSiteDep
from memtrial.wording import listed, plural
from memtrial_memory import Belief, Decision, DecisionStatus, Diff, Dispute, Graph, Hit, Impact, Kind, Observation, Why
from memtrial_memory.internal import DEFAULT_CONFIDENCE, acting_as, user_of

api = APIRouter(tags=["Memory"])
pages = APIRouter(prefix="/memory")

_PAGE_SIZE = 50
_MOST_STOPS = 400
_GENERATIONS_SHOWN = 10


@dataclass(frozen=True)
class BeliefPage:
    total: int
    beliefs: list[Belief]


@dataclass(frozen=True)
class Aftermath:
    belief: Belief
    graph: Graph


class NewBelief(BodyWithActor):
    key: str
    text: str
    evidence: str = ""
    source: str = ""
    confidence: float = Field(DEFAULT_CONFIDENCE, ge=0, le=1)
    valid_from: AwareDatetime | None = None
    valid_to: AwareDatetime | None = None
    metadata: dict[str, str] | None = None


class NewEvidence(BodyWithActor):
    stance: Literal["support", "contradict", "retract"]
    text: str = Field(min_length=1)
    source: str = ""


class Resolution(BodyWithActor):
    reason: str


class NewObservation(BodyWithActor):
    text: str = Field(max_length=20_000)
    source: str = ""


@api.get("/beliefs")
def list_beliefs(
    site: UsersSiteDep,
    known_at: AwareDatetime | None = None,
    valid_at: AwareDatetime | None = None,
    key: str | None = None,
    containing: Annotated[str, Query(description="Words that the key or the text must hold.")] = "",
    limit: Limit = 100,
    offset: Offset = 0,
) -> BeliefPage:
    """What was true at `valid_at`, as known at `known_at`, in the order of the keys. Both default to now."""
    beliefs = site.reader.beliefs(
        known_at=known_at, valid_at=valid_at, key=key, containing=containing, limit=limit, offset=offset
    )
    return BeliefPage(beliefs.total, beliefs)


@api.post("/beliefs")
def believe(site: UsersSiteDep, body: NewBelief) -> Belief:
    """A repeat reinforces the belief, and a new value supersedes it. `live` does not move."""
    with acting_as(body.name):
        return site.writer.believe(**body.model_dump(exclude={"actor"}))


@api.post("/beliefs/{id}/evidence")
def submit_evidence(site: UsersSiteDep, id: Id, body: NewEvidence) -> Aftermath:
    """Returns the belief, which after support may be a new generation, and its graph as read back after the commit."""
    writer = site.writer
    change = {"support": writer.support, "contradict": writer.contradict, "retract": writer.retract}[body.stance]
    with acting_as(body.name):
        belief = change(id, evidence=body.text, source=body.source)
    return Aftermath(belief, site.reader.graph(belief.id))


@api.post("/beliefs/{id}/resolve")
def resolve(site: UsersSiteDep, id: Id, body: Resolution) -> Belief:
    """End a dispute in favour of this belief."""
    with acting_as(body.name):
        return site.writer.resolve(id, reason=body.reason)


@api.get("/beliefs/{id}/blast-radius")
def blast_radius(site: UsersSiteDep, id: Id) -> Impact:
    """What would fall with this belief."""
    return site.reader.blast_radius(id)


@api.post("/observations")
def observe(site: UsersSiteDep, body: NewObservation) -> Observation:
    """Have the model weigh free text against the beliefs. If it cannot, the text is kept and `pending` says why."""
    with acting_as(body.name):
        return site.writer.observe(body.text, source=body.source)


@api.get("/recall")
def recall(
    site: UsersSiteDep,
    query: str,
    k: Annotated[int, Query(ge=1, le=100)] = 5,
    kind: Kind = Kind.BELIEF,
    at: Annotated[str | None, Query(description="A ref such as live, or a version.")] = None,
) -> list[Hit]:
    """The best matches. Looking here does not count as a use."""
    return site.reader.recall(query, k, kind=kind, at=at, strengthen=False)


@api.get("/history")
def history(site: UsersSiteDep, key: str) -> list[Belief]:
    """Every generation of a key, oldest first."""
    return site.reader.history(key)


@api.get("/diff")
def diff(site: UsersSiteDep, start: AwareDatetime, end: AwareDatetime | None = None) -> Diff:
    """How the beliefs at `end`, or now, differ from those at `start`."""
    return site.reader.diff(start, end)


@api.get("/disputes")
def list_disputes(site: UsersSiteDep) -> list[Dispute]:
    """Keys whose sources disagree."""
    return site.reader.disputes()


@api.get("/decisions")
def list_decisions(
    site: UsersSiteDep, agent: str | None = None, status: DecisionStatus | None = None, limit: Limit = 50
) -> list[Decision]:
    """Newest first."""
    return site.reader.decisions(agent=agent, status=status, limit=limit)


@api.get("/why/{id}")
def why(site: UsersSiteDep, id: Id) -> Why:
    """A belief, decision, chat reply or action, with the beliefs behind it as they were then, and what taught each."""
    return site.reader.why(id)


@api.get("/graph/{id}")
def graph(site: UsersSiteDep, id: Id) -> Graph:
    """Belief, decision and action, around any one of them."""
    return site.reader.graph(id)


@pages.get("")
def memory_page(
    site: SiteDep,
    at: AwareDatetime | Literal[""] = "",
    since: AwareDatetime | Literal[""] = "",
    true_on: date | Literal[""] = "",
    q: str = "",
    offset: Offset = 0,
) -> HTMLResponse:
    """The memory as it stood `at` a moment, beside how it stood at `since`, which by default is one change earlier."""
    memory = site.reader
    moments = memory.moments()
    moments[:0] = [first - timedelta(microseconds=1) for first in moments[:1]]  # before anything was believed
    reached = bisect_right(moments, at) if at else len(moments)
    compared = since or (moments[max(reached - 2, 0)] if moments else None)
    backwards = bool(at and compared and compared > at)
    ends = sorted(moment for moment in (at, compared) if moment)
    valid_at = datetime.combine(true_on, time(12), UTC) if true_on else at or None
    beliefs = memory.beliefs(known_at=at or None, valid_at=valid_at, containing=q, limit=_PAGE_SIZE, offset=offset)
    return page(
        "memory_page.html",
        stops=_slider_stops(moments, ends),
        at=at,
        since=since,
        compared=compared,
        backwards=backwards,
        diff=memory.diff(*ends) if ends else None,
        true_on=true_on,
        q=q,
        total=beliefs.total,
        beliefs=beliefs,
        offset=offset,
        step=_PAGE_SIZE,
        disputes=memory.disputes(),
        decisions=memory.decisions(limit=10),
        has_model=site.judge.model is not None,
    )


@pages.get("/{id}")
def record_page(site: SiteDep, id: str) -> HTMLResponse:
    memory = site.reader
    why = memory.why(id)
    subject, lineage, falling = why.subject, list[Belief](), ""
    if isinstance(subject, Belief):
        kind, falling = subject.kind.value, _impact_summary(memory.blast_radius(subject.id))
        history = memory.engine.read(lambda reader: reader.of_key(subject.key)) if subject.key else []
        history = [each for each in history if user_of(each.metadata) == user_of(subject.metadata)]
        lineage = [each for each in history if abs(each.generation - subject.generation) <= _GENERATIONS_SHOWN]
    else:
        kind = "decision" if isinstance(subject, Decision) else "action"
    graph = memory.graph(subject.id)
    return page("record.html", why=why, kind=kind, lineage=lineage, falling=falling, graph=graph, grid=lay_out(graph))


def _impact_summary(impact: Impact) -> str:
    counts = (
        (impact.beliefs, "derived belief"),
        (impact.decisions, "decision"),
        (impact.actions, "pending action"),
        (impact.replies, "chat reply", "chat replies"),
    )
    return listed([plural(len(records), *nouns) for records, *nouns in counts if records])


def _slider_stops(moments: Sequence[datetime], chosen: Sequence[datetime]) -> list[datetime]:
    """The slider's. Of too many, it keeps the latest half and an even sample of the rest."""
    if not moments:
        return []
    older, latest = moments[: -_MOST_STOPS // 2], moments[-_MOST_STOPS // 2 :]
    return sorted({*older[:: len(older) * 2 // _MOST_STOPS + 1], *latest, *chosen})
