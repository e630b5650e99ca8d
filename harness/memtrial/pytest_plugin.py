"""The pytest plug-in. Every pytest run beside memtrial loads this, so it imports nothing more until it is asked to."""

import argparse
from collections.abc import Generator
from pathlib import Path
from typing import Any

import pytest

_ARMS = {"control": "The memory as it is", "treatment": "The memory with the edit"}


class _Once(argparse.Action):
    """By default the last value would be kept, and the first never tried."""

    def __call__(self, parser: object, namespace: argparse.Namespace, value: Any, option: str | None = None) -> None:
        if (first := getattr(namespace, self.dest, None)) not in (None, value):
            raise argparse.ArgumentError(self, f"it takes one value, and was given {first!r} and {value!r}.")
        setattr(namespace, self.dest, value)


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("memtrial", "memtrial: a test for each agent and case of a memtrial.toml")
    for arm, meaning in _ARMS.items():
        group.addoption(f"--memtrial-{arm}", action=_Once, metavar="MEMORY", help=f"{meaning}.")
        parser.addini(f"memtrial_{arm}", f"{meaning}, unless --memtrial-{arm} is given.")
    meaning = "An option of memtrial.run, such as quick=true or max_cost=2"
    group.addoption("--memtrial-option", action="append", default=[], metavar="NAME=VALUE", help=f"{meaning}.")
    parser.addini("memtrial_options", f"{meaning}, on each line.", type="linelist")


def pytest_collect_file(file_path: Path, parent: pytest.Collector) -> pytest.Collector | None:
    if file_path.suffix != ".toml":
        return None
    named, config = parent.session.isinitpath(file_path), parent.config
    asked = any(config.getoption(f"memtrial_{arm}") or config.getini(f"memtrial_{arm}") for arm in _ARMS)
    if not ((named or asked) if file_path.name == "memtrial.toml" else (named and asked)):
        return None
    from memtrial.pytest_suite import SuiteFile

    return SuiteFile.from_parent(parent, path=file_path)


@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_makereport(item: pytest.Item) -> Generator[None, Any, None]:
    """What was logged or printed during a trial can hold a user's text too."""
    outcome = yield
    if type(item).__module__ == "memtrial.pytest_suite":
        from memtrial.cli.output import defuse

        report = outcome.get_result()
        report.sections = [(title, defuse(text)) for title, text in report.sections]


def pytest_collection_modifyitems(config: pytest.Config) -> None:
    # With `testpaths`, the suite is easily left out, and the run would pass with no trial.
    if any(config.getoption(f"memtrial_{arm}") for arm in _ARMS):
        from memtrial.pytest_suite import COLLECTED

        if COLLECTED not in config.stash:
            raise pytest.UsageError("No memtrial suite was collected. Name its file, as in `pytest memtrial.toml`.")
