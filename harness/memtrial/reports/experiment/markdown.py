"""A short summary of an experiment, for a pull request comment or a job's page."""

from collections.abc import Iterator

from memtrial.experiments.record import ExperimentRecord
from memtrial.reports.experiment import sentences
from memtrial.reports.experiment.table import Row, rows
from memtrial.reports.groups import group_sentence, harmed_groups
from memtrial.reports.markdown import MARKS, diagnoses_block, harmed_table, phoenix_links, points, within_limit
from memtrial.reports.markdown_text import code, prose, table
from memtrial.reports.sentences import headline, resume_lead
from memtrial.reports.standing import shown_gate
from memtrial.reports.warnings import alerts, cautions
from memtrial.trials.record import TrialRecord
from memtrial.verdicts.words import Verdict


def render_markdown(experiment: ExperimentRecord) -> str:
    last = [] if experiment.finished else [f"{resume_lead(*experiment.trials)}: {code(experiment.head.command, 2000)}"]
    suite = code(experiment.trials[0].plan.name)
    last.append(f"memtrial experiment {code(experiment.id)} of {suite}. {sentences.calls_summary(experiment)}")
    return "\n\n".join([*within_limit(_blocks(experiment)), *last]) + "\n"


def _blocks(experiment: ExperimentRecord) -> Iterator[str]:
    yield f"### {MARKS[sentences.experiment_gate(experiment)]} {sentences.headline(experiment, code)}"
    yield points("", sentences.merged(experiment, alerts), lambda alert: f"**Warning:** {prose(alert)}")
    compared = rows(experiment)
    yield table(["Memory", "Result", "Helped", "Harmed", *compared[0].cells], list(map(_cells, compared)))
    yield "\n".join(f"- **{title}.** {said}" for title, said in sentences.separation(experiment, code).items())
    yield " ".join(sentences.table_notes(experiment, code))
    for label, trial in sentences.treatments(experiment):
        yield from _treatment(label, trial)
    yield points("Warnings", sentences.merged(experiment, cautions), prose)


def _cells(row: Row) -> list[str]:
    result = f"{MARKS[shown_gate(row.trial)]} {row.result}" if row.trial else row.result
    figures = (f"{cell.figure} ({cell.detail})" if cell.detail else cell.figure for cell in row.cells.values())
    # Between two dollar signs, GitHub would set a formula.
    return [code(row.label), result, row.helped, row.harmed, *(each.replace("$", "\\$") for each in figures)]


def _treatment(label: str, trial: TrialRecord) -> Iterator[str]:
    yield f"**{code(label)}**, trial {code(trial.id)}. {prose(headline(trial))}"
    yield points("", harmed_groups(trial), lambda group: prose(group_sentence(group)))
    harmed = sorted((case for case in trial.cases if case.verdict is Verdict.HARMED), key=lambda case: case.accepted)
    yield harmed_table(harmed)
    yield diagnoses_block(trial, harmed)
    causes = (trial.notes.get("blame") or {}).get("causes", ())
    blamed = dict.fromkeys(change["text"] for cause in causes for change in cause["changes"])
    yield points("", list(blamed), lambda text: f"Blamed: {code(text, 300)}")
    yield from phoenix_links(trial)
