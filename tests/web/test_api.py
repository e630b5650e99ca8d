"""The JSON API, over real sockets and stores."""

import json
import logging
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta

import httpx
import pytest

from memtrial_agents.core.config import Price
from memtrial_agents.models.openai import OpenAIModelConfig
from memtrial_memory import StoreError
from support.model_server import ModelServer, Response
from web.served import LATENCY, incident, propose, serving, waiting_actions


def statuses(graph):
    return {kind: [node["status"] for node in graph[kind]] for kind in ("beliefs", "decisions", "actions")}


def checks(app):
    return {check["name"]: (check["result"], check["detail"]) for check in app.get("status")["checks"]}


def test_a_proposal_is_promoted_once_however_many_click(app, db_url, tmp_path):
    failed, proposed, decision = propose(db_url, tmp_path)
    listed = app.get("trials")
    assert [(each["id"], each["gate"]) for each in listed] == [(proposed.id, "pass"), (failed.id, "fail")]
    assert listed[0]["right"] == {"triage": {"control": pytest.approx(2 / 3), "treatment": 1}}
    assert app.get(f"trials/{proposed.id}") == json.loads(proposed.to_json())

    standing = app.get(f"trials/{proposed.id}/impact")
    assert ([each["id"] for each in standing["invalidates"]["decisions"]], standing["obstacles"]) == ([decision.id], [])
    assert "it failed" in app.post(f"trials/{failed.id}/promote", 409)["error"]
    assert "needs a reason" in app.post(f"trials/{failed.id}/promote", 400, override=True)["error"]
    assert app.post(f"trials/{failed.id}/reject", reason="Harmful.", actor="Bo")["outcome"] == "rejected"

    with ThreadPoolExecutor(6) as pool:
        clicks = pool.map(lambda _: app.client.post(f"api/v1/trials/{proposed.id}/promote", json={}), range(6))
        assert sorted(click.status_code for click in clicks) == [200, *[409] * 5]
    assert (app.memory.versions.refs()["live"], app.memory.get(decision.id).status) == (proposed.treatment, "invalid")
    assert [review["outcome"] for review in app.get("reviews")] == ["approved", "rejected"]


def test_evidence_cascades_and_is_read_back(app):
    belief, decision, action = incident(app.memory)
    before = datetime.now(UTC).isoformat()
    assert [each["id"] for each in app.get(f"beliefs/{belief.id}/blast-radius")["actions"]] == [action.id]

    fell = app.post(f"beliefs/{belief.id}/evidence", stance="contradict", text="It began earlier.", actor="Ana")
    assert statuses(fell["graph"]) == {"beliefs": ["revised"], "decisions": ["invalid"], "actions": ["blocked"]}
    assert fell["graph"]["edges"] == [[belief.id, decision.id], [decision.id, action.id]]
    assert app.get(f"why/{decision.id}")["events"][-1]["actor"] == "Ana"
    assert [each["text"] for each in app.get("diff", start=before)["retired"]] == [LATENCY]
    assert (app.get("beliefs")["total"], app.get("beliefs", known_at=before)["total"]) == (0, 1)

    back = app.post(f"beliefs/{belief.id}/evidence", stance="support", text="742 doubled the lock time.")
    assert statuses(back["graph"]) == {**statuses(fell["graph"]), "beliefs": ["revised", "active"]}
    assert [hit["id"] for hit in app.get("recall", query="latency")] == [back["belief"]["id"]]
    assert [each["generation"] for each in app.get("history", key="latency.cause")] == [1, 2]
    assert app.memory.changes(1)[0].actor != "Ana"
    assert "live" not in app.memory.versions.refs()


def test_the_connection_that_pages_read_cannot_write(app):
    with pytest.raises(StoreError):
        app.site.reader.namespace.database.read(lambda tx: tx.execute("DELETE FROM heads"))
    with pytest.raises(StoreError):
        app.site.reader.believe("k", "A text.")


def test_a_span_that_closes_is_seen_with_no_write(local):
    ends = datetime.now(UTC) + timedelta(seconds=1)
    belief = local.post("beliefs", key="sale", text="The sale is on.", valid_to=ends.isoformat())
    time.sleep(max((ends - datetime.now(UTC)).total_seconds(), 0) + 0.01)
    assert local.get(f"why/{belief['id']}")["subject"]["status"] == "expired"


def test_a_large_graph_is_cut_and_says_so(local):
    belief, *_ = incident(local.memory)
    decisions = [local.memory.decide(f"Decision {number}.", because=[belief]) for number in range(70)]
    graph = local.get(f"graph/{belief.id}")
    assert (graph["complete"], len(graph["decisions"]), graph["decisions"][0]["id"]) == (False, 59, decisions[-1].id)
    assert "more than can be drawn" in local.client.get(f"memory/{belief.id}").text


def test_actions_are_approved_and_reconciled_only_as_they_were_seen(app):
    held, reused, done = waiting_actions(app.memory)
    waiting = {each["execution"]["action"]["id"]: each for each in app.get("actions", status="needs_person")}
    assert {id: each["waiting_for"] for id, each in waiting.items()} == {held: "approval", reused: "reconciliation"}
    assert waiting[reused]["execution"]["receipt"]["request"]["cents"] == 30_000

    assert "moved on" in app.post(f"actions/{held}/approve", 409, seen=0)["error"]
    app.post(f"actions/{done}/reject", 409)
    approved = app.post(f"actions/{held}/approve", seen=len(waiting[held]["execution"]["steps"]), actor="Ana")
    assert approved["execution"]["steps"][-1]["actor"] == "Ana"
    app.post(f"actions/{reused}/reconcile", outcome="not_done")
    assert [app.memory.get(id).status for id in (held, reused)] == ["pending", "cancelled"]


def test_mistakes_are_explained(local):
    assert "body.text: Field required" in local.post("beliefs", 400, key="k")["error"]
    assert "body.txt" in local.post("beliefs", 400, key="k", text="t", txt="t")["error"]
    assert "timezone" in local.get("beliefs", 400, known_at="2026-01-01T00:00")["error"]
    assert "has the id" in local.get("why/abcdef", 404)["error"]
    for body in (b"{", b"\xff", b'{"key": "\\ud800", "text": "t"}', b'{"key": "k", "text": "\\u0000"}', b"[" * 100_000):
        sent = local.client.post("api/v1/beliefs", content=body, headers={"Content-Type": "application/json"})
        assert (sent.status_code, list(sent.json())) == (400, ["error"])
    for path, status in (("nowhere", 404), ("trials/abcdef", 404), ("impact/abcdef", 404), ("memory?at=soon", 400)):
        page = local.client.get(path)
        assert (page.status_code, 'id="failure"' in page.text) == (status, True)


def test_a_bug_is_answered_like_any_failure_and_logged_without_secrets(local, monkeypatch, caplog):
    def broken():
        raise RuntimeError("Cannot use " + "sk-desk-123456789")

    monkeypatch.setenv("DESK_KEY", "sk-desk-123456789")
    monkeypatch.setattr(local.site.reader, "disputes", broken)
    monkeypatch.setattr(logging.getLogger("uvicorn.error"), "handlers", [caplog.handler])
    answer = local.client.get("api/v1/disputes")
    assert (answer.status_code, answer.headers.get("Cache-Control")) == (500, "no-store")
    assert "RuntimeError: Cannot use [secret]" in caplog.text and "sk-desk" not in caplog.text + answer.text


def test_the_health_check_answers_while_slow_requests_pile_up(local, monkeypatch):
    arrived, released = threading.Semaphore(0), threading.Event()

    def slow():
        arrived.release()
        released.wait(60)
        return []

    monkeypatch.setattr(local.site.reader, "disputes", slow)
    with ThreadPoolExecutor(50) as pool:
        waiting = [pool.submit(local.get, "disputes") for _ in range(50)]
        try:
            assert arrived.acquire(timeout=30)
            while arrived.acquire(timeout=0.5):  # until the server takes on no more
                pass
            assert httpx.get(f"{local.address}healthz", trust_env=False, timeout=10).status_code == 200
        finally:
            released.set()
    assert [each.result() for each in waiting] == [[]] * 50


def test_with_no_model_it_says_so(local):
    assert local.post("observations", text="The office has moved.")["pending"] == "No judge is configured."
    assert "No model is configured" in local.post("chat", message="Hello")["reply"]
    found = checks(local)
    assert [found[name][0] for name in ("Database", "Embedder", "Model", "Phoenix")] == ["ok", "ok", "note", "note"]
    assert found["Pending evidence"][1].startswith("1 waiting")


def test_the_model_is_called_only_when_asked_and_only_under_the_cap(url, tmp_path, monkeypatch):
    monkeypatch.setenv("DESK_KEY", "sk-desk-123456789")
    claim = {"key": "office.city", "text": "The office is in Lisbon.", "confidence": 0.9}
    replies = iter(
        [Response(401, "Bad key sk-desk-123456789"), "Yes.", json.dumps({"findings": [], "claims": [claim]})]
    )
    with ModelServer(lambda request: next(replies)) as server:
        model = OpenAIModelConfig(
            model="m", base_url=server.url, api_key="env:DESK_KEY", price=Price(input=1, output=1)
        )
        with serving(url, tmp_path, model) as app:
            assert (checks(app)["Model"][0], server.requests) == ("note", [])
            failed = app.post("status/model")
            assert (failed["result"], "sk-desk" in failed["detail"]) == ("failed", False)
            app.post("status/model")
            assert checks(app)["Model"][0] == "ok"
            assert [each["text"] for each in app.post("observations", text="We moved.")["learned"]] == [claim["text"]]
            assert app.site.chat.spent_today() > 0
        with serving(url, tmp_path, model, daily_cap=0) as app:
            assert "daily cap" in app.post("observations", text="We moved again.")["pending"]
            assert "was not tried" in app.post("status/model")["detail"]
        assert len(server.requests) == 3


def test_a_phoenix_that_does_not_answer_is_shown_as_failed(local, monkeypatch):
    with ModelServer(lambda request: "") as not_phoenix:
        monkeypatch.setenv("PHOENIX_ENDPOINT", not_phoenix.url)
        assert checks(local)["Phoenix"][0] == "failed"


def test_user_id_confines_a_request(local):
    ana, bo = (local.post(f"beliefs?user_id={user}", key="city", text=user) for user in ("ana", "bo"))
    assert local.get("beliefs", user_id="ana")["beliefs"] == local.get("history", user_id="ana", key="city") == [ana]
    local.get(f"why/{bo['id']}", 404, user_id="ana")
    assert "Several users" in local.get("history", 400, key="city")["error"]
    assert local.client.get(f"memory/{bo['id']}").status_code == 200


def test_a_user_in_a_request_is_never_ignored(local):
    bo = local.memory.scoped(user_id="bo")
    action = bo.plan(bo.decide("Refund.").id, "refund")
    assert [len(local.get("actions", user_id=user)) for user in ("ana", "bo")] == [0, 1]
    local.post(f"actions/{action.id}/reject?user_id=ana", 404)
    assert "Write user_id" in local.get("beliefs", 400, userId="ana")["error"]
    assert "Write user_id" in local.post("chat?user=ana", 400, message="Hello")["error"]
