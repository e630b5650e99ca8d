"""All that a run said and did, in the form that fields read."""

import json
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import accumulate
from typing import Any

from memtrial.grading.field_type import ADDED_LINES, CHANGED_FILES, TEXT, TOOL_CALLS
from memtrial_agents.core.attempt import Attempt
from memtrial_agents.core.details import WorkspaceResult, read_details
from memtrial_agents.core.extract import json_objects, without_reasoning
from memtrial_agents.core.json_paths import follow

_EVENT_LINE = re.compile(r"(?:data|event|id|retry)?:|$")
_OLLAMA_PIECE = re.compile(r'\{.*"done": ?false')


@dataclass(frozen=True)
class Turn:
    """One reply."""

    written: str
    reported_calls: Sequence[Any] = ()
    number: int = 0
    """From 1 in a conversation, and else 0."""

    @cached_property
    def text(self) -> str:
        return without_reasoning(self.written)

    @cached_property
    def is_stream(self) -> bool:
        """Whether it is a reply still in pieces: server-sent events, or Ollama's lines."""
        lines = self.written.replace("\r\n", "\n").strip().split("\n")
        if "" in lines and all(map(_EVENT_LINE.match, lines)):
            return sum(line.startswith("data:") and not line.endswith("[DONE]") for line in lines) > 1
        return len(lines) > 1 and all(map(_OLLAMA_PIECE.match, lines[:-1]))

    @cached_property
    def objects(self) -> list[dict[str, Any]]:
        return json_objects(self.written)

    @cached_property
    def calls(self) -> Sequence[Any]:
        """An agent may also list them in its answer."""
        return self.reported_calls or [call for found in self.objects for call in follow(found, f"{TOOL_CALLS}.*")]


@dataclass(frozen=True)
class Transcript:
    turns: Sequence[Turn]
    workspace: WorkspaceResult | None = None
    measures: Mapping[str, float | None] = field(default_factory=dict)

    @classmethod
    def of(cls, attempt: Attempt) -> "Transcript":
        details, calls = read_details(attempt.details), json.loads(attempt.tool_calls or "[]")
        ends = accumulate(turn.calls for turn in details.turns)
        turns = [
            Turn(turn.text, calls[end - turn.calls : end], number)
            for number, (turn, end) in enumerate(zip(details.turns, ends, strict=True), 1)
        ]
        measures = {"$seconds": round(attempt.seconds, 3), "$tokens": attempt.tokens.total, "$cost": attempt.cost}
        return cls(turns or [Turn(attempt.text, calls)], details.workspace, measures)

    @cached_property
    def whole(self) -> Turn:
        """The last reply, with the tool calls of all."""
        if len(self.turns) == 1:
            return self.turns[0]
        return replace(self.turns[-1], reported_calls=[call for turn in self.turns for call in turn.calls])

    @property
    def tools_called(self) -> list[str]:
        """The name of each call, repeats included."""
        return list(map(str, follow(list(self.whole.calls), "*.name")))

    def at(self, path: str, turn: Turn) -> Any:
        """What a built-in path holds. None if that is unknown."""
        if path == TEXT:
            return turn.text
        if self.workspace and path == CHANGED_FILES:
            return list(self.workspace.changed_files)
        if self.workspace and path == ADDED_LINES:
            return _added_lines(self.workspace.diff) if self.workspace.diff_is_whole else None
        return self.measures.get(path)


def _added_lines(diff: str) -> list[str]:
    lines, in_hunk = [], False
    for line in diff.split("\n"):
        in_hunk = line.startswith("@@") or (in_hunk and not line.startswith("diff "))
        if in_hunk and line.startswith("+"):
            lines.append(line[1:])
    return lines
