"""Which of an edit's changes reached which cases."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from itertools import product
from typing import NamedTuple

from memtrial.arms.blocks import Block
from memtrial.files.ids import whole_number
from memtrial.trials.plan import Plan, PlannedCase
from memtrial_memory import Entry


class _Audience(NamedTuple):
    """The agents and cases that get one pair of blocks. Changes are places in `Plan.changes`."""

    items: list[PlannedCase]
    changes: frozenset[int]
    in_treatment: frozenset[int]


class Reach:
    """A case whose input is the same in both arms can show no difference, so no change reaches it."""

    def __init__(self, plan: Plan) -> None:
        self._plan = plan
        old = {change.old: place for place, change in enumerate(plan.changes) if change.old is not None}
        new = {change.new: place for place, change in enumerate(plan.changes) if change.new is not None}
        self._audiences: dict[tuple[Block, Block], _Audience] = {}
        for item in plan.items:
            if item.differs:
                if (pair := (item.control, item.treatment)) not in self._audiences:
                    after = _held(item.treatment, new)
                    self._audiences[pair] = _Audience([], _held(item.control, old) | after, after)
                self._audiences[pair].items.append(item)

    def changes_of(self, item: PlannedCase) -> frozenset[int]:
        audience = self._audiences.get((item.control, item.treatment))
        return audience.changes if audience else frozenset()

    @cached_property
    def cases(self) -> Sequence[Sequence[str]]:
        """For each change, the ids of the cases that it reached. Changes with the same cases share one list."""
        audiences = list(self._audiences.values())
        holders: list[list[int]] = [[] for _ in self._plan.changes]
        for number, audience in enumerate(audiences):
            for place in audience.changes:
                holders[place].append(number)
        order = {item.case_id: ordinal for ordinal, item in enumerate(self._plan.items)}
        ids = {
            numbers: sorted({item.case_id for each in numbers for item in audiences[each].items}, key=order.__getitem__)
            for numbers in set(map(tuple, holders))
        }
        return [ids[tuple(numbers)] for numbers in holders]

    def received(self, agent: str | None = None, *, reviewed: bool = False) -> set[int]:
        """The changes that reached a case: of this agent, or with a reviewed key, if that is asked for."""
        return set[int]().union(
            *(
                audience.changes
                for audience in self._audiences.values()
                if any(agent in (None, item.agent.name) and item.key.reviewed >= reviewed for item in audience.items)
            )
        )

    @cached_property
    def only_as_they_were(self) -> set[int]:
        """Edited entries that cases had in the control, and whose new text no case received."""
        shown = set[int]().union(*(audience.in_treatment for audience in self._audiences.values()))
        changes = self._plan.changes
        return {place for place in self.received() - shown if (new := changes[place].after) and self._has_case(new)}

    @cached_property
    def without_a_case(self) -> set[int]:
        """The changes that `scope` keeps from every case, since they are for a user who has none."""
        return {
            place
            for place, change in enumerate(self._plan.changes)
            if not any(entry and self._has_case(entry) for entry in (change.before, change.after))
        } - self.received()

    def _has_case(self, entry: Entry) -> bool:
        return any(
            tuple(_loosely(entry.metadata.get(name, "")) or None for name in names) in owners
            for names, owners in self._owners.items()
        )

    @cached_property
    def _owners(self) -> Mapping[tuple[str, ...], set[tuple[str | None, ...]]]:
        """For each scope's names, the values with which an entry is meant for a case."""
        owners: dict[tuple[str, ...], set[tuple[str | None, ...]]] = {}
        for item in self._plan.items:
            scope = item.agent.delivery.scope
            allowed = product(*((None, _loosely(item.case.columns[column])) for column in scope.values()))
            owners.setdefault(tuple(scope), set()).update(allowed)
        return owners


def _loosely(user: str) -> str:
    """An entry for "Ana" or 1042 was meant to reach the case of "ana" or 1042.0, so it is no user without a case."""
    return whole_number(user.strip()).casefold()


def _held(block: Block, places: Mapping[int, int]) -> frozenset[int]:
    """It walks the shorter of the two, since a memory of many users has many blocks that are nearly whole."""
    ordinals = block.spans
    if len(ordinals) <= len(places):
        return frozenset(places[ordinal] for ordinal in ordinals if ordinal in places)
    return frozenset(place for ordinal, place in places.items() if ordinal in ordinals)
