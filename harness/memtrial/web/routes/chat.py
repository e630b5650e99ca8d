"""A conversation, and the audit of one of its replies."""

from typing import Annotated

from fastapi import APIRouter, Depends, Query
from pydantic import Field
from starlette.responses import HTMLResponse

from memtrial.web.rendering import page
from memtrial.web.routes.schemas import Body, Limit
from memtrial.web.site import SiteDep, refuse_user
from memtrial_agents.chat import LONGEST_CONVERSATION_NAME, LONGEST_MESSAGE, Turn
from memtrial_agents.chat.turns import without_footnote

api = APIRouter(tags=["Chat"], dependencies=[Depends(refuse_user)])
pages = APIRouter()

Conversation = Annotated[str, Query(max_length=LONGEST_CONVERSATION_NAME)]


class Message(Body):
    message: str = Field(max_length=LONGEST_MESSAGE)
    conversation: str = Field("default", max_length=LONGEST_CONVERSATION_NAME)


@api.get("/chat")
def list_turns(site: SiteDep, conversation: Conversation = "default", limit: Limit = 50) -> list[Turn]:
    """The last turns, oldest first. A turn's id is that of a decision, so `/why/{id}` is its audit."""
    return site.chat.turns(conversation, limit)


@api.post("/chat")
def say(site: SiteDep, body: Message) -> Turn:
    """Send a message. If plain rules answered and not the model, `notice` says why."""
    return site.chat.say(body.message, body.conversation)


@pages.get("/chat")
def chat_page(site: SiteDep, conversation: Conversation = "default", turn: str = "") -> HTMLResponse:
    turns = site.chat.turns(conversation)
    opened = next((each for each in turns if each.id == turn), None)
    return page(
        "chat.html",
        conversation=conversation,
        turns=turns,
        opened=opened,
        why=opened and site.reader.why(opened.id),
        learned=[site.reader.get(id) for id in opened.learned] if opened else [],
        has_model=site.judge.model is not None,
        without_footnote=without_footnote,
        longest=LONGEST_MESSAGE,
    )
