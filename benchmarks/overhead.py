"""One job in memtrial and in pydantic-evals: python benchmarks/overhead.py --peer PYTHON

200 cases, two memories, five repetitions, 64 calls at a time, against a loopback model that answers in 100 ms.
Of every 20 cases the edit helps one and harms one, and a third is noisy. Neither tool makes further calls to confirm.
PYTHON is the interpreter of an environment with pydantic-evals and openai.
"""

import asyncio
import json
import os
import re
import tempfile
import threading
from collections import Counter
from pathlib import Path
from statistics import median

import click
from aiohttp import web
from measuring import MEMTRIAL, Measured, measure

CASES, REPETITIONS, CONCURRENCY, LATENCY = 200, 5, 64, 0.1
RUN = (
    *("run", "--control", "control.md", "--treatment", "treatment.md", "--json", "r.json", "--html", "r.html"),
    *("--no-confirm", f"--concurrency={CONCURRENCY}"),
)

_NEW_NOTE = "- Link an export that hangs."
# By a case's number modulo 20: how many of its five runs are right, with the control and with the treatment.
_RIGHT_RUNS = {1: (0, 5), 2: (5, 0), 3: (3, 2)}
_SUITE = """
cases = "cases.csv"
[fields]
decision = ["link", "new", "escalate", "close"]
linked_issue = { pattern = 'KI-\\d+', optional = true }
symptom_class = ["crash", "latency", "login", "billing"]
severity = ["low", "medium", "high"]
[agents.triage]
type = "openai"
model = "gpt-4o-mini"
answer_key = "cases.csv"
"""
# Its quickest ordinary set-up: the OpenAI SDK directly, one client, no storage and no report.
_PEER = f"""
import asyncio, csv, json, pathlib
import openai
from pydantic_evals import Case, Dataset
from pydantic_evals.evaluators import EqualsExpected

async def main():
    client = openai.AsyncOpenAI()
    rows = csv.DictReader(open("cases.csv"))
    cases = [Case(name=row.pop("id"), inputs=row.pop("ticket"), expected_output=row) for row in rows]
    for arm in ("control.md", "treatment.md"):
        system = dict(role="system", content=pathlib.Path(arm).read_text())
        async def ask(ticket):
            messages = [system, dict(role="user", content=ticket)]
            answer = await client.chat.completions.create(model="gpt-4o-mini", messages=messages)
            return json.loads(answer.choices[0].message.content)
        dataset = Dataset(name=arm, cases=cases, evaluators=[EqualsExpected()])
        report = await dataset.evaluate(ask, repeat={REPETITIONS}, max_concurrency={CONCURRENCY}, progress=False)
        assert not report.failures

asyncio.run(main())
"""


def right_answer(case: int) -> dict[str, str]:
    return {
        "decision": ["link", "new", "escalate"][case % 3],
        "linked_issue": "" if case % 3 else f"KI-{case % 7}",
        "symptom_class": ["crash", "latency", "login", "billing"][case % 4],
        "severity": ["low", "medium", "high"][case % 9 // 3],
    }


class Model:
    def __init__(self) -> None:
        self.calls = 0
        self._asked: Counter[tuple[int, bool]] = Counter()
        loop = asyncio.new_event_loop()
        app = web.Application()
        app.router.add_post("/v1/chat/completions", self._complete)
        runner = web.AppRunner(app, access_log=None)
        loop.run_until_complete(runner.setup())
        loop.run_until_complete(web.TCPSite(runner, "127.0.0.1", 0).start())
        self.url = f"http://127.0.0.1:{runner.addresses[0][1]}/v1"
        threading.Thread(target=loop.run_forever, daemon=True).start()

    async def _complete(self, request: web.Request) -> web.Response:
        self.calls += 1
        sent = await request.text()
        await asyncio.sleep(LATENCY)
        read, answer = len(sent) // 4, self._answer(int(re.findall(r"Ticket (\d+)", sent)[0]), _NEW_NOTE in sent)
        choice = {"index": 0, "finish_reason": "stop", "message": {"role": "assistant", "content": json.dumps(answer)}}
        usage = {"prompt_tokens": read, "completion_tokens": 25, "total_tokens": read + 25}
        return web.json_response({"id": "1", "created": 1, "model": "gpt-4o-mini", "choices": [choice], "usage": usage})

    def _answer(self, case: int, is_edited: bool) -> dict[str, str]:
        run = self._asked[case, is_edited] % REPETITIONS
        self._asked[case, is_edited] += 1
        is_right = case % 20 not in _RIGHT_RUNS or run < _RIGHT_RUNS[case % 20][is_edited]
        return right_answer(case) | ({} if is_right else {"decision": "close"})


def write_job(folder: Path) -> None:
    ticket = "Since the update the export page hangs and then logs me out. " * 5
    rows = "".join(
        f"T{case},Ticket {case}. {ticket},{','.join(right_answer(case).values())}\n" for case in range(CASES)
    )
    notes = "".join(
        f"- Known issue {number}: exports over 10 MB time out on the old cluster.\n" for number in range(15)
    )
    (folder / "cases.csv").write_text(f"id,ticket,{','.join(right_answer(0))}\n{rows}")
    (folder / "control.md").write_text(notes)
    (folder / "treatment.md").write_text(f"{notes}{_NEW_NOTE}\n")
    (folder / "memtrial.toml").write_text(_SUITE)


def check_verdicts(report: Path) -> None:
    found = Counter(case["verdict"] for case in json.loads(report.read_text())["cases"])
    if not found["helped"] == found["harmed"] == CASES // 20:
        raise click.ClickException(f"memtrial did not find what was planted: {dict(found)}.")


@click.command()
@click.option("--peer", required=True, type=click.Path(exists=True, dir_okay=False), metavar="PYTHON")
@click.option("--rounds", default=11, show_default=True)
def main(peer: str, rounds: int) -> None:
    model, calls = Model(), CASES * 2 * REPETITIONS
    os.environ.update(OPENAI_BASE_URL=model.url, OPENAI_API_KEY="none", LOGFIRE_SEND_TO_LOGFIRE="false")
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # or a checkout would be compiled on every run, and the peer never
    commands = {"memtrial": [MEMTRIAL, *RUN], "pydantic-evals": [str(Path(peer).absolute()), "-c", _PEER]}
    results: dict[str, list[Measured]] = {name: [] for name in commands}
    for name in [*commands] * rounds:  # in turn, since a virtual machine's speed drifts
        with tempfile.TemporaryDirectory() as folder:
            write_job(Path(folder))
            model.calls = 0
            results[name].append(measured := measure(*commands[name], cwd=Path(folder)))
            if measured.exit_code != (1 if name == "memtrial" else 0) or model.calls != calls:
                raise click.ClickException(f"{name} exited {measured.exit_code} after {model.calls} calls.")
            if name == "memtrial":
                check_verdicts(Path(folder, "r.json"))
    ideal = -(-calls // CONCURRENCY) * LATENCY
    print(f"The ideal is {ideal:.1f} s. Medians of {rounds}.\n")
    print("| Tool | Wall | Times the ideal | CPU | Peak memory |\n|---|---|---|---|---|")
    for name, own in results.items():
        _, wall, cpu, megabytes = map(median, zip(*own, strict=True))
        print(f"| {name} | {wall:.2f} s | {wall / ideal:.2f} | {cpu:.2f} s | {megabytes:.0f} MB |")
    shares = sorted(one.cpu / other.cpu for one, other in zip(*results.values(), strict=True))
    print(
        f"\nShare of the peer's CPU, round by round: {shares[0]:.2f} to {shares[-1]:.2f}, median {median(shares):.2f}."
    )


if __name__ == "__main__":
    main()
