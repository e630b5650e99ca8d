from contextlib import contextmanager
from types import SimpleNamespace

import pytest
from anyio.from_thread import start_blocking_portal
from mcp import Client

from memtrial.mcp.server import make_server
from memtrial_memory import Memory


class Caller:
    """The SDK's client, for tests that are not async."""

    def __init__(self, portal, client):
        self._portal, self._client = portal, client
        self.instructions = client.instructions
        self.tools = {tool.name: tool for tool in portal.call(client.list_tools).tools}

    def __call__(self, tool, **arguments):
        result = self._portal.call(self._client.call_tool, tool, arguments)
        assert not result.is_error, result.content
        return result.structured_content

    def error(self, tool, **arguments):
        result = self._portal.call(self._client.call_tool, tool, arguments)
        assert result.is_error, result.structured_content
        return result.content[0].text


@pytest.fixture
def connect():
    @contextmanager
    def connect(target):
        with start_blocking_portal() as portal, portal.wrap_async_context_manager(Client(target)) as client:
            yield Caller(portal, client)

    return connect


@pytest.fixture
def memory(db_url):
    with Memory.open(db_url) as opened:
        yield opened


@pytest.fixture
def reader(memory, db_url):
    with Memory.open(db_url, read_only=True) as opened:
        yield opened


@pytest.fixture
def call(connect, reader):
    with connect(make_server(reader)) as caller:
        yield caller


@pytest.fixture
def incident(memory):
    belief = memory.believe("latency.cause", "Latency began after deployment 742.", evidence="pager note")
    decision = memory.decide("Roll back 742.", because=[belief.id])
    action = memory.plan(decision.id, "rollback", {"deployment": 742})
    live = memory.release(memory.snapshot()).version_id
    return SimpleNamespace(belief=belief, decision=decision, action=action, live=live)
