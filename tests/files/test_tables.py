import json
import zipfile
from datetime import date
from pathlib import Path

import openpyxl
import pytest

from memtrial.files import limits
from memtrial.files.tables import read_table
from memtrial.files.text import Decoder
from memtrial_memory import InputError

CLEAN = 'id,body,decision\n007,"Café, closed",NA\n17,"said ""no""; left",None\n'
ROWS = [
    {"id": "007", "body": "Café, closed", "decision": "NA"},
    {"id": "17", "body": 'said "no"; left', "decision": "None"},
]
SEMICOLONS = 'id;body;decision\r\n007;Café, closed;NA\r\n17;"said ""no""; left";None\r\n'
SAVED = {
    "utf-8 mark": CLEAN.encode("utf-8-sig"),
    "utf-16": CLEAN.encode("utf-16"),
    "utf-16 without a mark": CLEAN.encode("utf-16-be"),
    "utf-32": CLEAN.encode("utf-32"),
    "windows-1252": CLEAN.encode("cp1252"),
    "old mac": CLEAN.replace("\n", "\r"),
    "doubled returns": CLEAN.replace("\n", "\r\r\n"),
    "semicolons": SEMICOLONS.encode("utf-8-sig"),
    "sep line": "sep=;\r\n" + SEMICOLONS,
    "title": "Tickets, October\nExported by the desk\n\n" + SEMICOLONS,
    "padded title": "Tickets,,\n,,\n" + CLEAN,
    "empty rows": CLEAN.replace("\n", "\n\n,,\n  \n"),
    "empty columns": "".join(f",{line},,\n" for line in CLEAN.splitlines()),
    "spaces": ' id , body ,decision\u00a0\n 007 , "Café, closed" , NA\n17, "said ""no""; left" ,None \n',
    "pandas index": "".join(f"{n},{line}\n" for n, line in zip(["", 0, 1], CLEAN.splitlines(), strict=True)),
    "joined": CLEAN.replace("NA\n", "NA\n\ufeffid,body,decision\n"),
    "text formula": CLEAN.replace("007", '="007"'),
    "tabs": 'id\tbody\tdecision\n007\tCafé, closed\tNA\n17\tsaid "no"; left\tNone\n',
    "json": json.dumps(ROWS),
    "json lines": "\n\n".join(map(json.dumps, ROWS)),
    "wrapped json": json.dumps({"count": 2, "tickets": ROWS}),
    "twice wrapped json": json.dumps({"data": {"tickets": ROWS}}),
    "json by id": json.dumps({row["id"]: {"body": row["body"], "decision": row["decision"]} for row in ROWS}),
    "json by column": json.dumps({name: {"0": ROWS[0][name], "1": ROWS[1][name]} for name in ROWS[0]}),
    "json split": json.dumps({"columns": list(ROWS[0]), "data": [list(row.values()) for row in ROWS]}),
}


def cells(path, **options):
    return [row.cells for row in read_table(path, expect=["id"], **options).rows]


@pytest.mark.parametrize("how", SAVED)
def test_a_table_reads_the_same_however_it_was_saved(save, how):
    assert cells(save("cases.csv", SAVED[how])) == ROWS


@pytest.mark.parametrize("how", ["semicolons", "title", "padded title", "tabs"])
def test_the_header_is_found_with_no_name_to_look_for(save, how):
    assert [row.cells for row in read_table(save("cases.csv", SAVED[how])).rows] == ROWS


def test_csv_spectrum(public_data):
    files = sorted((public_data / "csv-spectrum" / "csvs").glob("*.csv"))
    assert len(files) == 11
    for path in files:
        assert cells(path) == json.loads((path.parents[1] / "json" / f"{path.stem}.json").read_text()), path.name


def test_places_are_named_as_a_spreadsheet_shows_them(save):
    table = read_table(save("keys/a.csv", 'Title\n\nId;Linked Issue\n1;"two\nlines"\n2;x\n'), expect=["id"])
    assert table.where(table.rows[1], table.find("linked_issue")) == "keys/a.csv, row 5, column Linked Issue"
    assert table.decimal_comma


def test_a_tsv_with_no_quoting_keeps_its_quotes(save):
    assert cells(save("a.tsv", 'id\tbody\n1\t"Sale" is wrong\n'))[0]["body"] == '"Sale" is wrong'


def test_json_values_become_text(save):
    path = save(
        "a.json", '{"id": 17.0, "tags": ["é", 1], "paid": true, "n": null, "x": NaN, "small": 1e-7, "k": 100.0}'
    )
    assert list(cells(path)[0].values()) == ["17", '["é", 1]', "true", "", "", "0.0000001", "100"]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("", "is empty"),
        ('id,body\n1,ok\n2,"open\n3,x\n', "row 3: a value opens with"),
        ("id,body\n1,ok\n2,one, two\n", 'row 3: "two" is under no column'),
        ("id,body,Body\n1,a,b\n", "two columns are named"),
        (b"\xd0\xcf\x11\xe0\xa1\xb1", "old Office file"),
        (b"PK\x03\x04cut off", "damaged"),
        ("<!DOCTYPE html><p>Sign in", "web page"),
        ("version https://git-lfs.github.com/spec/v1\n", "git lfs pull"),
        ("id\n<<<<<<< HEAD\n1\n=======\n2\n>>>>>>> b\n", "line 2: it holds git's conflict markers"),
        ('[{"id": 1},]', "no comma after the last"),
        ('{"id": 1}\n{"id": 2, "bo', "line 2.*cut off"),
        ('{"id": 1, "id": 2}', '"id" twice'),
        ('{"id": 1}\n[2]', "line 2: expected an object"),
        ('{"a": [{"id": 1}], "b": [{"id": 2}]}', "several lists"),
        ('{"id": ' + "[" * 65 + "]" * 65 + "}", "nested deeper"),
        ("[" * 100_000, "nested deeper"),
        (",".join(f"c{n}" for n in range(1001)), "1,000 columns"),
    ],
    ids=lambda value: repr(value)[:30],
)
def test_what_cannot_be_read_is_refused_with_the_cause(save, content, cause):
    with pytest.raises(InputError, match=rf"^cases\.csv.*{cause}"):
        cells(save("cases.csv", content))


def test_a_file_past_the_limit_is_refused():
    with Path("big.csv").open("wb") as file:
        file.truncate(limits.FILE_BYTES + 1)
    with pytest.raises(InputError, match="limit of 200 MB"):
        Decoder().read_text(Path("big.csv"))


def test_a_missing_file_suggests_its_neighbour(save):
    save("cases.csv", CLEAN)
    with pytest.raises(InputError, match=r'Did you mean "cases\.csv"'):
        Decoder().read_text(Path("case.csv"))


def workbook(change=None, **sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append(row)
    if change:
        change(book.worksheets[0])
    book.save("book.xlsx")
    return Path("book.xlsx")


def test_a_workbook_reads_as_it_is_shown():
    def formats(sheet):
        sheet["A4"].number_format = "000"
        sheet["C4"].number_format = '"$"#,##0.00'
        sheet.merge_cells("A1:D1")
        sheet.merge_cells("D4:D5")

    rows = [["Refunds"], [], ["id", "day", "sum", "ok"], [7, date(2026, 1, 2), 1234.5, True], [17.0, "NA", 0.1 + 0.2]]
    assert cells(workbook(formats, Notes=rows)) == [
        {"id": "007", "day": "2026-01-02", "sum": "1234.5", "ok": "true"},
        {"id": "17", "day": "NA", "sum": "0.3", "ok": "true"},
    ]


def test_the_sheet_is_found_or_asked_for():
    assert cells(workbook(Readme=[["Read me", "first"]], Cases=[["id"], ["a"]])) == [{"id": "a"}]
    path = workbook(May=[["id"], ["a"]], June=[["id"], ["b"]])
    assert cells(path, sheet="june") == [{"id": "b"}]
    with pytest.raises(InputError, match="several sheets that could be meant: May, June"):
        cells(path)
    with pytest.raises(InputError, match='Did you mean "June"'):
        cells(path, sheet="Jun")


def with_stored_result(result):
    path = workbook(Key=[["id", "sum"], ["a", "=1+2"]])
    with zipfile.ZipFile(path) as before, zipfile.ZipFile("stored.xlsx", "w") as after:
        for member in before.namelist():
            after.writestr(member, before.read(member).replace(b"<v />", result).replace(b"<v></v>", result))
    return Path("stored.xlsx")


def test_a_formula_gives_its_result_and_is_refused_without_one():
    assert cells(with_stored_result(b"<v>3</v>")) == [{"id": "a", "sum": "3"}]
    for stand_in in (b"<v/>", b"<v>0</v>"):
        with pytest.raises(InputError, match="cell B2: its formula has never been calculated"):
            cells(with_stored_result(stand_in))


def test_a_cell_that_shows_an_error_is_refused():
    with pytest.raises(InputError, match="cell B2: it shows the error #REF!"):
        cells(workbook(Key=[["id", "sum"], ["a", "#REF!"]]))


def test_a_workbook_that_unpacks_past_the_limit_is_refused(monkeypatch):
    monkeypatch.setattr(limits, "UNPACKED_WORKBOOK_BYTES", limits.MB)
    with pytest.raises(InputError, match="once unpacked, is larger"):
        cells(workbook(Key=[[f"{n}" + "x" * 30_000] for n in range(40)]))
