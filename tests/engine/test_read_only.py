import random
import uuid
from contextlib import suppress
from datetime import UTC, datetime, timedelta

import psycopg
import pytest

from memtrial.location import open_memory
from memtrial_memory import ConflictError, InputError, Memory, NotFoundError, StoreError
from memtrial_memory.db import open_database
from support.postgres import create_database, drop_database

DAY = timedelta(days=1)


def incident(memory):
    belief = memory.believe("latency.cause", "Latency began after deployment 742.", evidence="pager note")
    decision = memory.decide("Roll back 742.", because=[belief.id])
    memory.release(memory.snapshot())
    return belief, decision


def everything(memory, belief, decision):
    return (
        [hit.id for hit in memory.recall("latency")],
        memory.recall("latency", at="live"),
        memory.beliefs(),
        memory.diff(datetime(2020, 1, 1, tzinfo=UTC)),
        memory.why(decision.id),
        memory.blast_radius(belief.id),
        memory.health().recallable,
        memory.verify(),
    )


def test_a_reader_gets_the_writers_answers_and_sees_later_changes(memory, db_url):
    belief, decision = incident(memory)
    with Memory.open(db_url, read_only=True) as reader:
        assert everything(reader, belief, decision) == everything(memory, belief, decision)
        memory.contradict(belief.id)
        assert reader.get(decision.id).status == "invalid"


def test_a_readers_recall_is_not_counted_as_a_use(memory, db_url):
    incident(memory)
    with Memory.open(db_url, read_only=True) as reader:
        assert reader.recall("latency")
    assert memory.namespace.database.read(lambda tx: tx.rows("SELECT * FROM uses")) == []


def test_writes_fail_before_any_judge_is_called(memory, db_url):
    belief, _ = incident(memory)
    memory.observe("Lock contention began before 742.")

    class Uncalled:
        def assess(self, *arguments):
            pytest.fail("The judge was called.")

    with Memory.open(db_url, read_only=True, judge=Uncalled()) as reader:
        for write in (
            lambda: reader.believe("a", "b"),
            lambda: reader.contradict(belief.id),
            lambda: reader.observe("news"),
            lambda: reader.erase(belief.id),
            lambda: reader.release("live"),
            lambda: reader.reembed("hashed"),
            reader.judge_pending,
            reader.snapshot,
            reader.erase_namespace,
        ):
            with pytest.raises(StoreError, match="is open read-only"):
                write()
        assert reader.erase(belief.id, dry_run=True)


def test_the_database_refuses_even_if_the_python_check_is_gone(memory, db_url, monkeypatch):
    with Memory.open(db_url, read_only=True) as reader:
        monkeypatch.setattr(reader.namespace.database, "require_writable", lambda: None)
        with pytest.raises(StoreError, match=r"readonly database|read-only transaction"):
            reader.believe("a", "b")
    assert memory.beliefs() == []


def test_a_reader_makes_no_store_and_no_namespace(db_url, tmp_path):
    with pytest.raises(StoreError, match="none was made"):
        Memory.open(db_url, read_only=True)
    assert list(tmp_path.iterdir()) == []
    Memory.open(db_url).close()
    with pytest.raises(NotFoundError, match='no namespace "ops"'):
        Memory.open(db_url, namespace="ops", read_only=True)


def test_a_reader_makes_no_default_folder(tmp_path):
    with pytest.raises(InputError, match="There is no store at"):
        open_memory(beside=tmp_path, read_only=True)
    assert list(tmp_path.iterdir()) == []


def test_a_reader_upgrades_nothing(db_url):
    database = open_database(db_url)
    database.write(lambda tx: tx.execute("DELETE FROM memtrial_migrations WHERE number = 7"))  # one that readers need
    database.close()
    for _ in range(2):
        with pytest.raises(StoreError, match=r"older memtrial.*memtrial doctor"):
            Memory.open(db_url, read_only=True)


def test_a_file_name_is_not_read_as_a_uri(tmp_path):
    path = tmp_path / "50% a?mode=rw#.db"
    with Memory.open(path) as memory:
        incident(memory)
    with Memory.open(path, read_only=True) as reader:
        assert len(reader.beliefs()) == 1


def test_a_role_with_only_select_can_read(postgres):
    name, url = create_database(postgres.url)
    role = f"reader_{uuid.uuid4().hex}"
    with Memory.open(url) as memory, psycopg.connect(url, autocommit=True) as admin:
        belief, decision = incident(memory)
        admin.execute(f"CREATE ROLE {role} LOGIN")
        as_role = url.replace("postgres@", f"{role}@")
        with pytest.raises(StoreError, match="grants"):
            Memory.open(as_role, read_only=True)
        admin.execute(f"GRANT SELECT ON ALL TABLES IN SCHEMA public TO {role}")
        with Memory.open(as_role, read_only=True) as reader:
            assert everything(reader, belief, decision) == everything(memory, belief, decision)
    drop_database(postgres.url, name)


def test_a_reader_sees_a_scheduled_value_arrive_before_any_writer_does(memory, db_url, clock):
    start = clock.now()
    old = memory.believe("limit", "Refund up to 300 dollars.", metadata={"shop": "north"})
    memory.believe("other", "Parcels go by rail.")
    decision = memory.decide("Refund order 17.", because=[old.id])
    action = memory.plan(decision.id, "refund")
    new = memory.believe("limit", "Vouchers only.", valid_from=start + DAY, valid_to=start + 3 * DAY)
    with Memory.open(db_url, read_only=True) as reader:
        changes = reader.health().changes
        clock.skip(2 * DAY)
        assert [hit.text for hit in reader.recall("vouchers")] == ["Vouchers only.", "Parcels go by rail."]
        assert [hit.key for hit in reader.recall("vouchers", scope={"shop": "south"})] == ["other"]
        assert [hit.key for hit in reader.recall("vouchers", where={"shop": "north"})] == ["limit"]
        assert reader.recall("vouchers", kind="episode") == []
        statuses = [reader.get(record.id).status for record in (old, new, decision, action)]
        assert statuses == ["superseded", "active", "invalid", "blocked"]
        assert reader.why(decision.id).because[0].status_now == "superseded"
        assert not reader.blast_radius(old.id)
        assert [belief.status for belief in reader.beliefs(key="limit", known_at=start + DAY / 2)] == ["scheduled"]
        clock.skip(2 * DAY)
        assert reader.recall("refund", k=1)[0].text == "Refund up to 300 dollars."
        assert reader.health().changes == changes


def test_a_reader_agrees_with_the_writer_that_catches_up_after_it(db_url, clock):
    def answers(memory, beliefs, others, start):
        def told(found):
            return sorted((belief.key, belief.text, belief.status) for belief in found)

        changes = memory.diff(start)
        return (
            told(memory.beliefs()),
            told(hit.belief for hit in memory.recall("value", k=100, strengthen=False)),
            [told(part) for part in (changes.learned, changes.retired, [pair.after for pair in changes.revised])],
            [memory.get(record.id).status for record in others],
            [{decision.id for decision in memory.blast_radius(belief.id).decisions} for belief in beliefs],
        )

    for seed in range(8):
        rng, beliefs, others = random.Random(seed), [], []
        with Memory.open(db_url, namespace=f"n{seed}") as memory:
            for step in range(16):
                opens, lasts = rng.choice([0, 0, 1, 3]), rng.choice([None, None, 1, 3])
                span = {"valid_from": clock.now() + opens * DAY if opens else None}
                span["valid_to"] = lasts and clock.now() + (opens + lasts) * DAY
                parents = [belief.id for belief in rng.sample(beliefs, min(len(beliefs), rng.choice([0, 1])))]
                with suppress(ConflictError):  # the parent is not active
                    key, text = f"key{rng.randrange(6)}", f"value {step}"
                    disputed = rng.random() < 0.15
                    beliefs.append(
                        memory.dispute(key, text) if disputed else memory.believe(key, text, because=parents, **span)
                    )
                    others.append(memory.decide("Act.", because=[beliefs[-1].id]))
                    others.append(memory.plan(others[-1].id, "act"))
            start = clock.now()
            with Memory.open(db_url, namespace=f"n{seed}", read_only=True) as reader:
                for _ in range(2):
                    clock.skip(2.5 * DAY)
                    assert answers(reader, beliefs, others, start) == answers(memory, beliefs, others, start), seed
