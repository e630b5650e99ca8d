"""An agent that is a program: the request on standard input, the reply on standard output, and no shell."""

import asyncio
import errno
import json
import os
import re
import shutil
import signal
import sys
from contextlib import closing, suppress
from pathlib import Path
from typing import ClassVar, Literal

from pydantic import Field

from memtrial_agents.callers.adapters.wire import reply_from_text, request_json
from memtrial_agents.callers.agent_types import AgentSpec, AgentType
from memtrial_agents.core.config import CommandLine, ValuesOrReferences
from memtrial_agents.core.imports import imported_files
from memtrial_agents.core.secrets import resolve_secrets
from memtrial_agents.protocol import MAX_REPLY_BYTES, Crash, Refused, Reply, Request, Unavailable, reply_too_large
from memtrial_agents.usercode.functions import UserCode
from memtrial_memory import InputError

_TEMPORARY_FAILURE = 75  # EX_TEMPFAIL in sysexits.h
_KEPT_ERROR_BYTES = 64_000
_DRAIN_SECONDS = 1
_OUT_OF_RESOURCES = (errno.EAGAIN, errno.EMFILE, errno.ENFILE, errno.ENOMEM)
_PYTHON_MODULE = re.compile(r"\b(?:python[\d.]*|uv run)(?: -\S+)*? -m ([\w.]+)")


class CommandConfig(AgentType):
    """A program that reads the request as JSON on standard input, and prints its answer."""

    type: Literal["command"] = "command"
    command: CommandLine = Field(min_length=1)
    """The program and each of its arguments. No shell is used."""
    env: ValuesOrReferences = {}
    """Further environment variables."""

    is_service: ClassVar[bool] = False
    is_watched: ClassVar[bool] = False

    def open_adapter(self, spec: AgentSpec, code: UserCode) -> "CommandAdapter":
        return CommandAdapter(self, spec.folder)

    def command_words(self) -> list[str]:
        return self.command

    def python_files(self, folder: Path) -> list[Path]:
        starts = [f"./{os.path.relpath(folder / word, folder)}" for word in self.command if _is_python(folder / word)]
        if module := _PYTHON_MODULE.search(" ".join(self.command)):
            starts.append(f"{module[1]}.__main__")
        search = [folder / part for part in self.env.get("PYTHONPATH", "").split(os.pathsep) if part]
        return [*imported_files(starts, folder, search), *super().python_files(folder)]


def _is_python(path: Path) -> bool:
    with suppress(OSError, ValueError):  # an argument need not be fit for a path
        if path.is_file():
            with path.open("rb") as file:
                return path.suffix == ".py" or bool(re.match(rb"#!.*\b(python|uv run)", file.readline(200)))
    return False


class _Child(asyncio.SubprocessProtocol):
    def __init__(self) -> None:
        self.stdout, self.stderr = bytearray(), bytearray()
        self.ended = asyncio.Event()
        self.drained = asyncio.Event()

    def pipe_data_received(self, fd: int, data: bytes) -> None:
        if fd != 1:
            self.stderr += data
            if len(self.stderr) > _KEPT_ERROR_BYTES:  # whole lines go, since half a secret could not be blanked
                self.stderr = self.stderr[-_KEPT_ERROR_BYTES // 2 :].partition(b"\n")[2]
        elif len(self.stdout) <= MAX_REPLY_BYTES:
            self.stdout += data
        if len(self.stdout) > MAX_REPLY_BYTES:
            self.ended.set()

    def process_exited(self) -> None:
        self.ended.set()

    def connection_lost(self, exc: Exception | None) -> None:
        self.drained.set()


class CommandAdapter:
    def __init__(self, config: CommandConfig, folder: Path) -> None:
        self._folder = folder.absolute()
        self._environment = {**os.environ, **resolve_secrets(config.env)}
        self._command = [_find_program(config.command[0], folder, self._environment), *config.command[1:]]

    async def call(self, request: Request) -> Reply:
        payload = json.dumps(request_json(request), ensure_ascii=False).encode(errors="replace") + b"\n"
        try:
            transport, child = await asyncio.get_running_loop().subprocess_exec(
                _Child,
                *self._command,
                cwd=self._folder,
                env={**self._environment, "TRACEPARENT": request.traceparent},
                start_new_session=True,  # a process group of its own, so that its children can be ended with it
            )
        except OSError as error:
            problem = f"Cannot start {self._command[0]}: {error.strerror}."
            if error.errno in _OUT_OF_RESOURCES:
                raise Unavailable(problem, throttled=True) from None
            raise Refused(f"{problem} A script needs a #! line that names a program, and Unix line ends.") from None
        try:
            stdin = transport.get_pipe_transport(0)
            assert isinstance(stdin, asyncio.WriteTransport)
            stdin.write(payload)
            stdin.write_eof()
            await child.ended.wait()
        finally:
            _kill_group(transport)
            with closing(transport), suppress(TimeoutError):
                async with asyncio.timeout(_DRAIN_SECONDS):
                    await child.drained.wait()
        return _reply(child, transport.get_returncode())

    async def close(self) -> None:
        """Each call has already ended its own processes."""


def _reply(child: _Child, exit_code: int | None) -> Reply:
    if len(child.stdout) > MAX_REPLY_BYTES:
        raise reply_too_large()
    if exit_code:
        how = f"Exit code {exit_code}" if exit_code > 0 else f"Ended by signal {-exit_code}"
        message = f"{how}.\n{child.stderr.decode(errors='replace').strip()}".strip()
        raise Unavailable(message) if exit_code == _TEMPORARY_FAILURE else Crash(message)
    return reply_from_text(child.stdout.decode("utf-8-sig", errors="replace"))


def _kill_group(transport: asyncio.SubprocessTransport) -> None:
    with suppress(ProcessLookupError, PermissionError):
        if sys.platform == "win32":
            transport.kill()
        else:
            os.killpg(transport.get_pid(), signal.SIGKILL)


def _find_program(program: str, folder: Path, environment: dict[str, str]) -> str:
    local = folder / program
    on_path = None if os.path.dirname(program) else shutil.which(program, path=environment.get("PATH"))  # noqa: PTH120
    if found := on_path or shutil.which(local):
        return str(Path(found).absolute())
    if local.is_file():
        raise InputError(f'{local} is not executable. Run chmod +x on it, or write command = ["sh", "{program}"].')
    hint = ' Give each argument apart, as in ["node", "agent.js"]: no shell is used.' if " " in program else ""
    raise InputError(f'The program "{program}" is neither on PATH nor in {folder}.{hint}')
