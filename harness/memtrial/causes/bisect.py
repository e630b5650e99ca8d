"""Bayesian bisection: which edit first brings the harm, when they are applied in order and each answer is noisy.

After Horstein (1963) and Burnashev and Zigangirov (1974): keep a posterior over the edits, and run the prefix that
holds half of it.
"""

import math
from collections.abc import Sequence
from itertools import accumulate

from memtrial.causes.probe import HarmProbe, Probe, Subset

_SURE = 0.995
_SURE_OF_THE_ENTRY = 0.9
_MOST_STEPS = 150
_UNDELIVERED_SHARE = 0.02


async def locate(probe: HarmProbe | Probe[Subset], base: Subset, entries: Sequence[Sequence[int]]) -> int:
    """`entries` group the candidate edits. The harm must be absent with `base` alone, and there with them all."""
    # An entry that never reached the case can matter only by tipping a ranking, so it comes last and is unlikely.
    reached = [probe.delivered is None or entry[0] in probe.delivered for entry in entries]
    groups = sorted(zip(reached, entries, strict=True), key=lambda group: not group[0])
    unlikely = _UNDELIVERED_SHARE / max(reached.count(False), 1)
    order = [edit for _, entry in groups for edit in entry]
    belief = [(1 if likely else unlikely) / len(entry) for likely, entry in groups for _ in entry]
    ends = list(accumulate(len(entry) for _, entry in groups))
    harmless, harmful = probe.view(base), probe.view(base.union(order))

    for _ in range(probe.limit(_MOST_STEPS)):
        total = sum(belief)
        belief = [weight / total for weight in belief]
        if max(belief) >= _SURE:
            break
        cut = _halfway(belief, ends)
        prefix = base.union(order[:cut])
        view = probe.view(prefix)
        if view in (harmless, harmful):
            within, beyond = (0.0, 1.0) if view == harmless else (1.0, 0.0)
        else:
            within, beyond = math.exp(probe.rates.log_odds(await probe.run(prefix))), 1.0
        belief = [weight * (within if place < cut else beyond) for place, weight in enumerate(belief)]
    return order[belief.index(max(belief))]


def _halfway(belief: Sequence[float], ends: Sequence[int]) -> int:
    """Entries are kept whole until one stands out, since half an entry can mean what neither version does."""
    below = [0.0, *accumulate(belief)]
    cuts = list(ends)
    for start, stop in zip((0, *ends), ends, strict=False):
        if below[stop] - below[start] >= _SURE_OF_THE_ENTRY:
            cuts += range(start + 1, stop)
    return min(cuts, key=lambda cut: abs(below[cut] - 0.5))
