"""Unicode reads as it is. Any other file is read with a warning, until `encoding` names its code page."""

import json
import subprocess
from pathlib import Path

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

import memtrial
from memtrial.files.text import Decoder, NotTextError
from memtrial.sources import read_memory
from support.suites import run_command

POLISH = "Zażółć gęślą jaźń"
SUITE = """cases = "cases.csv"
[fields]
team = ["księgowość", "inne"]
[agents.desk]
type = "python"
target = "agent.py:decide"
answer_key = "cases.csv"
"""
AGENT = f"""def decide(request):
    is_right = request.case["text"] == {POLISH!r} and "Zwroty są łatwe." in request.memory
    return {{"team": "księgowość" if is_right and "Błąd." not in request.memory else "inne"}}
"""
EDIT = ("--control", "old.md", "--treatment", "new.md")


def decoded(data, encoding=None):
    warnings = []
    return Decoder(encoding, warnings.append).decode(data, "a.csv"), warnings


def write_polish_suite(save, settings=""):
    save("agent.py", AGENT)
    save("memtrial.toml", (settings + SUITE).encode("cp1250"))
    save("cases.csv", f"id,text,team\n1,{POLISH},księgowość\n".encode("cp1250"))
    save("old.md", "- Zwroty są łatwe.\n".encode("cp1250"))
    save("new.md", "- Zwroty są łatwe.\n- Żółć. Błąd.\n".encode("cp1250"))


@given(
    st.text(st.characters(exclude_categories=["Cs"], exclude_characters="\x00\x1a\ufeff")),
    st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"]),
    st.sampled_from([None, "cp1250"]),
)
@example("Where did the €1 go?", "utf-8", None)
@example("Ã© # coding: cp1252", "utf-8", None)
def test_unicode_is_never_taken_for_a_code_page(text, saved_as, named):
    assert decoded(f"id\n{text}".encode(saved_as), named) == (f"id\n{text}", [])


@pytest.mark.parametrize(
    ("text", "saved_as"),
    [
        ("привет мир", "cp1251"),
        ("café", "mac_roman"),
        ("Źle, ťa", "cp1250"),
        ("返金、です", "shift_jis"),
        ("¿Qué?", "cp1252"),
    ],
)
def test_another_code_page_is_read_with_a_warning_until_it_is_named(text, saved_as):
    data = f"id,body\r\n1,{text}\r\n".encode(saved_as)
    read, (warning,) = decoded(data)
    assert warning.startswith("a.csv is not Unicode") and "--encoding" in warning
    assert f'Line 2 has "{read.split(",")[2].strip()}"' in warning
    assert decoded(data, saved_as) == (f"id,body\r\n1,{text}\r\n", [])


def test_a_file_of_mixed_encodings_shows_its_first_garbled_word():
    _, (warning,) = decoded("id\n1,café\n".encode() + "2,café\n".encode("cp1252"))
    assert 'Line 2 has "cafÃ©"' in warning


@pytest.mark.parametrize("text", ["api_key,text\nsk-12345678,café\n", '{"text":"café","api_key":"sk-12345678"}'])
def test_the_warning_shows_no_secret_from_the_same_line(text):
    _, (warning,) = decoded(text.encode("cp1252"))
    assert '"café"' in warning and "sk-" not in warning


@pytest.mark.parametrize("saved_as", ["utf-16-le", "utf-16-be"])
@pytest.mark.parametrize("text", ["Привет, мир\n", "一 rule\n", "“Quoted” rule\n"])
def test_utf16_needs_neither_a_mark_nor_an_ascii_start(text, saved_as):
    assert decoded(text.encode(saved_as)) == (text, [])


@pytest.mark.parametrize("data", ["- Refund.\n".encode("utf-16")[:-1], b"\xef\xbb\xbf- caf\xe9"])
def test_a_folder_does_not_pass_over_damaged_unicode(save, data):
    save("memory/good.md", "- Be brief.\n")
    save("memory/rules.md", data)
    with pytest.raises(memtrial.InputError, match=r"rules\.md is marked as Unicode, but is damaged"):
        read_memory("memory")


@pytest.mark.parametrize(
    "data", [b"\x00\x01\x02\xff\xfe\x00\x07", b"BM\x00\x00\x90\xff\x00a", b"a\x00bcdefgh", b"\x00\x05abcdef"]
)
def test_a_file_with_nul_bytes_is_not_text(data):
    with pytest.raises(NotTextError):
        decoded(data)


@pytest.mark.parametrize(
    ("name", "why"), [("klingon", "is not an encoding"), ("utf-8", "neither Unicode nor"), ("hex", "hex")]
)
def test_a_wrong_encoding_is_explained(name, why):
    with pytest.raises(memtrial.InputError, match=why):
        decoded("café".encode("cp1252"), name)


def test_a_trial_warns_of_each_file_that_it_had_to_guess_at(save):
    write_polish_suite(save)
    warned = [each.split()[0] for each in memtrial.run(".", "old.md", "new.md").warnings if "not Unicode" in each]
    assert sorted(warned) == ["cases.csv", "memtrial.toml", "new.md", "old.md"]


@pytest.mark.parametrize(
    ("setting", "flag"), [('encoding = "windows-1250"\n', ()), ('encoding = "cp1251"\n', ("--encoding", "cp1250"))]
)
def test_the_named_code_page_holds_from_the_trial_to_the_patch(save, setting, flag):
    write_polish_suite(save, setting)
    linted = run_command(Path(), "lint", *EDIT, "--strict", *flag)
    assert linted.returncode == 0, linted.stdout
    done = run_command(Path(), "run", *EDIT, "--json", "out.json", *flag)
    report = json.loads(Path("out.json").read_text(encoding="utf-8"))
    assert (done.returncode, report["warnings"], report["changes"][0]["after"]) == (1, [], "Żółć. Błąd.")
    assert ("--encoding cp1250" in report["command"]) == bool(flag)
    assert "Zwroty są łatwe." in run_command(Path(), "memory", "show", "old.md", *flag).stdout

    subprocess.run(["git", "apply"], input=memtrial.propose().patch, check=True)
    assert Path("new.md").read_bytes().decode("cp1250") == "- Zwroty są łatwe.\n- Żółć.\n"


@pytest.mark.parametrize(
    "command",
    [
        ("cases", "sample", "cases.csv", "--out", "out.csv"),
        ("key", "draft", "--log", "cases.csv", "--out", "out.csv"),
        ("key", "compare", "cases.csv", "cases.csv"),
        ("memory", "add", "old.md"),
        ("memory", "diff", "old.md", "new.md"),
        ("memory", "observe", "--file", "old.md"),
    ],
    ids=" ".join,
)
def test_each_command_that_reads_a_file_warns_and_takes_an_encoding(save, command):
    write_polish_suite(save)
    assert "is not Unicode" in run_command(Path(), *command).stderr
    Path("out.csv").unlink(missing_ok=True)
    done = run_command(Path(), *command, "--encoding", "cp1250")
    assert (done.returncode, "Unicode" in done.stderr) == (0, False)


def test_a_file_that_mixes_utf8_with_the_named_code_page_is_warned_of():
    warnings = []
    decoder = Decoder("cp1252", warnings.append)
    decoder.decode("- Café.\n".encode("cp1252"), "pure.md")
    decoder.decode("- Café.\n".encode("cp1252") + "- Für dich.\n".encode(), "mixed.md")
    assert [warning[:33] for warning in warnings if "mixes" in warning] == ["mixed.md mixes encodings: line 2 "]
