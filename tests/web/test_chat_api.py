"""The chat's routes, and what its pages say without a script."""

import re
from concurrent.futures import ThreadPoolExecutor

from chat.rig import config_for, judgement, scripted
from support.model_server import ModelServer, Response
from support.report_trials import MARKUP
from web.served import serving


def test_conversations_are_listed_and_searched_for_each_user(app):
    chat = app.site.chat
    chat.say("I like tea.", "kitchen")
    first, _ = chat.say(f"The rate is 100% {MARKUP}", MARKUP), chat.say("Hello", MARKUP)
    anas = app.post("chat?user_id=ana", message="I live in Faro.", conversation="kitchen")
    chat.say("I live in Braga.", "erased")
    app.memory.erase(containing="Braga")
    assert [(each["name"], each["turns"]) for each in app.get("chat/conversations")] == [(MARKUP, 2), ("kitchen", 1)]
    assert app.get("chat/conversations", user_id="ana") == [{"name": "kitchen", "turns": 1, "latest": anas}]
    assert [turn["id"] for turn in app.get("chat", conversation=MARKUP, offset=1)] == [first.id]

    def found(**query):
        html = app.client.get("chat/conversations", params=query).text
        assert MARKUP not in html
        return html.count('<article class="conversation">')

    assert [found(q=words) for words in ("", "TEA kitchen", "0%", "%_", "faro", "braga")] == [2, 1, 1, 0, 0, 0]
    assert (found(q="faro", user_id="ana"), found(user_id="bo"), found(offset=1)) == (1, 0, 1)
    assert "user_id=ana" in app.client.get("chat", params={"turn": anas["id"]}).headers["location"]
    elsewhere = app.client.get("chat", params={"turn": anas["id"], "user_id": "bo"}).text
    assert "is not here" in elsewhere and "Faro" not in elsewhere


def test_a_change_replaces_what_it_names_and_nothing_else(local):
    def say(user, *messages):
        return [local.post(f"chat?user_id={user}", message=message)["reply"] for message in messages][-1]

    for user, first, second in (("a", "on Friday", "changed to"), ("b", "Friday", "is changed to")):
        answer = say(
            user, f"The team meeting is {first}.", f"The team meeting {second} Monday.", "When is the meeting?"
        )
        assert re.findall("Monday|Friday", answer) == ["Monday"]
    say("c", "I live in Lisbon.", "I moved to a new team.", "My dog is called Rex.", "My dog is 3 years old.")
    held = " ".join(each["text"] for each in local.get("beliefs", user_id="c", status="active")["beliefs"])
    assert re.findall("Lisbon|Rex|3 years", held) == ["3 years", "Rex", "Lisbon"]


def test_no_link_in_an_audit_leaves_the_users_view(local):
    for message in ("The limit is 300.", "The limit is 200. What is the limit?"):
        turn = local.site.chat.say(message, user_id="ana")
    html = local.client.get("chat", params={"turn": turn.id, "user_id": "ana"}).text.partition('id="audit"')[2]
    links = re.findall('href="(/memory[^"]*)', html)
    assert len(links) > 3 and [link for link in links if "user_id=ana" not in link] == []


def test_a_resend_while_the_model_is_answering_gets_the_same_turn(url, tmp_path):
    slowly = scripted(lambda prompt: Response(200, "Hello.", delay=0.3), lambda prompt: judgement())
    with (
        ModelServer(slowly) as server,
        serving(url, tmp_path, config_for(server)) as app,
        ThreadPoolExecutor(2) as pool,
    ):
        first, again = pool.map(lambda _: app.post("chat", message="Hi", seen=""), range(2))
        assert first == again and len(app.memory.episodes()) == 1
        assert "moved on" in app.post("chat", 409, message="Yes", seen="")["error"]
        assert app.post("chat", message="Hi")["id"] != first["id"]
