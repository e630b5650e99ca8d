"""The table of what people decided."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from enum import StrEnum

from memtrial.trials.store.search import has_words
from memtrial_memory import InputError
from memtrial_memory.internal import FOREVER, TOMBSTONE, Transaction, advised, from_micros, storable, store_texts


class ReviewOutcome(StrEnum):
    APPROVED = "approved"
    OVERRIDDEN = "overridden"
    REJECTED = "rejected"
    ROLLED_BACK = "rolled_back"


@dataclass(frozen=True)
class Review:
    """A person's approval, override, rejection or rollback."""

    trial: str | None
    outcome: ReviewOutcome
    version: str
    actor: str
    reason: str
    waived: str
    """For an override, the rules that it set aside."""
    decided_at: datetime


class ReviewLog:
    def __init__(self, tx: Transaction, namespace_id: str) -> None:
        self._tx, self._namespace_id = tx, namespace_id

    def latest(
        self, limit: int = FOREVER, offset: int = 0, search: str = "", trials: Sequence[str] = ()
    ) -> list[Review]:
        """Of these trials, by their full ids, or of all."""
        matches, params = has_words(search, ("r.trial_id", "r.outcome", "r.version_id", "r.actor", "t.body"))
        among = f"AND r.trial_id IN ({', '.join('?' * len(trials))})" if trials else ""
        rows = self._tx.rows(
            f"""SELECT r.trial_id, r.outcome, r.version_id, r.actor, t.body, r.waived, r.decided_at FROM reviews r
                JOIN texts t ON t.namespace_id = r.namespace_id AND t.id = r.reason_text_id
                WHERE r.namespace_id = ? {among} {matches} ORDER BY r.decided_at DESC LIMIT ? OFFSET ?""",
            *(self._namespace_id, *trials, *params, limit, offset),
        )
        return [
            Review(trial, ReviewOutcome(outcome), version, actor, reason or TOMBSTONE, waived, from_micros(decided_at))
            for trial, outcome, version, actor, reason, waived, decided_at in rows
        ]

    def has(self, id: str) -> bool:
        return bool(self._tx.row("SELECT 1 FROM reviews WHERE namespace_id = ? AND id = ?", self._namespace_id, id))

    def add(
        self,
        id: str,
        trial: str | None,
        outcome: ReviewOutcome,
        version: str,
        actor: str,
        reason: str,
        waived: str = "",
    ) -> None:
        reason_id = store_texts(self._tx, self._namespace_id, [reason])[reason]
        now = self._tx.next_stamp("reviews", "decided_at", self._namespace_id)
        row = (self._namespace_id, id, trial, outcome.value, version, storable(actor), reason_id, waived, now)
        self._tx.execute("INSERT INTO reviews VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?) ON CONFLICT DO NOTHING", *row)


def checked_name(actor: str | None) -> str | None:
    if actor is not None and not actor.strip():
        flag = "Give one with --by, or leave that out to use your own."
        raise InputError(advised("The log needs a name.", command_line=flag, app="Fill in your name."))
    return actor and actor.strip()
