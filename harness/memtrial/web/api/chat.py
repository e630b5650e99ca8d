from typing import Annotated

from fastapi import APIRouter, Query
from pydantic import Field

from memtrial.web.api.schemas import Body, Limit
from memtrial.web.site import SiteDep
from memtrial_agents.chat import LONGEST_CONVERSATION_NAME, LONGEST_MESSAGE, Turn

router = APIRouter(tags=["Chat"])

Conversation = Annotated[str, Query(max_length=LONGEST_CONVERSATION_NAME)]


class Message(Body):
    message: str = Field(max_length=LONGEST_MESSAGE)
    conversation: str = Field("default", max_length=LONGEST_CONVERSATION_NAME)


@router.get("/chat")
def list_turns(site: SiteDep, conversation: Conversation = "default", limit: Limit = 50) -> list[Turn]:
    """The last turns, oldest first. A turn's id is that of a decision, so `/why/{id}` is its audit."""
    return site.chat.turns(conversation, limit)


@router.post("/chat")
def say(site: SiteDep, body: Message) -> Turn:
    """Send a message. If plain rules answered and not the model, `notice` says why."""
    return site.chat.say(body.message, body.conversation)
