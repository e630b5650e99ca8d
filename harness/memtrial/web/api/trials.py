from typing import Any

from fastapi import APIRouter
from pydantic import Field

from memtrial.api import Project, Review, Standing, TrialSummary
from memtrial.reports.json_report import report_data
from memtrial.web.api.schemas import BodyWithActor, Id, Limit, Offset
from memtrial.web.site import SiteDep
from memtrial_memory import Release

router = APIRouter(tags=["Trials"])


class Rejection(BodyWithActor):
    reason: str = Field(max_length=10_000)


class Approval(BodyWithActor):
    reason: str = Field("", max_length=10_000)
    override: bool = Field(False, description="Ship it despite its obstacles. Needs a reason, and is logged.")


@router.get("/trials")
def list_trials(site: SiteDep, limit: Limit = 50, offset: Offset = 0) -> list[TrialSummary]:
    """Newest first. `right` is the share of screening runs that were right, by agent and arm."""
    return site.project.trials(limit, offset)


@router.get("/trials/{trial}")
def get_trial(site: SiteDep, trial: Id) -> dict[str, Any]:
    """The same as `memtrial run --json` writes."""
    with site.trial_slots:
        return report_data(site.project.load(trial))


@router.get("/trials/{trial}/impact")
def get_impact(site: SiteDep, trial: Id) -> Standing:
    """What keeps a trial from being promoted, who has reviewed it, and what promoting it now would invalidate."""
    return site.project.standing(trial)


@router.post("/trials/{trial}/promote")
def promote(site: SiteDep, trial: Id, body: Approval) -> Release:
    """Move `live` to the trial's treatment, under the rules of `memtrial promote`."""
    return Project(site.writer).promote(trial, reason=body.reason, actor=body.name, override=body.override)


@router.post("/trials/{trial}/reject")
def reject(site: SiteDep, trial: Id, body: Rejection) -> Review:
    """Record that the trial's treatment is not to ship."""
    return Project(site.writer).reject(trial, reason=body.reason, actor=body.name)


@router.get("/reviews")
def list_reviews(site: SiteDep, limit: Limit = 50, offset: Offset = 0) -> list[Review]:
    """Approvals, overrides, rejections and rollbacks, newest first."""
    return site.project.reviews()[offset : offset + limit]
