"""Two trials of a real language model, SmolLM2 under Ollama: python benchmarks/smollm2.py BANKING77 MODEL OUT"""

import csv
import json
import os
import socket
import subprocess
import sys
import time
import urllib.request
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import click

INTENTS = (
    "card_arrival",
    "lost_or_stolen_card",
    "declined_card_payment",
    "exchange_rate",
    "top_up_failed",
    "change_pin",
)
CASES_PER_INTENT = 4
MEMORIES = {
    "correct": (
        "- A question about exchange rates or currencies is exchange_rate.\n"
        "- A top-up that did not work is top_up_failed.\n"
        "- A card that was lost or stolen is lost_or_stolen_card.\n"
    ),
    "over-broad": "- Anything about a card or a payment is lost_or_stolen_card.\n",
}
PROMPT = "You sort a bank's support tickets by intent.\n"
SUITE = """name = "smollm2"
cases = "cases.csv"
repetitions = 3

[fields]
intent = {intents}

[agents.smollm2]
type = "openai"
model = "smollm2"
base_url = "env:SMOLLM2_URL"
prompt = "prompt.md"
answer_key = "answer_key.csv"
temperature = 0.7
max_tokens = 40
concurrency = 1
timeout = 300
"""
MODELFILE = '''FROM {model}
TEMPLATE """{{{{ range .Messages }}}}<|im_start|>{{{{ .Role }}}}
{{{{ .Content }}}}<|im_end|>
{{{{ end }}}}<|im_start|>assistant
"""
PARAMETER stop <|im_end|>
PARAMETER repeat_penalty 1.0
PARAMETER num_ctx 1024
PARAMETER num_thread {threads}
'''
_START_SECONDS = 60
_LOCAL = urllib.request.build_opener(urllib.request.ProxyHandler({}))


def write_suite(banking77: Path, out: Path) -> None:
    """The cases are each intent's first tickets in the test file."""
    with (banking77 / "test.csv").open(encoding="utf-8", newline="") as file:
        tickets = list(csv.DictReader(file))
    cases, key = [("id", "text")], [("id", "intent")]
    for intent in INTENTS:
        numbered = [(number, row["text"]) for number, row in enumerate(tickets, 1) if row["category"] == intent]
        for number, text in numbered[:CASES_PER_INTENT]:
            cases.append((f"test-{number:04}", text.strip()))
            key.append((f"test-{number:04}", intent))
    for name, rows in (("cases.csv", cases), ("answer_key.csv", key)):
        with (out / name).open("w", encoding="utf-8", newline="") as file:
            csv.writer(file).writerows(rows)
    texts = {f"{name}.md": text for name, text in MEMORIES.items()}
    for name, text in {
        **texts,
        "prompt.md": PROMPT,
        "memtrial.toml": SUITE.format(intents=json.dumps(INTENTS)),
    }.items():
        (out / name).write_text(text, encoding="utf-8")


@contextmanager
def serving(ollama: str, model: Path, out: Path, port: int, threads: int) -> Iterator[str]:
    """Ollama on loopback, with everything that it writes under `out`."""
    host = f"127.0.0.1:{port}"
    with socket.socket() as probe:
        if probe.connect_ex(("127.0.0.1", port)) == 0:
            raise click.UsageError(f"Port {port} is in use. Give another with --port.")
    # Two slots keep each arm's prompt cached, although the arms take turns.
    settings = {"HOME": str(out), "OLLAMA_HOST": host, "OLLAMA_NO_CLOUD": "1", "OLLAMA_NUM_PARALLEL": "2"}
    environment = {**os.environ, **settings, "OLLAMA_MODELS": str(out / "models")}
    (out / "Modelfile").write_text(MODELFILE.format(model=model, threads=threads), encoding="utf-8")
    with (out / "ollama.log").open("wb") as log:
        server = subprocess.Popen([ollama, "serve"], env=environment, stdout=log, stderr=log)
        try:
            _wait_for(f"http://{host}")
            if subprocess.run([ollama, "show", "smollm2"], env=environment, stdout=log, stderr=log).returncode:
                create = [ollama, "create", "smollm2", "-q", "q8_0", "-f", str(out / "Modelfile")]
                subprocess.run(create, env=environment, stdout=log, stderr=log, check=True)
            yield f"http://{host}/v1"
        finally:
            server.terminate()
            server.wait()


def _wait_for(url: str) -> None:
    deadline = time.monotonic() + _START_SECONDS
    while time.monotonic() < deadline:
        with suppress(OSError), _LOCAL.open(url, timeout=1):
            return
        time.sleep(0.2)
    raise click.ClickException("Ollama did not start. See ollama.log.")


def run_trial(out: Path, treatment: str, url: str, max_calls: int) -> None:
    command = [sys.executable, "-m", "memtrial", "run", "--control", "none", "--treatment", f"{treatment}.md"]
    command += ["--json", f"{treatment}.json", "--html", f"{treatment}.html", "--max-calls", str(max_calls)]
    environment = {name: value for name, value in os.environ.items() if name not in ("OPENAI_API_KEY", "MEMTRIAL_DB")}
    (out / f"{treatment}.json").unlink(missing_ok=True)
    started = time.monotonic()
    exit_code = subprocess.run(command, cwd=out, env={**environment, "SMOLLM2_URL": url}).returncode
    if not (out / f"{treatment}.json").exists():
        raise click.ClickException(f"memtrial run left no result (exit {exit_code}).")
    result = json.loads((out / f"{treatment}.json").read_text(encoding="utf-8"))
    seconds = time.monotonic() - started
    click.echo(f"\nnone → {treatment}: {result['gate']}, exit {exit_code}, {seconds:.0f} s, calls {result['calls']}")
    _print_by_intent(result["cases"], out)


def _print_by_intent(cases: list[dict[str, Any]], out: Path) -> None:
    with (out / "answer_key.csv").open(encoding="utf-8", newline="") as file:
        intent_of = {row["id"]: row["intent"] for row in csv.DictReader(file)}
    click.echo("| Intent | Control | Treatment | Verdicts |\n|---|---|---|---|")
    for intent in (*INTENTS, "all"):
        chosen = [case for case in cases if intent in ("all", intent_of[case["case"]])]
        verdicts = Counter(f"{case['verdict']} ({case['reason']})" for case in chosen)
        counts = ", ".join(f"{count} {verdict}" for verdict, count in verdicts.items())
        click.echo(f"| {intent} | {_pass_rate(chosen, 'control')} | {_pass_rate(chosen, 'treatment')} | {counts} |")


def _pass_rate(cases: list[dict[str, Any]], arm: str) -> str:
    """Each case counts once, however many runs its confirmation took."""
    rates = [case[arm]["passed"] / case[arm]["runs"] for case in cases if case[arm]["runs"]]
    return f"{sum(rates) / len(rates):.0%}" if rates else "no runs"


@click.command()
@click.argument("banking77", type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.argument("model", type=click.Path(exists=True, file_okay=False, resolve_path=True, path_type=Path))
@click.argument("out", type=click.Path(file_okay=False, resolve_path=True, path_type=Path))
@click.option("--ollama", default="ollama", show_default=True, help="The program.")
@click.option("--port", default=18432, show_default=True)
@click.option("--threads", default=1, show_default=True, help="Ollama's threads. More help only on an idle machine.")
@click.option("--max-calls", default=600, show_default=True, help="For each trial.")
def main(banking77: Path, model: Path, out: Path, ollama: str, port: int, threads: int, max_calls: int) -> None:
    """BANKING77 is a folder with test.csv, and MODEL one with the model's files. The same OUT resumes."""
    out.mkdir(parents=True, exist_ok=True)
    write_suite(banking77, out)
    with serving(ollama, model, out, port, threads) as url:
        for treatment in ("over-broad", "correct"):
            run_trial(out, treatment, url, max_calls)


if __name__ == "__main__":
    main()
