"""Ways in which a suite or a memory gives the answers away."""

from collections.abc import Iterator

from memtrial.grading.values import fold, show_value
from memtrial.lint.mentions import Finder, open_terms, terms
from memtrial.suite import Suite
from memtrial.wording import listed
from memtrial_memory import Version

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


def copied_values(suite: Suite, agent: str, control: Version, treatment: Version) -> Iterator[tuple[str, str]]:
    """Each case that grades itself, with the value: the treatment spells it out, and the control cannot know it."""
    key = suite.keys[agent]
    finder = Finder(term for case_id in key.rows for term in open_terms(key, case_id))
    prompt = suite.agents[agent].prompt if agent in suite.agents else None
    told = f"{prompt.before}\n{prompt.after}\n{prompt.tools}" if prompt else ""
    known = finder.in_text(told) | finder.in_text(control.text)
    new = finder.in_text(treatment.text) - known
    for case_id, row in key.rows.items():
        if new.isdisjoint(open_terms(key, case_id)):
            continue
        in_case = finder.in_text("\n".join(suite.cases.by_id[case_id].columns.values()))
        for field in (field for field in key.fields if field.can_be_copied):
            accepted = row.expected.get(field.name, ())
            unseen = {
                value: [term for term in terms(field, value) if term not in known and term not in in_case]
                for value in accepted
            }
            # If the control can give any one of the accepted values, the case is a fair one.
            given = [value for value in accepted if not new.isdisjoint(unseen[value])]
            if given and all(unseen.values()):
                yield case_id, show_value(given[0])
                break
