"""Reading memtrial.toml, with messages in the file's own terms."""

import re
import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ValidationError

from memtrial.files.text import Decoder, display_name, unfenced
from memtrial.grading.field_type import FIELD_TYPES
from memtrial.suite.config import AgentSettings, CollectorSettings, Delivery, PhoenixSettings, SuiteSettings
from memtrial.suite.problems import SuiteError
from memtrial_agents.callers.agent_types import AGENT_TYPES
from memtrial_agents.core.config import Price
from memtrial_agents.models.base import MODEL_TYPES
from memtrial_memory import InputError
from memtrial_memory.internal import did_you_mean, not_one_of

_TABLES: dict[str, type[BaseModel]] = {
    "memory": Delivery,
    "price": Price,
    "phoenix": PhoenixSettings,
    "collector": CollectorSettings,
}
_PASTED = {
    "[\u00a0\u2007\u202f\u200b]": "That line has a no-break or invisible space. Type a plain one.",
    "[“”‘’„]": "That line has curly quotes. Type straight ones.",
    r"\\": "Put text that holds a backslash in single quotes.",
}


def read_settings(path: Path, encoding: str | None = None, warnings: list[str] | None = None) -> SuiteSettings:
    """`encoding` replaces the file's own setting. If the file's encoding had to be guessed, `warnings` gains one."""
    name = display_name(path)
    if not path.exists():
        raise InputError(f"There is no suite at {name}. Name one, or run `memtrial init` to start one here.")
    guessed: list[str] = []
    text = unfenced(Decoder(encoding, guessed.append).read_text(path))
    try:
        table = tomllib.loads(text) | ({"encoding": encoding} if encoding else {})
        settings = SuiteSettings.model_validate({"name": path.absolute().parent.name or "suite", **table})
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise InputError(f"{name} is not valid TOML: {error}.{_likely_cause(text, str(error))}") from None
    except ValidationError as error:
        raise SuiteError(list(dict.fromkeys(f"{name}, {_explain(each, table)}" for each in error.errors()))) from None
    if guessed and settings.encoding:  # the file is itself in the code page that it names
        return read_settings(path, settings.encoding)
    if warnings is not None:
        warnings += guessed
    return settings


def _likely_cause(text: str, error: str) -> str:
    number = re.search(r"line (\d+)", error)
    line = text.split("\n")[int(number[1]) - 1] if number else ""
    return next((f" {advice}" for sign, advice in _PASTED.items() if re.search(sign, line)), "")


def _explain(detail: Mapping[str, Any], table: Mapping[str, Any]) -> str:
    location = [str(step) for step in detail["loc"]]
    if location[0] == "agents" and location[2:3] == ["config"]:
        del location[2]
    elif location[0] == "agents" and location[2:3] == ["memory"] and "memory" not in table["agents"][location[1]]:
        del location[:2]  # inherited, so the mistake is in [memory]
    where = ".".join(location)
    match detail["type"]:
        case "missing":
            return f"{where}: this setting is needed. Add it."
        case "extra_forbidden":
            known = _names_beside(location, table)
            hint = did_you_mean(location[-1], known) or f" The settings here are {', '.join(known)}."
            return f"{where}: there is no such setting.{hint}"
        case "type":
            return f"{where}.type: {detail['msg']}"
        case "literal_error":
            return f"{where}: {not_one_of(str(detail['input']), detail['ctx']['expected'].split(chr(39))[1::2])}"
        case "model_type" | "dict_type" | "model_attributes_type":
            return f"{where}: this must be a table of settings."
        case "too_long" if where in ("fields", "agents"):
            most, given = detail["ctx"]["max_length"], len(table[where])
            return f"{where}: A suite has at most {most} {where}, and this has {given}. Split it into several suites."
        case "too_short":
            return f"{where}: this is empty. Give at least one."
    # The value itself is not repeated: it may be a secret written in the wrong place.
    message = detail["msg"].removeprefix("Value error, ").replace("Input should", "it should").replace("tuple", "list")
    return f"{where}: {message.removesuffix('.')}."


def _names_beside(location: list[str], table: Mapping[str, Any]) -> list[str]:
    """The settings of the table that holds this one."""
    holders: list[type[BaseModel]]
    match location[:-1]:
        case ["fields", name]:
            holders = [FIELD_TYPES[table["fields"][name].get("type", FIELD_TYPES.default)]]
        case ["agents", name]:
            holders = [AGENT_TYPES[table["agents"][name]["type"]], AgentSettings]
        case ["model"]:
            holders = [MODEL_TYPES[table["model"]["type"]]]
        case [*_, name] if name in _TABLES:
            holders = [_TABLES[name]]
        case _:
            return list(SuiteSettings.model_fields) if len(location) == 1 else []
    return [name for holder in holders for name in holder.model_fields if name not in ("name", "config", "digest")]
