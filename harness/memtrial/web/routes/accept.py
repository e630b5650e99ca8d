"""Accepting a harm that is intended, or a change that went untested."""

import threading
from dataclasses import dataclass

from fastapi import APIRouter, Depends
from pydantic import Field
from starlette.responses import HTMLResponse

from memtrial.reports.html.page import summary_context
from memtrial.reports.html.shifts import Shifts
from memtrial.trials.acceptable import Acceptable, acceptable
from memtrial.trials.acceptance import ACCEPTED_FILE, Acceptance
from memtrial.web.rendering import page
from memtrial.web.routes.schemas import BodyWithActor, Id
from memtrial.web.site import SiteDep, refuse_user
from memtrial.wording import listed, plural
from memtrial_memory import ConflictError

api = APIRouter(tags=["Trials"], dependencies=[Depends(refuse_user)])
pages = APIRouter(dependencies=[Depends(refuse_user)])

_writing = threading.Lock()  # the file is read and then replaced, so two at once would lose a row


class Accepting(BodyWithActor):
    reason: str = Field(max_length=10_000)
    cases: list[str] = Field([], description="The ids of the cases whose harm is intended.")
    groups: list[str] = Field([], description="The groups whose harm is intended, each as BY=VALUE.")
    untested: bool = Field(False, description="Let the changes that the trial could not test ship unseen.")
    seen: str | None = Field(
        None, max_length=64, description="From the trial's `acceptable`. If that has changed since, the answer is 409."
    )


@dataclass(frozen=True)
class Accepted:
    rows: list[Acceptance]
    changed: bool
    message: str


@api.get("/trials/{trial}/acceptable")
def get_acceptable(site: SiteDep, trial: Id) -> Acceptable:
    """What could be accepted of a trial, what already is, and whether this server can write accepted.csv."""
    with site.trial_slots:
        return acceptable(site.project.load(trial), site.suite.parent)


@api.post("/trials/{trial}/accept")
def accept(site: SiteDep, trial: Id, body: Accepting) -> Accepted:
    """Add rows to accepted.csv beside this server's suite. Commit it: they count from the trial's next run."""
    with _writing, site.trial_slots:
        stored = site.project.load(trial)
        before = acceptable(stored, site.suite.parent)
        if before.problem:
            raise ConflictError(f"{before.problem} Nothing was accepted.")
        if body.seen not in (None, before.seen):
            raise ConflictError(
                f"The trial or {ACCEPTED_FILE} has changed since you looked. Nothing was accepted. Choose again."
            )
        chosen = body.model_dump(include={"reason", "cases", "groups", "untested"})
        rows = site.project.accept(stored, **chosen, actor=body.name, suite=before.suite)
        after = acceptable(stored, site.suite.parent)
    if after.seen == before.seen:
        return Accepted(rows, False, f"That was already in {ACCEPTED_FILE}. Nothing was changed.")
    left = sum(not choice.covered for choice in after.choices)
    rest = f" {plural(left, 'finding')} {'is' if left == 1 else 'are'} not accepted." * bool(left)
    subjects = listed([row.subject for row in rows], 3)
    return Accepted(rows, True, f"Accepted {subjects}.{rest} Commit {ACCEPTED_FILE}, and run the trial again.")


@pages.get("/impact/{trial_id}/accept")
def accept_page(site: SiteDep, trial_id: str) -> HTMLResponse:
    with site.trial_slots:
        trial = site.project.load(trial_id)
        context = summary_context(trial, Shifts(trial), f"/trials/{trial.id}")
        offer = acceptable(trial, site.suite.parent)
        return page("accept.html", **context, offer=offer, standing=site.project.standing(trial.id))
