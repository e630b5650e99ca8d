"""The chat with a model: the real clients, against scripted loopback servers."""

import json
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from chat.rig import LISBON, PRICE, chatting, citing, judgement, learns_lisbon, prompt_of, scripted, stored_text
from memtrial.mcp.tools import inspection_tools
from memtrial_agents.chat import Chat
from memtrial_agents.models.bedrock import BedrockModelConfig
from memtrial_agents.models.openai import OpenAIModelConfig
from support import bedrock_server
from support.bedrock_server import converse, tool_use
from support.model_server import JsonServer, Response, calling


def using(*calls):
    """Calls these tools, and then replies with their results."""

    def reply(prompt):
        return (
            " ".join(each["result"] for each in prompt["tool_results"]) if "tool_results" in prompt else calling(*calls)
        )

    return reply


def test_it_learns_through_the_judge_and_rests_only_on_what_it_cites(memory):
    other = memory.believe("lunch", "Lunch is at noon.")
    with chatting(memory) as (chat, server):
        told, asked = chat.say("I live in Lisbon."), chat.say("Where does the user live?")
    assert (asked.reply, asked.answered_by, asked.notice) == (LISBON["text"], "model", "")
    why = memory.why(asked.id)
    (reason,) = why.because
    assert (reason.id,) == told.learned and [episode.text for episode in reason.episodes] == [told.message]
    assert {each.text for each in why.recalled} == {other.text, told.message, asked.message}
    assert prompt_of(server.requests[-1])["last_turns"] == [{"user": told.message, "you": LISBON["text"]}]
    assert server.requests[-1]["messages"][-1]["content"].endswith(f"\n{asked.message}")


def test_bedrock_learns_and_uses_a_tool(memory, monkeypatch):
    def reply(prompt):
        if "tool_results" not in prompt:
            return converse(tool_use("add_task", {"text": "Call Bo."}))
        return converse(citing(prompt))

    config = BedrockModelConfig(model="scripted", price=PRICE)
    with JsonServer(scripted(reply, lambda prompt: converse(learns_lisbon(prompt)))) as server:
        for name, value in bedrock_server.environment(server).items():
            monkeypatch.setenv(name, value)
        with Chat(memory, config, tools=inspection_tools(memory)) as chat:
            turn = chat.say("I live in Lisbon. Remind me to call Bo.")
            assert chat.spent_today() == pytest.approx(3 * (30 * 1 + 5 * 2) / 1e6)
    assert (turn.reply, turn.tools) == (f"{LISBON['text']}\n\n{turn.report}", ("add_task",))
    assert turn.report.startswith("Noted: You live in Lisbon.\nAdded a task: Call Bo.")
    assert [memory.get(id).text for id in turn.learned] == [LISBON["text"], "Call Bo."]
    assert {"verdicts", "why"} < {tool["toolSpec"]["name"] for tool in server.requests[1]["toolConfig"]["tools"]}


def test_it_completes_a_task_by_the_id_that_it_was_shown(local):
    task = local.add_task("Call Bo.")
    with chatting(local, lambda prompt: using(("complete_task", {"id": task.id[:8]}))(prompt)) as (chat, server):
        assert chat.say("I called Bo").tools == ("complete_task",)
    assert [each["id"] for each in prompt_of(server.requests[1])["open_tasks"]] == [task.id[:8]]
    assert local.get(task.id).status == "done"


def test_what_a_tool_shows_is_on_the_record_and_is_erased_with_it(memory):
    old = memory.believe("office", "The office is in Faro.")
    memory.believe("office", "The office is in Braga.")
    with chatting(memory, using(("why", {"id": old.id}))) as (chat, _):
        turn = chat.say("Where was the office before?")
        assert "Faro" in turn.reply and old.id in {reason.id for reason in memory.why(turn.id).recalled}
        memory.erase(old.id)
        assert chat.turns() == [] and "Faro" not in stored_text(memory)


def test_a_wrong_call_is_explained_to_the_model(local):
    calls = [("believe", {}), ("recall", {"k": "many"}), ("why", {"id": "nothing"}), ("add_task", {"text": " "})]
    with chatting(local, using(*calls)) as (chat, _):
        turn = chat.say("Hello")
    for words in ('"believe" is not one of', "query: Field required", "has the id", "The task is empty"):
        assert words in turn.reply
    assert turn.tools == ("recall", "why", "add_task") and local.tasks() == []


def test_the_tool_loop_ends_and_nothing_is_done_twice(local):
    with chatting(local, lambda prompt: calling(*[("add_task", {"text": "Phone Bo."})] * 9)) as (chat, server):
        turn = chat.say("Remind me to call Bo")
    assert ["tools" in request for request in server.requests] == [False, True, True, True, False]
    assert len(prompt_of(server.requests[-1])["tool_results"]) == 12
    assert turn.answered_by == "rules" and "Phone Bo." in turn.reply and len(local.tasks()) == 1


def test_a_model_without_tools_still_answers_and_leaves_tasks_to_the_rules(local):
    with chatting(local) as (chat, server):
        answer = server.respond
        server.respond = lambda r: Response(400, "scripted does not support tools") if "tools" in r else answer(r)
        assert chat.say("I live in Lisbon.").answered_by == "model"
        assert "cannot call tools" in chat.say("Remind me to call Bo").notice
    assert sum("tools" in request for request in server.requests) == len(local.tasks()) == 1


def test_an_invented_citation_is_no_reason(local):
    with chatting(local, lambda prompt: "<think>hm</think>Order [12345678] is late [deadbeef].") as (chat, _):
        turn = chat.say("Hello")
    assert turn.reply == "Order [12345678] is late." and local.why(turn.id).because == ()


@pytest.mark.parametrize("failure", [Response(401, "wrong key"), "not JSON", judgement(LISBON | {"text": "..."})])
def test_when_the_judge_fails_the_rules_learn_and_nothing_is_left_pending(memory, failure):
    with chatting(memory, judge=lambda prompt: failure) as (chat, server):
        turn = chat.say("I live in Lisbon.")
    assert turn.answered_by == "rules" and turn.notice.startswith("The model failed") and turn.notice in turn.reply
    assert [belief.key for belief in memory.beliefs()] == ["user.home"] and len(server.requests) == 1
    assert memory.episodes(pending=True) == []


def test_when_only_the_reply_fails_what_the_judge_learned_stands(local):
    with chatting(local, lambda prompt: Response(401, "wrong key")) as (chat, _):
        told, asked = chat.say("I live in Lisbon."), chat.say("Where do I live?")
    assert told.reply.startswith("Noted: You live in Lisbon.") and asked.reply.startswith("You live in Lisbon.")
    assert [belief.key for belief in local.beliefs()] == [LISBON["key"]]


def test_a_model_that_cannot_be_set_up_is_reported_in_the_reply(local):
    config = OpenAIModelConfig(model="m", base_url="http://127.0.0.1:1/v1", api_key="env:UNSET_CHAT_KEY")
    with Chat(local, config) as chat:
        assert "UNSET_CHAT_KEY is not set" in chat.say("Hello").reply


def test_what_is_forgotten_is_not_shown_again(memory):
    with chatting(memory) as (chat, server):
        for message in ("I live in Lisbon.", "Where do I live?"):
            chat.say(message)
        sent = len(server.requests)
        assert chat.say("Forget that I live in Lisbon").answered_by == "rules"
        assert chat.say("Where do I live?").reply == "I do not know."
    assert "Lisbon" not in json.dumps(server.requests[sent:])


def test_a_belief_that_falls_during_the_call_is_not_rested_on(memory):
    belief = memory.believe("office", "The office is in Faro.")
    with chatting(memory, lambda prompt: memory.contradict(belief.id) and citing(prompt)) as (chat, _):
        turn = chat.say("Where is the office?")
    assert "changed in my memory" in turn.reply and memory.why(turn.id).because == ()


def test_a_text_that_is_erased_during_the_call_is_not_stored_again(memory):
    memory.believe("office", "The office is in Faro.")
    with chatting(memory, lambda prompt: memory.erase(containing="Faro") and citing(prompt)) as (chat, _):
        assert "was erased" in chat.say("Where is the office?").reply
    assert "Faro" not in stored_text(memory)


def test_a_secret_is_neither_sent_nor_stored(local, monkeypatch):
    secret = "the-providers-own-key"
    monkeypatch.setenv("CHAT_CREDS", secret)

    def reply(prompt):
        return f"It is {secret}." if "tool_results" in prompt else calling(("add_task", {"text": secret}), (secret, {}))

    def judge(prompt):
        return judgement({"key": "k", "text": f"The key is {secret}.", "confidence": 1})

    with chatting(local, reply, judge, api_key="env:CHAT_CREDS") as (chat, server):
        assert chat.say(f"Try {secret}.").reply.startswith("It is [secret].\n")
    assert secret not in stored_text(local) + json.dumps(server.requests) and local.beliefs() == []


def test_closing_waits_for_a_reply_under_way(local):
    asked = threading.Event()

    def slowly(prompt):
        asked.set()
        return Response(200, "Hello.", delay=0.2)

    with chatting(local, slowly) as (chat, _), ThreadPoolExecutor(1) as thread:
        turn = thread.submit(chat.say, "Hello")
        assert asked.wait(30)
        chat.close()
        assert [each.reply for each in chat.turns()] == [turn.result(30).reply] == ["Hello."]
