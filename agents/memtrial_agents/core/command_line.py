"""Placeholders in a command. A case's text stays one piece of text: never an option, and never a shell's code."""

import json
import re
import shlex
from collections.abc import Collection, Mapping, Sequence
from pathlib import PurePath
from typing import Any

from memtrial_memory import InputError
from memtrial_memory.internal import not_one_of

SUITE = "{{suite}}"
# Any other braces are the program's own, as in a Go template.
_PLACEHOLDER = re.compile(r"\{\{\s*(case\.[^{}]+?|messages?|session|memory|seed|suite|workspace)\s*\}\}")
_PATH_IN_WORD = re.compile(r"\{\{suite\}\}/+([^:]+)")  # pytest writes a test's name after colons
_PATH_IN_SCRIPT = re.compile(r"""\{\{suite\}\}["']?/+([^\s:;&|<>()"']+)""")
_SHELLS = ("sh", "bash", "zsh", "dash", "ksh")
_QUOTED = re.compile(r"""\\.|'[^']*'|"(?:\\.|[^"\\])*"|(?P<open>['"])""", re.DOTALL)


def command_placeholders(command: Sequence[str]) -> set[str]:
    return {name for word in command for name in _PLACEHOLDER.findall(word)}


def require_columns(where: str, names: Collection[str], columns: Sequence[str]) -> None:
    allowed = [f"case.{column}" for column in columns]
    for name in sorted(name for name in names if name.startswith("case.") and name not in allowed):
        raise InputError(f"{where}: {not_one_of(name, allowed)}")


def suite_files(command: Sequence[str]) -> list[str]:
    """The paths in it that start from the suite's folder. Of one that differs by case, the folder before that part."""
    paths = (
        path
        for place, word in enumerate(command)
        for path in (_PATH_IN_SCRIPT if _is_script(command[:place]) else _PATH_IN_WORD).findall(word)
    )
    fixed = (path.partition("{{")[0].rpartition("/")[0] if "{{" in path else path for path in paths)
    return [path for path in fixed if path.strip("./")]


def fill_command(command: Sequence[str], values: Mapping[str, Any]) -> list[str]:
    return [_filled(word, command[:place], values) for place, word in enumerate(command)]


def _filled(word: str, earlier: Sequence[str], values: Mapping[str, Any]) -> str:
    if not (first := _PLACEHOLDER.search(word)):
        return word
    in_script = _is_script(earlier) and first[0] != word  # a case that gives the whole script is meant as code

    def text(found: re.Match[str]) -> str:
        name = found[1]
        value = values["case"][name[5:]] if name.startswith("case.") else values[name]
        written = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
        return _for_shell(written, word[: found.start()]) if in_script else written

    filled = _PLACEHOLDER.sub(text, word)
    looks_like_option = first.start() == 0 and filled.startswith("-") and "--" not in earlier
    return f" {filled}" if looks_like_option and not re.fullmatch(r"-[\d.]+", filled) else filled


def _is_script(earlier: Sequence[str]) -> bool:
    is_after_flag = bool(earlier and re.fullmatch(r"-[a-z]*c[a-z]*", earlier[-1]))
    return is_after_flag and any(PurePath(word).name in _SHELLS for word in earlier[:-1])


def _for_shell(text: str, before: str) -> str:
    """Quotes that the script has left open are closed around it."""
    quote = next((found["open"] for found in _QUOTED.finditer(before) if found["open"]), "")
    return quote + shlex.quote(text) + quote
