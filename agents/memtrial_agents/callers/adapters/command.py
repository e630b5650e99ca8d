"""An agent that is a program: the request on standard input, the reply on standard output, and no shell."""

import errno
import json
import os
import re
import shutil
from collections.abc import Collection, Sequence
from contextlib import suppress
from pathlib import Path
from typing import ClassVar, Literal

from pydantic import Field

from memtrial_agents.callers.adapters.presets import CODEX_INSTRUCTION_BYTES, PRESETS, named_model
from memtrial_agents.callers.adapters.wire import reply_from_text, request_json, template_values
from memtrial_agents.callers.agent_types import AgentSpec, AgentType
from memtrial_agents.core.command_line import SUITE, command_placeholders, fill_command, require_columns, suite_files
from memtrial_agents.core.config import CommandLine, ValuesOrReferences, newer
from memtrial_agents.core.imports import imported_files
from memtrial_agents.core.process import Reader, Tail, how_it_ended, run_process
from memtrial_agents.core.secrets import resolve_secrets
from memtrial_agents.protocol import (
    MAX_REPLY_BYTES,
    Crash,
    Refused,
    Reply,
    Request,
    RunState,
    Unavailable,
    reply_too_large,
)
from memtrial_agents.usercode.functions import UserCode
from memtrial_memory import InputError

_TEMPORARY_FAILURE = 75  # EX_TEMPFAIL in sysexits.h
_OUT_OF_RESOURCES = (errno.EAGAIN, errno.EMFILE, errno.ENFILE, errno.ENOMEM)
_PYTHON_MODULE = re.compile(r"\b(?:python[\d.]*|uv run)(?: -\S+)*? -m ([\w.]+)")


class CommandConfig(AgentType):
    """A program that reads the request as JSON on standard input, and prints its answer."""

    type: Literal["command"] = "command"
    command: CommandLine = Field(min_length=1)
    """The program and each of its arguments. No shell is used. They may hold {{case.COLUMN}}, {{suite}} and so on."""
    resume: CommandLine = newer([])
    """The command for each message of a conversation after the first, if it is another."""
    preset: Literal["claude-code", "codex"] | None = newer(None)
    """Read what the program prints as this coding agent's events, for its reply, tool calls, tokens and cost."""
    stdin: Literal["request", "message", "none"] | None = newer(None)
    """What standard input holds: the request as JSON, the newest message as text, or nothing, as with a preset."""
    env: ValuesOrReferences = {}
    """Further environment variables."""

    is_service: ClassVar[bool] = False
    is_watched: ClassVar[bool] = False

    def open_adapter(self, spec: AgentSpec, code: UserCode) -> "CommandAdapter":
        return CommandAdapter(self, spec.folder)

    def check_against_suite(self, where: str, columns: Sequence[str], delivery: str) -> None:
        super().check_against_suite(where, columns, delivery)
        names = command_placeholders([*self.command, *self.resume])
        require_columns(f"{where}.command", names, columns)
        if "workspace" in names and delivery != "files":
            raise InputError(f'{where}.command: there is a {{{{workspace}}}} only with delivery = "files" in [memory].')

    def command_words(self, in_workspace: bool) -> list[str]:
        words = [*self.command, *self.resume]
        return [*(self.command[:1] if in_workspace else words), *suite_files(words)]

    def python_files(self, folder: Path, in_workspace: bool) -> list[Path]:
        words = self.command_words(in_workspace)
        starts = [f"./{os.path.relpath(folder / word, folder)}" for word in words if _is_python(folder / word)]
        if not in_workspace and (module := _PYTHON_MODULE.search(" ".join(self.command))):
            starts.append(f"{module[1]}.__main__")
        search = [folder / part for part in self.env.get("PYTHONPATH", "").split(os.pathsep) if part]
        return [*imported_files(starts, folder, search), *super().python_files(folder, in_workspace)]

    def why_memory_is_unsent(self, names: Sequence[str]) -> str | None:
        if "workspace" in names:
            is_bare = self.preset == "claude-code" and "--bare" in self.command
            return "with --bare, Claude Code reads no instruction file" if is_bare else None
        if self.input == "request" or command_placeholders(self.command).intersection(names):
            return None
        return 'its command has no {{memory}}, its standard input is not the request, and delivery is not "files"'

    def why_message_is_unsent(self) -> str | None:
        commands = filter(None, (self.command, self.resume))
        if self.input != "none" or all(command_placeholders(each) & {"message", "messages"} for each in commands):
            return None
        return "its command has no {{message}}"

    def unloaded_files(self, files: Collection[str]) -> list[str]:
        return PRESETS[self.preset].does_not_load(files) if self.preset else []

    def default_variables(self) -> list[str]:
        return [PRESETS[self.preset].key_variable] if self.preset and not self.env else []

    @property
    def instruction_bytes(self) -> int | None:
        """How much of an instruction file the program is known to stop at."""
        is_raised = any("project_doc_max_bytes" in word for word in self.command)
        return CODEX_INSTRUCTION_BYTES if self.preset == "codex" and not is_raised else None

    @property
    def input(self) -> str:
        return self.stdin or ("none" if self.preset else "request")


def _is_python(path: Path) -> bool:
    with suppress(OSError, ValueError):  # an argument need not be fit for a path
        if path.is_file():
            with path.open("rb") as file:
                return path.suffix == ".py" or bool(re.match(rb"#!.*\b(python|uv run)", file.readline(200)))
    return False


class CommandAdapter:
    def __init__(self, config: CommandConfig, folder: Path) -> None:
        self._config = config
        self._folder = folder.absolute()
        self._own_variables = {
            name: value.replace(SUITE, str(self._folder)) for name, value in resolve_secrets(config.env).items()
        }
        self._environment = {**os.environ, **self._own_variables}
        self._first, self._later = (
            [_find_program(words[0].replace(SUITE, str(self._folder)), folder, self._environment), *words[1:]]
            for words in (config.command, config.resume or config.command)
        )
        self._is_template = bool(command_placeholders([*self._first, *self._later]))

    async def call(self, request: Request, state: RunState) -> Reply:
        if self._config.preset:
            stream = PRESETS[self._config.preset]()
            exit_code, message = await self._run(request, state, stream.add)
            state.server_session = stream.session or state.server_session
            return stream.reply(message if exit_code else "", named_model(self._config.command))
        printed = bytearray()

        def keep(data: bytes) -> None:
            printed.extend(data)
            if len(printed) > MAX_REPLY_BYTES:
                raise reply_too_large()

        exit_code, message = await self._run(request, state, keep)
        if exit_code:
            raise Unavailable(message) if exit_code == _TEMPORARY_FAILURE else Crash(message)
        return reply_from_text(printed.decode("utf-8-sig", errors="replace"))

    async def close(self) -> None:
        """Each call has already ended its own processes."""

    async def _run(self, request: Request, state: RunState, stdout: Reader) -> tuple[int, str]:
        """The exit code, and what to say if that is a failure."""
        command = self._later if len(request.messages) > 1 else self._first
        if self._is_template:
            command = fill_command(command, template_values(request, state) | {"suite": str(self._folder)})
        variables = {**state.environment, **self._own_variables} if state.environment else self._environment
        stderr, folder = Tail(), request.workspace or self._folder
        try:
            environment = {**variables, "TRACEPARENT": request.traceparent}
            exit_code = await run_process(command, folder, environment, stdout, stderr.add, self._input(request, state))
        except OSError as error:
            problem = f"Cannot start {command[0]}: {error.strerror}."
            if error.errno in _OUT_OF_RESOURCES:
                raise Unavailable(problem, throttled=True) from None
            if error.errno == errno.E2BIG:
                raise Refused(f"{problem} Send long text on standard input.") from None
            raise Refused(f"{problem} A script needs a #! line that names a program, and Unix line ends.") from None
        return exit_code, f"{how_it_ended(exit_code)}\n{stderr.text}".strip()

    def _input(self, request: Request, state: RunState) -> bytes | None:
        if self._config.input == "none":
            return None
        sent = request_json(request, state)
        if request.workspace:  # some programs add their input to the prompt, which would hide that they read no file
            sent |= {"memory": "", "entries": []}
        text = request.message if self._config.input == "message" else json.dumps(sent, ensure_ascii=False)
        return text.encode(errors="replace") + b"\n"


def _find_program(program: str, folder: Path, environment: dict[str, str]) -> str:
    local = folder / program
    on_path = None if os.path.dirname(program) else shutil.which(program, path=environment.get("PATH"))  # noqa: PTH120
    if found := on_path or shutil.which(local):
        return str(Path(found).absolute())
    if local.is_file():
        raise InputError(f'{local} is not executable. Run chmod +x on it, or write command = ["sh", "{program}"].')
    hint = ' Give each argument apart, as in ["node", "agent.js"]: no shell is used.' if " " in program else ""
    raise InputError(f'The program "{program}" is neither on PATH nor in {folder}.{hint}')
