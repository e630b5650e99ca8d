"""What a user writes to carry out one kind of action."""

from collections.abc import Awaitable, Mapping
from dataclasses import dataclass, field
from typing import Any, Protocol

from memtrial_memory.effects.policies import checked_amounts
from memtrial_memory.errors import MemtrialError
from memtrial_memory.log.texts import as_json
from memtrial_memory.records import Action


@dataclass(frozen=True)
class Prepared:
    """The request that a handler's `prepare` built, with the amounts that its policy checks."""

    request: Any
    """Exactly what is to be sent, as JSON data, without any secret."""
    amounts: Mapping[str, int] = field(default_factory=dict)
    """How much it does, in the units of its policy's limits, such as {"cents": 30000}."""

    def __post_init__(self) -> None:
        as_json(self.request, "request")
        object.__setattr__(self, "amounts", checked_amounts(self.amounts, "amount"))


class Handler(Protocol):
    """Your code for one kind of action: it builds a request, and sends it to the provider.

    Either method may be async. Each call runs on a thread of its own, and outside any transaction.
    """

    def prepare(self, action: Action) -> Prepared | Awaitable[Prepared]:
        """Build the request, and do nothing else. Called again, it must build the same one."""

    def send(self, request: Any, key: str) -> object:
        """Send a receipt's request under its idempotency key, and return the provider's result as JSON data.

        Any exception but `Declined` and `KeyReused` means that the provider may or may not have acted.
        """


class Declined(MemtrialError):
    """A handler raises this when the request cannot succeed, and this call did nothing."""


class KeyReused(MemtrialError):
    """A handler raises this when the provider has seen the idempotency key with a different request."""


class TryAgain(MemtrialError):
    """A handler raises this when it has no answer yet. `retry_after` is the least number of seconds to wait."""

    def __init__(self, message: str = "no answer", *, retry_after: float | None = None) -> None:
        super().__init__(message)
        self.retry_after = retry_after
