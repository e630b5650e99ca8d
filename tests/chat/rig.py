"""A scripted model behind the real clients."""

import json
from contextlib import contextmanager

from memtrial_agents.chat import Chat
from memtrial_agents.core.config import Price
from memtrial_agents.models.openai import OpenAIModelConfig
from memtrial_agents.tools.memory_tools import read_only_tools
from support.model_server import ModelServer

PRICE = Price(input=1, output=2)
LISBON = {"key": "user.home_city", "text": "The user lives in Lisbon.", "confidence": 0.9}


def judgement(*claims, findings=()):
    return json.dumps({"findings": list(findings), "claims": list(claims)})


def learns_lisbon(prompt):
    return judgement(LISBON) if "I live in Lisbon" in prompt["evidence"] else judgement()


def prompt_of(request):
    content = request["messages"][-1]["content"]
    return json.loads((content if isinstance(content, str) else content[0]["text"]).partition("\n")[0])


def scripted(reply, judge=learns_lisbon):
    """Each is called with the JSON that the model was given."""

    def respond(request):
        prompt = prompt_of(request)
        return judge(prompt) if "evidence" in prompt else reply(prompt)

    return respond


def citing(prompt):
    return " ".join(f"{belief['text']} [{belief['id']}]" for belief in prompt["beliefs"][:1]) or "I do not know."


def config_for(server, **settings):
    return OpenAIModelConfig(**{"model": "scripted", "base_url": server.url, "price": PRICE, **settings})


@contextmanager
def chatting(memory, reply=citing, judge=learns_lisbon, daily_cap=1.0, **settings):
    with (
        ModelServer(scripted(reply, judge)) as server,
        Chat(memory, config_for(server, **settings), daily_cap, read_only_tools(memory)) as chat,
    ):
        yield chat, server


def stored_text(memory):
    """Every word in the store."""
    rows = memory.namespace.database.read(lambda tx: tx.rows("SELECT body FROM texts WHERE body IS NOT NULL"))
    return "\n".join(body for (body,) in rows)
