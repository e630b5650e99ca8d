"""The options of a trial: as keyword arguments for a type checker, and as checked values."""

import os
import shlex
from collections.abc import Mapping, Sequence
from typing import Any, Literal, Self, TypedDict

from pydantic import Field, ValidationError

from memtrial.suite.config import Encoding, Names
from memtrial_agents.core.config import Settings
from memtrial_memory import InputError
from memtrial_memory.internal import not_one_of

SuitePath = str | os.PathLike[str]


class StoreArguments(TypedDict, total=False):
    suite: SuitePath | None
    """The suite that the default store is beside."""
    db: str | None
    """The store: a URL, a path, env:NAME or ssm:/path. The default is MEMTRIAL_DB, else the file beside the suite."""
    namespace: str | None
    """The part of the store to use. The default is MEMTRIAL_NAMESPACE, else "default"."""


class CallArguments(TypedDict, total=False):
    concurrency: int | None
    """Calls at a time. The default is 8 for each agent."""
    max_calls: int | None
    """Stop after this many calls."""
    max_cost: float | None
    """Stop before spending more than this many US dollars."""
    dask: str | None
    """Make the calls on the workers of the Dask scheduler at this address."""
    progress: bool
    """Show progress on standard error."""


class StoreAndCallArguments(StoreArguments, CallArguments, total=False):
    pass


class AblationArguments(CallArguments, total=False):
    keep: Sequence[str]
    """The smaller memory keeps the entries whose text, heading or file has one of these phrases. * is any text."""
    agents: Sequence[str]
    """Only these agents."""
    repetitions: int | None
    """For the trial of the smaller memory. The default is the suite's."""
    fresh: bool
    """Start over: resume nothing and reuse nothing."""
    encoding: str | None
    """The code page of files that are not Unicode, instead of the suite's."""


class RunArguments(CallArguments, total=False):
    repetitions: int | None
    """How often to run each case with each memory. The default is the suite's."""
    quick: bool
    """Screen with about half the calls, by spending them on the doubtful cases."""
    confirm: bool
    """With False, a case that looks changed in screening is not run again to confirm it."""
    strict: bool
    """Leave the gate undecided if anything is noisy, fragile, unreviewed or untested."""
    run_unaffected: bool
    """Also run the cases whose input is the same in both arms."""
    agents: Sequence[str]
    """Only these agents."""
    cases: Sequence[str]
    """Only the cases with these ids."""
    split: Literal["dev", "holdout"] | None
    """Only the cases of this split."""
    fresh: bool
    """Start over: resume nothing and reuse nothing."""
    fail_fast: bool
    """Stop at the first confirmed harm."""
    encoding: str | None
    """The code page of files that are not Unicode, instead of the suite's."""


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
            why = detail["msg"].removeprefix("Value error, ").removesuffix(".")
            raise InputError(f"The option {name} is wrong. {why}.") from None


class AblationOptions(CallOptions):
    keep: Names = ()
    agents: Names = ()
    repetitions: int | None = Field(None, ge=1, le=100)
    fresh: bool = False
    encoding: Encoding | None = None


class RunOptions(CallOptions):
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
    encoding: Encoding | None = None

    def command(self, suite: str, control: str, *treatments: str) -> str:
        """The command that makes or resumes this trial. It never holds the store's URL, which can hold a password."""
        words = ["memtrial", "run", *([] if suite == "memtrial.toml" else [suite])]
        words += ["--control", control, *(word for treatment in treatments for word in ("--treatment", treatment))]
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
            "--encoding": [self.encoding],
            "--agent": self.agents,
            "--case": self.cases,
        }
        words += (word for flag, given in values.items() for value in given if value for word in (flag, str(value)))
        return shlex.join(words)
