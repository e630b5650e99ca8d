"""Where a memory system lost the fact that a harmed case needs. It goes by words and sources, with no model."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from enum import StrEnum
from typing import Any, NamedTuple

from memtrial.arms.systems import SystemBlock
from memtrial.grading.checks.base import Check
from memtrial.grading.checks.phrases import Prose
from memtrial.grading.checks.text import ContainsField
from memtrial.grading.field_type import FieldType
from memtrial.grading.values import Checked, Value
from memtrial.trials.case_result import CaseResult
from memtrial.trials.runs import Run
from memtrial.trials.store.builds import BuildStore
from memtrial.verdicts.words import Arm, Status, Verdict
from memtrial_agents.systems.base import Remembered
from memtrial_agents.systems.retrieval import read_retrieval
from memtrial_memory.internal import excerpt, tokenize

_MOST_RUNS = 9
_ALIKE = 0.6


class Stage(StrEnum):
    NEVER_STORED = "never_stored"
    STALE = "stale"
    NOT_RETRIEVED = "not_retrieved"
    NOT_USED = "not_used"
    UNKNOWN = "unknown"


class _Finding(NamedTuple):
    stage: Stage
    why: str
    entry: str = ""


_SAID = {
    Stage.NEVER_STORED: "The fact was never stored, or was dropped later.",
    Stage.STALE: "The fact was stored, but stale: the memory has an older value and not the new one.",
    Stage.NOT_RETRIEVED: "The fact was stored, but not retrieved.",
    Stage.NOT_USED: "The fact was retrieved, but the agent did not use it.",
}
_UNLISTED = "The system does not list its entries, so memtrial cannot tell whether"
_UNSEEN = _Finding(
    Stage.UNKNOWN,
    "memtrial cannot tell where it broke: no entry has the expected value in so many words. Give the key an `evidence` "
    "column, and have the system's entries name their sources.",
)


def diagnoses(cases: Sequence[CaseResult], builds: BuildStore) -> Iterator[dict[str, Any]]:
    """For each harmed case whose treatment is a system, what most of its wrong runs show. The names are stored."""
    for case in cases:
        if case.verdict is Verdict.HARMED and isinstance(block := case.item.treatment, SystemBlock):
            own = [run for run in case.runs if run.call.arm is Arm.TREATMENT and run.attempt.retrieval]
            runs = [run for run in own if run.wrong][:_MOST_RUNS]
            keys = {read_retrieval(run.attempt.retrieval).build for run in runs}
            stored = {key: builds.stored(key, block.search.seen) for key in keys}
            found = [_diagnose(case, run, stored[read_retrieval(run.attempt.retrieval).build]) for run in runs]
            for stage, count in Counter(each.stage for each in found).most_common(1):
                usual = next(each for each in found if each.stage is stage)
                yield {"agent": case.agent, "case": case.case, **usual._asdict(), "runs": count, "of": len(found)}


def _diagnose(case: CaseResult, run: Run, stored: Sequence[Remembered] | None) -> _Finding:
    hits, before = read_retrieval(run.attempt.retrieval).hits, _given_to_the_control(case)
    names = [name for name in case.item.field_names(run.wrong) if name in case.fields or not case.fields]
    fields = [field for field in case.item.agent.fields if field.name in names]
    answer = (run.answer(case.item.agent) if run.status is Status.ANSWERED else None) or {}
    found = [
        _Facts(field, case.item.key.expected[field.name], case.item.key.evidence, before, hits, stored).finding(
            answer.get(field.name)
        )
        for field in fields
    ]
    return min(found, key=lambda each: list(Stage).index(each.stage), default=_UNSEEN)


def _given_to_the_control(case: CaseResult) -> Sequence[Remembered]:
    run = next((run for run in case.runs if run.call.arm is Arm.CONTROL and run.passed), None)
    if run and run.attempt.retrieval:
        return read_retrieval(run.attempt.retrieval).hits
    return [Remembered(entry.text) for entry in case.item.control.entries]


class _Facts:
    """The control got the case right, so its hits show what the fact looks like."""

    def __init__(
        self,
        field: FieldType,
        accepted: Sequence[Value],
        evidence: Sequence[str],
        before: Sequence[Remembered],
        hits: Sequence[Remembered],
        stored: Sequence[Remembered] | None,
    ) -> None:
        self._before, self._hits, self._stored = before, hits, stored
        self._all = [*hits, *(stored or ())]
        self._evidence = set(evidence) if any(each.sources for each in self._all) or not self._all else set()
        self._phrases = [
            own for own in _phrases(field, accepted) if any(_says(each, own) for each in (*before, *self._all))
        ]

    def finding(self, actual: object) -> _Finding:
        tests = self._tests()
        if not tests:
            return _UNSEEN
        if not (lacking := [test for test in tests if not any(map(test, self._hits))]):
            return _found(Stage.NOT_USED, next(filter(tests[0], self._hits)))
        if self._stored and all(any(map(test, self._stored)) for test in lacking):
            return _found(Stage.NOT_RETRIEVED, next(filter(lacking[0], self._stored)))
        older = self._older(actual, lacking[0])
        if self._stored is not None:
            return _found(Stage.STALE, older) if older else _found(Stage.NEVER_STORED, None)
        if older:
            why = f"The fact was stale: an older value was retrieved. {_UNLISTED} it also holds the new one."
            return _Finding(Stage.STALE, why, excerpt(older.text, 300))
        return _Finding(Stage.UNKNOWN, f"The fact was not retrieved. {_UNLISTED} it was stored.")

    def _tests(self) -> list[Callable[[Remembered], bool]]:
        """One for each part of the fact."""
        if not self._phrases:
            return [lambda entry, id=id: id in entry.sources for id in sorted(self._evidence)]  # type: ignore[misc]
        return list(map(self._holding, self._phrases))

    def _holding(self, phrases: Sequence[str]) -> Callable[[Remembered], bool]:
        """The same word may stand in another fact, such as one that both arms retrieved or one from another message."""
        own = [each for each in self._before if _says(each, phrases)]
        retrieved = {each.text for each in self._hits}
        others = retrieved & {each.text for each in own} if any(each.text not in retrieved for each in own) else set()
        is_sourced = self._evidence and any(self._evidence.intersection(each.sources) for each in own)

        def holds(entry: Remembered) -> bool:
            if entry.text in others or not _says(entry, phrases):
                return False
            is_alike = any(entry.text == each.text for each in own)
            return is_alike or not (is_sourced and entry.sources) or bool(self._evidence.intersection(entry.sources))

        return holds

    def _older(self, actual: object, holds: Callable[[Remembered], bool]) -> Remembered | None:
        """An entry with the wrong answer, or else one that is the control's but for its value."""
        said = actual.match if isinstance(actual, Checked) else actual if isinstance(actual, str) else ""
        known = {each.text for each in self._before}
        candidates = sorted(self._all, key=lambda each: each.text in known)
        if said and (found := next((each for each in candidates if _says(each, [said])), None)):
            return found
        value = {word for phrases in self._phrases for phrase in phrases for word in tokenize(phrase)}
        common = (
            set.intersection(*(set(tokenize(each.text)) for each in self._before)) if len(self._before) > 2 else set()
        )
        for frame in filter(None, (set(tokenize(each.text)) - value - common for each in self._before if holds(each))):
            for entry in (each for each in candidates if each.text not in known and self._phrases):
                if len(frame.intersection(tokenize(entry.text))) >= _ALIKE * len(frame):
                    return entry
        return None


def _found(stage: Stage, entry: Remembered | None) -> _Finding:
    return _Finding(stage, _SAID[stage], excerpt(entry.text, 300) if entry else "")


def _phrases(field: FieldType, accepted: Sequence[Value]) -> list[list[str]]:
    """For each part of the right answer, the ways in which it may be written."""
    if isinstance(field, ContainsField) and not field.forbids:
        return [field.alternatives(line) for lines in accepted for line in lines or ()]
    if isinstance(field, Check) or field.json_type == "boolean" or not any(accepted):
        return []
    if all(isinstance(value, str) for value in accepted):
        return [list(map(str, accepted))]
    return [[member] for member in next(filter(None, accepted))]


def _says(entry: Remembered, phrases: Sequence[str]) -> bool:
    prose = Prose(entry.text, case_sensitive=False)
    return any(prose.find(phrase, whole_words=True) for phrase in phrases if phrase.strip("* "))
