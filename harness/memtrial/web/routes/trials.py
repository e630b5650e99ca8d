"""The history of trials, each agent's trend, the reports and the reviews."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from fastapi import APIRouter
from pydantic import Field
from starlette.responses import HTMLResponse

from memtrial.api import Project, Promotion, Review, Standing, TrialSummary
from memtrial.reports.html import render_html
from memtrial.reports.json_report import report_data
from memtrial.web.rendering import page
from memtrial.web.routes.schemas import BodyWithActor, Id, Limit, Offset
from memtrial.web.site import SiteDep
from memtrial_memory.internal import LIVE

api = APIRouter(tags=["Trials"])
pages = APIRouter()

_PAGE_SIZE = 40


class Rejection(BodyWithActor):
    reason: str = Field(max_length=10_000)


class Approval(BodyWithActor):
    reason: str = Field("", max_length=10_000)
    override: bool = Field(False, description="Ship it despite its obstacles. Needs a reason, and is logged.")
    seen: str | None = Field(
        None, max_length=64, description="From the trial's `impact`. If that has changed since, the answer is 409."
    )


@api.get("/trials")
def list_trials(site: SiteDep, limit: Limit = 50, offset: Offset = 0) -> list[TrialSummary]:
    """Newest first. `right` is the share of screening runs that were right, by agent and arm."""
    return site.project.trials(limit, offset)


@api.get("/trials/{trial}")
def get_trial(site: SiteDep, trial: Id) -> dict[str, Any]:
    """The same as `memtrial run --json` writes."""
    with site.trial_slots:
        return report_data(site.project.load(trial))


@api.get("/trials/{trial}/impact")
def get_impact(site: SiteDep, trial: Id) -> Standing:
    """What keeps a trial from being promoted, who has reviewed it, and all that promoting it now would do."""
    return site.project.standing(trial)


@api.post("/trials/{trial}/promote")
def promote(site: SiteDep, trial: Id, body: Approval) -> Promotion:
    """Move `live` to the trial's treatment, under the rules of `memtrial promote`."""
    return Project(site.writer).promote(
        trial, reason=body.reason, actor=body.name, override=body.override, seen=body.seen
    )


@api.post("/trials/{trial}/reject")
def reject(site: SiteDep, trial: Id, body: Rejection) -> Review:
    """Record that the trial's treatment is not to ship."""
    return Project(site.writer).reject(trial, reason=body.reason, actor=body.name)


@api.get("/reviews")
def list_reviews(site: SiteDep, limit: Limit = 50, offset: Offset = 0) -> list[Review]:
    """Approvals, overrides, rejections and rollbacks, newest first."""
    return site.project.reviews()[offset : offset + limit]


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


@pages.get("/")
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


@pages.get("/trials/{trial}")
def report_page(site: SiteDep, trial: str) -> HTMLResponse:
    with site.trial_slots:
        return HTMLResponse(render_html(site.project.load(trial), served=True))


def _trends(newest_first: Sequence[TrialSummary]) -> list[Trend]:
    points: dict[tuple[str, str], list[Point]] = {}
    for trial in newest_first:
        if not (trial.whole_suite and trial.finished):  # a share of some of the cases is no point on the same line
            continue
        for agent, right in trial.right.items():
            counts = trial.verdicts[agent]
            harmed = counts["harmed"] or agent in trial.alarms or agent in dict(trial.harmed_groups)
            tone = "harmed" if harmed else "helped" if counts["helped"] else "no_change"
            points.setdefault((trial.suite, agent), []).append(Point(trial, right["control"], right["treatment"], tone))
    return [Trend(suite, agent, own[::-1]) for (suite, agent), own in points.items()]
