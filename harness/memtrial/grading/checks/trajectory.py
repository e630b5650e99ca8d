"""Comparing the tool calls of a run with those of the key."""

import json
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Any, ClassVar, Literal

from memtrial.files.nested import nested_value
from memtrial.grading.checks.base import Check, Graded
from memtrial.grading.field_type import TOOL_CALLS
from memtrial.grading.transcript import Turn
from memtrial.grading.values import Checked, NotAValueError, Value
from memtrial_agents.core.attempt import tool_call_data
from memtrial_agents.protocol import Crash
from memtrial_memory.internal import excerpt

_MOST_CALLS = 500
_MOST_SHOWN = 20
_EXAMPLE = 'Write names, as in lookup, refund, or JSON, as in [{"name": "refund", "arguments": {"amount": 5}}].'
_MODES = {
    "strict": "",
    "in_order": "in this order, among others: ",
    "unordered": "in any order: ",
    "subset": "at most: ",
    "superset": "at least: ",
}

Call = dict[str, Any]
ArgumentMode = Literal["exact", "ignore", "subset", "superset"]


class TrajectoryField(Check):
    """The tool calls, with their arguments. A call that the key gives by name alone may have any arguments."""

    path: str | None = None
    """Where the list of calls is. The default is "tool_calls"."""
    mode: Literal["strict", "in_order", "unordered", "subset", "superset"] = "strict"
    """The key's calls exactly, in order among others, in any order, at most those, or at least those."""
    arguments: ArgumentMode = "exact"
    """A call has the key's arguments exactly, any arguments, at most the key's, or at least the key's."""
    tools: dict[str, ArgumentMode | tuple[str, ...]] = {}
    """For a tool, its own `arguments`, or a list of the only arguments to compare."""

    default_path: ClassVar[str | None] = TOOL_CALLS

    def read_whole_cell(self, cell: str) -> Sequence[Value]:
        given = nested_value(cell.replace("\\\\", "\\u005c").replace("\\|", "|"))
        if given is None:
            given = [name.strip() for name in re.split(r"[,;\n→]|->", cell) if name.strip()]
        given = given if isinstance(given, list) else [given]
        alternatives = given if given and all(isinstance(each, list) for each in given) else [given]
        if max(map(len, alternatives)) > _MOST_CALLS:
            raise NotAValueError(f"it lists more than the limit of {_MOST_CALLS} calls.")
        return [_as_json(list(map(_expected_call, calls))) for calls in alternatives]

    def check(self, found: Sequence[Any], accepted: Sequence[Value], turn: Turn, run: Graded) -> Checked:
        calls = list(_calls(found))
        faults = [self._fault(calls, json.loads(str(each))) for each in accepted]
        return (
            Checked(True, _show(calls)) if "" in faults else Checked(False, faults[0], after=_show(calls) * bool(calls))
        )

    def draft(self, found: Sequence[Any], run: Graded) -> Value:
        return _as_json(list(_calls(found)))

    def show_expected(self, accepted: Sequence[Value]) -> str:
        return _MODES[self.mode] * (list(accepted) != ["[]"]) + " or ".join(
            _show(json.loads(str(each))) for each in accepted
        )

    def _fault(self, calls: Sequence[Call], wanted: Sequence[Call]) -> str:
        """Empty if there is none."""
        if calls and not wanted:  # in any mode, or [] would be a check that cannot fail
            return f"{_show(calls[:1])} as call 1"
        if self.mode in ("strict", "in_order"):
            matched = 0
            for number, call in enumerate(calls, 1):
                if matched < len(wanted) and self._fits(call, wanted[matched]):
                    matched += 1
                elif self.mode == "strict":
                    return f"{_show([call])} as call {number}"
            return f"no {_show([wanted[matched]])}{' in its place' * bool(calls)}" if matched < len(wanted) else ""
        pairs = _pairs([[at for at, call in enumerate(calls) if self._fits(call, each)] for each in wanted])
        missing = sorted(set(range(len(wanted))).difference(pairs.values()))
        extra = [at for at in range(len(calls)) if at not in pairs]
        if missing and self.mode != "subset":
            return f"no {_show([wanted[missing[0]]])}"
        return f"{_show([calls[extra[0]]])} as call {extra[0] + 1}" if extra and self.mode != "superset" else ""

    def _fits(self, call: Call, wanted: Call) -> bool:
        mode = self.tools.get(call["name"], self.arguments)
        if call["name"] != wanted["name"] or mode == "ignore" or "arguments" not in wanted:
            return bool(call["name"] == wanted["name"])
        given, expected = call["arguments"], wanted["arguments"]
        if mode == "exact" or not (isinstance(given, Mapping) and isinstance(expected, Mapping)):
            return _same(given, expected)
        names = given if mode == "subset" else expected if mode == "superset" else mode
        return all(
            (name in given) == (name in expected) and _same(given.get(name), expected.get(name)) for name in names
        )


def _same(one: Any, other: Any) -> bool:
    """As JSON, in which 20 is 20.0 and true is not 1."""
    if isinstance(one, dict) and isinstance(other, dict):
        return one.keys() == other.keys() and all(_same(one[name], other[name]) for name in one)
    if isinstance(one, list) and isinstance(other, list):
        return len(one) == len(other) and all(map(_same, one, other))
    return bool(one == other) and isinstance(one, bool) == isinstance(other, bool)


def _pairs(fitting: Sequence[Sequence[int]]) -> dict[int, int]:
    """For each call, the expected one that it stands for. To take the first that fits could use up another's only."""
    taken: dict[int, int] = {}

    def place(wanted: int, tried: set[int]) -> bool:
        for call in sorted(fitting[wanted], key=taken.__contains__):
            if call not in tried:
                tried.add(call)
                if call not in taken or place(taken[call], tried):
                    taken[call] = wanted
                    return True
        return False

    for wanted in range(len(fitting)):
        place(wanted, set())
    return taken


def _calls(found: Sequence[Any]) -> Iterator[Call]:
    for call in (call for each in found for call in (each if isinstance(each, list) else [each])):
        try:
            yield tool_call_data({"name": call} if isinstance(call, str) else call)
        except Crash:
            yield {"name": "(no name)", "arguments": call}


def _expected_call(given: Any) -> Call:
    if isinstance(given, str) and re.fullmatch(r"[\w./:@-]+", given):
        return {"name": given}
    if isinstance(given, dict):
        with suppress(Crash):
            call, written = tool_call_data(given), given.get("function", given)
            if {"arguments", "args", "input"} & set(written):
                return call
            if set(written) <= {"name", "tool_name", "id", "type"}:
                return {"name": call["name"]}
    raise NotAValueError(f'"{excerpt(str(given))}" is not a tool call. {_EXAMPLE}')


def _as_json(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False, default=str)


def _show(calls: Sequence[Call]) -> str:
    def one(call: Call) -> str:
        given = call.get("arguments") or {}
        parts = (
            [f"{name}={_as_json(each)}" for name, each in given.items()] if isinstance(given, dict) else [str(given)]
        )
        return f"{call['name']}({excerpt(', '.join(parts), 120)})" if parts else str(call["name"])

    return " → ".join([*map(one, calls[:_MOST_SHOWN]), *["…"] * (len(calls) > _MOST_SHOWN)]) or "no call"
