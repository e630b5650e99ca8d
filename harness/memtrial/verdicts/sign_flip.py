"""The whole-suite test, for harm spread too thin to show in any one case."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable

_NEGLIGIBLE = 1e-18
_SMALLEST_P = 1e-12  # below this, what was neglected would show


def sign_flip_p(drops: Iterable[int]) -> float:
    """The chance of a total drop this large if each case's sign were a coin toss. Exact, and one-sided.

    A total of zero or less gives 1 without the sum, since no alarm could come of it.
    """
    changed = [drop for drop in drops if drop]
    if sum(changed) <= 0:
        return 1.0
    # For each total that the cases which toss "drop" can add up to, its chance. The far tails would make it quadratic.
    chances = {0: 1.0}
    for size, count in Counter(map(abs, changed)).items():
        before, chances = chances, defaultdict(float)
        for heads, likelihood in _coin_tosses(count):
            for total, chance in before.items():
                if chance * likelihood > _NEGLIGIBLE:
                    chances[total + heads * size] += chance * likelihood
    observed = sum(drop for drop in changed if drop > 0)
    return max(sum(chance for total, chance in chances.items() if total >= observed), _SMALLEST_P)


def _coin_tosses(count: int) -> list[tuple[int, float]]:
    log_all = math.lgamma(count + 1) - count * math.log(2)
    chances = (
        math.exp(log_all - math.lgamma(heads + 1) - math.lgamma(count - heads + 1)) for heads in range(count + 1)
    )
    return [(heads, chance) for heads, chance in enumerate(chances) if chance > _NEGLIGIBLE]
