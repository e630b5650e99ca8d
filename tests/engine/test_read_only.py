import uuid
from datetime import UTC, datetime

import psycopg
import pytest

from memtrial.location import open_memory
from memtrial_memory import InputError, Memory, NotFoundError, StoreError
from memtrial_memory.db import open_database
from support.postgres import create_database, drop_database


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
    with pytest.raises(StoreError, match="reading makes none"):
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
    last = "DELETE FROM memtrial_migrations WHERE number = (SELECT MAX(number) FROM memtrial_migrations)"
    database.write(lambda tx: tx.execute(last))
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
