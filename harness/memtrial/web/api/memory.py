from dataclasses import dataclass
from typing import Annotated, Literal

from fastapi import APIRouter, Query
from pydantic import AwareDatetime, Field

from memtrial.web.api.schemas import BodyWithActor, Id, Limit, Offset
from memtrial.web.site import SiteDep
from memtrial_memory import Belief, Decision, DecisionStatus, Diff, Dispute, Graph, Hit, Impact, Kind, Observation, Why
from memtrial_memory.internal import DEFAULT_CONFIDENCE, acting_as

router = APIRouter(tags=["Memory"])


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


@router.get("/beliefs")
def list_beliefs(
    site: SiteDep,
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


@router.post("/beliefs")
def believe(site: SiteDep, body: NewBelief) -> Belief:
    """A repeat reinforces the belief, and a new value supersedes it. `live` does not move."""
    with acting_as(body.name):
        return site.writer.believe(**body.model_dump(exclude={"actor"}))


@router.post("/beliefs/{id}/evidence")
def submit_evidence(site: SiteDep, id: Id, body: NewEvidence) -> Aftermath:
    """Returns the belief, which after support may be a new generation, and its graph as read back after the commit."""
    writer = site.writer
    change = {"support": writer.support, "contradict": writer.contradict, "retract": writer.retract}[body.stance]
    with acting_as(body.name):
        belief = change(id, evidence=body.text, source=body.source)
    return Aftermath(belief, site.reader.graph(belief.id))


@router.post("/beliefs/{id}/resolve")
def resolve(site: SiteDep, id: Id, body: Resolution) -> Belief:
    """End a dispute in favour of this belief."""
    with acting_as(body.name):
        return site.writer.resolve(id, reason=body.reason)


@router.get("/beliefs/{id}/blast-radius")
def blast_radius(site: SiteDep, id: Id) -> Impact:
    """What would fall with this belief."""
    return site.reader.blast_radius(id)


@router.post("/observations")
def observe(site: SiteDep, body: NewObservation) -> Observation:
    """Have the model weigh free text against the beliefs. If it cannot, the text is kept and `pending` says why."""
    with acting_as(body.name):
        return site.writer.observe(body.text, source=body.source)


@router.get("/recall")
def recall(
    site: SiteDep,
    query: str,
    k: Annotated[int, Query(ge=1, le=100)] = 5,
    kind: Kind = Kind.BELIEF,
    at: Annotated[str | None, Query(description="A ref such as live, or a version.")] = None,
) -> list[Hit]:
    """The best matches. Looking here does not count as a use."""
    return site.reader.recall(query, k, kind=kind, at=at, strengthen=False)


@router.get("/history")
def history(site: SiteDep, key: str) -> list[Belief]:
    """Every generation of a key, oldest first."""
    return site.reader.history(key)


@router.get("/diff")
def diff(site: SiteDep, start: AwareDatetime, end: AwareDatetime | None = None) -> Diff:
    """How the beliefs at `end`, or now, differ from those at `start`."""
    return site.reader.diff(start, end)


@router.get("/disputes")
def list_disputes(site: SiteDep) -> list[Dispute]:
    """Keys whose sources disagree."""
    return site.reader.disputes()


@router.get("/decisions")
def list_decisions(
    site: SiteDep, agent: str | None = None, status: DecisionStatus | None = None, limit: Limit = 50
) -> list[Decision]:
    """Newest first."""
    return site.reader.decisions(agent=agent, status=status, limit=limit)


@router.get("/why/{id}")
def why(site: SiteDep, id: Id) -> Why:
    """A belief, decision, chat reply or action, with the beliefs behind it as they were then, and what taught each."""
    return site.reader.why(id)


@router.get("/graph/{id}")
def graph(site: SiteDep, id: Id) -> Graph:
    """Belief, decision and action, around any one of them."""
    return site.reader.graph(id)
