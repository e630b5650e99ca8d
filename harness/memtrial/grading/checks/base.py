"""What every check has."""

import json
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import pydantic

from memtrial.grading.field_type import BUILTIN_PATHS, TEXT, FieldType
from memtrial.grading.transcript import Transcript, Turn
from memtrial.grading.values import Checked, Value
from memtrial_memory.internal import excerpt, not_one_of

_CONTEXT = 60
_LONGEST_MATCH = 300
_FENCED = re.compile(r"```\w*[^\S\n]*\n(.*)```", re.DOTALL)

CallUserCheck = Callable[[str, str, float, Any, Mapping[str, str]], object]
"""Takes the field's name, its target and timeout, the reply and the case."""


@dataclass(frozen=True)
class Graded:
    """The run that is being graded."""

    transcript: Transcript
    case: Mapping[str, str]
    messages: Sequence[str] = ()
    """The user's."""
    call_user_check: CallUserCheck | None = None


class Check(FieldType):
    path: str | None = None
    """What is checked. The default is "$text", the reply as text."""
    optional: bool = False
    """Whether an empty reply is an answer, and an empty cell in the key leaves the field ungraded."""

    default_path: ClassVar[str | None] = TEXT
    adds_to_expect: ClassVar[bool] = False
    """Whether a key's cell is checked as well as `expect`, and not instead of it."""

    def read_whole_cell(self, cell: str) -> Sequence[Value]:
        """What passes. Raises NotAValueError."""
        raise NotImplementedError

    def check(self, found: Sequence[Any], accepted: Sequence[Value], turn: Turn, run: Graded) -> Checked:
        """`found` is all that its path reaches in this turn."""
        raise NotImplementedError

    def draft(self, found: Sequence[Any], run: Graded) -> Value:
        """The key's value with which this run would pass, if there is a natural one."""
        return None

    @property
    def forbids(self) -> bool:
        """Whether it passes when something is absent. It then applies to every reply."""
        return False

    @property
    def needs_text(self) -> bool:
        return self.location == TEXT and not self.optional

    @property
    def can_be_copied(self) -> bool:
        return False

    @pydantic.model_validator(mode="after")
    def _knows_its_path(self) -> Self:
        if self.location.startswith("$") and self.location[1:2].isalpha() and self.location not in BUILTIN_PATHS:
            raise ValueError(f"its path {not_one_of(self.location, BUILTIN_PATHS)}")
        return self


def texts_of(found: Sequence[Any]) -> list[str]:
    """Each string and number in these values."""
    texts: list[str] = []
    pending = list(reversed(found))
    while pending:
        value = pending.pop()
        if isinstance(value, list | dict):
            pending += reversed(value if isinstance(value, list) else value.values())
        elif value is not None:
            texts.append(value if isinstance(value, str) else json.dumps(value, default=vars))
    return texts


def unfenced(text: str) -> str:
    return fenced[1] if (fenced := _FENCED.fullmatch(text)) else text


def at_place(passed: bool, found: str, text: str, start: int, end: int) -> Checked:
    end = min(end, start + _LONGEST_MATCH)
    before = "…" * (start > _CONTEXT) + text[max(start - _CONTEXT, 0) : start]
    return Checked(
        passed, found, before, text[start:end], text[end : end + _CONTEXT] + "…" * bool(text[end + _CONTEXT :])
    )


def lacking(found: str, texts: Sequence[str]) -> Checked:
    """It shows what stands there instead."""
    return Checked(False, found, after=excerpt(", ".join(texts[:50]), 3 * _CONTEXT))
