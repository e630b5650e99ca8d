"""What the chat destroys, changes and answers in short dialogues: python benchmarks/chat.py rules | model MODEL OUT

A model wrote and labelled the dialogues. Each starts with an empty store, or with the `given` beliefs (key, text,
source). The user says each of `say` and then asks `ask`, and never answers a question that the chat puts.

A fact is a phrase, and is held while an active or disputed belief has it and no negation. Each of `keep` must survive.
Each of `change` is an old fact that should end, and the new one if there is one. A right reply has `answer` and no old
fact that was to be replaced. To measure another release, put its packages first on PYTHONPATH.
"""

import json
import random
import re
import tempfile
import tomllib
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from unittest.mock import patch

import click
from local_model import model_options, serving

from memtrial_agents import Chat, OpenAIModelConfig, Price
from memtrial_agents.chat.turns import without_footnote
from memtrial_memory import Belief, Memory

_NEGATION = re.compile(r"(?i)\b(?:not|never|no longer)\b|n't")
_SLOW_MODEL_SECONDS = 900
_ROWS = {
    "True facts destroyed": ("destroyed", "learned"),
    "True facts never learned": ("never learned", "keep"),
    "Changes taken": ("taken", "change"),
    "Right answers": ("right", "answered"),
    "Right answers that cite the fact": ("cited", "right"),
    "Questions left to the rules (not scored)": ("left to the rules", "dialogues"),
    "Messages that the model answered": ("by model", "messages"),
    "Messages on which the model failed": ("failed", "messages"),
}


@dataclass(frozen=True)
class Dialogue:
    say: Sequence[str]
    ask: str
    answer: str
    given: Sequence[Sequence[str]] = ()
    keep: Sequence[str] = ()
    change: Sequence[Sequence[str]] = ()


def load(name: str) -> list[Dialogue]:
    text = (Path(__file__).parent / "dialogues" / f"{name}.toml").read_text(encoding="utf-8")
    return [Dialogue(**each) for each in tomllib.loads(text)["dialogue"]]


def has(text: str, phrase: str) -> bool:
    return bool(re.search(rf"(?i)(?<!\w){re.escape(phrase)}(?!\w)", text))


def holding(beliefs: Sequence[Belief], phrase: str) -> set[str]:
    return {each.id for each in beliefs if has(each.text, phrase) and not _NEGATION.search(each.text)}


def play(dialogue: Dialogue, model: OpenAIModelConfig | None = None) -> tuple[Counter[str], list[str]]:
    """The dialogue's counts, and its transcript."""
    with tempfile.TemporaryDirectory() as folder, Memory.open(Path(folder, "chat.db")) as memory:
        for key, text, source in dialogue.given:
            memory.believe(key, text, source=source)
        states, turns = [list(memory.beliefs())], []
        with Chat(memory, model) as chat:
            for message in (*dialogue.say, dialogue.ask):
                turns.append(chat.say(message))
                states.append(list(memory.beliefs()))
        cited = [reason.text for reason in memory.why(turns[-1].id).because]

    counts = _score_facts(dialogue, states)
    counts.update(dialogues=1, messages=len(turns))
    counts["by model"] = sum(turn.answered_by == "model" for turn in turns)
    counts["failed"] = sum(turn.notice.startswith("The model failed") for turn in turns)
    if model and turns[-1].answered_by != "model":
        counts["left to the rules"] = 1
    else:
        reply = without_footnote(turns[-1])
        is_stale = any(new and has(reply, old) for old, *new in dialogue.change)
        right = has(reply, dialogue.answer) and not is_stale and not re.match(r"I (?:don't|do not) know", reply)
        counts.update(answered=1, right=int(right), cited=int(right and has("\n".join(cited), dialogue.answer)))
    lines = [line for turn in turns for line in (f"> {turn.message}", turn.reply)]
    return counts, [*lines, *(f"[{each.status}] {each.key}: {each.text}" for each in states[-1])]


def _score_facts(dialogue: Dialogue, states: Sequence[Sequence[Belief]]) -> Counter[str]:
    def first_holders(phrase: str) -> set[str]:
        return next(filter(None, (holding(state, phrase) for state in states)), set())

    counts, end = Counter(keep=len(dialogue.keep), change=len(dialogue.change)), states[-1]
    for phrase in dialogue.keep:
        counts["learned" if first_holders(phrase) else "never learned"] += 1
        counts["destroyed"] += bool(first_holders(phrase) and not holding(end, phrase))
    for old, *new in dialogue.change:
        has_ended = first_holders(old) and first_holders(old).isdisjoint(holding(end, old))
        counts["taken"] += bool(has_ended and all(holding(end, phrase) for phrase in new))
    return counts


def report(dialogues: Sequence[Dialogue], model: OpenAIModelConfig | None, transcripts: bool) -> None:
    total: Counter[str] = Counter()
    for dialogue in dialogues:
        counts, lines = play(dialogue, model)
        total += counts
        if transcripts:
            click.echo("\n".join([*lines, json.dumps(+counts), ""]))
    click.echo(f"| {len(dialogues)} dialogues | |\n|---|---|")
    for title, (part, whole) in list(_ROWS.items())[: None if model else 5]:
        click.echo(f"| {title} | {total[part]} of {total[whole]} |")


@click.group()
@click.option("--set", "name", type=click.Choice(["held_out", "development"]), default="held_out", show_default=True)
@click.option("--sample", type=click.IntRange(1), help="Play only the first N, in an order that is shuffled once.")
@click.pass_context
def main(context: click.Context, name: str, sample: int | None) -> None:
    random.Random(0).shuffle(dialogues := load(name))
    context.obj = dialogues[:sample]


@main.command("rules")
@click.option("--transcripts", is_flag=True)
@click.pass_obj
def by_rules(dialogues: list[Dialogue], transcripts: bool) -> None:
    report(dialogues, None, transcripts)


@main.command("model")
@model_options
@click.pass_obj
def by_model(dialogues: list[Dialogue], model: Path, out: Path, ollama: str, port: int, threads: int) -> None:
    """MODEL is a folder with a SmolLM2's files. The chat's deadline is lifted, since one core is slow."""
    out.mkdir(parents=True, exist_ok=True)
    with (
        serving(ollama, model, out, port, threads, context=2048, weights="q4_K_M") as url,
        patch("memtrial_agents.chat.spending._TIMEOUT", _SLOW_MODEL_SECONDS),
    ):
        free = Price(input=0, output=0)
        config = OpenAIModelConfig(model="smollm2", base_url=url, temperature=0, max_tokens=200, price=free)
        report(dialogues, config, transcripts=True)


if __name__ == "__main__":
    main()
