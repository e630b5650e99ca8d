"""What a person could accept of a trial, and whether accepted.csv can be written, before anything is."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path, PureWindowsPath
from typing import Literal

from memtrial.files.cells import fold
from memtrial.files.writing import require_writable
from memtrial.suite.file import read_settings
from memtrial.trials.acceptance import ACCEPTED_FILE, Acceptance, AcceptedFile, can_be_accepted, edit_digest
from memtrial.trials.record import TrialRecord
from memtrial.verdicts.words import Gate, Reason, Verdict
from memtrial.wording import listed, plural
from memtrial_memory import InputError
from memtrial_memory.internal import content_hash, excerpt, in_app

Kind = Literal["case", "group", "untested"]


@dataclass(frozen=True)
class Choice:
    """One thing to accept. As with `memtrial accept`, it covers every agent that it holds for."""

    kind: Kind
    name: str
    """A case's id, or a group's BY=VALUE. Empty for what is untested, which is accepted all at once."""
    found: list[str]
    """What the trial saw, in a sentence for each agent or reason."""
    fragile: bool
    accepted: Acceptance | None
    """The row of accepted.csv that already covers it."""
    covered: bool
    """Whether rows of accepted.csv cover it, itself or through its groups."""


@dataclass(frozen=True)
class Acceptable:
    choices: list[Choice]
    suite: Path | None
    """The suite file beside which accepted.csv is written. None if there is a `problem`."""
    problem: str
    """Why nothing can be accepted here."""
    remaining: list[str]
    """What accepting every choice would not settle."""
    seen: str
    """A digest of the rest."""


def acceptable(trial: TrialRecord, folder: Path) -> Acceptable:
    """Only a suite in `folder` will do. The path that the trial recorded may be another machine's, or anything."""
    suite = folder / PureWindowsPath(trial.head.invocation.suite_path).name  # either kind of slash
    try:
        rows, problem = _rows_in_force(trial, suite), ""
    except InputError as error:
        rows, problem = [], in_app(error)
    choices = list(_choices(trial, rows))
    remaining = list(_remaining(trial))
    shown = [(each.kind, each.name, each.found, bool(each.accepted)) for each in choices]
    seen = content_hash(trial.id, edit_digest(trial.plan), shown, remaining, problem)
    return Acceptable(choices, None if problem else suite, problem, remaining, seen)


def _rows_in_force(trial: TrialRecord, suite: Path) -> list[Acceptance]:
    if trial.plan.erased:
        raise InputError(f"Trial {trial.id} has lost a text to erasure. Run the trial again first.")
    if not suite.is_file():
        raise InputError(f"This server has no suite at {suite}, to write {ACCEPTED_FILE} beside.")
    encoding = trial.head.invocation.encoding
    if (name := read_settings(suite, encoding).name) != trial.plan.name:
        raise InputError(
            f'This trial is of the suite "{excerpt(trial.plan.name)}", but this server has "{excerpt(name)}".'
        )
    file = AcceptedFile(suite, encoding)
    for place in (file.path, suite.parent / ".draft"):  # it is written under another name first
        try:
            require_writable(place)
        except InputError as error:
            raise InputError(f"This server may not write {file.path}.") from error
    return file.in_force(trial.plan)


def _choices(trial: TrialRecord, rows: Sequence[Acceptance]) -> Iterator[Choice]:
    by_key = {row.key: row for row in rows}
    in_groups = {
        (group.agent, case)
        for group in trial.groups
        if (group.agent, "", "", fold(group.label)) in by_key
        for case in group.cases
    }
    findings: dict[tuple[Kind, str], dict[tuple[str, str, str, str], str]] = {}
    for group in trial.groups:
        if group.verdict is Verdict.HARMED:
            fall = f"from {group.control or 0:.0%} right to {group.treatment or 0:.0%}"
            said = f"{group.agent}: its {plural(len(group.cases), 'case')} fell {fall}."
            findings.setdefault(("group", group.label), {})[group.agent, "", "", fold(group.label)] = said
    for case in filter(can_be_accepted, trial.cases):
        before, after = (f"{arm.passed}/{arm.runs}" for arm in (case.control, case.treatment))
        said = f"{case.agent}: it fell from {before} runs right to {after}."
        findings.setdefault(("case", case.case), {})[case.agent, case.case, "", ""] = said
    for gap in trial.gaps if trial.plan.settings.whole_suite else ():
        findings.setdefault(("untested", ""), {})[gap.agent, "", gap.reason.value, ""] = gap.sentence
    harmed = {case.case for case in trial.cases if case.verdict is Verdict.HARMED}
    for (kind, name), found in findings.items():
        accepted = by_key[next(iter(found))] if found.keys() <= by_key.keys() else None
        covered = all(key in by_key or key[:2] in in_groups for key in found)
        yield Choice(kind, name, list(found.values()), kind == "case" and name not in harmed, accepted, covered)


def _remaining(trial: TrialRecord) -> Iterator[str]:
    if trial.alarms:
        yield (
            f"The whole suite is worse for {listed(trial.alarms)}, and that cannot be accepted. The next run tests it "
            "again, without the accepted cases."
        )
    if not trial.plan.settings.whole_suite:
        yield "This trial ran only a part of the suite. What it left untested cannot be accepted."
    if not trial.conclusion.finished:
        yield "This trial is unfinished, so it may yet find more."
    elif trial.gate is Gate.FAIL:
        yield "The next run tests the groups and the whole suite without the accepted cases, and may find more."
    elif trial.gate is Gate.UNDECIDED and any(case.reason in (Reason.NOISY, Reason.ERRORS) for case in trial.cases):
        yield "Some cases did not settle, and those cannot be accepted."
    yield from (f"It cannot be promoted: {obstacle}." for obstacle in trial.notes.get("obstacles", ()))
