"""Two trials of a real language model, SmolLM2 under Ollama: python benchmarks/smollm2.py BANKING77 MODEL OUT"""

import csv
import json
from collections import Counter
from pathlib import Path
from typing import Any

import click
from local_model import compare, model_options, run_memtrial, serving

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


def run_trial(out: Path, treatment: str, url: str, max_calls: int) -> None:
    result = run_memtrial(out, url, treatment, "run", *compare("none", treatment), "--max-calls", str(max_calls))
    click.echo(f"none → {treatment}: {result['gate']}, calls {result['calls']}")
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
@model_options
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
