"""Numbers as spreadsheets show them: 1.234,50 €, (12.00), 1 234."""

import re
import unicodedata
from collections.abc import Iterable
from decimal import Decimal

_LONGEST = 400
_CURRENCY = re.compile(
    r"(?:US|CA|AU|NZ|HK|R|C|A)?\$|[€£¥₹₩₽₺₪]|USD|EUR|GBP|JPY|CHF|CAD|AUD|NZD|CNY|INR|BRL|MXN|SEK|NOK|DKK|PLN|CZK|zł|kr\.?",
    re.IGNORECASE,
)
_MARKED = {
    mark: re.compile(
        rf"([-+]?)([1-9]\d{{0,2}}(?:[{group} '’]\d{{3}})+|[1-9]\d?(?:,\d\d)+{group}\d{{3}}|\d*)"  # or India's lakhs
        rf"(?:[{mark}](\d*))?(e[-+]?\d{{1,2}})?",
        re.IGNORECASE | re.ASCII,
    )
    for mark, group in ((".", ","), (",", "."))
}


def readings(text: str) -> dict[str, str]:
    """The number's plain digits, by each decimal mark with which the text makes sense. 1,234 has two."""
    if len(text) > _LONGEST:
        return {}
    before, *after = _CURRENCY.split(unicodedata.normalize("NFKC", text), maxsplit=1)
    if after and re.search(r"[\d.,]", before) and re.search(r"\d", after[0]):  # 12$34 is not 1234
        return {}
    bare = "".join([before, *after]).strip()
    bare = re.sub(r"^([-+−–])\s*", lambda sign: "+" if sign[1] == "+" else "-", bare)
    if accounting := re.fullmatch(r"\((.*)\)|(.*\d) ?-", bare):
        bare = "-" + (accounting[1] or accounting[2] or "").strip()
    found = {}
    for mark, form in _MARKED.items():
        if (parts := form.fullmatch(bare)) and (parts[2] or parts[3]):
            sign, whole, fraction, exponent = parts.groups("")
            number = Decimal(f"{sign}{re.sub(r'[^0-9]', '', whole) or 0}.{fraction or 0}{exponent}")
            digits = format(number if number else Decimal(0), "f")
            found[mark] = digits.rstrip("0").rstrip(".") if "." in digits else digits
    return found


def decimal_mark(column: Iterable[str]) -> str | None:
    """The mark that a column's unambiguous numbers all use, if there is one."""
    marks = {next(iter(found)) for found in map(readings, column) if len(found) == 1}
    return marks.pop() if len(marks) == 1 else None
