"""The API's routes that read the memory."""

from dataclasses import dataclass
from typing import Annotated, Literal

from fastapi import APIRouter, Query
from pydantic import AwareDatetime

from memtrial.web.routes.schemas import Id, Limit, Offset
from memtrial.web.site import UsersSiteDep
from memtrial_memory import (
    Belief,
    BeliefStatus,
    Decision,
    DecisionStatus,
    Diff,
    Dispute,
    Graph,
    Hit,
    Impact,
    InputError,
    Kind,
    Why,
)
from memtrial_memory.internal import FOREVER, Window, browsing

api = APIRouter(tags=["Memory"])

Containing = Annotated[str, Query(description="Words that each result must hold.")]
StatusChoice = Literal[
    "any", "scheduled", "active", "disputed", "superseded", "expired", "revised", "retracted", "invalid"
]


@dataclass(frozen=True)
class BeliefPage:
    total: int
    beliefs: list[Belief]
    total_is_exact: bool = True
    """If not, there are more than `total`."""


@dataclass(frozen=True)
class EpisodePage:
    total: int
    episodes: list[Belief]
    total_is_exact: bool
    """If not, there are more than `total`."""


def statuses_named(choice: StatusChoice) -> list[str]:
    return [each for each in BeliefStatus if each != BeliefStatus.ERASED] if choice == "any" else [choice]


@api.get("/beliefs")
def list_beliefs(
    site: UsersSiteDep,
    known_at: AwareDatetime | None = None,
    valid_at: AwareDatetime | None = None,
    key: str | None = None,
    containing: Annotated[str, Query(description="Words that the key or the text must hold.")] = "",
    status: Annotated[
        StatusChoice | None, Query(description="List those that have this status now instead, newest first.")
    ] = None,
    limit: Limit = 100,
    offset: Offset = 0,
) -> BeliefPage:
    """What was true at `valid_at`, as known at `known_at`, in the order of the keys. Both default to now."""
    if status is None:
        beliefs = site.reader.beliefs(
            known_at=known_at, valid_at=valid_at, key=key, containing=containing, limit=limit, offset=offset
        )
        return BeliefPage(beliefs.total, beliefs)
    if known_at or valid_at or key is not None:
        raise InputError("`status` goes with no `known_at`, `valid_at` or `key`. For one key's beliefs, use /history.")
    statuses, window = statuses_named(status), Window(limit, offset)
    found = site.reader.engine.read(lambda r: browsing.by_status(r, Kind.BELIEF, statuses, containing, window))
    return BeliefPage(found.total, list(found), found.is_exact)


@api.get("/episodes")
def list_episodes(
    site: UsersSiteDep, containing: Containing = "", limit: Limit = 50, offset: Offset = 0
) -> EpisodePage:
    """Messages, documents and other things that happened, the last to be recorded first. Retracted ones too."""
    statuses, window = statuses_named("any"), Window(limit, offset)
    found = site.reader.engine.read(lambda r: browsing.by_status(r, Kind.EPISODE, statuses, containing, window))
    return EpisodePage(found.total, list(found), found.is_exact)


@api.get("/beliefs/{id}/blast-radius")
def blast_radius(site: UsersSiteDep, id: Id) -> Impact:
    """What would fall with this belief."""
    return site.reader.blast_radius(id)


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
def list_disputes(
    site: UsersSiteDep, containing: Containing = "", limit: Limit | None = None, offset: Offset = 0
) -> list[Dispute]:
    """Keys whose sources disagree, in their order. With `containing`, `limit` or `offset`, the oldest come first."""
    if not (containing or limit or offset):
        return site.reader.disputes()
    window = Window(limit or FOREVER // 2, offset)
    return list(site.reader.engine.read(lambda reader: browsing.disputes(reader, containing, window)))


@api.get("/decisions")
def list_decisions(
    site: UsersSiteDep,
    agent: str | None = None,
    status: DecisionStatus | None = None,
    containing: Containing = "",
    limit: Limit = 50,
    offset: Offset = 0,
) -> list[Decision]:
    """Newest first."""
    window = Window(limit, offset)
    return list(site.reader.engine.read(lambda reader: browsing.decisions(reader, containing, window, agent, status)))


@api.get("/why/{id}")
def why(site: UsersSiteDep, id: Id) -> Why:
    """A belief, decision, chat reply or action, with the beliefs behind it as they were then, and what taught each."""
    return site.reader.why(id)


@api.get("/graph/{id}")
def graph(site: UsersSiteDep, id: Id) -> Graph:
    """Belief, decision and action, around any one of them."""
    return site.reader.graph(id)
