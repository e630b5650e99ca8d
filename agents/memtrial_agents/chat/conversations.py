"""Listing and searching conversations, in the database. A reader sees its user's, or else those of no user."""

from dataclasses import dataclass

from memtrial_agents.chat import turns
from memtrial_agents.chat.turns import Turn
from memtrial_memory.internal import Page, Reader, Window, count_up_to, search_clause, user_of


@dataclass(frozen=True)
class Conversation:
    name: str
    turns: int
    latest: Turn


def _body(text_id: str) -> str:
    return f"(SELECT body FROM texts t WHERE t.namespace_id = r.namespace_id AND t.id = {text_id})"


def _text_of(table: str, id: str) -> str:
    return _body(f"(SELECT text_id FROM {table} o WHERE o.namespace_id = r.namespace_id AND o.id = {id})")


_NAME = _body("r.conversation_text_id")


def _all_turns(reader: Reader) -> tuple[str, list[str]]:
    """An erased turn has lost its conversation's name."""
    sql, params = turns.own_turns(reader)
    return f"{sql} AND namespace_id = ? AND {_NAME} IS NOT NULL", [*params, reader.namespace_id]


def listed(reader: Reader, window: Window) -> Page[Conversation]:
    """The one with the latest turn comes first."""
    sql, params = _all_turns(reader)
    groups = f"{sql} GROUP BY namespace_id, conversation_text_id"
    rows = reader.tx.rows(
        f"SELECT {_NAME}, COUNT(*) {groups} ORDER BY MAX(seq) DESC LIMIT ? OFFSET ?", *params, *window
    )
    found = [Conversation(name, count, *turns.history(reader, name, 1)) for name, count in rows]
    return Page.counted(found, window, count_up_to(reader.tx, window, groups, *params))


def search(reader: Reader, words: str, window: Window) -> Page[tuple[str, Turn]]:
    """The turns with each word in their message, their reply or their conversation's name, newest first."""
    sql, params = _all_turns(reader)
    texts = (_NAME, _text_of("beliefs", "r.episode_id"), _text_of("decisions", "r.id"))
    clause, wanted = search_clause(reader.tx, words, *texts)
    select = f"SELECT id, episode_id, {_NAME} {sql} {clause} ORDER BY seq DESC LIMIT ? OFFSET ?"
    rows = reader.tx.rows(select, *params, *wanted, *window)
    found = list(zip((name for *_, name in rows), turns.from_rows(reader, rows), strict=True))
    return Page.counted(found, window, count_up_to(reader.tx, window, sql + clause, *params, *wanted))


def length(reader: Reader, conversation: str, after: str = "") -> int:
    """How many turns it has, or how many follow the turn with the id `after`."""
    sql, params = turns.in_conversation(reader, conversation)
    start = "COALESCE((SELECT seq FROM turns WHERE namespace_id = ? AND id = ?), 0)"
    return int(reader.tx.rows(f"SELECT COUNT(*) {sql} AND seq > {start}", *params, reader.namespace_id, after)[0][0])


def place_of(reader: Reader, turn_id: str) -> tuple[str, str] | None:
    """A turn's conversation and its user. None if it is erased or unknown, or if the reader is another user's."""
    row = reader.tx.row(
        f"SELECT {_NAME}, episode_id FROM turns r WHERE namespace_id = ? AND id = ?", reader.namespace_id, turn_id
    )
    messages = reader.beliefs_by_id([row[1]]) if row and row[0] else []
    return (row[0], user_of(messages[0].metadata)) if row and messages else None
