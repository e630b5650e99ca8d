"""In words: what placebos showed of a harm, or why it stands without them."""

from collections import Counter
from collections.abc import Iterator

from memtrial.trials.case_result import CaseResult, Placebos
from memtrial.trials.record import TrialRecord
from memtrial.trials.usage import Usage
from memtrial.verdicts.fragility import FEWEST_CASES, HarmTally
from memtrial.verdicts.groups import SMALLEST_GROUP
from memtrial.verdicts.words import Arm, Reason, Verdict
from memtrial.wording import listed
from memtrial_memory.internal import excerpt

_UNEXPLAINED = "placebos (filler sentences put into the memory) did not explain it"
_UNFINISHED = "its placebos have not finished, or got no answer. The same command tries them again"
_PATTERN = (
    f"it is part of a pattern (over {1 / FEWEST_CASES:.0%} of the agent's cases, or {SMALLEST_GROUP} in one group), "
    "which placebos never excuse"
)


def what_fillers_did(placebos: Placebos | None) -> str:
    """Empty unless they showed that it is fragile."""
    if not (placebos and placebos.arm):
        return ""
    quoted = " ".join(f'"{filler}"' for filler in placebos.fillers)
    if placebos.arm is Arm.CONTROL:
        return f"The old memory also went wrong when this filler was put in: {quoted}"
    return f"The new memory was mended when this filler was put in: {quoted}"


def why_it_stands(trial: TrialRecord, agent: str, placebos: Placebos | None, is_pattern: bool = False) -> str:
    """Why a harm is not called fragile, as a clause. Empty where placebos had no part to play."""
    plan = trial.plan
    if plan.settings.rules.is_first_method or plan.builds_vary:
        return ""
    if placebos and placebos.finished:
        return _UNEXPLAINED
    if plan.agents[agent].settings.config.type == "retrieval":  # it grades sources, which no filler changes
        return ""
    if sum(trial.conclusion.counts[agent].values()) < FEWEST_CASES:
        whose = "the suite" if plan.settings.all_cases else "this part of the suite"
        return f"{whose} has under {FEWEST_CASES} cases, and is too small to tell harm from fragility"
    if is_pattern:
        return _PATTERN
    if plan.agents[agent].retrieves:
        return "placebos are off for an agent that retrieves for itself"
    if not plan.settings.rules.confirm:
        return "placebos are off with --no-confirm"
    if not plan.agents[agent].uses_placebos:
        return "placebos are off (the agent's setting placebo = true turns them on)"
    return _UNFINISHED if placebos else ""


def harm_stands(why: str) -> str:
    return why and f"The harm stands because {why}."


def harmed_cases(trial: TrialRecord) -> Iterator[tuple[CaseResult, str]]:
    """Each with `why_it_stands`."""
    harmed = [place for place, case in enumerate(trial.cases) if case.verdict is Verdict.HARMED]
    tallies = {agent: HarmTally(sum(own.values())) for agent, own in trial.conclusion.counts.items()}
    for place in harmed:
        tallies[trial.cases[place].agent].add(place, trial.plan.subjects[place])
    due = None if trial.conclusion.finished else Placebos(finished=False)
    for case in map(trial.cases.__getitem__, harmed):
        yield case, why_it_stands(trial, case.agent, case.placebos or due, tallies[case.agent].is_pattern)


def standing_lines(trial: TrialRecord) -> list[str]:
    """One for each agent and reason, however many cases are harmed."""
    ids: dict[tuple[str, str], list[str]] = {}
    for case, why in harmed_cases(trial):
        if why and not case.accepted:
            ids.setdefault((case.agent, why), []).append(excerpt(case.case, 40))
    reasons = Counter(agent for agent, _ in ids)
    return [
        f"{agent}: the harm{f' to {listed(own, 3)}' * (reasons[agent] > 1)} stands because {why}."
        for (agent, why), own in ids.items()
    ]


def fragile_cases(trial: TrialRecord) -> list[CaseResult]:
    return [case for case in trial.cases if case.reason is Reason.FRAGILE]


def placebo_usage(trial: TrialRecord) -> dict[str, Usage]:
    """For the agents that had any such runs. They belong to neither arm."""
    checked = [case for case in trial.cases if case.placebo_runs]
    return {
        agent: Usage.of([run for case in checked if case.agent == agent for run in case.placebo_runs])
        for agent in dict.fromkeys(case.agent for case in checked)
    }
