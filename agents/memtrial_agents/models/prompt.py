"""What a model agent is sent. The memory is the only part that differs between the arms."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from memtrial_agents.models.base import Tool

_MEMORY_SLOT = "{{memory}}"


@dataclass(frozen=True)
class Prompt:
    """The system message is `before`, the memory block, then `after`. The user message is the case."""

    before: str
    after: str
    schema: Mapping[str, Any] | None = None
    tools: tuple[Tool, ...] = ()

    @classmethod
    def of(cls, text: str, answer_format: str, schema: Mapping[str, Any] | None, tools: tuple[Tool, ...]) -> "Prompt":
        """The memory goes where the text says {{memory}}, or else after it."""
        if _MEMORY_SLOT not in text:
            text = f"{text.strip()}\n\n<memory>\n{_MEMORY_SLOT}</memory>".lstrip()
        before, _, after = text.partition(_MEMORY_SLOT)
        return cls(before, f"{after.rstrip()}\n\n{answer_format}".rstrip(), schema, tools)

    def system(self, memory: str) -> str:
        return self.before + memory + self.after


def case_message(case: Mapping[str, str]) -> str:
    return "\n".join(f"{column}: {text}" for column, text in case.items())


def case_text(case: Mapping[str, str]) -> str:
    """What a case says, as one message: its only column beside the id, or else a line for each."""
    columns = {column: text for column, text in case.items() if column != "id"}
    return next(iter(columns.values())) if len(columns) == 1 else case_message(columns)
