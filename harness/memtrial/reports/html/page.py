"""The report's page. All but the list of cases is plain HTML, which needs no script."""

from collections import Counter
from collections.abc import Sequence
from functools import partial
from urllib.parse import quote, urlencode

from markupsafe import Markup

from memtrial.reports import fragile, groups, placebos, sentences, systems
from memtrial.reports.coverage import gap_message
from memtrial.reports.html.cases import VERDICTS, in_order, list_data, loss, title_columns
from memtrial.reports.html.diff import shown_changes
from memtrial.reports.html.groups import shown_groups
from memtrial.reports.html.runs import run_data
from memtrial.reports.html.shell import inline_assets, script_json, templates
from memtrial.reports.html.shifts import Shifts, where
from memtrial.reports.outcomes import case_notes
from memtrial.reports.standing import caveat, shown_gate
from memtrial.reports.transcripts import case_texts
from memtrial.reports.warnings import alerts_under_headline, cautions
from memtrial.trials.acceptance import has_open_findings
from memtrial.trials.case_result import CaseResult
from memtrial.trials.links import trial_links
from memtrial.trials.record import TrialRecord
from memtrial.verdicts.words import Verdict
from memtrial_memory.internal import from_micros

_ASSETS = (
    *("report.css", "cases.css", "transcript.css"),
    *("dom.js", "data.js", "state.js", "marks.js", "transcript.js", "retrieval.js", "run.js", "case.js"),
    *("breakdown.js", "list.js", "main.js"),
)
GATES = {"pass": "Passed", "fail": "Failed", "undecided": "Undecided"}


def render_html(trial: TrialRecord, served: bool = False) -> str:
    """A report that is `served` links to the rest of the review app."""
    cases, shifts = in_order(trial.cases), Shifts(trial)
    phoenix = trial_links(trial)
    page = templates().get_template("report.html")
    return page.render(
        summary_context(trial, shifts),
        assets=inline_assets(*_ASSETS),
        served=served,
        worse=_worse(cases, trial),
        title_columns=title_columns(trial),
        list_data=Markup(
            script_json({**list_data(trial, cases, shifts), "tracePrefix": phoenix and phoenix.trace_prefix})
        ),
        run_data=map(Markup, run_data(cases)),
    )


def summary_context(trial: TrialRecord, shifts: Shifts, report: str = "") -> dict[str, object]:
    """What the summary, the groups and the memory need. On another page than the report, `report` is its address."""
    comparisons = phoenix.comparisons if (phoenix := trial_links(trial)) else {}
    return {
        "trial": trial,
        "gate": ", ".join(filter(None, (GATES[trial.gate], caveat(trial)))),
        "tone": shown_gate(trial),
        "where": where,
        "gap_message": gap_message,
        "can_accept": has_open_findings(trial),
        "created": from_micros(trial.head.created_at),
        "erased": trial.plan.erased,
        "alerts": alerts_under_headline(trial),
        "cautions": cautions(trial),
        "agents": [_counts(trial, agent, comparisons.get(agent)) for agent in trial.plan.agents],
        "verdicts": VERDICTS,
        "changes": shown_changes(trial, shifts),
        "case_count": len({case.case for case in trial.cases}),
        "sentences": sentences,
        "case_texts": case_texts,
        "group_words": groups,
        "placebo_words": placebos,
        "fragile_words": fragile,
        "system_words": systems,
        "builds": systems.build_rows(trial),
        "groups": shown_groups(trial),
        "notes": case_notes(trial),
        "report": report,
        "link": partial(_link, report),
    }


def _counts(trial: TrialRecord, agent: str, comparison: str | None) -> dict[str, object]:
    cases = [case for case in trial.cases if case.agent == agent]
    return {
        "name": agent,
        "verdicts": trial.conclusion.counts[agent],
        "held_out": Counter(case.verdict.value for case in cases if case.split == "holdout"),
        "copied": sum(case.copied for case in cases),
        "lost": sum(loss(case) > 0 for case in cases),  # cases that were right less often with the treatment
        "p": groups.suite_p(trial, agent),
        "state": groups.suite_state(trial, agent),
        "alarm": agent in trial.alarms,
        "comparison": comparison,
    }


def _worse(cases: Sequence[CaseResult], trial: TrialRecord) -> list[CaseResult]:
    """The cases behind a failed gate."""
    grouped = {(group.agent, case) for group in groups.harmed_groups(trial) for case in group.cases}
    return [
        case
        for case in cases
        if case.verdict is Verdict.HARMED
        or (loss(case) > 0 and (case.agent in trial.alarms or (case.agent, case.case) in grouped))
    ]


def _link(report: str, **state: object) -> str:
    return f"{report}#" + urlencode({name: value for name, value in state.items() if value != ""}, quote_via=quote)
