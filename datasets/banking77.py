"""Turn a folder holding BANKING77 into a suite: python datasets/banking77.py FOLDER OUT"""

import csv
import json
import random
import shutil
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import zip_longest
from pathlib import Path

import click

from memtrial_memory.errors import InputError, not_one_of

AGENT = Path(__file__).resolve().parents[1] / "agents" / "examples" / "banking77.py"
EXAMPLES_PER_INTENT = 10
DEFAULT_INTENT = "card_arrival"
DEFAULT_WRONG_INTENT = "lost_or_stolen_card"

_WHERE_TO_GET_IT = "Name the banking_data folder of https://github.com/PolyAI-LDN/task-specific-datasets."
_FIRST_LINE = "# Made from BANKING77 (Casanueva et al. 2020, PolyAI; CC BY 4.0) by datasets/banking77.py."
_SUITE = """{first_line}
name = "banking77"
cases = "cases.csv"

[fields]
intent = {intents}

[memory]
delivery = "recall"
top_k = 5
query = ["text"]

[agents.classifier]
type = "python"
target = "agent.py:decide"
answer_key = "answer_key.csv"
version = "1"
"""


@dataclass(frozen=True)
class Ticket:
    id: str
    """Its file and its place there, as in test-0001."""
    text: str
    intent: str

    @property
    def entry(self) -> str:
        """The ticket as a solved example, on one line."""
        return f"{' '.join(self.text.split())} => {self.intent}"


def load(folder: Path) -> tuple[list[Ticket], list[Ticket]]:
    """The train and the test tickets. Train loses its repeats and its copies of test tickets, which would leak."""
    if not folder.is_dir():
        raise InputError(f"{folder} is not a folder. {_WHERE_TO_GET_IT}")
    train, test = _read(folder / "train.csv"), _read(folder / "test.csv")
    distinct: dict[str, Ticket] = {}
    for ticket in train:
        distinct.setdefault(_folded(ticket.text), ticket)
    for ticket in test:
        distinct.pop(_folded(ticket.text), None)
    return list(distinct.values()), test


def draw_examples(train: Iterable[Ticket], seed: int = 0, per_intent: int = EXAMPLES_PER_INTENT) -> list[Ticket]:
    """A seeded draw from each intent. With one seed, a larger draw holds every smaller one."""
    return [ticket for tickets in _shuffled_by_intent(train, seed) for ticket in tickets[:per_intent]]


def draw_cases(test: Sequence[Ticket], seed: int = 0, limit: int | None = None) -> list[Ticket]:
    """At most `limit` tickets, spread evenly over the intents, in the file's order."""
    in_turn = [ticket for turn in zip_longest(*_shuffled_by_intent(test, seed)) for ticket in turn if ticket]
    chosen = set(in_turn[:limit])
    return [ticket for ticket in test if ticket in chosen]


def mislabel(examples: Sequence[Ticket], intent: str, wrong_intent: str) -> list[Ticket]:
    """The same examples, with those of `intent` labelled `wrong_intent`."""
    known = _intents(examples)
    for name in (intent, wrong_intent):
        if name not in known:
            raise InputError(f"The intent {not_one_of(name, known)}")
    if intent == wrong_intent:
        raise InputError(f'Labelling "{intent}" as itself changes nothing. Name two different intents.')
    return [replace(ticket, intent=wrong_intent) if ticket.intent == intent else ticket for ticket in examples]


def render_memory(examples: Iterable[Ticket]) -> str:
    return "".join(f"- {ticket.entry}\n" for ticket in examples)


def write_suite(out: Path, cases: Sequence[Ticket], control: Sequence[Ticket], treatment: Sequence[Ticket]) -> Path:
    """Write the suite, its agent, control.md and treatment.md into `out`, and return the suite's path."""
    suite = out / "memtrial.toml"
    intents = json.dumps(_intents([*cases, *control, *treatment]), indent=4, ensure_ascii=False)
    try:
        out.mkdir(parents=True, exist_ok=True)
        is_ours = suite.is_file() and suite.read_bytes().startswith(_FIRST_LINE.encode())
        if not is_ours and any(out.iterdir()):
            raise InputError(f"{out} already holds other files. Name a new or empty folder.")
        suite.write_text(_SUITE.format(first_line=_FIRST_LINE, intents=intents), encoding="utf-8")
        _write_csv(out / "cases.csv", [("id", "text"), *((case.id, case.text) for case in cases)])
        _write_csv(out / "answer_key.csv", [("id", "intent"), *((case.id, case.intent) for case in cases)])
        (out / "control.md").write_text(render_memory(control), encoding="utf-8")
        (out / "treatment.md").write_text(render_memory(treatment), encoding="utf-8")
        shutil.copyfile(AGENT, out / "agent.py")
    except OSError as error:
        raise InputError(f"Cannot write the suite: {error.filename}: {error.strerror}.") from error
    return suite


def build(
    folder: Path,
    out: Path,
    *,
    seed: int = 0,
    intent: str = DEFAULT_INTENT,
    wrong_intent: str = DEFAULT_WRONG_INTENT,
    limit: int | None = None,
) -> Path:
    """Write the suite whose treatment mislabels one intent's examples, and return its path."""
    train, test = load(folder)
    examples = draw_examples(train, seed)
    return write_suite(out, draw_cases(test, seed, limit), examples, mislabel(examples, intent, wrong_intent))


def _read(path: Path) -> list[Ticket]:
    try:
        with path.open(encoding="utf-8-sig", newline="") as file:  # some texts hold a newline
            rows = [row for row in csv.reader(file, strict=True) if any(cell.strip() for cell in row)]
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}. {_WHERE_TO_GET_IT}") from error
    except (UnicodeDecodeError, csv.Error) as error:
        raise InputError(f"{path} is not the published UTF-8 CSV file: {error}. {_WHERE_TO_GET_IT}") from error
    if len(rows) < 2 or [cell.strip().lower() for cell in rows[0]] != ["text", "category"]:
        raise InputError(f'{path} should have the header "text,category", then tickets. {_WHERE_TO_GET_IT}')
    tickets = []
    for number, row in enumerate(rows[1:], start=1):
        if len(row) != 2 or not row[0].strip() or len(row[1].split()) != 1:
            raise InputError(f"{path}, ticket {number}: expected a text and a one-word category. {_WHERE_TO_GET_IT}")
        tickets.append(Ticket(f"{path.stem}-{number:04}", row[0].strip(), row[1].strip()))
    return tickets


def _write_csv(path: Path, rows: Iterable[tuple[str, str]]) -> None:
    with path.open("w", encoding="utf-8", newline="") as file:
        csv.writer(file).writerows(rows)


def _shuffled_by_intent(tickets: Iterable[Ticket], seed: int) -> list[list[Ticket]]:
    groups: dict[str, list[Ticket]] = defaultdict(list)
    for ticket in tickets:
        groups[ticket.intent].append(ticket)
    rng = random.Random(seed)
    return [rng.sample(group, len(group)) for group in groups.values()]


def _intents(tickets: Iterable[Ticket]) -> list[str]:
    return sorted({ticket.intent for ticket in tickets})


def _folded(text: str) -> str:
    return " ".join(text.casefold().split())


@click.command()
@click.argument("folder", type=click.Path(path_type=Path))
@click.argument("out", type=click.Path(path_type=Path))
@click.option("--seed", default=0, show_default=True, help="Seeds the draw of examples, and of cases under --limit.")
@click.option("--intent", default=DEFAULT_INTENT, show_default=True, help="The intent whose examples are mislabelled.")
@click.option("--wrong-intent", default=DEFAULT_WRONG_INTENT, show_default=True, help="The label that they get.")
@click.option("--limit", type=click.IntRange(min=1), help="Keep this many test tickets, spread over the intents.")
def main(folder: Path, out: Path, seed: int, intent: str, wrong_intent: str, limit: int | None) -> None:
    """Write a suite into OUT from BANKING77's train.csv and test.csv in FOLDER."""
    try:
        build(folder, out, seed=seed, intent=intent, wrong_intent=wrong_intent, limit=limit)
    except InputError as error:
        raise click.UsageError(str(error)) from error
    click.echo(f"Wrote the suite to {out}. Its treatment labels the examples of {intent} as {wrong_intent}.")
    click.echo("In that folder: memtrial run --control control.md --treatment treatment.md")


if __name__ == "__main__":
    main()
