"""What is doubtful about a suite and two memories. Errors are found when the suite is loaded."""

from dataclasses import dataclass

from memtrial.suite import Suite
from memtrial_memory import Version


@dataclass(frozen=True)
class Findings:
    warnings: tuple[str, ...]
    copied: frozenset[tuple[str, str]] = frozenset()
    """The agents and cases whose expected value appears only in the treatment memory."""


def lint(suite: Suite, control: Version, treatment: Version) -> Findings:
    return Findings(suite.warnings)
