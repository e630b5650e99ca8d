"""One conversation of a history, in any of the shapes that chat tools and frameworks export."""

import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from datetime import UTC, date, datetime, time
from email.utils import parsedate_to_datetime
from functools import lru_cache
from typing import Any, NamedTuple

from memtrial.files.cells import as_text, fold
from memtrial.files.dates import read_date
from memtrial.files.ids import whole_number
from memtrial.files.nested import nested_value
from memtrial_agents.systems.base import Message
from memtrial_memory.internal import excerpt

_EXAMPLE = 'Write {"user_id": "ana", "time": "2026-03-31T09:00:00Z", "messages": [{"role": "user", "content": "Hi"}]}.'
# Names are folded, and the first that has a value counts.
_MESSAGES = ("messages", "chatmessages", "conversation", "conversations", "turns")
_TIMES = ("time", "timestamp", "createdat", "createtime", "startedat", "datetime", "date")
_ROLES = ("role", "from", "sender", "author", "speaker", "type")
_CONTENTS = ("content", "text", "value", "parts")
_TOOL_CALLS = ("toolcalls", "functioncall")
_SAME_ROLES = {"human": "user", "function": "tool"} | dict.fromkeys(("ai", "gpt", "model", "bot"), "assistant")
_USUAL_ROLES = ("user", "assistant", "system", "developer", "tool")
_TEXT_PARTS = (None, "text", "input_text", "output_text")
_SINCE_1970 = re.compile(r"(\d{9,10}?)(\d{3}|\d{6}|\d{9})?(?:\.(\d+))?")
_CLOCK = re.compile(r"(\d\d?):(\d\d)(?::(\d\d))? ?([ap]m)?(?: (?:utc|gmt))?$", re.IGNORECASE)

_folded = lru_cache(maxsize=1024)(fold)


class Conversation(NamedTuple):
    time: datetime | None
    messages: list[Message]
    """All of them. One may lack an id, or have no words."""
    members: Mapping[str, Any]

    def value(self, name: str) -> Any:
        """Of the conversation itself, or of its metadata."""
        names = (_folded(name), *["user"] * (name == "user_id"))
        found = _first(self.members, *names)
        found = _first(_members(self.members.get("metadata")), *names) if found is None else found
        return found.get("id") if isinstance(found, dict) else found


def conversations_in(value: Any) -> list[Any] | None:
    """Those of a list, or of an object that holds one and may name their user. None if it is one itself."""
    if isinstance(value, list):
        return value
    members = _members(value)
    own = _first(members, *_MESSAGES)
    for inner in members.values() if own is None else [own]:
        first = _members(inner[0]) if isinstance(inner, list) and inner else {}
        if "mapping" in first or isinstance(_first(first, *_MESSAGES), list):
            shared = {name: each for name, each in members.items() if name.endswith(("id", "user")) and name != "id"}
            return [shared | _members(each) for each in inner]
    return None


def read_conversation(record: Any) -> Conversation:
    """With no time of its own it has its last message's, so that no case sees a later one. Raises ValueError."""
    members = _members(record)
    if (listed := _listed(members)) is None:
        raise ValueError(f'it has no list of "messages". {_EXAMPLE}')
    parts = list(map(_message_members, listed))
    written = _first(members, *_TIMES)
    times = [_first(each, *_TIMES) for each in parts] if written is None else [written]
    latest = max((moment(each) for each in times if each is not None), default=None)
    return Conversation(latest, [_message(each, number) for number, each in enumerate(parts, 1)], members)


def moment(value: object, day: date | None = None) -> datetime:
    """A time with no zone is in UTC. `day` is its date, where a whole column has settled that. Raises ValueError."""
    text = as_text(value).strip()
    with suppress(ValueError, OverflowError, OSError):
        found = _read_moment(text, day)
        found.timestamp()
        return found.replace(tzinfo=found.tzinfo or UTC)
    raise ValueError(
        f'"{excerpt(text)}" is not a time that can be read one way only. Write it as 2026-03-31T09:00:00Z.'
    )


def _read_moment(text: str, day: date | None) -> datetime:
    if (count := _SINCE_1970.fullmatch(text)) and len(text.partition(".")[0]) in (9, 10, 13, 16, 19):
        return datetime.fromtimestamp(float(f"{count[1]}.{count[2] or ''}{count[3] or 0}"), UTC)
    with suppress(ValueError):
        return datetime.fromisoformat(text.upper().removesuffix(" UTC"))
    clock = _CLOCK.search(text)
    if not (day := day or read_date(text.removesuffix(clock[0]).strip(" ,T") if clock else text)):
        raise ValueError
    if not clock:
        found = parsedate_to_datetime(text) if ":" in text else datetime.combine(day, time(), UTC)
        if not found.tzinfo:  # a zone that it does not know
            raise ValueError
        return found
    hour = int(clock[1]) % 12 + 12 * (clock[4].lower() == "pm") if clock[4] else int(clock[1])
    return datetime.combine(day, time(hour, int(clock[2]), int(clock[3] or 0)))


def _members(record: Any) -> dict[str, Any]:
    return {_folded(name): value for name, value in record.items()} if isinstance(record, dict) else {}


def _first(members: Mapping[str, Any], *names: str) -> Any:
    """pandas writes a missing value as NaN, which equals nothing."""
    values = (members.get(name) for name in names)
    return next((value for value in values if value not in (None, "") and value == value), None)


def _listed(members: Mapping[str, Any]) -> list[Any] | None:
    if isinstance(nodes := members.get("mapping"), dict):
        return list(_shown_branch(nodes, members.get("currentnode")))[::-1]
    listed = _first(members, *_MESSAGES)
    listed = nested_value(listed) if isinstance(listed, str) else listed  # a database's column of JSON
    return listed if isinstance(listed, list) else None


def _shown_branch(nodes: Mapping[str, Any], last: Any) -> Iterator[Any]:
    """ChatGPT exports a tree, with a branch for each edit and retry. This goes from its current message to its root."""
    left = dict(nodes)
    if as_text(last) not in left:
        raise ValueError('it has a "mapping", but no "current_node" that says which branch to read. Add it.')
    while node := _members(left.pop(as_text(last), None)):
        if node.get("message"):
            yield node["message"]
        last = node.get("parent")


def _message_members(given: Any) -> dict[str, Any]:
    """LangChain wraps a message in "data" or "kwargs"."""
    members = _members(given)
    inner = _members(_first(members, "data", "kwargs"))
    return {"type": members.get("type")} | inner if "content" in inner and "content" not in members else members


def _message(members: Mapping[str, Any], number: int) -> Message:
    speaker = _first(members, *_ROLES)
    written = as_text(speaker.get("role") or speaker.get("type") if isinstance(speaker, dict) else speaker).strip()
    is_tool_call = written.endswith(("_call", "_call_output", "reasoning")) or any(map(members.get, _TOOL_CALLS))
    if not written or not (is_tool_call or any(name in members for name in _CONTENTS)):
        raise ValueError(f'message {number} needs a "role" and a "content". {_EXAMPLE}')
    role = _SAME_ROLES.get(written.lower(), written.lower())
    role = role if role in _USUAL_ROLES else written
    content = _first(members, *_CONTENTS)
    if not (text := _words(content)).strip() and isinstance(content, list):
        results = [part for part in content if isinstance(part, dict) and part.get("type") == "tool_result"]
        role, text = ("tool", _words([part.get("content") for part in results])) if results else (role, "")
    if written == "function_call_output":
        role, text = "tool", _words(members.get("output"))
    id = whole_number(as_text(_first(members, "id", "uuid", "messageid")).strip())
    return Message(id, role, text, as_text(members.get("name")))


def _words(content: Any) -> str:
    """Images, tool calls and a model's thinking are left out."""
    if isinstance(content, list):
        return "\n".join(filter(None, map(_words_of_part, content)))
    if isinstance(content, dict) and content.keys() & {"parts", "text", "content_type"}:
        return _words(content.get("parts") or content.get("text"))
    return as_text(content)


def _words_of_part(part: Any) -> str:
    if not isinstance(part, dict):
        return _words(part)
    if part.get("type") not in _TEXT_PARTS or part.get("thought"):
        return ""
    text = part.get("text", part.get("content"))
    return as_text(text.get("value") if isinstance(text, dict) else text)
