"""Which candidate removes the harm and keeps the most help. It is handed dev cases alone."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from memtrial.arms.blocks import Block
from memtrial.causes.harms import Effect
from memtrial.causes.probe import together
from memtrial.causes.probe_runner import ProbeRunner
from memtrial.proposals.candidates import Candidate
from memtrial.verdicts.words import Arm

_SURE = math.log(50)
_MOST_RUNS = 25
MOST_HELPS_TRIED = 50


@dataclass(frozen=True)
class Score:
    name: str
    harms_left: int
    helps_kept: int | None
    """None if it was not tried, because harm was left."""


async def score(runner: ProbeRunner, candidate: Candidate, harms: Sequence[Effect], helps: Sequence[Effect]) -> Score:
    async def count_wrong(effects: Sequence[Effect], bad: Arm) -> int:
        tests = (_is_wrong(runner, effect, runner.block(effect, candidate.version), bad) for effect in effects)
        return sum(await together(*tests))

    if left := await count_wrong(harms, Arm.TREATMENT):
        return Score(candidate.name, left, None)
    return Score(candidate.name, 0, len(helps) - await count_wrong(helps, Arm.CONTROL))


def best(scores: Sequence[Score]) -> int | None:
    """Among equals, the first: candidates come gentlest first."""
    harmless = [index for index, each in enumerate(scores) if not each.harms_left]
    return max(harmless, key=lambda index: scores[index].helps_kept or 0, default=None)


async def _is_wrong(runner: ProbeRunner, effect: Effect, block: Block, bad: Arm) -> bool:
    """Wald's sequential test between the case's two known rates. `bad` is the arm in which the case is wrong."""
    if block.id in (effect.item.control.id, effect.item.treatment.id):
        return block.id == effect.item.block(bad).id
    log_odds = 0.0
    for _ in range(_MOST_RUNS):
        log_odds += effect.rates.log_odds(await runner.is_wrong(effect, block))
        if abs(log_odds) >= _SURE:
            break
    return log_odds > 0
