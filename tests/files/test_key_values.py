import csv
import io
from datetime import date

import pytest

from memtrial.suite import load_suite
from memtrial_memory import InputError

NUMBER, DATE, ISSUE = '{ type = "number" }', '{ type = "date" }', "{ pattern = 'KI-\\d+', optional = true }"


@pytest.fixture
def column(suite):
    def read(field, *cells, separator=","):
        key = io.StringIO()
        csv.writer(key, delimiter=separator).writerows([("id", "x"), *enumerate(cells)])
        cases = "id,body\n" + "".join(f"{n},text\n" for n in range(len(cells)))
        rows = load_suite(suite(cases, key.getvalue(), f"x = {field}")).keys["desk"].rows.values()
        return ["|".join(map(str, row.expected.get("x", "*"))) for row in rows]

    return read


@pytest.mark.parametrize(
    ("field", "cells", "values"),
    [
        (NUMBER, ["$1,234.50", "(12.00)", "−3", "17.0", "USD 5", "1,234"], ["1234.5", "-12", "-3", "17", "5", "1234"]),
        (NUMBER, ["1.234,50 €", "1\u202f234,5", "1.234", "0,125"], ["1234.5", "1234.5", "1234", "0.125"]),
        (NUMBER, ["1.234", "100", "1E+03", "1'000", "-0"], ["1.234", "100", "1000", "1000", "0"]),
        (DATE, ["01/02/2026", "31/01/26"], ["2026-02-01", "2026-01-31"]),
        (DATE, ["01/02/2026", "1/31/2026 9:30 AM"], ["2026-01-02", "2026-01-31"]),
        (DATE, ["01.02.2026", "1-Feb-26", "Sunday, February 1st, 2026", "46054", "2026/2/1"], ["2026-02-01"] * 5),
        ('{ type = "date", format = "%m/%d/%Y" }', ["01/02/2026"], ["2026-01-02"]),
        ('{ type = "boolean" }', ["TRUE", "No", "1.0", "WAHR"], ["true", "false", "true", "true"]),
        ('["NA", "None", "EU"]', ["NA", "none", " eu. ", "NA | EU", "*"], ["NA", "None", "EU", "NA|EU", "*"]),
        ('["01", "02"]', ["1", "2.0"], ["01", "02"]),
        (ISSUE, ["KI–12", ""], ["KI-12", "None"]),
        ('{ type = "text" }', ["007", "a\\|b", "1.0"], ["007", "a|b", "1.0"]),
        ('{ type = "text", optional = true }', ["17.0", ""], ["17.0|17", "None"]),
    ],
)
def test_values_are_read_as_people_save_them(column, field, cells, values):
    assert column(field, *cells) == values


@pytest.mark.parametrize(
    ("field", "cell", "separator", "cause"),
    [
        (NUMBER, "1,234", ",", "could be 1234 or 1.234"),
        (NUMBER, "1.234", ";", "could be 1.234 or 1234"),
        (NUMBER, "15%", ",", "percentage"),
        (NUMBER, "$", ",", "not a number"),
        (DATE, "01/02/2026", ",", "one way only"),
        ('{ type = "date", format = "%d/%m/%Y" }', "1/31/2026", ",", "in the field's format"),
        (ISSUE, "N/A", ",", "leave the cell empty"),
        (ISSUE, "should link to KI-12", ",", "not prose"),
        ('{ type = "text" }', "should probably be refunded", ",", "is prose"),
        ('["low", "high"]', "hihg", ",", 'Did you mean "high"'),
        ('["low", "high"]', "", ",", "the value is empty"),
    ],
)
def test_what_could_only_be_guessed_is_refused(column, field, cell, separator, cause):
    with pytest.raises(InputError, match=rf"key\.csv, row 2, column x: .*{cause}"):
        column(field, cell, separator=separator)


def test_ids_match_after_a_spreadsheet_has_changed_them(suite):
    loaded = load_suite(suite("id,body\n007,a\n17.0,b\nT1,c\n", "ID,Decision\n7,new\n17,new\n t1 ,new\n"))
    assert list(loaded.keys["desk"].rows) == list(loaded.cases.by_id) == ["007", "17", "T1"]


def test_ids_that_differ_only_in_spelling_stay_apart(suite):
    ids = ["7", "007", "1.0", "1.1", "1.10"]
    loaded = load_suite(suite("id,body\n" + ",a\n".join([*ids, ""]), "id,decision\n" + ",new\n".join([*ids, ""])))
    assert list(loaded.keys["desk"].rows) == ids


def test_an_id_that_a_spreadsheet_rounded_is_refused(suite):
    with pytest.raises(InputError, match="rounded the id"):
        load_suite(suite("id,body\n1234567890123,a\n", "id,decision\n1.23457E+12,new\n"))


def test_agents_see_the_same_case_however_it_was_saved(suite):
    top = 'id_column = "Ticket No"\ndate_column = "created"\ncolumns = { body = "Text", decision = "Outcome" }'
    cases = 'Ticket No;CREATED;Customer Type;orderId;Text\r\n1;31.01.2026;shop;9;"a\r\nb"\r\n'
    loaded = load_suite(suite(cases, "Ticket No,Outcome,Split,Reviewed\n1,new,Held-out,FALSE\n", top=top))
    assert {id: case.columns for id, case in loaded.cases.by_id.items()} == {
        "1": {"id": "1", "created": "2026-01-31", "customer_type": "shop", "orderId": "9", "body": "a\nb"}
    }
    assert loaded.cases.dates == {"1": date(2026, 1, 31)}
    row = loaded.keys["desk"].rows["1"]
    assert (row.split, row.reviewed) == ("holdout", False)


def test_agents_never_see_a_key_that_shares_the_file(suite):
    loaded = load_suite(suite("id,body,Decision,Role,note,splitt\n1,a,new,help,why,dev\n", key_file="./cases.csv"))
    assert {id: case.columns for id, case in loaded.cases.by_id.items()} == {
        "1": {"id": "1", "body": "a", "splitt": "dev"}
    }
    assert 'so agents see it. Did you mean "split"' in loaded.warnings[0]
