"""Pages of what surrounds one record: its evidence, its log, its key's generations and what was built on it."""

from dataclasses import dataclass

from memtrial_memory.beliefs.reading import Reader
from memtrial_memory.beliefs.spans import spans_by_id
from memtrial_memory.clock import FOREVER
from memtrial_memory.log.texts import body_sql
from memtrial_memory.log.users import user_column
from memtrial_memory.queries.explain import Event, events_of
from memtrial_memory.queries.pages import Page, Window, search_clause
from memtrial_memory.records import Action, Belief, Decision, Evidence

_GENERATIONS_EACH_WAY = 5


@dataclass(frozen=True)
class Lineage:
    beliefs: list[Belief]
    """Oldest first."""
    last: int
    """The key's latest generation."""
    earlier: int | None
    later: int | None
    """The generations around which the pages before and after this one lie."""


def evidence(reader: Reader, belief: Belief, search: str, window: Window) -> Page[Evidence]:
    """Newest first."""
    found, words = search_clause(reader.tx, search, body_sql("r", "text_id"), body_sql("r", "source_text_id"))
    rows = f"FROM evidence r WHERE belief_id = ? {found}"
    ((total,),) = reader.tx.rows(f"SELECT COUNT(*) {rows}", belief.id, *words)
    sql = f"SELECT id {rows} ORDER BY seq DESC, stance, id DESC LIMIT ? OFFSET ?"
    return Page(reader.evidence_by_id([id for (id,) in reader.tx.rows(sql, belief.id, *words, *window)]), window, total)


def events(reader: Reader, id: str, window: Window) -> Page[Event]:
    """Newest first."""
    ((total,),) = reader.tx.rows("SELECT COUNT(*) FROM events WHERE row_id = ?", id)
    return Page(events_of(reader, id, *window), window, total)


def lineage(reader: Reader, belief: Belief, around: int) -> Lineage:
    """A few generations on each side of one. An upgraded store has gaps, where other users' generations were."""
    (span,) = spans_by_id(reader.tx, reader.namespace_id, [belief.id])
    chain = f"SELECT generation, id FROM beliefs WHERE key_text_id = ? AND {user_column(reader.tx)} = ? AND generation"

    def beyond(generation: int, sign: str, limit: int) -> list[tuple[int, str]]:
        sql = f"{chain} {sign} ? ORDER BY generation {'DESC' if sign == '<' else 'ASC'} LIMIT ?"
        return reader.tx.rows(sql, *span.rivalry[:2], generation, limit)

    reach = _GENERATIONS_EACH_WAY
    before, after = beyond(around, "<", 2 * reach + 1), beyond(around, ">=", 2 * reach + 2)
    shown = [id for _, id in (*reversed(before[:reach]), *after[: reach + 1])]
    return Lineage(
        reader.beliefs_by_id(shown),
        last=beyond(FOREVER, "<", 1)[0][0],
        earlier=before[-1][0] if before[reach:] else None,
        later=after[-1][0] if after[reach + 1 :] else None,
    )


def dependents(reader: Reader, subject: Belief | Decision, window: Window) -> Page[Belief | Decision | Action]:
    """What was built directly on it, whether or not that still stands, newest first."""
    if isinstance(subject, Belief):
        sql = "SELECT child_id FROM links WHERE relation = 'because' AND parent_id = ? ORDER BY seq DESC, child_id"
    else:
        sql = "SELECT id FROM actions WHERE decision_id = ? ORDER BY seq DESC, id"
    ids = [id for (id,) in reader.tx.rows(sql, subject.id)]
    if reader.user:
        visible = reader.visible(ids)
        ids = [id for id in ids if id in visible]
    return Page([reader.get(id) for id in window.of(ids)], window, len(ids))
