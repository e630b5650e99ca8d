"""A range for the mean of paired differences, one for each case."""

import math
from collections import defaultdict
from collections.abc import Sequence
from functools import cache
from statistics import fmean

CONFIDENCE = 0.95
FEWEST_CASES = 3
_MOST_DEGREES = 200  # past this, the quantile only shrinks, and by under 2%


def paired_range(
    differences: Sequence[float], comparisons: int, *, of_shares: bool, clusters: Sequence[str] = ()
) -> tuple[float, float] | None:
    """Student's interval, widened so that all of `comparisons` hold together (Bonferroni). None for too few cases.

    Shares get two made-up cases, one won and one lost, as Bonett and Price advise for paired proportions. Otherwise
    a few cases that agree would give a range of no width.

    `clusters` has a name for each case. Cases with the same name had the same luck, so the range is widened to what
    it would be if each cluster were one observation.
    """
    samples = [[*differences, 1.0, -1.0] if of_shares else differences]
    if clusters:
        samples.append(_by_cluster(differences, clusters))
    if min(len(differences), *map(len, samples)) < FEWEST_CASES:
        return None
    ends = [end for sample in samples for end in _student_range(sample, comparisons)]
    return (max(min(ends), -1), min(max(ends), 1)) if of_shares else (min(ends), max(ends))


def _by_cluster(differences: Sequence[float], clusters: Sequence[str]) -> list[float]:
    """Values with the mean of `differences`, whose standard error is the cluster-robust one."""
    mean, excess = fmean(differences), defaultdict[str, float](float)
    for cluster, each in zip(clusters, differences, strict=True):
        excess[cluster] += each - mean
    return [mean + each * len(excess) / len(differences) for each in excess.values()]


def _student_range(sample: Sequence[float], comparisons: int) -> tuple[float, float]:
    mean, count = fmean(sample), len(sample)
    error = math.sqrt(math.fsum((each - mean) ** 2 for each in sample) / (count - 1) / count)
    margin = error * student_quantile(1 - (1 - CONFIDENCE) / comparisons, min(count - 1, _MOST_DEGREES))
    return mean - margin, mean + margin


@cache
def student_quantile(within: float, degrees: int) -> float:
    """The t for which Student's distribution has the share `within` between -t and t."""
    low, high = 0.0, math.pi / 2
    for _ in range(50):
        angle = (low + high) / 2
        low, high = (angle, high) if _share_within(angle, degrees) < within else (low, angle)
    return math.sqrt(degrees) * math.tan(high)


def _share_within(angle: float, degrees: int) -> float:
    """Abramowitz and Stegun, 26.7.3 and 26.7.4."""
    is_odd, cosine = degrees % 2, math.cos(angle)
    total, term = 0.0, cosine if is_odd else 1.0
    for power in range(is_odd, degrees - 1, 2):
        total += term
        term *= cosine**2 * (power + 1) / (power + 2)
    return (angle + math.sin(angle) * total) * 2 / math.pi if is_odd else math.sin(angle) * total
