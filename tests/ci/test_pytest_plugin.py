"""The plug-in, in pytest runs of their own."""

import subprocess
import sys
from xml.etree import ElementTree

import pytest

from support import conversations
from support.suites import Project

ARMS = ("--memtrial-control=control.md", "--memtrial-treatment=treatment.md")
OTHER_PLUGINS_OFF = ("--disable-plugin-autoload", "-p", "memtrial", "-p", "xdist")  # by their entry points
HARMS_C1 = "return WRONG if edited and case == 'C1' else RIGHT"


def run_pytest(folder, *arguments):
    command = [sys.executable, "-m", "pytest", *OTHER_PLUGINS_OFF, "--junitxml=out.xml", *arguments]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    tests = ElementTree.parse(folder / "out.xml").iter("testcase") if (folder / "out.xml").exists() else ()
    kinds = ("failure", "error", "skipped")
    return done, {test.get("name"): next((each.tag for each in test if each.tag in kinds), "passed") for test in tests}


@pytest.mark.parametrize("workers", ["0", "2"])
def test_each_case_is_a_test_and_all_share_one_trial(tmp_path, workers):
    project = Project(tmp_path, HARMS_C1)
    done, tests = run_pytest(tmp_path, *ARMS, "-n", workers)
    assert tests == {"triage[C0]": "passed", "triage[C1]": "failure", "triage[C2]": "passed", "gate": "failure"}
    assert done.returncode == 1 and "decision: expected link, got new" in done.stdout
    assert sum(call["case"] == "C0" for call in project.take_calls()) == 10


def test_a_conversation_with_no_key_is_a_test_that_shows_the_place(tmp_path):
    conversations.suite(tmp_path, conversations.PYTHON, bot_py=conversations.BOT)
    done, tests = run_pytest(tmp_path, "--memtrial-control=old.md", "--memtrial-treatment=new.md")
    assert tests == {"bot[A]": "failure", "bot[B]": "passed", "gate": "failure"}
    assert '"Guaranteed" in reply 2' in done.stdout


def test_only_the_chosen_tests_cost_calls_and_settings_start_from_their_file(tmp_path):
    project = Project(tmp_path, HARMS_C1)
    settings = "memtrial_control = control.md\nmemtrial_treatment = treatment.md\nmemtrial_options = repetitions=2"
    project.write("pytest.ini", f"[pytest]\n{settings}\n")
    (tmp_path / "inner").mkdir()
    assert run_pytest(tmp_path / "inner", "../memtrial.toml", "-k", "C2")[1] == {"triage[C2]": "passed"}
    assert [call["case"] for call in project.take_calls()] == ["C2"] * 4


def test_the_encoding_option_also_names_the_tests(tmp_path):
    Project(tmp_path, "return WRONG if edited else RIGHT", cases=1)
    for table in tmp_path.rglob("*.csv"):
        table.write_bytes(table.read_text().replace("C0", "Č0").encode("cp1250"))
    _, tests = run_pytest(tmp_path, *ARMS, "--memtrial-option=encoding=cp1250")
    assert tests == {"triage[Č0]": "failure", "gate": "failure"}


def test_an_undecided_trial_is_an_error_and_no_failure(tmp_path):
    Project(tmp_path, cases=1)
    assert run_pytest(tmp_path, *ARMS, "--memtrial-option=max_calls=1")[1] == {"triage[C0]": "error", "gate": "error"}


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["memtrial.toml"], "Give --memtrial-control=MEMORY"),
        ([*ARMS, "--memtrial-option=quik"], 'Did you mean "quick"?'),
        ([*ARMS, "test_own.py"], "No memtrial suite was collected"),
        ([ARMS[0], "--memtrial-treatment=typo.md"], 'no file, folder, ref or version "typo.md"'),
    ],
)
def test_a_mistake_is_explained_and_never_passes(tmp_path, arguments, words):
    Project(tmp_path, cases=1).write("test_own.py", "def test_own(): pass")
    done, _ = run_pytest(tmp_path, *arguments)
    assert done.returncode and words in done.stdout + done.stderr and "Traceback" not in done.stdout


def test_other_runs_do_not_notice_it(tmp_path):
    loaded = "{name for name in sys.modules if name.startswith(('memtrial', 'pydantic', 'numpy'))}"
    own = f"import sys\ndef test_own(): assert {loaded} == {{'memtrial', 'memtrial.pytest_plugin'}}"
    Project(tmp_path).write("test_own.py", own)
    assert run_pytest(tmp_path)[1] == {"test_own": "passed"}
