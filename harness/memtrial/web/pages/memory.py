"""The beliefs over time, and one belief, decision or action with all that surrounds it."""

from bisect import bisect_right
from collections.abc import Sequence
from datetime import UTC, date, datetime, time, timedelta
from typing import Literal

from fastapi import APIRouter
from pydantic import AwareDatetime
from starlette.responses import HTMLResponse

from memtrial.web.api.schemas import Offset
from memtrial.web.graph_layout import lay_out
from memtrial.web.rendering import page
from memtrial.web.site import SiteDep
from memtrial.wording import listed, plural
from memtrial_memory import Belief, Decision, Impact

router = APIRouter(prefix="/memory")

_PAGE_SIZE = 50
_MOST_STOPS = 400
_GENERATIONS_SHOWN = 10


@router.get("")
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


@router.get("/{id}")
def record_page(site: SiteDep, id: str) -> HTMLResponse:
    memory = site.reader
    why = memory.why(id)
    subject, lineage, falling = why.subject, list[Belief](), ""
    if isinstance(subject, Belief):
        kind, falling = subject.kind.value, _impact_summary(memory.blast_radius(subject.id))
        history = memory.history(subject.key) if subject.key else []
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
