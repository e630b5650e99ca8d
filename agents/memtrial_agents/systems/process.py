"""Talking to a system's worker process."""

import asyncio
import itertools
import json
import os
import shutil
import signal
import sys
import tempfile
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from memtrial_agents.core.process import Tail, how_it_ended
from memtrial_agents.core.secrets import redactor
from memtrial_agents.protocol import Crash, Unavailable
from memtrial_memory.internal import excerpt, storable

_LONGEST_LINE = 100_000_000


class BadSystemError(Crash):
    """The system cannot start as its file has it, as with a misspelt option."""


class SystemProcess:
    """It starts on first use. Two versions of one module can then run side by side, and a hung build can be ended."""

    def __init__(self, system: Mapping[str, Any], working_folder: Path, timeout: float) -> None:
        """`system` has its type, target and options, its code, and the folder that holds that code, if one does."""
        self._system, self._working_folder, self._timeout = system, working_folder, timeout
        self._starting = asyncio.Lock()
        self._process: asyncio.subprocess.Process | None = None
        self._readers: list[asyncio.Task[None]] = []
        self._root = ""
        self._waiting: dict[int, asyncio.Future[dict[str, Any]]] = {}
        self._printed = Tail(2000)
        self._ending = ""
        self.numbers = itertools.count()
        """Each build takes one."""

    async def ask(self, build: int, request: str, *arguments: Any) -> Any:
        """Raises Crash, or Unavailable for a fault that may pass."""
        process = await self._started()
        if self._ending:
            raise Crash(self._ending)
        assert process.stdin
        waiting = self._waiting[build] = asyncio.get_running_loop().create_future()
        process.stdin.write(json.dumps([build, request, arguments]).encode() + b"\n")
        try:
            async with asyncio.timeout(self._timeout):
                answer = await waiting
        except TimeoutError:
            raise Crash(f"{request} did not end within the timeout of {self._timeout:g} s.") from None
        finally:
            self._waiting.pop(build, None)
        if "error" not in answer:
            return answer["result"]
        if answer.get("is_passing"):
            raise Unavailable(answer["error"], retry_after=answer["retry_after"])
        raise (BadSystemError if answer.get("is_bad_input") else Crash)(answer["error"])

    async def close(self) -> None:
        if process := self._process:
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(process.pid, signal.SIGKILL) if hasattr(os, "killpg") else process.kill()
            assert process.stdin
            process.stdin.close()
            await asyncio.wait(self._readers, timeout=2)
            for reader in self._readers:
                reader.cancel()
        if self._root:
            shutil.rmtree(self._root, ignore_errors=True)

    async def _started(self) -> asyncio.subprocess.Process:
        async with self._starting:
            if not self._process:
                try:
                    self._process = await self._start()
                except OSError as error:
                    raise Crash(f"Its process could not be started: {error.strerror}.") from None
        return self._process

    async def _start(self) -> asyncio.subprocess.Process:
        self._root = self._root or tempfile.mkdtemp(prefix="memtrial-system-")
        pipe, paths = asyncio.subprocess.PIPE, os.pathsep.join(str(Path(each).absolute()) for each in sys.path if each)
        process = await asyncio.create_subprocess_exec(
            *(sys.executable, "-P", "-m", "memtrial_agents.systems.worker", self._root),
            stdin=pipe,
            stdout=pipe,
            stderr=pipe,
            cwd=self._working_folder,
            env={**os.environ, "PYTHONPATH": paths},
            start_new_session=True,
            limit=_LONGEST_LINE,
        )
        assert process.stdin
        process.stdin.write(json.dumps(self._system).encode() + b"\n")
        self._readers = [asyncio.create_task(read(process)) for read in (self._read_answers, self._read_printed)]
        return process

    async def _read_answers(self, process: asyncio.subprocess.Process) -> None:
        assert process.stdout
        with suppress(ValueError):  # a line that was cut short
            async for line in process.stdout:
                build, answer = json.loads(line)
                if (waiting := self._waiting.get(build)) and not waiting.done():
                    waiting.set_result(answer)
        ending = how_it_ended(await process.wait())
        self._ending = f"Its process ended. {ending} {excerpt(storable(redactor()(self._printed.text)), 600)}".strip()
        for waiting in self._waiting.values():
            if not waiting.done():
                waiting.set_result({"error": self._ending})

    async def _read_printed(self, process: asyncio.subprocess.Process) -> None:
        assert process.stderr
        while data := await process.stderr.read(65_536):
            self._printed.add(data)
