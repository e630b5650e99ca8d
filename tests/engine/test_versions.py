import sqlite3
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from memtrial_memory import ConflictError, Entry, InputError, Memory, NotFoundError, StoreError, Version
from memtrial_memory.versions.markdown import parse_markdown

NOTES = "# Refunds\n\n- Up to 50% is fine?\n- 超过 $300: ask.\n"


def version_of(text):
    return Version.of(parse_markdown(text))


def test_a_version_comes_back_whole_and_is_stored_once(db_url):
    version = Version.of([*parse_markdown(NOTES, "a.md"), Entry("k", "text", metadata={"user_id": "7"})])
    with Memory.open(db_url) as memory:
        memory.versions.add(version, "first")
        memory.versions.add(version, "again")
    with Memory.open(db_url) as memory:
        assert memory.versions.get(version.id[:8]).entries == version.entries
        assert [(info.origin, info.entry_count) for info in memory.versions.list()] == [("first", 3)]


def test_version_ids_never_change():
    assert version_of(NOTES).id == "73a5594165c918bfe3605d9f563ec832"


def test_a_ref_moves_and_keeps_a_log(db_url):
    with Memory.open(db_url) as memory:
        old, new = (memory.versions.add(version_of(text)) for text in ("old", "new"))
        memory.versions.set_ref("staging", old.id, actor="ci")
        memory.versions.set_ref("staging", new.id, expected=old.id, actor="ops", reason="better")
        with pytest.raises(ConflictError):
            memory.versions.set_ref("staging", old.id, expected=old.id)
        assert memory.versions.get("staging").text == "new\n"
        assert [(move.version_id, move.actor) for move in memory.versions.log("staging")] == [
            (new.id, "ops"),
            (old.id, "ci"),
        ]
        with pytest.raises(NotFoundError, match='Did you mean "staging"'):
            memory.versions.get("stagin")
        with pytest.raises(InputError, match="cannot name a ref"):
            memory.versions.set_ref("none", old.id)


def test_racing_writers_lose_no_move(db_url):
    with Memory.open(db_url) as memory, ThreadPoolExecutor(8) as pool:

        def add_and_move(number):
            memory.versions.set_ref("next", memory.versions.add(version_of(f"- shared\n- {number}")).id)

        list(pool.map(add_and_move, range(24)))
        assert len({move.version_id for move in memory.versions.log("next")}) == 24


def test_namespaces_do_not_see_each_other(db_url):
    with Memory.open(db_url, namespace="a") as a, Memory.open(db_url, namespace="b") as b:
        version = a.versions.add(version_of(NOTES))
        with pytest.raises(NotFoundError):
            b.versions.get(version.id)


def test_every_database_refuses_a_nul_alike(db_url):
    with Memory.open(db_url) as memory:
        with pytest.raises(InputError, match="not text"):
            memory.versions.add(Version.of([Entry("k", "a\0b")]))
        assert memory.versions.list() == ()


def test_processes_that_start_together_all_migrate(db_url):
    script = "import sys; from memtrial_memory import Memory; print(Memory.open(sys.argv[1]).namespace.id)"
    starts = [subprocess.Popen([sys.executable, "-c", script, db_url], stdout=subprocess.PIPE) for _ in range(4)]
    ids = {start.communicate()[0] for start in starts}
    assert [start.returncode for start in starts] == [0] * 4
    assert len(ids) == 1


def test_migrations_can_run_again(db_url):
    with Memory.open(db_url) as memory:
        version = memory.versions.add(version_of(NOTES))
        # SQLite cannot add a column twice. It never has to, since there a migration is atomic.
        which = "WHERE number NOT IN (8, 9, 10, 12, 15)" if db_url.startswith("sqlite") else ""
        memory.namespace.database.write(lambda tx: tx.execute(f"DELETE FROM memtrial_migrations {which}"))
    with Memory.open(db_url) as memory:
        assert memory.versions.get(version.id).text == NOTES


def test_a_store_from_a_newer_release_is_refused(db_url):
    with Memory.open(db_url) as memory:
        memory.namespace.database.write(lambda tx: tx.execute("INSERT INTO memtrial_migrations VALUES (9999, 0)"))
    with pytest.raises(StoreError, match="newer memtrial"):
        Memory.open(db_url)


def test_another_programs_database_is_left_untouched(tmp_path):
    path = tmp_path / "theirs.db"
    sqlite3.connect(path).execute("CREATE TABLE versions (x)").connection.close()
    before = path.read_bytes()
    with pytest.raises(StoreError, match="another program"):
        Memory.open(path)
    assert path.read_bytes() == before


def test_a_read_cannot_write(db_url):
    with Memory.open(db_url) as memory, pytest.raises(StoreError, match=r"read-?only"):
        memory.namespace.database.read(lambda tx: tx.execute("DELETE FROM memtrial_migrations"))


@pytest.mark.parametrize(
    "url", ["mysql://u:hunter2@h/d", "postgresql://u:hunter2%zz@h/d", "postgres://u:a@hunter2@h/d"]
)
def test_a_bad_url_is_refused_without_its_password(url):
    with pytest.raises(InputError) as refusal:
        Memory.open(url)
    assert "hunter2" not in str(refusal.value)
