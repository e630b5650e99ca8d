"""What a type of field is: where its value is in a reply, how it is read, and when two values agree."""

import builtins
from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Annotated, Any, ClassVar, Literal, Self, TypeVar

import pydantic

from memtrial.files import dates, numbers
from memtrial.files.cells import as_text
from memtrial.files.ids import plain_dashes, whole_number
from memtrial.grading.values import NotAValueError, Value, as_one_value, fold, is_blank, show_value
from memtrial_agents.core.config import Settings, newer
from memtrial_agents.core.json_paths import steps
from memtrial_agents.core.registry import SettingsRegistry
from memtrial_agents.core.secrets import redactor
from memtrial_agents.usercode.functions import describe_exception
from memtrial_memory import MemtrialError
from memtrial_memory.internal import excerpt

T = TypeVar("T")

TOOL_CALLS = "tool_calls"
TEXT, CHANGED_FILES, ADDED_LINES = "$text", "$changed_files", "$added_lines"
BUILTIN_PATHS = (TEXT, CHANGED_FILES, ADDED_LINES, "$seconds", "$tokens", "$cost")
NO_VALUE = "no value"
_TYPE_OF_SETTING = {"values": "text", "pattern": "text", "tolerance": "number", "format": "date"}


class GraderError(MemtrialError):
    """A field type's own code failed. That is no fault of the agent, so it never counts as a wrong answer."""


def _turn(given: object) -> object:
    if given not in (None, "any", "every") and not (type(given) is int and given >= 1):
        raise ValueError('write the number of a reply, from 1, or "any" or "every"')
    return given


def _as_cell(given: object) -> object:
    return given if given is None else as_text(given).strip()


@dataclass(frozen=True)
class ColumnStyle:
    """How the author of an answer key writes, as the whole of one column shows it."""

    texts: Collection[str]
    decimal_comma: bool

    @cached_property
    def date_order(self) -> dates.Order | None:
        return dates.column_order(self.texts)

    @cached_property
    def decimal_mark(self) -> str | None:
        return numbers.decimal_mark(self.texts)

    @cached_property
    def all_floats(self) -> bool:
        """pandas writes every whole number as 17.0, once a column has an empty cell."""
        return all(whole_number(text) != text for text in self.texts)


class FieldType(Settings):
    """The base of a new type of field. Its fields are the settings of the field's table, and `parse` reads a value."""

    name: str
    type: str = "text"
    optional: bool = False
    """Whether the right answer may be empty. An empty cell in the key then expects no value."""
    path: str | None = None
    """Where the value is, such as "payment.refund", "tool_calls.*.name" or "$text". The default is its name."""
    expect: Annotated[str | None, pydantic.BeforeValidator(_as_cell)] = newer(None)
    """The right answer for every case, so that the answer key needs no column for this field."""
    turn: Annotated[int | Literal["any", "every"] | None, pydantic.BeforeValidator(_turn)] = newer(None)
    """Which reply of a conversation is graded. The default is the last, and the tool calls of all."""
    description: str = ""
    """What the field means. A model agent is told this."""

    json_type: ClassVar[str] = "string"
    """The JSON type that a model agent is asked to give: "string", "number" or "boolean"."""
    holds_list: ClassVar[bool] = False
    default_path: ClassVar[str | None] = None

    def parse(self, text: str) -> str:
        """Turn a value from a reply or an answer key into one standard spelling. Raise ValueError if it is none."""
        raise NotImplementedError("a field type needs a method parse(self, text)")

    def matches(self, actual: str, expected: str) -> bool:
        """Whether two parsed values agree. By default they must be equal, apart from case and spacing."""
        return fold(actual) == fold(expected)

    def describe(self) -> str:
        """The kind of value that a model agent is asked for, such as "a date, as YYYY-MM-DD"."""
        return "text"

    def read(self, raw: Any) -> Value:
        """From the JSON of a reply."""
        if is_blank(raw):
            return None
        return self._call(self.parse, str, as_one_value(raw))

    def read_cell(self, text: str, style: ColumnStyle) -> Sequence[Value]:
        """The values that one alternative in a key's cell accepts. People type these, so more is forgiven."""
        try:
            return [self.read(text)]
        except NotAValueError:
            with suppress(NotAValueError):
                if bare := plain_dashes(whole_number(text.removesuffix("."))).replace("’", "'"):
                    return [self.read(self.respell(bare))]
            raise

    def respell(self, text: str) -> str:
        """What a cell that could not be read may have meant."""
        return text

    def agree(self, actual: Value, expected: Value) -> bool:
        if isinstance(actual, str) and isinstance(expected, str):
            return actual == expected or self._call(self.matches, bool, actual, expected)
        return actual == expected

    @cached_property
    def vocabulary(self) -> dict[str, str]:
        """If the suite lists the possible values: each one as declared, by its folded form."""
        return {}

    @property
    def takes_any_text(self) -> bool:
        return False

    @property
    def location(self) -> str:
        return self.default_path or self.name if self.path is None else self.path

    @property
    def expected_of_all(self) -> tuple[Value, ...]:
        """What passes, if its settings say so without `expect` or a key."""
        return ()

    def show_expected(self, accepted: Sequence[Value]) -> str:
        return " or ".join(show_value(value) or NO_VALUE for value in accepted)

    @property
    def reads_json(self) -> bool:
        """Whether the reply must hold a JSON object for it."""
        return self.location not in BUILTIN_PATHS and not self.grades_tool_calls

    @property
    def needs_workspace(self) -> bool:
        return self.location in (CHANGED_FILES, ADDED_LINES)

    @property
    def can_be_copied(self) -> bool:
        """Whether a memory that spells out the expected value gives the answer away."""
        return not self.vocabulary and self.json_type != "boolean"

    @property
    def steps(self) -> tuple[str, ...]:
        return steps(self.location)

    @cached_property
    def grades_tool_calls(self) -> bool:
        return self.steps[0] == TOOL_CALLS

    def _call(self, method: Callable[..., object], returns: builtins.type[T], *values: str) -> T:
        """What a plug-in returns is checked, since a `parse` that gave nothing would make every value agree."""
        try:
            result = method(*values)
        except Exception as error:
            if isinstance(error, ValueError) and method == self.parse:
                raise NotAValueError(str(error)) from None
            problem = redactor()(describe_exception(error))
        else:
            if isinstance(result, returns) and result != "":
                return result
            problem = f"{method.__name__} returned {type(result).__name__}, not {returns.__name__}."
            if result == "":
                problem = f"{method.__name__} returned no text. Raise ValueError for what is not a value."
        raise GraderError(f'The field {self.name}, of type "{self.type}", failed on "{excerpt(values[0])}". {problem}')

    @pydantic.model_validator(mode="before")
    @classmethod
    def _settings_fit_the_type(cls, table: dict[str, Any]) -> dict[str, Any]:
        """An empty setting of another type is dropped, since 0.1.0 took and stored all four for every field."""
        foreign = table.keys() & _TYPE_OF_SETTING.keys() - cls.model_fields.keys()
        for setting in sorted(name for name in foreign if table[name]):
            raise ValueError(
                f'{setting} goes with type = "{_TYPE_OF_SETTING[setting]}", not "{table.get("type", "text")}"'
            )
        return {name: value for name, value in table.items() if name not in foreign}

    @pydantic.model_validator(mode="after")
    def _has_a_path(self) -> Self:
        if not self.steps:
            raise ValueError('its path is empty: write one such as "payment.refund"')
        if self.turn and self.location != TEXT and (self.location in BUILTIN_PATHS or self.needs_workspace):
            raise ValueError("it grades the whole run, so it takes no turn")
        return self


FIELD_TYPES = SettingsRegistry(
    "memtrial.fields", FieldType, default="text", hooks=("parse", "matches", "describe", "json_type")
)
