"""Finding a page's tickets and the page after it, in the ways that APIs usually offer."""

from dataclasses import dataclass
from typing import Any
from urllib.parse import parse_qsl, urlencode, urljoin, urlsplit

from memtrial.curation.cases.ticket_api import Page, require_address
from memtrial.files.cells import as_text, fold
from memtrial.wording import public
from memtrial_agents.core.json_paths import follow
from memtrial_memory import InputError
from memtrial_memory.internal import excerpt

_USUAL_LISTS = ("tickets", "results", "items", "data", "value", "records", "issues", "cases")
_ENVELOPES = ("links", "meta", "paging", "pagination", "pages", "responsemetadata", "pageinfo")
_NEXT = ("next", "nextpage", "nexturl", "nextlink", "nextpageurl", "nextrecordsurl", "@odata.nextlink")
_CURSOR_PARAMETERS = {
    "nextcursor": "cursor",
    "nextpagetoken": "pageToken",
    "nexttoken": "nextToken",
    "nextoffset": "offset",
}
_MORE = ("hasmore", "hasnext", "hasnextpage", "more")
_TOTALS = ("total", "totalcount", "totalsize", "totalitems", "count", "@odata.count")


@dataclass(frozen=True)
class Paging:
    """Whatever is not given is recognised from the reply."""

    items: str | None = None
    next: str | None = None
    cursor_param: str | None = None
    page_param: str | None = None
    offset_param: str | None = None

    def tickets(self, page: Page, url: str) -> list[dict[str, Any]]:
        found = follow(page.body, self.items) if self.items else _lists_in(page.body)
        if len(found) != 1 or not isinstance(found[0] or [], list):
            members = excerpt(", ".join(page.body), 200) if isinstance(page.body, dict) else "no list"
            raise InputError(
                f"{public(url)}: give the path to the list of tickets with --items. The reply has {members}."
            )
        if not all(isinstance(ticket, dict) for ticket in found[0] or []):
            raise InputError(f"{public(url)}: its list holds something other than objects. Name another with --items.")
        return list(found[0] or [])

    def after(self, page: Page, url: str, count: int) -> str | None:
        """The address of the next page, given that this one had `count` tickets."""
        metadata = _page_metadata(page.body)
        if any(metadata.get(name) is False for name in _MORE) or metadata.get("islast") is True:
            return None
        if parameter := self.page_param or self.offset_param:
            now = dict(parse_qsl(urlsplit(url).query)).get(parameter, "1" if self.page_param else "0")
            if not now.isdecimal():
                raise InputError(f'The address has {parameter}="{excerpt(now)}", which is not a number.')
            return _with_parameter(url, parameter, str(int(now) + (1 if self.page_param else count))) if count else None
        if self.next:
            name, pointer = "", next(iter(follow(page.body, self.next)), None)
        else:
            offered = [(name, metadata[name]) for name in (*_NEXT, *_CURSOR_PARAMETERS) if metadata.get(name)]
            name, pointer = offered[0] if offered else ("", page.next_link)
        if isinstance(pointer, dict):
            pointer = pointer.get("href") or pointer.get("link") or pointer.get("url") or pointer
        if not pointer:
            return None
        text = as_text(pointer)
        usual = "page" if name == "nextpage" and text.isdecimal() else _CURSOR_PARAMETERS.get(name)
        if not isinstance(pointer, dict) and (parameter := self.cursor_param or usual):
            return _with_parameter(url, parameter, text)
        if not text.startswith(("http://", "https://", "/", "?")):
            raise InputError(
                f"{public(url)} points to its next page with a cursor. Give the cursor's path with --next, "
                "and the parameter that takes it with --cursor-param."
            )
        return _on_same_server(url, text)


def says_more(page: Page, received: int) -> bool:
    """Whether the last page that could be found tells of tickets that were not received."""
    metadata = _page_metadata(page.body)
    totals = [total for name in _TOTALS if type(total := metadata.get(name)) is int]
    return any(metadata.get(name) is True for name in _MORE) or any(total > received for total in totals)


def _lists_in(body: Any) -> list[Any]:
    if not isinstance(body, dict):
        return [body]
    lists = {name: value for name, value in body.items() if isinstance(value, list)}
    usual = [value for name, value in lists.items() if fold(name) in _USUAL_LISTS]
    inner = body.get("data") or body.get("_embedded")
    return usual or list(lists.values()) or (_lists_in(inner) if isinstance(inner, dict) else [])


def _page_metadata(body: Any) -> dict[str, Any]:
    """What a page says about itself, at its top or in an envelope."""
    top = {fold(name): value for name, value in body.items()} if isinstance(body, dict) else {}
    envelopes = [top[name] for name in _ENVELOPES if isinstance(top.get(name), dict)]
    return {name: value for envelope in envelopes for name, value in _page_metadata(envelope).items()} | top


def _with_parameter(url: str, parameter: str, value: str) -> str:
    parts = urlsplit(url)
    query = [pair for pair in parse_qsl(parts.query, keep_blank_values=True) if pair[0] != parameter]
    return parts._replace(query=urlencode([*query, (parameter, value)])).geturl()


def _on_same_server(url: str, link: str) -> str:
    if link.startswith(("http", "//")):
        require_address(f"https:{link}" if link.startswith("//") else link)
    here, there = urlsplit(url), urlsplit(urljoin(url, link))
    if there.hostname != here.hostname or (there.port not in (here.port, 80, 443)):
        raise InputError(
            f"{public(url)} puts its next page at {public(there.geturl())}, which is another server and is not called. "
            "Pull from that address, or page with --page-param."
        )
    return there._replace(scheme=here.scheme, netloc=here.netloc).geturl()  # behind a proxy, APIs often write http://
