"""Checks that are a test of the whole reply or workspace: valid JSON, a command, or the user's own function."""

import json
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import pydantic

from memtrial.grading.builtin_fields import BooleanField
from memtrial.grading.checks.base import Check, Graded, at_place, lacking, unfenced
from memtrial.grading.field_type import TEXT, ColumnStyle, GraderError
from memtrial.grading.transcript import Turn
from memtrial.grading.values import Checked, Value
from memtrial_agents.core.attempt import tool_call_data
from memtrial_agents.core.config import CommandLine, JsonTable, Target
from memtrial_agents.core.secrets import redactor
from memtrial_agents.protocol import Crash, ToolCall
from memtrial_memory.internal import excerpt, storable

_END_OF_OUTPUT = 200


class CheckError(GraderError):
    """A user's check failed by itself. The gate is left undecided."""


@dataclass(frozen=True)
class Grade:
    """What the function of a `check` field may return instead of True or False."""

    passed: bool
    reason: str = ""
    """Reports show it."""
    quote: str = ""
    """A part of the reply, which reports mark."""


class ReplyText(str):
    """What the function of a `check` field is given: the reply's text, with the rest of the run as attributes."""

    text: str
    output: Any
    tool_calls: list[ToolCall]
    messages: list[Mapping[str, str]]
    changed_files: list[str]
    diff: str


class _Test(Check):
    """It must pass, unless `expect` or the key says false."""

    def test(self, found: Sequence[Any], turn: Turn, run: Graded) -> Checked:
        raise NotImplementedError

    def read_whole_cell(self, cell: str) -> Sequence[Value]:
        return BooleanField(name=self.name).read_cell(cell, ColumnStyle((), False))

    def check(self, found: Sequence[Any], accepted: Sequence[Value], turn: Turn, run: Graded) -> Checked:
        result = self.test(found, turn, run)
        return replace(result, passed=str(result.passed).lower() in accepted)

    def show_expected(self, accepted: Sequence[Value]) -> str:
        return "a pass" if "true" in accepted else "a failure"

    @property
    def expected_of_all(self) -> tuple[Value, ...]:
        return ("true",)


class JsonField(_Test):
    """The reply is JSON, bare or in one code fence, and fits a schema if one is given."""

    json_schema: JsonTable | None = None
    """A JSON Schema, as a table."""
    within_text: bool = False
    """With true, it is enough that an object somewhere in the reply does."""

    def test(self, found: Sequence[Any], turn: Turn, run: Graded) -> Checked:
        values = turn.objects if self.within_text else found
        if self.location == TEXT and not self.within_text:
            try:
                values = [json.loads(text := unfenced(turn.text), parse_constant=_no_constant)]
            except (ValueError, RecursionError) as error:
                return at_place(False, "text that is not JSON", text, place := getattr(error, "pos", 0), place + 1)
        faults = list(map(self._fault, values))
        return Checked(True, "valid JSON") if "" in faults else lacking(faults[0] if faults else "no JSON", [turn.text])

    def _fault(self, value: Any) -> str:
        if self.json_schema is None:
            return ""
        from jsonschema.exceptions import best_match

        try:
            error = best_match(self._validator.iter_errors(value))
        except RecursionError:
            return "JSON that is nested too deeply"
        except Exception as broken:  # such as a $ref that leads nowhere
            raise CheckError(
                f"The json_schema of the field {self.name} cannot be used: {excerpt(str(broken))}"
            ) from None
        return f"JSON in which {error.json_path} is wrong ({excerpt(error.message, 160)})" if error else ""

    @cached_property
    def _validator(self) -> Any:
        from jsonschema import Draft202012Validator, validators
        from referencing import Registry

        schema = self.json_schema or {}
        return validators.validator_for(schema, Draft202012Validator)(schema, registry=Registry())  # it fetches nothing

    def __getstate__(self) -> dict[Any, Any]:
        vars(self).pop("_validator", None)
        return super().__getstate__()

    @pydantic.model_validator(mode="after")
    def _has_a_valid_schema(self) -> Self:
        if self.json_schema is not None:
            from jsonschema import SchemaError

            try:
                self._validator.check_schema(self.json_schema)
            except SchemaError as error:
                raise ValueError(
                    f"its json_schema is wrong at {error.json_path}: {excerpt(error.message, 200)}"
                ) from None
        return self


class WholeRunTest(_Test):
    """It runs the user's code, so a stored reply alone does not give its grade."""

    @property
    def needs_text(self) -> bool:
        return False

    @pydantic.model_validator(mode="after")
    def _has_no_path(self) -> Self:
        if self.path is not None:
            raise ValueError("it grades the whole run, so it takes no path")
        return self


class CommandField(WholeRunTest):
    """A command that must exit 0 in the workspace, after the agent has worked there."""

    command: CommandLine = pydantic.Field(min_length=1)
    """The program and each of its arguments. No shell is used. They may hold {{case.COLUMN}} and {{suite}}."""
    timeout: float = pydantic.Field(600, gt=0, le=86_400)
    """Seconds. A command that takes longer has failed."""

    @property
    def needs_workspace(self) -> bool:
        return True

    def test(self, found: Sequence[Any], turn: Turn, run: Graded) -> Checked:
        workspace = run.transcript.workspace
        if not (result := workspace.commands.get(self.name) if workspace else None):
            raise CheckError(f"The command of the field {self.name} was not run.")
        if result.exit_code == 0:
            return Checked(True, "exit code 0")
        ending = f"no end within {self.timeout:g} s" if result.exit_code is None else f"exit code {result.exit_code}"
        return Checked(
            False, ending, after="…" * (len(result.output) > _END_OF_OUTPUT) + result.output[-_END_OF_OUTPUT:]
        )


class FunctionField(WholeRunTest):
    """Your own function. It takes the reply and the case, and returns True, False or a `memtrial.Grade`."""

    target: Target
    """The function, as "path/to/file.py:function" or "package.module:function"."""
    timeout: float = pydantic.Field(60, gt=0, le=86_400)
    """Seconds. A function that takes longer, or raises, leaves the gate undecided."""
    digest: str = ""

    def test(self, found: Sequence[Any], turn: Turn, run: Graded) -> Checked:
        if not run.call_user_check:
            raise CheckError(f"The check {self.name} is not loaded.")
        result = run.call_user_check(self.name, self.target, self.timeout, _reply_text(turn, run), dict(run.case))
        grade = result if isinstance(result, Grade) else Grade(result)  # type: ignore[arg-type]
        if type(grade.passed).__name__ not in ("bool", "bool_"):  # NumPy has its own
            raise CheckError(
                f"The check {self.name} gave {type(grade.passed).__name__}. It must return True, False or a Grade."
            )
        passed, quote = bool(grade.passed), str(grade.quote)
        said = excerpt(storable(redactor()(str(grade.reason))), 300) or ("a pass" if passed else "a failure")
        if quote and (start := turn.text.find(quote)) >= 0:
            return at_place(passed, said, turn.text, start, start + len(quote))
        return Checked(True, said) if passed else lacking(said, [turn.text])


def _reply_text(turn: Turn, run: Graded) -> ReplyText:
    """Of copies, since the function may change what it is given."""
    reply, workspace = ReplyText(turn.text), run.transcript.workspace
    reply.text, reply.tool_calls, reply.messages = turn.text, [], []
    reply.output = next(iter(Turn(turn.written).objects), turn.text)
    for call in json.loads(json.dumps(turn.calls, default=str)):
        with suppress(Crash):
            reply.tool_calls.append(ToolCall(**tool_call_data(call)))
    for message, earlier in zip(run.messages, run.transcript.turns[: turn.number or 1], strict=False):
        reply.messages += [{"role": "user", "content": message}, {"role": "assistant", "content": earlier.text}]
    reply.changed_files, reply.diff = (list(workspace.changed_files), workspace.diff) if workspace else ([], "")
    return reply


def _no_constant(name: str) -> None:
    raise ValueError(f"JSON has no {name}")
