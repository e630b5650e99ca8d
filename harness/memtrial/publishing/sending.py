"""What the ways of publishing share."""

from typing import NamedTuple

from memtrial_memory import MemtrialError


class PublishError(MemtrialError):
    """A destination cannot be reached, refuses, or does not hold what it was sent. The trial is unchanged."""


class Sent(NamedTuple):
    """What one destination was missing, and now has."""

    address: str
    traces: int
    runs: int = 0
    """In Phoenix's experiments."""
