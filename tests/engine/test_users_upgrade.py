"""Stores in which 0.1.0 kept several users' beliefs."""

import gzip
import subprocess
import sys
from datetime import timedelta
from pathlib import Path

import pytest

from memtrial_memory import Memory, StoreError
from support.postgres import create_database

STORES = Path(__file__).parent / "stores"
SQLITE_HEAD, POSTGRES_HEAD = (STORES / "heads.txt").read_text().split()
KILLED_MIDWAY = """
import os, sys
from memtrial_memory import memory
assign = memory._MIGRATION_STEPS[15]
memory._MIGRATION_STEPS[15] = lambda tx: (assign(tx), os.kill(os.getpid(), 9))
memory.Memory.open(sys.argv[1])
"""


def unpacked(name, folder):
    (folder / name).write_bytes(gzip.decompress((STORES / f"{name}.gz").read_bytes()))
    return str(folder / name)


@pytest.fixture(params=["sqlite", "postgres"])
def released(request, tmp_path):
    if request.param == "sqlite":
        return unpacked("users.db", tmp_path), SQLITE_HEAD
    server = request.getfixturevalue("postgres")
    url = create_database(server.url)[1]
    restore = [server.programs / "psql", "-qv", "ON_ERROR_STOP=1", "-f", unpacked("users.sql", tmp_path), url]
    subprocess.run(restore, check=True, stdout=subprocess.DEVNULL)
    return url, POSTGRES_HEAD


def keeps_users_apart(memory, head):
    ana, bo = (memory.scoped(user_id=user) for user in ("ana", "bo"))
    assert [each.text for each in (*ana.beliefs(), *ana.episodes())] == ["Allergic to peanuts.", "Asked about nuts."]
    assert sorted(hit.key for hit in bo.recall("anything", 9)) == ["city", "hours", "plan"]
    assert sorted(hit.key for hit in ana.recall("anything", 9)) == ["allergy", "hours"]
    ana.believe("city", "Lives in Bari.")
    assert [each.status for each in (*ana.history("city"), *bo.history("city"))] == ["superseded", "active", "active"]
    memory.verify(anchor=head)


def test_an_upgrade_that_is_killed_loses_nothing_and_the_next_keeps_users_apart(released):
    url, head = released
    assert subprocess.run([sys.executable, "-c", KILLED_MIDWAY, url]).returncode == -9
    with Memory.open(url, read_only=True) as reader:
        before = reader.beliefs(), reader.history("city"), reader.recall("Oslo", at="live")
        assert [hit.key for hit in reader.recall("Oslo", 1, scope={"user_id": "bo"})] == ["city"]
        with pytest.raises(StoreError, match="memtrial doctor"):
            reader.scoped(user_id="ana")
    with Memory.open(url) as memory:
        assert (memory.beliefs(), memory.history("city"), memory.recall("Oslo", at="live")) == before
        assert memory.verify().head == head
        keeps_users_apart(memory, head)


def test_an_export_of_it_keeps_users_apart(memory, tmp_path):
    memory.import_from(unpacked("users.jsonl", tmp_path))
    keeps_users_apart(memory, SQLITE_HEAD)


def test_a_value_under_another_users_temporary_one_still_resumes(tmp_path, clock):
    with Memory.open(unpacked("users.db", tmp_path)) as memory:
        clock.skip(timedelta(days=365_000))
        assert [hit.text for hit in memory.scoped(user_id="ana").recall("plan", 1)] == ["Basic plan."]
        memory.verify()
