"""Cases that grade themselves: the treatment memory spells out an answer that the control has no way to know."""

from collections.abc import Iterator

from memtrial.grading.values import show_value
from memtrial.lint.mentions import Finder, is_open, open_terms, terms
from memtrial.suite import Suite
from memtrial_memory import Version


def copied_values(suite: Suite, agent: str, control: Version, treatment: Version) -> Iterator[tuple[str, str]]:
    """Each such case, with the value."""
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
        for field in filter(is_open, key.fields):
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
