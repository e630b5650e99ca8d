"""The built-in types of field. pyproject.toml registers each one. What could only be guessed at is refused."""

import json
import re
from collections.abc import Sequence
from datetime import date, datetime
from decimal import Decimal
from functools import cached_property
from typing import Any, ClassVar, Self

import pydantic

from memtrial.files import dates, numbers
from memtrial.files.ids import IdMatcher, whole_number
from memtrial.grading.field_type import ColumnStyle, FieldType
from memtrial.grading.values import NotAValueError, Value, as_one_value, fold, is_blank
from memtrial_agents.core.config import newer
from memtrial_memory.internal import excerpt, not_one_of

_BOOLEANS = {"true": "true", "yes": "true", "1": "true", "false": "false", "no": "false", "0": "false"}
_TICKS = {
    **dict.fromkeys(("y", "t", "x", "✓", "✔", "wahr", "vrai", "verdadero", "vero", "waar", "ja", "oui"), "true"),
    **dict.fromkeys(("n", "f", "✗", "falsch", "faux", "falso", "onwaar", "nein", "non"), "false"),
}
_HEDGE = re.compile(r"\b(should|probably|maybe|perhaps|either|depends|unless|something like|not sure)\b", re.IGNORECASE)
_PROSE_WORDS = 12


class TextField(FieldType):
    """A word or a phrase. Case and spacing do not matter."""

    values: tuple[str, ...] | None = pydantic.Field(None, min_length=1)
    """The only values that are allowed."""
    pattern: str | None = None
    """A regular expression that the whole of a value must fit."""

    def parse(self, text: str) -> str:
        if self.values:
            if fold(text) not in self.vocabulary:
                raise ValueError(not_one_of(text, self.values))
            text = self.vocabulary[fold(text)]
        if self.pattern and not re.fullmatch(self.pattern, text, re.IGNORECASE):
            raise ValueError(f'"{excerpt(text)}" does not match the pattern {self.pattern}.')
        return text

    def describe(self) -> str:
        if self.values:
            return "one of " + ", ".join(json.dumps(value, ensure_ascii=False) for value in self.values)
        return f"text matching {self.pattern}" if self.pattern else "text"

    def read_cell(self, text: str, style: ColumnStyle) -> Sequence[Value]:
        if not self.takes_any_text:
            return super().read_cell(text, style)
        words = len(text.split())
        if words >= _PROSE_WORDS or (words >= 3 and _HEDGE.search(text)):
            raise NotAValueError(
                f'"{excerpt(text)}" is prose, which no reply would match word for word. Write the value alone, and '
                "any remark in a `note` column. If it is the value, give the field pattern = '.+'."
            )
        return [self.read(text), whole_number(text)] if style.all_floats else [self.read(text)]

    def respell(self, text: str) -> str:
        return IdMatcher(self.values or ()).find(text) or text

    @cached_property
    def vocabulary(self) -> dict[str, str]:
        return {fold(value): value for value in self.values or ()}

    @property
    def takes_any_text(self) -> bool:
        return not (self.values or self.pattern or self.holds_list)

    @pydantic.field_validator("values", mode="before")
    @classmethod
    def _numbers_as_text(cls, values: Any) -> Any:
        if not isinstance(values, list):
            return values
        return [str(value).lower() if isinstance(value, int | float) else value for value in values]

    @pydantic.model_validator(mode="after")
    def _can_be_used(self) -> Self:
        if self.values and (len(self.vocabulary) < len(self.values) or "" in self.vocabulary):
            raise ValueError("its values must not be empty, and must differ by more than case and spacing")
        try:
            re.compile(self.pattern or "")
        except re.error as error:
            raise ValueError(f"its pattern is not a regular expression ({error})") from None
        return self


class SetField(TextField):
    """Several texts, in any order. `values` and `pattern` apply to each member."""

    holds_list: ClassVar[bool] = True

    def read(self, raw: Any) -> Value:
        members = {fold(text): member for text, member in self._members(raw)}
        return tuple(members[folded] for folded in sorted(members)) or None

    def _members(self, raw: Any) -> list[tuple[str, str]]:
        """Each as it was given, and as it is parsed."""
        if isinstance(raw, str) and raw.lstrip().startswith("["):
            try:
                raw = json.loads(raw)
            except (ValueError, RecursionError):
                raise NotAValueError(f'"{excerpt(raw)}" is not a list. Separate its members with commas.') from None
        elif isinstance(raw, str) and fold(raw) not in self.vocabulary:
            raw = re.split(r"[,;\n]", raw)
        texts = (as_one_value(member) for member in (raw if isinstance(raw, list) else [raw]) if not is_blank(member))
        return [(text, self._call(self.parse, str, text)) for text in texts]

    def agree(self, actual: Value, expected: Value) -> bool:
        return set(map(fold, actual or ())) == set(map(fold, expected or ()))

    def describe(self) -> str:
        return f"a list, each item {super().describe()}"


class ListField(SetField):
    """Several texts, whose order and repeats count."""

    optional: bool = True
    """Whether the right answer may be an empty list, which is an empty cell in the key."""

    def read(self, raw: Any) -> Value:
        return tuple(member for _, member in self._members(raw)) or None

    def agree(self, actual: Value, expected: Value) -> bool:
        return list(map(fold, actual or ())) == list(map(fold, expected or ()))


class NumberField(FieldType):
    """A number, however it is written: 1234.5, "1,234.50" or "1.234,5"."""

    tolerance: float = pydantic.Field(0, ge=0)
    """How far from the key's number an answer may be."""
    min: float | None = newer(None)
    """The least that passes. With `min` or `max`, the answer key needs no column for this field."""
    max: float | None = newer(None)
    """The most that passes."""

    json_type: ClassVar[str] = "number"

    def parse(self, text: str) -> str:
        found = numbers.readings(text)
        if "." in found and "," not in text:
            return found["."]
        if len(set(found.values())) == 1:
            return next(iter(found.values()))
        raise ValueError(f'"{excerpt(text)}" is not a number that can be read one way only. Write it as 1234.5.')

    def matches(self, actual: str, expected: str) -> bool:
        if (is_in_range := self._is_in_range(actual)) and expected not in self.expected_of_all:
            return abs(Decimal(actual) - Decimal(expected)) <= Decimal(str(self.tolerance))
        return is_in_range

    @property
    def expected_of_all(self) -> tuple[Value, ...]:
        limits = {"at least": self.min, "at most": self.max}
        words = " and ".join(f"{side} {limit:.15g}" for side, limit in limits.items() if limit is not None)
        return (words,) if words else ()

    @property
    def can_be_copied(self) -> bool:
        return not self.expected_of_all

    def describe(self) -> str:
        return "a number"

    def read_cell(self, text: str, style: ColumnStyle) -> Sequence[Value]:
        found = numbers.readings(text)
        mark = style.decimal_mark or ("" if style.decimal_comma or "," in text else ".")
        if len(set(found.values())) > 1 and not mark:
            raise NotAValueError(
                f'"{text}" could be {found["."]} or {found[","]}. Write it with no thousands separator, '
                "and with more or fewer than three decimals."
            )
        if text.endswith("%"):
            raise NotAValueError(f'"{excerpt(text)}" is a percentage. Write what the agent gives: 15 or 0.15 for 15%.')
        value = found.get(mark) or next(iter(found.values()), None) or self.read(text)
        if isinstance(value, str) and not self._is_in_range(value):
            raise NotAValueError(f"{value} could never pass, since the field must be {self.expected_of_all[0]}.")
        return [value]

    def _is_in_range(self, number: str) -> bool:
        return (self.min is None or float(number) >= self.min) and (self.max is None or float(number) <= self.max)

    @pydantic.model_validator(mode="after")
    def _has_a_range(self) -> Self:
        if self.min is not None and self.max is not None and self.min > self.max:
            raise ValueError("its min is above its max, so nothing could pass")
        return self


class CountField(NumberField):
    """How many there are: calls of a tool, members of a list, changed files, or words of the reply."""

    @property
    def can_be_copied(self) -> bool:
        return False

    def describe(self) -> str:
        return "a list"


class BooleanField(FieldType):
    """True or false, also written as yes or no, or as 1 or 0."""

    json_type: ClassVar[str] = "boolean"

    def parse(self, text: str) -> str:
        if fold(text) not in _BOOLEANS:
            raise ValueError(not_one_of(text, ["true", "false", "yes", "no"]))
        return _BOOLEANS[fold(text)]

    def describe(self) -> str:
        return "true or false"

    def respell(self, text: str) -> str:
        return _TICKS.get(fold(text), text)


class DateField(FieldType):
    """A day, such as 2026-03-31 or "31 March 2026"."""

    format: str | None = None
    """How dates are written where that is ambiguous, such as "%d/%m/%Y"."""

    def parse(self, text: str) -> str:
        found = dates.readings(text)
        if len(found) == 2 and len(set(found.values())) == 1:  # it has no order of day and month to get wrong
            return found["day first"].isoformat()
        if self.format:
            try:
                return date(*datetime.strptime(text, self.format).timetuple()[:3]).isoformat()  # noqa: DTZ007
            except ValueError:
                raise ValueError(f'"{excerpt(text)}" is not a date in the field\'s format, {self.format}.') from None
        if len(found) == 1:
            return next(iter(found.values())).isoformat()
        raise ValueError(
            f'"{excerpt(text)}" is not a date that can be read one way only. Write it as 2026-03-31, '
            'or give the field a format such as "%d/%m/%Y".'
        )

    def describe(self) -> str:
        return "a date, as YYYY-MM-DD"

    def read_cell(self, text: str, style: ColumnStyle) -> Sequence[Value]:
        if self.format:
            return super().read_cell(text, style)
        day = dates.read_date_cell(text, style.date_order)
        return [self.read(day.isoformat() if day else text)]
