"""An entry's text as sentences, which can be put together again with some left out."""

import re
from collections.abc import Iterable
from typing import NamedTuple

_ITEM = r"(?:[-+*]|\d{1,3}[.)])[ \t]+"
_BREAK = re.compile(
    rf"""[ \t]*\n\s*(?:{_ITEM}|(?=\|))          # a nested list item, or a table's row
       | [ \t]*\n[ \t]*\n\s*                    # a paragraph
       | (?:(?<=[.!?…؟।])|(?<=[.!?]["'”’)*_`])|(?<=[.!?]\*\*))\s+(?=[\w"'“‘(\[*`$€£¿¡])
       | (?<=[。！？])\s*(?=\S)""",
    re.VERBOSE,
)
_LINE_BREAK = re.compile(rf"[ \t]*\n\s*(?:{_ITEM})?")
_PUNCTUATED = re.compile(rf"[.!?。！？؟।](\W|$)|[。！？]|\n\s*{_ITEM}|,\n")  # in these, a line's end may be a mere wrap
_UNDIVIDED = re.compile(
    r"""(?<!\S)[a-z\u0430-\u044f]\.(?:[ ][^\W\d]\.)+[ ]?  # as in the German "z. B."
      | ```(?s:.*?)``` | `[^`\n]+`                         # code
      | (?<!\S)\*\*[^\s*][^*\n]*\*\*                       # half of a bold passage would leave its mark open""",
    re.VERBOSE,
)
_ABBREVIATION = re.compile(
    r"(?:^|[\s(])(?:(?:\w\.){2,}"
    r"|(?i:mrs?|ms|dr|prof|st|vs|cf|approx|incl|excl|fig|dept|bzw|ggf|evtl|vgl|inkl|zzgl|nr|sra?|mme|p\. e[jx])\.)$"
)
_ENDS_ONLY_BEFORE_A_CAPITAL = re.compile(
    r"(?:^|[\s(])(?i:etc|usw|ca|inc|ltd|co|no|max|min|ref|jan|feb|aug|sept?|oct|nov|dec)\.$"
)


class Sentence(NamedTuple):
    text: str
    gap: str
    """What follows it: a space, a line break, or the next item's marker."""


def split_sentences(text: str) -> list[Sentence]:
    """Joining each text and gap gives back the whole. Code is one sentence, and so is each unpunctuated line."""
    if text.lstrip().startswith(("```", "~~~", "{")):
        return [Sentence(text, "")]
    breaks = _BREAK if _PUNCTUATED.search(text) else _LINE_BREAK
    undivided = {place for found in _UNDIVIDED.finditer(text) for place in range(*found.span())}
    sentences: list[Sentence] = []
    start = 0
    for found in breaks.finditer(text):
        ending, following = text[max(start, found.start() - 12) : found.start()], text[found.end() : found.end() + 1]
        goes_on = _ABBREVIATION.search(ending) or (
            _ENDS_ONLY_BEFORE_A_CAPITAL.search(ending) and not following.isupper()
        )
        if ending and following and found.start() not in undivided and not (goes_on and "\n" not in found[0]):
            sentences.append(Sentence(text[start : found.start()], found[0]))
            start = found.end()
    return [*sentences, Sentence(text[start:], "")]


def join_sentences(sentences: Iterable[Sentence]) -> str:
    """One with an empty text is left out, and hands on its gap if that starts a new line."""
    kept: list[Sentence] = []
    for sentence in sentences:
        if sentence.text:
            kept.append(sentence)
        elif kept and "\n" in sentence.gap:
            kept[-1] = kept[-1]._replace(gap=sentence.gap)
    inner = (text + (gap or ("" if text.endswith(tuple("。！？")) else " ")) for text, gap in kept[:-1])
    return "".join(inner) + (kept[-1].text if kept else "")
