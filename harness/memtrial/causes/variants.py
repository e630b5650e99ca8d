"""The memories that the search tries, as each case is given them."""

import random
from collections.abc import Hashable
from functools import lru_cache

from memtrial.arms.blocks import Block
from memtrial.arms.placebos import FILLERS, padded
from memtrial.causes.edits import Edits
from memtrial.causes.fillers import filler_text
from memtrial.causes.harms import Effect
from memtrial.causes.probe import HarmProbe, Probe, StandIn, Subset
from memtrial.causes.probe_runner import ProbeRunner
from memtrial.trials.plan import PlannedCase


class Variants:
    def __init__(self, edits: Edits, runner: ProbeRunner) -> None:
        self._edits, self._runner = edits, runner
        self._version = lru_cache(maxsize=64)(edits.version)
        self._with_filler = lru_cache(maxsize=64)(edits.with_filler)

    def probe(self, harm: Effect) -> HarmProbe:
        rng = random.Random(f"{self._edits.treatment.id} {harm.group or harm.item.case_id}")

        @lru_cache(maxsize=16)
        def blocks(subset: Subset) -> list[Block]:
            return [self.block(item, subset) for item in harm.items]

        def view(memory: Subset | StandIn) -> Hashable:
            return memory if isinstance(memory, StandIn) else tuple(block.id for block in blocks(memory))

        async def is_wrong(memory: Subset | StandIn, case: int) -> bool:
            item = harm.items[case]
            if not isinstance(memory, StandIn):
                return await self._runner.is_wrong(harm, item, blocks(memory)[case])
            filler = rng.randrange(len(FILLERS)) if memory.filler is None else memory.filler
            return await self._runner.is_wrong(harm, item, self._filled(item, memory, filler), only_replies=True)

        return Probe(
            harm.rates, is_wrong, rng, view, self._reaching(harm), len(harm.items), harm.item.agent.uses_placebos
        )

    def block(self, item: PlannedCase, subset: Subset) -> Block:
        return self._runner.block(item, self._version(subset))

    def _filled(self, item: PlannedCase, stand_in: StandIn, filler: int) -> Block:
        """A removal has no place to fill, and recall may leave a filler out. Then a placebo stands in."""
        if version := self._with_filler(stand_in.cause, stand_in.edit, text := filler_text(filler)):
            block = self._runner.block(item, version)
            if text in block.text:
                return block
        return padded(self.block(item, stand_in.cause - {stand_in.edit}), filler + 1)

    def _reaching(self, harm: Effect) -> Subset:
        old = {ordinal for block in {item.control for item in harm.items} for ordinal in block.ordinals}
        new = {ordinal for block in {item.treatment for item in harm.items} for ordinal in block.ordinals}
        changes = zip(self._edits.changes, self._edits.of_change, strict=True)
        unseen = {edit for change, own in changes if change.old not in old and change.new not in new for edit in own}
        return self._edits.everything - unseen
