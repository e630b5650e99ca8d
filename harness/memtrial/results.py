"""Trials and experiments as the API returns them: a record, and the reports that can be drawn from it."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

from memtrial.experiments.record import ExperimentRecord
from memtrial.reports.experiment import sentences as experiment_words
from memtrial.reports.json_report import render_json
from memtrial.reports.sentences import headline
from memtrial.reports.warnings import all_warnings
from memtrial.trials.record import TrialRecord

if TYPE_CHECKING:
    import pandas


@dataclass(frozen=True, repr=False, eq=False)
class Trial(TrialRecord):
    """A comparison of two memories. `gate` is the outcome, and `cases` has a verdict for each agent and case."""

    @cached_property
    def warnings(self) -> Sequence[str]:
        """What to know before trusting the gate, the most serious first."""
        return all_warnings(self)

    @property
    def headline(self) -> str:
        """One sentence: whether to ship, and who is harmed."""
        return headline(self)

    def to_frame(self) -> "pandas.DataFrame":
        """A row for each agent and case."""
        import pandas

        from memtrial.reports.csv_report import case_rows

        return pandas.DataFrame(case_rows(self))

    def to_json(self) -> str:
        """The report that `--json` writes."""
        return render_json(self)

    def to_html(self) -> str:
        """The report that `--html` writes."""
        from memtrial.reports.html import render_html

        return render_html(self)

    def __repr__(self) -> str:
        return f"<Trial {self.id}: {self.headline}>"


@dataclass(frozen=True, repr=False, eq=False)
class Experiment(ExperimentRecord):
    """Several treatments compared with one control. `figures` is its table."""

    trials: Sequence[Trial]
    """One for each treatment, in the order given."""

    @property
    def headline(self) -> str:
        """Which treatments passed, and whether the data can choose among them."""
        return experiment_words.headline(self)

    @property
    def best(self) -> str | None:
        """The label of the treatment that passed, and is right more often than the control and each other pass."""
        return experiment_words.best(self)

    def to_json(self) -> str:
        """The report that `--json` writes."""
        from memtrial.reports.experiment import files

        return files.render_json(self)

    def to_html(self) -> str:
        """The report that `--html` writes."""
        from memtrial.reports.html.experiment import render_html

        return render_html(self)

    def __repr__(self) -> str:
        return f"<Experiment {self.id}: {self.headline}>"


def as_trial(record: TrialRecord) -> Trial:
    return Trial(record.head, record.plan, record.conclusion, record.cases, record.notes)
