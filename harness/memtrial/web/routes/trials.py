"""The history of trials, each agent's trend, the reports and the reviews."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated, Any, Literal

from fastapi import APIRouter, Depends, Query
from pydantic import Field
from starlette.responses import HTMLResponse

from memtrial.api import Project, Promotion, Review, Standing, TrialSummary
from memtrial.api.listings import Listings
from memtrial.reports.html import render_html
from memtrial.reports.json_report import report_data, runs_data
from memtrial.verdicts.words import Gate
from memtrial.web.rendering import page
from memtrial.web.routes.schemas import BodyWithActor, Id, Limit, Offset
from memtrial.web.site import SiteDep, refuse_user
from memtrial.wording import listed, plural
from memtrial_memory import NotFoundError, Release
from memtrial_memory.internal import LIVE, excerpt

api = APIRouter(tags=["Trials"], dependencies=[Depends(refuse_user)])
pages = APIRouter(dependencies=[Depends(refuse_user)])

PAGE_SIZE = 40
Search = Annotated[str, Query(max_length=200, description="Words that must all be found.")]


class _Reviewing(BodyWithActor):
    seen: str | None = Field(
        None, max_length=64, description="From the trial's `impact`. If that has changed since, the answer is 409."
    )


class Rejection(_Reviewing):
    reason: str = Field(max_length=10_000)


class Approval(_Reviewing):
    reason: str = Field("", max_length=10_000)
    override: bool = Field(False, description="Ship it despite its obstacles. Needs a reason, and is logged.")


@dataclass(frozen=True, kw_only=True)
class Promoted(Promotion):
    message: str


@dataclass(frozen=True)
class Rejected(Review):
    message: str


@api.get("/trials")
def list_trials(
    site: SiteDep, limit: Limit = 50, offset: Offset = 0, q: Search = "", gate: Gate | None = None
) -> list[TrialSummary]:
    """Newest first. `right` is the share of screening runs that were right, by agent and arm.

    `q` looks in the suite's name, the memories' labels, and the ids of the trial and its versions.
    """
    return Listings(site.reader).trials(limit, offset, q, gate)


@api.get("/trials/{trial}")
def get_trial(site: SiteDep, trial: Id) -> dict[str, Any]:
    """The same as `memtrial run --json` writes."""
    with site.trial_slots:
        return report_data(site.project.load(trial))


@api.get("/trials/{trial}/runs")
def list_runs(site: SiteDep, trial: Id, agent: str, case: str) -> list[dict[str, Any]]:
    """A case's runs: each turn with its reply and tool calls, the workspace's diff, and what a system retrieved."""
    with site.trial_slots:
        stored = site.project.load(trial)
        if not (found := next((each for each in stored.cases if (each.agent, each.case) == (agent, case)), None)):
            raise NotFoundError(f'Trial {stored.id} has no case "{excerpt(case)}" for the agent "{excerpt(agent)}".')
        return runs_data(found)


@api.get("/trials/{trial}/impact")
def get_impact(site: SiteDep, trial: Id) -> Standing:
    """What keeps a trial from being promoted, who has reviewed it, and all that promoting it now would do.

    `conflicts` are the newer beliefs that it would keep. They are no obstacle.
    """
    return site.project.standing(trial)


@api.post("/trials/{trial}/promote")
def promote(site: SiteDep, trial: Id, body: Approval) -> Promoted:
    """Move `live` to the trial's treatment, under the rules of `memtrial promote`."""
    done = Project(site.writer).promote(
        trial, reason=body.reason, actor=body.name, override=body.override, seen=body.seen
    )
    effect = what_it_did(done) if done.ref else "No belief or ref has changed. Deploy the system yourself."
    unseen = " A part of it was not tested." * bool(done.untested)
    return Promoted(**vars(done), message=f"{'Overridden' if body.override else 'Approved'}. {effect}{unseen}")


@api.post("/trials/{trial}/reject")
def reject(site: SiteDep, trial: Id, body: Rejection) -> Rejected:
    """Record that the trial's treatment is not to ship."""
    review = Project(site.writer).reject(trial, reason=body.reason, actor=body.name, seen=body.seen)
    return Rejected(**vars(review), message="Rejected. Only an override can now ship this edit, from any trial.")


@api.get("/reviews")
def list_reviews(site: SiteDep, limit: Limit = 50, offset: Offset = 0, q: Search = "") -> list[Review]:
    """Approvals, overrides, rejections and rollbacks, newest first. `q` looks in reasons, names, outcomes and ids."""
    return Listings(site.reader).reviews(limit, offset, q)


@api.get("/reviews/waiting")
def list_waiting(site: SiteDep, limit: Limit = 50, offset: Offset = 0) -> list[TrialSummary]:
    """The trials that could be promoted, and that nobody has reviewed, newest first."""
    return Listings(site.reader).waiting(limit, offset)


def what_it_did(release: Release) -> str:
    effects = (
        ("invalidated", "decision", release.impact.decisions),
        ("blocked", "action", release.impact.actions),
        ("came too late for", "action", release.impact.started),
        ("kept", "newer belief", release.kept),
    )
    did = listed([f"{verb} {plural(len(records), noun)}" for verb, noun, records in effects if records])
    return f"Version {release.version_id[:12]} is live." + f" That {did}." * bool(did)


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
def trials_page(site: SiteDep, offset: Offset = 0, q: Search = "", gate: Gate | Literal[""] = "") -> HTMLResponse:
    listings = Listings(site.reader)
    found = listings.trials(PAGE_SIZE + 1, offset, q, gate or None)
    trials = found[:PAGE_SIZE]
    reviews = listings.reviews(trials=[trial.id for trial in trials]) if trials else []
    return page(
        "trials.html",
        trials=trials,
        waiting=site.project.awaiting_review(trials),
        trends=[] if q or gate else _trends(trials),  # a line through some of the trials would be no trend
        reviews={review.trial: review for review in reversed(reviews)},
        live=site.reader.versions.refs().get(LIVE),
        offset=offset,
        q=q,
        gate=gate,
        step=PAGE_SIZE,
        more=len(found) > PAGE_SIZE,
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
            in_doubt = trial.gate is Gate.UNDECIDED or trial.untested or trial.accepted_untested
            tone = "harmed" if harmed else "inconclusive" if in_doubt else "helped" if counts["helped"] else "no_change"
            points.setdefault((trial.suite, agent), []).append(Point(trial, right["control"], right["treatment"], tone))
    return [Trend(suite, agent, own[::-1]) for (suite, agent), own in points.items()]
