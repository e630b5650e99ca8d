"""An experiment as JSON, CSV and JUnit XML. Each holds the trials' own reports, marked with their treatments."""

import json
from dataclasses import asdict
from xml.etree.ElementTree import Element

from memtrial.experiments.figures import Figures
from memtrial.experiments.record import ExperimentRecord
from memtrial.reports.csv_report import as_csv, case_rows
from memtrial.reports.experiment.sentences import best, headline, shared_runs, treatments
from memtrial.reports.experiment.table import count, result
from memtrial.reports.json_report import report_data
from memtrial.reports.junit import as_xml, junit_suites
from memtrial.verdicts.words import Verdict


def render_json(experiment: ExperimentRecord) -> str:
    control, *others = experiment.figures
    report = {
        "format": 1,
        "experiment": experiment.id,
        "suite": experiment.trials[0].plan.name,
        "gate": experiment.gate,
        "headline": headline(experiment),
        "best": best(experiment),
        "finished": experiment.finished,
        "command": experiment.head.command,
        "calls": {"made": sum(trial.calls.made for trial in experiment.trials), "shared_runs": shared_runs(experiment)},
        "control": _figures(control) | {"version": experiment.trials[0].control},
        "treatments": [
            _figures(own)
            | {"version": trial.treatment, "trial": trial.id, "gate": trial.gate, "result": result(trial)}
            | {verdict.value: count(trial, verdict) for verdict in Verdict}
            for own, trial in zip(others, experiment.trials, strict=True)
        ],
        "differences": [asdict(each) | {"separated": each.separated} for each in experiment.differences],
        "trials": list(map(report_data, experiment.trials)),
    }
    return json.dumps(report, indent=2, ensure_ascii=False) + "\n"


def _figures(own: Figures) -> dict[str, object]:
    return asdict(own) | {"cases_right": own.cases_right}


def render_csv(experiment: ExperimentRecord) -> str:
    return as_csv(
        [
            {"treatment": label, "trial": trial.id} | row
            for label, trial in treatments(experiment)
            for row in case_rows(trial)
        ]
    )


def render_junit(experiment: ExperimentRecord) -> str:
    root = Element("testsuites", name=experiment.trials[0].plan.name)
    for label, trial in treatments(experiment):
        for suite in junit_suites(trial):
            suite.set("name", name := f"{suite.attrib['name']} [{label}]")
            for test in suite.iter("testcase"):
                test.set("classname", name)
            root.append(suite)
    return as_xml(root)
