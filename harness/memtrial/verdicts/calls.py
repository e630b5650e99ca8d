"""A call that a trial needs, its outcome, and tests that are written as the calls that they need."""

import hashlib
from collections import defaultdict
from collections.abc import Callable, Generator, Sequence
from dataclasses import dataclass
from typing import NamedTuple, TypeVar

from memtrial.verdicts.words import PLACEBO_PHASES, Arm, Phase, Status

T = TypeVar("T")
PLACEBOS = 12
PLACEBO_NUMBERS = range(1, PLACEBOS + 1)


class Call(NamedTuple):
    subject: int
    """An index into the schedule's subjects."""
    phase: Phase
    number: int
    """The repetition. In a placebo phase it holds the placebo's number too."""
    arm: Arm

    @classmethod
    def padded(cls, subject: int, phase: Phase, repetition: int, arm: Arm, placebo: int) -> "Call":
        return cls(subject, phase, repetition * (PLACEBOS + 1) + placebo, arm)

    @property
    def placebo(self) -> int:
        """Which fillers are put into the arm's memory, from 1. With 0 there are none."""
        return self.number % (PLACEBOS + 1) if self.phase in PLACEBO_PHASES else 0


class Outcome(NamedTuple):
    wrong: int
    """A bit for each wrong field."""
    status: Status = Status.ANSWERED
    reused: bool = False
    blank: bool = False
    """Wrong for want of a usable value, as when the agent is down."""
    empty: bool = False
    """Right, but only because the reply names no field and every field may be left out."""


Test = Generator[Sequence[Call], dict[Call, Outcome], T]
"""It yields the calls that it needs next, and is sent their outcomes. It is dropped if one of them is missing."""


@dataclass
class _Paused:
    test: Test[None]
    calls: Sequence[Call]
    left: int = 0


class TestRunner:
    """`ask` gives a call's outcome, or else sees that it is made. Tests that need the same call share it."""

    def __init__(self, ask: Callable[[Call], Outcome | None]) -> None:
        self.dropped = 0
        self._ask = ask
        self._outcomes: dict[Call, Outcome] = {}
        self._awaited: defaultdict[Call, list[_Paused]] = defaultdict(list)

    def start(self, test: Test[None]) -> None:
        paused = _Paused(test, next(test))
        self._await(paused)
        self._resume(paused)

    def record(self, call: Call, outcome: Outcome) -> None:
        self._outcomes[call] = outcome
        for paused in self._awaited.pop(call):
            paused.left -= 1
            self._resume(paused)

    def _resume(self, paused: _Paused) -> None:
        while not paused.left:
            outcomes = {call: self._outcomes[call] for call in paused.calls}
            if any(outcome.status is Status.MISSING for outcome in outcomes.values()):
                self.dropped += 1
                return
            try:
                paused.calls = paused.test.send(outcomes)
            except StopIteration:
                return
            self._await(paused)

    def _await(self, paused: _Paused) -> None:
        for call in paused.calls:
            if call not in self._outcomes and call not in self._awaited and (outcome := self._ask(call)):
                self._outcomes[call] = outcome
            if call not in self._outcomes:
                self._awaited[call].append(paused)
                paused.left += 1


def lot(*keys: object) -> bytes:
    """As good as random, and the same on every replay."""
    return hashlib.blake2b(" ".join(map(str, keys)).encode(), digest_size=8).digest()
