"""What a draft key takes from runs that happened: each field's value, or what a check would need to pass them."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence

from memtrial.grading.checks.base import Check, Graded
from memtrial.grading.checks.phrases import Prose
from memtrial.grading.checks.text import ContainsField
from memtrial.grading.field_type import TEXT, FieldType
from memtrial.grading.grade import Actual, Answer, wrong_fields
from memtrial.grading.grade_run import answer_of
from memtrial.grading.transcript import Transcript
from memtrial.grading.values import Checked, Invalid, Value
from memtrial.suite.key_cells import UNGRADED, expected_of_all

NOTHING_TO_GRADE = Invalid(UNGRADED, "The run suggests no answer for this field.")
_LIST_NUMBER = re.compile(r"(?m)^[ \t*#]*\d+[.)]")
_WORD = re.compile(r"[0-9A-Za-z]+(?:[-.,:/_][0-9A-Za-z]+)*")
_MOST_FACTS, _LONGEST_FACT = 10, 40
_MOST_TRIED = 5


def need_a_key(fields: Iterable[FieldType]) -> list[FieldType]:
    """A field with `expect` gets no column, since a cell would replace what the suite expects."""
    return [field for field in fields if not expected_of_all(field)]


def facts_in(text: str) -> tuple[str, ...]:
    """Its numbers and codes, such as 30 or KI-4, which another wording of the same answer keeps."""
    words = dict.fromkeys(_WORD.findall(_LIST_NUMBER.sub("", text)))
    facts = [word for word in words if len(word) <= _LONGEST_FACT and any(map(str.isdigit, word))][:_MOST_FACTS]
    return tuple(fact for fact in facts if Prose(text, False).find(fact, True))


def recorded_answers(fields: Sequence[FieldType], transcripts: Sequence[Transcript | None]) -> list[Answer | None]:
    """One for each run of a case. None is a run that failed."""
    runs = [None if transcript is None else Graded(transcript, {}) for transcript in transcripts]
    answers = [None if run is None else _answer(fields, run) for run in runs]
    answered = [(run, answer) for run, answer in zip(runs, answers, strict=True) if run and answer]
    for field in fields if len(answered) > 1 else ():
        if isinstance(field, Check):
            _agree(field, answered)
    return [*answers]


def _answer(fields: Sequence[FieldType], run: Graded) -> dict[str, Actual] | None:
    if (found := answer_of(fields, None, run)) is None:
        return None
    answer, turns = dict(found), run.transcript.turns
    for field in fields:
        turn = field.turn if isinstance(field.turn, int) else len(turns)
        if turn > len(turns):
            answer[field.name] = NOTHING_TO_GRADE
        elif isinstance(field, Check):
            if type(field) is ContainsField and field.location == TEXT:
                answer[field.name] = facts_in(turns[turn - 1].text)
            if not answer[field.name] or (field.location == TEXT and not turns[turn - 1].text):
                answer[field.name] = NOTHING_TO_GRADE
    return answer


def _agree(field: Check, answered: Sequence[tuple[Graded, dict[str, Actual]]]) -> None:
    """Runs that differ in their words still agree if one cell passes them all. They all get that cell."""

    def passed_by(value: Value) -> list[dict[str, Actual]]:
        expected = {field.name: (value,)}
        return [own for run, own in answered if not wrong_fields([field], expected, answer_of([field], expected, run))]

    values = Counter(value for _, own in answered if not isinstance(value := own[field.name], Invalid | Checked))
    tried = [(value, passed_by(value)) for value, _ in values.most_common(_MOST_TRIED)]
    value, passed = max(tried, key=lambda pair: len(pair[1]), default=(None, []))
    for answer in passed:
        answer[field.name] = value
