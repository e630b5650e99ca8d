"""The history of trials, each agent's trend, and the reports."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from fastapi import APIRouter
from starlette.responses import HTMLResponse

from memtrial.api import TrialSummary
from memtrial.reports.html import render_html
from memtrial.web.api.schemas import Offset
from memtrial.web.rendering import page
from memtrial.web.site import SiteDep
from memtrial_memory.internal import LIVE

router = APIRouter()

_PAGE_SIZE = 40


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
def trials_page(site: SiteDep, offset: Offset = 0) -> HTMLResponse:
    found = site.project.trials(_PAGE_SIZE + 1, offset)
    trials = found[:_PAGE_SIZE]
    return page(
        "trials.html",
        trials=trials,
        waiting=site.project.awaiting_review(trials),
        trends=_trends(trials),
        reviews={review.trial: review for review in reversed(site.project.reviews())},
        live=site.reader.versions.refs().get(LIVE),
        offset=offset,
        step=_PAGE_SIZE,
        more=len(found) > _PAGE_SIZE,
    )


@router.get("/trials/{trial}")
def report_page(site: SiteDep, trial: str) -> HTMLResponse:
    with site.trial_slots:
        return HTMLResponse(render_html(site.project.load(trial), served=True))


def _trends(newest_first: Sequence[TrialSummary]) -> list[Trend]:
    points: dict[tuple[str, str], list[Point]] = {}
    for trial in newest_first:
        for agent, right in trial.right.items():
            counts = trial.verdicts[agent]
            harmed = counts["harmed"] or agent in trial.alarms
            tone = "harmed" if harmed else "helped" if counts["helped"] else "no_change"
            points.setdefault((trial.suite, agent), []).append(Point(trial, right["control"], right["treatment"], tone))
    return [Trend(suite, agent, own[::-1]) for (suite, agent), own in points.items()]
