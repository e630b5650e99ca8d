from contextlib import contextmanager

import pytest

from effects.rig import Rig
from memtrial.demos.provider import Provider
from memtrial_memory import Memory


@contextmanager
def _rig(url):
    with Provider() as provider, Memory.open(url) as memory:
        made = Rig(url, memory, provider)
        try:
            yield made
        finally:
            for process in made.started:
                process.kill()
        memory.verify()


@pytest.fixture
def rig(db_url):
    """On each kind of database. Whatever a test did, the log must still match the tables."""
    with _rig(db_url) as made:
        yield made


@pytest.fixture
def local(tmp_path):
    """On SQLite alone, for what no database can affect."""
    with _rig(f"sqlite:///{tmp_path / 'store.db'}") as made:
        yield made
