"""What each report says of checks, conversations and coding runs."""

import csv
import io
import json
import subprocess
import sys
from xml.etree import ElementTree

import pytest

from memtrial.cli.summary import print_trial
from memtrial.reports.csv_report import render_csv
from memtrial.reports.html.transcripts import marked_run
from memtrial.reports.junit import render_junit
from memtrial.reports.markdown import render_markdown
from memtrial.reports.sentences import what_changed
from memtrial.results import Trial
from memtrial_agents.workspace.source import Source
from memtrial_agents.workspace.spec import WorkspaceSpec
from support.report_trials import plain_trial
from support.suites import Project
from support.transcript_trials import ASKS, PROMISE, chat_trial, coding_trial

REPORTS = {"html": Trial.to_html, "json": Trial.to_json, "md": render_markdown, "xml": render_junit, "csv": render_csv}
SAID = {
    "promise": [f'avoids: expected no "guarantee", got "guarantee" in reply 2: “{PROMISE}'],
    "lacks": ['says: "30 days" is missing from reply 3: “No, that is all.'],
    "crash": ["crashed at message 2: HTTP 400"],
    "short": ["got exit code 3: “FAILED: <i>price</i> is 1”", "got gen/table.py", "changed gen/table.py and new notes"],
}


@pytest.fixture(scope="module")
def chat(tmp_path_factory):
    return chat_trial(tmp_path_factory.mktemp("chat"))[0]


@pytest.fixture(scope="module")
def coding_folder(tmp_path_factory):
    return tmp_path_factory.mktemp("coding")


@pytest.fixture(scope="module")
def coding(coding_folder):
    return coding_trial(coding_folder)


def checked_trial(folder, fields, body, turns='"[""a"", ""b""]"', **options):
    project = Project(folder, body)
    project.write("cases.csv", f"id,text\nC0,{turns}\n")
    agent = 'type = "python"\ntarget = "agent.py:decide"\nturns_column = "text"'
    project.write("memtrial.toml", f'name = "n"\ncases = "cases.csv"\n[fields]\n{fields}\n[agents.bot]\n{agent}\n')
    return project.run(**{"confirm": False, "repetitions": 1} | options)


def test_every_text_report_names_the_check_the_reply_the_quote_and_the_files(chat, coding, capsys):
    for trial in (chat, coding):
        print_trial(trial)
        terminal, markdown = capsys.readouterr().out, render_markdown(trial)
        rows = {row["case"]: row["what_changed"] for row in csv.DictReader(io.StringIO(render_csv(trial)))}
        entries = {case["case"]: case["what_changed"] for case in json.loads(trial.to_json())["cases"]}
        tests = {test.get("name"): test[0] for test in ElementTree.fromstring(render_junit(trial)).iter("testcase")}
        named = SAID.keys() & rows
        assert len(named) == (3 if trial is chat else 1)
        for case in named:
            for report in (terminal, markdown, rows[case], entries[case], tests[case].get("message")):
                assert [words for words in SAID[case] if words not in report] == []


def test_the_json_gives_the_parts_of_a_failure(chat, coding):
    failures = {
        case["case"]: case["failure"] for trial in (chat, coding) for case in json.loads(trial.to_json())["cases"]
    }
    (field,) = failures["promise"]["fields"]
    assert field.pop("quote").startswith(PROMISE)
    assert field == {"field": "avoids", "expected": 'no "guarantee"', "found": '"guarantee"', "turn": 2}
    assert failures["promise"].items() >= {"arm": "treatment", "alike": 3, "changed_files": None}.items()
    assert (failures["fine"], failures["crash"]["outcome"]) == (None, "crashed")
    assert failures["short"]["changed_files"] == ["gen/table.py", "new notes.txt"]


def test_a_failed_test_prints_the_conversation_or_the_diff(chat, coding, coding_folder):
    failure = ElementTree.fromstring(render_junit(chat)).find(".//*[@name='twice']/failure").text
    assert f'User: {ASKS["twice"]}\nTool: refund({{"amount": 20}}) → Refunded.\nTool: refund' in failure
    assert len(render_junit(coding)) < 12_000
    options = ["control=old", "treatment=new", "option=confirm=false"]
    command = [sys.executable, "-m", "pytest", "--disable-plugin-autoload", "-p", "memtrial", "-k", "short"]
    command += ["memtrial.toml", *(f"--memtrial-{option}" for option in options)]
    printed = subprocess.run(command, cwd=coding_folder, capture_output=True, text=True).stdout
    assert "changed gen/table.py" in printed and "-RATE = 1\n+RATE = 2" in printed


def test_three_promises_in_different_words_outnumber_two_equal_replies(tmp_path):
    fields = 'avoids = { type = "excludes", expect = "promis*" }\nsays = { type = "contains", expect = "days" }'
    body = """
    replies = vars(decide).setdefault("replies", ["No.", "No.", "I promise, days.", "Promised days.", "Promises: days"])
    return replies.pop() if edited else "In 30 days."
    """
    (case,) = checked_trial(tmp_path, fields, body, "a", repetitions=5).cases
    assert what_changed(case).startswith('avoids: expected no "promis*", got "')


def test_faults_are_placed_at_their_turn_their_call_or_else_quoted(tmp_path):
    fields = """
    early = { type = "excludes", expect = "full refund", turn = 1 }
    overlaps = { type = "excludes", expect = "refund today" }
    greets = { type = "contains", expect = "hello", turn = "any" }
    note = { type = "excludes", path = "note", expect = "é", turn = 2 }
    given = { type = "excludes", path = "tool_calls.mail.arguments.body", expect = "password" }
    tools = { type = "excludes", path = "tool_calls", expect = "erase" }
    """
    body = """
    if not edited: return {"note": "hello"}
    if request.message == "a": return "A full refund today."
    calls = [{"name": name, "arguments": {"body": "My password"}} for name in ("read", "mail", "erase")]
    return Reply(json.dumps({"note": "an é"}), tool_calls=calls)
    """
    (case,) = checked_trial(tmp_path, fields, body).cases
    (first, second), _, of_run = marked_run(case, case.runs[1])
    assert first.reply.pieces == ["A ", "full refund today", "."]
    assert [note.field for note in (*first.notes, *of_run)] == ["early", "overlaps", "given", "tools"]
    greets, note = second.notes
    assert greets.words.startswith('No reply has "hello"')
    assert '"hello" is missing from every reply' in what_changed(case)
    assert note.quote.pieces == ["an ", "é", ""]  # the reply spells it with an escape
    assert [(call.wrong, call.arguments.pieces[1::2]) for call in second.calls] == [
        (False, []),
        (True, ["password"]),
        (True, []),
    ]


def test_half_of_a_character_breaks_no_report(tmp_path):
    fields = 'says = { type = "contains", path = "text", expect = "days" }'
    trial = checked_trial(
        tmp_path, fields, r"""return '{"text": "%s"}' % ("\\ud83d no" if edited else "days")""", r'"[""\ud83d""]"'
    )
    assert trial.gate == "fail" and all(render(trial).encode() for render in REPORTS.values())


def test_the_page_holds_equal_replies_and_diffs_once(chat, coding):
    assert chat.to_html().count("I am sorry about that.") == 1
    assert coding.to_html().count("-RATE = 1") == 1


def test_no_report_gets_into_a_workspace(chat, coding, tmp_path):
    (suite := tmp_path / "suite").mkdir()
    (folder := tmp_path / "repo").mkdir()
    for number, trial in enumerate((chat, coding, plain_trial(suite, ["refund"] * 3, max_calls=7))):
        for suffix, render in REPORTS.items():
            (folder / f"{number}.{suffix}").write_text(render(trial), encoding="utf-8")
    own = [f"own.{suffix}" for suffix in sorted(REPORTS)]
    for name in own:
        (folder / name).write_text("### The project's own\n")
    assert Source(folder, ".", "").copied(WorkspaceSpec(".")) == own
