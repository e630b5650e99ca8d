"""Ways in which a change to one entry might be written into CSV or JSON. The caller reads each back to check it."""

import json
import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from itertools import islice

from memtrial_memory import Entry

Span = tuple[int, int]

_MOST_PLACES = 20
_LONGEST_RECORD = 5_000
_MEMBER_NAME = re.compile(r'"((?:[^"\\\n]|\\.)*)"\s*:\s*$')
_SPELLINGS: tuple[Callable[[str], str], ...] = (
    lambda words: json.dumps(words, ensure_ascii=False)[1:-1],
    lambda words: json.dumps(words)[1:-1],
    lambda words: json.dumps(json.dumps(words)[1:-1])[1:-1],  # JSON that was encoded twice
    lambda words: words,
    lambda words: words.replace('"', '""'),
    lambda words: words.replace('"', '""').replace("\n", "\r\n"),
)


def edits(text: str, old: Entry, new: Entry) -> Iterator[str]:
    for (start, stop), words in _rewordings(text, old, new):
        yield text[:start] + words + text[stop:]


def removals(text: str, entry: Entry) -> Iterator[str]:
    for head, value, _ in _values(entry.text):
        for place, _ in _places(text, value):
            for (start, stop), is_line in _holders(text, place):
                before, after = text[:start], text[stop:]
                name = _MEMBER_NAME.match(text, start, place[0] - 1)
                if name and not head.removesuffix(": ").endswith(name[1]):
                    continue  # a record's "text" goes with its record, and only "city": "Oslo" goes alone
                if is_line:
                    yield before + after
                elif after.lstrip().startswith(","):
                    yield before + after.lstrip()[1:].lstrip()
                else:
                    yield before.rstrip().removesuffix(",") + after
            yield text[: place[0]] + text[place[1] :]  # Letta's agents point at a block, so it is emptied


def insertions(text: str, neighbour: Entry, entry: Entry) -> Iterator[str]:
    """A copy of the neighbour's record with the entry's words and key, after it or before it."""
    keys = [re.split(r"[:/.]", each.key)[-1] for each in (neighbour, entry)]
    for place, words in _rewordings(text, neighbour, entry, any_name=True):
        for (start, stop), is_line in _holders(text, place):
            head, tail = text[start : place[0]], text[place[1] : stop]
            key = re.compile(rf'(?<![^",;\t |]){re.escape(keys[0])}(?![^",;\t\r\n}}|])')
            keyed = key.sub(lambda _: keys[1], head, count=1) + words + tail
            for copy in dict.fromkeys((keyed, head + words + key.sub(lambda _: keys[1], tail, count=1))):
                own = text[start:stop]
                if is_line:
                    gap = "" if own.endswith("\n") else "\r\n" if "\r\n" in text else "\n"
                else:
                    gap = "," + (text[len(text[:start].rstrip()) : start] or " ")
                yield text[:start] + own + gap + copy + text[stop:]
                yield text[:start] + copy + gap + own + text[stop:]


def _values(text: str) -> Iterator[tuple[str, str, str]]:
    """What the file may hold of an entry's text, between what the reader put around it, as in "Ana (person): ..."."""
    yield "", text, ""
    for label in islice(re.finditer(": ", text), _MOST_PLACES):
        head, rest = text[: label.end()], text[label.end() :]
        yield head, rest, ""
        for following in islice(re.finditer(r"; [^:;]+: ", rest), 3):
            yield head, rest[: following.start()], rest[following.start() :]
    if len(words := list(re.finditer(r"\S+", text))) < 10:  # a relation: "Ana works_at Acme"
        yield from ((text[: word.start()], word[0], text[word.end() :]) for word in words)


def _places(text: str, value: str) -> Iterator[tuple[Span, list[Callable[[str], str]]]]:
    """Where the value stands, and the spellings that would give it there."""
    by_spelling: dict[str, list[Callable[[str], str]]] = {}
    for spell in _SPELLINGS:
        by_spelling.setdefault(spell(value), []).append(spell)
    for written, spellings in by_spelling.items():
        for found in islice(re.finditer(rf"(?<!\w){re.escape(written)}(?!\w)", text), _MOST_PLACES):
            yield found.span(), spellings


def _rewordings(text: str, old: Entry, new: Entry, any_name: bool = False) -> Iterator[tuple[Span, str]]:
    for head, value, tail in _values(old.text):
        if new.text.startswith(head) and new.text.endswith(tail):
            words = new.text[len(head) : len(new.text) - len(tail)]
        elif any_name and head.endswith(": ") and not tail:  # the name comes from the key
            words = new.text.partition(": ")[2]
        else:
            continue
        for place, spellings in _places(text, value):
            quoted = ('"' + words.replace('"', '""') + '"', json.dumps(words))
            yield from ((place, each) for each in dict.fromkeys((*(spell(words) for spell in spellings), *quoted)))


def _holders(text: str, place: Span) -> Iterator[tuple[Span, bool]]:
    """The JSON value at this place, then the objects around it, each with its name, and last its line."""
    start, stop = place
    braces = [found.start() for found in re.compile("{").finditer(text, max(start - _LONGEST_RECORD, 0), start)]
    for opening in (start, start - 1, *reversed(braces[-50:])):
        with suppress(ValueError):
            end = json.JSONDecoder(strict=False).raw_decode(text, opening)[1]
            name = _MEMBER_NAME.search(text, max(opening - 200, 0), opening)
            first = name.start() if name else opening
            if end >= stop and text[max(first - 200, 0) : first].rstrip().endswith(("[", "{", ",")):
                yield (first, end), False
    yield (text.rfind("\n", 0, start) + 1, text.find("\n", stop) + 1 or len(text)), True
