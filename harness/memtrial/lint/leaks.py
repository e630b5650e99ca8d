"""Ways in which a suite gives its own answers away."""

from collections.abc import Iterator

from memtrial.grading.values import fold, show_value
from memtrial.suite import Suite
from memtrial.wording import listed

_SHORTEST_BODY = 6  # words; a shorter text, such as "Where is my order?", recurs by chance
_FEWEST_CASES = 5


def holdout_warnings(suite: Suite) -> Iterator[str]:
    """A held-out case with the words of a dev case, or with its main text and its answer."""
    for key in suite.keys.values():
        if all(row.split == "dev" for row in key.rows.values()):
            continue
        dev: dict[object, str] = {}
        pairs = []
        for case_id, row in sorted(key.rows.items(), key=lambda item: item[1].split != "dev"):
            texts = suite.cases.wording_of(case_id)
            body = max(texts, key=len, default="")
            marks: list[object] = [texts] if body else []
            marks += [(body, *row.expected.items())] if len(body.split()) >= _SHORTEST_BODY else []
            if row.split == "dev":
                dev |= {mark: case_id for mark in marks if mark not in dev}
            elif twin := next((dev[mark] for mark in marks if mark in dev), None):
                pairs.append(f"{case_id} (as {twin})")
        if pairs:
            yield (
                f"{key.table.name}: held-out cases duplicate dev cases, so they test nothing unseen: {listed(pairs)}. "
                "Remove them, or put each pair in one split."
            )


def answer_column_warnings(suite: Suite) -> Iterator[str]:
    """A column that agents see, and that nearly always holds the expected value."""
    for key in suite.keys.values():
        for field in key.fields:
            expected = {
                case_id: {fold(show_value(value)) for value in row.expected[field.name]}
                for case_id, row in key.rows.items()
                if any(row.expected.get(field.name, ()))
            }
            if len(expected) < _FEWEST_CASES or len(set().union(*expected.values())) < 2:
                continue
            for column in suite.cases.columns[1:]:
                cells = ((suite.cases.by_id[case_id].columns[column], values) for case_id, values in expected.items())
                same = sum(len(cell) < 200 and fold(cell) in values for cell, values in cells)
                if same >= 0.9 * len(expected):
                    yield (
                        f'{suite.cases.table.name}: agents see the column "{column}", which holds the expected '
                        f"{field.name} in {same:,} of {len(expected):,} cases. "
                        "Remove it, unless they have it in production."
                    )
