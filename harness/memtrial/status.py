"""Checks of what memtrial depends on. Each one tries the thing itself."""

from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from memtrial_memory import AlteredError, Health, Memory, MemtrialError

_PHOENIX_SECONDS = 8


@dataclass(frozen=True)
class Check:
    name: str
    result: Literal["ok", "note", "failed"]
    detail: str


def store_checks(memory: Memory, health: Health, embedder: Check | None = None) -> list[Check]:
    held = ", ".join(f"{kind}s {count:,}" for kind, count in health.recallable.items())
    checks = [
        Check("Database", "ok", f'{health.database} at {health.location}, namespace "{memory.namespace.name}": {held}'),
        _vector_search(health, can_index=memory.namespace.database.vector_index is not None),
        embedder or embedder_check(memory),
    ]
    if health.pending_evidence:
        waiting = f"{health.pending_evidence:,} waiting. `memtrial memory judge` reads them."
        checks.append(Check("Pending evidence", "note", waiting))
    return checks


def record_check(memory: Memory) -> Check:
    """It reads the whole log."""
    try:
        changes = memory.verify().changes
    except AlteredError as error:
        return Check("Record", "failed", str(error))
    return Check("Record", "ok", f"the chain is whole and matches the tables (changes: {changes:,})")


def phoenix_check(suite: Path) -> Check:
    from memtrial.publishing.destinations import configured

    try:
        if not (settings := configured(suite).phoenix):
            return Check("Phoenix", "note", "not configured. Add `[phoenix]` to the suite, or set `PHOENIX_ENDPOINT`.")
        from memtrial.publishing.connection import Connection

        with closing(Connection(settings, _PHOENIX_SECONDS)) as phoenix:
            phoenix.check_version()
            phoenix.request("GET", "v1/projects", once=True, params={"limit": 1})  # the version needs no key
            return Check("Phoenix", "ok", f"it answers at {phoenix.address}")
    except MemtrialError as error:
        return Check("Phoenix", "failed", str(error))


def _vector_search(health: Health, can_index: bool) -> Check:
    name, rebuild = "Vector search", f"`memtrial memory reembed {health.embedder or 'hashed'}`"
    if health.index_used:
        return Check(name, "ok", f"EXPLAIN shows that it uses the index ({health.vector_index})")
    if health.plan:
        unused = "EXPLAIN shows that it does not use the index (see `memtrial doctor --plan`)."
        return Check(name, "failed", f"{unused} {rebuild} remakes it.")
    if health.vector_index:
        return Check(name, "note", f"exact, in this process. {rebuild} moves it to the index ({health.vector_index}).")
    if can_index:
        advice = f"For an index, enable pgvector 0.8 or later, then {rebuild}."
        return Check(name, "note", f"exact, in this process. {advice}")
    return Check(name, "ok", "exact, in this process")


def embedder_check(memory: Memory) -> Check:
    try:
        memory.recall("Is recall working?", strengthen=False)
    except MemtrialError as error:
        return Check("Embedder", "failed", str(error))
    return Check("Embedder", "ok", f'a test query ran with "{memory.engine.embedder.name}"')
