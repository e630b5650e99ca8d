"""The groups that the page lists. There may be thousands, so it has the first of them."""

from collections.abc import Sequence
from typing import NamedTuple

from memtrial.reports.groups import helped_groups, notable_groups
from memtrial.trials.case_result import CaseResult
from memtrial.trials.groups import GroupResult
from memtrial.trials.record import TrialRecord
from memtrial.verdicts.words import Verdict

_MOST_WORSE, _MOST_OTHERS = 200, 100


class ShownGroups(NamedTuple):
    worse: Sequence[GroupResult]
    """Or in doubt. The page keeps the rest folded away."""
    helped: Sequence[GroupResult]
    others: Sequence[GroupResult]
    left_out: int


def shown_groups(trial: TrialRecord) -> ShownGroups:
    notable = notable_groups(trial)
    taken = set(map(id, notable))
    worse = [group for group in notable if group.verdict is not Verdict.HELPED]
    others = [group for group in trial.groups if id(group) not in taken]
    shown = worse[:_MOST_WORSE], helped_groups(trial)[:_MOST_OTHERS], others[:_MOST_OTHERS]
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
        for group in (*shown.worse, *shown.helped, *shown.others)
    ]
