"""Finding a key's expected values in running text."""

import re
from collections.abc import Iterable, Iterator

from memtrial.files import numbers
from memtrial.files.cells import wording
from memtrial.grading.field_type import FieldType
from memtrial.grading.values import Value
from memtrial.suite.keys import AnswerKey

Term = tuple[str, ...]
_NUMBER = re.compile(r"(?<![\w.,])\d[\d.,]{0,30}(?<![.,])")
_AS_NUMBER = "#"


def terms(field: FieldType, value: Value) -> list[Term]:
    """What a text must hold to give the value away: one term for each member of a set."""
    members = (value,) if isinstance(value, str) else value or ()
    if field.json_type == "number":
        return [(_AS_NUMBER, member.lstrip("-")) for member in members]
    return [term for member in members if (term := tuple(wording(member).split()))]


def open_terms(key: AnswerKey, case_id: str) -> Iterator[Term]:
    expected = key.rows[case_id].expected
    for field in (field for field in key.fields if field.can_be_copied):
        for value in expected.get(field.name, ()):
            yield from terms(field, value)


class Finder:
    """Looks for many terms in one pass over a text, as whole words: KI-1 is not in KI-12."""

    def __init__(self, wanted: Iterable[Term]) -> None:
        self._wanted = set(wanted)
        self._lengths: dict[str, set[int]] = {}
        for term in self._wanted:
            self._lengths.setdefault(term[0], set()).add(len(term))

    def in_text(self, text: str) -> set[Term]:
        if not self._wanted:
            return set()
        words = wording(text).split()
        found = {tuple(words[at : at + size]) for at, word in enumerate(words) for size in self._lengths.get(word, ())}
        if _AS_NUMBER in self._lengths:
            spellings = set(_NUMBER.findall(text))
            found |= {(_AS_NUMBER, digits) for spelling in spellings for digits in numbers.readings(spelling).values()}
        return found & self._wanted
