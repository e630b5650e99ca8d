"""Builds: side by side, apart from each other, from the right code, and cleaned up."""

import os
import signal
import subprocess
import sys

import pytest

import memtrial
from memtrial.arms import systems
from memtrial.runner import builds, progress
from memtrial.sources.system import system_of
from memtrial_agents.systems.process import SystemProcess
from memtrial_agents.systems.retrieval import read_retrieval
from support.agents import eventually, is_running, write
from support.suites import memtrial_command, verdicts
from support.systems import HARM_TO_A, STORE, SystemProject, conversation

# It starts a program, as a system with a local database server would, and then hangs.
HANGS = """on_add = '''
import subprocess
Path("child").write_text(str(subprocess.Popen(["sleep", "60"]).pid))
time.sleep(60)
'''"""


@pytest.fixture
def project(tmp_path):
    return SystemProject(tmp_path)


def commit(folder):
    for words in (["init", "-q"], ["add", "."], ["commit", "-qm", "Start"]):
        subprocess.run(["git", "-c", "user.name=t", "-c", "user.email=t@localhost", *words], cwd=folder, check=True)


def test_users_are_built_side_by_side_and_progress_counts_conversations(project, monkeypatch, capfd):
    write(project.folder, {"store.py": f"import threading\nBOTH = threading.Barrier(2)\n{STORE}"})
    project.system("new", "keep = 'first'\non_add = 'self.facts or BOTH.wait(20)'")
    monkeypatch.setattr(progress, "_LOG_SECONDS", 0)
    assert verdicts(project.run(progress=True)) == HARM_TO_A
    assert "Building memories: 6 of 6 conversations" in capfd.readouterr().err


def test_a_system_that_shares_data_between_users_is_stopped_before_an_agent_sees_it(project):
    write(project.folder, {"store.py": "SHARED = {}\n" + STORE.replace("options, {}", "options, SHARED")})
    trial = project.run(concurrency=1)
    assert trial.gate == "undecided"
    assert "from message ana-3-0, which this build was never given" in trial.conclusion.stopped
    assert not trial.cases[1].runs


def test_a_build_that_is_given_up_is_closed(project):
    closes = STORE.replace("def close(self):\n        pass", "def close(self):\n        Path('closed').touch()")
    write(project.folder, {"store.py": closes})
    project.system("old", "on_add = '1 / 0'")
    project.system("new", "on_add = '2 / 0'")
    assert project.run().gate == "undecided" and (project.folder / "closed").exists()


@pytest.mark.parametrize("ending", ["timeout", "ctrl-c"])
def test_a_hung_build_leaves_no_process_or_folder(tmp_path, tmp_path_factory, ending):
    project = SystemProject(tmp_path, cases="id,customer,question,city\nB,bo,Where?,Oslo\n")
    project.system("new", HANGS, top="deterministic = true\ntimeout = " + ("5" if ending == "timeout" else "60"))
    temporary, child = tmp_path_factory.mktemp("temporary"), tmp_path / "child"
    command = memtrial_command("run", "--control", "none", "--treatment", "new.system.toml")
    with subprocess.Popen(command, cwd=tmp_path, env={**os.environ, "TMPDIR": str(temporary)}) as process:
        assert eventually(lambda: child.exists() and child.read_text(), seconds=60)
        assert list(temporary.glob("memtrial-system-*"))
        if ending == "ctrl-c":
            process.send_signal(signal.SIGINT)
        assert process.wait(30) == 3
    pids = [child.read_text(), *(pid for _, _, pid in project.take_adds())]
    assert eventually(lambda: not any(map(is_running, pids)), seconds=2)
    assert not list(temporary.glob("memtrial-*"))


def test_a_revision_brings_its_options_prompts_and_the_code_that_the_project_installs(project, monkeypatch):
    """Each of the five differs from the revision, and the writer keeps the last value only if none does."""
    imports = """
        import importlib, sys
        from pathlib import Path
        sys.path.append(str(Path(__file__).parent / "lib"))
        from helper import ADDED
        from shop.rules import INSTALLED
        LOADED = importlib.import_module("loaded").LOADED
    """.replace("        ", "")
    parts = '[ADDED, INSTALLED, LOADED, self.options["prompt"], self.options["word"]]'
    write(
        project.folder,
        {"store.py": imports + STORE.replace('self.options.get("keep") != "first"', f'{parts} == ["old"] * 5')},
    )

    def write_all(word):
        files = {"lib/helper.py": "ADDED", "src/shop/rules.py": "INSTALLED", "loaded.py": "LOADED"}
        write(project.folder, {name: f"{constant} = '{word}'" for name, constant in files.items()})
        write(project.folder, {"src/shop/__init__.py": "", "prompt.txt": word})
        project.system("old", f'prompt = {{ file = "prompt.txt" }}\nword = "{word}"')

    write_all("old")
    commit(project.folder)
    write_all("new")
    monkeypatch.chdir(project.folder)
    monkeypatch.syspath_prepend(project.folder / "src")
    assert verdicts(memtrial.run(".", "git:HEAD:old.system.toml", "old.system.toml")) == HARM_TO_A
    assert "shop" not in sys.modules


def test_a_file_that_the_code_opens_for_itself_is_said_to_be_unseen(project, monkeypatch):
    reads = STORE + "PROMPT = Path(__file__).parent / 'prompts' / 'extract.txt'\nOTHER = 'none.txt'\n"
    write(project.folder, {"store.py": reads, "prompts/extract.txt": "Be brief."})
    commit(project.folder)
    monkeypatch.chdir(project.folder)
    for spec in ("old.system.toml", "git:HEAD:old.system.toml"):
        (warning,) = memtrial.read_memory(spec).warnings
        assert warning.startswith("store.py names extract.txt, which is no part of the system's version")


def test_an_upgraded_library_or_a_changed_variable_needs_new_builds(project, monkeypatch):
    write(project.folder, {"store.py": f"import yaml\n{STORE}"})
    project.system("new", 'model = "env:WRITER_MODEL"')
    assert "WRITER_MODEL is not set" in memtrial.estimate(*project.arms).warnings[-1]
    monkeypatch.setenv("WRITER_MODEL", "small")
    assert "is not set" not in str(memtrial.estimate(*project.arms).warnings)

    def due():
        return [arm.builds for arm in memtrial.estimate(*project.arms, repetitions=6).builds]

    project.run()
    assert due() == [0, 0]
    monkeypatch.setenv("WRITER_MODEL", "large")
    assert due() == [0, 2]
    assert system_of(memtrial.read_memory(project.arms[1]).version).code.libraries == ["yaml"]
    assert systems._versions_of("yaml") == [systems.metadata.version("PyYAML")]
    monkeypatch.setattr(systems, "_versions_of", lambda module: ["99"])
    assert due() == [2, 2]


def test_blame_ends_the_processes_of_versions_that_it_has_done_with(project, monkeypatch):
    project.system("new", 'keep = "first"\n' + "".join(f"{name} = 1\n" for name in "abcdefgxyz"))
    trial, start, started, most = project.run(), SystemProcess._start, [], []

    async def counted(self):
        started.append(await start(self))
        most.append(sum(process.returncode is None for process in started))
        return started[-1]

    monkeypatch.setattr(SystemProcess, "_start", counted)
    monkeypatch.setattr(builds, "_MOST_IDLE", 1)
    (cause,) = memtrial.blame(trial, suite=project.folder, concurrency=1).causes
    assert [change.text for change in cause.changes] == ['options.keep = "first"']
    assert max(most) <= 3 < len(started)


def test_blame_names_new_code_with_the_option_that_it_cannot_run_without(project):
    write(project.folder, {"next.py": STORE.replace('self.options.get("keep")', 'self.options["prefer"]')})
    text = 'type = "python"\ntarget = "next.py:Store"\ndeterministic = true\noptions = { prefer = "first", note = 1 }'
    write(project.folder, {"new.system.toml": text})
    (cause,) = memtrial.blame(trial := project.run(), suite=project.folder).causes
    assert sorted(change.text.split()[0] for change in cause.changes) == ["code", "options.prefer"]
    proposal = memtrial.propose(trial.id, suite=project.folder)
    assert (proposal.scores[0].harms_left, proposal.trial.gate) == (1, "pass")


def test_a_hit_in_a_message_s_very_words_comes_from_those_that_its_case_has_seen(tmp_path):
    history = [conversation("ana", day, "city is Porto") for day in (3, 20)]
    cases = "id,customer,asked,question,city\nA,ana,2026-01-10,Where?,Porto\nB,ana,2026-01-30,Where?,Porto\n"
    project = SystemProject(tmp_path, history, cases, top='date_column = "asked"')
    write(tmp_path, {"store.py": STORE + "Store.search = lambda self, *_: ['city is Porto', 'Made up']\n"})
    found = [read_retrieval(case.runs[0].attempt.retrieval).hits for case in project.run().cases]
    assert [[hit.sources for hit in hits] for hits in found] == [[("ana-3-0",), ()], [("ana-3-0", "ana-20-0"), ()]]
