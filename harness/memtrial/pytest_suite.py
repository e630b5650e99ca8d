"""A suite as pytest tests: one for each agent and case, and one for the gate. They all read one trial."""

import os
import sqlite3
from collections.abc import Callable, Iterator
from contextlib import closing
from functools import cached_property
from pathlib import Path
from typing import Any

import pytest

from memtrial import api
from memtrial.cli.output import loggable
from memtrial.cli.supervisor import guard_exits
from memtrial.options import RunOptions
from memtrial.reports.coverage import reach_lines
from memtrial.reports.fragile import fragile_lines
from memtrial.reports.outcomes import ReportOutcome, case_notes, case_outcome, group_outcomes
from memtrial.reports.warnings import alerts
from memtrial.results import Trial
from memtrial.suite import load_suite
from memtrial.verdicts.words import ARMS, Gate
from memtrial_memory import InputError, MemtrialError
from memtrial_memory.internal import content_hash

COLLECTED = pytest.StashKey[bool]()
_WAIT_SECONDS = 24 * 3600
_MOST_LINES = 20


class SuiteFile(pytest.File):
    def collect(self) -> Iterator[pytest.Item]:
        self.config.stash[COLLECTED] = True
        try:
            self._control, self._treatment = (_memory(self.config, arm) for arm in ARMS)
            self._options = _options(self.config)
            self._where = {name: self._options.pop(name, None) for name in ("db", "namespace")}
            suite = load_suite(self.path, RunOptions.of(self._options).encoding)
        except InputError as error:
            raise self.CollectError(loggable(str(error))) from None
        for agent, key in suite.keys.items():
            for case in suite.cases.by_id:
                if case in key.rows and key.rows[case].expected:
                    name = " ".join(loggable(f"{agent}[{case}]").split())
                    yield CaseTest.from_parent(self, name=name, agent=agent, case=case)
        yield GateTest.from_parent(self, name="gate")

    @property
    def trial(self) -> Trial:
        if isinstance(self._result, Trial):
            return self._result
        if isinstance(self._result, MemtrialError):
            pytest.fail(loggable(str(self._result)), pytrace=False)
        raise self._result.with_traceback(None) from None

    @cached_property
    def outcomes(self) -> dict[tuple[str, str], ReportOutcome]:
        notes = case_notes(self.trial)
        cases = {(case.agent, case.case): case for case in self.trial.cases}
        return {name: case_outcome(self.trial, case, notes.get(name, "")) for name, case in cases.items()}

    @cached_property
    def _result(self) -> Trial | Exception:
        """A failure is kept too, or every test would start the trial again."""
        try:
            if not hasattr(self.config, "workerinput"):
                return self._run()
            shared = Path(self.config.option.basetemp).parent / f"memtrial-{content_hash(self.nodeid)}.db"
            return api.load(_once(shared, lambda: self._run().id), suite=self.path, **self._where)
        except Exception as error:
            return error

    def _run(self) -> Trial:
        chosen = [item for item in self.session.items if item.parent is self]
        cases = [item for item in chosen if isinstance(item, CaseTest)]
        # Without the gate among them, only the chosen tests are worth calls.
        part = {"agents": [test.agent for test in cases], "cases": [test.case for test in cases]}
        options: dict[str, Any] = (part if len(cases) == len(chosen) else {}) | self._options
        capture = self.config.pluginmanager.getplugin("capturemanager")
        with guard_exits(before=lambda: capture and capture.suspend_global_capture()):
            return api.run(self.path, self._control, self._treatment, **self._where, **options)


class _Test(pytest.Item):
    """An outcome that is unknown is an error in set-up, so that a failure always means harm."""

    def outcome(self, suite: SuiteFile) -> ReportOutcome:
        raise NotImplementedError

    def setup(self) -> None:
        assert isinstance(self.parent, SuiteFile)
        self._outcome = self.outcome(self.parent)
        self.user_properties.append(("trial", self.parent.trial.id))
        if self._outcome.status == "error":
            pytest.fail(loggable(self._outcome.message), pytrace=False)

    def runtest(self) -> None:
        message = loggable(self._outcome.in_full)
        if self._outcome.status == "failure":
            pytest.fail(message, pytrace=False)
        if self._outcome.status == "skipped":
            raise pytest.skip.Exception(message, _use_item_location=True)
        self.add_report_section("call", "verdict", message)

    def reportinfo(self) -> tuple[Path, int, str]:
        return self.path, 0, self.name


class CaseTest(_Test):
    def __init__(self, *, agent: str, case: str, **node: Any) -> None:
        super().__init__(**node)
        self.agent, self.case = agent, case

    def outcome(self, suite: SuiteFile) -> ReportOutcome:
        left_out = ReportOutcome("skipped", "The trial's options leave this case out.")
        return suite.outcomes.get((self.agent, self.case), left_out)


class GateTest(_Test):
    def outcome(self, suite: SuiteFile) -> ReportOutcome:
        trial = suite.trial
        for alert in (*alerts(trial), *(f"Fragile: {line}" for line in fragile_lines(trial)[:_MOST_LINES])):
            self.warn(pytest.PytestWarning(loggable(alert)))
        harms = [group.outcome.message for group in group_outcomes(trial) if group.outcome.status == "failure"]
        lines = [trial.headline, *harms[:_MOST_LINES], *trial.warnings]
        lines += reach_lines(trial)
        message = "\n".join([*lines, f"`memtrial report {trial.id}` draws the report."])
        if trial.gate is Gate.UNDECIDED:
            return ReportOutcome("error", message)
        return ReportOutcome("passed" if trial.gate is Gate.PASS else "failure", message)


def _memory(config: pytest.Config, arm: str) -> str:
    if given := config.getoption(f"memtrial_{arm}"):
        return str(given)
    if not (written := str(config.getini(f"memtrial_{arm}"))):
        raise InputError(f"A trial needs two memories. Give --memtrial-{arm}=MEMORY, or set memtrial_{arm}.")
    # As with pytest's own settings, a path starts from the file that it is written in.
    folder = config.inipath.parent if config.inipath else config.rootpath
    if written.startswith("git:") and written.count(":") > 1:
        _, revision, path = written.split(":", 2)
        return f"git:{revision}:{os.path.relpath(folder / path)}"
    return os.path.relpath(folder / written) if written != "none" and (folder / written).exists() else written


def _options(config: pytest.Config) -> dict[str, Any]:
    return _parse_options(config.getini("memtrial_options")) | _parse_options(config.getoption("memtrial_option"))


def _parse_options(settings: list[str]) -> dict[str, Any]:
    options: dict[str, Any] = {}
    for setting in settings:
        name, equals, written = setting.partition("=")
        name, value = name.strip().replace("-", "_"), written.strip() if equals else True
        if options.setdefault(name, value) != value:
            raise InputError(f"The option {name} was given two values. Give it once.")
    return options


def _once(shared: Path, run: Callable[[], str]) -> str:
    """Of pytest-xdist's workers, the first runs the trial and the rest wait for its id. SQLite is the portable lock."""
    with closing(sqlite3.connect(shared, timeout=_WAIT_SECONDS, isolation_level=None)) as lock:
        lock.execute("BEGIN EXCLUSIVE")
        lock.execute("CREATE TABLE IF NOT EXISTS trial (id TEXT)")
        (trial_id,) = lock.execute("SELECT id FROM trial").fetchone() or (run(),)
        lock.execute("INSERT INTO trial VALUES (?)", (trial_id,))
        lock.execute("COMMIT")
        return str(trial_id)
