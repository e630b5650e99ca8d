"""Gathering everything that is wrong with a suite, so that it can be fixed in one go."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

from memtrial_memory import InputError

_MOST_SHOWN = 50


class SuiteError(InputError):
    def __init__(self, problems: list[str]) -> None:
        self.problems = problems
        lines = [f"- {problem}" for problem in problems[:_MOST_SHOWN]]
        lines += [f"- and {len(problems) - _MOST_SHOWN:,} more"] * (len(problems) > _MOST_SHOWN)
        super().__init__(problems[0] if len(problems) == 1 else "\n".join([f"{len(problems):,} problems:", *lines]))


@dataclass
class Problems:
    errors: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)

    @contextmanager
    def gathering(self) -> Iterator[None]:
        """Note an InputError and carry on."""
        try:
            yield
        except InputError as error:
            self.errors.extend(error.problems if isinstance(error, SuiteError) else [str(error)])

    def raise_errors(self) -> None:
        if self.errors:
            raise SuiteError(list(dict.fromkeys(self.errors)))
