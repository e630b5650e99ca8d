"""Dates as people write them. Whether 01/02/2026 is in January is settled by its column, or not at all."""

import re
from collections.abc import Iterable
from datetime import date, datetime, timedelta
from typing import Literal

Order = Literal["day first", "month first"]

_MONTH_NAMES = "january february march april may june july august september october november december"
MONTHS = {name[:size]: number for number, name in enumerate(_MONTH_NAMES.split(), 1) for size in (9, 4, 3)}
_TIME = re.compile(r"[ ,T]+(?:at )?\d{1,2}:\d\d(?::\d\d(?:\.\d+)?)? ?(?:[ap]m)? ?(?:[a-z]{1,4}|[-+][\d:]{2,5})?$", re.I)
_WEEKDAY = re.compile(r"^(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,? ", re.I)
_YEAR_FIRST = re.compile(r"(\d{4})[-/.](\d\d?)[-/.](\d\d?)")
_YEAR_LAST = re.compile(r"(\d\d?)([-/.]) ?(\d\d?)\2 ?(\d{4}|\d\d)")
_DAY_MONTH = re.compile(r"(?P<day>\d\d?)(?:st|nd|rd|th|\.)?[ -](?:of )?(?P<month>[a-z]+)\.?,?[ -](?P<year>\d{4}|\d\d)")
_MONTH_DAY = re.compile(r"(?P<month>[a-z]+)\.? (?P<day>\d\d?)(?:st|nd|rd|th)?,? (?P<year>\d{4})")
_SERIAL = re.compile(r"[2-7]\d{4}(?:[.,]\d+)?")
_SERIAL_ZERO = date(1899, 12, 30)


def readings(text: str) -> dict[Order, date]:
    """The date, by each order in which the text makes sense."""
    text = " ".join(text.split())
    if len(text) > 60:
        return {}
    try:
        day: date | None = datetime.fromisoformat(text).date()
    except ValueError:
        text = _WEEKDAY.sub("", _TIME.sub("", text)).lower()
        if parts := _YEAR_LAST.fullmatch(text):
            first, second = int(parts[1]), int(parts[3])
            both: dict[Order, date | None] = {"day first": _date(parts[4], second, first)}
            if parts[2] != "." or not both["day first"]:  # where dates have dots, the day comes first
                both["month first"] = _date(parts[4], first, second)
            return {order: found for order, found in both.items() if found}
        day = _unambiguous(text)
    return {"day first": day, "month first": day} if day else {}


def column_order(column: Iterable[str]) -> Order | None:
    """The order that a column's unambiguous dates all use, if there is one."""
    orders = {next(iter(found)) for found in map(readings, set(column)) if len(found) == 1}
    return orders.pop() if len(orders) == 1 else None


def read_date(text: str, order: Order | None = None) -> date | None:
    """None if it is no date, or could be either of two."""
    found = readings(text)
    days = set(found.values())
    return days.pop() if len(days) == 1 else found.get(order) if order else None


def read_date_cell(text: str, order: Order | None) -> date | None:
    """A cell that has lost its format shows a date as the days since 1900."""
    return _SERIAL_ZERO + timedelta(int(text[:5])) if _SERIAL.fullmatch(text) else read_date(text, order)


def _unambiguous(text: str) -> date | None:
    if parts := _YEAR_FIRST.fullmatch(text):
        return _date(parts[1], int(parts[2]), int(parts[3]))
    if parts := _DAY_MONTH.fullmatch(text) or _MONTH_DAY.fullmatch(text):
        return _date(parts["year"], MONTHS.get(parts["month"], 0), int(parts["day"]))
    return None


def _date(year: str, month: int, day: int) -> date | None:
    century = 0 if len(year) == 4 else 2000 if int(year) < 69 else 1900  # as strptime has it
    try:
        return date(century + int(year), month, day)
    except ValueError:
        return None
