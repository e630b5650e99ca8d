"""What each release stored still opens whole, and what it offered is still there. Never edit a release's folder."""

import gzip
import json
import shutil
import subprocess

import pytest

import memtrial
from memtrial_memory import Memory
from memtrial_memory.effects import Actions, Worker
from released import added_in_0_2
from released.record import HERE, Refunds, answers, interface
from support.postgres import create_database, drop_database

pytestmark = pytest.mark.parametrize("release", sorted(HERE.glob("[0-9]*")), ids=lambda folder: folder.name)


def unpack(release, name, folder):
    (folder / name).write_bytes(gzip.decompress((release / f"{name}.gz").read_bytes()))
    return folder / name


def known_then(now, then):
    """`now` without the fields that have been added since."""
    if isinstance(now, dict) and isinstance(then, dict):
        return {name: known_then(now[name], part) for name, part in then.items() if name in now}
    if isinstance(now, list) and isinstance(then, list) and len(now) == len(then):
        return list(map(known_then, now, then))
    return now


def opens_whole_and_goes_on(url, release, kind, folder, is_export=False):
    expected = json.loads(unpack(release, "expected.json", folder).read_text(encoding="utf-8"))[kind]
    assert known_then(answers(url, expected["asked"]), expected["answers"]) == expected["answers"]

    suite = shutil.copytree(release / "suite", folder / "suite")
    failed, _, unfinished, *_ = expected["asked"]["trials"]
    again = memtrial.run(suite, suite / "control.md", suite / "treatment.md", db=url)
    resumed = memtrial.run(suite, "none", suite / "treatment.md", db=url)
    assert (again.id, again.calls.made, resumed.id, resumed.gate) == (failed, 0, unfinished, "fail")
    assert "This is BAD." in again.to_html()
    if added := expected["asked"].get("0.2.0"):
        added_in_0_2.goes_on(suite, url, added, is_export)

    with Memory.open(url) as memory:
        (in_flight,), refunds = Actions(memory).latest(status="in_flight"), Refunds()
        memory.namespace.database.write(lambda tx: tx.execute("UPDATE leases SET expires_at = 0"))  # whatever the date
        assert Worker(memory, {"refund": refunds}).sweep() == {"done": 1}
        assert refunds.keys == [in_flight.receipt.idempotency_key]
        assert memory.believe("latency.cause", "Locks.").generation == 3
        memory.verify(anchor=expected["head"])


def test_its_sqlite_store(release, tmp_path):
    opens_whole_and_goes_on(f"sqlite:///{unpack(release, 'store.db', tmp_path)}", release, "sqlite", tmp_path)


def test_its_postgres_store(release, postgres, tmp_path):
    name, url = create_database(postgres.url)
    restore = [postgres.programs / "psql", "-qv", "ON_ERROR_STOP=1", "-f", unpack(release, "postgres.sql", tmp_path)]
    subprocess.run([*restore, url], check=True, stdout=subprocess.DEVNULL)
    opens_whole_and_goes_on(url, release, "postgres", tmp_path)
    drop_database(postgres.url, name)


def test_its_export(release, db_url, tmp_path):
    with Memory.open(db_url) as memory:
        memory.import_from(unpack(release, "export.jsonl", tmp_path))
    opens_whole_and_goes_on(db_url, release, "sqlite", tmp_path, is_export=True)


def test_its_functions_flags_routes_and_tools(release, tmp_path):
    now = interface(tmp_path)
    for name, (in_order, names, required) in json.loads((release / "interface.json").read_text()).items():
        assert name in now
        assert now[name][0][: len(in_order)] == in_order, name
        assert set(now[name][1]) >= set(names), name
        assert set(now[name][2]) <= set(required), name
