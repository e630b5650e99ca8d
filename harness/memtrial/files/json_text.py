"""JSON and JSON Lines, within the limit on nesting."""

import json
import re
from collections import Counter
from typing import Any

from memtrial.files import limits
from memtrial.files.table import require_cases
from memtrial_memory import InputError
from memtrial_memory.internal import excerpt

_GAP = re.compile(r"[\s\x1e]*")
# In JSON Lines, the decoder runs on from an unfinished line into the next, and would blame that one.
_OPEN_LINE = re.compile(r"\{[^\n]*[^\[,:\s]\s*\n\{")
_OPEN = "the JSON on this line stops short. Close its quotes and brackets, or remove the line."
_PUNCTUATION = re.compile(r"""(?:[^"\[\]{},]++|"(?:[^"\\]++|\\.)*+")*+(.)""", re.DOTALL)


def parse_json(text: str, name: str) -> Any:
    """The one value in the text."""
    values = parse_json_values(text, name)
    if len(values) != 1:
        raise InputError(f"{name} should hold one JSON value, and holds {len(values)}.")
    return values[0][1]


def parse_json_values(text: str, name: str, most_cases: int | None = None) -> list[tuple[int, Any]]:
    """Each top-level value with the line it starts on. Files are often named .json and hold JSON Lines."""
    if most_cases is not None and text.count(",") >= most_cases:
        _count_cases(text, name, most_cases)
    decoder = json.JSONDecoder(object_pairs_hook=_object, strict=False)
    too_deep = f"it is nested deeper than the limit of {limits.NESTING} levels. Flatten it."
    values = []
    line, counted, end = 1, 0, 0
    while (gap := _GAP.match(text, end)) and (start := gap.end()) < len(text):
        line, counted = line + text.count("\n", counted, start), start
        try:
            value, end = decoder.raw_decode(text, start)
        except json.JSONDecodeError as error:
            if error.lineno > line and _OPEN_LINE.match(text, start):
                raise InputError(f"{name}, line {line}: {_OPEN}") from None
            raise InputError(f"{name}, line {error.lineno}, character {error.colno}: {_explain(error)}") from None
        except RecursionError:
            raise InputError(f"{name}, line {line}: {too_deep}") from None
        except ValueError as error:
            cause = error if isinstance(error, InputError) else "a number has too many digits. Put it in quotes."
            raise InputError(f"{name}, from line {line}: {cause}") from None
        if text.count("[", start, end) + text.count("{", start, end) > limits.NESTING and is_too_deep(value):
            raise InputError(f"{name}, line {line}: {too_deep}")
        values.append((line, value))
        require_cases(len(values), most_cases, name)
    return values


def _count_cases(text: str, name: str, most_cases: int) -> None:
    """Count the members of the first value's outer lists and objects, before the decoder builds them all at once."""
    brackets: list[str] = []
    members: list[int] = []
    for found in _PUNCTUATION.finditer(text):
        mark = found[1]
        if mark in "[{":
            brackets.append(mark)
            members.append(1)
        elif mark == "," and brackets:
            members[-1] += 1
            if members[-1] == most_cases + 1 and "[" not in brackets[:-1]:  # a list within a case may be any length
                require_cases(members[-1], most_cases, name)
        elif mark in "]}" and len(brackets) > 1:
            del brackets[-1], members[-1]
        else:
            return
        if len(brackets) > limits.NESTING:
            return


def _object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    members = dict(pairs)
    if len(members) < len(pairs):
        repeated = Counter(key for key, _ in pairs).most_common(1)[0][0]
        raise InputError(f'an object has "{excerpt(repeated)}" twice. Remove one.')
    return members


def is_too_deep(value: Any) -> bool:
    level = [value]
    for _ in range(limits.NESTING + 1):
        containers = [item for item in level if isinstance(item, list | dict)]
        if not containers:
            return False
        level = [child for item in containers for child in (item.values() if isinstance(item, dict) else item)]
    return True


def _explain(error: json.JSONDecodeError) -> str:
    rest = error.doc[error.pos : error.pos + 40].lstrip()
    if not rest or error.msg.startswith("Unterminated"):
        return "the JSON stops short. Was the file cut off?"
    if rest.startswith(("//", "/*", "#")):
        return "JSON allows no comments. Remove it."
    if rest.startswith(("'", "“", "”", "None", "True", "False")):
        return 'this is not JSON, which needs straight double quotes ("), null, true and false.'
    if "trailing comma" in error.msg or (rest[0] in "]}" and error.doc[: error.pos].rstrip().endswith(",")):
        return "JSON allows no comma after the last item. Remove it."
    return f"this is not valid JSON ({error.msg.lower()})."  # with no excerpt: an export may hold secrets
