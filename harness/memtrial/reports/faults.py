"""What a run got wrong, and how a case's runs mostly went wrong."""

from collections import Counter
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from memtrial.grading.checks.text import ContainsField
from memtrial.grading.field_type import NO_VALUE, FieldType
from memtrial.grading.grade import show_actual
from memtrial.grading.values import Checked
from memtrial.trials.case_result import CaseResult
from memtrial.trials.diagnosis import harmed_fields
from memtrial.trials.runs import Run
from memtrial.verdicts.words import Arm, Status, Verdict
from memtrial.wording import listed
from memtrial_agents.core.details import read_details
from memtrial_memory.internal import excerpt, storable

_NO_ANSWER = {
    Status.CRASHED: "crashed",
    Status.MISSING: "no reply",
    Status.CUT_OFF: "cut off",
    Status.MALFORMED: "no answer in the reply",
    Status.ANSWERED: "no answer in the reply",  # as 0.1.0 graded an object with none of the fields
}


@dataclass(frozen=True)
class FieldResult:
    """One graded field of one run."""

    field: FieldType
    passed: bool
    expected: str
    found: str
    turn: int = 0
    """The number of the reply that decided it. 0 if that is the whole run, or the case is no conversation."""
    checked: Checked | None = None

    @property
    def place(self) -> tuple[str, str, str]:
        """The words that a check found, between those around them. Only the last is set if it found none."""
        parts = (self.checked.before, self.checked.match, self.checked.after) if self.checked else ("", "", "")
        before, match, after = map(storable, parts)
        return before, match, after

    @property
    def quote(self) -> str:
        return " ".join("".join(self.place).split())

    @property
    def found_where(self) -> str:
        if self.turn and self.field.turn == "any" and not self.passed:
            return f"{self.found} in any reply"
        return f"{self.found} in reply {self.turn}" if self.turn else self.found

    @property
    def missing_phrase(self) -> str:
        """The phrase, file or tool that a `contains` check did not find, as the check shows it."""
        is_missing = isinstance(self.field, ContainsField) and self.checked and self.found.startswith('no "')
        return self.found.removeprefix("no ") if is_missing else ""

    def sentence(self, verb: str = "got") -> str:
        quote = f": “{self.quote}”" if self.quote else ""
        if self.missing_phrase:
            where = "every reply" if self.field.turn == "any" else f"reply {self.turn}"
            missing = f"{self.missing_phrase} {'is' if verb == 'got' else 'was'} missing"
            return f"{self.field.name}: {missing}{f' from {where}' * bool(self.turn)}{quote}"
        return f"{self.field.name}: expected {self.expected}, {verb} {self.found_where}{quote}"


class Failure(NamedTuple):
    """A run that stands for how most of an arm's failed."""

    run: Run
    faults: Sequence[FieldResult]
    no_answer: str
    """Why it has no faults to list, such as a crash."""
    alike: int = 1
    """How many runs failed in this way, whatever their words."""

    @property
    def changed_files(self) -> Sequence[str] | None:
        workspace = read_details(self.run.attempt.details).workspace
        return workspace.changed_files if workspace else None

    @property
    def parts(self) -> list[str]:
        verb = "was" if self.run.call.arm is Arm.CONTROL else "got"
        parts = [self.no_answer] if self.no_answer else [fault.sentence(verb) for fault in self.faults]
        if (files := self.changed_files) is not None:
            parts.append(f"changed {listed([excerpt(name, 120) for name in files]) or 'no file'}")
        return parts

    def __str__(self) -> str:
        return "; ".join(self.parts)


def expected(case: CaseResult, field: str) -> str:
    return next(each for each in case.item.agent.fields if each.name == field).show_expected(
        case.item.key.expected[field]
    )


def field_results(case: CaseResult, run: Run, names: Iterable[str] | None = None) -> list[FieldResult]:
    """Of these fields, or of all that are graded. Empty if the run holds no answer."""
    item, results = case.item, []
    answer, wanted = run.answer(item.agent) or {}, set(item.key.expected if names is None else names)
    for bit, field in enumerate(item.agent.fields):
        if field.name in wanted and field.name in answer:
            actual = answer[field.name]
            checked = actual if isinstance(actual, Checked) else None
            found = storable(checked.found if checked else show_actual(actual) or NO_VALUE)
            turn = checked.turn if checked else field.turn if isinstance(field.turn, int) else 0
            wants = field.show_expected(item.key.expected[field.name])
            results.append(FieldResult(field, not run.wrong >> bit & 1, wants, found, turn, checked))
    return results


def faults(case: CaseResult, run: Run) -> list[FieldResult]:
    return field_results(case, run, case.item.field_names(run.wrong)) if run.wrong else []


def usual_failure(case: CaseResult) -> Failure | None:
    """Of the treatment, or of the control if the case was helped."""
    arm = Arm.CONTROL if case.verdict is Verdict.HELPED else Arm.TREATMENT
    if not (failed := [run for run in case.runs if run.call.arm is arm and not run.passed]):
        return None
    # A run that failed beside an unanswered one of the other arm shows an outage, and not the change.
    outage = {(run.call.phase, run.call.number) for run in case.runs if run.call.arm is not arm and run.is_blank}
    by_kind: dict[Hashable, list[Failure]] = {}
    for run in [run for run in failed if (run.call.phase, run.call.number) not in outage] or failed:
        failure = _failure(case, run)
        if failure.no_answer or failure.faults:
            by_kind.setdefault(_kind(failure), []).append(failure)
    if not by_kind:
        return None
    alike = max(by_kind.values(), key=len)
    words = list(map(str, alike))
    return alike[words.index(Counter(words).most_common(1)[0][0])]._replace(alike=len(alike))


def failed_turn(case: CaseResult, run: Run) -> int:
    """The number of the message at which a run stopped without a reply. 0 if it did not, or is no conversation."""
    if run.attempt.status == "answered":
        return 0
    return min(len(read_details(run.attempt.details).turns) + 1, len(case.item.agent.turns(case.item.case)))


def _failure(case: CaseResult, run: Run) -> Failure:
    if (found := field_results(case, run, harmed_fields(case, run))) or run.answer(case.item.agent) is not None:
        return Failure(run, found, "")
    where = f" at message {turn}" if (turn := failed_turn(case, run)) else ""
    return Failure(run, (), f"{_NO_ANSWER[run.status]}{where}: {excerpt(run.attempt.text, 140)}")


def _kind(failure: Failure) -> Hashable:
    """Prose is never the same twice, so runs that fail the same checks in the same replies count as alike."""
    if failure.no_answer:
        return _NO_ANSWER[failure.run.status]
    return tuple((fault.field.name, fault.turn if fault.checked else fault.found) for fault in failure.faults)
