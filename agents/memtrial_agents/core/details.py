"""What a run leaves besides its last reply: its conversation, and what it did in its workspace."""

import json
from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, dataclass, field
from functools import lru_cache

from memtrial_agents.core.template import map_strings


@dataclass(frozen=True)
class TurnReply:
    text: str
    calls: int = 0
    """How many of the run's tool calls were made in this turn."""


@dataclass(frozen=True)
class ModelStep:
    """One reply of a model within a tool loop."""

    text: str
    calls: int
    got_results: bool
    """If not, it ends its turn."""


@dataclass(frozen=True)
class CommandResult:
    exit_code: int | None
    """None if it ran out of time."""
    output: str
    """The end of what it printed."""


@dataclass(frozen=True)
class WorkspaceResult:
    changed_files: Sequence[str] = ()
    ignored_files: Sequence[str] = ()
    """Files that the agent wrote, that the workspace did not have, and that git ignores."""
    diff: str = ""
    diff_is_whole: bool = True
    commands: Mapping[str, CommandResult] = field(default_factory=dict)
    """By the name of the field."""
    imported_from_checkout: Sequence[str] = ()
    """Python packages. Only a run without the agent looks for them."""


@dataclass(frozen=True)
class Details:
    turns: Sequence[TurnReply] = ()
    """Empty if the case is no conversation. A run that failed has those that were answered."""
    tool_results: Sequence[str] = ()
    """What the suite's script gave back for each tool call."""
    workspace: WorkspaceResult | None = None
    steps: Sequence[ModelStep] = ()
    """Only where the suite scripts the tools. Traces rebuild from them what the model was sent."""

    def to_json(self, clean: Callable[[str], str]) -> str:
        """The names in it are a stored format."""
        if not (self.turns or self.tool_results or self.workspace):
            return ""
        return json.dumps(map_strings(asdict(self), clean), ensure_ascii=False)


NO_DETAILS = Details()


@lru_cache(maxsize=32)
def read_details(stored: str) -> Details:
    if not stored:
        return NO_DETAILS
    data = json.loads(stored)
    if workspace := data["workspace"]:
        commands = {name: CommandResult(**result) for name, result in workspace["commands"].items()}
        workspace = WorkspaceResult(**workspace | {"commands": commands})
    steps = [ModelStep(**step) for step in data.get("steps", ())]
    return Details([TurnReply(**turn) for turn in data["turns"]], data["tool_results"], workspace, steps)
