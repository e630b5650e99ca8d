"""Reading memtrial.toml, with messages in the file's own terms."""

import re
import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ValidationError

from memtrial.files.text import display_name, read_text, unfenced
from memtrial.grading.fields import Field
from memtrial.suite.config import AgentSettings, CollectorSettings, Delivery, PhoenixSettings, SuiteSettings
from memtrial.suite.problems import SuiteError
from memtrial_agents.core.config import AGENT_TYPES, MODEL_TYPES, Price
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


def read_settings(path: Path) -> SuiteSettings:
    name = display_name(path)
    if not path.exists():
        raise InputError(f"There is no suite at {name}. Name one, or run `memtrial init` to start one here.")
    text = unfenced(read_text(path))
    try:
        table = tomllib.loads(text)
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise InputError(f"{name} is not valid TOML: {error}.{_likely_cause(text, str(error))}") from None
    try:
        return SuiteSettings.model_validate({"name": path.absolute().parent.name or "suite", **table})
    except ValidationError as error:
        raise SuiteError(
            list(dict.fromkeys(f"{name}, {_explain(detail, table)}" for detail in error.errors()))
        ) from None


def _likely_cause(text: str, error: str) -> str:
    number = re.search(r"line (\d+)", error)
    line = text.split("\n")[int(number[1]) - 1] if number else ""
    return next((f" {advice}" for sign, advice in _PASTED.items() if re.search(sign, line)), "")


def _explain(detail: Mapping[str, Any], table: Mapping[str, Any]) -> str:
    location = [str(step) for step in detail["loc"]]
    known = _names_beside(location)
    if location[0] == "agents" and location[2:3] == ["config"]:
        del location[2:4]
    elif location[0] == "model":
        del location[1:2]
    elif location[0] == "agents" and location[2:3] == ["memory"] and "memory" not in table["agents"][location[1]]:
        del location[:2]  # inherited, so the mistake is in [memory]
    where = ".".join(location)
    types = MODEL_TYPES if location[0] == "model" else AGENT_TYPES
    match detail["type"]:
        case "missing":
            return f"{where}: this setting is needed. Add it."
        case "extra_forbidden":
            hint = did_you_mean(location[-1], known) or f" The settings here are {', '.join(known)}."
            return f"{where}: there is no such setting.{hint}"
        case "union_tag_not_found":
            return f"{where}.type: this setting is needed. Write one of {', '.join(types)}."
        case "union_tag_invalid":
            return f"{where}.type: {not_one_of(str(detail['ctx']['tag']), types)}"
        case "literal_error":
            return f"{where}: {not_one_of(str(detail['input']), detail['ctx']['expected'].split(chr(39))[1::2])}"
        case "model_type" | "dict_type" | "model_attributes_type":
            return f"{where}: this must be a table of settings."
        case "too_short":
            return f"{where}: this is empty. Give at least one."
    # The value itself is not repeated: it may be a secret written in the wrong place.
    message = detail["msg"].removeprefix("Value error, ").replace("Input should", "it should").replace("tuple", "list")
    return f"{where}: {message}."


def _names_beside(location: list[str]) -> list[str]:
    """The settings of the table that holds this one."""
    holder = location[-2] if len(location) > 1 else ""
    if location[0] == "fields":
        names = [name for name in Field.model_fields if name != "name"]
    elif location[0] == "model" and holder in MODEL_TYPES:
        names = list(MODEL_TYPES[holder].model_fields)
    elif location[0] == "agents" and holder in AGENT_TYPES:
        names = [*AGENT_TYPES[holder].model_fields, *(name for name in AgentSettings.model_fields if name != "config")]
    else:
        names = list(_TABLES.get(holder, SuiteSettings).model_fields)
    return names
