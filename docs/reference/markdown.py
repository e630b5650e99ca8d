"""Pieces of Markdown, as GitHub reads it."""

import re
from collections.abc import Iterable, Sequence


def page(title: str, source: str, blocks: Iterable[str]) -> str:
    notice = f"> This page is generated from {source}. To change it, edit the code and run `make docs`."
    return "\n\n".join([f"# {title}", notice, *filter(None, blocks)]) + "\n"


def prose(text: str) -> str:
    """Plain text with `code` in it. Outside the code, whatever Markdown would take for markup is escaped."""
    return re.sub(r"(`[^`]*`)|[*<$~\\]", lambda found: found[1] or f"\\{found[0]}", text)


def split_default(text: str) -> tuple[str, str]:
    """A description, and the default that its last sentence gives in words, if it does."""
    found = re.fullmatch(r"(?s)(.*?)(?:Default: |The default is )((?:(?!\. ).)*)\.", text)
    return (found[1], found[2]) if found else (text, "")


def code(text: object) -> str:
    return f"`{text}`"


def fenced(language: str, text: str) -> str:
    return f"```{language}\n{text}\n```"


def link(label: str, heading: str) -> str:
    anchor = re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-")
    return f"[{label}](#{anchor})"


def either(choices: Iterable[str]) -> str:
    *others, last = choices
    return f"{', '.join(others)} or {last}" if others else last


def bounds(least: float | None, most: float | None, above: float | None = None) -> str:
    """A number's range, to follow the name of its type."""
    if least is not None and most is not None:
        return f", {least:,.10g} to {most:,.10g}"
    limits = {"at least": least, "above": above, "at most": most}
    return "".join(f", {words} {limit:,.10g}" for words, limit in limits.items() if limit is not None)


def table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    """A column that is empty in every row is left out, and so is a table with no rows."""
    cells = [[" ".join(cell.split()).replace("|", r"\|") for cell in row] for row in rows]
    used = [column for column in range(len(header)) if any(row[column] for row in cells)]
    lines = ["| " + " | ".join(row[column] for column in used) + " |" for row in (header, *cells)]
    return "\n".join([lines[0], "|---" * len(used) + "|", *lines[1:]]) if cells else ""
