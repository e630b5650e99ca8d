"""pgvector's HNSW index, where the server has version 0.8 or later. Without it, recall searches in Python."""

import psycopg

from memtrial_memory.db.transaction import Transaction
from memtrial_memory.db.vector_index import INDEX, TABLE, VectorIndex

CREATE_INDEX = f"CREATE INDEX IF NOT EXISTS {INDEX} ON {TABLE} USING hnsw (embedding halfvec_cosine_ops)"


class Pgvector(VectorIndex):
    name = "pgvector HNSW"
    plan_mark = f"Index Scan using {INDEX}"
    _type = "halfvec"  # holds a signed byte exactly

    def create(self, tx: Transaction) -> None:
        tx.execute("SAVEPOINT pgvector")
        try:
            tx.execute("CREATE EXTENSION IF NOT EXISTS vector")
            recent = "SELECT string_to_array(extversion, '.')::int[] >= '{0,8}' FROM pg_extension WHERE extname = ?"
            if tx.row(recent, "vector") == (True,):
                tx.execute(f"CREATE TABLE IF NOT EXISTS {TABLE} ({self._columns})")
                tx.execute(f"ALTER TABLE {TABLE} ALTER embedding SET STORAGE PLAIN")  # beside its row, not in TOAST
                tx.execute(CREATE_INDEX)
        except (psycopg.NotSupportedError, psycopg.ProgrammingError, psycopg.errors.UndefinedFile):
            tx.execute("ROLLBACK TO SAVEPOINT pgvector")  # not installed, or this role may not enable it

    def _prefer_index(self, tx: Transaction, limit: int) -> None:
        # The index covers every namespace, so the scan must go on until enough rows pass the conditions.
        tx.rows(
            """SELECT set_config('hnsw.iterative_scan', 'relaxed_order', true), set_config('hnsw.ef_search', ?, true),
                      set_config('enable_sort', 'off', true)""",
            str(min(max(2 * limit, 100), 1000)),
        )

    def _restore_settings(self, tx: Transaction) -> None:
        tx.execute("SET LOCAL enable_sort TO DEFAULT")
