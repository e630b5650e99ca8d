"""The memory that one run was given. A system's block holds only the system, so that comes from the run's hits."""

from collections.abc import Sequence
from functools import lru_cache

from memtrial.arms.blocks import Block
from memtrial.arms.placebos import placebo
from memtrial.arms.systems import hits_block
from memtrial.sources.system import is_system
from memtrial.suite.case_histories import scope_of
from memtrial.trials.plan import PlannedCase
from memtrial.trials.runs import Run
from memtrial_agents.systems.base import Remembered
from memtrial_agents.systems.retrieval import read_retrieval

_hits_block = lru_cache(maxsize=256)(hits_block)  # the same object for the same hits, so that a report holds it once


def hits_of(run: Run) -> Sequence[Remembered] | None:
    """None if no system was searched for it."""
    return read_retrieval(run.attempt.retrieval).hits if run.attempt.retrieval else None


def given_block(item: PlannedCase, run: Run) -> Block:
    block = unpadded_block(item, run)
    return placebo(block, run.call.placebo) if run.call.placebo else block


def unpadded_block(item: PlannedCase, run: Run) -> Block:
    """Without a placebo's fillers."""
    if not is_system((block := item.block(run.call.arm)).version):
        return block
    return _hits_block(tuple(hits_of(run) or ()), scope_of(item.agent.delivery, item.case))
