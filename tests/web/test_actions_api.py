"""Actions and tasks, through the API and the pages' HTML."""

import json
import re

from memtrial_memory import Claim
from memtrial_memory.effects import Actions, Policy
from web.held_actions import confirmed_after_its_belief_fell, escalated_by_a_warning, hold, plan, sweep


def found(app, **query):
    return [each["execution"]["action"]["id"] for each in app.get("actions", **query)]


def html(app, path, **query):
    response = app.client.get(path, params=query or None)
    assert response.status_code == 200, response.text
    return response.text.partition("<main")[2].partition("</main>")[0]


def cards(app, **query):
    return re.findall(r'id="action-(\w+)"', html(app, "actions", **query))


def test_actions_are_searched_and_paged(app):
    first, second = hold(app.memory, 2, note="100%_off")
    (anas,) = hold(app.memory, user="ana", note="Zoë")
    confirmed = confirmed_after_its_belief_fell(app.memory)
    other = app.memory.plan(app.memory.decide("Wake the on-call.").id, "page", {"to": "Bo"}).id
    key = Actions(app.memory).get(confirmed).receipt.idempotency_key
    for query, expected in (
        ({}, [other, confirmed, anas, second, first]),
        ({"limit": 2, "offset": 2}, [anas, second]),
        ({"name": "page"}, [other]),
        ({"status": "pending"}, [other]),
        ({"waiting_for": "reconciliation"}, [confirmed]),
        ({"waiting_for": "approval", "containing": "ORDER-00"}, [anas, first]),
        ({"containing": "überweisung"}, [confirmed, anas, second, first]),  # only in what the handler built
        ({"containing": "ZOË back"}, [anas]),
        ({"containing": "%_"}, [second, first]),
        ({"containing": second[:12]}, [second]),
        ({"containing": key}, [confirmed]),
        ({"user_id": "ana"}, [anas]),
        ({"user_id": "bo", "containing": anas}, []),
    ):
        assert found(app, **query) == expected, query
    for offset in (0, 4, 9):
        assert app.client.get(f"api/v1/actions?limit=2&offset={offset}").headers["X-Total-Count"] == "5"
    assert [each["user_id"] for each in app.get("actions", waiting_for="approval")] == ["ana", "", ""]

    assert cards(app) == [first, second, anas, confirmed]
    assert cards(app, user_id="ana") == cards(app, q="zoë") == [anas]
    assert cards(app, status="reconciliation") == [confirmed]
    assert cards(app, status="pending") == []
    assert 'href="/actions?user_id=ana"' in html(app, f"actions/{anas}")
    assert app.client.get(f"actions/{anas}?user_id=bo").status_code == 404
    for verb, body in (("approve", {}), ("reject", {}), ("reconcile", {"outcome": "done"})):
        app.post(f"actions/{anas}/{verb}?user_id=bo", 404, **body)
    assert app.post(f"actions/{anas}/approve?user_id=ana")["user_id"] == "ana"


def test_a_settled_action_keeps_its_place_and_a_new_one_goes_last(app):
    early = app.memory.plan(app.memory.decide("Later.").id, "later", {"cents": 900}).id
    gone, first, second = hold(app.memory, 3)
    app.post(f"actions/{gone}/reject")
    since = re.search(r"since=(\d+)", html(app, "actions"))[1]
    answer = app.post(f"actions/{first}/approve")
    assert answer["message"] == f"Approved pay {first[:12]}. Nothing is sent until a worker takes it."
    Actions(app.memory).set_policy("later", Policy(limits={"cents": 0}))
    sweep(app.memory)
    sweep(app.memory, name="later")
    assert cards(app, since=since) == cards(app, since=since, status="approval") == [first, second, early]
    assert "It is done." in html(app, "actions", since=since)
    assert cards(app) == cards(app, since=10**30) == [second, early]


def test_every_one_of_seventy_waiting_actions_is_reached_while_they_are_settled(local):
    held, reached, address = hold(local.memory, 70), [], ["/actions"]
    while address:
        page = html(local, address[0].replace("&amp;", "&"))
        on_page = re.findall(r'id="action-(\w+)"', page)
        assert f"{len(reached) + 1} to {len(reached) + len(on_page)} of 70" in page
        reached += on_page
        local.post(f"actions/{on_page[0]}/approve")
        address = re.findall(r'href="([^"]*)#waiting">Next', page)
    assert reached == held
    assert f"/actions/{held[0]}" in html(local, "actions", all_offset=60).partition('id="latest"')[2]
    assert "The list ends before this page." in html(local, "actions", offset=900)


def test_a_warning_is_shown_in_its_words(local):
    id, warning = escalated_by_a_warning(local.memory, "The provider paid twice.")
    assert [each["text"] for each in local.get(f"actions/{id}")["warnings"]] == [warning.text]
    assert f'<a href="/memory/{warning.id}"><bdi class="text">{warning.text}' in html(local, f"actions/{id}")
    local.memory.erase(containing="paid twice")
    assert "paid twice" not in html(local, f"actions/{id}")


def test_an_objection_links_to_the_belief_that_it_names(local):
    hold(local.memory, 0)
    belief = local.memory.believe("order.7", "Order 7 was charged twice.")
    id = plan(local.memory, [belief], cents=1)
    local.memory.quarantine(belief.id)
    sweep(local.memory)
    assert f'<a href="/memory/{belief.id[:12]}">belief {belief.id[:12]}</a>' in html(local, f"actions/{id}")


def test_what_the_provider_confirmed_can_only_be_reconciled_as_done(local):
    id = confirmed_after_its_belief_fell(local.memory)
    assert re.findall(r"<button[^>]*data-post[^>]*>([^<]*)", html(local, f"actions/{id}")) == ["It was done"]
    local.post(f"actions/{id}/reconcile", 409, outcome="not_done")
    assert local.post(f"actions/{id}/reconcile", outcome="done")["message"].endswith("as done. It is done.")


def test_a_request_cannot_hide_or_reverse_its_characters(local):
    (id,) = hold(local.memory, to="acct-\u202e9876\u200b")
    page = html(local, f"actions/{id}")
    assert r"acct-\u202e9876\u200b" in page
    assert "\u202e" not in page


def test_tasks_are_listed_searched_and_completed(app):
    def texts(**query):
        return [each["text"] for each in app.get("tasks", **query)["tasks"]]

    call, mail = (app.post("tasks", text=text)["task"]["id"] for text in ("Call Zoë.", "Mail Bo."))
    anas = app.post("tasks?user_id=ana", text="Book a room.")["task"]["id"]
    belief = app.memory.believe("k", "Call nobody.")
    assert texts(status="active") == ["Call Zoë.", "Mail Bo.", "Book a room."]
    assert texts(containing="ZOË call") == ["Call Zoë."]
    assert texts(user_id="ana") == ["Book a room."]
    assert (texts(limit=1, offset=1), app.get("tasks", limit=1)["total"]) == (["Mail Bo."], 3)

    assert app.post(f"tasks/{call}/complete", outcome="She agreed.", seen="active", actor="Ana")["changed"]
    assert "now done" in app.post(f"tasks/{call}/complete", 409, outcome="Again.", seen="active")["error"]
    assert not app.post(f"tasks/{call}/complete", outcome="Again.")["changed"]
    assert [each["text"] for each in app.get(f"tasks/{call}")["evidence"]] == ["She agreed."]
    assert texts(status="done") == ["Call Zoë."]
    app.memory.retract(mail)
    app.post(f"tasks/{mail}/complete", 409)
    app.post(f"tasks/{anas}/complete?user_id=bo", 404)
    app.get(f"tasks/{belief.id}", 404)
    assert re.findall(r'data-id="(\w+)"', html(app, "tasks")) == [anas]
    assert re.findall(r'data-id="(\w+)"', html(app, "tasks", status="any")) == [anas, mail, call]


def test_every_reason_for_an_action_is_on_its_page(local):
    beliefs = local.memory.believe_all([Claim(f"fact.{number}", f"Fact {number}.") for number in range(52)])
    page = html(local, f"memory/{plan(local.memory, beliefs)}")
    assert len(re.findall('<article class="reason">', page)) == 52
    assert "<summary>2 more</summary>" in page


def test_a_doubt_that_arose_after_the_hold_is_shown_before_approval(app):
    Actions(app.memory).set_policy("pay", Policy(limits={"cents": 500}))
    charged, owed = (app.memory.believe(key, f"<b>{key}</b> twice.") for key in ("charged", "owed"))
    id = plan(app.memory, [charged, owed])
    sweep(app.memory)
    assert "rests on a belief" not in html(app, "actions")
    app.memory.dispute("charged", "Once.")
    app.memory.quarantine(owed.id)
    for path in ("actions", f"actions/{id}"):
        shown = re.findall(r"belief that is now (\w+):.*?&lt;b&gt;(\w+)", html(app, path), re.S)
        assert shown == [("disputed", "charged"), ("quarantined", "owed")]
    assert "come into doubt" in app.post(f"actions/{id}/approve", 409, seen_doubts=[charged.id])["error"]
    on_the_page = json.loads(re.search(r"""/approve"\s+data-with='(.*?)'""", html(app, "actions"))[1])
    assert [each["id"] for each in app.post(f"actions/{id}/approve", **on_the_page)["doubts"]] == [charged.id, owed.id]
    assert app.post(f"actions/{id}/reject")["doubts"] == []
