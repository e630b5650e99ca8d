"""Statements that wait in line, and go to PostgreSQL together when one of their answers is needed.

This is libpq's pipeline mode, used directly: through psycopg's cursors a statement takes ten times as much CPU.
"""

import re
from collections.abc import Callable, Iterator, Sequence
from functools import lru_cache
from itertools import count

import psycopg
from psycopg.abc import PQGen
from psycopg.adapt import PyFormat, Transformer
from psycopg.errors import InvalidSqlStatementName, error_from_result
from psycopg.pq import ExecStatus
from psycopg.pq.abc import PGconn, PGresult
from psycopg.waiting import Wait

from memtrial_memory.db.transaction import Row

_LONGEST_LINE = 200
_LONGEST_SILENT_LINE = 40
_MOST_PREPARED = 300
_MOST_PREPARED_PARAMETERS = 250


class Reply:
    """A statement and its answer. Reading it sends all that waits, and raises the error of any that failed."""

    def __init__(self, pipeline: "Pipeline", sql: str, params: Sequence[object]) -> None:
        self._pipeline = pipeline
        adapter = pipeline.adapter
        self.values = adapter.dump_sequence(params, [PyFormat.AUTO] * len(params))
        self.formats = adapter.formats
        self.statement = (sql, adapter.types)
        self.result: PGresult | None = None

    @property
    def rowcount(self) -> int:
        changed = self._result().command_tuples
        return -1 if changed is None else changed

    def fetchall(self) -> list[Row]:
        result, adapter = self._result(), self._pipeline.adapter
        adapter.set_pgresult(result)
        return adapter.load_rows(0, result.ntuples, tuple)

    def _result(self) -> PGresult:
        if self.result is None:
            self._pipeline.flush()
        if self.result is None:
            raise psycopg.errors.InFailedSqlTransaction("An earlier statement in this transaction failed.")
        return self.result


class Pipeline:
    """One for each connection. After `flush`, the connection can be used in the usual ways."""

    def __init__(self, connection: psycopg.Connection[Row], on_answers: Callable[[int], None]) -> None:
        self.adapter = Transformer(connection)
        self._connection = connection
        self._on_answers = on_answers
        self._waiting: list[Reply] = []
        self._numbers = count()
        self._prepared: dict[object, bytes] = {}

    def add(self, sql: str, params: Sequence[object] = ()) -> Reply:
        if len(self._waiting) == _LONGEST_LINE:
            self.flush()
        self._waiting.append(reply := Reply(self, sql, params))
        return reply

    def discard(self) -> None:
        self._waiting = []

    def flush(self) -> None:
        replies, self._waiting = self._waiting, []
        if not replies:
            return
        is_start = self._connection.pgconn.transaction_status == psycopg.pq.TransactionStatus.IDLE
        try:
            self._run(replies)
        except InvalidSqlStatementName:  # psycopg has the server forget every prepared statement when it rolls back
            self._prepared.clear()
            if not is_start or replies[0].result:
                raise
            self._run(replies)

    def _run(self, replies: Sequence[Reply]) -> None:
        pgconn, new = self._connection.pgconn, dict[object, bytes]()
        try:
            pgconn.enter_pipeline_mode()
            steps: list[tuple[Reply, bool]] = []
            for reply in replies:
                steps += self._send(reply, new)
                if len(replies) > _LONGEST_SILENT_LINE:
                    pgconn.send_flush_request()  # or the server would hold its answers back, and seem to be frozen
            pgconn.pipeline_sync()
            results = self._connection.wait(_exchange(pgconn))
            pgconn.exit_pipeline_mode()
        except BaseException:
            pgconn.finish()  # it is in the middle of an exchange
            raise
        self._on_answers(len(replies) - 1)  # `wait` has counted one
        for (reply, is_preparing), result in zip(steps, results, strict=False):
            if result.status == ExecStatus.FATAL_ERROR:
                raise error_from_result(result, self.adapter.encoding)
            if not is_preparing:
                reply.result = result
            elif reply.statement in new:
                self._prepared[reply.statement] = new[reply.statement]

    def _send(self, reply: Reply, new: dict[object, bytes]) -> Iterator[tuple[Reply, bool]]:
        """Yields once for each result that will come, and says whether it is only that of preparing."""
        pgconn, (sql, types) = self._connection.pgconn, reply.statement
        if not (name := self._prepared.get(reply.statement) or new.get(reply.statement)):
            name = b""  # lasts until the next
            has_room = self._connection.prepare_threshold is not None and len(self._prepared) < _MOST_PREPARED
            if has_room and len(reply.values) <= _MOST_PREPARED_PARAMETERS:
                name = new[reply.statement] = b"memtrial_%d" % next(self._numbers)
            pgconn.send_prepare(name, _numbered(sql).encode(self.adapter.encoding), types)
            yield reply, True
        pgconn.send_query_prepared(name, reply.values, reply.formats)
        yield reply, False


def _exchange(pgconn: PGconn) -> PQGen[list[PGresult]]:
    while pgconn.flush():
        if (yield Wait.RW):
            pgconn.consume_input()  # or the server could stop reading, since its answers were not being read
    results: list[PGresult] = []
    while True:
        while pgconn.is_busy():
            if (yield Wait.R):
                pgconn.consume_input()
        if result := pgconn.get_result():
            if result.status == ExecStatus.PIPELINE_SYNC:
                return results
            results.append(result)
        elif pgconn.status != psycopg.pq.ConnStatus.OK:
            raise psycopg.OperationalError("the connection was lost")


@lru_cache(maxsize=1024)
def _numbered(sql: str) -> str:
    numbers = count(1)
    return re.sub(r"\?", lambda _: f"${next(numbers)}", sql)
