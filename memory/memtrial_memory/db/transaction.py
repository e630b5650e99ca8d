"""A transaction over plain SQL with `?` placeholders."""

import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cached_property
from itertools import chain
from typing import Any, ClassVar, Protocol, cast

from memtrial_memory.clock import now_micros

Row = tuple[Any, ...]

_LIST_CHUNK = 500
_INSERT_CHUNK = 40
_INSERT_CHARACTERS = 1_000_000


class Sent(Protocol):
    @property
    def rowcount(self) -> int:
        """How many rows the statement changed."""


class Transaction(ABC):
    for_update: ClassVar[str] = ""
    """Ends a SELECT whose rows no other writer may have until this transaction is over."""
    find_column: "Callable[[Transaction, str, str], bool] | None" = None

    def has_column(self, table: str, column: str) -> bool:
        """For what an optional migration adds. Scratch tables have every one."""
        return self.find_column is None or self.find_column(self, table, column)

    @cached_property
    def knows_users(self) -> bool:
        """False in a store that has yet to be upgraded, where all users share each key."""
        return self.has_column("beliefs", "user_text_id")

    @abstractmethod
    def _run(self, sql: str, params: Sequence[object]) -> Any:
        """The driver's cursor, after running one statement."""

    def execute(self, sql: str, *params: object) -> int:
        """Run one statement and return the number of rows that it changed."""
        return int(self._run(sql, params).rowcount)

    def send(self, sql: str, *params: object) -> Sent:
        """As `execute`, but it may wait to share a round trip. Its error is then raised by a later call."""
        return cast("Sent", self._run(sql, params))

    def send_in(self, sql: str, *params: object, among: Sequence[object]) -> list[Sent]:
        """As `execute_in`, in the manner of `send`."""
        return [self.send(statement, *params, *values) for statement, values in self._spread(sql, among)]

    def send_rows(self, table: str, columns: Sequence[str], rows: Sequence[Sequence[object]], ending: str = "") -> None:
        """As `insert`, in the manner of `send`."""
        self.insert(table, columns, rows, ending)

    def ask(self, sql: str, *params: object) -> Callable[[], list[Row]]:
        """As `rows`, in the manner of `send`. The function gives the rows as they were at this point."""
        rows = self.rows(sql, *params)
        return lambda: rows

    def ask_in(self, sql: str, *params: object, among: Sequence[object]) -> Iterator[Row]:
        """As `rows_in`, in the manner of `ask`."""
        answers = [self.ask(statement, *params, *values) for statement, values in self._spread(sql, among)]
        return (row for answer in answers for row in answer())

    @abstractmethod
    def execute_many(self, sql: str, rows: Iterable[Sequence[object]]) -> int:
        """Run one statement for each row of parameters and return the number of rows changed."""

    def rows(self, sql: str, *params: object) -> list[Row]:
        return cast("list[Row]", self._run(sql, params).fetchall())

    def rows_with_bytes(self, sql: str, *params: object) -> list[Row]:
        """As `rows`, and faster where most of the answer is bytes."""
        return self.rows(sql, *params)

    def row(self, sql: str, *params: object) -> Row | None:
        found = self.rows(sql, *params)
        return found[0] if found else None

    def stream(self, sql: str, *params: object) -> Iterator[Row]:
        """Rows one at a time, for a whole table. A driver may hold them all, but compactly until each is asked for."""
        return iter(cast("Iterable[Row]", self._run(sql, params)))

    def now(self) -> int:
        """The time on the database's machine, on which all its clients agree."""
        return now_micros()

    def stamp(self) -> int:
        """The time to record, or to act on for good: this machine's, unless its clock has jumped ahead."""
        return self.now()

    def next_stamp(self, table: str, column: str, namespace_id: str) -> int:
        """For rows that are listed by time: the last to be written comes last, whatever any clock has done."""
        ((latest,),) = self.rows(f"SELECT MAX({column}) FROM {table} WHERE namespace_id = ?", namespace_id)
        return max(self.stamp(), int(latest or 0) + 1)

    def queue_for(self, name: str) -> None:  # noqa: B027
        """Wait in line ahead of locking a row that many writers want, where that is cheaper than waiting on the row."""

    def holds_word(self, text_sql: str, word: str) -> tuple[str, str]:
        """A condition that the text holds the word in any case, and its parameter. LOWER may know only ASCII."""
        return f"{text_sql} ~ ?", "".join(either_case(char) or re.escape(char) for char in word)

    def rows_in(self, sql: str, *params: object, among: Sequence[object]) -> Iterator[Row]:
        """Run a query whose last placeholder is `IN (...)`, for any number of values."""
        for statement, values in self._spread(sql, among):
            yield from self.rows(statement, *params, *values)

    def execute_in(self, sql: str, *params: object, among: Sequence[object]) -> int:
        """As `rows_in`, for a statement that changes rows."""
        return sum(self.execute(statement, *params, *values) for statement, values in self._spread(sql, among))

    def insert(self, table: str, columns: Sequence[str], rows: Sequence[Sequence[object]], ending: str = "") -> int:
        """Add rows in the fastest way that the database has, and count them. `ending` can be an ON CONFLICT clause."""
        return sum(self.execute(sql, *values) for sql, values in inserts(table, columns, rows, ending))

    def _spread(self, sql: str, among: Sequence[object]) -> Iterator[tuple[str, Sequence[object]]]:
        for start in range(0, len(among), _LIST_CHUNK):
            chunk = among[start : start + _LIST_CHUNK]
            yield sql.replace("(...)", f"({','.join('?' * len(chunk))})"), chunk


def either_case(char: str) -> str:
    """A pattern such as [Éé], or nothing for a character that has no cases."""
    cases = {each for each in (char, char.lower(), char.upper(), char.casefold()) if len(each) == 1}
    return f"[{''.join(sorted(cases))}]" if len(cases) > 1 else ""


def inserts(
    table: str, columns: Sequence[str], rows: Sequence[Sequence[object]], ending: str
) -> Iterator[tuple[str, list[object]]]:
    """The statements that add these rows, with their parameters."""
    marks = f"({','.join('?' * len(columns))})"
    for chunk in [rows] if len(rows) == 1 else _chunks(rows):
        sql = f"INSERT INTO {table} ({', '.join(columns)}) VALUES {','.join([marks] * len(chunk))} {ending}"
        yield sql, list(chain.from_iterable(chunk))


def _chunks(rows: Sequence[Sequence[object]]) -> Iterator[Sequence[Sequence[object]]]:
    """Few enough for one statement, and few enough of their characters for CockroachDB's limit on its size."""
    start = size = 0
    for index, row in enumerate(rows):
        size += sum(len(value) for value in row if type(value) is str)
        if index + 1 == len(rows) or index + 1 - start == _INSERT_CHUNK or size > _INSERT_CHARACTERS:
            yield rows[start : index + 1]
            start, size = index + 1, 0
