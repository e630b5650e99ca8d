"""Keeping the search tables in step with the beliefs, inside the transaction that changes them."""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cached_property
from itertools import groupby
from typing import NamedTuple

from memtrial_memory.clock import FOREVER
from memtrial_memory.db import Database, Row, Transaction
from memtrial_memory.db.vector_index import TABLE, VectorIndex
from memtrial_memory.errors import InputError
from memtrial_memory.log.namespace import Namespace
from memtrial_memory.log.texts import body_sql, from_json
from memtrial_memory.recall.keywords import TermHasher, words_of
from memtrial_memory.recall.language import NO_LANGUAGE, ask_language
from memtrial_memory.records import CURRENT

_BATCH = 2000
_MOST_LAGGING = 10
_LONGEST_BACKLOG = 100
"""Every search reads what the vector index lacks. Past this a change copies it itself, and fails if that fails."""


class EmbeddingSpace(NamedTuple):
    """A namespace's one embedder."""

    embedder: str
    width: int
    in_database: int
    last_number: int

    def require(self, embedder: str, width: int | None = None) -> None:
        if embedder != self.embedder or width not in (None, self.width):
            wide = "" if embedder != self.embedder else f" with {width} dimensions in place of {self.width}"
            raise InputError(
                f'This namespace was embedded with "{self.embedder}", and cannot be used with "{embedder}"{wide}. '
                f'Open it with "{self.embedder}", or convert it: `memtrial memory reembed {embedder}`, which is '
                "`Memory.reembed` in Python."
            )


def read_space(tx: Transaction, namespace_id: str) -> EmbeddingSpace | None:
    return _ask_space(tx, namespace_id)()


def _ask_space(tx: Transaction, namespace_id: str) -> Callable[[], EmbeddingSpace | None]:
    rows = tx.ask("SELECT embedder, width, in_database, last_number FROM spaces WHERE namespace_id = ?", namespace_id)
    return lambda: next(map(EmbeddingSpace._make, rows()), None)


def has_vector_index(tx: Transaction, database: Database) -> bool:
    return database.vector_index is not None and (TABLE,) in tx.rows(database.table_names_sql)


class Indexer:
    """For a transaction that holds the namespace's head."""

    def __init__(self, tx: Transaction, namespace: Namespace) -> None:
        self._tx = tx
        self._namespace = namespace
        self._asked_space, self._asked_language = _ask_space(tx, namespace.id), ask_language(tx, namespace.id)
        self._totals: Counter[int] = Counter()

    def store_vectors(self, embedder: str, by_text_id: Mapping[str, bytes]) -> None:
        tx, namespace = self._tx, self._namespace
        for width in {len(vector) for vector in by_text_id.values()}:
            (self._space or self._open_space(embedder, width, 0)).require(embedder, width)
        rows = [(namespace.id, text_id, embedder, vector) for text_id, vector in by_text_id.items()]
        tx.send_rows("vectors", ["namespace_id", "text_id", "embedder", "components"], rows, "ON CONFLICT DO NOTHING")

    def sync(self, belief_ids: Sequence[str], may_lag: bool = False) -> VectorIndex | None:
        """Add those of these beliefs that can now be recalled, and remove those that cannot.

        With `may_lag`, it can return the database's vector index, for the caller to `catch_up` after the commit.
        """
        sql = """SELECT seq, id, status, quarantined, kind, (SELECT number FROM recallable r WHERE r.belief_id = b.id)
                 FROM beliefs b WHERE namespace_id = ? AND id IN (...)"""
        coming, going = [], {}
        backlog = self._ask_backlog() if may_lag else None
        rows = self._tx.rows_in(sql, self._namespace.id, among=belief_ids)
        # With a language, neighbours count, so those of one change keep the order in which they were given.
        places = {id: place for place, id in enumerate(belief_ids)} if self._language != NO_LANGUAGE else {}
        for _, id, status, quarantined, kind, number in sorted(rows, key=lambda r: (r[0], places.get(r[1], 0), r[1])):
            wanted = status in CURRENT and not quarantined
            if wanted and number is None:
                coming.append(id)
            elif number is not None and not wanted:
                going[number] = kind
        removed = self._remove(going)
        for start in range(0, len(coming), _BATCH):
            self._add(coming[start : start + _BATCH])
        self._subtract(removed, going.values())
        self._write_totals()
        if coming and (index := self._vector_index):
            if backlog and len(coming) <= _MOST_LAGGING and backlog() < _LONGEST_BACKLOG:
                return index
            index.catch_up(self._tx, self._namespace.id)
        return None

    def sync_all(self) -> None:
        sql = """SELECT id, (SELECT MIN(ordinal) FROM events e WHERE e.row_id = b.id AND e.seq = b.seq) FROM beliefs b
                 WHERE namespace_id = ? ORDER BY seq, 2"""
        self.sync([id for id, _ in self._tx.rows(sql, self._namespace.id)])

    def reset(self, embedder: str, width: int) -> None:
        """Numbers go on from where they were, so that no process takes its cached vectors for the new ones."""
        last_number = self._space.last_number if self._space else 0
        self.clear()
        self._open_space(embedder, width, last_number)

    def switch_language(self, language: str) -> None:
        """The entries keep their vectors."""
        tx, namespace_id = self._tx, self._namespace.id
        tx.execute("DELETE FROM rankings WHERE namespace_id = ?", namespace_id)
        if language != NO_LANGUAGE:
            tx.execute("INSERT INTO rankings VALUES (?, ?)", namespace_id, language)
        self._language = language
        kinds: dict[int, str] = dict(
            tx.rows("SELECT number, kind FROM recallable WHERE namespace_id = ?", namespace_id)
        )
        self._subtract(self._remove(kinds), kinds.values())
        self.sync_all()

    def clear(self) -> None:
        """Forget the space and all that is in it."""
        numbers = range(1, self._space.last_number + 1 if self._space else 0)  # no index starts with the namespace
        self._tx.send_in(
            "DELETE FROM postings WHERE namespace_id = ? AND number IN (...)", self._namespace.id, among=numbers
        )
        for table in (*self._index_table(FOREVER), "terms", "recallable", "vectors", "spaces"):
            self._tx.execute(f"DELETE FROM {table} WHERE namespace_id = ?", self._namespace.id)
        self._space = None

    @cached_property
    def _space(self) -> EmbeddingSpace | None:
        return self._asked_space()

    @cached_property
    def _language(self) -> str:
        return self._asked_language()

    @property
    def _vector_index(self) -> VectorIndex | None:
        """The database's, if this namespace uses it."""
        return self._namespace.database.vector_index if self._space and self._space.in_database else None

    def _ask_backlog(self) -> Callable[[], int] | None:
        """None if the vector index may not lag."""
        index = self._vector_index
        # Until a store is upgraded, 0.1.0 can write to it, and would copy its own entries ahead of those that wait.
        if index and index.can_lag and self._tx.knows_users:
            return index.ask_backlog(self._tx, self._namespace.id)
        return None

    def _index_table(self, removing_up_to: int) -> list[str]:
        """The table of the vector index, if there is one, made ready to be deleted from."""
        if index := self._vector_index:
            index.before_removing(self._tx, self._namespace.id, removing_up_to)
        return [TABLE] if index else []

    def _open_space(self, embedder: str, width: int, last_number: int) -> EmbeddingSpace:
        in_database = int(has_vector_index(self._tx, self._namespace.database))
        self._space = EmbeddingSpace(embedder, width, in_database, last_number)
        self._tx.send_rows("spaces", ["namespace_id", *EmbeddingSpace._fields], [(self._namespace.id, *self._space)])
        return self._space

    def _add(self, belief_ids: Sequence[str]) -> None:
        tx, namespace_id = self._tx, self._namespace.id
        sql = f"""SELECT id, kind, text_id, {body_sql("b", "key_text_id")}, {body_sql("b", "text_id")},
                  {body_sql("b", "metadata_text_id")},
                  (SELECT 1 FROM vectors v WHERE v.namespace_id = b.namespace_id AND v.text_id = b.text_id)
                  FROM beliefs b WHERE namespace_id = ? AND id IN (...)"""
        found = {row[0]: row for row in tx.rows_in(sql, namespace_id, among=belief_ids)}
        if self._space is None or any(row[-1] is None for row in found.values()):
            raise RuntimeError("A change learned a text that was not embedded before it began. Pass it in `learning`.")
        recallable, postings = [], []
        for number, belief_id in enumerate(belief_ids, self._space.last_number + 1):
            _, kind, text_id, key, text, metadata, _ = found[belief_id]
            terms, words = TermHasher(namespace_id, kind), words_of(key or "", text, self._language)
            counts = {terms.word(word): count for word, count in Counter(words).items()} | {terms.entry_count: 1}
            for name, value in (from_json(metadata) or {}).items():
                counts |= {terms.tag(name, value.strip()): 1} | ({terms.named(name): 1} if value.strip() else {})
            postings += [(term, number, namespace_id, count, len(words)) for term, count in counts.items()]
            self._totals.update(counts.keys())
            self._totals[terms.word_count] += len(words)
            recallable.append((namespace_id, number, belief_id, kind, text_id))
        tx.send_rows("recallable", ["namespace_id", "number", "belief_id", "kind", "text_id"], recallable)
        tx.send_rows("postings", ["term", "number", "namespace_id", "occurrences", "words"], postings)
        self._space = self._space._replace(last_number=recallable[-1][1])
        tx.send("UPDATE spaces SET last_number = ? WHERE namespace_id = ?", self._space.last_number, namespace_id)

    def _remove(self, kinds: Mapping[int, str]) -> Iterable[Row]:
        """Returns what to `_subtract`. Read last, it costs no round trip of its own."""
        tx, namespace_id, numbers = self._tx, self._namespace.id, list(kinds)
        if not numbers:
            return ()
        held = (
            "SELECT term, COUNT(*), SUM(words) FROM postings WHERE namespace_id = ? AND number IN (...) GROUP BY term"
        )
        removed = tx.ask_in(held, namespace_id, among=numbers)
        for table in ("postings", "recallable", *self._index_table(max(numbers))):
            delete = f"DELETE FROM {table} WHERE namespace_id = ? AND number IN (...)"
            tx.send_in(delete, namespace_id, among=numbers)
        return removed

    def _subtract(self, removed: Iterable[Row], kinds: Iterable[str]) -> None:
        terms = [TermHasher(self._namespace.id, kind) for kind in set(kinds)]
        word_counts = {of_kind.entry_count: of_kind.word_count for of_kind in terms}
        for term, holders, words in removed:
            self._totals[term] -= holders
            if term in word_counts:
                self._totals[word_counts[term]] -= int(words)

    def _write_totals(self) -> None:
        tx, namespace_id = self._tx, self._namespace.id
        add = "ON CONFLICT (term, namespace_id) DO UPDATE SET total = terms.total + excluded.total"
        rows = [(term, namespace_id, step) for term, step in self._totals.items() if step > 0]
        tx.send_rows("terms", ["term", "namespace_id", "total"], rows, add)
        lowered = sorted((term for term, step in self._totals.items() if step < 0), key=self._totals.__getitem__)
        for step, terms in groupby(lowered, key=self._totals.__getitem__):
            lower = "UPDATE terms SET total = total + ? WHERE namespace_id = ? AND term IN (...)"
            tx.send_in(lower, step, namespace_id, among=list(terms))
        tx.send_in(
            "DELETE FROM terms WHERE total = 0 AND namespace_id = ? AND term IN (...)", namespace_id, among=lowered
        )
        self._totals.clear()
