"""Runs `memtrial` commands in forks of a process that has done the imports, which take longer than a small trial."""

import gc
import json
import os
import subprocess
import sys
from collections.abc import Mapping, Sequence
from importlib import import_module

_IMPORTS = (
    *(f"memtrial.{name}" for name in ("api.project", "cli.commands.run", "cli.summary", "cli.publishing")),
    *("memtrial.grading.builtin_fields", "memtrial.reports.html", "memtrial.sources.formats.markdown"),
    *(f"memtrial_agents.callers.adapters.{name}" for name in ("python", "command", "http", "model")),
    *("memtrial_agents.models.openai", "memtrial_agents.models.bedrock"),
    *("aiohttp", "boto3", "genai_prices.data", "genai_prices.data_snapshot"),
)


class Forker(subprocess.Popen[str]):
    """Runs one command at a time."""

    def __init__(self) -> None:
        super().__init__([sys.executable, __file__], stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)

    def start(self, folder: str, arguments: Sequence[str], variables: Mapping[str, str]) -> int:
        """Returns the command's process id."""
        print(json.dumps([folder, arguments, variables]), file=self.stdin, flush=True)
        return self.exit_code()

    def exit_code(self) -> int:
        assert self.stdout
        return int(self.stdout.readline())


def _serve() -> None:
    from memtrial.cli import main
    from memtrial_agents.callers.agent_types import AGENT_TYPES

    for module in _IMPORTS:
        import_module(module)
    list(AGENT_TYPES.values())
    gc.freeze()
    for folder, arguments, variables in map(json.loads, sys.stdin):
        if not (pid := os.fork()):
            os.chdir(folder)
            os.environ.update(variables)
            for stream in (0, 1, 2):
                os.dup2(os.open(os.devnull, os.O_RDWR), stream)
            sys.argv = ["memtrial", *arguments]
            try:
                main()
            except SystemExit as end:
                os._exit(int(end.code or 0))  # spares the interpreter's slow shutdown
        print(pid, flush=True)
        print(os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]), flush=True)


if __name__ == "__main__":
    _serve()
