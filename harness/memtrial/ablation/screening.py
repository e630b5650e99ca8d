"""Whether a case does better or worse when a whole block of entries is added. This only raises suspicions."""

import random
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from memtrial.ablation.lab import Lab
from memtrial.causes.probe import Rates, Subset, together
from memtrial.verdicts.evidence import wealth

FIRST_PAIRS = 3
_MOST_PAIRS = 10
# Three pairs that all agree fall just below the first, and three that all differ rise above the second.
_CLEAR, _SUSPECT, _SUSPECT_AT_THE_END = 0.33, 10, 3
_MORE_SPLITS = 2


@dataclass(frozen=True, eq=False)
class Suspect:
    """Adding entries to `start`, up to `end`, seems to flip these fields: to wrong if it `harms`, or else to right."""

    cases: tuple[int, ...]
    """More than one for a group."""
    mask: int
    harms: bool
    start: Subset
    end: Subset
    rates: Rates
    """How often a run is flipped with `start`, and with `end`."""
    proven: bool = False
    """Whether a trial has confirmed it, and not just screening."""
    group: str = ""


class Screened(NamedTuple):
    suspects: list[Suspect]
    stuck: int
    """The fields that are mostly wrong with both memories."""


def screening_draw(number: int) -> str:
    return f"screen {number}"


async def screen(lab: Lab, case: int, start: Subset, end: Subset, fields: Sequence[int]) -> Screened:
    pairs: list[list[int]] = []
    undecided = {(field, harms) for field in fields for harms in (False, True)}
    masks = {False: 0, True: 0}
    while undecided:
        draws = map(screening_draw, range(len(pairs), max(len(pairs) + 1, FIRST_PAIRS)))
        pairs += await together(*(together(*(lab.wrong(case, side, draw) for side in (start, end))) for draw in draws))
        is_last = len(pairs) >= _MOST_PAIRS
        for field, harms in sorted(undecided):
            evidence = _evidence(pairs, field, harms)
            if evidence >= (_SUSPECT_AT_THE_END if is_last else _SUSPECT):
                masks[harms] |= field
            if is_last or not _CLEAR < evidence < _SUSPECT:
                undecided.remove((field, harms))

    # An entry that mends one field and breaks another is not what the case needs.
    if masks[False]:
        masks[False] |= sum(field for field in lab.cases[case].fields if not any((a | b) & field for a, b in pairs))

    def flipped(mask: int, harms: bool, side: int) -> tuple[int, int]:
        return sum(bool(pair[side] & mask) == harms for pair in pairs), len(pairs)

    suspects = [
        Suspect((case,), mask, harms, start, end, Rates.of(*flipped(mask, harms, 0), *flipped(mask, harms, 1)))
        for harms, mask in masks.items()
        if mask
    ]
    wrong = (field for field in fields if all(2 * flipped(field, True, side)[0] > len(pairs) for side in (0, 1)))
    return Screened(suspects, sum(wrong) & ~(masks[False] | masks[True]))


async def unstick(
    lab: Lab, case: int, stuck: int, start: Subset, end: Subset, likely: Sequence[Subset]
) -> list[Suspect]:
    """A case that needs one entry and is harmed by another is wrong with both, and with neither. So part them."""
    for memory in (*likely, *(start | half for half in _halves(sorted(lab.cases[case].received - start), case))):
        right = stuck & ~await lab.wrong(case, memory, screening_draw(0))
        if fields := [field for field in lab.cases[case].fields if field & right]:
            needs = [each for each in (await screen(lab, case, start, memory, fields)).suspects if not each.harms]
            if needs:
                return needs + [each for each in (await screen(lab, case, memory, end, fields)).suspects if each.harms]
    return []


def _evidence(pairs: Sequence[Sequence[int]], field: int, harms: bool) -> float:
    right = Counter((not start & field, not end & field) for start, end in pairs)
    order = ((better, worse) for better in (False, True) for worse in (False, True))
    return wealth(tuple(right[pair if harms else pair[::-1]] for pair in order))


def _halves(entries: Sequence[int], seed: int) -> Iterator[Subset]:
    """Split by each bit of their places, which parts any two. A few more splits allow for an unlucky run."""
    rng, bits = random.Random(seed), max(len(entries) - 1, 0).bit_length()
    for lap in (bits, min(bits, _MORE_SPLITS)):
        order = rng.sample(entries, len(entries))
        for bit in range(lap):
            for side in (0, 1):
                yield frozenset(entry for place, entry in enumerate(order) if place >> bit & 1 == side)
