"""The HTTP handler, and what a worker makes of any handler's failures."""

import sys
import threading
from datetime import datetime
from types import SimpleNamespace

import pytest

from memtrial_agents.core.secrets import redactor
from memtrial_agents.http_handler import HttpHandler
from memtrial_memory import InputError, StoreError
from memtrial_memory.clock import to_micros
from memtrial_memory.effects import Policy, Prepared, TryAgain, Worker

SECRET = "sk_live_4f9a7c1e55d2"


def handler(send=lambda request, key: None, prepare=lambda action: Prepared(action.arguments, {"cents": 1})):
    return SimpleNamespace(prepare=prepare, send=send)


def answer(rig, *statuses, text="no"):
    waiting = list(statuses)
    rig.provider.on_arrival = lambda request: (waiting.pop(0), {"error": text}) if waiting else None


def sweep_until_quiet(rig, *handlers, **options):
    while rig.sweep_here(*handlers, **options):
        rig.skip_pauses()


@pytest.mark.parametrize("status", [302, 401, 404, 408, 409, 429, 500, 503])
def test_an_answer_that_settles_nothing_is_retried_under_the_same_key(local, status):
    id = local.plan()
    answer(local, status)
    sweep_until_quiet(local)
    assert local.kinds(id) == "claimed prepared dispatched postponed claimed resend dispatched done"
    assert "model" not in local.actions.get(id).steps[3].note
    assert len({request.key for request in local.provider.received}) == 1


@pytest.mark.parametrize(
    ("statuses", "text", "status", "reason"),
    [
        ([400], "no such order", "failed", None),
        ([503, 400], "already refunded", "needs_person", "declined_resend"),
        ([400], "Keys for idempotent requests need the same parameters", "needs_person", "request_differs"),
        ([503] * 3, "down", "needs_person", "attempts"),
    ],
)
def test_how_refusals_end(local, statuses, text, status, reason):
    local.actions.set_policy("refund", Policy(max_attempts=3))
    id = local.plan()
    answer(local, *statuses, text=text)
    sweep_until_quiet(local)
    last = local.actions.get(id).steps[-1]
    assert (local.status(id), last.reason, len(local.provider.received)) == (status, reason, len(statuses))
    assert text in last.note


def test_the_pause_that_a_provider_asks_for_is_kept(local):
    def busy(request, key):
        raise TryAgain("busy", retry_after=600)

    id = local.plan()
    assert local.sweep_here(handler(send=busy)) == {"postponed": 1}
    postponed = to_micros(local.actions.get(id).steps[-1].recorded_at)
    assert local.rows("SELECT fence, expires_at FROM leases") == [(None, postponed + 600_000_000)]


def test_an_action_that_kills_every_worker_ends_with_a_person(local):
    local.actions.set_policy("refund", Policy(max_attempts=2))
    id = local.plan()
    local.crash("built"), local.crash("built")
    local.sweep_here()
    assert (local.actions.get(id).waiting_for, local.actions.get(id).steps[-1].reason) == ("approval", "attempts")


@pytest.mark.parametrize("cents", [-5, 12.5, "300", None, True, [9_000_000]])
def test_an_amount_that_cannot_be_measured_is_never_sent(local, cents):
    id = local.plan(cents=cents)
    local.sweep_here()
    assert (local.status(id), local.provider.received) == ("failed", [])


def test_arguments_stay_data_in_the_url_and_the_body(local, monkeypatch):
    monkeypatch.setenv("PAYMENTS", SECRET)
    local.plan("a/../b?c=1#d", memo="env:PAYMENTS"), local.plan("..")
    ends = local.sweep_here(HttpHandler(local.provider.url + "/orders/{order}/refunds", amounts={"cents": "cents"}))
    (request,) = local.provider.received
    assert ends == {"done": 1, "failed": 1}
    assert (request.path.count("/"), "?" in request.path, request.body["memo"]) == (3, False, "env:PAYMENTS")


def test_a_secret_reaches_the_provider_and_not_the_store(local, monkeypatch, tmp_path):
    monkeypatch.setenv("PAYMENTS", SECRET)
    monkeypatch.setenv("HOOK", f"{local.provider.url}/hook/{SECRET}")
    id = local.plan()
    answer(local, 401, 200, text=f"you sent {SECRET}")
    headers = {"Authorization": "Bearer env:PAYMENTS", "Api-Version": "2"}
    sweep_until_quiet(local, HttpHandler("env:HOOK", headers=headers, amounts={"cents": "cents"}))
    assert {request.headers["Authorization"] for request in local.provider.received} == {f"Bearer {SECRET}"}
    execution = local.actions.get(id)
    assert (execution.result, execution.receipt.request["headers"]) == (
        {"error": "you sent [secret]"},
        {"Api-Version": "2"},
    )
    assert not any(SECRET.encode() in file.read_bytes() for file in tmp_path.glob("store.db*"))


def test_a_users_handler_cannot_put_a_known_secret_in_a_receipt(local, monkeypatch):
    monkeypatch.setenv("PAYMENTS_TOKEN", SECRET)
    id = local.plan()
    local.sweep_here(handler(prepare=lambda action: Prepared({"token": SECRET})), redact=redactor())
    assert local.actions.get(id).receipt is None
    assert "holds a secret" in local.actions.get(id).steps[-1].note


@pytest.mark.parametrize(
    ("url", "headers", "complaint"),
    [
        ("http://127.0.0.1/", {"Authorization": f"Bearer {SECRET}"}, "env:NAME"),
        (f"http://me:{SECRET}@127.0.0.1/", {}, "env:NAME"),
        (f"http://127.0.0.1/?api_key={SECRET}", {}, "env:NAME"),
        ("http://127.0.0.1/", {"Authorization": "Bearer env:NOT_SET"}, "NOT_SET is not set"),
        ("http://127.0.0.1/", {"idempotency-key": "mine"}, "comes from the receipt"),
        ("http://{host}/", {}, "cannot choose the host"),
        ("127.0.0.1/refunds", {}, "must start with http"),
    ],
)
def test_a_bad_http_handler_is_refused_at_once(url, headers, complaint):
    with pytest.raises(InputError, match=complaint) as refusal:
        HttpHandler(url, headers=headers)
    assert SECRET not in str(refusal.value)


@pytest.mark.parametrize(
    ("broken", "note"),
    [
        (handler(send=lambda request, key: sys.exit(3)), "SystemExit: 3"),
        (handler(prepare=lambda action: {}), "must return a Prepared"),
        (handler(prepare=lambda action: Prepared({1, 2})), "plain JSON data"),
    ],
)
def test_a_broken_handler_loses_nothing(local, broken, note):
    id = local.plan()
    local.sweep_here(broken)
    assert note in local.actions.get(id).steps[-1].note
    assert local.actions.counts()["refund"].outstanding == 1


def test_a_handler_that_hangs_is_left_behind(local):
    id, never = local.plan(), threading.Event()
    worker = Worker(local.memory, {"refund": handler(send=lambda request, key: never.wait())}, timeout=0.3)
    worker.sweep(max_seconds=0.2)
    never.set()
    assert "did not return within 0.3 s" in local.actions.get(id).steps[-1].note


@pytest.mark.parametrize(
    ("returned", "stored"),
    [
        ({"at": datetime.fromisoformat("2026-01-02T00:00Z")}, {"at": "2026-01-02 00:00:00+00:00"}),
        ([float("nan"), "a\x00\ud800"], ["NaN", "a\ufffd\ufffd"]),
        ({(1, 2): 3}, "(a dict that is not JSON data)"),
        (["x" * 1_000_001], "(a result of over 1,000,000 characters)"),
    ],
)
def test_whatever_send_returns_the_action_is_done(local, returned, stored):
    id = local.plan()
    local.sweep_here(handler(send=lambda request, key: returned))
    assert (local.status(id), local.actions.get(id).result) == ("done", stored)


def test_every_commit_can_lose_its_answer(rig, monkeypatch):
    id, database = rig.plan(), rig.memory.namespace.database
    write = database.write
    monkeypatch.setattr(database, "write", lambda work, **options: [write(work, **options) for _ in range(2)][-1])
    assert rig.sweep_here() == {"done": 1}
    assert (rig.kinds(id), len(rig.provider.received)) == ("claimed prepared dispatched done", 1)


def test_a_running_worker_outlasts_a_database_that_fails(local):
    id, failures = local.plan(), [StoreError("down")]

    def at_point(point, action):
        if point == "answered" and failures:
            raise failures.pop()

    worker = Worker(
        local.memory, {"refund": handler()}, lease=0.1, at_point=at_point, on_step=lambda action, step: worker.stop()
    )
    assert worker.run(poll=0.02) == {"done": 1}
    assert local.kinds(id).endswith("resend dispatched done")
