"""An e-value for "the first arm passes more often than the second", which stays valid whenever one stops.

It is the 2x2 test of Turner, Ly and Grünwald, "Generic E-variables for exact sequential k-sample tests that allow
for optional stopping" (arXiv:2106.02693). For a guess (c, t) at the two pass rates, with m = (c + t) / 2, a pair
(x, y) multiplies the wealth by B(x; c) B(y; t) / (B(x; m) B(y; m)). If the second arm is no worse, the chance that
the wealth ever reaches w is at most 1 / w.
"""

import math
from functools import lru_cache

Guess = tuple[float, float]
_GUESSES = [(c, t) for c in (0.99, 0.9, 0.75, 0.6, 0.4) for t in (0.01, 0.1, 0.25, 0.4, 0.6) if c - t >= 0.29]


def _bernoulli(passed: bool, rate: float) -> float:
    return rate if passed else 1 - rate


@lru_cache(maxsize=1024)
def _factors(guess: Guess) -> list[float]:
    c, t = guess
    m = (c + t) / 2
    pairs = ((False, False), (False, True), (True, False), (True, True))
    return [_bernoulli(x, c) * _bernoulli(y, t) / (_bernoulli(x, m) * _bernoulli(y, m)) for x, y in pairs]


@lru_cache(maxsize=100_000)
def wealth(counts: tuple[int, ...], likeliest: Guess | None = None) -> float:
    """`counts` are of the pairs fail-fail, fail-pass, pass-fail and pass-pass. `likeliest` gets half of the stake."""
    spread = sum(math.prod(map(pow, _factors(guess), counts)) for guess in _GUESSES) / len(_GUESSES)
    return (spread + math.prod(map(pow, _factors(likeliest), counts))) / 2 if likeliest else spread


class Evidence:
    """The wealth after each pair. It is `given_up` for good once it falls to the floor.

    `likeliest` must come from runs other than those that are added.
    """

    __slots__ = ("_counts", "_floor", "_likeliest", "given_up", "peak")

    def __init__(self, floor: float, likeliest: Guess | None = None) -> None:
        self._floor = floor
        self._likeliest = likeliest
        self._counts = [0, 0, 0, 0]
        self.peak = 1.0
        self.given_up = False

    def add(self, first_passed: bool, second_passed: bool) -> None:
        if self.given_up:
            return
        self._counts[2 * first_passed + second_passed] += 1
        now = wealth(tuple(self._counts), self._likeliest)
        self.peak = max(self.peak, now)
        self.given_up = now <= self._floor
