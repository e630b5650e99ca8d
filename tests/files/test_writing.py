import csv
import os
import subprocess
import sys
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from memtrial.files.tables import read_table
from memtrial.files.writing import write_atomic, write_csv
from memtrial_memory import InputError

values = st.lists(st.sampled_from([*"=+-@'\",;|\t\n\r a1é#{[", '="1"', "sep=", '" ,'])).map("".join).map(str.strip)


@given(st.lists(st.tuples(values, values), min_size=1, max_size=5))
def test_csv_is_safe_in_a_spreadsheet_and_reads_back(pairs):
    rows = [{"id": f"T{n}", "a": a, "b": b} for n, (a, b) in enumerate(pairs)]
    write_csv(Path("out.csv"), ["id", "a", "b"], rows)
    assert [row.cells for row in read_table(Path("out.csv"), expect=["id"]).rows] == rows
    with Path("out.csv").open(encoding="utf-8-sig", newline="") as file:
        for cell in (cell for row in csv.reader(file) for cell in row):
            assert not cell.startswith(tuple("=+-@\t\r")) or cell[1:].isdigit()


def test_numbers_stay_numbers():
    write_csv(Path("out.csv"), ["n", "text"], [[-1.5, "=1+1"], [None, "-2"]])
    assert Path("out.csv").read_text() == "n,text\n-1.5,'=1+1\n,-2\n"


def test_permissions_and_links_are_kept():
    write_atomic(Path("new/folder/a.txt"), "one")
    Path("plain").touch()
    target = Path("new/folder/a.txt")
    assert target.stat().st_mode == Path("plain").stat().st_mode
    target.chmod(0o640)
    Path("link").symlink_to(target)
    write_atomic(Path("link"), "two")
    assert (target.read_text(), target.stat().st_mode & 0o777) == ("two", 0o640)
    assert [path.name for path in target.parent.iterdir()] == ["a.txt"]


def test_a_failed_write_leaves_the_old_file(save, monkeypatch):
    def full(descriptor):
        raise OSError(28, "No space left on device")

    path = save("a.txt", "old")
    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(InputError, match=r"Cannot write a\.txt: No space"):
        write_atomic(path, "new")
    assert [(file.name, file.read_text()) for file in Path().iterdir()] == [("a.txt", "old")]


def test_refusals_name_the_cause(save):
    path = save("a.txt", "old")
    with pytest.raises(InputError, match="is a file, not a folder"):
        write_atomic(path / "b.txt", "")
    with pytest.raises(InputError, match="already exists"):
        write_atomic(path, "new", overwrite=False)


def test_standard_output_is_appended_to_when_redirected():
    code = "import pathlib, memtrial.files.writing as w; print(1); w.write_atomic(pathlib.Path('/dev/stdout'), '2')"
    with Path("log").open("w") as log:
        subprocess.run([sys.executable, "-c", code], stdout=log, check=True)
    assert Path("log").read_text() == "1\n2"
