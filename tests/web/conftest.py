import pytest

from web.served import serving


@pytest.fixture
def app(db_url, tmp_path):
    """On each kind of database. Whatever a test did, the log must still match the tables."""
    with serving(db_url, tmp_path) as served:
        yield served
        served.memory.verify()


@pytest.fixture
def url(tmp_path):
    return f"sqlite:///{tmp_path / 'store.db'}"


@pytest.fixture
def local(url, tmp_path):
    """On SQLite alone, for what no database can affect."""
    with serving(url, tmp_path) as served:
        yield served
