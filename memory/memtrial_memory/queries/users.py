"""The users who have records."""

import json

from memtrial_memory.beliefs.reading import Reader
from memtrial_memory.log.texts import from_json
from memtrial_memory.log.users import USER_ID, user_of
from memtrial_memory.queries.pages import Page, Window, search_clause, searched_words

_ID_STARTS_AT = len(f'{{"{USER_ID}": "') + 1
# PostgreSQL may try this on any text, and refuses a negative length.
_ID = f"SUBSTR(body, {_ID_STARTS_AT}, ABS(LENGTH(body) - {_ID_STARTS_AT + 1}))"


def list_users(reader: Reader, search: str, window: Window) -> Page[str]:
    """The shortest ids come first, so one that was typed in full leads those that merely hold it."""
    tx, namespace_id = reader.tx, reader.namespace_id
    if not tx.knows_users:
        return Page([], window, 0)
    as_stored = " ".join(json.dumps(word, ensure_ascii=False)[1:-1] for word in searched_words(search))
    found, words = search_clause(tx, as_stored, _ID)
    # COALESCE keeps SQLite on the users' indexes.
    sql = f"""SELECT body, COUNT(*) OVER () FROM texts WHERE namespace_id = ? AND id IN (
                  SELECT user_text_id FROM beliefs
                  WHERE user_text_id > '' AND user_text_id <> '' AND COALESCE(namespace_id, '') = ?
                  UNION SELECT user_text_id FROM decisions WHERE user_text_id > '' AND COALESCE(namespace_id, '') = ?
              ) AND body IS NOT NULL {found} ORDER BY LENGTH(body), body LIMIT ?"""
    rows = tx.rows(sql, namespace_id, namespace_id, namespace_id, *words, window.offset + window.limit)
    return Page([user_of(from_json(body)) for body, _ in window.of(rows)], window, rows[0][1] if rows else 0)
