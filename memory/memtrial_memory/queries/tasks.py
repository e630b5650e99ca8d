"""Tasks, paged and searched in the database."""

from memtrial_memory.beliefs.reading import Reader
from memtrial_memory.errors import NotFoundError
from memtrial_memory.log.texts import body_sql
from memtrial_memory.queries.pages import Page, Window, search_clause
from memtrial_memory.records import Belief, BeliefStatus, Kind


def find_tasks(reader: Reader, status: BeliefStatus | None, search: str, window: Window) -> Page[Belief]:
    """Open tasks come oldest first, as they are worked through. Any other list comes newest first."""
    found, words = search_clause(reader.tx, search, body_sql("r", "text_id"), body_sql("r", "source_text_id"))
    statuses = [status] if status else []
    clause = f"AND key_text_id IS NULL AND kind = 'task' {'AND status = ?' * len(statuses)} {found}"
    order = "valid_from, seq, id" if status == BeliefStatus.ACTIVE else "valid_from DESC, seq DESC, id"
    tasks = reader.beliefs(f"{clause} ORDER BY {order} LIMIT ? OFFSET ?", *statuses, *words, *window)
    own, user = reader.own("beliefs")
    count = f"SELECT COUNT(*) FROM beliefs r WHERE namespace_id = ? {own} {clause}"
    return Page(tasks, window, reader.tx.rows(count, reader.namespace_id, *user, *statuses, *words)[0][0])


def read_task(reader: Reader, id: str) -> Belief:
    found = reader.belief(id)
    if found.kind != Kind.TASK:
        raise NotFoundError(f"No task has the id {found.id[:12]}. It is the id of one of the {found.kind}s.")
    return found
