"""The search for causes. It is handed probes and sets of numbers, and knows nothing of cases, keys or agents."""

import asyncio
from collections.abc import Sequence
from dataclasses import dataclass, field

from memtrial.causes.bisect import locate
from memtrial.causes.probe import HarmProbe, OutOfCallsError, Subset

_CAUSES_HARM = 50
_SUPPORTS = 10
_MOST_EDITS_IN_A_CAUSE = 6
_MOST_CAUSES = 8
_NOTHING: Subset = frozenset()


class _CannotTellError(Exception):
    """The message says why."""


@dataclass
class Explanations:
    causes: dict[Subset, list[HarmProbe]] = field(default_factory=dict)
    """Each harms by itself, and needs all of its edits to do so."""
    unexplained: dict[HarmProbe, str] = field(default_factory=dict)


async def explain(probes: Sequence[HarmProbe], entries: Sequence[Sequence[int]]) -> Explanations:
    """`entries` group all the edits by the entry that they are in. A cause found once is first tried on the rest."""
    found = Explanations()
    everything = frozenset(edit for entry in entries for edit in entry)
    pending = sorted(probes, key=lambda probe: probe.rates.without - probe.rates.harmed)  # the clearest first
    while pending:
        probe = pending.pop(0)
        try:
            causes = await _causes_of(probe, entries, everything)
        except (_CannotTellError, OutOfCallsError) as why:
            found.unexplained[probe] = str(why)
            continue
        for cause in causes:
            found.causes.setdefault(cause, []).append(probe)
        shared = await asyncio.gather(*(_known_causes_of(other, list(found.causes), everything) for other in pending))
        for other, causes in zip(list(pending), shared, strict=True):
            for cause in causes:
                found.causes[cause].append(other)
            if causes:
                pending.remove(other)
    return found


async def _causes_of(probe: HarmProbe, entries: Sequence[Sequence[int]], everything: Subset) -> list[Subset]:
    """Find one cause, then look among what is left for as long as the treatment without them still harms."""
    causes: list[Subset] = []
    rest = everything
    while len(causes) < _MOST_CAUSES and rest:
        causes.append(await _one_cause(probe, entries, rest))
        rest -= causes[-1]
        if await probe.is_worse(everything, rest, _SUPPORTS):
            # A sentence can harm alone and yet be harmless in the treatment, where another qualifies it.
            real = [
                cause for cause in causes if len(causes) == 1 or await probe.is_worse(rest | cause, rest, _SUPPORTS)
            ]
            return real or causes
    raise _CannotTellError("Several changes each cause it, and it remains without them.")


async def _one_cause(probe: HarmProbe, entries: Sequence[Sequence[int]], among: Subset) -> Subset:
    """Bisection finds the last edit that the harm needs. If that is not enough, keep it and find the one before."""
    members: list[int] = []
    while len(members) < min(_MOST_EDITS_IN_A_CAUSE, len(among)):
        cause = frozenset(members)
        left = [[edit for edit in entry if edit in among and edit not in cause] for entry in entries]
        members.append(await locate(probe, cause, [entry for entry in left if entry]))
        if await probe.is_worse(frozenset(members), _NOTHING, _CAUSES_HARM):
            return await _smallest(probe, members)
        if not await probe.is_worse(among, _NOTHING, _SUPPORTS):
            raise _CannotTellError("The harm did not show again clearly enough on fresh runs.")
    raise _CannotTellError(f"No set of up to {len(members)} changes was confirmed to cause it.")


async def _smallest(probe: HarmProbe, members: Sequence[int]) -> Subset:
    """A wrong turn in bisection leaves an innocent edit in the set. The last one found is known to be needed."""
    cause = frozenset(members)
    for member in members[:-1]:
        smaller = cause - {member}
        needed = await probe.is_worse(cause, smaller, _SUPPORTS)
        if not needed and await probe.is_worse(smaller, _NOTHING, _CAUSES_HARM):
            cause = smaller
    return cause


async def _known_causes_of(probe: HarmProbe, known: Sequence[Subset], everything: Subset) -> list[Subset]:
    """Those that harm this case too, provided that the treatment without them does not."""
    try:
        reaching = [cause for cause in known if probe.delivered is None or cause & probe.delivered]
        own = [cause for cause in reaching if await probe.is_worse(cause, _NOTHING, _SUPPORTS)]
        return own if own and await probe.is_worse(everything, everything.difference(*own), _SUPPORTS) else []
    except OutOfCallsError:
        return []  # its own turn will say so
