"""accepted.csv: the harm that is intended, and the changes that may ship untested.

It lies beside the suite, so that it is reviewed with the edit. It is no part of a trial's id.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from pathlib import Path

from memtrial.files.cells import fold
from memtrial.files.tables import Row, Table, read_table
from memtrial.files.text import Decoder
from memtrial.files.writing import write_csv
from memtrial.trials.case_result import CaseResult
from memtrial.trials.groups import GroupResult
from memtrial.trials.plan import Plan
from memtrial.trials.record import TrialRecord
from memtrial.trials.untested import UntestedReason
from memtrial.verdicts.words import Reason, Verdict
from memtrial.wording import listed
from memtrial_memory import Entry, InputError
from memtrial_memory.internal import advised, content_hash, current_user, excerpt, has_derived_key, not_one_of

ACCEPTED_FILE = "accepted.csv"
_COLUMNS = ("edit", "suite", "agent", "case", "group", "untested", "changes", "reason", "by", "date")
_REASONS = {fold(reason): reason.value for reason in UntestedReason}
_MOST_NAMED = 10


@dataclass(frozen=True)
class Acceptance:
    """A row of accepted.csv. It has one of `case`, `untested` and `group`."""

    edit: str
    """A digest of the edit's changes. The row lapses when they change."""
    suite: str
    """The suite file's name, since a folder may hold several."""
    agent: str
    case: str
    """The case whose harm is intended."""
    untested: str
    """The reason for which changes went untested, and may ship all the same."""
    reason: str
    by: str
    group: str = ""
    """As BY=VALUE, the group whose harm is intended. That covers each of its cases."""

    @property
    def key(self) -> tuple[str, str, str, str]:
        return self.agent, self.case, self.untested, fold(self.group)

    @property
    def subject(self) -> str:
        if self.group:
            return f"the harm to {self.agent} on the group {self.group}"
        if self.case:
            return f"the harm to {self.agent} on {self.case}"
        return f"the untested changes ({' '.join(filter(None, (self.agent, self.untested)))})"


class AcceptedFile:
    def __init__(self, suite: Path, encoding: str | None = None) -> None:
        self.path, self._suite = suite.with_name(ACCEPTED_FILE), suite.name
        self._table = Table(ACCEPTED_FILE, _COLUMNS, [])
        if self.path.exists() and self.path.stat().st_size:
            self._table = read_table(self.path, Decoder(encoding), expect=_COLUMNS)
        for needed in ("edit", "reason"):
            if not self._table.find(needed):
                problem = f'{self._table.name} has no column "{needed}".'
                rest = f"writes this file, with the columns {', '.join(_COLUMNS)}. "
                rest += "If it is another file of yours, rename it."
                raise InputError(advised(problem, command_line=f"`memtrial accept` {rest}", app=f"Accepting {rest}"))
        rows = map(self._read, self._table.rows)
        self.rows = [row for row in rows if row.suite.casefold() in ("", self._suite.casefold())]

    def in_force(self, plan: Plan) -> list[Acceptance]:
        edit = self.rows and edit_digest(plan)
        return [row for row in self.rows if row.edit == edit]

    def applied_to(self, plan: Plan) -> Plan:
        if not (rows := self.in_force(plan)):
            return plan
        cases = frozenset((row.agent, row.case) for row in rows if row.case)
        gaps = frozenset((row.untested, row.agent) for row in rows if row.untested)
        named = {(row.agent, fold(row.group)) for row in rows if row.group}
        groups = frozenset(
            (subject.agent, name)
            for subject in (plan.subjects if named else ())
            for name in subject.groups
            if (subject.agent, fold(name.label)) in named
        )
        return replace(plan, accepted_cases=cases, accepted_gaps=gaps, accepted_groups=groups)

    def remarks(self, trial: TrialRecord) -> Iterator[str]:
        """Who accepted what and why, and which rows did not count although they were meant to."""
        in_force = set(self.in_force(trial.plan))
        at_stake = {(case.agent, case.case, "", "") for case in trial.cases if case.verdict is Verdict.HARMED}
        at_stake |= {(gap.agent, "", gap.reason.value, "") for gap in trial.gaps}
        at_stake |= {(group.agent, "", "", fold(group.label)) for group in trial.groups if _is_harmed(group)}
        covered = {row.key for row in in_force}
        said: dict[str, list[str]] = {}
        settings, known = trial.plan.settings, {(case.agent, case.case) for case in trial.cases}
        known |= {(group.agent, fold(group.label)) for group in trial.groups}
        for row in self.rows:
            named = row.case or fold(row.group)
            is_known = (row.agent, named) in known if named else row.agent in ("", *trial.plan.agents)
            if row in in_force and not is_known and settings.whole_suite:
                lead = (
                    f"Ignored in {ACCEPTED_FILE}, as the suite has no such agent or {'group' if row.group else 'case'}"
                )
                said.setdefault(lead, []).append(row.subject)
            if row.key not in at_stake:
                continue
            if row in in_force:
                said.setdefault(f"Accepted by {row.by or 'someone'} ({excerpt(row.reason, 200)})", []).append(
                    row.subject
                )
            elif row.key not in covered:
                said.setdefault(f"Lapsed in {ACCEPTED_FILE}, as it was for other changes", []).append(row.subject)
        return (f"{lead}: {listed(list(dict.fromkeys(subjects)))}." for lead, subjects in said.items())

    def add(self, rows: Sequence[Acceptance], changes: str) -> None:
        """The rows and columns that are there stay, lapsed or not."""
        table, known = self._table, {(row.edit, row.key) for row in self.rows}
        names = {name: table.find(name) or name for name in _COLUMNS}
        shared = {"changes": changes, "date": f"{datetime.now(UTC):%Y-%m-%d}"}
        new = [
            {names[name]: text for name, text in (vars(row) | shared).items()}
            for row in rows
            if (row.edit, row.key) not in known
        ]
        if new:
            columns = list(dict.fromkeys((*table.columns, *names.values())))
            write_csv(self.path, columns, [*(row.cells for row in table.rows), *new])

    def _read(self, row: Row) -> Acceptance:
        table = self._table
        cells = {name: row.cells[column] if (column := table.find(name)) else "" for name in _COLUMNS}

        def refuse(column: str, problem: str) -> InputError:
            where = f"{table.where(row, column)}: {problem} Or delete the row, and"
            return InputError(advised(where, command_line="run `memtrial accept`.", app="accept it again."))

        if sum(bool(cells[name]) for name in ("case", "group", "untested")) != 1:
            raise refuse("case", "a row accepts a case, a group or what is untested. Fill in one of the three.")
        if cells["group"] and "=" not in cells["group"]:
            raise refuse("group", "write a group as BY=VALUE, such as queue=refund.")
        if cells["untested"] and fold(cells["untested"]) not in _REASONS:
            raise refuse("untested", not_one_of(cells["untested"], list(_REASONS.values())))
        for needed in ("edit", "reason", *([] if cells["untested"] else ["agent"])):
            if not cells[needed]:
                raise refuse(needed, "this is empty. Fill it in.")
        untested = _REASONS.get(fold(cells["untested"]), "")
        suite, agent, case, reason, by = (cells[name] for name in ("suite", "agent", "case", "reason", "by"))
        return Acceptance(cells["edit"].lower(), suite, agent, case, untested, reason, by, _label(cells["group"]))


def accept(
    trial: TrialRecord,
    suite: Path,
    cases: Sequence[str],
    groups: Sequence[str],
    untested: bool,
    reason: str,
    actor: str | None,
) -> list[Acceptance]:
    """Only what the trial has shown can be accepted."""
    if not (cases or groups or untested):
        flags = "--case ID or --group BY=VALUE for a harm that is intended, or --untested."
        raise InputError(advised("Say what to accept:", command_line=flags, app="a case, a group or what is untested."))
    require_reason("Accepting", reason)
    if actor is not None and not actor.strip():
        raise InputError("A name is needed. Give one with --by, or leave that out to use your login.")
    if trial.plan.erased:
        raise InputError(f"Trial {trial.id} has lost a text to erasure. Run the trial again first.")
    subjects = [(agent, case, "") for agent, case in _harmed(trial, cases)]
    subjects += [(agent, "", why) for why, agent in _untested(trial)] if untested else []
    edit, by = edit_digest(trial.plan), (actor or current_user()).strip()
    rows = [Acceptance(edit, suite.name, *subject, reason.strip(), by) for subject in subjects]
    rows += (
        Acceptance(edit, suite.name, group.agent, "", "", reason.strip(), by, group.label)
        for group in _harmed_groups(trial, groups)
    )
    AcceptedFile(suite, trial.head.invocation.encoding).add(rows, _in_words(trial.plan))
    return rows


def require_reason(what: str, reason: str) -> None:
    if not reason.strip():
        flag, field = "Give one with --reason.", "Write one in the Reason field."
        raise InputError(advised(f"{what} needs a reason.", command_line=flag, app=field))


def can_be_accepted(case: CaseResult) -> bool:
    return case.verdict is Verdict.HARMED or case.reason is Reason.FRAGILE  # --strict stops on the second


def has_open_findings(trial: TrialRecord) -> bool:
    """Whether it found anything that could be accepted, and was not."""
    cases = (can_be_accepted(case) and not case.accepted for case in trial.cases)
    groups = (_is_harmed(group) and not group.accepted for group in trial.groups)
    return not trial.plan.erased and (any(cases) or any(groups) or not all(map(trial.is_accepted, trial.gaps)))


def edit_digest(plan: Plan) -> str:
    """Of the changes and not of the versions, so that it outlasts a rebase. No spreadsheet takes it for a number."""
    changes = sorted(content_hash(_content(change.before), _content(change.after)) for change in plan.changes)
    layout = [] if changes or plan.control.id == plan.treatment.id else [plan.control.id, plan.treatment.id]
    return f"edit-{content_hash(changes, layout, plan.delivery_changes, plan.ignored)[:16]}"


def _content(entry: Entry | None) -> object:
    if entry is None:
        return None
    key = "" if has_derived_key(entry) else entry.key
    return key, entry.text, entry.source, entry.headings, sorted(entry.metadata.items())


def _in_words(plan: Plan) -> str:
    named = [f"{change.kind}: {excerpt(change.entry.text, 200)}" for change in plan.changes[:_MOST_NAMED]]
    more = [f"and {len(plan.changes) - _MOST_NAMED:,} more"] if plan.changes[_MOST_NAMED:] else []
    return " / ".join([*named, *more, *plan.delivery_changes, *plan.ignored[:_MOST_NAMED]]) or "order or layout"


def _harmed(trial: TrialRecord, given: Sequence[str]) -> Iterator[tuple[str, str]]:
    agents: dict[str, list[str]] = {case.case: [] for case in trial.cases}
    for case in filter(can_be_accepted, trial.cases):
        agents[case.case].append(case.agent)
    ids = (part.strip() for value in given for part in ([value] if value in agents else value.split(",")))
    for case_id in dict.fromkeys(ids):
        if case_id not in agents:
            raise InputError(_about("case", not_one_of(case_id, agents)))
        if not agents[case_id]:
            harmed = [each for each, own in agents.items() if own]
            others = f"It harmed {listed(harmed)}." if harmed else "It confirmed harm to no single case."
            problem = f"Trial {trial.id} did not find {case_id} harmed, so there is nothing to accept. {others}"
            flag = "To accept a harmed group, use --group." * any(map(_is_harmed, trial.groups))
            raise InputError(advised(problem, command_line=flag, app=""))
        yield from ((agent, case_id) for agent in agents[case_id])


def _about(what: str, problem: str) -> str:
    return advised("", command_line=f"--{what}: {problem}", app=f"{what.capitalize()}: {problem}")


def _label(written: str) -> str:
    return "=".join(part.strip() for part in written.split("=", 1))


def _is_harmed(group: GroupResult) -> bool:
    return group.verdict is Verdict.HARMED


def _harmed_groups(trial: TrialRecord, given: Sequence[str]) -> Iterator[GroupResult]:
    harmed = list(filter(_is_harmed, trial.groups))
    others = (
        f"It harmed {listed(list(dict.fromkeys(each.label for each in harmed)))}." if harmed else "It harmed no group."
    )
    for label in dict.fromkeys(map(_label, given)):
        if not (found := [group for group in harmed if fold(group.label) == fold(label)]):
            raise InputError(_about("group", f'trial {trial.id} did not find "{excerpt(label)}" harmed. {others}'))
        yield from found


def _untested(trial: TrialRecord) -> list[tuple[str, str]]:
    if not trial.gaps:
        raise InputError(
            advised(
                f"Trial {trial.id} left no change untested, so",
                command_line="--untested has nothing to accept.",
                app="there is none to accept.",
            )
        )
    if not trial.plan.settings.whole_suite:
        raise InputError(f"Trial {trial.id} ran only a part of the suite. Run all of it, to see what stays untested.")
    return [gap.key for gap in trial.gaps]
