"""What the lists that page and search in the database have in common."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Generic, NamedTuple, TypeVar

from memtrial_memory.db import Transaction
from memtrial_memory.errors import InputError
from memtrial_memory.log.texts import checked

T = TypeVar("T")

MOST_COUNTED = 1000
_MOST_WORDS = 20
_LONGEST_SEARCH = 1000


class Window(NamedTuple):
    """The part of a list that is wanted."""

    limit: int
    offset: int = 0

    @property
    def reach(self) -> int:
        """How far to count. Counting all of a long list would take longer than showing a page of it."""
        return max(MOST_COUNTED, self.offset + self.limit)

    def of(self, items: Sequence[T]) -> Sequence[T]:
        return items[self.offset : self.offset + self.limit]


@dataclass(frozen=True)
class Page(Generic[T]):
    items: Sequence[T]
    window: Window
    total: int
    is_exact: bool = True
    """If not, the list has more than `total`."""

    @classmethod
    def counted(cls, items: Sequence[T], window: Window, count: int) -> "Page[T]":
        """From a count that stopped once it had passed the window's reach."""
        return cls(items, window, min(count, window.reach), count <= window.reach)

    @property
    def is_long(self) -> bool:
        return self.total > MOST_COUNTED or not self.is_exact

    def __iter__(self) -> Iterator[T]:
        return iter(self.items)


def searched_words(search: str) -> list[str]:
    words = checked(search, "search", required=False, longest=_LONGEST_SEARCH).split()
    if len(words) > _MOST_WORDS:
        raise InputError(f"The search has {len(words)} words, and the limit is {_MOST_WORDS}. Leave some out.")
    return words


def search_clause(tx: Transaction, search: str, *texts_sql: str) -> tuple[str, list[str]]:
    """SQL that starts with AND, for rows that have each word in one of these texts, and its parameters."""
    tests = [[tx.holds_word(text, word) for text in texts_sql] for word in searched_words(search)]
    clause = "".join(f" AND ({' OR '.join(sql for sql, _ in either)})" for either in tests)
    return clause, [param for either in tests for _, param in either]


def count_up_to(tx: Transaction, window: Window, from_sql: str, *params: object) -> int:
    """For `Page.counted`."""
    return int(tx.rows(f"SELECT COUNT(*) FROM (SELECT 1 {from_sql} LIMIT ?) counted", *params, window.reach + 1)[0][0])
