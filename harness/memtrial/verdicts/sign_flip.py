"""The whole-suite test, for harm spread too thin to show in any one case."""

import math
from collections import Counter
from collections.abc import Iterable

_NEGLIGIBLE = 1e-18


def sign_flip_p(drops: Iterable[int]) -> float:
    """The chance of a total drop this large if each case's sign were a coin toss. Exact, and one-sided.

    A total of zero or less gives 1 without the sum, since no alarm could come of it.
    """
    changed = [drop for drop in drops if drop]
    if sum(changed) <= 0:
        return 1.0
    import numpy as np

    # chances[i] is the chance that the cases which toss "drop" add up to offset + i.
    chances, offset = np.ones(1), 0
    for size, count in Counter(map(abs, changed)).items():
        log_all = math.lgamma(count + 1) - count * math.log(2)
        binomial = np.exp([log_all - math.lgamma(k + 1) - math.lgamma(count - k + 1) for k in range(count + 1)])
        kept = np.flatnonzero(binomial > _NEGLIGIBLE)  # the far tails would make this quadratic
        spread = np.zeros((len(kept) - 1) * size + 1)
        spread[::size] = binomial[kept]
        chances, offset = np.convolve(chances, spread), offset + int(kept[0]) * size
    observed = sum(drop for drop in changed if drop > 0)
    return float(chances[max(observed - offset, 0) :].sum())
