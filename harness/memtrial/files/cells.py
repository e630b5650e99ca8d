"""Single cells: how values become text, and how text is kept from becoming a formula."""

import json
import math
import re
import string
import unicodedata
from datetime import date, datetime, time
from decimal import Decimal

from memtrial_memory.internal import storable

_FORMULA = re.compile(r"'*\s*[=+\-@\uff1d\uff0b\uff0d\uff20]|'*[\t\r]")
_PLAIN_NUMBER = re.compile(r"[+-]?\d+(\.\d+)?([eE][+-]?\d+)?")
_TEXT_FORMULA = re.compile(r'="([^"]*)"')
_UNSPACED = r"\u0e00-\u0e7f\u3040-\u9fff"  # in Thai, Japanese and Chinese, each character counts as a word
# Slow to compile, so that waits for its first use.
_WORD = rf"[{_UNSPACED}]|[^\s!-/:-@\[-`{{-~\u2000-\u206f\u3000-\u303f{_UNSPACED}]+"
_NO_PUNCTUATION = str.maketrans(dict.fromkeys(string.punctuation, " "))
_INVISIBLE = "\u200b\u200e\u200f\u2060\ufeff"
_SEPARATORS = re.compile(rf"[\s_\-{_INVISIBLE}]+")


def fold(name: str) -> str:
    """What two spellings of a column's name share, whatever their case, spacing, - and _."""
    return _SEPARATORS.sub("", unicodedata.normalize("NFKC", name).casefold()) or name


def wording(text: str) -> str:
    """The words alone, so that copies match whatever their case, spacing and punctuation."""
    if text.isascii():  # the same result, several times faster
        return " ".join(text.lower().translate(_NO_PUNCTUATION).split())
    return " ".join(re.findall(_WORD, unicodedata.normalize("NFKC", text).casefold()))


def trim(text: str) -> str:
    return text.strip().strip(_INVISIBLE).strip()


def as_text(value: object) -> str:
    """A value from JSON or a workbook, as it would stand in a clean CSV file."""
    match value:
        case None:
            return ""
        case str():
            return storable(value)
        case bool():
            return "true" if value else "false"
        case float() if math.isnan(value):
            return ""  # how pandas writes a missing value
        case float() if math.isfinite(value):
            return format(Decimal(repr(value)).normalize(), "f") if 1e-30 < abs(value) < 1e30 else f"{value:g}"
        case datetime() if value.time() == time():
            return value.date().isoformat()
        case date() | time():
            return value.isoformat()
        case list() | dict():
            return storable(json.dumps(value, ensure_ascii=False, default=str))
        case _:
            return str(value)


def defuse(text: str) -> str:
    """Put an apostrophe before what a spreadsheet would run. `restore` undoes it."""
    return "'" + text if _FORMULA.match(text) and not _PLAIN_NUMBER.fullmatch(text) else text


def restore(text: str) -> str:
    """Undo the two ways of making a spreadsheet take a cell as text: '=1+1 and ="007"."""
    if text.startswith("'") and _FORMULA.match(text):
        return text[1:]
    if text.startswith('="') and (quoted := _TEXT_FORMULA.fullmatch(text)):
        return quoted[1]
    return text
