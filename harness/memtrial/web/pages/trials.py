"""The history of trials, each agent's trend, and the reports."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from fastapi import APIRouter
from starlette.responses import HTMLResponse

from memtrial.proposals.reviews import Reviews
from memtrial.reports.html import render_html
from memtrial.trials.trial import read_trial
from memtrial.web.api.shapes import Offset
from memtrial.web.api.trials import TrialSummary, list_trials
from memtrial.web.pages.impact import waiting_among
from memtrial.web.rendering import page
from memtrial.web.site import TheSite
from memtrial_memory.versions import LIVE

router = APIRouter()

_A_PAGE = 40


@dataclass(frozen=True)
class Point:
    trial: TrialSummary
    control: float
    treatment: float
    tone: str


@dataclass(frozen=True)
class Trend:
    suite: str
    agent: str
    points: Sequence[Point]
    """Oldest first."""

    @property
    def floor(self) -> float:
        """Where the chart's scale starts."""
        lowest = min(min(point.control, point.treatment) for point in self.points)
        return min(math.floor(lowest * 10) / 10, 0.9)


@router.get("/")
def trials_page(site: TheSite, offset: Offset = 0) -> HTMLResponse:
    trials = list_trials(site, _A_PAGE + 1, offset)
    log, live = Reviews(site.reader).log(), site.reader.versions.refs().get(LIVE)
    return page(
        "trials.html",
        trials=trials[:_A_PAGE],
        waiting=waiting_among(trials[:_A_PAGE], site, log, live),
        trends=list(_trends(trials[:_A_PAGE])),
        reviews={review.trial: review for review in reversed(log)},
        live=live,
        offset=offset,
        step=_A_PAGE,
        more=len(trials) > _A_PAGE,
    )


@router.get("/trials/{trial}")
def report_page(site: TheSite, trial: str) -> HTMLResponse:
    with site.room_for_a_trial:
        return HTMLResponse(render_html(read_trial(site.trials, trial), served=True))


def _trends(newest_first: Sequence[TrialSummary]) -> Iterator[Trend]:
    points: dict[tuple[str, str], list[Point]] = {}
    for trial in newest_first:
        for agent, right in trial.right.items():
            counts = trial.verdicts[agent]
            harmed = counts["harmed"] or agent in trial.alarms
            tone = "harmed" if harmed else "helped" if counts["helped"] else "no_change"
            points.setdefault((trial.suite, agent), []).append(Point(trial, right["control"], right["treatment"], tone))
    return (Trend(suite, agent, own[::-1]) for (suite, agent), own in points.items())
