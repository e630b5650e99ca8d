"""Writes the stores beside this file. Run it with memtrial 0.1.0, and tests/ on the path."""

import gzip
import subprocess
import tempfile
from datetime import UTC, datetime
from pathlib import Path

from memtrial_memory import Memory
from support.postgres import PostgresServer, find_postgres

HERE = Path(__file__).parent


def fill(url):
    with Memory.open(url) as memory:
        memory.believe("hours", "Open at nine.")
        memory.believe("allergy", "Allergic to peanuts.", metadata={"user_id": "ana "})
        memory.believe("city", "Lives in Rome.", metadata={"user_id": "ana"})
        memory.believe("city", "Lives in Oslo.", metadata={"user_id": "bo"})
        memory.believe("plan", "Basic plan.", metadata={"user_id": "ana"})
        memory.believe("plan", "Trial plan.", metadata={"user_id": "bo"}, valid_to=datetime(2999, 1, 1, tzinfo=UTC))
        memory.add_episode("Asked about nuts.", metadata={"user_id": "ana"})
        memory.release(memory.snapshot())
        return memory.verify().head


def save(name, data):
    (HERE / f"{name}.gz").write_bytes(gzip.compress(data, mtime=0))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder, PostgresServer(find_postgres()) as server:
        heads = [fill(path := Path(folder, "store.db")), fill(server.url)]
        save("users.db", path.read_bytes())
        save("users.sql", subprocess.check_output([server.programs / "pg_dump", "--no-owner", server.url]))
        with Memory.open(path) as memory:
            memory.export_to(export := Path(folder, "export.jsonl"))
        save("users.jsonl", export.read_bytes())
        (HERE / "heads.txt").write_text("\n".join(heads) + "\n")
