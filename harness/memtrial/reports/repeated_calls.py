"""Tool calls that an edit repeats where no field can see it. A set, or a path to the first call, ignores repeats."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence

from memtrial.grading.grade import tools_called
from memtrial.suite.agents import Agent
from memtrial.trials.record import CaseResult
from memtrial.trials.runs import Run
from memtrial.verdicts.words import Arm, Status
from memtrial.wording import listed, plural


def repeated_calls(agent: Agent, cases: Sequence[CaseResult]) -> Iterator[str]:
    """A warning for each tool that a passing run of the treatment repeats more often than any run of the control."""
    if not any(field.grades_tool_calls for field in agent.fields):
        return
    repeats: dict[str, list[str]] = {}
    for case in cases:
        control = [run for run in case.runs if run.call.arm is Arm.CONTROL and run.status is Status.ANSWERED]
        before = _most_calls(control)
        after = _most_calls(run for run in case.runs if run.call.arm is Arm.TREATMENT and run.passed)
        for tool, calls in sorted(after.items()):
            if control and calls > max(before[tool], 1):
                repeats.setdefault(tool, []).append(case.case)
    for tool, ids in repeats.items():
        yield (
            f"{agent.name} calls {tool} more than once with the treatment, and more often than with the control, in "
            f"{plural(len(ids), 'case')}: {listed(ids)}. No field grades the repeat. A field of one value, with a "
            f'path such as "tool_calls.{tool}.name", would.'
        )


def _most_calls(runs: Iterable[Run]) -> Counter[str]:
    most: Counter[str] = Counter()
    for reply in {(run.attempt.text, run.attempt.tool_calls) for run in runs}:
        most |= Counter(tools_called(*reply))
    return most
