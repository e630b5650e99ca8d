"""Whether a filler sentence can stand in for a cause. A borderline case flips when its prompt changes in any way."""

import math

from memtrial.arms.placebos import FILLERS
from memtrial.causes.probe import NOTHING, HarmProbe, StandIn, Subset, together

_ODDS = 20
_MOST_RUNS = 8
_MOST_SUSPECTS = 3
_MORE_IF_WARY = 4
_STEADY = 0.85


def filler_text(number: int) -> str:
    """Each filler alone, and then two at a time."""
    lap, first = divmod(number, len(FILLERS))
    return f"{FILLERS[first]} {FILLERS[(first + lap) % len(FILLERS)]}" if lap else FILLERS[first]


async def stand_in_for(probe: HarmProbe, cause: Subset, edit: int, harmful: Subset, wary: bool) -> StandIn | None:
    """A filler that, in the place of this edit of the cause, breaks the case as badly as `harmful` does.

    Be `wary` of a case or cause that has been found fragile before, since with enough tries one would slip through.
    """
    more = _MORE_IF_WARY if wary else 1
    if probe.cases > 1:  # a group's harm is too mild to tell one filler from another, so they are tried as one
        mixed = StandIn(cause, edit, None)
        is_as_bad = await probe.looks_harmful(mixed) and await _is_as_bad(probe, mixed, harmful, _ODDS * more)
        return mixed if is_as_bad else None
    suspects = 0
    for lap in range(max(more, 2 if probe.rates.harmed < _STEADY else 1)):  # one run misses more where harm is unsteady
        fillers = [StandIn(cause, edit, lap * len(FILLERS) + number) for number in range(len(FILLERS))]
        for filler, wrong in zip(fillers, await together(*map(probe.run, fillers)), strict=True):
            if wrong and suspects < _MOST_SUSPECTS and await _stays_wrong(probe, filler):
                if await _is_as_bad(probe, filler, harmful, _ODDS * more):
                    return filler
                suspects += 1
    return None


async def _stays_wrong(probe: HarmProbe, filler: StandIn) -> bool:
    """After one wrong run, which a flaky case often has."""
    log_odds = probe.rates.log_odds(True)
    for _ in range(_MOST_RUNS):
        log_odds += probe.rates.log_odds(await probe.run(filler))
        if not 0 < log_odds < math.log(_ODDS):
            break
    return log_odds > 0


async def _is_as_bad(probe: HarmProbe, filler: StandIn, harmful: Subset, odds: float) -> bool:
    """Fresh pairs must fail to show that the cause is worse than the filler, and show that the filler does harm."""
    is_beaten = await probe.is_worse(harmful, filler, odds)
    return not is_beaten and await probe.is_worse(filler, NOTHING, _ODDS)
