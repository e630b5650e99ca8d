"""A clock that is a year ahead for a moment does no lasting harm."""

import time
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta

import pytest

import memtrial
from memtrial_memory import AlteredError, Memory
from memtrial_memory import clock as engine_clock
from memtrial_memory.db.sqlite import SqliteTransaction
from memtrial_memory.effects import Actions, Policy, Prepared, Worker
from support.approvals import Desk

YEAR = 365 * 86_400 * 10**9


@contextmanager
def the_jump():
    real = time.time_ns
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(time, "time_ns", lambda: real() + YEAR)
        yield


def days(count):
    return datetime.now(UTC) + timedelta(days=count)


def test_writes_during_and_after_it_carry_the_true_time(memory, caplog):
    with the_jump():
        first = memory.believe("hours", "Open at nine.")
    second = memory.believe("offer", "Two for one.", valid_to=days(1))
    assert "looks wrong" in caplog.text
    assert days(-1) < first.recorded_at < second.recorded_at < days(1)
    assert memory.beliefs(known_at=days(0.001)) == [first, second]
    assert memory.believe("hours", "Open at ten.", valid_from=days(0)).status == "active"


def test_a_read_during_it_expires_nothing(memory):
    offer = memory.believe("offer", "Two for one.", valid_to=days(7))
    with the_jump():
        assert memory.recall("two for one") == []
    assert [hit.id for hit in memory.recall("two for one")] == [offer.id]
    assert memory.believe("hours", "Open at nine.").recorded_at < days(1)


def test_a_process_that_starts_during_it_lets_nothing_fall(memory, db_url):
    limit = memory.believe("limit", "300")
    later = memory.believe("limit", "200", valid_from=days(30))
    action = memory.plan(memory.decide("Refund.", because=[limit]).id, "refund", {"cents": 250})
    with the_jump(), Memory.open(db_url) as other:
        other.believe("hours", "Open at nine.")
    assert [memory.get(each.id).status for each in (limit, later, action)] == ["active", "scheduled", "pending"]


def test_a_jump_that_lasts_is_believed_by_every_process(tmp_path, monkeypatch):
    def believe(text):
        with Memory.open(tmp_path / "store.db") as memory:
            return memory.believe("hours", text).recorded_at

    believe("Open at eight.")
    with the_jump():
        assert believe("Open at nine.") < days(1)
        uptime = engine_clock.uptime_micros
        monkeypatch.setattr(engine_clock, "uptime_micros", lambda: uptime() + 601_000_000)
        assert believe("Open at ten.") > days(364)


def test_the_latest_trial_and_version_are_the_last_written_even_if_a_jump_was_believed(tmp_path, monkeypatch):
    monkeypatch.setenv("MEMTRIAL_DB", url := f"sqlite:///{tmp_path / 'store.db'}")
    monkeypatch.setattr(SqliteTransaction, "now", lambda tx: engine_clock.now_micros())
    monkeypatch.chdir(tmp_path)
    desk = Desk(tmp_path)
    for name in ("30", "14"):
        desk.write(f"{name}.csv", f"key,text\nwindow,{name} days\n")
    with the_jump():
        desk.run("none", "30.csv")
    last = desk.run("none", "14.csv")
    assert memtrial.load().id == last.id
    with Memory.open(url) as memory:
        assert memory.versions.list()[0].origin.endswith("14.csv")


@contextmanager
def a_jump_that_lasts(clock):
    """Every clock is a year ahead, so it is believed."""
    clock.skip(timedelta(days=365))
    yield
    clock.skip(timedelta(days=-365))


def statuses(memory, *records):
    return [memory.get(each.id).status for each in records]


def test_a_repair_brings_the_store_back_to_the_true_time(memory, clock, caplog):
    memory.believe("hours", "Open at eight.")
    with a_jump_that_lasts(clock):
        memory.believe("hours", "Open at nine.")
        decision = memory.decide("Open up.")
    assert memory.believe("hours", "Open at ten.").recorded_at > days(364) and "repair-clock" in caplog.text
    anchor = memory.verify().head
    assert memory.repair_clock(dry_run=True).changes == 3 and memory.verify().head == anchor
    assert memory.repair_clock().changes == 3 and not memory.repair_clock()
    assert memory.verify(anchor).changes == 5
    assert [each.text for each in memory.beliefs(known_at=clock.now())] == ["Open at ten."]
    assert max(memory.get(decision.id).recorded_at, *memory.moments()) < clock.now()
    assert memory.believe("hours", "Open at noon.", valid_from=days(0), valid_to=days(400)).status == "active"
    starts = [each.valid_from for each in memory.history("hours")]
    assert starts == sorted(set(starts)) and starts[-1] < clock.now()
    clock.skip(timedelta(days=366))  # the wrong dates have now come round
    assert [each.text for each in memory.beliefs(known_at=clock.now())] == ["Open at noon."]


def test_a_repair_undoes_what_the_clock_did_to_beliefs_and_revives_no_action(memory, clock):
    offer, sale = (memory.believe(key, "Two for one.", valid_to=days(7)) for key in ("offer", "sale"))
    limit, later = memory.believe("limit", "300"), memory.believe("limit", "200", valid_from=days(30))
    usual, holiday = memory.believe("hours", "Nine"), memory.believe("hours", "Closed", valid_to=days(2))
    sides = memory.believe("cause", "Locks", valid_to=days(3)), memory.dispute("cause", "Disks")
    old = memory.plan(memory.decide("Refund 250.", because=[limit]).id, "refund")
    with a_jump_that_lasts(clock):
        new_sale = memory.believe("sale", "Half price.")
        early = memory.plan(memory.decide("Refund 200.", because=[later]).id, "refund")
    repair = memory.repair_clock()
    assert set(repair.restored) == {offer.id, limit.id, holiday.id, sides[0].id}
    assert set(repair.fallen) == {old.id, old.decision_id, early.id, early.decision_id}
    assert statuses(memory, old, early, later) == ["blocked", "blocked", "scheduled"]
    assert statuses(memory, sale, usual, *sides) == ["superseded", "superseded", "disputed", "disputed"]
    current = {each.id for each in (offer, new_sale, limit, holiday, *sides)}
    assert {each.id for each in memory.beliefs()} == {hit.id for hit in memory.recall("", k=20)} == current
    clock.skip(timedelta(days=31))
    assert sorted(hit.text for hit in memory.recall("", k=20)) == ["200", "Disks", "Half price.", "Nine"]


@pytest.mark.parametrize(
    "edit",
    [
        "UPDATE beliefs SET recorded_at = recorded_at - 1",
        "UPDATE changes SET stamp = 1 WHERE seq = 1",
        "DELETE FROM events WHERE event = 'rewound'",
    ],
)
def test_tampering_is_still_found_after_a_repair(tmp_path, clock, edit):
    with Memory.open(tmp_path / "store.db") as memory:
        with a_jump_that_lasts(clock):
            memory.believe("hours", "Open at nine.")
        assert memory.repair_clock() and memory.verify()
        memory.namespace.database.write(lambda tx: tx.execute(edit))
        with pytest.raises(AlteredError):
            memory.verify()


def test_a_read_on_sqlite_does_not_ask_for_the_clocks_setting(tmp_path):
    with Memory.open(tmp_path / "store.db") as memory:
        id, statements = memory.believe("hours", "Nine").id, []
        memory.namespace.database._idle[-1].set_trace_callback(statements.append)
        memory.get(id)
        assert statements and "memtrial_clock" not in repr(statements)


def test_after_a_repair_an_action_is_taken_up_again_and_its_key_never_looks_younger_than_it_is(memory, clock):
    sent = []

    class Unanswered:
        def prepare(self, action):
            return Prepared({})

        def send(self, request, key):
            sent.append(key)
            raise ConnectionError

    actions = Actions(memory)
    actions.set_policy("refund", Policy())
    worker = Worker(memory, {"refund": Unanswered()})
    action = memory.plan(memory.decide("Refund.").id, "refund")
    with a_jump_that_lasts(clock):
        worker.sweep()
    clock.skip(timedelta(days=30))  # the provider has forgotten the key
    memory.repair_clock()
    worker.sweep()
    assert (len(sent), actions.get(action.id).waiting_for) == (1, "reconciliation")
