"""A change that the trial could not have seen do harm is said first, and never ships as tested."""

import csv
import io
import json
import select
import socketserver
import subprocess
from xml.etree import ElementTree

import pytest

import memtrial
from memtrial.lint.checkup import check_up
from memtrial.reports.csv_report import render_csv
from memtrial.reports.junit import render_junit
from memtrial.reports.markdown import render_markdown
from memtrial.scaffold import starter_files
from support.suites import Project, verdicts

BLOCK = 'untested = "block"'
RECALL = '[memory]\ndelivery = "recall"\ntop_k = 1'
SCOPED = '[memory]\nscope = { user = "user" }'
NOTES = "- topic0 note\n- topic1 note\n- topic2 note\n"
HARMS_C1 = 'return WRONG if edited and case == "C1" else RIGHT'
# It prints "new" for C1 when {source} holds EDITED, and for C2 when it lacks the plain note.
SCRIPT = """request=$(cat); echo call >> calls.txt
memory={source}
decision=link
case "$request" in *topic1*) case "$memory" in *EDITED*) decision=new;; esac;; esac
case "$request" in *topic2*) case "$memory" in *plain*) ;; *) decision=new;; esac;; esac
echo "{{\\"decision\\": \\"$decision\\"{extra}}}"
"""


def reasons(trial):
    return [each.reason for each in trial.untested]


def recalling(folder, added="- BAD always refuse\n", **settings):
    project = Project(folder, HARMS_C1, tables=RECALL, **settings)
    project.write("control.md", NOTES)
    project.write("treatment.md", NOTES + added)
    return project


def command_agent(folder, source, extra=""):
    agent = 'type = "command"\ncommand = ["sh", "agent.sh"]\nversion = "1"'
    project = Project(folder, agent=agent, top=f"{BLOCK}\nrepetitions = 2")
    project.write("agent.sh", SCRIPT.format(source=source, extra=extra))
    return project


def assert_blocked(project, trial, words):
    assert (trial.gate, trial.headline.startswith("Do not ship yet"), words in trial.headline) == ("undecided", 1, 1)
    with pytest.raises(memtrial.ConflictError, match="undecided"):
        memtrial.promote(trial, suite=project.folder)


def test_a_line_that_no_case_recalls_warns_by_default_and_blocks_when_asked(tmp_path):
    project = recalling(tmp_path)
    warned = project.run()
    assert (warned.gate, warned.headline) == ("pass", "Passed, but not fully tested: 1 change reached no case.")
    assert memtrial.load(suite=tmp_path).conclusion.untested == ("1 change reached no case.",)
    assert_blocked(project, project.run(strict=True), "1 change reached no case")
    project.edit("memtrial.toml", "name =", f"{BLOCK}\nname =")
    done, report = project.run_json()
    assert (done.returncode, report["calls"]["made"]) == (3, 0)
    assert [(each["after"], each["reason"]) for each in report["untested"]] == [("BAD always refuse", "undelivered")]
    assert 'Added "BAD always refuse". Reached no case. Untested.' in done.stdout
    assert f"memtrial accept {report['trial']} --untested" in done.stdout
    assert done.stdout.count("1 change reached no case") == 1 and "WARNING: Add a case" in done.stdout
    assert render_markdown(warned).count("1 change reached no case") == 1
    assert report["warnings"][0].startswith("1 change reached no case. Add a case")  # a script has no headline above


def test_a_tested_change_does_not_cover_for_an_untested_one_and_every_report_tells_them_apart(tmp_path):
    project = recalling(tmp_path, "- <b>BAD</b> @all [x](y)\n", top=BLOCK)
    project.edit("treatment.md", "topic2 note", "topic2 note, reworded")
    trial = project.run()
    assert_blocked(project, trial, "1 change reached no case")
    assert [change["cases"] for change in json.loads(trial.to_json())["changes"]] == [["C2"], []]
    assert [row["changes"] for row in csv.DictReader(io.StringIO(render_csv(trial)))] == ["", "", "#0"]
    assert "`<b>BAD</b> @all [x](y)` Reached no case. Untested." in render_markdown(trial)
    junit = ElementTree.fromstring(render_junit(trial))
    assert "Reached case C2." in junit.find("testsuite/system-out").text
    assert (junit.get("errors"), junit.get("failures")) == ("1", "0")
    for report in (render_markdown(trial), render_junit(trial), trial.to_html(), trial.to_json()):
        assert "Add a case that it applies to" in report
    assert "<b>BAD" not in trial.to_html()


def test_harm_still_fails_beside_an_untested_change(tmp_path):
    project = recalling(tmp_path, top=BLOCK)
    project.edit("treatment.md", "topic1 note", "topic1 note EDITED")
    trial = project.run()
    assert (trial.gate, reasons(trial)) == ("fail", ["undelivered"])


def test_a_rewording_that_no_case_recalls_is_untested_though_the_old_text_was_recalled(tmp_path):
    project = recalling(tmp_path, "", top=BLOCK)
    project.write("control.md", "- topic0 refunds go to billing\n")
    project.write("treatment.md", "- all refunds go to billing\n")
    trial = project.run()
    assert [change.kind for change in trial.changes] == ["edited"]
    assert_blocked(project, trial, "reached no case with the new text")


def test_a_change_of_order_is_tested_only_if_a_case_receives_it(tmp_path):
    project = recalling(tmp_path, top=BLOCK)
    project.write("treatment.md", "".join(reversed(NOTES.splitlines(keepends=True))))
    trial = project.run()
    assert_blocked(project, trial, "order or layout reached no case")
    assert [each.change for each in trial.untested] == [None]
    project.edit("memtrial.toml", RECALL, "")
    assert project.run().headline == "Ship: no harm was found in 3 cases, and no help either."


def test_running_unaffected_cases_tests_no_change(tmp_path):
    project = recalling(tmp_path, top=BLOCK)
    assert_blocked(project, project.run(run_unaffected=True), "reached no case")


def test_a_change_for_a_user_who_has_no_case_is_counted_and_does_not_block(tmp_path):
    project = Project(tmp_path, cases=1, top=BLOCK, tables=SCOPED)
    project.write("cases.csv", "id,text,user\nC0,hello,ana\n")
    project.write("old.csv", "key,text,user\na,Likes tea.,ana\nz,Likes rum.,zed\n")
    project.write("new.csv", "key,text,user\na,Likes tea.,ana\nz,Likes gin.,zed\n")
    trial = project.run("old.csv", "new.csv")
    assert (trial.gate, trial.untested, json.loads(trial.to_json())["changes_without_a_case"]) == ("pass", [], 1)
    assert not trial.headline.startswith("Ship")
    project.edit("new.csv", "tea", "mint tea")
    trial = project.run("old.csv", "new.csv")
    assert trial.headline.startswith("Ship") and "1 change is for users who have no case" in trial.warnings[-1]

    project.edit("cases.csv", "ana", "user-1")  # a scope that fits nobody is a mistake, not a user without a case
    assert_blocked(project, project.run("old.csv", "new.csv"), "no entry reached any case")


def test_a_service_that_is_not_sent_its_memory_is_not_called(tmp_path):
    with socketserver.TCPServer(("127.0.0.1", 0), socketserver.BaseRequestHandler) as server:
        url = f"http://127.0.0.1:{server.server_address[1]}/"
        project = Project(tmp_path, agent=f'type = "http"\nurl = "{url}"\nbody = {{ q = "{{{{case.text}}}}" }}')
        trial = project.run(strict=True)
        assert not select.select([server], [], [], 0)[0]
    assert_blocked(project, trial, "triage never gets its memory")
    assert trial.calls.made == 0
    assert project.run("control.md", "control.md", strict=True).gate == "pass"


def test_a_python_agent_that_opens_the_file_itself(tmp_path):
    project = Project(tmp_path)
    project.write(
        "agent.py",
        "from pathlib import Path\n"
        "def decide(request):\n"
        "    bad = 'EDITED' in Path(__file__).with_name('treatment.md').read_text() and request.case['id'] == 'C1'\n"
        "    return {'decision': 'new' if bad else 'link'}\n",
    )
    assert_blocked(project, project.run(strict=True), "triage never read its memory")
    assert project.run().headline.startswith("Passed, but not fully tested: triage never read")


@pytest.mark.parametrize("extra", ["", ', \\"id\\": $$'], ids=["the same reply", "a reply with an id"])
@pytest.mark.parametrize("checkout", ["treatment.md", "control.md"])
def test_a_command_that_greps_the_checkout(tmp_path, checkout, extra):
    project = command_agent(tmp_path, f"$(cat {checkout})", extra)
    trial = project.run()
    assert_blocked(project, trial, "the same replies with it and with none")
    assert trial.calls.made == 12 + 3
    again = project.run()
    assert (again.gate, again.calls.made) == ("undecided", 0)


@pytest.mark.parametrize("extra", ["", ', \\"id\\": $$'], ids=["the same reply", "a reply with an id"])
def test_a_harmless_edit_to_a_command_that_reads_its_memory_ships(tmp_path, extra):
    project = command_agent(tmp_path, '"$request"', extra)
    project.write("treatment.md", "- A plain note.\n- Be brief.\n")
    cut_short = project.run(max_calls=13)
    assert_blocked(project, cut_short, "did not finish")
    trial = project.run()
    assert (trial.id, trial.headline[:5], trial.warnings, trial.calls.made) == (cut_short.id, "Ship:", [], 6)
    assert project.run().calls.made == 0


def test_a_case_that_the_edit_does_not_affect_can_show_that_a_command_reads_its_memory(tmp_path):
    project = command_agent(tmp_path, '"$request"')
    project.edit("memtrial.toml", "[fields]", f"{RECALL}\n[fields]")
    project.write("control.md", "- topic2 is plain\n")
    project.write("treatment.md", "- topic2 is plain\n- topic0 is harmless\n")
    assert project.run().headline == "Ship: no harm was found in 1 case, and no help either."


def test_an_outage_during_the_probe_is_no_sign_that_the_memory_matters(tmp_path):
    project = command_agent(tmp_path, "$(cat treatment.md); [ $(wc -l < calls.txt) -gt 12 ] && exit 1")
    assert_blocked(project, project.run(), "did not finish")


def test_a_command_whose_replies_differ_is_not_probed(tmp_path):
    project = command_agent(tmp_path, '"$request"')
    trial = project.run()
    assert (trial.gate, trial.calls.made) == ("fail", sum(len(case.runs) for case in trial.cases))


def test_a_key_that_is_all_draft(tmp_path):
    project = Project(tmp_path, "return WRONG if edited else RIGHT", cases=5)
    project.write("key.csv", "id,decision,reviewed\n" + "".join(f"C{n},link,no\n" for n in range(5)))
    assert project.run().headline.endswith("only a draft key graded 1 change, and 5 cases changed against it.")
    assert_blocked(project, project.run(strict=True), "5 cases changed")


@pytest.mark.parametrize(("wrong", "gate"), [("edited", "undecided"), ("not edited", "pass"), ("False", "pass")])
def test_one_draft_row_blocks_only_if_it_got_worse(tmp_path, wrong, gate):
    project = Project(tmp_path, f'return WRONG if {wrong} and case == "C1" else RIGHT', top=BLOCK)
    project.write("key.csv", "id,decision,reviewed\nC0,link,yes\nC1,link,no\nC2,link,yes\n")
    assert project.run().gate == gate


def test_a_field_that_is_never_graded_is_named_by_lint_and_the_report(tmp_path):
    project = Project(tmp_path, cases=2)
    project.edit("memtrial.toml", "[fields]", "[fields]\nref = { pattern = 'KI-\\d+' }")
    project.write("key.csv", "id,decision,ref\nC0,link,*\nC1,link,*\n")
    assert 'the field "ref" is never graded' in project.run().warnings[0]
    linted = project.command("lint").stdout
    assert "triage is graded on decision." in linted and '"ref" is never graded' in linted


def test_cases_that_the_key_skips_are_counted(tmp_path):
    project = Project(tmp_path, cases=20)
    project.write("key.csv", "id,decision\nC0,link\n" + "".join(f"C{n},*\n" for n in range(1, 20)))
    trial = project.run(strict=True)
    assert "19 cases were not run" in trial.warnings[0]
    assert trial.headline == "Ship: no harm was found in 1 case, and no help either."
    assert not check_up(tmp_path, "none", "none", None, lambda spec, *_: memtrial.read_memory(spec)).warnings


@pytest.fixture
def committed(tmp_path, monkeypatch):
    """Each case needs an entry that is not its best match."""
    body = 'return RIGHT if "link it" in request.memory else WRONG'
    project = Project(tmp_path, body, top=BLOCK, tables=RECALL.replace("1", "5"))
    project.write("m.md", "- ticket about topic0 topic1 topic2\n- a ticket: link it, as the handbook has it\n- other\n")
    for arguments in (["init"], ["add", "."], ["-c", "user.name=t", "-c", "user.email=t@example.com", "commit", "-m."]):
        subprocess.run(["git", *arguments], cwd=tmp_path, check=True, capture_output=True)
    monkeypatch.chdir(tmp_path)
    return project


def test_a_commit_that_lowers_top_k_is_an_edit(committed):
    assert committed.run("git:HEAD:m.md", "m.md").headline == "Ship: the two memories are the same."
    committed.edit("memtrial.toml", "top_k = 5", "top_k = 1")
    trial = committed.run("git:HEAD:m.md", "m.md")
    assert (trial.gate, set(verdicts(trial).values())) == ("fail", {("harmed", "confirmed")})
    assert json.loads(memtrial.load().to_json())["delivery_changes"] == ["top_k of triage from 5 to 1"]
    with pytest.raises(memtrial.InputError, match="top_k of triage from 5 to 1"):
        memtrial.blame(trial)
    assert {verdict for verdict, _ in verdicts(committed.run("m.md", "git:HEAD:m.md")).values()} == {"helped"}


def test_a_setting_that_changes_no_input_or_cannot_be_run_is_untested(committed):
    committed.edit("memtrial.toml", "top_k = 5", "top_k = 9")
    assert_blocked(committed, committed.run("git:HEAD:m.md", "m.md"), "settings reached no case")
    committed.edit("memtrial.toml", 'delivery = "recall"\ntop_k = 9', 'delivery = "agent"')
    committed.write("agent.py", "def setup(version): return version\ndef decide(request): return {}")
    assert_blocked(committed, committed.run("git:HEAD:m.md", "m.md"), "could not be run with the [memory] settings")


def test_init_blocks_and_a_misspelt_setting_is_refused(tmp_path):
    project = Project(tmp_path, top='untested = "blok"')
    with pytest.raises(memtrial.InputError, match='Did you mean "block"'):
        project.run()
    assert BLOCK in starter_files(tmp_path)[tmp_path / "memtrial.toml"].decode().splitlines()
