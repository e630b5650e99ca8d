"""Checks that look as if they could never fail, most likely through a slip in typing them."""

import re
from collections.abc import Iterator, Sequence

from memtrial.grading.builtin_fields import CountField
from memtrial.grading.checks.base import Check
from memtrial.grading.checks.text import ExcludesField
from memtrial.grading.field_type import FieldType
from memtrial.suite import Suite
from memtrial.suite.keys import AnswerKey
from memtrial_agents.core.json_paths import follow
from memtrial_agents.models.base import Tool
from memtrial_agents.workspace.globs import glob_matcher
from memtrial_memory.internal import did_you_mean, excerpt

# "a, b", "a b, c d, e", "a*, b c", "a; b", a phrase in quotes, and one after a bullet. Not "yes, I promise".
_NOT_ONE_PHRASE = re.compile(r"""^\S+,\s+\S+$|,\s[^,]*,\s|\*,|\w;\s*\w|^["“„].*["”“]$|^[-•]\s""")
_AS_EXCEL_STORES_IT = re.compile(r"0\.\d+|\d\d:\d\d:00|\d{4}-\d\d-\d\d")


def toothless_warnings(suite: Suite) -> Iterator[str]:
    for name, agent in suite.agents.items():
        key, tools = suite.keys[name], agent.prompt.tools if agent.prompt else ()
        for field in (field for field in key.fields if isinstance(field, Check | CountField)):
            if why := next(_unknown_tools(field, key, tools), None) or next(_odd_phrases(field, key), None):
                yield f'{name}: the field "{field.name}" may check nothing. {why}'


def _banned(field: FieldType, key: AnswerKey) -> list[str]:
    cells = (row.expected.get(field.name, ()) for row in key.rows.values() if isinstance(field, ExcludesField))
    return list(dict.fromkeys(line for accepted in cells for lines in accepted for line in lines or ()))


def _odd_phrases(field: FieldType, key: AnswerKey) -> Iterator[str]:
    for phrase in filter(_NOT_ONE_PHRASE.search, _banned(field, key)):
        yield (
            f"It searches for exactly this, punctuation included: {excerpt(phrase)}. "
            "Write each phrase on its own line, with no quotes or bullets."
        )
    is_workbook = key.table.name.lower().endswith((".xlsx", ".xlsm"))
    for phrase in filter(_AS_EXCEL_STORES_IT.fullmatch, _banned(field, key) if is_workbook else ()):
        yield (
            f"It searches for {phrase}, which is how a workbook stores a percentage, a time or a date. "
            'Format the column as text, and type the phrase again. If it is meant, add a spelling, as in "0.5|half".'
        )


def _unknown_tools(field: FieldType, key: AnswerKey, tools: Sequence[Tool]) -> Iterator[str]:
    if not (tools and field.grades_tool_calls):
        return
    names = [tool.name for tool in tools]
    wanted = [step for step in field.steps[1:2] if not step.lstrip("-").isdigit()]
    if isinstance(field, ExcludesField) and field.is_over_names:
        wanted += (glob for line in _banned(field, key) for glob in field.alternatives(line))
    for glob in (glob for glob in wanted if not any(map(glob_matcher(glob), names))):
        yield f'The model has no tool "{excerpt(glob)}".{did_you_mean(glob, names)}'
    for tool in (tool for tool in tools if field.steps[1:3] == (tool.name, "arguments") and field.steps[3:]):
        known = tool.parameters.get("properties")
        if isinstance(known, dict) and known and not follow(known, argument := field.steps[3]):
            yield f'The tool {tool.name} has no argument "{argument}".{did_you_mean(argument, list(known))}'
