"""The Memory page, which shows the beliefs over time, and the page of episodes."""

from bisect import bisect_right
from contextlib import suppress
from datetime import UTC, date, datetime, time, timedelta
from typing import Annotated, Any, Literal, get_args

from fastapi import APIRouter, Query
from pydantic import AwareDatetime, BaseModel, Field
from starlette.responses import HTMLResponse

from memtrial.web.rendering import page
from memtrial.web.routes.memory import StatusChoice, statuses_named
from memtrial.web.routes.schemas import Offset
from memtrial.web.site import UsersSiteDep
from memtrial_memory import BeliefStatus, InputError, Kind
from memtrial_memory.internal import (
    Reader,
    SeveralOwnersError,
    Window,
    browsing,
    forecasts,
    parse_moment,
    storable,
    timeline,
)

pages = APIRouter(prefix="/memory")

_BELIEFS, _OTHERS, _DECISIONS = 50, 20, 10
"""How many of each are on a page."""
_INSTANT = timedelta(microseconds=1)
_NOT_HELD = [each for each in statuses_named("any") if each not in (BeliefStatus.ACTIVE, BeliefStatus.DISPUTED)]


class MemoryView(BaseModel):
    """The page's address. Each list has its own search and its own offset."""

    at: AwareDatetime | Literal[""] = ""
    since: AwareDatetime | Literal[""] = ""
    true_on: str = Field("", description="A day in UTC, or a time.")
    true_at: time | Literal[""] = ""
    status: StatusChoice | Literal[""] = ""
    q: str = ""
    offset: Offset = 0
    fallen_offset: Offset = 0
    dispute_q: str = ""
    dispute_offset: Offset = 0
    change_q: str = ""
    change_offset: Offset = 0
    decision_q: str = ""
    decision_offset: Offset = 0
    key: str = Field("", description="The key in the form for a new belief.")


@pages.get("")
def memory_page(site: UsersSiteDep, view: Annotated[MemoryView, Query()]) -> HTMLResponse:
    """The memory as it stood `at` a moment, beside how it stood at `since`, which by default is one change earlier."""
    user_id = site.reader.engine.user

    def read(reader: Reader) -> dict[str, Any]:
        return (
            _time(reader, view)
            | _beliefs(reader, view)
            | _disputes(reader, view)
            | _decisions(reader, view)
            | _new_value(reader, view.key)
        )

    return page(
        "memory_page.html",
        view=view,
        query=view.model_dump() | {"user_id": user_id},
        user_id=user_id,
        statuses=get_args(StatusChoice),
        has_model=site.judge.model is not None,
        **site.reader.engine.read(read),
    )


@pages.get("/episodes")
def episodes_page(site: UsersSiteDep, q: str = "", offset: Offset = 0) -> HTMLResponse:
    engine, window = site.reader.engine, Window(_BELIEFS, offset)
    episodes = engine.read(lambda reader: browsing.by_status(reader, Kind.EPISODE, statuses_named("any"), q, window))
    return page("episodes.html", episodes=episodes, q=q, user_id=engine.user)


def _time(reader: Reader, view: MemoryView) -> dict[str, Any]:
    """The sliders, and what changed between them."""
    moments = timeline.some_moments(reader, [moment for moment in (view.at, view.since) if moment])
    if not moments:
        return {"stops": []}
    moments.insert(0, moments[0] - _INSTANT)  # before anything was believed
    reached = bisect_right(moments, view.at) if view.at else len(moments)
    compared = view.since or moments[max(reached - 2, 0)]
    start, end = sorted((compared, view.at)) if view.at else (compared, None)
    changes = timeline.changes_between(reader, start, end, view.change_q, Window(_OTHERS, view.change_offset))
    stops = sorted({*moments, start, end or start})
    return {"stops": stops, "compared": compared, "start": start, "end": end, "changes": changes}


def _beliefs(reader: Reader, view: MemoryView) -> dict[str, Any]:
    window, period, fallen = Window(_BELIEFS, view.offset), _true_during(view), None
    if view.status:
        beliefs = browsing.by_status(reader, Kind.BELIEF, statuses_named(view.status), view.q, window)
    else:
        beliefs = browsing.held_beliefs(reader, view.q, window, view.at or None, period)
        if view.q.strip() and not (view.at or period):
            fallen = browsing.by_status(reader, Kind.BELIEF, _NOT_HELD, view.q, Window(_OTHERS, view.fallen_offset))
    is_instant = period is not None and period[1] - period[0] <= _INSTANT
    return {"beliefs": beliefs, "fallen": fallen, "true_from": period and period[0], "is_instant": is_instant}


def _true_during(view: MemoryView) -> tuple[datetime, datetime] | None:
    """A whole day in UTC, or one instant."""
    if not view.true_on:
        return None
    try:
        day = date.fromisoformat(view.true_on)
    except ValueError:
        start, length = parse_moment(view.true_on), _INSTANT
    else:
        start = datetime.combine(day, view.true_at or time(), (view.true_at and view.true_at.tzinfo) or UTC)
        length = _INSTANT if view.true_at else timedelta(days=1)
    with suppress(OverflowError):
        start = start.astimezone(UTC)
        return start, start + min(length, datetime.max.replace(tzinfo=UTC) - start)
    raise InputError("“True on” takes a time within the years 1 to 9999, in UTC.")


def _disputes(reader: Reader, view: MemoryView) -> dict[str, Any]:
    disputes = browsing.disputes(reader, view.dispute_q, Window(_OTHERS, view.dispute_offset))
    losses = [forecasts.of_losing(reader, dispute.sides) for dispute in disputes]
    seen = [forecasts.digest(loss, *dispute.sides) for dispute, loss in zip(disputes, losses, strict=True)]
    return {"disputes": disputes, "dispute_forms": list(zip(disputes, losses, seen, strict=True))}


def _decisions(reader: Reader, view: MemoryView) -> dict[str, Any]:
    decisions = browsing.decisions(reader, view.decision_q, Window(_DECISIONS, view.decision_offset))
    return {"decisions": decisions, "owners": browsing.users_of_decisions(reader, decisions)}


def _new_value(reader: Reader, key: str) -> dict[str, Any]:
    try:
        forecast = forecasts.of_new_value(reader, storable(key))
    except SeveralOwnersError:
        return {"new_value": None, "new_value_seen": ""}
    owners = browsing.users_of_decisions(reader, forecast.impact.decisions)
    return {"new_value": forecast, "new_value_seen": forecasts.digest([forecast]), "new_value_owners": owners}
