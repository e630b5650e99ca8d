"""What the search needs from the world. A memory is the set of its entries' ordinals, and a case is its number."""

from collections.abc import Sequence
from typing import NamedTuple, Protocol

from memtrial.causes.probe import Subset


class StoppedError(Exception):
    """No more runs can be made. The message says why."""


class SearchCase(NamedTuple):
    """One agent and one case."""

    fields: Sequence[int]
    """A mask for each graded field."""
    received: Subset
    """The entries that it is given out of the whole memory."""
    reviewed: bool = True
    uses_placebos: bool = False


class Lab(Protocol):
    @property
    def cases(self) -> Sequence[SearchCase]: ...

    def view(self, case: int, memory: Subset) -> str:
        """Equal for two memories that give this case the same input."""

    async def wrong(self, case: int, memory: Subset, draw: str, filler: int = 0) -> int:
        """A bit for each wrong field of one run. `filler` is the number of a placebo to make of the memory.

        The same `draw` with the same input is the same run. That lets tests share runs, and lets a search that was
        interrupted find its runs again. A test that needs fresh runs names draws of its own.
        """
