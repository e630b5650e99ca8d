"""Answer keys as other tools export them, and suites that are over a limit."""

import json

import openpyxl
import pytest

from memtrial import suite
from memtrial.files import numbers
from memtrial.files.tables import read_table
from memtrial.suite import load_suite
from memtrial_memory import InputError
from support.suites import Project


def with_key(folder, field, cell, body="return RIGHT", top=""):
    project = Project(folder, body, cases=1, top=top)
    project.edit("memtrial.toml", '["link", "new"]', field)
    project.write("key.csv", 'id,decision\nC0,"{}"\n'.format(cell.replace('"', '""')))
    return project


@pytest.mark.parametrize(
    ("field", "cell", "accepted"),
    [
        ('"text"', '["Oslo", "a|b"]', ("Oslo", "a|b")),
        ('"text"', "['Oslo', 'Christiania']", ("Oslo", "Christiania")),
        ('"text"', '["Oslo",\u00a0"Rome"]', ("Oslo", "Rome")),
        ('"text"', "[1]", ("[1]",)),
        ('["link", "new"]', '["link", "new"]', ("link", "new")),
        ('"number"', "[1, 2.5]", ("1", "2.5")),
        ("{ pattern = '.+' }", '["a"]', ('["a"]',)),
        ('"set"', "['card', 'refund']", (("card", "refund"),)),
        ('"set"', "['card' 'refund']", (("card", "refund"),)),
        ('"set"', "{'card', \"it's\"}", (("card", "it's"),)),
        ('"set"', "['a']|['b', 'c']", (("a",), ("b", "c"))),
        ('"set"', '[["a"], ["b", "c"]]', (("a",), ("b", "c"))),
    ],
)
def test_a_list_in_a_key_is_read_as_meant(tmp_path, field, cell, accepted):
    with_key(tmp_path, field, cell)
    assert load_suite(tmp_path).keys["triage"].rows["C0"].expected == {"decision": accepted}


def test_a_damaged_list_is_not_taken_for_one_answer(tmp_path):
    with_key(tmp_path, '"text"', '["Oslo", "Rome"')
    with pytest.raises(InputError, match=r"row 2, column decision: .* starts as a list and is not one"):
        load_suite(tmp_path)


def test_an_object_in_a_key_is_refused_with_the_cell_and_the_fix(tmp_path):
    project = with_key(tmp_path, '"text"', '{"label": "yes"}')
    with pytest.raises(InputError, match=r'row 2, column decision: .*columns = \{ decision = "decision\.label" \}'):
        load_suite(tmp_path)
    project.edit("memtrial.toml", "[fields]", 'columns = { decision = "decision.label" }\n[fields]')
    assert load_suite(tmp_path).keys["triage"].rows["C0"].expected == {"decision": ("yes",)}


def test_a_nested_answer_is_graded_and_hidden_from_the_agent(tmp_path):
    project = Project(tmp_path, "return WRONG if edited else RIGHT")
    project.write("items.jsonl", json.dumps({"id": "T1", "input": "hi", "expected": {"decision": "link", "why": "x"}}))
    for name in ("cases.csv", "key.csv"):
        project.edit("memtrial.toml", name, "items.jsonl")
    with pytest.raises(InputError, match=r'columns = \{ decision = "expected\.decision" \}'):
        load_suite(tmp_path)
    project.edit("memtrial.toml", "[fields]", 'columns = { decision = "expected.decision" }\n[fields]')
    assert load_suite(tmp_path).cases.columns == ("id", "input")
    assert project.run().gate == "fail"


def test_a_currency_sign_among_the_digits_makes_no_number(tmp_path):
    project = with_key(tmp_path, '"number"', "1234", 'return {"decision": "12$34" if edited else "$1234"}')
    assert project.run().gate == "fail"
    project.write("key.csv", "id,decision\nC0,12$34\n")
    with pytest.raises(InputError, match=r'"12\$34" is not a number'):
        load_suite(tmp_path)
    assert [numbers.readings(text).get(".") for text in ("-$5", "(5 €)", "5 kr.", ".$5")] == ["-5", "-5", "5", None]


RECORDS = [{"id": f"C{n}", "text": 'a, "[b'} for n in range(60)]


@pytest.mark.parametrize(
    ("name", "whole", "damage"),
    [
        ("c.csv", "id,text\n" + "".join(f"C{n},a\n" for n in range(60)), '"never closed'),
        ("c.jsonl", "\n".join(map(json.dumps, RECORDS)), "\n{oops"),
        ("c.json", json.dumps(RECORDS), "oops"),
        ("c.json", json.dumps({"data": {"cases": RECORDS}}), "oops"),
        ("c.json", json.dumps({each["id"]: {"text": "a"} for each in RECORDS}), "oops"),
        ("c.json", json.dumps({"columns": ["id"], "data": [[n] for n in range(60)]}), "oops"),
    ],
    ids=["csv", "lines", "list", "wrapped", "by id", "split"],
)
def test_reading_stops_at_the_limit_before_it_meets_what_follows(tmp_path, name, whole, damage):
    path = tmp_path / name
    path.write_text(whole)
    assert len(read_table(path, expect=["id"], most_cases=60).rows) == 60
    path.write_text(whole + damage)
    with pytest.raises(InputError, match="over the limit of 59 cases"):
        read_table(path, expect=["id"], most_cases=59)


def test_a_suite_stops_reading_a_workbook_at_the_limit(tmp_path, monkeypatch):
    monkeypatch.setattr(suite, "MOST_CASES", 59)
    book = openpyxl.Workbook()
    for row in (["id", "text"], *([f"C{n}", "a"] for n in range(60)), ["C60", "#REF!"]):
        book.active.append(row)
    book.save(tmp_path / "cases.xlsx")
    Project(tmp_path).edit("memtrial.toml", "cases.csv", "cases.xlsx")
    with pytest.raises(InputError, match="over the limit of 59 cases"):
        load_suite(tmp_path)


def test_too_many_fields_or_agents_are_counted_in_plain_words(tmp_path):
    agents = "".join(f'[agents.a{n}]\ntype = "python"\ntarget = "a.py:f"\nanswer_key = "key.csv"\n' for n in range(50))
    fields = "".join(f'f{n} = "text"\n' for n in range(60))
    Project(tmp_path, tables=agents).edit("memtrial.toml", "[fields]\n", f"[fields]\n{fields}")
    with pytest.raises(InputError) as refusal:
        load_suite(tmp_path)
    assert "A suite has at most 60 fields, and this has 61" in str(refusal.value)
    assert "A suite has at most 50 agents, and this has 51" in str(refusal.value)
