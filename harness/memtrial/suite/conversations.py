"""The user's messages in a case that is a conversation."""

from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import Any

from memtrial.files.cells import as_text
from memtrial.files.nested import nested_value
from memtrial.suite.cases import Cases
from memtrial.suite.problems import Problems
from memtrial_memory.internal import excerpt, not_one_of

MOST_TURNS = 100
_USERS = ("user", "human", "customer")
_OTHERS = ("assistant", "ai", "agent", "bot", "model", "system", "developer", "tool", "function")
_EXAMPLE = 'Write the user\'s messages as ["Hello", "Where is my order?"].'


def turns_of(case: Mapping[str, str], columns: Sequence[str]) -> tuple[str, ...]:
    """Raises ValueError."""
    if len(columns) == 1:
        return _listed(case[columns[0]])
    return tuple(case[column] for column in columns if case[column].strip())


def turn_columns(names: Sequence[str], cases: Cases) -> tuple[str, ...]:
    """The columns with these names, once every case has been found to hold a conversation in them."""
    columns, problems = tuple(cases.column(name, "turns_column") for name in names), Problems()
    for case in cases.by_id.values() if columns else ():
        where = f"{cases.table.name}, case {excerpt(case.id)}, column {', '.join(columns)}"
        try:
            if not (count := len(turns_of(case.columns, columns))):
                raise ValueError("there is no message. Add one, or delete the case.")
            if count > MOST_TURNS:
                raise ValueError(f"{count:,} messages are over the limit of {MOST_TURNS}. Split the case.")
        except ValueError as error:
            problems.errors.append(f"{where}: {error}")
    problems.raise_errors()
    return columns


@lru_cache(maxsize=1024)
def _listed(cell: str) -> tuple[str, ...]:
    """A cell that is no list is one message."""
    members = nested_value(cell)
    if not isinstance(members, list):
        if cell.startswith("[") and cell[1:].lstrip().startswith(tuple("\"'“„{")):
            hint = " It has curly quotes. Type straight ones." if "“" in cell else ""
            raise ValueError(f'"{excerpt(cell)}" starts as a list and is not one.{hint} {_EXAMPLE}')
        members = [cell]
    return tuple(text for member in members if (text := _message(member)).strip())


def _message(member: Any) -> str:
    """Empty for another speaker's: the agent gives its own replies."""
    if isinstance(member, dict) and "content" in member:
        speaker = as_text(member.get("role") or member.get("type") or "user")  # LangChain writes "type"
        if speaker.casefold() not in (*_USERS, *_OTHERS):
            raise ValueError(f"the role {not_one_of(speaker, (*_USERS, *_OTHERS))}")
        return _message(member["content"]) if speaker.casefold() in _USERS else ""
    if isinstance(member, list) and member and all(isinstance(part, dict) and "text" in part for part in member):
        return "\n".join(as_text(part["text"]) for part in member)
    if isinstance(member, dict | list):
        raise ValueError(f'"{excerpt(as_text(member))}" is not a message. {_EXAMPLE}')
    return as_text(member)
