"""The memory engine. A production agent imports this package alone."""

from memtrial_memory.entries import Entry, Version
from memtrial_memory.errors import ConflictError, InputError, MemtrialError, NotFoundError, StoreError
from memtrial_memory.memory import Memory

__all__ = ["ConflictError", "Entry", "InputError", "Memory", "MemtrialError", "NotFoundError", "StoreError", "Version"]
