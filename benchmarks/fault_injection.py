"""One trial through the real command, with a fault that starts at a random call. For Linux.

Every type of agent asks the same loopback server for its reply, so the server counts the calls and starts the fault.
"""

import json
import os
import random
import re
import signal
import sys
import tempfile
import threading
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path
from typing import Any, NamedTuple

import psutil
from forked_commands import Forker

from memtrial.verdicts.fragility import FEWEST_CASES

sys.path.append(str(Path(__file__).parents[1] / "tests"))
servers, bedrock = import_module("support.model_server"), import_module("support.bedrock_server")

AGENT_TYPES = ("python", "command", "http", "openai", "bedrock")
FAULTS = ("outage", "garbage", "crash", "cut-off", "kill", "full disk")
_GARBAGE = ("<html>Down for repairs</html>", '{"error": "no model"}', "{}", "null", "", '{"decision": "?"}', "{}{")
_FOR_GOOD = sys.maxsize

_PYTHON_AGENT = """
import http.client, json
from memtrial import Unavailable

def decide(request):
    connection = http.client.HTTPConnection("127.0.0.1", {port})
    connection.request("POST", "/", json.dumps(dict(case=dict(request.case), memory=request.memory)))
    response = connection.getresponse()
    if response.status != 200:
        raise Unavailable("down") if response.status == 503 else RuntimeError("broken")
    return response.read().decode()
"""
_COMMAND_AGENT = r"""
IFS= read -r request
exec 3<>/dev/tcp/127.0.0.1/{port}
printf 'POST / HTTP/1.0\r\nContent-Length: %d\r\n\r\n%s' "${{#request}}" "$request" >&3
read -r _ status _ <&3
while read -r line <&3 && [[ $line != $'\r' ]]; do :; done
case $status in 200) exec cat <&3 ;; 503) exit 75 ;; *) exit 1 ;; esac
"""
_SETTINGS = {
    "python": 'target = "agent.py:decide"\nversion = "1"',
    "command": 'command = ["bash", "agent.sh"]\nversion = "1"',
    "http": 'url = "{url}"\nversion = "1"',
    "openai": 'model = "gpt-4o-mini"\nbase_url = "{url}/v1"',
    "bedrock": 'model = "us.amazon.nova-lite-v1:0"',
}


@dataclass(frozen=True)
class Scenario:
    seed: int
    agent: str
    fault: str
    harmful: bool
    quick: bool
    reuse: bool
    """Whether a trial of another edit comes first, whose control runs are reused. The fault may start in it."""

    @property
    def cases(self) -> int:
        """One suite in seven is large enough for its harmed case to get placebos."""
        return 5 if self.seed % 7 else FEWEST_CASES

    @classmethod
    def numbered(cls, number: int, harmful: bool) -> "Scenario":
        """Any 120 numbers in a row give every combination."""
        agent, fault = AGENT_TYPES[number % 5], FAULTS[number % 6]
        return cls(number, agent, fault, harmful, quick=bool(number // 30 % 2), reuse=bool(number // 60 % 2))


class Exits(NamedTuple):
    with_fault: int
    afterwards: int | None
    """Of the same command, once the fault is gone. A harmless edit is not run again."""


def play(scenario: Scenario, forker: Forker) -> Exits:
    rng = random.Random(f"{scenario.seed} {scenario.harmful}")
    while True:  # a fault that was due after the last call is drawn again
        world = _World(scenario, rng, forker)
        with tempfile.TemporaryDirectory() as folder, servers.JsonServer(world.respond) as server:
            _write_suite(Path(folder), scenario.agent, server.url, scenario.cases)
            options = ["--concurrency", rng.choice("148"), *(["--quick"] if scenario.quick else [])]
            command = ["run", "--control", "control.md", *options, "--treatment"]
            variables = bedrock.environment(server)
            if scenario.reuse:
                world.run(folder, [*command, "other.md"], variables)
            with_fault = world.run(folder, [*command, "treatment.md"], variables)
            if world.has_struck:
                world.mend()
                again = world.run(folder, [*command, "treatment.md"], variables) if scenario.harmful else None
                return Exits(with_fault, again)


class _World:
    """The model behind the agent, and what goes wrong. A harmful edit turns one case from always right to never."""

    def __init__(self, scenario: Scenario, rng: random.Random, forker: Forker) -> None:
        self._forker = forker
        self._scenario, self._rng, self._lock = scenario, random.Random(rng.random()), threading.Lock()
        cases = scenario.cases
        self._rates = [rng.choice((1, 1, 1, 0.9, 0.6)) for _ in range(cases)]
        self._harmed = rng.randrange(cases) if scenario.harmful else None
        screening = cases * (6 if scenario.quick else 10) * (3 if scenario.reuse else 2) // 2
        self._start = rng.randrange(screening + 20)
        if cases >= FEWEST_CASES and rng.random() < 0.5:  # most likely during confirmation or placebos
            self._start = cases * (4 if scenario.quick else 10) * (3 if scenario.reuse else 2) // 2 + rng.randrange(90)
        self._end = rng.choice((_FOR_GOOD, self._start + rng.randint(1, 40)))
        self._garbage, self._outage = rng.choice(_GARBAGE), rng.choice((503, 503, servers.HANG_UP))
        self._calls = self._pid = 0
        self._started = threading.Event()

    @property
    def has_struck(self) -> bool:
        return self._calls > self._start

    def mend(self) -> None:
        self._end = 0

    def run(self, folder: str, arguments: list[str], variables: dict[str, str]) -> int:
        self._started.clear()
        self._pid = self._forker.start(folder, arguments, variables)
        self._started.set()
        watchdog = threading.Timer(300, os.kill, (self._pid, signal.SIGABRT))  # a hang shows as its own exit code
        watchdog.start()
        exit_code = self._forker.exit_code()
        watchdog.cancel()
        self._started.clear()
        return exit_code

    def respond(self, body: dict[str, Any]) -> object:
        with self._lock:
            number, self._calls = self._calls, self._calls + 1
            case = int(re.findall(r"topic(\d+)", str(body))[0])
            rate = float("EDITED" not in str(body)) if case == self._harmed else self._rates[case]
            answer = json.dumps({"decision": "link" if self._rng.random() < rate else "new"})
        fault = self._scenario.fault if self._start <= number < self._end else None
        if fault == "outage":
            return servers.Response(self._outage, {"message": "Service unavailable"})
        if fault == "crash":
            return bedrock.failure(400, "Validation", "Bad request")
        if number == self._start and fault in ("kill", "full disk") and self._started.wait(10):
            if fault == "kill":
                os.kill(self._pid, signal.SIGKILL)
            else:  # every write to a file fails from now on
                for process in psutil.Process(self._pid).children():  # the command does its work in a child
                    process.rlimit(psutil.RLIMIT_FSIZE, (0, 0))
        text = self._garbage if fault == "garbage" else answer[: len(answer) // 2] if fault == "cut-off" else answer
        return _reply(self._scenario.agent, text, cut_off=fault == "cut-off")


def _reply(agent: str, text: str, cut_off: bool) -> object:
    if agent == "openai":
        choice = {"message": {"role": "assistant", "content": text}, "finish_reason": "length" if cut_off else "stop"}
        return servers.Response(200, {"choices": [choice]})
    if agent == "bedrock":
        return servers.Response(
            200, {**bedrock.converse(text).body, "stopReason": "max_tokens" if cut_off else "end_turn"}
        )
    return servers.Response(200, text)


def _write_suite(folder: Path, agent: str, url: str, cases: int) -> None:
    port = url.rpartition(":")[2]
    files = {
        "memtrial.toml": 'name = "desk"\ncases = "cases.csv"\n[fields]\ndecision = ["link", "new"]\n[agents.triage]\n'
        f'answer_key = "key.csv"\nretries = 1\nplacebo = true\ntype = "{agent}"\n{_SETTINGS[agent].format(url=url)}\n',
        "cases.csv": "id,text\n" + "".join(f"C{case},ticket about topic{case}\n" for case in range(cases)),
        "key.csv": "id,decision\n" + "".join(f"C{case},link\n" for case in range(cases)),
        "control.md": "- A plain note.\n",
        "other.md": "- A plain note.\n- Another.\n",
        "treatment.md": "- A plain note.\n- EDITED.\n",
        "agent.py": _PYTHON_AGENT.format(port=port),
        "agent.sh": _COMMAND_AGENT.format(port=port),
    }
    for name, text in files.items():
        (folder / name).write_text(text, encoding="utf-8")
