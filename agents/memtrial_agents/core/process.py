"""Running a program in a process group of its own, which ends with it."""

import asyncio
import os
import signal
import sys
from collections.abc import Callable, Mapping, Sequence
from contextlib import closing, suppress
from pathlib import Path

_KEPT_BYTES = 64_000
_DRAIN_SECONDS = 1


class Tail:
    """The end of a stream. Whole lines go, since half a secret could not be blanked."""

    def __init__(self, most: int = _KEPT_BYTES) -> None:
        self._most, self._data = most, bytearray()

    def add(self, data: bytes) -> None:
        self._data += data
        if len(self._data) > self._most:
            self._data = self._data[-self._most // 2 :].partition(b"\n")[2]

    @property
    def text(self) -> str:
        return self._data.decode(errors="replace").strip()


Reader = Callable[[bytes], object]
"""It is given each piece of a stream. If it raises, the program is ended."""


class _Child(asyncio.SubprocessProtocol):
    def __init__(self, stdout: Reader, stderr: Reader) -> None:
        self._readers = {1: stdout, 2: stderr}
        self.error: Exception | None = None
        self.ended = asyncio.Event()
        self.drained = asyncio.Event()

    def pipe_data_received(self, fd: int, data: bytes) -> None:
        try:
            if not self.error:
                self._readers[fd](data)
        except Exception as error:
            self.error = error
            self.ended.set()

    def process_exited(self) -> None:
        self.ended.set()

    def connection_lost(self, exc: Exception | None) -> None:
        self.drained.set()


async def run_process(
    command: Sequence[str],
    folder: Path,
    environment: Mapping[str, str],
    stdout: Reader,
    stderr: Reader,
    stdin: bytes | None = None,
) -> int:
    """Its exit code. Raises OSError if it cannot be started. Cancelling this ends it, with its children."""
    start = asyncio.get_running_loop().subprocess_exec(
        lambda: _Child(stdout, stderr),
        *(word.replace("\0", "") for word in command),
        stdin=asyncio.subprocess.DEVNULL if stdin is None else asyncio.subprocess.PIPE,
        cwd=folder,
        env=environment,
        start_new_session=True,
    )
    starting = asyncio.ensure_future(start)
    try:
        transport, child = await asyncio.shield(starting)
    except asyncio.CancelledError:  # asyncio would kill the program alone, then wait for its children to end
        with suppress(Exception):
            await _end(*await starting)
        raise
    try:
        if isinstance(pipe := transport.get_pipe_transport(0), asyncio.WriteTransport):
            pipe.write(stdin or b"")
            pipe.write_eof()
        await child.ended.wait()
    finally:
        await _end(transport, child)
    if child.error:
        raise child.error
    return transport.get_returncode() or 0


def how_it_ended(exit_code: int) -> str:
    return f"Exit code {exit_code}." if exit_code >= 0 else f"Ended by signal {-exit_code}."


async def _end(transport: asyncio.SubprocessTransport, child: _Child) -> None:
    _kill_group(transport)
    with closing(transport), suppress(TimeoutError):
        async with asyncio.timeout(_DRAIN_SECONDS):
            await child.drained.wait()


def _kill_group(transport: asyncio.SubprocessTransport) -> None:
    with suppress(ProcessLookupError, PermissionError):
        if sys.platform == "win32":
            transport.kill()
        else:
            os.killpg(transport.get_pid(), signal.SIGKILL)
