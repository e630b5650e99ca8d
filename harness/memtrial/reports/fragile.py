"""The list of what to make robust: the cases, groups and suites that filler sentences change as the edit does."""

from memtrial.reports.groups import across, fragile_groups, group_sentence, suite_note, suites_that_are
from memtrial.reports.placebos import fragile_cases, what_fillers_did
from memtrial.trials.case_result import CaseResult
from memtrial.trials.record import TrialRecord
from memtrial_memory.internal import excerpt

FRAGILE_LEAD = (
    "These answers will change in production, but they are unsteady with filler sentences too. Make them robust."
)


def fragile_lines(trial: TrialRecord) -> list[str]:
    return [
        *(
            f"{agent} got worse {across(trial, agent)}. {suite_note(trial, agent)}"
            for agent in suites_that_are(trial, "fragile")
        ),
        *(f"{group_sentence(group)} {what_fillers_did(group.placebos)}" for group in fragile_groups(trial)),
        *(f"{_case_sentence(case)} {what_fillers_did(case.placebos)}" for case in fragile_cases(trial)),
    ]


def _case_sentence(case: CaseResult) -> str:
    before, after = (f"{arm.passed}/{arm.runs}" for arm in (case.control, case.treatment))
    return f"{case.agent} on {excerpt(case.case, 60)} fell from {before} runs right to {after}."
