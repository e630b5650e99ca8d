"""The process in which a system's builds run, each on a thread of its own. Requests and answers are lines of JSON.

When its standard input closes, as when memtrial is killed, it deletes its folder and ends.
"""

import asyncio
import inspect
import json
import os
import shutil
import signal
import sys
import tempfile
import threading
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from datetime import datetime
from itertools import islice
from pathlib import Path
from queue import SimpleQueue
from typing import Any

from memtrial_agents.core.attempt import amount, first_member, tokens_of
from memtrial_agents.core.secrets import redactor
from memtrial_agents.core.template import with_secrets
from memtrial_agents.protocol import MAX_REPLY_BYTES, Reply, Unavailable
from memtrial_agents.systems.base import SYSTEM_TYPES, Message, Remembered, Session
from memtrial_agents.usercode.functions import describe_exception
from memtrial_agents.usercode.modules import UserModules
from memtrial_memory import InputError, MemtrialError
from memtrial_memory.internal import storable

MOST_LISTED_CHARACTERS = 2_000_000
_MOST_SWEEPS = 5
_TEXT_NAMES = ("text", "memory", "content")
_SOURCE_NAMES = ("sources", "source_ids", "message_ids", "evidence", "source")
_USAGE_NAMES = (
    "input_tokens",
    "output_tokens",
    "reasoning_tokens",
    "cached_tokens",
    "cache_write_tokens",
    "model",
    "cost",
)


class _Build:
    """Its methods are the requests that it takes."""

    def __init__(self, make: Callable[[Path], Any], root: Path, runner: asyncio.Runner) -> None:
        self._make, self._root, self._runner = make, root, runner
        self._store: Any = None
        self._folder: Path | None = None
        self._scope: dict[str, str] = {}

    def open(self, scope: dict[str, str]) -> None:
        self._scope, self._folder = scope, Path(tempfile.mkdtemp(dir=self._root))
        self._store = self._make(self._folder)

    def add(self, time: str | None, messages: list[list[str]]) -> dict[str, Any]:
        session = Session(datetime.fromisoformat(time) if time else None, [Message(*each) for each in messages])
        given = self._call("add", session, dict(self._scope))
        usage = Reply(**{name: first_member(given, name) for name in _USAGE_NAMES})
        model = usage.model if isinstance(usage.model, str) else None
        return {"tokens": tokens_of(usage), "cost": amount(usage.cost), "model": model}

    def search(self, query: str, k: int) -> list[Remembered]:
        found = self._call("search", query, dict(self._scope), k)
        if (hits := self._read("search", found, k, MAX_REPLY_BYTES)) is None:
            raise InputError(f"search gave more than the limit of {MAX_REPLY_BYTES:,} characters.")
        return hits

    def entries(self) -> list[Remembered] | None:
        listed = self._call("entries", dict(self._scope)) if hasattr(self._store, "entries") else None
        return None if listed is None else self._read("entries", listed, None, MOST_LISTED_CHARACTERS)

    def close(self) -> None:
        try:
            if hasattr(self._store, "close"):
                self._call("close")
        finally:
            if self._folder:
                shutil.rmtree(self._folder, ignore_errors=True)

    def _call(self, method: str, *arguments: Any) -> Any:
        if not callable(function := getattr(self._store, method, None)):
            if method == "entries":  # such as a list of that name
                return None
            raise InputError(f"its class needs a method {method}.")
        result = function(*arguments)
        return self._runner.run(result) if inspect.iscoroutine(result) else result

    def _read(self, method: str, found: Any, most: int | None, most_characters: int) -> list[Remembered] | None:
        """None if it is too much."""
        if isinstance(found, str | bytes | Mapping) or not isinstance(found, Iterable):
            raise InputError(f"{method} must return a list of texts or entries, and gave {type(found).__name__}.")
        entries, redact = [], redactor()
        for each in islice(found, most):
            if not isinstance(text := each if isinstance(each, str) else first_member(each, *_TEXT_NAMES), str):
                raise InputError(
                    f'{method} gave a {type(each).__name__}. Give a text, or {{"text": ..., "sources": [...]}}.'
                )
            if (most_characters := most_characters - len(text)) < 0:
                return None
            sources = (
                first_member(each, *_SOURCE_NAMES) or first_member(first_member(each, "metadata"), *_SOURCE_NAMES) or ()
            )
            ids = sources if isinstance(sources, list | tuple | set) else [sources]
            if text.strip():
                entries.append(Remembered(storable(redact(text.strip())), [storable(str(id)) for id in ids]))
        return entries


class _Worker:
    def __init__(self, system: Mapping[str, Any], root: Path, write: Callable[[str], object]) -> None:
        self._system, self._root, self._write = system, root, write
        self._queues: dict[int, SimpleQueue[tuple[str, list[Any]]]] = {}
        self._kind: Any = None
        self._failure: BaseException | None = None
        try:  # on the main thread, where modules expect to be imported
            self._kind = self._load()
        except BaseException as error:
            self._failure = error

    def take(self, build: int, request: str, arguments: list[Any]) -> None:
        if request == "open":
            self._queues[build] = SimpleQueue()
            threading.Thread(target=self._serve, args=(build, self._queues[build]), daemon=True).start()
        (self._queues.pop(build) if request == "close" else self._queues[build]).put((request, arguments))

    def _serve(self, number: int, queue: SimpleQueue[tuple[str, list[Any]]]) -> None:
        runner, request = asyncio.Runner(), ""
        build = _Build(self._make, self._root, runner)
        while request != "close":
            request, arguments = queue.get()
            try:
                answer = {"result": getattr(build, request)(*arguments)}
            except BaseException as error:
                why = str(error) if isinstance(error, MemtrialError) else describe_exception(error)
                answer = {"error": storable(redactor()(why)), "is_passing": isinstance(error, Unavailable)}
                answer["is_bad_input"] = request == "open" and isinstance(error, InputError)
                answer["retry_after"] = amount(getattr(error, "retry_after", None))
            self._write(json.dumps([number, answer]) + "\n")
        runner.close()

    def _make(self, folder: Path) -> Any:
        if self._failure:
            raise self._failure
        return self._kind(with_secrets(self._system["options"]), folder)

    def _load(self) -> Any:
        with_secrets(self._system["options"])  # so that they are blanked from the start
        if not (target := self._system["code"]["target"]):
            return SYSTEM_TYPES[self._system["type"]]
        home = self._system["home"] or self._write_code()
        sys.path[:0] = [os.path.normpath(Path(home, root)) for root in self._system["code"]["roots"]]
        location, _, name = target.rpartition(":")
        if not hasattr(module := UserModules(Path(home)).load(location), name):
            raise InputError(f'{location} has no class "{name}".')
        return getattr(module, name)

    def _write_code(self) -> Path:
        """As the system's version has it, since the files on disk differ."""
        code: Mapping[str, str] = self._system["code"]["files"]
        depth = max((Path(name).parts.count("..") for name in code), default=0)
        home = self._root.joinpath("code", *["_"] * depth)
        home.mkdir(parents=True)
        for name, text in code.items():
            path = Path(os.path.normpath(home / name))
            if not path.is_relative_to(self._root):
                raise InputError(f"its code, {name}, must have a path from the system's file.")
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(text, encoding="utf-8")
        return home


def main() -> None:
    """The system's own code must neither read the requests nor print among the answers."""
    requests, answers = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "w", buffering=1)
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    sys.dont_write_bytecode = True
    system, root, lock = json.loads(requests.readline()), Path(sys.argv[1]), threading.Lock()
    pending: SimpleQueue[bytes] = SimpleQueue()

    def write(line: str) -> None:
        with lock, suppress(OSError):
            answers.write(line)

    def read() -> None:
        for line in requests:
            pending.put(line)
        for _ in range(_MOST_SWEEPS):  # builds may still be writing there
            shutil.rmtree(root, ignore_errors=True)
        if hasattr(os, "killpg"):
            os.killpg(0, signal.SIGKILL)
        os._exit(0)

    threading.Thread(target=read, daemon=True).start()
    worker = _Worker(system, root, write)
    while True:
        worker.take(*json.loads(pending.get()))


if __name__ == "__main__":
    main()
