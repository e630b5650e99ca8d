"""Whether a filler sentence can stand in for a cause. A borderline case flips when its prompt changes in any way."""

import math

from memtrial.arms.placebos import FILLERS
from memtrial.causes.probe import HarmProbe, StandIn, Subset, together

_ODDS = 20
_MOST_RUNS = 8
_MOST_SUSPECTS = 3
_MORE_IF_WARY = 4


def filler_text(number: int) -> str:
    """Each filler alone, and then two at a time."""
    lap, first = divmod(number, len(FILLERS))
    return f"{FILLERS[first]} {FILLERS[(first + lap) % len(FILLERS)]}" if lap else FILLERS[first]


async def stand_in_for(probe: HarmProbe, cause: Subset, edit: int, wary: bool) -> StandIn | None:
    """A filler that breaks the case as badly in the place of this edit. A robust case costs one run of each.

    Be `wary` of a case or cause that has been found fragile before, since with enough tries one would slip through.
    """
    more = _MORE_IF_WARY if wary else 1
    if probe.cases > 1:  # a group's harm is too mild to tell one filler from another, so they are tried as one
        mixed = StandIn(cause, edit, None)
        return mixed if await probe.looks_harmful(mixed) and await _is_as_bad(probe, mixed, _ODDS * more) else None
    suspects = 0
    for lap in range(more):
        fillers = [StandIn(cause, edit, lap * len(FILLERS) + number) for number in range(len(FILLERS))]
        for filler, wrong in zip(fillers, await together(*map(probe.run, fillers)), strict=True):
            if wrong and suspects < _MOST_SUSPECTS and await _stays_wrong(probe, filler):
                if await _is_as_bad(probe, filler, _ODDS * more):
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


async def _is_as_bad(probe: HarmProbe, filler: StandIn, odds: float) -> bool:
    """On fresh pairs. If they show neither that the cause is worse nor that the filler harms, noise may be why."""
    if await probe.is_worse(filler.cause, filler, odds):
        return False
    harms = await probe.fits(filler, filler.cause - {filler.edit}, _ODDS)
    return harms or not await probe.is_worse(filler.cause, filler, odds, retry=True)
