"""The API's routes that change beliefs. Each checks `seen` and reads its outcome in the change's own transaction."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, fields
from typing import Annotated, Any, Literal, TypeVar

from fastapi import APIRouter
from pydantic import AwareDatetime, Field

from memtrial.web import belief_wording
from memtrial.web.routes.schemas import BodyWithActor, Id
from memtrial.web.site import Site, UsersSiteDep
from memtrial_memory import Belief, Claim, ConflictError, Graph, InputError, Observation
from memtrial_memory.internal import (
    DEFAULT_CONFIDENCE,
    Change,
    EvidenceInput,
    Reader,
    SeveralOwnersError,
    acting_as,
    checked,
    excerpt,
    forecasts,
    lifecycle,
)

api = APIRouter(tags=["Memory"])

T = TypeVar("T")
Seen = Annotated[
    str | None, Field(max_length=200, description="A page's digest of what it showed. If that is out of date: 409.")
]
_STANCES = {"support": lifecycle.support, "contradict": lifecycle.contradict, "retract": lifecycle.retract}


@dataclass(frozen=True)
class Aftermath:
    belief: Belief
    graph: Graph
    message: str
    changed: bool


@dataclass(frozen=True)
class BeliefWithMessage(Belief):
    """The answer to a request that has `seen`."""

    message: str


@dataclass(frozen=True)
class ObservationWithMessage(Observation):
    message: str = ""
    changed: bool = False


class NewBelief(BodyWithActor):
    key: str
    text: str
    evidence: str = ""
    source: str = ""
    confidence: float = Field(DEFAULT_CONFIDENCE, ge=0, le=1)
    valid_from: AwareDatetime | None = None
    valid_to: AwareDatetime | None = None
    metadata: dict[str, str] | None = None
    seen: Seen = None


class NewEvidence(BodyWithActor):
    stance: Literal["support", "contradict", "retract"]
    text: str = Field(min_length=1)
    source: str = ""
    seen: Seen = None


class Resolution(BodyWithActor):
    reason: str
    seen: Seen = None


class NewObservation(BodyWithActor):
    text: str = Field(max_length=20_000)
    source: str = ""


@api.post("/beliefs")
def believe(site: UsersSiteDep, body: NewBelief) -> BeliefWithMessage | Belief:
    """A repeat reinforces the belief, and a new value supersedes it. `live` does not move."""
    claim = Claim(body.key, body.text, body.confidence, body.valid_from, body.valid_to, body.metadata)
    grounds = EvidenceInput(body.evidence, body.source)

    def work(change: Change) -> Belief:
        reader = Reader.of(change)
        if body.seen is None:
            return reader.beliefs_by_id([lifecycle.believe(change, claim, grounds)])[0]
        was_shown = body.seen == forecasts.digest([forecasts.of_new_value(reader, claim.key)])
        outcome = forecasts.outcome_of(change, lambda: lifecycle.believe(change, claim, grounds))
        if outcome.ended and not was_shown:  # whatever else it may do takes nothing away, so needs no second look
            raise ConflictError(belief_wording.unseen_replacement(outcome))
        return BeliefWithMessage(**_values(outcome.belief), message=belief_wording.believed(outcome))

    try:
        return _change(site, body, "believe", work, learning=[claim.text])
    except SeveralOwnersError:
        raise InputError(
            f'Several users have the key "{excerpt(claim.key)}". Choose whose you mean under User, or give user_id.'
        ) from None


@api.post("/beliefs/{id}/evidence")
def submit_evidence(site: UsersSiteDep, id: Id, body: NewEvidence) -> Aftermath:
    """Returns the belief, which after support may be a new generation, and its graph as read back after the commit."""
    grounds = EvidenceInput(body.text, body.source)
    foresee = forecasts.of_support if body.stance == "support" else forecasts.of_withdrawal

    def work(change: Change) -> tuple[Belief, forecasts.Outcome]:
        before = (reader := Reader.of(change)).belief(id)
        if body.seen is not None and body.seen != forecasts.digest([foresee(reader, before)], before):
            raise ConflictError(belief_wording.stale_evidence(before))
        return before, forecasts.outcome_of(change, lambda: _STANCES[body.stance](change, before.id, grounds))

    before, outcome = _change(site, body, body.stance, work)
    message, changed = (belief_wording.supported if body.stance == "support" else belief_wording.withdrawn)(
        before, outcome
    )
    return Aftermath(outcome.belief, site.reader.graph(outcome.belief.id), message, changed)


@api.post("/beliefs/{id}/resolve")
def resolve(site: UsersSiteDep, id: Id, body: Resolution) -> BeliefWithMessage | Belief:
    """End a dispute in favour of this belief."""
    grounds = EvidenceInput(checked(body.reason, "reason"))

    def work(change: Change) -> forecasts.Outcome:
        winner = (reader := Reader.of(change)).belief(id)
        if body.seen is not None:
            sides = forecasts.sides_of(reader, winner)
            if body.seen != forecasts.digest(forecasts.of_losing(reader, sides), *sides):
                raise ConflictError(belief_wording.stale_dispute(winner, sides))
        return forecasts.outcome_of(change, lambda: lifecycle.resolve(change, winner.id, grounds))

    outcome = _change(site, body, "resolve", work)
    if body.seen is None:
        return outcome.belief
    return BeliefWithMessage(**_values(outcome.belief), message=belief_wording.resolved(outcome))


@api.post("/observations")
def observe(site: UsersSiteDep, body: NewObservation) -> ObservationWithMessage:
    """Have the model weigh free text against the beliefs. If it cannot, the text is kept and `pending` says why."""
    with acting_as(body.name):
        observation = site.writer.observe(body.text, source=body.source)
    message, changed = belief_wording.observed(observation)
    return ObservationWithMessage(**_values(observation), message=message, changed=changed)


def _change(
    site: Site,
    body: NewBelief | NewEvidence | Resolution,
    operation: str,
    work: Callable[[Change], T],
    learning: Sequence[str] = (),
) -> T:
    engine = site.writer.engine
    if body.seen is not None:
        # A read records what the clock has changed. A refusal would undo that, and the page could never catch up.
        engine.read(lambda reader: None)
    with acting_as(body.name):
        return engine.change(operation, work, learning=learning)


def _values(record: Belief | Observation) -> dict[str, Any]:
    return {field.name: getattr(record, field.name) for field in fields(record)}
