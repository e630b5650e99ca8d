"""A graded field: where it is in a reply, and what kind of value it holds."""

import re
import unicodedata
from functools import cached_property
from typing import Any, Literal, Self

import pydantic

from memtrial_agents.core.config import Settings
from memtrial_agents.core.json_paths import steps

TOOL_CALLS = "tool_calls"


class Field(Settings):
    name: str
    type: Literal["text", "number", "set", "boolean", "date"] = "text"
    values: tuple[str, ...] | None = pydantic.Field(None, min_length=1)
    """The vocabulary of a text, or of a set's members."""
    pattern: str | None = None
    optional: bool = False
    tolerance: float = pydantic.Field(0, ge=0)
    path: str | None = None
    format: str | None = None
    """How dates are written, for strptime, where that is ambiguous."""
    description: str = ""
    """Told to a model agent."""

    @pydantic.field_validator("values", mode="before")
    @classmethod
    def _numbers_as_text(cls, values: Any) -> Any:
        if not isinstance(values, list):
            return values
        return [str(value).lower() if isinstance(value, int | float) else value for value in values]

    @pydantic.model_validator(mode="after")
    def _settings_fit_the_type(self) -> Self:
        for setting, types in (
            ("values", ("text", "set")),
            ("pattern", ("text", "set")),
            ("tolerance", ("number",)),
            ("format", ("date",)),
        ):
            if getattr(self, setting) and self.type not in types:
                raise ValueError(f'{setting} goes with type = "{types[0]}", not "{self.type}"')
        if self.values and (len(self.vocabulary) < len(self.values) or "" in self.vocabulary):
            raise ValueError("its values must not be empty, and must differ by more than case and spacing")
        if not self.steps:
            raise ValueError('its path is empty: write one such as "payment.refund"')
        try:
            re.compile(self.pattern or "")
        except re.error as error:
            raise ValueError(f"its pattern is not a regular expression ({error})") from None
        return self

    @property
    def location(self) -> str:
        return self.name if self.path is None else self.path

    @property
    def steps(self) -> tuple[str, ...]:
        return steps(self.location)

    @property
    def grades_tool_calls(self) -> bool:
        return self.steps[0] == TOOL_CALLS

    @cached_property
    def vocabulary(self) -> dict[str, str]:
        """Each value as declared, by its folded form."""
        return {fold(value): value for value in self.values or ()}


def fold(text: str) -> str:
    """The form in which texts are compared: without regard to case or spacing."""
    return " ".join(unicodedata.normalize("NFKC", text).casefold().split())
