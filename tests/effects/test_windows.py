"""Each crash window, with worker processes that are really killed or stopped."""

import threading
import time
from datetime import timedelta

import pytest

from effects.rig import LEASE, PATIENCE, Rig
from memtrial.demos.provider import Provider
from memtrial_memory import ConflictError, Memory, StoreError
from memtrial_memory.effects import Policy
from support.postgres import create_database, drop_database


def assert_paid_once(rig, id, requests):
    execution = rig.actions.get(id)
    assert (execution.action.status, execution.result) == ("done", {"id": "op_1"})
    assert [entry.body for entry in rig.provider.ledger] == [{"order": "1042", "cents": 30_000}]
    assert [request.key for request in rig.provider.received] == [rig.memory.namespace.id + id] * requests
    assert rig.rows("SELECT * FROM leases") == []


def assert_flagged(rig, id, reason, window, requests):
    execution = rig.actions.get(id)
    assert (execution.action.status, execution.waiting_for) == ("needs_person", "reconciliation")
    assert (execution.steps[-1].reason, execution.steps[-1].window) == (reason, window)
    assert not rig.sweep_here()
    assert len(rig.provider.received) == requests


def hold(provider, hook):
    """Hold the first request at a hook. Returns a function that waits for it, and one that lets it go."""
    arrived, released = threading.Event(), threading.Event()

    def wait(request):
        if not arrived.is_set():
            arrived.set()
            released.wait(PATIENCE)

    setattr(provider, hook, wait)
    return lambda: arrived.wait(PATIENCE) or pytest.fail("no request came"), released.set


def test_with_no_crash_each_span_names_its_window(rig):
    id = rig.plan()
    assert rig.sweep() == {"prepare": "W1", "dispatch": "W3", "settle": "W4"}
    assert_paid_once(rig, id, requests=1)


@pytest.mark.parametrize("point", ["built", "inside a transaction"])
def test_w1_dies_before_the_receipt(rig, point):
    id = rig.plan()
    rig.crash(point)
    assert rig.actions.get(id).receipt is None
    assert rig.sweep()["recover"] == "W1"
    assert rig.kinds(id) == "claimed claimed replan prepared dispatched done"
    assert_paid_once(rig, id, requests=1)


def test_w1_with_the_belief_revised_is_blocked(rig):
    id = rig.plan()
    rig.crash("built")
    rig.memory.contradict(rig.belief.id)
    rig.sweep_here()
    assert (rig.status(id), rig.provider.received, rig.rows("SELECT * FROM leases")) == ("blocked", [], [])


def test_w2_receipt_committed_and_nothing_sent(rig):
    id = rig.plan()
    rig.crash("prepared")
    assert rig.actions.get(id).receipt.request["body"] == {"order": "1042", "cents": 30_000}
    assert rig.provider.received == []
    assert rig.sweep()["recover"] == "W2"
    assert_paid_once(rig, id, requests=1)


def test_w3_dies_with_the_request_in_flight(rig):
    id = rig.plan()
    arrival, release = hold(rig.provider, "before_acting")
    worker = rig.start()
    arrival()
    worker.kill()
    rig.outlast_lease()
    assert rig.sweep()["recover"] == "W3/W4"
    assert rig.provider.ledger == []
    assert "HTTP 409" in rig.actions.get(id).steps[-1].note  # the first request is still being worked on
    acted = threading.Event()
    rig.provider.after_acting = lambda request: acted.set()
    release()
    assert acted.wait(PATIENCE)
    rig.skip_pauses()
    rig.sweep()
    assert_paid_once(rig, id, requests=len(rig.provider.received))


def test_w3_the_request_never_arrives(rig):
    id = rig.plan()
    rig.crash("dispatched")
    rig.sweep()
    assert rig.kinds(id) == "claimed prepared dispatched claimed resend dispatched done"
    assert_paid_once(rig, id, requests=1)


def test_w4_the_provider_acted_and_nothing_was_recorded(rig):
    id = rig.plan()
    rig.crash("answered")
    assert (len(rig.provider.ledger), rig.status(id)) == (1, "in_flight")
    rig.sweep()
    assert_paid_once(rig, id, requests=2)


@pytest.mark.parametrize(
    ("point", "phase", "requests"),
    [("prepared", "dispatch", 1), ("dispatched", "dispatch", 1), ("answered", "settle", 2)],
)
def test_w5_a_stalled_worker_wakes_after_a_takeover(rig, point, phase, requests):
    id = rig.plan()
    stalled = rig.start(point)
    rig.outlast_lease()
    rig.sweep()
    head = rig.memory.verify().head
    assert stalled.wake().finish()[phase] == "W5"
    assert rig.memory.verify().head == head
    assert_paid_once(rig, id, requests)


def test_w5_the_write_is_refused_while_the_new_holder_is_still_at_work(rig):
    id = rig.plan()
    stalled = rig.start("answered")
    rig.outlast_lease()
    successor = rig.start("answered", lease=30)
    assert stalled.wake().finish()["settle"] == "W5"
    assert rig.status(id) == "in_flight"
    successor.wake().finish()
    fences = [step.fence for step in rig.actions.get(id).steps]
    assert fences == sorted(fences) and len(set(fences)) == 2
    assert_paid_once(rig, id, requests=2)


def test_w6_two_workers_prepare_one_action(rig):
    id = rig.plan()
    first = rig.start("built", extra={"cents": 1})
    rig.outlast_lease()
    second = rig.start("built", lease=30)
    first.wake(), second.wake()
    assert (first.finish()["prepare"], second.finish()["prepare"]) == ("W6", "W1")
    assert rig.rows("SELECT action_id FROM receipts") == [(id,)]
    assert_paid_once(rig, id, requests=1)


def test_w7_the_handler_now_makes_a_different_request(rig):
    id = rig.plan()
    rig.crash("answered")
    assert rig.sweep(extra={"currency": "EUR"})["recover"] == "W7"
    assert_flagged(rig, id, "request_differs", "W7", requests=1)
    rig.actions.reconcile(id, "resend")
    rig.sweep(extra={"currency": "EUR"})
    assert_paid_once(rig, id, requests=2)  # with the receipt's request, not the new one


def test_w7_the_provider_knows_the_key_from_another_request(rig, tmp_path):
    id = rig.plan()
    rig.memory.export_to(tmp_path / "backup.jsonl")
    rig.crash("answered")
    with Memory.open(tmp_path / "restored.db") as memory:  # from before the receipt
        memory.import_from(tmp_path / "backup.jsonl")
        restored = Rig(str(tmp_path / "restored.db"), memory, rig.provider)
        assert restored.sweep(extra={"currency": "EUR"})["settle"] == "W7"
        assert_flagged(restored, id, "request_differs", "W7", requests=2)
    assert len(rig.provider.ledger) == 1


def test_w8_the_provider_may_have_forgotten_the_key(rig):
    rig.actions.set_policy("refund", Policy(key_lifetime=timedelta(seconds=5 + LEASE)))
    id = rig.plan()
    rig.crash("answered")
    rig.provider.forget_keys()
    assert rig.sweep(timeout=5)["recover"] == "W8"  # a resend could take 5 s to arrive
    assert_flagged(rig, id, "key_expired", "W8", requests=1)
    assert rig.actions.reconcile(id, "done").action.status == "done"


def test_w9_the_belief_is_revised_after_the_receipt(rig):
    id = rig.plan()
    rig.crash("dispatched")
    assert [action.id for action in rig.memory.blast_radius(rig.belief.id).started] == [id]
    rig.memory.contradict(rig.belief.id, evidence="The second charge was another order.")
    assert rig.sweep()["recover"] == "W9"
    assert_flagged(rig, id, "decision_fell", "W9", requests=0)
    with pytest.raises(ConflictError, match="has fallen"):
        rig.actions.reconcile(id, "resend")
    assert rig.actions.reconcile(id, "not_done").action.status == "cancelled"


@pytest.mark.parametrize(("point", "phase", "requests"), [("prepared", "dispatch", 0), ("answered", "settle", 1)])
def test_w9_under_a_worker_that_lives(rig, point, phase, requests):
    id = rig.plan()
    worker = rig.start(point)
    rig.memory.contradict(rig.belief.id)
    assert worker.wake().finish()[phase] == "W9"
    assert_flagged(rig, id, "decision_fell", "W9", requests)
    assert rig.actions.get(id).result == ({"id": "op_1"} if requests else None)


def test_a_belief_revised_just_before_the_receipt_blocks_the_action(rig):
    id = rig.plan()
    worker = rig.start("built")
    rig.memory.contradict(rig.belief.id)
    worker.wake().finish()
    assert (rig.status(id), rig.actions.get(id).receipt, rig.provider.received) == ("blocked", None, [])


def test_a_rejection_fences_the_worker_that_holds_the_action(rig):
    id = rig.plan()
    worker = rig.start("built", lease=30)
    rig.actions.reject(id)
    worker.wake().finish()
    assert (rig.status(id), rig.provider.received) == ("cancelled", [])


def test_a_slow_handler_keeps_its_lease(rig):
    rig.plan()
    arrival, release = hold(rig.provider, "before_acting")
    worker = rig.start()
    arrival()
    first, deadline = rig.rows("SELECT fence, expires_at FROM leases")[0], time.monotonic() + PATIENCE
    while (now := rig.rows("SELECT fence, expires_at FROM leases")[0]) == first and time.monotonic() < deadline:
        time.sleep(0.02)
    release()
    worker.finish()
    assert now[0] == first[0] and now[1] > first[1]


def test_workers_that_start_together_share_the_work(rig):
    ids = [rig.plan(str(order)) for order in range(12)]
    for worker in [rig.start(lease=30, concurrency=2) for _ in range(3)]:
        worker.finish()
    assert {rig.kinds(id) for id in ids} == {"claimed prepared dispatched done"}
    assert sorted(int(request.body["order"]) for request in rig.provider.received) == list(range(12))


@pytest.fixture
def on_server(postgres):
    name, url = create_database(postgres.url)
    with Provider() as provider, Memory.open(url) as memory:
        made = Rig(url, memory, provider)
        yield made
        for process in made.started:
            process.kill()
    drop_database(postgres.url, name)


def test_a_worker_whose_clock_is_days_ahead_takes_no_lease_and_expires_no_key(on_server):
    rig, id = on_server, on_server.plan()
    holder = rig.start("answered", lease=30)
    assert rig.sweep(clock_ahead=3 * 86_400) == {}
    holder.kill()
    rig.skip_pauses()
    rig.sweep(clock_ahead=3 * 86_400)
    assert_paid_once(rig, id, requests=2)


def test_the_server_can_end_a_transaction_in_which_a_worker_is_frozen(on_server):
    rig, id = on_server, on_server.plan()
    plain, rig.url = rig.url, f"{rig.url}?options=-c%20idle_in_transaction_session_timeout%3D1s"
    rig.start("inside a transaction")
    rig.url = plain
    rig.outlast_lease()
    rig.sweep()
    assert_paid_once(rig, id, requests=1)


def test_the_database_refuses_a_second_receipt_and_any_other_key(rig):
    rig.plan()
    rig.sweep_here()
    columns = "seq, changed_seq, action_id, policy_id, request_text_id, request_hash, amounts, recorded_at"
    for sql, complaint in (
        (
            f"INSERT INTO receipts (namespace_id, id, {columns}) SELECT namespace_id, 'x', {columns} FROM receipts",
            "uniq",
        ),
        ("UPDATE receipts SET idempotency_key = 'fresh'", "generated|computed"),
    ):
        with pytest.raises(StoreError, match=f"(?i){complaint}"):
            rig.memory.namespace.database.write(lambda tx, sql=sql: tx.execute(sql))


def test_a_confirmed_payment_cannot_be_undone_into_a_second(rig):
    rig.actions.set_policy("refund", Policy(once_per=["order"]))
    id = rig.plan()
    rig.provider.after_acting = lambda request: rig.memory.contradict(rig.belief.id)
    rig.sweep_here()
    assert rig.kinds(id).endswith("done escalate")
    for outcome in ("not_done", "resend"):
        with pytest.raises(ConflictError, match="The provider confirmed"):
            rig.actions.reconcile(id, outcome)
    # As 0.1.0 allowed.
    rig.memory.engine.change("reconcile", lambda change: change.update("actions", [id], {"status": "cancelled"}, "old"))
    again = rig.plan()
    rig.sweep_here()
    assert (rig.actions.get(again).waiting_for, len(rig.provider.ledger)) == ("approval", 1)
