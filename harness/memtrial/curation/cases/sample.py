"""Drawing cases from a log."""

from collections.abc import Sequence
from pathlib import Path

from memtrial.curation.log import Log, content_columns, contents, require_column
from memtrial.curation.output import Written, require_output, write_rows
from memtrial.files.cells import fold
from memtrial.files.tables import Row
from memtrial_memory import InputError
from memtrial_memory.internal import content_hash


def sample_cases(
    log: Log,
    out: Path,
    size: int,
    *,
    seed: int = 0,
    columns: Sequence[str] = (),
    drop: Sequence[str] = (),
    unique_by: Sequence[str] = (),
    by: str | None = None,
    exclude: Sequence[Log] = (),
) -> Written:
    """The same log and seed give the same cases, and a larger `size` only adds to them.

    `by` takes from each of a column's values in turn, so that rare ones are not missed.
    """
    require_output(out)
    table = log.table
    dropped = {require_column(table, name) for name in drop} | {log.id_column, table.find("id")}
    asked = [require_column(table, name) for name in columns] or table.columns
    kept = [column for column in dict.fromkeys(asked) if column not in dropped]
    if not kept:
        raise InputError(f"No column of {table.name} is left for the agents to read.")
    compared = [require_column(table, name) for name in unique_by] or content_columns(table, kept)

    ids = {other.id_of(row) for other in exclude for row in other.table.rows}
    seen = {content for other in exclude for content in contents(other.table, compared)}
    distinct: list[tuple[str, Row]] = []
    for row, content in zip(table.rows, contents(table, compared), strict=True):
        if content and content not in seen and log.id_of(row) not in ids:
            seen.add(content)
            ids.add(log.id_of(row))
            distinct.append((content_hash(seed, content), row))
    if not distinct:
        raise InputError(f"{table.name} has no row that is not empty or excluded, so nothing was written.")

    shuffled = [row for _, row in sorted(distinct, key=lambda pair: pair[0])]
    if by:
        shuffled = _in_turn(shuffled, require_column(table, by))
    chosen = sorted(shuffled[:size], key=lambda row: row.number)
    short = [f"{table.name} has only {len(chosen):,} distinct cases to give."] if len(chosen) < size else []
    return write_rows(out, ["id", *kept], [row.cells | {"id": log.id_of(row)} for row in chosen], short)


def _in_turn(rows: Sequence[Row], column: str) -> list[Row]:
    taken: dict[str, int] = {}
    turns = {}
    for row in rows:
        group = fold(row.cells[column])
        taken[group] = turns[row.number] = taken.get(group, 0) + 1
    return sorted(rows, key=lambda row: turns[row.number])
