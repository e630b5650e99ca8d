"""What is doubtful about a suite and two memories. Errors are found when the suite is loaded."""

from dataclasses import dataclass

from memtrial.lint.leaks import answer_column_warnings, copied_values, holdout_warnings
from memtrial.lint.silence import silence_warnings
from memtrial.lint.toothless import toothless_warnings
from memtrial.lint.ungraded import ungraded_field_warnings
from memtrial.sources.system import is_system
from memtrial.suite import Suite
from memtrial.wording import listed
from memtrial_memory import Version
from memtrial_memory.internal import excerpt


@dataclass(frozen=True)
class LintFindings:
    warnings: tuple[str, ...]
    copied: frozenset[tuple[str, str]] = frozenset()
    """The agents and cases whose expected value appears only in the treatment memory."""


def lint(suite: Suite, control: Version, treatment: Version) -> LintFindings:
    control, treatment = (Version.of([]) if is_system(each) else each for each in (control, treatment))
    warnings = [
        *suite.warnings,
        *ungraded_field_warnings(suite),
        *silence_warnings(suite),
        *toothless_warnings(suite),
        *answer_column_warnings(suite),
        *holdout_warnings(suite),
    ]
    copied: set[tuple[str, str]] = set()
    for agent in suite.keys:
        if values := dict(copied_values(suite, agent, control, treatment)):
            copied.update((agent, case_id) for case_id in values)
            cases = listed([f"{case_id} ({excerpt(value, 40)})" for case_id, value in values.items()])
            warnings.append(
                f"Agent {agent}: these cases grade themselves, since their expected value appears only in the "
                f"treatment memory: {cases}. A `helped` there is marked as copied: it shows only that the agent can "
                "repeat the value."
            )
    if suite.cases.dates:
        from memtrial.lint.dated_entries import date_warnings  # its patterns are slow to compile

        warnings += date_warnings(suite, control, treatment)
    return LintFindings(tuple(dict.fromkeys(warnings)), frozenset(copied))
