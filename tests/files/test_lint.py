import json
from pathlib import Path

import pytest

from memtrial.lint import lint
from memtrial.suite import load_suite
from memtrial_memory import Version
from memtrial_memory.versions.markdown import parse_markdown

FIELDS = "decision = ['link', 'new']\nissue = { pattern = 'KI-\\d+', optional = true }"
CASES = """id,created,body
T1,2026-03-05,The checkout page freezes
T2,2026-06-05,My parcel is late
"""
KEY = "id,decision,issue,role\nT1,link,KI-1,help\nT2,new,,guard\n"


def findings(path, control="", treatment=""):
    return lint(load_suite(path), Version.of(parse_markdown(control)), Version.of(parse_markdown(treatment)))


def test_everything_is_reported_at_once(suite, memtrial):
    cases = "id,body\n1,Hello there\n1,again\n2,hello  there!\n3,c\n4,d\n"
    key = "id,decision,split\n1,lnik,dev\n2,new,holdout\n3,link or maybe new,dev\n9,new,dev\n"
    suite(cases, key)
    code, said = memtrial("lint --treatment git:main --json lint.json")
    assert code == 2
    for cause in (
        "also the id in row 2",
        'Did you mean "link"',
        "not prose",
        'no case "9"',
        "no row for",
        "and a path",
    ):
        assert cause in said
    assert "Warning: key.csv: held-out cases duplicate dev cases, so they test nothing unseen: 2 (as 1)" in said
    assert len(json.loads(Path("lint.json").read_text())["errors"]) == 6


def test_warnings_fail_only_when_strict(suite, save, memtrial):
    suite(CASES, KEY, FIELDS)
    save("new.md", "Frozen checkouts are KI-1.")
    assert memtrial("lint --strict")[0] == memtrial("lint --treatment new.md")[0] == 0
    assert memtrial("lint --treatment new.md --strict")[0] == 2
    assert not Path(".memtrial").exists()


@pytest.mark.parametrize(
    ("control", "treatment", "cases", "copied"),
    [
        ("KI-12 is a late parcel.", "Frozen checkouts: link to ki-1.", CASES, True),
        ("KI-1 is the checkout.", "Frozen checkouts: link to KI-1.", CASES, False),
        ("", "Frozen checkouts: link to KI-1.", CASES.replace("freezes", "freezes (KI-1?)"), False),
        ("", "Link frozen checkouts to KI-12.", CASES, False),
    ],
)
def test_a_case_that_grades_itself(suite, control, treatment, cases, copied):
    found = findings(suite(cases, KEY, FIELDS), control, treatment)
    assert found.copied == ({("desk", "T1")} if copied else set())
    assert ["T1 (KI-1)" in warning for warning in found.warnings] == [True] * copied


def test_a_copied_number_is_found_in_any_spelling(suite):
    path = suite(CASES, "id,refund\nT1,1250.5\nT2,250\n", "refund = { type = 'number' }")
    assert findings(path, "", "Refund $1,250.50.").copied == {("desk", "T1")}


@pytest.mark.parametrize(
    ("memory", "ruled_out"),
    [
        ("Link checkout freezes reported after 2026-04-01.", True),
        ("Link checkout freezes since 1 April.", True),
        ("Link checkout freezes from March 10, 2026 to March 20, 2026.", True),
        ("Checkout freezes before **March 2026** are linked.", True),
        ("## Since April 2026\n\nLink checkout freezes.", True),
        ("Link checkout freezes. This does not apply to tickets before 2026-04-01.", True),
        ("Link checkout freezes after 2026-03-05.", True),
        ("Link checkout freezes on or after 2026-03-05.", False),
        ("Link checkout freezes between 2026-03-01 and 2026-03-31.", False),
        ("Link checkout freezes before 2026-04-01 or after 2026-05-01.", False),
        ("Link checkout freezes. They were fixed as of 2026-04-01.", False),
        ("Link checkout freezes after 2000 requests.", False),
        ("- Link checkout freezes.\n- Parcels are late since 2026-06-01.", False),
        ("- Checkout freezes before 2026-04-01: link.\n- Checkout freezes since 2026-04-01: new.", False),
    ],
)
def test_a_date_clause_that_rules_out_its_own_cases(suite, memory, ruled_out):
    warnings = findings(suite(CASES, KEY, FIELDS, top='date_column = "created"'), "", memory).warnings
    assert ["T1 (2026-03-05)" in warning and "T2" not in warning for warning in warnings] == [True] * ruled_out


def test_a_dated_entry_is_meant_for_the_cases_that_expect_its_value(suite):
    path = suite(CASES, KEY.replace("help", "guard"), FIELDS, top='date_column = "created"')
    (warning,) = findings(path, "KI-1 is open.", "KI-1 covers tickets since 2026-04-01.").warnings
    assert '"since 2026-04-01" rules out' in warning


def test_ambiguous_dates_are_not_guessed_at(suite):
    path = suite(CASES.replace("2026-03-05", "03/05/2026"), KEY, FIELDS, top='date_column = "created"')
    (warning,) = findings(path, "", "Link checkout freezes after 2026-04-01.").warnings
    assert '"03/05/2026" (case T1) is not a date' in warning


def test_a_column_that_gives_the_answer_away(suite):
    rows = list(enumerate(["link", "new"] * 3))
    cases = "id,body,outcome\n" + "".join(f"{n},text {n},{value}\n" for n, value in rows)
    (warning,) = findings(suite(cases, "id,decision\n" + "".join(f"{n},{value}\n" for n, value in rows))).warnings
    assert 'agents see the column "outcome"' in warning
