"""A conversation, the audit of one of its replies, and the list of conversations."""

from typing import Annotated

from fastapi import APIRouter, Query
from pydantic import Field
from starlette.responses import HTMLResponse, RedirectResponse, Response

from memtrial.web.rendering import address, page
from memtrial.web.routes.schemas import Body, Limit, Offset
from memtrial.web.site import Site, UsersSiteDep
from memtrial_agents.chat import LONGEST_CONVERSATION_NAME, LONGEST_MESSAGE, Turn, conversations
from memtrial_agents.chat.turns import disputed_sides, without_footnote
from memtrial_memory.internal import Window, storable

api = APIRouter(tags=["Chat"])
pages = APIRouter()

Conversation = Annotated[str, Query(max_length=LONGEST_CONVERSATION_NAME)]
_TURNS = 50
_LISTED = 20


class Message(Body):
    message: str = Field(max_length=LONGEST_MESSAGE)
    conversation: str = Field("default", max_length=LONGEST_CONVERSATION_NAME)
    seen: str | None = Field(
        None,
        max_length=64,
        description="The id of the last turn that you saw, or an empty string. A message that is sent again gets the "
        "same turn back, and one that is behind the conversation gets 409.",
    )


@api.get("/chat")
def list_turns(
    site: UsersSiteDep, conversation: Conversation = "default", limit: Limit = 50, offset: Offset = 0
) -> list[Turn]:
    """The last turns before the last `offset`, oldest first. A turn is a decision, so `/why/{id}` is its audit."""
    return site.chat.turns(conversation, limit, offset=offset, user_id=_user(site))


@api.post("/chat")
def say(site: UsersSiteDep, body: Message) -> Turn:
    """Send a message. If plain rules answered and not the model, `notice` says why."""
    return site.chat.say(body.message, body.conversation, user_id=_user(site), seen=body.seen)


@api.get("/chat/conversations")
def list_conversations(site: UsersSiteDep, limit: Limit = 50, offset: Offset = 0) -> list[conversations.Conversation]:
    """The one with the latest turn comes first."""
    return list(site.reader.engine.read(lambda reader: conversations.listed(reader, Window(limit, offset))))


@pages.get("/chat")
def chat_page(
    site: UsersSiteDep, conversation: Conversation = "default", turn: str = "", offset: Offset = 0
) -> Response:
    """A `turn` is opened wherever it is, whatever the conversation and the offset."""
    read, user = site.reader.engine.read, _user(site)
    place = read(lambda reader: conversations.place_of(reader, storable(turn))) if turn else None
    if place and place[1] != (user or ""):
        return RedirectResponse(address("/chat", user_id=place[1], turn=turn))
    name = place[0] if place else storable(conversation).strip()
    total = read(lambda reader: conversations.length(reader, name))
    if place:
        offset = read(lambda reader: conversations.length(reader, name, after=turn)) // _TURNS * _TURNS
    offset = min(offset, max(total - 1, 0))
    turns = site.chat.turns(name, _TURNS, offset=offset, user_id=user)
    opened = next((each for each in turns if each.id == turn), None)
    why = site.reader.why(opened.id) if opened else None
    return page(
        "chat.html",
        conversation=name,
        user_id=user,
        turns=turns,
        offset=offset,
        step=_TURNS,
        total=total,
        is_lost=bool(turn and not place),
        opened=opened,
        why=why,
        disputed=disputed_sides(opened, why) if opened and why else [],
        learned=[site.reader.get(id) for id in opened.learned] if opened else [],
        ended=[site.reader.get(edit.old) for edit in opened.edits if edit.old] if opened else [],
        has_model=site.judge.model is not None,
        without_footnote=without_footnote,
        longest=LONGEST_MESSAGE,
    )


@pages.get("/chat/conversations")
def conversations_page(site: UsersSiteDep, q: str = "", offset: Offset = 0) -> HTMLResponse:
    read, window, words = site.reader.engine.read, Window(_LISTED, offset), q.strip()
    return page(
        "conversations.html",
        user_id=_user(site),
        q=words,
        found=read(
            lambda reader: (
                conversations.search(reader, words, window) if words else conversations.listed(reader, window)
            )
        ),
        without_footnote=without_footnote,
        longest=LONGEST_CONVERSATION_NAME,
    )


def _user(site: Site) -> str | None:
    return site.reader.engine.user or None
