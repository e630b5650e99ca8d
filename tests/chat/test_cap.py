"""The daily cap."""

import threading
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import ExitStack
from itertools import islice

import pytest

from chat.rig import chatting, config_for, judgement, scripted
from memtrial_agents.chat import Chat
from memtrial_agents.core.config import Price
from memtrial_memory import Memory
from memtrial_memory.clock import DAY
from support.model_server import ModelServer, Response

# A call reserves $1.00, and costs $0.01 for each token that it writes.
BY_OUTPUT = {"price": Price(input=0, output=10_000), "max_tokens": 100}


def completion(text, **usage):
    return {"choices": [{"message": {"role": "assistant", "content": text}}], "usage": usage}


def writing(tokens):
    return {
        "reply": lambda prompt: completion("Hello.", prompt_tokens=1000, completion_tokens=tokens),
        "judge": lambda prompt: completion(judgement(), prompt_tokens=1000, completion_tokens=tokens),
    }


def test_every_call_counts_until_midnight_even_after_a_restart(memory):
    with chatting(memory, **writing(25), daily_cap=1.4, **BY_OUTPUT) as (chat, server):
        assert chat.say("Hello").answered_by == "model" and chat.spent_today() == pytest.approx(0.5)
        assert [request["max_tokens"] for request in server.requests] == [100, 100]
    with chatting(memory, **writing(25), daily_cap=1.4, **BY_OUTPUT) as (chat, server):
        turn = chat.say("I live in Lisbon.")
        assert turn.answered_by == "rules" and "daily cap of $1.4" in turn.reply and server.requests == []
        assert len(turn.learned) == 1 and memory.episodes(pending=True) == []
        memory.namespace.database.write(lambda tx: tx.execute("UPDATE spending SET reserved_at = reserved_at - ?", DAY))
        assert chat.spent_today() == 0 and chat.say("Hello").answered_by == "model"


def test_the_cap_can_fall_between_the_judge_and_the_reply(local):
    with chatting(local, **writing(25), daily_cap=1.1, **BY_OUTPUT) as (chat, server):
        assert "daily cap" in chat.say("Hello").notice and len(server.requests) == 1


def test_calls_under_way_count_for_every_connection(db_url):
    release = threading.Event()
    respond = scripted(**writing(100))
    with ExitStack() as stack:
        server = stack.enter_context(ModelServer(lambda request: release.wait(30) and respond(request)))
        memories = [stack.enter_context(Memory.open(db_url)) for _ in range(5)]
        chats = [stack.enter_context(Chat(memory, config_for(server, **BY_OUTPUT), 2.5)) for memory in memories]
        threads = stack.enter_context(ThreadPoolExecutor(5))
        turns = [threads.submit(chat.say, "Hello") for chat in chats]
        assert all("daily cap" in turn.result().notice for turn in islice(as_completed(turns, 30), 3))
        assert chats[0].spent_today() == pytest.approx(2)
        release.set()
        threads.shutdown()
        assert len(server.requests) == 2 and chats[0].spent_today() == pytest.approx(2)


@pytest.mark.parametrize(
    ("answer", "spent"),
    [
        (Response(401, "wrong key"), 0),
        (Response(429, "slow down", {"Retry-After": "0.01"}), 0),
        (completion("not JSON", prompt_tokens=9, completion_tokens=5), 0.05),
        (completion("no usage is given"), 1),
        (Response(200, b"x" * 1_100_000), 1),
    ],
)
def test_a_failed_call_costs_what_it_may_have(local, answer, spent):
    with chatting(local, judge=lambda prompt: answer, daily_cap=5, **BY_OUTPUT) as (chat, _):
        assert chat.say("Hello").answered_by == "rules" and chat.spent_today() == pytest.approx(spent)


def test_a_rejected_request_is_free_even_after_an_answered_one(local):
    script = writing(5) | {"reply": lambda prompt: Response(400, "bad request")}
    with chatting(local, **script, daily_cap=5, **BY_OUTPUT) as (chat, _):
        assert chat.say("Hello").answered_by == "rules" and chat.spent_today() == pytest.approx(0.05)


@pytest.mark.parametrize(
    ("settings", "assumed", "per_million"),
    [
        ({"model": "gpt-4o-mini", "price": None}, False, 0.15 + 0.6),
        ({"model": "gpt-4o-mini", "price": Price(input=2, output=3)}, False, 2 + 3),
        ({"model": "our-own-model", "price": None}, True, 15 + 75),
    ],
)
def test_the_price_is_given_or_listed_or_assumed_high(local, settings, assumed, per_million):
    with chatting(local, **writing(1000), **settings) as (chat, _):
        chat.say("Hello")
        assert (chat.price_is_assumed, chat.spent_today()) == (assumed, pytest.approx(2 * per_million / 1000))


def test_a_cap_of_nothing_stops_an_unpriced_model_but_not_a_free_one(local):
    with chatting(local, daily_cap=0, price=None) as (chat, server):
        assert "price is unknown" in chat.say("Hello").notice and server.requests == []
    with chatting(local, daily_cap=0, price=Price(input=0, output=0)) as (chat, _):
        assert chat.say("Hello").answered_by == "model"
