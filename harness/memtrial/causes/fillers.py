"""Whether a filler sentence can stand in for a cause. A borderline case flips when its prompt changes in any way."""

from memtrial.arms.placebos import FILLERS
from memtrial.causes.probe import HarmProbe, StandIn, Subset, together

_MOST_ROUNDS = 4
_BEATS_THE_FILLER = 20


async def stand_in_for(probe: HarmProbe, cause: Subset, edit: int) -> StandIn | None:
    """A filler that breaks the case in the place of this edit, unless fresh pairs show that the edit does worse."""
    suspect = await (_worst_filler if probe.cases == 1 else _mixed_fillers)(probe, cause, edit)
    return None if suspect is None or await probe.is_worse(cause, suspect, _BEATS_THE_FILLER) else suspect


async def _worst_filler(probe: HarmProbe, cause: Subset, edit: int) -> StandIn | None:
    """The one that stays wrong the longest, if that is at least twice. A robust case costs one run of each."""
    left = [StandIn(cause, edit, filler) for filler in range(len(FILLERS))]
    worst = None
    for done in range(_MOST_ROUNDS):
        wrong = await together(*map(probe.run, left))
        left = [filler for filler, is_wrong in zip(left, wrong, strict=True) if is_wrong]
        if done and left:
            worst = left[0]
    return worst


async def _mixed_fillers(probe: HarmProbe, cause: Subset, edit: int) -> StandIn | None:
    """A group's harm is too mild to tell one filler from another, so they are tried as one."""
    mixed = StandIn(cause, edit, None)
    return mixed if await probe.looks_harmful(mixed) else None
