"""`memtrial key approve`: a person's answers go into the key, and nothing else in its file changes."""

import json
import zipfile
from pathlib import Path

import openpyxl
import pytest
from openpyxl.chart import BarChart, Reference
from openpyxl.styles import Font

from memtrial.files.tables import read_table
from memtrial.files.writing import write_csv

CASES = "id,body\n1,one\n2,two\n3,three\n"
DRAFT = "id,decision,reviewed,unstable\n1,link,no,no\n2,new,no,no\n3,new,no,yes\n"
SHEET = "case,field,answer,reviewed\n1,decision,,yes\n2,decision,link|new,\n3,decision,,\n"


def fill_in(name, changes):
    """As a person would, by case and field."""
    table = read_table(Path(name))
    rows = [row.cells | changes.get((row.cells["case"], row.cells["field"]), {}) for row in table.rows]
    write_csv(Path(name), table.columns, rows)


def test_a_draft_is_listed_answered_and_approved(suite, memtrial):
    suite(CASES, DRAFT)
    code, said = memtrial("key review --draft --csv review.csv")
    assert (code, "desk 2: two\n  decision: the key expects new\n" in said) == (0, True)
    assert "No row of review.csv is filled in" in memtrial("key approve review.csv")[1]
    fill_in(
        "review.csv", {("1", "decision"): {"reviewed": "Yes"}, ("2", "decision"): {"answer": "link", "role": "help"}}
    )
    assert "holds reviewed answers" in memtrial("key review --draft --csv review.csv")[1]
    assert memtrial("key approve review.csv") == (
        0,
        "key.csv: approved 2 rows and changed 2 cells. Still a draft: 1 row.\n",
    )
    approved = "id,decision,reviewed,unstable,role\n1,link,yes,no,\n2,link,yes,no,help\n3,new,no,yes,\n"
    assert Path("key.csv").read_text() == approved
    assert "approved 0 rows and changed 0 cells" in memtrial("key approve review.csv")[1]


def test_approving_everything_leaves_out_unstable_rows(suite, memtrial):
    suite(CASES, DRAFT)
    assert "1 unstable row stayed a draft: 3" in memtrial("key approve --all")[1]
    assert 'has no case "9"' in memtrial("key approve --case 3 --case 9")[1]
    assert Path("key.csv").read_text().endswith("2,new,yes,no\n3,new,no,yes\n")
    assert memtrial("key approve --case 3")[0] == 0
    assert memtrial("key review --draft") == (0, "No row is a draft.\n")


def test_a_row_stays_a_draft_until_each_of_its_fields_is_reviewed(suite, save, memtrial):
    suite("id,body\n1,a\n", "id,a,b,reviewed\n1,x,y,no\n", "a = {}\nb = { optional = true }")
    save("one.csv", "case,field,answer\n1,a,z\n")
    assert "only some fields were reviewed in 1" in memtrial("key approve one.csv")[1]
    save("both.csv", "case,field,answer\n1,a,=z\n1,b,(no value)\n")
    memtrial("key approve both.csv")
    assert Path("key.csv").read_text() == "id,a,b,reviewed\n1,'=z,,yes\n"


def test_a_wrong_baseline_is_corrected_from_the_sheet_of_a_trial(suite, save, memtrial):
    suite(CASES, "id,decision\n1,link\n2,new\n3,link\n", decide="return {'decision': memory[:0] + 'link'}")
    run = f"run --control none --treatment {save('new.md', 'Be brief.')}"
    memtrial(run)
    memtrial("key review --csv review.csv")
    fill_in("review.csv", {("2", "decision"): {"answer": "link | new"}})
    assert memtrial("key approve review.csv")[0] == 0
    memtrial(run)
    assert "wrong in 0 cases" in memtrial("key review")[1]


def test_two_labellers_disagreements_are_settled_in_their_sheet(suite, save, memtrial):
    suite(CASES, "id,decision\n1,link\n2,new\n3,new\n")
    memtrial(f"key compare key.csv {save('other.csv', DRAFT.replace('2,new', '2,link'))} --csv differ.csv")
    fill_in("differ.csv", {("2", "decision"): {"answer": "link"}})
    memtrial("key approve differ.csv")
    assert Path("key.csv").read_text() == "id,decision\n1,link\n2,link\n3,new\n"


@pytest.mark.parametrize(
    ("sheet", "message"),
    [
        ("2,decision,lnik,,", 'row 3, column answer: "lnik" is not one of'),
        ("7,decision,link,,", 'row 3, column case: key.csv has no case "7"'),
        ("2,verdict,link,,", "row 3, column field"),
        ("2,decision,,maybe,", "row 3, column reviewed"),
        ("2,decision,link,no,", "it says no, beside an answer"),
        ("2,decision,,yes,link", 'key.csv has "new" here'),
        ("1,decision,link|new,,link", "an earlier row gives another answer"),
    ],
)
def test_one_bad_row_changes_nothing(suite, save, memtrial, sheet, message):
    suite(CASES, DRAFT)
    sheet += "new" * sheet.endswith(",")
    save("review.csv", f"case,field,answer,reviewed,expected\n1,decision,new,,link\n{sheet}\n")
    code, said = memtrial("key approve review.csv")
    assert (code, message in said, Path("key.csv").read_text()) == (2, True, DRAFT), said


@pytest.mark.parametrize(
    ("layout", "encoding"),
    [
        ('Key für März\r\n\r\nID;Decision;Reviewed;Why\r\n1.0;link;{};"a;\r\nb"\r\n02;{};{}\r\n3;new;no;é', "cp1252"),
        ('sep=,\n"id","decision","reviewed"\n="1","link",{}\n\n"2",{},{}\n"3","new","no"\n', "utf-8-sig"),
        ("id\tdecision\treviewed\r\n1\tlink\t{}\r\n2\t{}\t{}\r\n3\tnew\tno\r\n", "utf-16"),
    ],
)
def test_the_rest_of_a_csv_file_keeps_its_bytes(suite, save, memtrial, layout, encoding):
    suite(CASES)
    save("key.csv", layout.format("no", "new", "no").encode(encoding))
    assert memtrial(f"key approve {save('review.csv', SHEET)}")[0] == 0
    assert Path("key.csv").read_bytes() == layout.format("yes", "link|new", "yes").encode(encoding)


@pytest.mark.parametrize("name", ["key.json", "key.jsonl"])
def test_a_key_in_json_keeps_its_types(suite, save, memtrial, name):
    rows = [{"id": n, "decision": "new", "reviewed": False, "seen": [n]} for n in (1, 2, 3)]

    def text():
        return json.dumps(rows, indent=2) + "\n" if name == "key.json" else "".join(json.dumps(r) + "\n" for r in rows)

    suite(CASES, key_file=save(name, text()))
    assert memtrial(f"key approve {save('review.csv', SHEET)}")[0] == 0
    rows[0] |= {"reviewed": "yes"}
    rows[1] |= {"reviewed": "yes", "decision": "link|new"}
    assert Path(name).read_text() == text()


def workbook(name, *rows):
    book = openpyxl.Workbook()
    book.active.title = "Chart"
    chart = BarChart()
    chart.add_data(Reference(book.active, 1, 1, 1, 2))
    book.active.add_chart(chart)
    sheet = book.create_sheet("Key")
    for row in rows:
        sheet.append(row)
    sheet["B4"].font = Font(bold=True)
    book.save(name)
    return book


def test_a_workbook_keeps_its_styles_charts_and_other_sheets(suite, memtrial):
    suite(CASES, key_file="key.xlsx")
    rows = [[1, "link", "no"], [2, "new", "no"], [3, "new", "no"]]
    workbook("key.xlsx", ["March"], ["ID", "Decision", "Reviewed"], *rows)
    workbook("review.xlsx", ["case", "field", "answer", "note"], [2, "decision", "link", '1 < 2 & "so"'])
    with zipfile.ZipFile("key.xlsx") as packed:
        before = {name: packed.read(name) for name in packed.namelist()}
    assert memtrial("key approve review.xlsx")[0] == 0
    with zipfile.ZipFile("key.xlsx") as packed:
        assert [name for name in before if packed.read(name) != before[name]] == ["xl/worksheets/sheet2.xml"]
    sheet = openpyxl.load_workbook("key.xlsx")["Key"]
    assert list(sheet.values)[1:4] == [
        ("ID", "Decision", "Reviewed", "note"),
        (1, "link", "no", None),
        (2, "link", "yes", '1 < 2 & "so"'),
    ]
    assert sheet["B4"].font.bold


def test_a_merged_cell_is_refused_and_the_workbook_is_left_alone(suite, save, memtrial):
    suite(CASES, key_file="key.xlsx")
    book = workbook("key.xlsx", ["id", "decision"], [1, "link"], [2, "new"], [3])
    book["Key"].merge_cells("B3:B4")
    book.save("key.xlsx")
    before = Path("key.xlsx").read_bytes()
    code, said = memtrial(f"key approve {save('review.csv', SHEET)}")
    assert (code, "it was left alone" in said, Path("key.xlsx").read_bytes()) == (2, True, before)


CHATS = 'id,turns\n1,"[""Hi"", ""Refund 17""]"\n2,Hello\n'
CHECKS = """
facts = { type = "contains" }
like = { type = "similar", min = 0.5, turn = 2 }
calls = { type = "trajectory" }
names = { type = "list", path = "tool_calls.*.name" }
avoids = { type = "excludes" }
kind = { type = "excludes", expect = "guarantee" }
"""
BOT = """from memtrial import Reply, ToolCall
    if "Refund" not in request.message:
        return "We guarantee a reply." + memory[:0]
    ending = "today" if request.seed % 2 else "now"
    return Reply(f"1. I paid | sent $20.50 for KI-4 {ending}.", tool_calls=[ToolCall("pay", {"to": "a|b"})] * 2)"""


def cells(name):
    return [row.cells for row in read_table(Path(name)).rows]


def test_checks_and_conversations_are_drafted_reviewed_and_corrected(suite, save, memtrial):
    suite(CHATS, fields=CHECKS, top='turns_column = "turns"', decide=BOT)
    assert "No run suggests what to expect of avoids" in memtrial("key draft --control none --repetitions 8")[1]
    first, second = cells("key.csv")
    assert "kind" not in first and (first["unstable"], second["unstable"]) == ("no", "no")
    assert (first["facts"], first["names"], first["avoids"]) == ("20.50\nKI-4", "pay, pay", "*")
    assert [second[name] for name in ("facts", "like", "calls", "names")] == ["*", "*", "[]", ""]

    assert "desk 1: (1) Hi (2) Refund 17" in memtrial("key review --draft --csv drafts.csv")[1]
    answers = {(row["case"], row["field"]): {"reviewed": "yes"} for row in cells("drafts.csv")}
    fill_in("drafts.csv", answers | {("1", "facts"): {"answer": "paid|refunded\n20.50"}})
    assert "approved 2 rows and changed 1 cell" in memtrial("key approve drafts.csv")[1]

    run = f"run --control none --treatment {save('new.md', 'Be brief.')}"
    memtrial(run)
    _, said = memtrial("key review --csv review.csv")
    assert 'kind: the key expects no "guarantee"; the agent said "guarantee" in reply 1: “We guarantee a' in said
    assert [(row["case"], row["field"]) for row in cells("review.csv")] == [("1", "kind"), ("2", "kind")]
    fill_in("review.csv", {("1", "kind"): {"answer": "*"}, ("2", "kind"): {"reviewed": "yes"}})
    assert memtrial("key approve review.csv")[0] == 0
    memtrial(run)
    assert "wrong in 1 case " in memtrial("key review")[1]


def test_a_suite_with_no_answer_key(suite, save, memtrial):
    toml = suite(CHATS, fields=CHECKS.splitlines()[-1], top='turns_column = "turns"', decide=BOT)
    save(toml, toml.read_text().replace('answer_key = "key.csv"\n', ""))
    memtrial(f"run --control none --treatment {save('new.md', 'Be brief.')}")
    assert "wrong in 2 cases" in memtrial("key review")[1]
    assert memtrial("key review --draft") == (0, "No row is a draft.\n")
    assert "desk has no answer_key" in memtrial("key approve --all")[1]
    assert "There is nothing to draft" in memtrial("key draft --control none")[1]
    save(toml, toml.read_text().replace("[fields]", '[fields]\nlike = { type = "similar" }'))
    save("log.csv", 'id,reply\n1,Paid.\n2,"[""a"", ""b""]"\n')
    assert 'answer_key = "key.csv"' in memtrial("key draft --log log.csv --reply-column reply")[1]
    assert [row["like"] for row in cells("key.csv")] == ["Paid.", json.dumps(['["a", "b"]'])]


def test_labellers_agree_whatever_the_order_of_phrases_or_arguments(suite, memtrial):
    suite(CHATS, fields=CHECKS)
    for name, facts, arguments, names in (
        ("a", "x\ny", {"a": 1, "b": 2}, "p, q"),
        ("b", "Y\nx", {"b": 2, "a": 1}, "q, p"),
    ):
        row = [1, facts, [{"name": "pay", "arguments": arguments}], names]
        write_csv(Path(f"{name}.csv"), ["id", "facts", "calls", "names"], [row])
    memtrial("key compare a.csv b.csv --csv differ.csv")
    assert [row["field"] for row in cells("differ.csv")] == ["names"]


def test_a_coding_agents_changed_files_are_drafted(suite, save, memtrial):
    save("repo/AGENTS.md", "Edit a.py.\n")
    decide = "(request.workspace / (request.workspace / 'AGENTS.md').read_text()[5:9]).write_text('x'); return 'Done.'"
    fields = 'files = { type = "set", path = "$changed_files" }\ntests = { type = "command", command = ["true"] }'
    suite("id,task\n1,Fix it\n", fields=f'{fields}\n[memory]\ndelivery = "files"\nworkspace = "repo"', decide=decide)
    code, said = memtrial("key draft --control repo/AGENTS.md --repetitions 1")
    assert (code, [(row["files"], "tests" in row) for row in cells("key.csv")]) == (0, [("a.py", False)]), said
