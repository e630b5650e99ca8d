"""Tool calls that an edit adds or repeats where no field can see it. A set or an index ignores repeats."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence

from memtrial.grading.grade_run import only_read_values
from memtrial.grading.transcript import Transcript
from memtrial.suite.agents import Agent
from memtrial.trials.case_result import CaseResult
from memtrial.trials.runs import Run
from memtrial.verdicts.words import Arm, Status, Verdict
from memtrial.wording import listed, plural


def repeated_calls(agent: Agent, cases: Sequence[CaseResult]) -> Iterator[str]:
    """A warning for each tool that a passing run of the treatment repeats more often than any run of the control.

    And one for each that every run of the treatment calls, and no run of the control.
    """
    is_graded = any(field.grades_tool_calls for field in agent.fields)
    if agent.workspace:  # a coding agent takes another way each time
        return
    if not is_graded and not any(run.attempt.tool_calls for case in cases for run in case.runs):
        return
    repeats: dict[str, list[str]] = {}
    added: dict[str, list[str]] = {}
    for case in cases:
        control = [run for run in case.runs if run.call.arm is Arm.CONTROL and run.status is Status.ANSWERED]
        before = _most_calls(control)
        after = _most_calls(run for run in case.runs if run.call.arm is Arm.TREATMENT and run.passed)
        for tool, calls in sorted(after.items()):
            if control and is_graded and calls > max(before[tool], 1):
                repeats.setdefault(tool, []).append(case.case)
            elif control and not before[tool] and case.verdict is Verdict.NO_CHANGE and _always_calls(case, tool):
                added.setdefault(tool, []).append(case.case)
    for tool, ids in added.items():
        yield f"{agent.name} calls {tool} only with the treatment, and no field grades that, in {listed(ids)}."
    for tool, ids in repeats.items():
        yield (
            f"{agent.name} calls {tool} more than once with the treatment, and more often than with the control, in "
            f"{plural(len(ids), 'case')}: {listed(ids)}. No field grades the repeat. One with "
            f'type = "count" and path = "tool_calls.{tool}" would.'
        )


def unseen_calls(agent: Agent, cases: Sequence[CaseResult]) -> Iterator[str]:
    """A field that forbids a call passes for ever if memtrial is never told of any."""
    fields = [field for field in agent.fields if field.grades_tool_calls]
    runs = [run for case in cases for run in case.runs if run.status is Status.ANSWERED]
    if runs and not only_read_values(fields) and not _most_calls(runs):
        yield (
            f"{agent.name} reported no tool call in any run, so {listed([field.name for field in fields])} saw none. "
            "If it calls tools, have it report them: with Reply(tool_calls=...), tool_calls_path or a preset."
        )


def _always_calls(case: CaseResult, tool: str) -> bool:
    return all(_most_calls([run])[tool] for run in case.runs if run.call.arm is Arm.TREATMENT)


def _most_calls(runs: Iterable[Run]) -> Counter[str]:
    most: Counter[str] = Counter()
    for attempt in {
        (run.attempt.text, run.attempt.tool_calls, run.attempt.details): run.attempt for run in runs
    }.values():
        most |= Counter(Transcript.of(attempt).tools_called)
    return most
