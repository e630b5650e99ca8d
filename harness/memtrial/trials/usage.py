"""Tokens, latency and cost, for each agent and arm."""

import math
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from statistics import fmean

from memtrial.trials.runs import Run
from memtrial.verdicts.words import ARMS, Phase, Status


@dataclass(frozen=True)
class Usage:
    """One agent's runs in one arm. None is unknown."""

    runs: int
    passed: int
    crashed: int
    missing: int
    input_tokens: int | None
    output_tokens: int | None
    reasoning_tokens: int | None
    cached_tokens: int | None
    median_seconds: float | None
    p95_seconds: float | None
    cost: float | None
    cost_per_correct: float | None
    """Over screening runs alone, since confirmation runs are all of doubtful cases."""

    @classmethod
    def of(cls, runs: Sequence[Run], adaptive: bool = False) -> "Usage":
        """`adaptive` screening gives doubtful cases more runs, so there each case counts alike instead."""
        ran = [run for run in runs if run.status is not Status.MISSING]
        replied = [run for run in ran if run.status is not Status.CRASHED]
        seconds = sorted(run.attempt.seconds for run in ran)
        counts = [run.attempt.tokens for run in replied]
        tokens = [_total([each[kind] for each in counts]) for kind in range(4)]
        priced = bool(replied) and all(run.attempt.cost is not None for run in replied)
        screening = [run for run in replied if run.call.phase is Phase.SCREEN]
        shares = Counter(run.call.subject for run in screening if adaptive)
        correct = math.fsum(run.passed / shares.get(run.call.subject, 1) for run in screening)
        spent = math.fsum((run.attempt.cost or 0) / shares.get(run.call.subject, 1) for run in screening)
        return cls(
            len(ran),
            sum(run.passed for run in ran),
            len(ran) - len(replied),
            len(runs) - len(ran),
            *(tokens[0], tokens[1], tokens[2], tokens[3]),
            seconds[len(seconds) // 2] if seconds else None,
            seconds[int(len(seconds) * 0.95)] if seconds else None,
            _cost(replied) if priced else None,
            spent / correct if priced and correct else None,
        )


@dataclass(frozen=True)
class TokenChange:
    """A case's mean tokens a run, with reasoning."""

    agent: str
    case: str
    control: float
    treatment: float


def mean_tokens(runs: Sequence[Run]) -> list[float] | None:
    """For the control and the treatment, if both are known."""
    counts = [[run.attempt.tokens.total for run in runs if run.call.arm is arm] for arm in ARMS]
    known = [[count for count in arm if count is not None] for arm in counts]
    return [fmean(arm) for arm in known] if all(known) else None


def _total(counts: Iterable[int | None]) -> int | None:
    known = [count for count in counts if count is not None]
    return sum(known) if known else None


def _cost(runs: Iterable[Run]) -> float:
    return math.fsum(run.attempt.cost or 0 for run in runs)
