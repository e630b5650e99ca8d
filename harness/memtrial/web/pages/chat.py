"""A conversation, and the audit of one of its replies."""

from fastapi import APIRouter
from starlette.responses import HTMLResponse

from memtrial.web.api.chat import Conversation
from memtrial.web.rendering import page
from memtrial.web.site import SiteDep
from memtrial_agents.chat import LONGEST_MESSAGE
from memtrial_agents.chat.turns import without_footnote

router = APIRouter()


@router.get("/chat")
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
