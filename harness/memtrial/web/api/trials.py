from dataclasses import dataclass
from datetime import datetime
from typing import Any

from fastapi import APIRouter
from pydantic import Field

from memtrial.proposals.reviews import Review, Reviews
from memtrial.reports.json_report import report_data
from memtrial.trials.store import TrialHead
from memtrial.trials.trial import read_trial
from memtrial.verdicts.words import Gate
from memtrial.web.api.shapes import Id, Limit, Offset, Signed
from memtrial.web.site import TheSite
from memtrial_memory import Impact
from memtrial_memory.beliefs.release import Release
from memtrial_memory.clock import from_micros
from memtrial_memory.versions import LIVE

router = APIRouter(tags=["Trials"])


@dataclass(frozen=True)
class TrialSummary:
    id: str
    suite: str
    gate: Gate
    finished: bool
    control: str
    treatment: str
    control_label: str
    treatment_label: str
    updated_at: datetime
    alarms: list[str]
    verdicts: dict[str, dict[str, int]]
    right: dict[str, dict[str, float]]


@dataclass(frozen=True)
class Standing:
    live: str | None
    is_live: bool
    obstacles: list[str]
    reviews: list[Review]
    invalidates: Impact


class Rejection(Signed):
    reason: str = Field(max_length=10_000)


class Approval(Signed):
    reason: str = Field("", max_length=10_000)
    override: bool = Field(False, description="Ship it despite its obstacles. Needs a reason, and is logged.")


@router.get("/trials")
def list_trials(site: TheSite, limit: Limit = 50, offset: Offset = 0) -> list[TrialSummary]:
    """Newest first. `right` is the share of screening runs that were right, by agent and arm."""
    return [_summary(head) for head in site.trials.latest(limit, offset)]


@router.get("/trials/{trial}")
def get_trial(site: TheSite, trial: Id) -> dict[str, Any]:
    """The same as `memtrial run --json` writes."""
    with site.room_for_a_trial:
        return report_data(read_trial(site.trials, trial))


@router.get("/trials/{trial}/impact")
def get_impact(site: TheSite, trial: Id) -> Standing:
    """What keeps a trial from being promoted, who has reviewed it, and what promoting it now would invalidate."""
    head, versions, reviews = site.trials.head(trial), site.reader.versions, Reviews(site.reader)
    live = versions.refs().get(LIVE)
    impact = site.reader.impact(versions.get(live or head.control_id), versions.get(head.treatment_id))
    return Standing(live, live == head.treatment_id, reviews.obstacles(head), reviews.log(head.id), impact)


@router.post("/trials/{trial}/promote")
def promote(site: TheSite, trial: Id, body: Approval) -> Release:
    """Move `live` to the trial's treatment, under the rules of `memtrial promote`."""
    return Reviews(site.writer).promote(trial, body.reason, body.name, body.override)


@router.post("/trials/{trial}/reject")
def reject(site: TheSite, trial: Id, body: Rejection) -> Review:
    """Record that the trial's treatment is not to ship."""
    return Reviews(site.writer).reject(trial, body.reason, body.name)


@router.get("/reviews")
def list_reviews(site: TheSite, limit: Limit = 50, offset: Offset = 0) -> list[Review]:
    """Approvals, overrides, rejections and rollbacks, newest first."""
    return Reviews(site.reader).log()[offset : offset + limit]


def _summary(head: TrialHead) -> TrialSummary:
    found = head.conclusion
    return TrialSummary(
        head.id,
        head.name,
        head.gate,
        head.finished,
        head.control_id,
        head.treatment_id,
        head.invocation.control_label,
        head.invocation.treatment_label,
        from_micros(head.updated_at),
        list(found.alarms) if found else [],
        {agent: dict(counts) for agent, counts in found.counts.items()} if found else {},
        {agent: dict(shares) for agent, shares in found.right.items()} if found else {},
    )
