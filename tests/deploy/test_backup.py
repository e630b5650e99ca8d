"""Each backup of docs/operate.md, by its own commands."""

import re
import shutil

import pytest

from deploy.guide import block, shell
from effects.rig import Rig
from memtrial.demos.provider import Provider
from memtrial.location import open_memory
from memtrial_memory import Memory
from support import unavailable
from support.postgres import drop_database


def fill(memory):
    """Returns the head."""
    with Provider() as provider:
        rig = Rig("", memory, provider)
        rig.plan()
        rig.sweep_here()
    memory.release(memory.snapshot())
    return memory.verify().head


def check_restored(url, head):
    with Memory.open(url, create=False) as memory:
        assert [action.status for action in memory.actions()] == ["done"]
        assert memory.recall("charged twice")[0].key == memory.recall("charged twice", at="live")[0].key == "order.1042"
        memory.believe("after", "The restored store takes writes.")
        memory.verify(anchor=head)


def test_an_export_by_the_reader_is_restored_by_the_owner(team, tmp_path):
    team.make_tables()
    with Memory.open(team.writer) as memory:
        head = fill(memory)
    copy = f"sqlite:///{tmp_path / 'copy.db'}"
    assert head in shell(block("export"), tmp_path, MEMTRIAL_DB=team.reader, RESTORED=copy)
    check_restored(copy, head)

    with Memory.open(team.owner) as memory:
        memory.erase_namespace()
    with Memory.open(team.owner) as memory:
        memory.import_from(tmp_path / "memtrial.jsonl")
    check_restored(team.writer, head)


def test_sqlite_is_copied_while_in_use(tmp_path):
    if not shutil.which("sqlite3"):
        unavailable("The sqlite3 program was not found. Install it.")
    with open_memory(beside=tmp_path) as memory:
        head = fill(memory)
        assert (tmp_path / ".memtrial/memtrial.db-wal").stat().st_size
        assert head in shell(block("sqlite"), tmp_path)
    check_restored(tmp_path / "backup.db", head)


@pytest.mark.parametrize("team", ["postgres"], indirect=True)
def test_pg_dump_keeps_the_rows_the_index_and_the_grants(team, postgres, tmp_path):
    team.make_tables()
    with Memory.open(team.writer) as memory:
        head = fill(memory)
    database = team.admin.rpartition("/")[2]
    script = re.sub(r"(?m)(?<=dump )memtrial$", database, team.renamed(block("postgres")))
    assert head in shell(script, tmp_path, postgres.programs, PGHOST="127.0.0.1", PGPORT=str(postgres.port))
    restored = team.writer.replace(database, "memtrial_restored")
    check_restored(restored, head)
    with Memory.open(restored) as memory:
        assert memory.health().index_used
    drop_database(postgres.url, "memtrial_restored")
