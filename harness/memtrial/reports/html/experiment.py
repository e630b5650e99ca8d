"""An experiment's page. It is plain HTML, which needs no script."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from memtrial.experiments.record import ExperimentRecord
from memtrial.reports import fragile, groups, systems
from memtrial.reports import sentences as trial_words
from memtrial.reports.coverage import reach_lines
from memtrial.reports.experiment import sentences, table
from memtrial.reports.html import experiment_chart
from memtrial.reports.html.cases import loss
from memtrial.reports.html.page import GATES
from memtrial.reports.html.shell import inline_assets, templates
from memtrial.reports.standing import is_candidate, shown_gate
from memtrial.reports.warnings import alerts, cautions
from memtrial.trials.case_result import CaseResult
from memtrial.trials.links import trial_links
from memtrial.trials.record import TrialRecord
from memtrial.verdicts.words import ARMS, Arm, Gate, Verdict
from memtrial_memory.internal import from_micros, in_app

_MOST_CASES = 200
"""In each list. A trial's own report has them all."""
_MOST_CHARACTERS = 2000


class CaseList(NamedTuple):
    name: str
    title: str
    cases: Sequence[CaseResult]


def render_html(experiment: ExperimentRecord, served: bool = False) -> str:
    """A page that is `served` links to the rest of the review app."""
    rows = table.rows(experiment)
    is_hindered = experiment.gate is Gate.PASS and not all(map(is_candidate, experiment.trials))
    page = templates().get_template("experiment.html")
    return page.render(
        assets=inline_assets("experiment.css"),
        served=served,
        experiment=experiment,
        suite=experiment.trials[0].plan.name,
        gate=sentences.experiment_gate(experiment),
        gate_words=GATES[experiment.gate] + ", but not all can ship" * is_hindered,
        created=from_micros(experiment.head.ran_at),
        alerts=sentences.merged(experiment, _alerts_in_app if served else alerts),
        cautions=sentences.merged(experiment, cautions),
        rows=rows,
        bars=experiment_chart.bars(rows[1:]),
        panels=experiment_chart.panels(rows[1:]),
        build_panels=experiment_chart.build_panels(rows),
        most_cases=_MOST_CASES,
        most_characters=_MOST_CHARACTERS,
        words=sentences,
        table=table,
        trial_words=trial_words,
        group_words=groups,
        fragile_words=fragile,
        system_words=systems,
        shown_gate=shown_gate,
        reach_lines=reach_lines,
        trial_links=trial_links,
        case_lists=_case_lists,
        usual_replies=_usual_replies,
    )


def _alerts_in_app(trial: TrialRecord) -> list[str]:
    return list(map(in_app, alerts(trial)))


def _case_lists(trial: TrialRecord) -> list[CaseList]:
    grouped = {(group.agent, case) for group in groups.harmed_groups(trial) for case in group.cases}
    worse = [
        case
        for case in (trial.cases if trial.gate is Gate.FAIL else ())
        if case.verdict is not Verdict.HARMED and loss(case) > 0
        if case.agent in trial.alarms or (case.agent, case.case) in grouped
    ]
    lists = [
        CaseList("harmed", "Harmed", [case for case in trial.cases if case.verdict is Verdict.HARMED]),
        CaseList("worse", "Right less often, in a harmed group or suite", sorted(worse, key=loss, reverse=True)),
        CaseList("helped", "Helped", [case for case in trial.cases if case.verdict is Verdict.HELPED]),
    ]
    return [each for each in lists if each.cases]


def _usual_replies(case: CaseResult) -> dict[Arm, str]:
    """In each arm, the commonest of the replies that show the change."""
    better = Arm.TREATMENT if case.verdict is Verdict.HELPED else Arm.CONTROL
    replies = {}
    for arm in ARMS:
        runs = [run for run in case.runs if run.call.arm is arm]
        telling = [run for run in runs if run.passed == (arm is better)] or runs
        said = Counter(run.attempt.text or run.attempt.tool_calls for run in telling)
        replies[arm] = next((text for text, _ in said.most_common(1)), "")
    return replies
