"""What an answer key leaves out with `*`."""

from collections.abc import Iterator

from memtrial.suite import Suite
from memtrial.suite.keys import AnswerKey
from memtrial.wording import listed, plural


def graded_fields(key: AnswerKey) -> list[str]:
    return [field.name for field in key.fields if any(field.name in row.expected for row in key.rows.values())]


def ungraded_field_warnings(suite: Suite) -> Iterator[str]:
    for agent, key in suite.keys.items():
        graded = graded_fields(key)
        for name in (field.name for field in key.fields if field.name not in graded and key.rows):
            yield (
                f'{agent}: the field "{name}" is never graded, since {key.table.name} has * for it in every row. '
                "Any reply passes there. Give it a value in some rows."
            )


def skipped_cases(suite: Suite, agent: str) -> str:
    """Empty if there are none. Skipping can be meant, so `lint --strict` allows it."""
    rows = suite.keys[agent].rows
    if not (skipped := [case for case, row in rows.items() if not row.expected]):
        return ""
    is_by_turn = any(isinstance(field.turn, int) for field in suite.keys[agent].fields)
    too_short = ", or they are too short for a field's turn" * is_by_turn
    return (
        f"{agent}: {plural(len(skipped), 'case was', 'cases were')} not run, of {len(rows):,}, since the key has * in "
        f"every field{too_short}: {listed(skipped)}."
    )
