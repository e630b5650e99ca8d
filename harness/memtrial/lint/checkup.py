"""Everything that is wrong or doubtful, without a call: `memtrial lint`."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from memtrial.arms.workspaces import with_workspaces
from memtrial.lint import LintFindings, lint
from memtrial.sources import LoadedMemory
from memtrial.sources.system import is_system
from memtrial.suite import Suite, read_suite
from memtrial.suite.case_histories import CaseHistories
from memtrial.suite.problems import Problems
from memtrial_memory import Version


@dataclass(frozen=True)
class Checkup:
    suite: Suite | None
    errors: tuple[str, ...]
    warnings: tuple[str, ...]
    copied: frozenset[tuple[str, str]]


def check_up(
    path: Path, control: str, treatment: str, encoding: str | None, load: Callable[..., LoadedMemory]
) -> Checkup:
    """An error hides no other error, and no warning about what could still be read."""
    problems = Problems()
    suite = None
    with problems.gathering():
        in_suite = Problems(errors=problems.errors)  # its warnings come below, with lint's
        suite = read_suite(path, in_suite, in_suite, encoding)
    memories = []
    for spec in (control, treatment):
        with problems.gathering():
            loaded = load(spec, suite.settings.encoding, suite.memory_files) if suite else load(spec, encoding)
            memories.append(loaded)
            problems.warnings += loaded.warnings
    old, new = memories if len(memories) == 2 else [LoadedMemory(Version.of([]), "none")] * 2
    if suite and suite.memory_files:
        with problems.gathering():
            workspaces = with_workspaces(suite, old, new, {})
            problems.warnings += [*workspaces.warnings, *(f"Not tested: {part}." for part in workspaces.unloaded)]
    if suite and (suite.settings.history or any(is_system(each.version) for each in memories)):
        with problems.gathering():
            problems.warnings += CaseHistories(suite).warnings
    findings = lint(suite, old.version, new.version) if suite else LintFindings(warnings=())
    warnings = tuple(dict.fromkeys((*problems.warnings, *findings.warnings)))
    return Checkup(suite, tuple(dict.fromkeys(problems.errors)), warnings, findings.copied)
