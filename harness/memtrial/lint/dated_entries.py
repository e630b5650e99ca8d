"""Entries whose date clause rules out the very cases that they are meant for."""

from collections.abc import Iterator, Mapping, Sequence
from datetime import date

from memtrial.files.cells import wording
from memtrial.lint.date_clauses import Clause, clauses_in
from memtrial.lint.mentions import Finder, Term, open_terms
from memtrial.suite import Suite
from memtrial.wording import listed
from memtrial_memory import Entry, Version
from memtrial_memory.internal import excerpt

_MOST_WARNINGS = 20


def date_warnings(suite: Suite, control: Version, treatment: Version) -> list[str]:
    days = suite.cases.dates
    years = {day.year for day in days.values()}
    year = min(years) if len(years) == 1 else None
    entries = treatment.entries
    clauses = {at: found for at, entry in enumerate(entries) if (found := clauses_in(_whole(entry), year))}
    if not clauses:
        return []
    old = {_whole(entry) for entry in control.entries}
    changed = [at for at, entry in enumerate(entries) if _whole(entry) not in old]

    def admits(at: int, day: date) -> bool:
        return at not in clauses or any(clause.admits(day) for clause in clauses[at])

    ruled_out: dict[int, dict[str, None]] = {}
    served: set[int] = set()
    for case_id, meant in _entries_meant_for(suite, entries, changed):
        served.update(meant)
        # Two entries may share the calendar between them, and then a case needs only one.
        if case_id in days and not any(admits(at, days[case_id]) for at in meant):
            for at in meant:
                ruled_out.setdefault(at, {})[case_id] = None
    distinct_days = set(days.values())
    for at in (clauses.keys() & changed) - served:
        if not any(admits(at, day) for day in distinct_days):
            ruled_out[at] = dict.fromkeys(days)
    return [_warning(entries[at], clauses[at], list(ruled_out[at]), days) for at in sorted(ruled_out)[:_MOST_WARNINGS]]


def _entries_meant_for(
    suite: Suite, entries: Sequence[Entry], changed: Sequence[int]
) -> Iterator[tuple[str, Sequence[int]]]:
    """For a case, the entries that name its expected value. For a `help` case, the changed ones most like it."""
    is_changed = set(changed)
    by_word: dict[str, list[int]] = {}
    for at in changed:
        for word in set(wording(entries[at].text).split()):
            by_word.setdefault(word, []).append(at)
    for key in suite.keys.values():
        finder = Finder(term for case_id in key.rows for term in open_terms(key, case_id))
        naming: dict[Term, list[int]] = {}
        for at, entry in enumerate(entries):
            for term in finder.in_text(entry.text):
                naming.setdefault(term, []).append(at)
        for case_id, row in key.rows.items():
            meant: Sequence[int] = [at for term in open_terms(key, case_id) for at in naming.get(term, ())]
            if row.role == "help" and changed:
                text = " ".join(suite.cases.wording_of(case_id))
                meant = [at for at in meant if at in is_changed] or _most_alike(text, by_word, changed)
            if meant:
                yield case_id, meant


def _most_alike(text: str, by_word: Mapping[str, list[int]], changed: Sequence[int]) -> Sequence[int]:
    scores: dict[int, float] = {}
    for word in sorted(set(text.split())):
        holders = by_word.get(word, [])
        for at in holders if len(holders) <= 50 else ():  # commoner words tell nothing, and would cost the most
            scores[at] = scores.get(at, 0) + 1 / len(holders)
    best = max(scores.values(), default=0)
    return [at for at, score in scores.items() if score >= 0.8 * best] or changed[:50]


def _whole(entry: Entry) -> str:
    return ". ".join((*entry.headings, entry.text))


def _warning(entry: Entry, clauses: Sequence[Clause], cases: list[str], days: Mapping[str, date]) -> str:
    dated = listed([f"{case_id} ({days[case_id]})" for case_id in cases])
    written = excerpt(" / ".join(clause.written for clause in clauses))
    return (
        f'The date clause "{written}" rules out cases that its entry is meant for: {dated}. An agent that obeys it '
        f'will not apply "{excerpt(entry.text)}" to them. Correct the clause, or the cases\' dates.'
    )
