"""The options of a trial, for `memtrial run` and `memtrial.run` alike."""

import shlex
from collections.abc import Mapping, Sequence
from typing import Any, Literal, Self

from pydantic import Field, ValidationError

from memtrial.suite.config import Names
from memtrial_agents.config import Settings
from memtrial_memory import InputError
from memtrial_memory.errors import not_one_of


class CallOptions(Settings):
    """How calls are made. None of this changes what a trial is, so a resumed one may set it otherwise."""

    concurrency: int | None = Field(None, ge=1, le=1000)
    max_calls: int | None = Field(None, ge=0)
    max_cost: float | None = Field(None, ge=0)
    dask: str | None = None
    progress: bool = False

    def less(self, calls: int, cost: float) -> Self:
        """What is left of the budget for the next step of one command."""
        max_calls = None if self.max_calls is None else max(self.max_calls - calls, 0)
        max_cost = None if self.max_cost is None else max(self.max_cost - cost, 0)
        return self.model_copy(update={"max_calls": max_calls, "max_cost": max_cost})

    @classmethod
    def of(cls, given: Mapping[str, Any]) -> Self:
        try:
            return cls.model_validate(given)
        except ValidationError as error:
            detail = error.errors()[0]
            name = str(detail["loc"][0])
            if detail["type"] == "extra_forbidden":
                raise InputError(f"There is no such option: {not_one_of(name, cls.model_fields)}") from None
            raise InputError(f"The option {name} is wrong. {detail['msg']}.") from None


class Options(CallOptions):
    repetitions: int | None = Field(None, ge=1, le=100)
    quick: bool = False
    confirm: bool = True
    strict: bool = False
    run_unaffected: bool = False
    agents: Names = ()
    cases: Names = ()
    split: Literal["dev", "holdout"] | None = None
    fresh: bool = False
    fail_fast: bool = False

    def command(self, suite: str, control: str, treatment: str) -> str:
        """The command that makes or resumes this trial. It never holds the store's URL, which can hold a password."""
        words = ["memtrial", "run", *([] if suite == "memtrial.toml" else [suite])]
        words += ["--control", control, "--treatment", treatment]
        switches = {
            "--quick": self.quick,
            "--no-confirm": not self.confirm,
            "--strict": self.strict,
            "--run-unaffected": self.run_unaffected,
        }
        words += (switch for switch, on in switches.items() if on)
        values: dict[str, Sequence[object]] = {
            "--repetitions": [self.repetitions],
            "--split": [self.split],
            "--agent": self.agents,
            "--case": self.cases,
        }
        words += (word for flag, given in values.items() for value in given if value for word in (flag, str(value)))
        return shlex.join(words)
