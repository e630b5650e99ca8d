"""What a result that was pickled with 0.1.0 needs in order to load: the old names of its classes."""

from typing import Any

from memtrial.grading.field_type import FIELD_TYPES, FieldType
from memtrial.releases import ReviewOutcome
from memtrial.runner.results import CallResult
from memtrial_agents.core.attempt import Attempt
from memtrial_memory.internal import MovedModules

IMPORTER = MovedModules(
    {
        "memtrial.grading.fields": [__name__],
        "memtrial.proposals.reviews": ["memtrial.releases", __name__],
        "memtrial.runner.records": [__name__],
        "memtrial.tracing": [],
        "memtrial.tracing.publishing": ["memtrial.publishing.publisher"],
        "memtrial.tracing.sending": ["memtrial.publishing.sending"],
        "memtrial.trials.blocks": ["memtrial.arms.blocks"],
        "memtrial.trials.estimate": ["memtrial.execution.estimate"],
        "memtrial.trials.trial": ["memtrial.trials.record", "memtrial.trials.case_result", "memtrial.results"],
    }
)
Outcome = ReviewOutcome


class Called:
    """A call's result, before that held its last attempt."""

    def __new__(
        cls, status: Any, id: str, seed: int, started_at: int, seconds: float, attempts: int, *reply: Any
    ) -> Any:
        text, tool_calls, reasoning, model, cost, read_memory, tokens = reply
        status = "unavailable" if status == "missing" else status
        attempt = Attempt(status, seconds, text, tool_calls, reasoning, tokens, model, cost, read_memory)
        return CallResult(id, seed, started_at, attempts, attempt)


class Field(FieldType):
    """A field, before each type had a class."""

    def __setstate__(self, state: dict[str, Any]) -> None:
        field = FIELD_TYPES.validate({name: value for name, value in state["__dict__"].items() if name != "vocabulary"})
        object.__setattr__(self, "__class__", type(field))
        self.__setstate__(field.__getstate__())
