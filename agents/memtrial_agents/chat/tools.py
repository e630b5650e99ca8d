"""Plain functions as tools that a model can call."""

import inspect
from collections.abc import Iterable
from typing import Any, get_type_hints

from pydantic import BaseModel, ConfigDict, ValidationError, create_model
from pydantic_core import to_json

from memtrial_agents.chat.redaction import redacted
from memtrial_agents.models.base import Tool
from memtrial_agents.protocol import ToolCall
from memtrial_agents.tools.memory_tools import ToolFunction
from memtrial_memory import InputError, MemtrialError
from memtrial_memory.internal import excerpt, not_one_of

_LONGEST_RESULT = 6000


class Toolbox:
    def __init__(self, functions: Iterable[ToolFunction]) -> None:
        self._functions: dict[str, tuple[ToolFunction, type[BaseModel]]] = {}
        self.tools: list[Tool] = []
        for function in functions:
            name, arguments = function.__name__, _arguments(function)
            if name in self._functions:
                raise InputError(f'Two tools are named "{name}". Rename one.')
            self._functions[name] = (function, arguments)
            self.tools.append(Tool(name, inspect.getdoc(function) or name, arguments.model_json_schema()))

    def __contains__(self, name: str) -> bool:
        return name in self._functions

    def call(self, call: ToolCall, *leading: object) -> str:
        """The result as JSON text. A mistake is explained to the model, which can try again."""
        if call.name not in self._functions:
            return f"Error: The tool {not_one_of(call.name, self._functions)}"
        function, arguments = self._functions[call.name]
        try:
            result = function(*leading, **dict(arguments.model_validate(call.arguments)))
            text = redacted(to_json(result, serialize_unknown=True).decode())
        except ValidationError as error:
            problems = (f"{'.'.join(map(str, each['loc'])) or 'arguments'}: {each['msg']}" for each in error.errors())
            return f"Error: {excerpt(redacted('; '.join(problems)), 500)}"
        except Exception as error:  # a tool is the caller's code, and its failure must not lose the turn
            kind = "" if isinstance(error, MemtrialError) else f"{type(error).__name__}: "
            return f"Error: {kind}{excerpt(redacted(str(error)), 500)}"
        return text if len(text) <= _LONGEST_RESULT else f"{text[:_LONGEST_RESULT]}… (cut short: ask for less)"


def _arguments(function: ToolFunction) -> type[BaseModel]:
    """A positional-only parameter is for `leading`, and the model is not told of it."""
    hints = get_type_hints(function, include_extras=True)
    fields: dict[str, Any] = {
        name: (hints.get(name, Any), ... if parameter.default is parameter.empty else parameter.default)
        for name, parameter in inspect.signature(function).parameters.items()
        if parameter.kind != parameter.POSITIONAL_ONLY
    }
    return create_model(function.__name__, __config__=ConfigDict(extra="forbid"), **fields)
