"""Clauses such as "for tickets after 1 March 2026", and the days that they admit."""

import calendar
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from datetime import date

from memtrial.files.dates import MONTHS, read_date

_MONTH = rf"(?:{'|'.join(sorted(MONTHS, key=len, reverse=True))})\b"
_DAY = r"\d\d?(?:st|nd|rd|th)?\b"
_DATE = (
    r"\d{4}[-/]\d\d?[-/]\d\d?|\d\d?[/.]\d\d?[/.]\d{4}"
    rf"|(?:{_DAY} (?:of )?{_MONTH}|{_MONTH}\.? {_DAY})(?:,? \d{{4}})?|{_MONTH} \d{{4}}|20\d\d(?=[.,;:)]|$)"
)
_FROM = ("on or after", "since", "from", "starting", "starting on", "as of", "effective", "between", ">=")
_AFTER = ("after", "later than", "newer than", ">")
_BEFORE = ("before", "prior to", "earlier than", "older than", "<")
_UNTIL = ("on or before", "until", "till", "through", "up to", "expires", "expires on", "<=")
_ON = ("only on", "only in", "dated", "during")
_WORDS = "|".join(sorted((*_FROM, *_AFTER, *_BEFORE, *_UNTIL, *_ON), key=len, reverse=True))
_CLAUSE = re.compile(rf"(?<![\w-])({_WORDS}):? ?(?:the )?({_DATE})(?: ?(?:and|to|–|-) ?(?:the )?({_DATE}))?", re.I)
_SENTENCE_END = re.compile(r"(?<=[.;!?])\s+(?=[^\d\s])|\n[ \t]*[-*]\s")
_EXCLUDES = re.compile(r"\b(not apply|n't apply|not valid|except|excluding|ignore)\b|\b(not|no) $", re.I)
# "Never escalate tickets before X" may be meant for either side of X, and "fixed since X" for the other.
_UNCLEAR = re.compile(r"^\W*(do not|don't|never)\b|\b(fixed|resolved|no longer|unless)\b", re.I)


@dataclass(frozen=True)
class Clause:
    written: str
    first: int
    last: int
    """Days, as ordinals."""
    excludes: bool = False

    def admits(self, day: date) -> bool:
        return (self.first <= day.toordinal() <= self.last) != self.excludes


def clauses_in(text: str, year: int | None) -> list[Clause]:
    """The alternatives that the text offers. `year` is for dates that have none."""
    found: list[Clause] = []
    for sentence in _SENTENCE_END.split(text):
        bounds = list(_bounds(" ".join(re.sub(r"[*`]", "", sentence).split()), year))
        if len(bounds) == 2 and bounds[0].excludes == bounds[1].excludes:
            first, last = max(bound.first for bound in bounds), min(bound.last for bound in bounds)
            if first <= last:  # "after X and before Y" is one span, and "before X or after Y" two
                written = " … ".join(bound.written for bound in bounds)
                bounds = [replace(bounds[0], written=written, first=first, last=last)]
        found += bounds
    return found


def _bounds(sentence: str, year: int | None) -> Iterator[Clause]:
    for match in _CLAUSE.finditer(sentence):
        word, lead = match[1].lower(), sentence[max(match.start() - 200, 0) : match.start()]
        span, end = _span(match[2], year), _span(match[3], year) if match[3] else None
        if not span or _UNCLEAR.search(lead):
            continue
        if word in _FROM:
            first, last = span[0], end[1] if end else date.max.toordinal()
        elif word in _AFTER:
            first, last = span[1] + 1, date.max.toordinal()
        elif word in _ON:
            first, last = span[0], (end or span)[1]
        else:
            first, last = 0, span[0] - 1 if word in _BEFORE else span[1]
        yield Clause(match[0], first, last, bool(_EXCLUDES.search(lead)))


def _span(text: str, year: int | None) -> tuple[int, int] | None:
    """The first and last day of a day, a month or a year."""
    if text.isdecimal():
        return date(int(text), 1, 1).toordinal(), date(int(text), 12, 31).toordinal()
    if re.fullmatch(r"[a-z]+ \d{4}", text, re.I) and (start := read_date(f"1 {text}")):
        return start.toordinal(), start.toordinal() + calendar.monthrange(start.year, start.month)[1] - 1
    day = read_date(text) or (read_date(f"{text} {year}") if year else None)
    return (day.toordinal(), day.toordinal()) if day else None
