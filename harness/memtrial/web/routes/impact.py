"""An edit as its approver needs to see it."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from fastapi import APIRouter, Depends
from starlette.responses import HTMLResponse

from memtrial.api.listings import Listings
from memtrial.publishing.grades import Evaluation, grade
from memtrial.reports.coverage import gap_message
from memtrial.reports.faults import expected
from memtrial.reports.groups import harmed_groups
from memtrial.reports.html.cases import in_order, loss, title_columns
from memtrial.reports.html.page import summary_context
from memtrial.reports.html.shifts import Shifts
from memtrial.reports.html.transcripts import MarkedRun, marked_run
from memtrial.reports.systems import telling_run
from memtrial.reports.transcripts import DIFF_IS_CUT, has_transcript
from memtrial.results import Trial
from memtrial.trials.acceptable import acceptable
from memtrial.trials.acceptance import has_open_findings
from memtrial.trials.case_result import CaseResult
from memtrial.trials.given import given_block
from memtrial.trials.links import trial_links
from memtrial.trials.runs import Run
from memtrial.verdicts.words import ARMS, Arm, Reason, Status, Verdict
from memtrial.web.rendering import page
from memtrial.web.routes.schemas import Offset
from memtrial.web.routes.trials import Search
from memtrial.web.site import SiteDep, refuse_user
from memtrial_memory import Entry
from memtrial_memory.internal import LIVE, diff_versions

pages = APIRouter(prefix="/impact", dependencies=[Depends(refuse_user)])

_PAGE_SIZE = 20


@dataclass(frozen=True)
class Row:
    case: CaseResult
    before: CaseResult | None
    """Under the harmful edit that a proposal mends."""
    in_harmed_group: bool
    """And it lost runs."""


@dataclass(frozen=True)
class Trace:
    """One arm's side of a case."""

    arm: Arm
    runs: Sequence[Run]
    number: int
    own_entries: Sequence[Entry]
    """Those that the other arm did not get."""
    entries: Sequence[Entry]
    grade: Evaluation | None
    transcript: MarkedRun | None

    @property
    def run(self) -> Run:
        return self.runs[self.number]


@pages.get("")
def waiting_page(site: SiteDep, offset: Offset = 0, reviews: Offset = 0, q: Search = "") -> HTMLResponse:
    listings = Listings(site.reader)
    return page(
        "impact_list.html",
        waiting=listings.waiting(_PAGE_SIZE + 1, offset),
        log=listings.reviews(_PAGE_SIZE + 1, reviews, q),
        live=site.reader.versions.refs().get(LIVE),
        query={"offset": offset, "reviews": reviews, "q": q},
        step=_PAGE_SIZE,
    )


@pages.get("/{trial_id}")
def impact_page(
    site: SiteDep,
    trial_id: str,
    agent: str = "",
    case: str = "",
    control: Offset = 0,
    treatment: Offset = 0,
    falls: Offset = 0,
    ends: Offset = 0,
) -> HTMLResponse:
    """`control` and `treatment` number the runs to show, from 1. `falls` and `ends` are the offsets of two lists."""
    with site.trial_slots:
        # In this order, so that a result which lands in between makes `seen` stale, and is not approved unseen.
        standing, trial = site.project.standing(trial_id), site.project.load(trial_id)
        proposal = trial.notes.get("proposal")
        mended = site.project.load(proposal["mends"]) if proposal else None
        rows = _rows(trial, mended)
        wanted = (each for each in trial.cases if (each.agent, each.case) == (agent, case))
        listed = [row.case for row in rows] or in_order(trial.cases)
        shown = next(wanted, None) or next((each for each in listed if each.runs), None)
        numbers = dict(zip(ARMS, (control, treatment), strict=True))
        choices = acceptable(trial, site.suite.parent).choices if has_open_findings(trial) else []
        return page(
            "impact_page.html",
            **summary_context(trial, Shifts(trial), f"/trials/{trial.id}"),
            standing=standing,
            is_covered=bool(choices) and all(each.covered for each in choices),
            experiment=Listings(site.reader).experiment_of(trial.id),
            query={
                "agent": agent,
                "case": case,
                "control": control,
                "treatment": treatment,
                "falls": falls,
                "ends": ends,
            },
            gap_messages=[gap_message(trial, gap) for gap in trial.gaps],
            proposal=proposal,
            mended=mended,
            mends=diff_versions(mended.plan.treatment, trial.plan.treatment) if mended else (),
            rows=rows,
            title_columns=title_columns(trial),
            shown=shown,
            expected=expected,
            diff_is_cut=DIFF_IS_CUT,
            traces=list(_traces(trial, shown, numbers)) if shown else [],
            phoenix=trial_links(trial),
        )


def _rows(trial: Trial, mended: Trial | None) -> list[Row]:
    """The cases that either edit changed. Harm comes first, then harm that was mended, then help that was lost."""
    earlier = {(case.agent, case.case): case for case in mended.cases} if mended else {}
    grouped = {(group.agent, case) for group in harmed_groups(trial) for case in group.cases}
    rows = (
        Row(case, earlier.get((case.agent, case.case)), (case.agent, case.case) in grouped and loss(case) > 0)
        for case in in_order(trial.cases)
    )

    def rank(row: Row) -> tuple[bool, bool, bool]:
        was = row.before.verdict if row.before else row.case.verdict
        return row.case.verdict is not Verdict.HARMED, was is not Verdict.HARMED, was is row.case.verdict

    shown = (row for row in rows if row.in_harmed_group or _changed(row.case) or (row.before and _changed(row.before)))
    return sorted(shown, key=rank)


def _changed(case: CaseResult) -> bool:
    return case.verdict is not Verdict.NO_CHANGE and case.reason is not Reason.BASELINE_WRONG


def _traces(trial: Trial, case: CaseResult, numbers: Mapping[Arm, int]) -> Iterator[Trace]:
    chosen = {arm: found for arm in ARMS if (found := _chosen(trial, case, arm, numbers[arm]))}
    blocks = {arm: case.item.block(arm) for arm in ARMS}
    blocks |= {arm: given_block(case.item, runs[index]) for arm, (runs, index) in chosen.items()}
    for arm, (runs, index) in chosen.items():
        entries = blocks[arm].entries
        others = {entry.text for other, block in blocks.items() if other is not arm for entry in block.entries}
        own = [entry for entry in entries if entry.text not in others]
        transcript = marked_run(case, runs[index]) if has_transcript(case.item.agent) else None
        yield Trace(arm, runs, index, own, entries, grade(case, runs[index]), transcript)


def _chosen(trial: Trial, case: CaseResult, arm: Arm, number: int) -> tuple[list[Run], int] | None:
    """With no such run, the one that a diagnosis rests on, or else a usual one among those that show the change."""
    if not (runs := [run for run in case.runs if run.call.arm is arm]):
        return None
    labels = [run.label for run in runs]
    did_worse = (loss(case) > 0) == (arm is Arm.TREATMENT)
    answered = [run for run in runs if run.status is Status.ANSWERED] if loss(case) else []
    showing = [run.label for run in answered if bool(run.wrong) == did_worse] or labels
    telling = telling_run(trial, case, arm)
    usual = runs.index(telling) if telling else labels.index(max(showing, key=showing.count))
    return runs, number - 1 if 0 < number <= len(runs) else usual
