"""Putting a person's reviewed answers back into the keys."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from memtrial.curation.keys.editing import edited
from memtrial.curation.keys.review import NO_VALUE, read_for_review, show_expected
from memtrial.files.cells import fold
from memtrial.files.ids import IdMatcher, loosely
from memtrial.files.tables import Row, Table, read_table
from memtrial.files.text import Decoder, read_bytes
from memtrial.files.writing import require_writable, write_atomic
from memtrial.grading.values import NotAValueError
from memtrial.suite import Suite
from memtrial.suite.cases import find_id_column, rows_by_id
from memtrial.suite.key_cells import KeyColumn, expected_of_all
from memtrial.suite.keys import expected_columns, key_columns
from memtrial.suite.problems import Problems
from memtrial.wording import listed, plural
from memtrial_memory import InputError
from memtrial_memory.internal import excerpt, not_one_of

_SHEET_COLUMNS = ("case", "field", "answer")
_NO_ROWS = Table("", (), [])
_YES, _NO = ("yes", "y", "x", "ok", "true", "1"), ("", "no", "n", "false", "0")


@dataclass(frozen=True)
class Approved:
    """What changed in one key."""

    name: str
    corrected: int
    """Cells."""
    approved: int
    unreviewed: int
    """The rows that are still a draft."""


@dataclass
class _Key:
    """One table of answers, which several agents may share, and the changes to it so far."""

    suite: Suite
    agent: str
    edits: dict[int, dict[str, str]] = field(default_factory=dict)
    checked: dict[str, dict[str, str]] = field(default_factory=dict)
    """For each case, the cells that a person has settled."""

    def __post_init__(self) -> None:
        settings, self.key = self.suite.settings, self.suite.keys[self.agent]
        self.table = self.key.table
        self.path = self.suite.path.parent / str(settings.agents[self.agent].answer_key)
        self.columns = key_columns(self.table, settings)
        self.rows = dict(rows_by_id(self.table, find_id_column(self.table, settings), Problems(), self.key.rows))
        self.ids = IdMatcher(self.key.rows)
        # A field with `expect` may have no column yet. An answer for one case adds it.
        self.readers = {
            each.name: KeyColumn(
                each, self.table if each.name in self.columns else _NO_ROWS, self.columns.get(each.name, "")
            )
            for each in self.key.fields
        }

    def cell(self, case: str, name: str) -> str:
        return self.rows[case].cells.get(self.columns.get(name, ""), "")

    def set(self, case: str, name: str, text: str) -> None:
        if text != self.cell(case, name):
            self.edits.setdefault(self.rows[case].number, {})[self.columns.get(name, name)] = text

    def approve(self, case: str) -> None:
        if not self.key.rows[case].reviewed:
            self.set(case, "reviewed", "yes")

    def holds(self, case: str, name: str, shown: str) -> bool:
        """Whether a sheet shows this cell, allowing for what a spreadsheet does to numbers and dates."""
        cell, reader = self.cell(case, name), self.readers[name]
        if shown == show_expected(self.suite.settings.fields[name], self.key.rows[case].expected.get(name, ())):
            return True
        with suppress(NotAValueError):
            if reader.accepted(shown) == reader.accepted(cell):
                return True
        return loosely(shown) == loosely(cell or NO_VALUE)


def approve(
    path: Path, sheet: Path | None, cases: Sequence[str], everything: bool, agent: str | None, decoder: Decoder
) -> tuple[list[Approved], list[str]]:
    """Also returns warnings. If anything is wrong, no key is changed."""
    suite = read_for_review(path, agent, decoder.encoding)
    by_table: dict[int, _Key] = {}
    keys = {
        name: by_table.setdefault(id(key.table), _Key(suite, name))
        for name, key in suite.keys.items()
        if agent in (None, name) and suite.settings.agents[name].answer_key
    }
    if not keys:
        raise _no_key(agent or next(iter(suite.keys)))
    problems = Problems()
    if sheet:
        _read_sheet(read_table(sheet, decoder, expect=_SHEET_COLUMNS), suite, keys, problems)
    for key in by_table.values():
        for case in cases:
            with problems.gathering():
                key.approve(_case(key, case, "--case"))
        problems.warnings += _approve_the_rest(key, everything)
    problems.raise_errors()

    expect = expected_columns(suite.settings)
    contents: dict[Path, bytes] = {}
    for key in (key for key in by_table.values() if key.edits):
        require_writable(file := key.path.resolve())
        contents[file] = edited(contents.get(file) or read_bytes(file), key.table, key.edits, decoder, expect)
    for file, content in contents.items():
        write_atomic(file, content)
    return list(map(_summary, by_table.values())), problems.warnings


def _no_key(agent: str) -> InputError:
    return InputError(f"{agent} has no answer_key to put answers in. Change `expect` in the suite, or give it a key.")


def _case(key: _Key, written: str, where: str) -> str:
    if not (case := key.ids.find(written)):
        raise InputError(f'{where}: {key.table.name} has no case "{excerpt(written)}".')
    return case


def _read_sheet(sheet: Table, suite: Suite, keys: dict[str, _Key], problems: Problems) -> None:
    if absent := [name for name in _SHEET_COLUMNS if not sheet.find(name)]:
        raise InputError(
            f"{sheet.name} has no column {listed(absent)}. Fill in a sheet from `memtrial key review --csv`, "
            "and keep its header."
        )
    for row in sheet.rows:
        with problems.gathering():
            _read_row(sheet, row, suite, keys)
    if not problems.errors and not any(key.checked for key in keys.values()):
        raise InputError(
            f"No row of {sheet.name} is filled in. Write yes under `reviewed` where the key is right, "
            "or the right value under `answer`."
        )


def _read_row(sheet: Table, row: Row, suite: Suite, keys: dict[str, _Key]) -> None:
    def get(name: str) -> str:
        return row.cells.get(sheet.find(name) or "", "")

    def where(name: str) -> str:
        return sheet.where(row, sheet.find(name))

    if (mark := fold(get("reviewed"))) not in (*_YES, *_NO):
        raise InputError(f"{where('reviewed')}: {not_one_of(get('reviewed'), ('yes', 'no'))}")
    if mark not in _YES and not get("answer"):
        return
    if mark and mark in _NO:
        raise InputError(f"{where('reviewed')}: it says no, beside an answer. Write yes, or clear the answer.")
    if (agent := get("agent")) and agent not in suite.keys:
        raise InputError(f"{where('agent')}: {not_one_of(agent, suite.keys)}")
    if agent and get("answer") and not suite.settings.agents[agent].answer_key:
        raise _no_key(agent)
    if not agent and len(set(map(id, keys.values()))) > 1:
        raise InputError(f"{sheet.name} does not say whose key it is for. Choose with --agent: {', '.join(keys)}.")
    if not (key := keys.get(agent or next(iter(keys)))):
        return
    case, name = _case(key, get("case"), where("case")), get("field")
    if name not in key.readers:
        raise InputError(f"{where('field')}: {not_one_of(name, key.readers)}")
    answer = {"": key.cell(case, name), NO_VALUE: ""}.get(get("answer"), get("answer"))
    is_applied = get("answer") and answer == key.cell(case, name)
    if sheet.find("expected") and not is_applied and not key.holds(case, name, get("expected")):
        raise InputError(
            f'{where("expected")}: {key.table.name} has "{excerpt(key.cell(case, name), 60)}" here. '
            "Put a new value under `answer`. If the key has changed since, write the sheet again."
        )
    try:
        if answer or not expected_of_all(suite.settings.fields[name]):
            key.readers[name].accepted(answer)
    except NotAValueError as error:
        raise InputError(f"{where('answer')}: {error}") from None
    if key.checked.setdefault(case, {}).setdefault(name, answer) != answer:
        raise InputError(f"{where('answer')}: an earlier row gives another answer for this case and field. Keep one.")
    key.set(case, name, answer)
    if (role := fold(get("role"))) not in ("", "guard", "help"):
        raise InputError(f"{where('role')}: {not_one_of(get('role'), ('guard', 'help'))}")
    if role and role != key.key.rows[case].role and "role" not in suite.settings.fields:
        key.set(case, "role", role)
    if get("note") and get("note") != key.key.rows[case].note and "note" not in suite.settings.fields:
        key.set(case, "note", get("note"))


def _approve_the_rest(key: _Key, everything: bool) -> Iterator[str]:
    """Approves the drafts whose every field was checked, or all that are stable. Yields a warning about the others."""
    unstable, partly = [], []
    for case, row in key.key.rows.items():
        if row.reviewed or key.columns["reviewed"] in key.edits.get(key.rows[case].number, {}):
            continue
        is_checked = case in key.checked and key.checked[case].keys() >= row.expected.keys() & key.columns.keys()
        if is_checked or (everything and fold(key.cell(case, "unstable")) not in _YES):
            key.approve(case)
        elif everything:
            unstable.append(case)
        elif case in key.checked:
            partly.append(case)
    if unstable:
        yield (
            f"{key.table.name}: {plural(len(unstable), 'unstable row')} stayed a draft: {listed(unstable)}. "
            "`memtrial key review --draft` says why, and --case approves one."
        )
    if partly:
        yield f"{key.table.name}: only some fields were reviewed in {listed(partly)}, which stayed a draft."


def _summary(key: _Key) -> Approved:
    columns = [column for cells in key.edits.values() for column in cells]
    approved = columns.count(key.columns.get("reviewed", "")) if "reviewed" not in key.readers else 0
    drafts = sum(not row.reviewed for row in key.key.rows.values())
    return Approved(key.table.name, len(columns) - approved, approved, drafts - approved)
