"""Pulling tickets from a paged JSON API into a new file of cases."""

import asyncio
import json
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from datetime import UTC, datetime
from itertools import count
from pathlib import Path
from typing import Any

import aiohttp

from memtrial.curation.cases.paging import Paging, says_more
from memtrial.curation.cases.ticket_api import ClientCredentials, TicketApi, require_address
from memtrial.curation.output import Written, require_output, write_rows
from memtrial.files import limits
from memtrial.files.cells import as_text
from memtrial.files.table import require_shape
from memtrial.files.text import require_size
from memtrial.wording import public
from memtrial_agents.core.json_paths import follow
from memtrial_memory import InputError
from memtrial_memory.internal import excerpt

_REQUEST_SECONDS = 60
_EMPTY_PAGES = 100


@dataclass(frozen=True)
class Pull:
    url: str
    credentials: ClientCredentials | None = None
    headers: Mapping[str, str] = field(default_factory=dict)
    paging: Paging = field(default_factory=Paging)
    id_path: str = "id"
    columns: Mapping[str, str] = field(default_factory=dict)
    """Each column's path in a ticket. With none, every value is kept."""
    limit: int | None = None


def pull_cases(pull: Pull, out: Path) -> Written:
    """Write every page or nothing. If `out` is a folder, the file is named after the time."""
    require_address(pull.url)
    if out.is_dir() or not out.suffix:
        stamp = datetime.now(UTC).strftime("%Y%m%dT%H%M%SZ")
        names = (out / f"pull-{stamp}{f'-{n}' if n > 1 else ''}.csv" for n in count(1))
        out = next(name for name in names if not name.exists())
    require_output(out)
    rows, notes = asyncio.run(_fetch(pull))
    if not rows:
        raise InputError(f"{public(pull.url)} has no tickets, so nothing was written. Check its filters.")
    columns = list(dict.fromkeys(column for row in rows for column in row))
    require_shape(len(columns), len(rows), public(pull.url))
    unfilled = [column for column in pull.columns if not any(row[column] for row in rows)]
    notes += [f'No ticket has a value at "{pull.columns[column]}", so {column} is empty.' for column in unfilled]
    return write_rows(out, columns, rows, notes)


async def _fetch(pull: Pull) -> tuple[list[dict[str, str]], list[str]]:
    timeout = aiohttp.ClientTimeout(total=_REQUEST_SECONDS)
    async with aiohttp.ClientSession(timeout=timeout) as client:
        api = TicketApi(client, pull.headers, pull.credentials)
        rows: dict[str, dict[str, str]] = {}
        url: str | None = pull.url
        received = size = stale_pages = 0
        visited = set()
        while url:
            visited.add(url)
            page = await api.get(url)
            tickets, known, redact = pull.paging.tickets(page, url), len(rows), api.redactor()
            for ticket in tickets:
                row = {column: redact(text) for column, text in _row(ticket, pull).items()}
                rows[row["id"]] = row  # a ticket that changes during the pull may come twice
                size += len(json.dumps(row, ensure_ascii=False))
                if len(rows) == pull.limit:
                    return list(rows.values()), sorted(api.warnings)
            require_size(size, limits.FILE_BYTES, f"What {public(url)} holds")
            received += len(tickets)
            stale_pages = stale_pages + 1 if len(rows) == known else 0
            url = pull.paging.after(page, url, len(tickets))
            if url in visited and not tickets:  # a stream's end points at itself
                break
            if url and (url in visited or stale_pages > (2 if tickets else _EMPTY_PAGES)):
                raise InputError(f"{public(url)} keeps giving the same page. Check the options for paging.")
    if says_more(page, received):
        if len(visited) == 1:
            raise InputError(
                f"{public(pull.url)} tells of more than the {received} tickets of its first page, but not where. "
                "Give --page-param, --offset-param, or --next with --cursor-param."
            )
        api.warnings.add(f"The API says that it has more than the {received} tickets that it gave.")
    return list(rows.values()), sorted(api.warnings)


def _row(ticket: dict[str, Any], pull: Pull) -> dict[str, str]:
    case_id = _at(ticket, pull.id_path)
    if not case_id:
        members = excerpt(", ".join(ticket), 200)
        raise InputError(f'A ticket has no "{pull.id_path}". Give the path to its id with --id. It has {members}.')
    cells = {column: _at(ticket, path) for column, path in pull.columns.items()} or dict(_flattened(ticket))
    return {"id": case_id} | {column: text for column, text in cells.items() if column.casefold() != "id"}


def _at(ticket: dict[str, Any], path: str) -> str:
    found = [ticket[path]] if path in ticket else follow(ticket, path)
    return as_text(found[0] if len(found) == 1 else found or None)


def _flattened(value: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, str]]:
    for name, member in value.items():
        if isinstance(member, dict):
            yield from _flattened(member, f"{prefix}{name}.")
        else:
            yield as_text(prefix + name), as_text(member)
