"""What a memory system is given, and what it gives back."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import Any, ClassVar, NamedTuple

from memtrial_agents.core.registry import Registry


@dataclass(frozen=True)
class Message:
    """One message of the suite's history."""

    id: str
    role: str
    content: str
    name: str = ""
    """The speaker's, if the history gives it."""


@dataclass(frozen=True)
class Session:
    """One conversation of the suite's history."""

    time: datetime | None
    """With its zone. None if the history has no times."""
    messages: Sequence[Message]


class Remembered(NamedTuple):
    """An entry of a built memory. Its form as a list is a stored format."""

    text: str
    sources: Sequence[str] = ()
    """The ids of the messages that it came from, where the system says."""


class MemorySystem:
    """The base of a new type of system. A class of your own needs these methods, and need not extend it.

    Each build makes one, for one user, and calls it from one thread.
    """

    packages: ClassVar[tuple[str, ...]] = ()
    """Builds are reused only while these installed packages keep their versions."""
    variables: ClassVar[tuple[str, ...]] = ()
    """Builds are reused only while these environment variables keep their values."""
    replaced: ClassVar[tuple[str, ...]] = ()
    """Options that it is never given, such as a production store's address. A change to them is untested."""

    def __init__(self, options: dict[str, Any], folder: Path) -> None:
        """`folder` is empty, and is deleted after `close`."""

    @classmethod
    def calls_a_model(cls, options: Mapping[str, Any]) -> bool:
        """If not, `add` counts as no call, and `deterministic` is true by default. Raise ValueError for bad options."""
        return True

    @classmethod
    def check(cls, options: Mapping[str, Any]) -> Iterable[str]:
        """What every trial with it tells the user. Raise InputError if it cannot run here, as for want of a package."""
        return ()

    def add(self, session: Session, scope: dict[str, str]) -> Any:
        """Learn from a conversation. It may return what that took, as a `Reply` or a dict with a Reply's names."""
        raise NotImplementedError

    def search(self, query: str, scope: dict[str, str], k: int) -> Iterable[Any]:
        """The best entries first. Each is a text, or has `text` and `sources`, the ids of its messages."""
        raise NotImplementedError

    def entries(self, scope: dict[str, str]) -> Iterable[Any] | None:
        """All that is stored. None if the system cannot tell."""
        return None

    def close(self) -> None:
        """Free whatever it holds."""


SYSTEM_TYPES = Registry("memtrial.systems", MemorySystem)
