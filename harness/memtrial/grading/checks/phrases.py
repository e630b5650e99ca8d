"""Finding a phrase in prose as a reader would: whole words, whatever their case, spacing or emphasis."""

import re
import unicodedata
from bisect import bisect_left, bisect_right
from functools import cached_property, lru_cache
from itertools import accumulate

_UNSPACED = "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u2e80-\u9fff\uac00-\ud7af\uf900-\ufaff"
_LETTER = rf"(?:[^\W_{_UNSPACED}]|[\u0300-\u036f\u0900-\u0963\u0966-\u0dff])"
_PLAIN = {**dict.fromkeys("‘’‚ʼ′", "'"), **dict.fromkeys("“”„″", '"'), **dict.fromkeys("‐‑‒–−", "-"), "İ": "i"}
_INVISIBLE = "\u00ad\u200b\u200c\u200d\u200e\u200f\u2060\ufeff"
_EMPHASIS = r"[*_`~]{0,6}"
_SPACE = r"[*_`~]{0,6}+\s[\s*_`~]*?"
_ENDING = rf"(?:['_]?{_LETTER}){{0,40}}"  # with no limit, one endless word would take quadratic time
_WILDCARD = re.compile(r"(?<!\\)\*$")


class Prose:
    def __init__(self, text: str, case_sensitive: bool) -> None:
        self.text = text if text.isascii() else unicodedata.normalize("NFC", text)
        self._case_sensitive = case_sensitive
        self._folded = _folded(self.text, case_sensitive)

    def find(self, phrase: str, whole_words: bool) -> tuple[int, int] | None:
        """Where it first starts and ends in `text`."""
        if not (found := _pattern(phrase, self._case_sensitive, whole_words).search(self._folded)):
            return None
        if self.text.isascii():
            return found.span()
        return bisect_right(self._ends, found.start()), bisect_left(self._ends, found.end()) + 1

    @cached_property
    def _ends(self) -> list[int]:
        return list(accumulate(len(_folded_character(each, self._case_sensitive)) for each in self.text))


def _folded(text: str, case_sensitive: bool) -> str:
    if text.isascii():
        return text if case_sensitive else text.lower()
    return text.translate({ord(each): _folded_character(each, case_sensitive) for each in set(text)})


@lru_cache(maxsize=8192)
def _folded_character(character: str, case_sensitive: bool) -> str:
    if character in _INVISIBLE:
        return ""
    plain = character if character in "İ™" and case_sensitive else _PLAIN.get(character, character)
    plain = plain if unicodedata.category(plain) == "So" else unicodedata.normalize("NFKC", plain)
    return plain if case_sensitive else plain.casefold()


@lru_cache(maxsize=4096)
def _pattern(phrase: str, case_sensitive: bool, whole_words: bool) -> re.Pattern[str]:
    words = _folded(unicodedata.normalize("NFC", phrase), case_sensitive).split()
    stems = [_WILDCARD.sub("", word).replace("\\*", "*") for word in words]
    body = _SPACE.join(
        _EMPHASIS.join(map(re.escape, re.findall(r"\w+|\W", stem))) + _ENDING * bool(_WILDCARD.search(word))
        for word, stem in zip(words, stems, strict=True)
    )
    if not whole_words:
        return re.compile(body)
    first, last = stems[0][:1], "" if _WILDCARD.search(words[-1]) else stems[-1][-1:]
    # 30 is not in 1.30 or in 30,000 (but is in 30.00), "refund" is not in issue_refund, and "can" is not in "can't".
    start = rf"(?<!{_LETTER})(?<!{_LETTER}_)" * _is_letter(first) + r"(?<!\d[.,])" * first.isdigit()
    end = rf"(?!_?{_LETTER}|'t\b)" * _is_letter(last) + r"(?![.,](?!00(?![.,]?\d))\d)" * last.isdigit()
    return re.compile(start + body + end)


def _is_letter(character: str) -> bool:
    return bool(re.fullmatch(_LETTER, character))
