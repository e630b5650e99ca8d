"""Valid time: which of a key's beliefs answers for a moment."""

from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from memtrial_memory.clock import FOREVER, NEVER
from memtrial_memory.db import Transaction
from memtrial_memory.log.users import user_column
from memtrial_memory.records import BeliefStatus


class Rivalry(NamedTuple):
    """Beliefs compete only if they have all three in common."""

    key_text_id: str
    user_text_id: str
    slot: str


class Span(NamedTuple):
    """What decides whether a belief answers. The fields are columns of `beliefs`."""

    id: str
    key_text_id: str
    slot: str
    text_id: str
    metadata_text_id: str | None
    status: str
    confidence: float
    valid_from: int
    valid_to: int
    answers_until: int
    generation: int
    quarantined: int
    user_text_id: str

    @property
    def rivalry(self) -> "Rivalry":
        return Rivalry(self.key_text_id, self.user_text_id, self.slot)

    @property
    def rank(self) -> tuple[int, int]:
        """The latest start wins, then the latest write."""
        return self.valid_from, self.generation

    def covers(self, moment: int) -> bool:
        return self.valid_from <= moment < self.answers_until


def span_columns(tx: Transaction) -> str:
    return ", ".join((*Span._fields[:-1], user_column(tx)))


class Overdue(NamedTuple):
    """What the next writer will record because spans have opened or closed. A read-only reader lays it over rows."""

    seq: int = 0
    at: int = FOREVER
    until: int = NEVER
    """It was worked out after change `seq`, at the time `at`, and holds until this one."""
    statuses: Mapping[str, str] = {}
    """Of beliefs, decisions and actions, by id."""
    answers_until: Mapping[str, int] = {}
    """Of those beliefs, by id."""

    def applied(self, span: Span) -> Span:
        if span.id not in self.statuses:
            return span
        return span._replace(status=self.statuses[span.id], answers_until=self.answers_until[span.id])


NOTHING_OVERDUE = Overdue()


def answering(spans: Iterable[Span], moment: int) -> list[Span]:
    """The winner among one slot's spans, or every side if the winner is disputed."""
    covering = sorted((span for span in spans if span.covers(moment)), key=lambda span: span.rank)
    if covering and covering[-1].status == BeliefStatus.DISPUTED:
        return [span for span in covering if span.status == BeliefStatus.DISPUTED]
    return covering[-1:]


def span_boundaries(spans: Sequence[Span], start: int, stop: int) -> list[int]:
    """The moments of [start, stop) at which the answer can change, beginning with `start`."""
    edges = {edge for span in spans for edge in (span.valid_from, span.answers_until) if start < edge < stop}
    return [start, *sorted(edges)]


def spans_reaching(tx: Transaction, rivalry: Rivalry, moment: int) -> list[Span]:
    """A slot's spans that still answer at this moment or later."""
    sql = f"""SELECT {span_columns(tx)} FROM beliefs
              WHERE key_text_id = ? AND {user_column(tx)} = ? AND slot = ? AND answers_until > ?"""
    return [Span(*row) for row in tx.rows(sql, *rivalry, moment)]


def spans_by_id(tx: Transaction, namespace_id: str, ids: Sequence[str]) -> list[Span]:
    sql = f"SELECT {span_columns(tx)} FROM beliefs WHERE namespace_id = ? AND id IN (...)"
    return [Span(*row) for row in tx.rows_in(sql, namespace_id, among=ids)]
