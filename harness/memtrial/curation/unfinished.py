"""A suite that does not load yet, as far as it can be read: its keys may be missing or have errors."""

from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from memtrial.files.tables import Table, read_table
from memtrial.suite import Suite, suite_file
from memtrial.suite.agents import read_agent
from memtrial.suite.cases import read_cases
from memtrial.suite.file import read_settings
from memtrial.suite.keys import key_columns, read_key
from memtrial.suite.problems import Problems
from memtrial_memory import InputError


def load_unfinished(path: Path, problems: Problems) -> Suite:
    """Leaves out the keys, rows and agents that cannot be read. Only errors in the cases go to `problems`."""
    file = suite_file(path)
    settings = read_settings(file)
    expect = [settings.columns.get(name, name) for name in (settings.id_column, "id", *settings.fields)]
    cases_file = (file.parent / settings.cases).resolve()
    table = read_table(cases_file, sheet=settings.sheet, expect=expect)
    key_tables: dict[str, Table] = {}
    for name, agent in settings.agents.items():
        key_file = (file.parent / agent.answer_key).resolve()
        with suppress(InputError):
            same = key_file == cases_file and agent.sheet in (None, table.sheet, settings.sheet)
            key_tables[name] = table if same else read_table(key_file, sheet=agent.sheet, expect=expect)
    shared = any(key_table is table for key_table in key_tables.values())
    cases = read_cases(table, settings, key_columns(table, settings).values() if shared else (), problems)
    keys, agents = {}, {}
    for name, key_table in key_tables.items():
        with suppress(InputError):
            key = read_key(key_table, settings, cases, Problems(warnings=problems.warnings))
            keys[name] = replace(
                key, rows={case_id: row for case_id, row in key.rows.items() if case_id in cases.by_id}
            )
            agents[name] = read_agent(name, settings.agents[name], keys[name], cases, file.parent)
    return Suite(file, settings, cases, agents, keys, tuple(problems.warnings))
