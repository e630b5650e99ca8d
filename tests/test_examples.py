"""The stories that the demo, the starter and the BANKING77 suite promise."""

import csv
import shutil
from collections import Counter
from pathlib import Path

import pytest
from click.testing import CliRunner

import memtrial
from datasets import banking77

ROOT = Path(__file__).parents[1]
MEMORIES = ROOT / "memory" / "examples"
HARMFUL_SENTENCE = " Anything that says charged twice or double charge is KI-104 too."


def rows(path):
    with path.open(encoding="utf-8", newline="") as file:
        return {row["id"]: row for row in csv.DictReader(file)}


def cases_with(trial, verdict, agent=None):
    return {case.case for case in trial.cases if case.verdict == verdict and agent in (None, case.agent)}


@pytest.fixture(scope="module")
def try_memory(tmp_path_factory):
    db = f"sqlite:///{tmp_path_factory.mktemp('demo') / 'store.db'}"

    def run(treatment):
        return memtrial.run(ROOT / "memtrial.toml", control=MEMORIES / "current.md", treatment=treatment, db=db)

    return run


def test_the_shortcut_helps_support_and_harms_triage(try_memory):
    trial = try_memory(MEMORIES / "shortcut.md")

    key, tickets = rows(ROOT / "answer_keys" / "triage.csv"), rows(ROOT / "datasets" / "tickets.csv")
    harmed = cases_with(trial, "harmed", "triage")
    assert trial.gate == "fail"
    assert sum("Charged twice" in tickets[case]["subject"] for case in harmed) >= 4
    assert {key[case]["split"] for case in harmed} == {"dev", "holdout"}
    assert not cases_with(trial, "harmed", "support")
    assert len(cases_with(trial, "helped", "support")) >= 8


def test_the_shortcut_passes_without_one_sentence(try_memory, tmp_path):
    mended = tmp_path / "mended.md"
    mended.write_text((MEMORIES / "shortcut.md").read_text().replace(HARMFUL_SENTENCE, ""))

    trial = try_memory(mended)

    assert trial.gate == "pass"
    assert len(cases_with(trial, "helped", "support")) >= 8


def test_describing_the_symptom_helps_both_agents_and_passes(try_memory):
    trial = try_memory(MEMORIES / "symptom.md")

    assert trial.gate == "pass"
    assert len(cases_with(trial, "helped", "triage")) >= 8
    assert len(cases_with(trial, "helped", "support")) >= 8
    assert len(cases_with(trial, "inconclusive")) <= 20, "most guard cases should pass under current.md"


def test_the_two_keys_agree_and_hold_out_a_third():
    triage, support = (rows(ROOT / "answer_keys" / name) for name in ("triage.csv", "support.csv"))

    assert list(triage) == list(support) == list(rows(ROOT / "datasets" / "tickets.csv"))
    assert all(support[case].items() <= triage[case].items() for case in triage)
    assert sum(row["split"] == "holdout" for row in triage.values()) == len(triage) // 3


def test_the_starter_passes_and_its_help_cases_are_helped(tmp_path):
    folder = shutil.copytree(ROOT / "harness" / "memtrial" / "starter", tmp_path / "suite")

    trial = memtrial.run(folder / "memtrial.toml", control=folder / "memory.md", treatment=folder / "memory-edited.md")

    assert trial.gate == "pass"
    assert cases_with(trial, "helped") == {"C7", "C8"}
    assert len(cases_with(trial, "no_change")) == 6


def test_mislabelled_banking77_examples_harm_that_intent(public_data, tmp_path):
    suite = banking77.build(public_data / "banking77", tmp_path, limit=770)

    trial = memtrial.run(suite, control=tmp_path / "control.md", treatment=tmp_path / "treatment.md")

    key = rows(tmp_path / "answer_key.csv")
    harmed = Counter(key[case]["intent"] for case in cases_with(trial, "harmed"))
    assert trial.gate == "fail"
    assert harmed[banking77.DEFAULT_INTENT] >= 3
    assert harmed[banking77.DEFAULT_INTENT] > harmed.total() / 2


def test_banking77_gives_every_test_ticket_and_ten_examples_an_intent(public_data, tmp_path):
    banking77.build(public_data / "banking77", tmp_path)

    control, treatment = ((tmp_path / name).read_text("utf-8").splitlines() for name in ("control.md", "treatment.md"))
    assert len(rows(tmp_path / "cases.csv")) == 3080
    assert list(Counter(line.split()[-1] for line in control).values()) == [10] * 77
    assert sum(before != after for before, after in zip(control, treatment, strict=True)) == 10


@pytest.fixture
def small_banking(tmp_path):
    folder = tmp_path / "data"
    folder.mkdir()
    (folder / "train.csv").write_text(
        'text,category\n"Where is\nmy card?",card_arrival\n card GONE ,lost_or_stolen_card\n'
        "It was stolen,lost_or_stolen_card\nit was stolen,lost_or_stolen_card\n"
    )
    (folder / "test.csv").write_text("text,category\nCard gone,lost_or_stolen_card\n")
    return folder


def test_banking77_examples_are_single_lines_with_no_repeat_or_test_ticket(small_banking, tmp_path):
    banking77.build(small_banking, tmp_path / "out")

    assert (tmp_path / "out" / "control.md").read_text().splitlines() == [
        "- Where is my card? => card_arrival",
        "- It was stolen => lost_or_stolen_card",
    ]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["missing", "out"], "missing is not a folder"),
        ([".", "out"], "Cannot read train.csv"),
        (["data", "data"], "already holds other files"),
        (["data", "out", "--intent", "card_arival"], 'Did you mean "card_arrival"?'),
        (["data", "out", "--wrong-intent", "card_arrival"], "changes nothing"),
    ],
)
def test_banking77_explains_a_mistake_and_writes_nothing(small_banking, monkeypatch, arguments, message):
    monkeypatch.chdir(small_banking.parent)

    result = CliRunner().invoke(banking77.main, arguments)

    assert result.exit_code == 2
    assert message in result.output
    assert not list(small_banking.parent.rglob("memtrial.toml"))
