"""What runs on a Dask worker. Each function runs on the worker's event loop."""

import asyncio
import os
import sys
import time
import uuid
from dataclasses import dataclass, field, replace
from importlib.metadata import version as installed_version
from pathlib import Path

from memtrial_agents.callers.agent_types import AGENT_TYPES, AgentSpec
from memtrial_agents.callers.caller import ONE_CALL, LocalCaller, Script
from memtrial_agents.core.attempt import Attempt
from memtrial_agents.protocol import Request
from memtrial_agents.usercode.modules import file_digest
from memtrial_memory import InputError, Version
from memtrial_memory.internal import render

FOLDER_VARIABLE = "MEMTRIAL_WORKER_FOLDER"
_IDLE_SECONDS = 900
"""After this, an agent's trial is taken to have been killed. If it was not, the agent is loaded again."""


@dataclass(frozen=True)
class Call:
    """A request that names its entries and its block by their places in the version, where it can."""

    token: str
    request: Request
    version_id: str
    ordinals: range | tuple[int, ...] | None = None
    script: Script = ONE_CALL

    @classmethod
    def of(cls, token: str, request: Request, version: Version) -> "Call":
        ordinals: range | tuple[int, ...] = range(len(version.entries))
        if len(request.entries) != len(ordinals):
            keys = {entry.key for entry in request.entries}
            ordinals = tuple(ordinal for ordinal in ordinals if version.entries[ordinal].key in keys)
        short = cls(token, replace(request, memory="", entries=()), version.id, ordinals)
        is_same = short.whole(version) == replace(request, entries=tuple(request.entries))
        return short if is_same else cls(token, request, version.id)

    def whole(self, version: Version) -> Request:
        if self.ordinals is None:
            return self.request
        if len(self.ordinals) == len(version.entries):
            return replace(self.request, memory=version.text, entries=version.entries)
        entries = tuple(version.entries[ordinal] for ordinal in self.ordinals)
        return replace(self.request, memory="".join(render(version, self.ordinals)), entries=entries)


@dataclass(frozen=True)
class Missing:
    """The worker lacks the call's version or, if `loading` is empty, the agent itself."""

    worker: str
    loading: str = ""


@dataclass
class _Loaded:
    caller: LocalCaller
    digests: dict[str, str]
    id: str = field(default_factory=lambda: uuid.uuid4().hex)
    versions: dict[str, Version] = field(default_factory=dict)
    calls: int = 0
    last_used: float = field(default_factory=time.monotonic)
    expiry: asyncio.Task[None] | None = None


_loaded: dict[tuple[str, int], _Loaded] = {}


def release() -> str:
    """What must be the same at both ends."""
    return f"memtrial {installed_version('memtrial')} on Python {sys.version_info.major}.{sys.version_info.minor}"


def plugin_digest(agent_type: str) -> str:
    return AGENT_TYPES.digest(agent_type)


async def load(token: str, spec: AgentSpec) -> dict[str, str] | str:
    """The digests of the agent's files by their paths in its folder, or else why it cannot be loaded."""
    if _key(token) not in _loaded:
        try:
            loaded = _loaded[_key(token)] = await asyncio.to_thread(_open, spec)
        except InputError as error:
            return str(error)
        loaded.expiry = asyncio.create_task(_expire(token, loaded))
    return _loaded[_key(token)].digests


async def keep(token: str, version: Version) -> None:
    if loaded := _loaded.get(_key(token)):
        loaded.versions[version.id] = version


async def attempt(call: Call) -> Attempt | Missing:
    from distributed import get_worker

    loaded = _loaded.get(_key(call.token))
    if not loaded or call.version_id not in loaded.versions:
        return Missing(get_worker().address, loaded.id if loaded else "")
    version = loaded.versions[call.version_id]
    loaded.calls += 1
    try:
        return await loaded.caller.attempt(call.whole(version), version, call.script)
    finally:
        loaded.calls -= 1
        loaded.last_used = time.monotonic()


async def unload(token: str) -> None:
    if loaded := _loaded.pop(_key(token), None):
        if loaded.expiry and loaded.expiry is not asyncio.current_task():
            loaded.expiry.cancel()
        await loaded.caller.close()


def _key(token: str) -> tuple[str, int]:
    """Workers in one process may have a loop each, and a caller belongs to one loop."""
    return token, id(asyncio.get_running_loop())


async def _expire(token: str, loaded: _Loaded) -> None:
    while loaded.calls or time.monotonic() - loaded.last_used < _IDLE_SECONDS:
        await asyncio.sleep(_IDLE_SECONDS / 10)
    await unload(token)


def _open(spec: AgentSpec) -> _Loaded:
    config = spec.config
    folder = Path(os.environ.get(FOLDER_VARIABLE) or spec.folder).absolute()
    words = [*config.command_words(bool(spec.workspace)), *(spec.workspace.suite_files if spec.workspace else ())]
    if (config.python_targets() or words or spec.workspace) and not folder.is_dir():
        raise InputError(
            f"Agent {spec.name} needs the suite's files, and {folder} is not there. Copy or mount the suite's folder, "
            f"and if its path differs, name it in the worker's {FOLDER_VARIABLE}."
        )
    caller = LocalCaller(replace(spec, folder=folder))
    names = [os.path.relpath(path, folder) for path in caller.files() if path.is_relative_to(folder)]
    # A word that is no file has the empty digest at both ends.
    names += [word for word in words if not Path(word).is_absolute()]
    return _Loaded(caller, {name: file_digest(folder / name) for name in names})
