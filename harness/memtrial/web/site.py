"""What the app holds open while it runs."""

import re
import threading
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Annotated

from fastapi import Depends, Query, Request

from memtrial.api import Project
from memtrial.location import open_memory, suite_file
from memtrial.mcp.tools import inspection_tools
from memtrial.web.access import Access
from memtrial.web.judge_model import JudgeModel
from memtrial.web.monitor import Monitor
from memtrial.web.paid_embedder import not_for_readers
from memtrial.web.sign_in import SignIn
from memtrial.web.visitor import current_visitor
from memtrial_agents.chat import Chat
from memtrial_agents.models.base import ModelConfig
from memtrial_memory import InputError, Memory

READ_RETRY_SECONDS = 15
_PROBE_SECONDS = 2
_TRIALS_IN_MEMORY = 2


@dataclass(frozen=True)
class Site:
    writer: Memory
    reader: Memory
    """All that a page shows comes through this, so it is what was committed. The database refuses writes on it."""
    chat: Chat
    judge: JudgeModel
    suite: Path
    access: Access
    sign_in: SignIn
    monitor: Monitor
    trial_slots: threading.Semaphore = field(default_factory=lambda: threading.Semaphore(_TRIALS_IN_MEMORY))
    """Held while a whole trial is in memory, since a large one takes hundreds of megabytes."""

    @property
    def project(self) -> Project:
        """For reading."""
        return Project(self.reader)


@contextmanager
def open_site(
    access: Access,
    model: ModelConfig | None,
    daily_cap: float,
    suite: Path | None = None,
    db: str | None = None,
    namespace: str | None = None,
) -> Iterator[Site]:
    file = suite_file(suite)
    with ExitStack() as stack:
        writer, reader, probe = (
            stack.enter_context(open_memory(db, namespace, file.parent, read_only=read_only))
            for read_only in (False, True, True)
        )
        reader.namespace.database.retry_seconds = READ_RETRY_SECONDS
        probe.namespace.database.retry_seconds = _PROBE_SECONDS  # it queues behind no page, and gives up soon
        for memory in (writer, probe):
            memory.namespace.database.watch_files(contents=True)
        reader.engine.find_embedder = not_for_readers(reader.engine.find_embedder)
        sign_in = stack.enter_context(closing(SignIn(access, probe, writer)))
        chat = stack.enter_context(Chat(writer, model=model, daily_cap=daily_cap, tools=inspection_tools(reader)))
        judge, writer.judge = JudgeModel(chat, model, daily_cap), chat.model
        monitor = stack.enter_context(closing(Monitor(probe, reader, judge, file)))
        yield Site(writer, reader, chat, judge, file, access, sign_in, monitor)


async def _site(request: Request) -> Site:
    """A reader's has no way to write, since even a read through the writer can log that a belief has run out."""
    site: Site = request.app.state.site
    return site if current_visitor().may_change else replace(site, writer=site.reader, chat=Chat(site.reader))


SiteDep = Annotated[Site, Depends(_site)]


def refuse_user(request: Request) -> None:
    """For a route that draws on every user's records. An unknown parameter would be ignored."""
    if _names_for_a_user(request):
        raise InputError("This route draws on every user's records, and cannot be confined to one. Leave out the user.")


def _names_for_a_user(request: Request) -> set[str]:
    return {name for name in request.query_params if re.fullmatch(r"(?i)user[-_]?(id)?", name)}


def _users_site(
    site: SiteDep,
    request: Request,
    user_id: Annotated[str | None, Query(description="Confine it to this user's records.")] = None,
) -> Site:
    if misspelt := _names_for_a_user(request) - {"user_id"}:
        raise InputError(f'"{min(misspelt)}" would not confine this request to a user. Write user_id.')
    if user_id is None:
        return site
    return replace(site, writer=site.writer.scoped(user_id=user_id), reader=site.reader.scoped(user_id=user_id))


UsersSiteDep = Annotated[Site, Depends(_users_site)]
