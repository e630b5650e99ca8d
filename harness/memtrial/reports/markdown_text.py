"""Users' text in Markdown. Backslashes do not stop a mention or a link on GitHub, and a code span does."""

import re

from memtrial_memory.internal import excerpt

_UNSEEN = re.compile("[\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
_WORD = re.compile(r"(\(?)`([^`]+)`([.,;:)]*)(?= |$)|\S+")
_PLAIN = re.compile(r"""(?:[^\W_]|(?<=[^\W_])_(?=[^\W_])|[-.,;:'"()%/?=+…])+""")
_ACTIVE = re.compile(r"(?i)://|www\.|\w\.[a-z]{2}|:[\w+-]+:|gh-\d")
_STARTS_A_LIST = re.compile(r"\d+[.)]|[-+]+")


def code(text: str, limit: int = 80) -> str:
    """One line that shows as it was written."""
    line = _line(text, limit) or " "
    fence = "`" * (1 + max(map(len, re.findall("`+", line)), default=0))
    pad = " " if "`" in line else ""
    return f"{fence}{pad}{line}{pad}{fence}"


def prose(text: str, limit: int = 400) -> str:
    """A sentence with users' text somewhere in it. Any word that could be markup becomes code."""

    def shown(word: re.Match[str]) -> str:
        if word[2]:
            return f"{word[1]}{code(word[2], limit)}{word[3]}"
        active = _ACTIVE.search(word[0]) or (word.start() == 0 and _STARTS_A_LIST.fullmatch(word[0]))
        return word[0] if _PLAIN.fullmatch(word[0]) and not active else code(word[0], limit)

    return _WORD.sub(shown, _line(text, limit))


def table(headers: list[str], rows: list[list[str]]) -> str:
    """The cells are Markdown already. A bar ends a cell even inside a code span."""
    lines = [headers, ["---"] * len(headers), *rows]
    return "\n".join("| " + " | ".join(cell.replace("|", "\\|") for cell in line) + " |" for line in lines)


def _line(text: str, limit: int) -> str:
    return _UNSEEN.sub("\ufffd", excerpt(text, limit))
