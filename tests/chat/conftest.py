import pytest

from memtrial_agents.chat import Chat
from memtrial_memory import Memory


@pytest.fixture
def memory(db_url):
    """On each database."""
    with Memory.open(db_url) as opened:
        yield opened
        opened.verify()


@pytest.fixture
def local(tmp_path):
    """On SQLite alone, for what no database can affect."""
    with Memory.open(tmp_path / "local.db") as opened:
        yield opened
        opened.verify()


@pytest.fixture
def say(local):
    """Sends messages, and returns the last reply without its footnote."""
    with Chat(local) as chat:
        yield lambda *messages: [chat.say(message) for message in messages][-1].reply.partition("\n\n")[0]
