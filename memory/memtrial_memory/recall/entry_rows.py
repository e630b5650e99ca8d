"""Reading what a search ranks. Each text, vector or number is a look-up for every row, so none is read in vain."""

from collections.abc import Iterable, Sequence

from memtrial_memory.beliefs.reading import Reader
from memtrial_memory.clock import now_micros
from memtrial_memory.db import Row
from memtrial_memory.log.texts import body_sql, text_digest
from memtrial_memory.log.users import NOBODY, user_text
from memtrial_memory.records import Kind

_CURRENT = "kind = ? AND status IN ('active', 'disputed') AND namespace_id = ?"
_USER = "(SELECT id FROM texts WHERE digest = ?)"
_OWN = f"user_text_id = {{}} AND user_text_id <> '' AND {_CURRENT}"  # as its index says
_SHARED = f"user_text_id = '' AND {_CURRENT}"
_METADATA = body_sql("b", "metadata_text_id")
_OWN_METADATA = f"CASE WHEN metadata_text_id = user_text_id THEN ? ELSE {_METADATA} END"
_NUMBER = "(SELECT number FROM recallable r WHERE r.belief_id = b.id)"


class EntryRows:
    """A row has id, kind, status, confidence, affirmed_at, key, text, metadata, vector and, if `numbered`, number."""

    def __init__(self, reader: Reader, kind: Kind, numbered: bool) -> None:
        self._reader = reader
        self._kind = kind
        self._numbered = numbered

    def by_id(self, ids: Sequence[str]) -> Iterable[Row]:
        sql = self._select("namespace_id = ? AND id IN (...)")
        return self._reader.tx.rows_in(sql, now_micros(), self._reader.namespace_id, among=ids)

    def of_user(self, user: str, most: int) -> list[Row] | None:
        """With the shared ones. None if there is no user, or if there are more than `most`."""
        reader, tx = self._reader, self._reader.tx
        if not user or not tx.knows_users:
            return None
        shared, body = (self._kind, reader.namespace_id), str(user_text(user))
        count = f"(SELECT COUNT(*) FROM (SELECT 1 FROM beliefs WHERE {{}} LIMIT {most + 1}) AS few)".format
        sql = f"SELECT {_USER}, {count(_OWN.format(_USER))}, {count(_SHARED)}"
        digest = text_digest(reader.namespace_id, body)
        ((user_text_id, own_count, shared_count),) = tx.rows(sql, digest, digest, *shared, *shared)
        if reader.user:
            reader.user_text_id = user_text_id or NOBODY  # which spares it a query
        if own_count + shared_count > most:
            return None
        rows, now = [], now_micros()
        if own_count:
            rows += tx.rows_with_bytes(self._select(_OWN.format("?"), _OWN_METADATA), body, now, user_text_id, *shared)
        if shared_count:
            rows += tx.rows_with_bytes(self._select(_SHARED), now, *shared)
        return rows

    def _select(self, condition: str, metadata: str = _METADATA) -> str:
        # The belief's own row has the last word, since the index is updated only at the end of a change.
        return f"""SELECT id, kind, status, confidence, affirmed_at,
            {body_sql("b", "key_text_id")}, {body_sql("b", "text_id")}, {metadata},
            (SELECT components FROM vectors v WHERE v.namespace_id = b.namespace_id AND v.text_id = b.text_id),
            {_NUMBER if self._numbered else 0}
            FROM beliefs b WHERE quarantined = 0 AND valid_to > ? AND {condition}"""
