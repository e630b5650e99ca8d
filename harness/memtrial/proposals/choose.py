"""Which candidate removes the harm and keeps the most help. It is handed dev cases alone."""

import random
from collections.abc import Sequence
from dataclasses import dataclass

from memtrial.arms.blocks import Block
from memtrial.causes.harms import Effect
from memtrial.causes.probe import Probe, together
from memtrial.causes.probe_runner import ProbeRunner
from memtrial.proposals.candidates import Candidate
from memtrial.verdicts.words import ARMS, Arm

_CONFIRMS = 20
_MOST_CONFIRMED = 3
MOST_HELPS_TRIED = 50


@dataclass(frozen=True)
class Score:
    name: str
    harms_left: int
    helps_kept: int | None
    """None if it was not tried, because harm was left."""


async def score(runner: ProbeRunner, candidate: Candidate, harms: Sequence[Effect], helps: Sequence[Effect]) -> Score:
    if left := await _count_wrong([_probe(runner, harm, candidate) for harm in harms], Arm.CONTROL, Arm.TREATMENT):
        return Score(candidate.name, left, None)
    lost = await _count_wrong([_probe(runner, each, candidate) for each in helps], Arm.TREATMENT, Arm.CONTROL)
    return Score(candidate.name, 0, len(helps) - lost)


def best(scores: Sequence[Score]) -> int | None:
    """Among equals, the first: candidates come gentlest first."""
    harmless = [index for index, each in enumerate(scores) if not each.harms_left]
    return max(harmless, key=lambda index: scores[index].helps_kept or 0, default=None)


def _probe(runner: ProbeRunner, effect: Effect, candidate: Candidate) -> Probe[Arm | None]:
    """It runs with one of the trial's arms, or with None for the candidate."""
    blocks: dict[Arm | None, list[Block]] = {arm: [item.block(arm) for item in effect.items] for arm in ARMS}
    blocks[None] = [runner.block(item, candidate.version) for item in effect.items]
    return Probe(
        effect.rates,
        lambda arm, case: runner.is_wrong(effect, effect.items[case], blocks[arm][case]),
        random.Random(f"{candidate.version.id} {effect.group or effect.item.case_id}"),
        lambda arm: tuple(block.id for block in blocks[arm]),
        cases=len(effect.items),
    )


async def _count_wrong(probes: Sequence[Probe[Arm | None]], good: Arm, bad: Arm) -> int:
    """Among many cases, some look wrong by chance or because the back end failed. So fresh pairs must confirm a few."""
    confirmed = sum(probe.view(None) == probe.view(bad) for probe in probes)
    untried = [probe for probe in probes if probe.view(None) not in (probe.view(good), probe.view(bad))]
    looks = await together(*(probe.looks_harmful(None) for probe in untried))
    suspects = [probe for probe, is_wrong in zip(untried, looks, strict=True) if is_wrong]
    for probe in suspects:
        confirmed += confirmed >= _MOST_CONFIRMED or await probe.is_worse(None, good, _CONFIRMS * len(suspects))
    return confirmed
