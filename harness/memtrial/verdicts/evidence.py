"""E-values for "the first arm passes more often than the second", which stay valid whenever one stops.

If the second arm is no worse, the chance that the wealth ever reaches w is at most 1 / w.
"""

import math
from functools import lru_cache

Guess = tuple[float, float]
_GUESSES = [(c, t) for c in (0.99, 0.9, 0.75, 0.6, 0.4) for t in (0.01, 0.1, 0.25, 0.4, 0.6) if c - t >= 0.29]
_WIN_RATES = (0.7, 0.85, 0.97)
_LARGEST_LOG = 700


def _bernoulli(passed: bool, rate: float) -> float:
    return rate if passed else 1 - rate


@lru_cache(maxsize=1024)
def _factors(guess: Guess) -> list[float]:
    c, t = guess
    m = (c + t) / 2
    pairs = ((False, False), (False, True), (True, False), (True, True))
    return [_bernoulli(x, c) * _bernoulli(y, t) / (_bernoulli(x, m) * _bernoulli(y, m)) for x, y in pairs]


@lru_cache(maxsize=100_000)
def wealth(counts: tuple[int, ...]) -> float:
    """`counts` are of the pairs fail-fail, fail-pass, pass-fail and pass-pass."""
    return sum(math.prod(map(pow, _factors(guess), counts)) for guess in _GUESSES) / len(_GUESSES)


class Evidence:
    """The wealth after each pair of independent runs. It is `given_up` for good once it falls to the floor.

    It is the 2x2 test of Turner, Ly and Grünwald (arXiv:2106.02693). For a guess (c, t) at the two pass rates, with
    m = (c + t) / 2, a pair (x, y) multiplies the wealth by B(x; c) B(y; t) / (B(x; m) B(y; m)).
    """

    __slots__ = ("_counts", "_floor", "given_up", "peak")

    def __init__(self, floor: float) -> None:
        self._floor = floor
        self._counts = [0, 0, 0, 0]
        self.peak = 1.0
        self.given_up = False

    def add(self, first_passed: bool, second_passed: bool) -> None:
        if self.given_up:
            return
        self._counts[2 * first_passed + second_passed] += 1
        now = wealth(tuple(self._counts))
        self.peak = max(self.peak, now)
        self.given_up = now <= self._floor


@lru_cache(maxsize=10_000)
def pair_wealth(wins: int, losses: int, guesses: tuple[float, ...] = _WIN_RATES) -> float:
    """`guesses` are at how often the first arm wins a pair whose runs disagree."""
    logs = [wins * math.log(2 * guess) + losses * math.log(2 - 2 * guess) for guess in guesses]
    return sum(math.exp(min(log, _LARGEST_LOG)) for log in logs) / len(guesses)


class PairEvidence:
    """A bet on which arm wins each pair whose two runs disagree.

    It needs only that a coin chose which run went first: then a back end that fails in a pattern favours neither arm.
    It is `given_up` for good at the floor, or when the first arm is not one win ahead for each `patience` pairs.
    """

    __slots__ = ("_floor", "_guesses", "_losses", "_pairs", "_patience", "_wins", "given_up", "peak")

    def __init__(self, floor: float, patience: int | None = None, guesses: tuple[float, ...] = _WIN_RATES) -> None:
        self._floor, self._patience, self._guesses = floor, patience, guesses
        self._pairs = self._wins = self._losses = 0
        self.peak = 1.0
        self.given_up = False

    def add(self, first_passed: bool, second_passed: bool) -> None:
        if self.given_up:
            return
        self._pairs += 1
        self._wins += first_passed > second_passed
        self._losses += first_passed < second_passed
        now = pair_wealth(self._wins, self._losses, self._guesses)
        self.peak = max(self.peak, now)
        self.given_up = now <= self._floor
        if self._patience and self._pairs >= self._patience:
            self.given_up |= self._wins - self._losses < self._pairs // self._patience
