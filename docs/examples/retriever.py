"""An agent that searches its own store, for `delivery = "agent"`."""

import sqlite3
import tempfile
from contextlib import closing
from pathlib import Path


def setup(version):
    path = Path(tempfile.mkdtemp()) / "notes.db"
    with closing(sqlite3.connect(path)) as db, db:
        db.execute("CREATE TABLE notes (text)")
        db.executemany("INSERT INTO notes VALUES (?)", [(entry.text,) for entry in version.entries])
    return path


def teardown(path):
    path.unlink()
    path.parent.rmdir()


def decide(request):
    with closing(sqlite3.connect(request.store)) as db:
        (note,) = db.execute("SELECT text FROM notes WHERE text LIKE 'Refund%'").fetchone()
    return {"team": "billing" if "billing" in note else "sales"}
