"""Which part of the suite's history each case sees, and whether its evidence is there."""

from collections import defaultdict
from collections.abc import Iterator

from memtrial.files.text import Decoder
from memtrial.suite import Suite
from memtrial.suite.cases import Case
from memtrial.suite.chat_exports import moment
from memtrial.suite.config import Delivery
from memtrial.suite.history import History, Scope, user_name
from memtrial.wording import listed
from memtrial_memory import InputError
from memtrial_memory.internal import excerpt

_MISSING = "that its user's history lacks"
_LATER = "from after the case's date, which it never sees"
_SHARED = "that several of its user's messages have"


class CaseHistories:
    """Raises InputError if the suite cannot test a memory system."""

    def __init__(self, suite: Suite) -> None:
        if not suite.settings.history:
            raise InputError(
                'A memory system is built from conversations. Name them in the suite: history = "history.jsonl".'
            )
        self.warnings: list[str] = []
        self._cases, cases = suite.cases, suite.cases.by_id.values()
        scopes = {case.id: {scope_of(agent.delivery, case) for agent in suite.agents.values()} for case in cases}
        decoder = Decoder(suite.settings.encoding, self.warnings.append)
        path, wanted = suite.path.parent / suite.settings.history, set[Scope]().union(*scopes.values())
        self.history = history = History(path, decoder, wanted)
        if suite.cases.date_column and not history.has_times:
            raise InputError(f'{history.name}: with date_column, each conversation needs a "time". Add them.')
        without = {id for id, own in scopes.items() if not all(map(history.count, own))}
        if wanted and not any(map(history.count, wanted)):
            raise InputError(
                f"{history.name} has no conversation for any case. Check that scope in [memory] names the "
                "column of the cases that holds their user, spelt as the history does."
            )
        if without:
            self.warnings.append(f"{history.name} has no conversation for the users of {listed(sorted(without))}.")
        blind = (case for case in cases if not all(self.seen(scope, case) for scope in scopes[case.id]))
        if early := [case.id for case in blind if case.id not in without]:
            self.warnings.append(f"These cases come before their users' first conversations: {listed(early)}.")
        self.warnings += self._evidence_warnings(suite)

    def seen(self, scope: Scope, case: Case) -> int:
        """How many of its user's conversations come before the case."""
        if not (column := self._cases.date_column) or not (cell := case.columns[column]):
            return self.history.count(scope)
        try:
            return self.history.count(scope, moment(cell, self._cases.dates.get(case.id)).timestamp())
        except ValueError as error:
            raise InputError(f"{self._cases.table.name}, case {excerpt(case.id)}, column {column}: {error}") from None

    def _evidence_warnings(self, suite: Suite) -> Iterator[str]:
        wanted: defaultdict[Scope, set[tuple[str, str]]] = defaultdict(set)
        for agent, key in suite.keys.items():
            for case_id, row in key.rows.items():
                scope = scope_of(suite.agents[agent].delivery, self._cases.by_id[case_id])
                wanted[scope].update((case_id, id) for id in row.evidence)
        doubts: dict[str, list[str]] = {_MISSING: [], _LATER: [], _SHARED: []}
        for scope, pairs in wanted.items():
            found = self._conversations_with(scope, {id for _, id in pairs})
            for case_id, id in sorted(pairs):
                is_later = found[id] and found[id][0] >= self.seen(scope, self._cases.by_id[case_id])
                if doubt := _LATER if is_later else _SHARED if found[id][1:] else "" if found[id] else _MISSING:
                    doubts[doubt].append(f"{excerpt(id, 40)} (case {excerpt(case_id, 40)})")
        yield from (f"A case's evidence names an id {why}: {listed(ids)}." for why, ids in doubts.items() if ids)

    def _conversations_with(self, scope: Scope, ids: set[str]) -> dict[str, list[int]]:
        found: dict[str, list[int]] = {id: [] for id in ids}
        for index in range(self.history.count(scope) if ids else 0):
            for id, *_ in self.history.session(scope, index)[1]:
                found.get(id, []).append(index)
        return found


def scope_of(delivery: Delivery, case: Case) -> Scope:
    return tuple((name, user_name(case.columns[column])) for name, column in sorted(delivery.scope.items()))
