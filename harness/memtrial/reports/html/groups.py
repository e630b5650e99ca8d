"""The groups that the page lists. There may be thousands, so it has the first of them."""

from collections.abc import Sequence
from typing import NamedTuple

from memtrial.reports.groups import notable_groups
from memtrial.trials.case_result import CaseResult
from memtrial.trials.groups import GroupResult
from memtrial.trials.record import TrialRecord
from memtrial.verdicts.words import Verdict

_MOST_NOTABLE, _MOST_OTHERS = 200, 100


class ShownGroups(NamedTuple):
    notable: Sequence[GroupResult]
    others: Sequence[GroupResult]
    """The page keeps these folded away."""
    left_out: int


def shown_groups(trial: TrialRecord) -> ShownGroups:
    notable = notable_groups(trial)
    taken = set(map(id, notable))
    shown = notable[:_MOST_NOTABLE], [group for group in trial.groups if id(group) not in taken][:_MOST_OTHERS]
    return ShownGroups(*shown, len(trial.groups) - sum(map(len, shown)))


def group_data(trial: TrialRecord, cases: Sequence[CaseResult]) -> list[dict[str, object]]:
    """`rows` are places in `cases`."""
    shown, places = shown_groups(trial), {(case.agent, case.case): place for place, case in enumerate(cases)}
    return [
        {
            "label": group.label,
            "harmed": group.verdict is Verdict.HARMED,
            "rows": [places[group.agent, case] for case in group.cases],
        }
        for group in (*shown.notable, *shown.others)
    ]
