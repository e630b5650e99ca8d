"""Calling one agent as the runner does."""

import asyncio
import textwrap
import time
from contextlib import asynccontextmanager
from pathlib import Path

import psutil

from memtrial_agents import Request
from memtrial_agents.callers.agent_types import AgentSpec
from memtrial_agents.callers.caller import LocalCaller
from memtrial_agents.models.prompt import Prompt
from memtrial_memory import Entry, Version

VERSION = Version.of([Entry("refunds", "Refunds go to billing.")])
SCHEMA = {"type": "object", "properties": {"team": {"type": "string"}}, "required": ["team"]}
PROMPT = Prompt.of("Route the ticket.", "Answer in JSON.", SCHEMA, ())
TRACEPARENT = "00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01"


def request(text="I want my money back", version=VERSION):
    return Request({"id": "T1", "text": text}, version.text, version.entries, 7, traceparent=TRACEPARENT)


def spec(config, folder=Path(), prompt=PROMPT, **settings):
    return AgentSpec("desk", config, folder, prompt, **settings)


@asynccontextmanager
async def opened(agent, make=LocalCaller):
    caller = make(agent)
    try:
        yield caller
    finally:
        await caller.close()


def attempts(agent, *texts, together=False, make=LocalCaller):
    """An attempt for each case's text, one after another unless `together`."""

    async def call():
        async with opened(agent, make) as caller:
            calls = (caller.attempt(request(text), VERSION) for text in texts)
            return await asyncio.gather(*calls) if together else [await call for call in calls]

    return asyncio.run(call())


def attempt(agent, text="I want my money back"):
    return attempts(agent, text)[0]


def write(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(textwrap.dedent(text).lstrip("\n"), encoding="utf-8")


def eventually(condition, seconds=20):
    deadline = time.monotonic() + seconds
    while not (met := condition()) and time.monotonic() < deadline:
        time.sleep(0.02)
    return met


def is_running(pid):
    try:
        return psutil.Process(int(pid)).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False
