"""What the Status page and the health check say. A database that hangs delays neither by more than its deadline."""

import asyncio
import time
from functools import partial
from pathlib import Path
from typing import Any

from memtrial.reviewers import Reviewers, Roster
from memtrial.status import Check, embedder_check, phoenix_check, store_checks
from memtrial.web.judge_model import JudgeModel
from memtrial.web.shared_call import SharedCall
from memtrial_agents.chat.spending import spent_today
from memtrial_memory import Memory, StoreError
from memtrial_memory.internal import LOCAL_EMBEDDERS, TimedOutError, Writability

_WRITABILITY_SECONDS = 1  # asking takes a new connection, so an answer is kept this long
_PAID_EMBEDDER_SECONDS = 60
_PING_SECONDS = 0.5


class ReadOnlyError(StoreError):
    """The database answers, and takes no writes from anyone."""


class Monitor:
    def __init__(self, probe: Memory, reader: Memory, judge: JudgeModel, suite: Path) -> None:
        self._probe, self._reader, self._judge = probe, reader, judge
        self._roster = Roster()
        self._writability: Writability = "writable"
        self._ask_again_at = self._pay_again_at = 0.0
        self._paid_embedder = Check("Embedder", "note", "not tried, since a call costs money and you may only read.")
        self._ping = SharedCall(self._try_database)
        self._phoenix = SharedCall(partial(phoenix_check, suite))
        self._store = {may_spend: SharedCall(partial(self._try_store, may_spend)) for may_spend in (False, True)}

    async def ping(self) -> None:
        """Raises StoreError unless the database answers and takes writes."""
        await self._ping.start()

    async def checks(self, may_spend: bool, outage: StoreError | None) -> list[Check]:
        """`outage` is a failure that this request has already waited for."""
        phoenix = self._phoenix.start()
        try:
            if outage:
                raise outage
            await self.ping()
            store = self._store[may_spend].start()
            others: list[asyncio.Future[Any]] = [store, phoenix]
            while (await asyncio.wait(others, timeout=_PING_SECONDS))[1]:
                await self.ping()  # they wait much longer for a database that has just gone
            found, spent = store.result()
        except StoreError as error:
            untried = Check("Embedder", "note", "not tried while the database has failed.")
            found, spent = [Check("Database", "failed", why_failed(error)), untried], None
            await asyncio.wait([phoenix], timeout=_PING_SECONDS)
        waiting = Check("Phoenix", "note", "it has not answered yet.")
        return [*found, self._judge.check(spent), phoenix.result() if phoenix.done() else waiting]

    def close(self) -> None:
        calls: list[SharedCall[Any]] = [self._ping, self._phoenix, *self._store.values()]
        for call in calls:
            call.close()

    def _try_database(self) -> None:
        namespace = self._probe.namespace
        database = namespace.database
        self._roster = Reviewers(self._probe).roster(self._roster)  # nobody is let in without it
        if not database.read(lambda tx: tx.row("SELECT 1 FROM namespaces WHERE id = ?", namespace.id)):
            raise StoreError(
                f'The namespace "{namespace.name}" at {database.location} has been erased or replaced since this '
                "server opened it. Restart the server."
            )
        if time.monotonic() > self._ask_again_at:
            self._writability = database.writability()
            self._ask_again_at = time.monotonic() + _WRITABILITY_SECONDS
        if self._writability == "read_only":
            raise ReadOnlyError(
                f"{database.product} at {database.location} is read-only. Pages can be read, but nothing can be saved."
            )

    def _try_store(self, may_spend: bool) -> tuple[list[Check], float]:
        namespace, health = self._reader.namespace, self._reader.health()
        if health.embedder is None or health.embedder in LOCAL_EMBEDDERS:
            embedder = embedder_check(self._reader)
        else:
            if may_spend and (self._paid_embedder.result != "ok" or time.monotonic() > self._pay_again_at):
                self._paid_embedder = embedder_check(self._reader)
                self._pay_again_at = time.monotonic() + _PAID_EMBEDDER_SECONDS
            embedder = self._paid_embedder
        database, *others = store_checks(self._reader, health, embedder)
        if self._writability == "role_only_reads":
            database = Check(database.name, "note", f"{database.detail}. This role may only read it.")
        return [database, *others], namespace.database.read(lambda tx: spent_today(tx, namespace.id))


def why_failed(error: StoreError) -> str:
    """A check's deadline is fixed, so the usual advice to allow longer would not help."""
    return f"{error.reason} Check that it is running." if isinstance(error, TimedOutError) else str(error)


def in_public(error: StoreError) -> str:
    """For someone who has not signed in, and so is not told where the database is."""
    return "The database is read-only." if isinstance(error, ReadOnlyError) else "The database does not answer."
