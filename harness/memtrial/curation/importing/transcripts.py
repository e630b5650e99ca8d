"""Chat transcripts: a conversation in each record, or a message in each row."""

from collections.abc import Iterator, Sequence
from itertools import accumulate

from memtrial.curation.importing.messages import (
    LISTS,
    ROLES,
    Conversation,
    Turn,
    content_parts,
    messages_in,
    read_message,
    role_of,
    turns_of,
)
from memtrial.curation.importing.spans import LLM, Span
from memtrial.curation.importing.values import Record, decoded, first, folded, seconds
from memtrial.files.cells import as_text, fold
from memtrial_memory import InputError
from memtrial_memory.internal import excerpt

ROLE_COLUMNS = ("role", "from", "sender", "speaker", "author")
_TEXT_COLUMNS = ("content", "text", "message", "value", "body", "utterance", "parts")
_CONVERSATIONS = tuple(
    name + suffix
    for suffix in ("id", "")
    for name in ("conversation", "session", "thread", "chat", "dialogue", "ticket")
)
_CONVERSATION_IDS = tuple(name for name in _CONVERSATIONS if name.endswith("id"))
_TIMES = ("timestamp", "time", "createdat", "sentat", "created", "datetime", "date")
_POSITIONS = ("turn", "index", "position", "sequence", "seq")


def whole_transcript(record: Record, place: str) -> Conversation | None:
    """None if the record holds no list of messages."""
    members = folded(record)
    messages = next(filter(None, (messages_in(members.get(fold(name))) for name in LISTS)), None)
    if not messages:
        return None
    name = first(members, *_CONVERSATION_IDS, "id")
    source = f"conversation {as_text(name)}" if name is not None else place
    return Conversation(source, turns_of(messages), seconds(first(members, *_TIMES)))


def logged_request(record: Record, place: str) -> Span | None:
    """A request to a model, with its response. Like a trace, each repeats the history, so it is joined as one."""
    members = folded(record)
    request, response = members.get("request") or members.get("messages"), members.get("response")
    if not (response and messages_in(request)):
        return None
    started, session = seconds(first(members, *_TIMES)) or 0, as_text(first(members, *_CONVERSATION_IDS))
    return Span(place, "request", "", "request", LLM, started, request, response, session)


def without_snapshots(conversations: Sequence[Conversation]) -> list[Conversation]:
    """A program may save a conversation again after each turn. Only the last copy counts."""
    beginnings = [list(accumulate(each.turns, _chained, initial=0)) for each in conversations]
    continued = {beginning for own in beginnings for beginning in own[1:-1]}
    return [each for each, own in zip(conversations, beginnings, strict=True) if own[-1] not in continued]


def _chained(before: int, turn: Turn) -> int:
    return hash((before, turn.user, turn.reply))


def is_message(record: Record) -> bool:
    names = folded(record).keys()
    return bool(role_of(record) or (names & ROLE_COLUMNS and names & {*_TEXT_COLUMNS, "toolcalls"}))


def from_message_rows(rows: Sequence[tuple[str, Record]], name: str) -> Iterator[Conversation]:
    """Each row comes with its place. Rows with no conversation's id are one conversation, called `name`."""
    grouped: dict[str, list[tuple[Record, Record]]] = {}
    source = name
    for place, row in rows:
        members = folded(row)
        if (conversation := first(members, *_CONVERSATIONS)) is not None:  # a sheet may name it in its first row only
            source = f"conversation {as_text(conversation)}"
        spelled = {"role": first(members, *ROLE_COLUMNS), "content": content_parts(first(members, *_TEXT_COLUMNS))}
        message = {**row, **spelled, "tool_calls": decoded(members.get("toolcalls"))}
        if not role_of(message):
            if not spelled["role"] and "type" in row:  # an item of the Responses API, such as a web search
                continue
            raise InputError(
                f'{place}: "{excerpt(as_text(spelled["role"]), 40)}" is not a role. '
                f"Write one of {', '.join(dict.fromkeys(ROLES.values()))}."
            )
        grouped.setdefault(source, []).append((members, message))
    for source, group in grouped.items():
        for columns in (_TIMES, _POSITIONS):  # the later sort decides
            if all(seconds(first(members, *columns)) is not None for members, _ in group):
                group.sort(key=lambda pair: seconds(first(pair[0], *columns)) or 0)
        messages = [found for _, message in group if (found := read_message(message))]
        yield Conversation(source, turns_of(messages), seconds(first(group[0][0], *_TIMES)))
