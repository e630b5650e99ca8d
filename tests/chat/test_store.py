"""What a chat leaves in the store."""

from concurrent.futures import ThreadPoolExecutor

import pytest
from pydantic import TypeAdapter

from chat.rig import chatting, stored_text
from memtrial_agents.chat import LONGEST_MESSAGE, Chat, Turn
from memtrial_memory import ConflictError, InputError, Memory


def test_a_reply_is_audited_and_survives_a_restart(db_url):
    with Memory.open(db_url) as memory, Chat(memory) as chat:
        told = chat.say("I live in Lisbon. Remind me to call Bo.")
        asked, elsewhere = chat.say("Where do I live?"), chat.say("What are my tasks?", conversation="other")
    with Memory.open(db_url) as memory, Chat(memory) as chat:
        assert chat.turns() == [told, asked] and chat.turns(limit=1) == [asked]
        assert chat.turns("other") == [elsewhere] and chat.turns("unused") == []
        reasons = [memory.why(turn.id).because for turn in (asked, elsewhere)]
        assert tuple(reason.id for (reason,) in reasons) == told.learned
        assert [[episode.text for episode in reason.episodes] for (reason,) in reasons] == [[told.message]] * 2
    assert (asked.answered_by, asked.notice) == ("rules", "No model is configured.") and asked.notice in asked.reply
    assert TypeAdapter(Turn).validate_json(TypeAdapter(Turn).dump_json(told)) == told


def test_replies_do_not_crowd_out_decisions(memory):
    with Chat(memory) as chat:
        (window,) = chat.say("The deploy window is Friday.").learned
        replies = {chat.say("When is the deploy window?").id for _ in range(3)}
    deploy = memory.decide("Deploy on Friday.", because=[window])
    impact = memory.blast_radius(window)
    assert memory.decisions() == list(impact.decisions) == [deploy] and impact.edges == ((window, deploy.id),)
    assert {reply.id for reply in impact.replies} == replies and len(memory.decisions(agent="chat")) == 4
    assert memory.episodes(pending=True) == []
    memory.contradict(window)
    assert {memory.get(id).status for id in replies} == {"invalid"}


def test_a_reply_that_an_action_rests_on_counts_as_a_decision(local):
    with Chat(local) as chat:
        (window,) = chat.say("The deploy window is Friday.").learned
        reply = chat.say("When is the deploy window?")
    local.plan(reply.id, "deploy")
    assert [decision.id for decision in local.blast_radius(window).decisions] == [reply.id]


@pytest.mark.parametrize("by", ["phrase", "belief", "message"])
def test_an_erased_text_leaves_the_history(memory, by):
    with Chat(memory) as chat:
        told = chat.say("I live in Lisbon.")
        for message in ("Where do I live?", "Why?", "I like tea."):
            chat.say(message)
        message = memory.why(told.id).recalled[0]
        if by == "phrase":
            memory.erase(containing="lisbon")
        else:
            memory.erase(told.learned[0] if by == "belief" else message.id)
        assert [turn.message for turn in chat.turns()] == ["I like tea."]
        assert chat.say("Where do I live?").reply.startswith("I don't know.\n")
    assert by == "belief" or "Lisbon" not in stored_text(memory)


def test_turns_and_spending_move_with_an_export_and_go_with_the_namespace(memory, tmp_path):
    with chatting(memory) as (chat, _):
        turn, spent = chat.say("I live in Lisbon."), chat.spent_today()
    memory.export_to(tmp_path / "export.jsonl")
    with Memory.open(tmp_path / "copy.db") as copy:
        copy.import_from(tmp_path / "export.jsonl")
        assert Chat(copy).turns() == [turn] and Chat(copy).spent_today() == pytest.approx(spent) != 0
        copy.erase_namespace()
        assert (
            copy.namespace.database.read(lambda tx: tx.rows("SELECT id FROM turns UNION SELECT id FROM spending")) == []
        )


def test_namespaces_share_nothing(memory, db_url):
    with chatting(memory) as (chat, _):
        chat.say("I live in Lisbon.")
    with Memory.open(db_url, namespace="other") as other, Chat(other) as chat:
        assert (chat.turns(), chat.spent_today()) == ([], 0) and "Lisbon" not in chat.say("Where do I live?").reply


def test_threads_lose_no_turn(memory):
    messages = [text for number in range(8) for text in (f"The leader is node{number}.", "Who is the leader?")]
    with Chat(memory) as chat, ThreadPoolExecutor(4) as threads:
        said = [chat.say(messages[0]), *threads.map(chat.say, messages[1:])]
        assert set(chat.turns()) == set(said)
    assert len(memory.history("leader")) == 8 and len(memory.beliefs()) == 1


@pytest.mark.parametrize(
    ("message", "secret"),
    [
        ("The key is {}.", "value-from-the-environment"),
        ("Remember that staging takes {}", "sk-" + "a1" * 12),
        ("My password is {}", "hunter2!"),
        ("The database is postgresql://app:{}@db/app", "s3cr3t"),
    ],
)
def test_a_secret_reaches_neither_the_store_nor_a_belief(local, monkeypatch, message, secret):
    monkeypatch.setenv("SERVICE_TOKEN", "value-from-the-environment")
    turn = Chat(local).say(message.format(secret), conversation="value-from-the-environment")
    assert turn.message == message.format("[secret]") and turn.learned == ()
    assert secret not in stored_text(local) and "from-the-environment" not in stored_text(local)


def test_bad_input_is_refused_and_stores_nothing(local):
    with Chat(local) as chat:
        for arguments in (["x" * (LONGEST_MESSAGE + 1)], [" \n"], [None], ["Hello", ""], ["Hello", "x" * 201]):
            with pytest.raises(InputError):
                chat.say(*arguments)
        assert local.episodes() == []
        assert chat.say("a\x00b\ud800").message == "a\ufffdb\ufffd"
        assert len(chat.say("x" * LONGEST_MESSAGE).message) == LONGEST_MESSAGE
    with pytest.raises(ConflictError, match="closed"):
        chat.say("Hello")
    for cap in (-1, float("nan"), "1"):
        with pytest.raises(InputError, match="daily cap"):
            Chat(local, daily_cap=cap)
