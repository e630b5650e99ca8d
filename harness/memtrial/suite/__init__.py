"""A suite: a memtrial.toml with its cases, agents and answer keys, read and checked."""

import os
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path

from memtrial.files.nested import with_nested_columns
from memtrial.files.tables import Table, read_table
from memtrial.files.text import Decoder
from memtrial.location import suite_file
from memtrial.suite.agents import Agent, read_agent
from memtrial.suite.cases import MOST_CASES, Cases, read_cases
from memtrial.suite.config import FILE_SETTINGS, SuiteSettings
from memtrial.suite.conversations import turn_columns
from memtrial.suite.file import read_settings
from memtrial.suite.keys import AnswerKey, expected_columns, key_columns, read_key
from memtrial.suite.problems import Problems
from memtrial_agents.workspace.spec import MemoryFiles
from memtrial_memory import InputError

__all__ = ["Suite", "load_suite", "read_suite"]


@dataclass(frozen=True)
class Suite:
    path: Path
    settings: SuiteSettings
    cases: Cases
    agents: dict[str, Agent]
    keys: dict[str, AnswerKey]
    """By agent."""
    warnings: tuple[str, ...]

    @property
    def memory_files(self) -> MemoryFiles | None:
        """Set if its memories are read as the files of a workspace."""
        deliveries = [agent.memory for agent in self.settings.agents.values() if agent.memory.as_files]
        patterns = dict.fromkeys(pattern for each in deliveries for pattern in each.include)
        return MemoryFiles(tuple(patterns)) if deliveries else None


def load_suite(path: str | os.PathLike[str], encoding: str | None = None) -> Suite:
    """Raises a SuiteError that lists everything that is wrong."""
    problems = Problems()
    suite = None
    with problems.gathering():
        suite = read_suite(path, problems, problems, encoding)
    problems.raise_errors()
    assert suite is not None
    return suite


def read_suite(
    path: str | os.PathLike[str], problems: Problems, key_problems: Problems, encoding: str | None = None
) -> Suite:
    """As far as it can be read: the keys, rows and agents that have errors are left out, and go to `key_problems`."""
    file = suite_file(path)
    settings = read_settings(file, encoding, problems.warnings)
    decoder = Decoder(settings.encoding, problems.warnings.append)
    expect = expected_columns(settings)

    @cache
    def table_at(resolved: Path, sheet: str | None) -> Table:
        table = read_table(resolved, decoder, sheet=sheet, expect=expect, most_cases=MOST_CASES)
        return with_nested_columns(table, settings.columns.values())

    cases_file = (file.parent / settings.cases).resolve()
    key_tables: dict[str, Table | None] = {}
    for name, agent in settings.agents.items():
        if agent.answer_key is None:
            key_tables[name] = None
            continue
        key_file = (file.parent / agent.answer_key).resolve()
        with key_problems.gathering():
            key_tables[name] = table_at(key_file, agent.sheet or (settings.sheet if key_file == cases_file else None))
    table = table_at(cases_file, settings.sheet)
    key_tables = {name: table if own == table else own for name, own in key_tables.items()}
    shared = any(own is table for own in key_tables.values())
    cases = read_cases(table, settings, key_columns(table, settings).values() if shared else (), problems)
    if settings.date_column:
        with problems.gathering():
            cases.column(settings.date_column, "date_column")
    with problems.gathering():
        groups = dict.fromkeys(_group_column(name, settings, cases) for name in settings.groups)
        settings = settings.model_copy(update={"groups": tuple(groups)})

    with problems.gathering():
        _require_a_workspace(settings)

    agents: dict[str, Agent] = {}
    keys: dict[str, AnswerKey] = {}
    for name, key_table in key_tables.items():
        with key_problems.gathering():
            own = settings.agents[name]
            own = own.model_copy(update={"turns_column": turn_columns(own.turns_column, cases)})
            key = read_key(key_table, settings, cases, key_problems, own)
            keys[name] = replace(key, rows={id: row for id, row in key.rows.items() if id in cases.by_id})
            agents[name] = read_agent(name, own, keys[name].fields, cases, file.parent, decoder)
    graded = {field.name for key in keys.values() for field in key.fields}
    ungraded = [name for name in settings.fields if name not in graded and len(keys) == len(settings.agents)]
    if not any(key_tables.values()) and ungraded:
        key_problems.errors.append(
            f"fields.{ungraded[0]}: nothing says what is right. Give the field `expect`, or give the agent an "
            "answer_key with a column for it."
        )
        ungraded = []
    warnings = [*problems.warnings, *key_problems.warnings]
    (key_problems.errors if settings.untested == "block" else warnings).extend(
        f'The field "{name}" is in no answer key, so it is not graded. If its column has another header, write '
        f'columns = {{ {name} = "THAT HEADER" }}. Until then, agents can see that column if it is among the cases.'
        for name in ungraded
    )
    return Suite(file, settings, cases, agents, keys, tuple(dict.fromkeys(warnings)))


def _require_a_workspace(settings: SuiteSettings) -> None:
    deliveries = [agent.memory for agent in settings.agents.values()]
    wanted = [f"fields.{name}" for name, field in settings.fields.items() if field.needs_workspace]
    wanted += (f"memory.{name}" for each in deliveries for name in FILE_SETTINGS if getattr(each, name))
    if wanted and not any(each.as_files for each in deliveries):
        raise InputError(f'{wanted[0]}: it needs a workspace. Set delivery = "files" in [memory].')


def _group_column(name: str, settings: SuiteSettings, cases: Cases) -> str:
    """A field's name groups the cases by its expected value."""
    if name in settings.fields:
        return name
    if (column := cases.column(name, "groups")) == "id":
        raise InputError("groups: each case has an id of its own. Name a column whose values several cases share.")
    return column
