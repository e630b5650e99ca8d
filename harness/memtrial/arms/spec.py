"""One side of a trial: where its memory comes from."""

from collections.abc import Callable
from dataclasses import dataclass, replace

from memtrial.sources import LoadedMemory, MemoryFiles, MemorySource, load_memory
from memtrial_memory import Memory, Version


@dataclass(frozen=True)
class ArmSpec:
    source: MemorySource
    label: str | None = None
    """What reports call it. The default is the source as it was typed, or after a transform the version's id."""
    transform: Callable[[Version], Version] | None = None
    """Makes the version to run from the one that was read."""

    def load(self, memory: Memory, encoding: str | None, files: MemoryFiles | None = None) -> LoadedMemory:
        """Read the arm's version, and store it."""
        loaded = load_memory(self.source, memory, encoding, files)
        if self.transform:
            made = load_memory(self.transform(loaded.version), memory)
            return replace(loaded, version=made.version, label=made.label)
        return loaded
