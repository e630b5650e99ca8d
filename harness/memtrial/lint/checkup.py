"""Everything that is wrong or doubtful, without a call: `memtrial lint`."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from memtrial.lint import lint
from memtrial.sources import LoadedMemory
from memtrial.suite import Suite, load_suite, read_suite
from memtrial.suite.problems import Problems
from memtrial_memory import InputError, Version


@dataclass(frozen=True)
class Checkup:
    suite: Suite | None
    errors: tuple[str, ...]
    warnings: tuple[str, ...]
    copied: frozenset[tuple[str, str]]


def check_up(
    path: Path, control: str, treatment: str, encoding: str | None, load: Callable[[str, str | None], LoadedMemory]
) -> Checkup:
    """An error hides no other error, and no warning about what could still be read."""
    problems = Problems()
    suite = None
    with problems.gathering():
        suite = load_suite(path, encoding)
    if suite is None:
        with suppress(InputError):
            suite = read_suite(path, Problems(), Problems(), encoding)
    versions = []
    for spec in (control, treatment):
        with problems.gathering():
            loaded = load(spec, suite.settings.encoding if suite else encoding)
            versions.append(loaded.version)
            problems.warnings += loaded.warnings
    copied: frozenset[tuple[str, str]] = frozenset()
    if suite:
        findings = lint(suite, *(versions if len(versions) == 2 else [Version.of([])] * 2))
        problems.warnings += findings.warnings
        copied = findings.copied
    return Checkup(suite, tuple(dict.fromkeys(problems.errors)), tuple(dict.fromkeys(problems.warnings)), copied)
