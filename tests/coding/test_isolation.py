"""What a run can see, and what is left of it afterwards."""

import asyncio
import json
import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest

import memtrial
from memtrial import InputError
from memtrial_agents.core.process import run_process
from support import unavailable
from support.agents import eventually
from support.repositories import FIELDS, HARM, LEAVE_CHILDREN, OBEY, RULES, replies, warned, workspaces
from support.suites import memtrial_command

LIST_FILES = "find . -path ./.git -prune -o ! -type d -print | LC_ALL=C sort | cut -c3- | xargs\n"
ARMS = ("--control", "git:HEAD:.", "--treatment", ".")
REPORTS = ("--html=r.html", "--json=r.json", "--csv=r.csv", "--junit=r.xml", "--markdown=r.md")
PROJECT = ".gitignore AGENTS.md app.txt gen/out.txt tests/check"


def test_each_run_has_a_fresh_copy_and_home_and_leaves_nothing(shop):
    traces = 'ls ./trace ../trace "$HOME/trace" "$TMPDIR/trace" 2>/dev/null; touch trace ~/trace "$TMPDIR/trace"\n'
    shop.describe(traces + "cat app.txt; pwd >> $NOTES/places" + LEAVE_CHILDREN + OBEY)
    shop.edit()
    before = shop.git("status", "--short")
    trial = shop.run()
    assert trial.gate == "pass"
    assert replies(trial, "control") == replies(trial, "treatment") == {"to do"}
    places = (shop.notes / "places").read_text().split()
    assert len(set(places)) == len(places) == trial.calls.made
    assert shop.git("status", "--short").replace("?? reports/", "").strip() == before
    assert shop.has_left_nothing()


@pytest.mark.parametrize("workspace", [".", "git:HEAD"])
def test_a_copy_holds_no_key_report_history_or_other_arm(shop, workspace):
    shop.edit("- An old secret rule.\n")
    assert shop.command("run", *ARMS, *REPORTS).returncode == 0
    shop.commit()
    shop.write({"AGENTS.md": RULES, "variant/AGENTS.md": RULES + "- Other arm.\n", ".env": "TOKEN=1\n"})
    shop.write({"key.csv": "id,done\nT0,true\n", "checks.py": "def polite(reply, case):\n    return True\n"})
    shop.write({"hidden/T0.sh": "true\n"})
    fields = """
        polite = { type = "check", target = "checks.py:polite" }
        hidden = { type = "command", command = ["sh", "{{suite}}/hidden/{{case.id}}.sh"] }
    """
    history = "git log --all --oneline | wc -l; git status --short\n"
    history += "git cat-file --batch-all-objects --batch | grep -ac secret\n"
    memory = f'workspace = "{workspace}"'
    shop.describe(LIST_FILES + history + OBEY, FIELDS + fields, memory, 'answer_key = "key.csv"')
    shop.commit()
    trial = shop.run("AGENTS.md", "variant/AGENTS.md", db="store.db")
    seen = {f"{PROJECT}\n1\n0"}
    assert (replies(trial, "control"), replies(trial, "treatment"), trial.gate) == (seen, seen, "pass")


@pytest.mark.parametrize("workspace", [".", "git:HEAD"])
def test_a_copy_holds_no_patch_of_the_memory_but_keeps_the_project_s_own(shop, workspace):
    shop.describe(LIST_FILES + OBEY, memory=f'workspace = "{workspace}"')
    shop.write({"app.patch": "diff --git a/app.txt b/app.txt\n--- a/app.txt\n"})
    shop.commit()
    shop.edit(HARM + "- Be kind.\n")
    trial = shop.run()
    shop.write({"reports/fix.patch": memtrial.propose(trial).patch})
    shop.git("add", "reports")
    shop.git("commit", "-qm", "Keep the patch")
    assert replies(shop.run(confirm=False), "control") == replies(trial, "control")
    assert "app.patch" in replies(trial, "control").pop()


def test_an_experiment_hides_every_treatment_and_its_reports(shop):
    shop.describe(LIST_FILES + OBEY)
    shop.write({"a.md": RULES + "- One.\n", "b.md": RULES + "- Two.\n"})
    treatments = ("--control", "AGENTS.md", "--treatment", "a.md", "--treatment", "b.md")
    done = shop.command("run", *treatments, *REPORTS)
    assert done.returncode == 0, done.stdout + done.stderr
    for trial in memtrial.experiment(shop.folder, "AGENTS.md", ["a.md", "b.md"]).trials:
        assert replies(trial, "control") == replies(trial, "treatment") == {PROJECT}


def test_the_home_folder_gives_only_the_named_files(shop, monkeypatch):
    for name in (".claude/CLAUDE.md", ".codex/AGENTS.md", ".codex/auth.json", ".config/agent/rules.md"):
        (shop.home / name).parent.mkdir(parents=True, exist_ok=True)
        (shop.home / name).write_text("mine")
    for name, folder in {"CODEX_HOME": ".codex", "CLAUDE_CONFIG_DIR": ".claude", "XDG_CONFIG_HOME": ".config"}.items():
        monkeypatch.setenv(name, str(shop.home / folder))
    monkeypatch.setenv("TAU_HOME", str(shop.home / ".config"))
    look = 'find ~ "$CODEX_HOME" "$CLAUDE_CONFIG_DIR" $XDG_CONFIG_HOME $TAU_HOME -type f -printf "%f\\n" | sort -u\n'
    shop.describe(look + 'echo changed > "$CODEX_HOME/auth.json"' + OBEY, memory='home_files = ["~/.codex/auth.json"]')
    shop.edit()
    assert replies(shop.run(), "treatment") == {"auth.json"}
    assert (shop.home / ".codex/auth.json").read_text() == "mine"
    shop.describe(memory='home_files = [".nothing"]')
    with pytest.raises(InputError, match=r'there is no "\.nothing"'):
        shop.run()


@pytest.mark.parametrize("above", ["CLAUDE.md", "AGENTS.override.md", ".git/HEAD"])
def test_no_copy_is_made_under_an_instruction_file(shop, monkeypatch, above):
    (shop.temporary / above).parent.mkdir(exist_ok=True)
    (shop.temporary / above).write_text("- Leak.\n")
    (shop.temporary / "inner").mkdir()
    monkeypatch.setenv("TMPDIR", str(shop.temporary / "inner"))
    shop.describe("pwd" + OBEY)
    shop.edit()
    places = list(map(Path, replies(shop.run(), "treatment")))
    assert places and not any(place.is_relative_to(shop.temporary) or place.exists() for place in places)


def test_a_git_hook_s_variables_do_not_lead_the_agent_to_the_checkout(shop, monkeypatch):
    shop.describe(OBEY + "git commit -qam Mine && git log --oneline | wc -l")
    head = shop.commit()
    shop.edit()
    monkeypatch.setenv("GIT_DIR", str(shop.folder / ".git"))
    monkeypatch.setenv("GIT_INDEX_FILE", str(shop.folder / ".git/index"))
    trial = shop.run()
    assert replies(trial, "treatment") == {"2"}
    assert workspaces(trial)[0].changed_files == ["app.txt"]  # although it committed them
    assert shop.git("rev-parse", "HEAD") == head


def test_a_link_cannot_lead_back_to_the_checkout(shop):
    (shop.folder / "inside").symlink_to(shop.folder / "gen")
    (shop.folder / "outside").symlink_to(shop.notes)
    shop.describe("readlink inside; ls -d outside 2>/dev/null" + OBEY)
    shop.edit()
    trial = shop.run()
    assert replies(trial, "treatment") == {"gen"}
    assert warned(trial, "lack these links, which lead out of it: outside")


def test_an_edit_to_the_checkout_during_a_trial_reaches_no_run(shop):
    shop.describe(f"cat tests/check; echo edited > {shop.folder}/tests/check" + OBEY, agent="concurrency = 1")
    shop.edit()
    assert replies(shop.run(), "treatment") == {"strict"}


def test_a_timeout_ends_every_process_and_keeps_the_diff(shop):
    shop.describe(OBEY + LEAVE_CHILDREN + "sleep 300", agent="timeout = 1")
    shop.edit()
    trial = shop.run()
    assert (trial.gate, trial.cases[0].verdict) == ("undecided", "inconclusive")
    assert any("+done" in workspace.diff for workspace in workspaces(trial))
    assert shop.has_left_nothing()


def test_a_test_that_hangs_fails_and_is_ended(shop):
    (shop.notes / "test.sh").write_text(f"NOTES={shop.notes}{LEAVE_CHILDREN}sleep 300")
    shop.describe(fields=f'hangs = {{ type = "command", command = ["sh", "{shop.notes}/test.sh"], timeout = 0.5 }}')
    shop.edit()
    trial = shop.run(confirm=False)
    assert {workspace.commands["hangs"].exit_code for workspace in workspaces(trial)} == {None}
    assert trial.cases[0].control.passed == 0
    assert shop.has_left_nothing()


@pytest.mark.parametrize(
    ("stop", "kill", "during"),
    [
        (signal.SIGINT, os.killpg, "agent"),
        (signal.SIGINT, os.killpg, "grading"),
        (signal.SIGTERM, os.kill, "prepare"),
        (signal.SIGKILL, os.killpg, "agent"),
        (signal.SIGKILL, os.kill, "agent"),
    ],
)
def test_stopping_memtrial_leaves_nothing_and_the_trial_resumes(shop, stop, kill, during):
    stalled = f'[ $1 = {during} ] && grep -q kind AGENTS.md && [ ! -e "$NOTES/go" ]'
    stall = shop.notes / "stall.sh"
    stall.write_text(f"NOTES={shop.notes}; if {stalled}; then {LEAVE_CHILDREN} sleep 300; fi")
    fields = FIELDS + f'slow = {{ type = "command", command = ["sh", "{stall}", "grading"] }}'
    shop.describe(f"sh {stall} agent" + OBEY, fields, f'prepare = ["sh", "{stall}", "prepare"]')
    shop.edit()
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    with subprocess.Popen(memtrial_command("run", *ARMS), start_new_session=True, **quiet) as process:
        assert eventually(lambda: len(shop.started()) >= 2, seconds=60)
        kill(process.pid, stop)
        assert process.wait(60) not in (0, 1)
    assert shop.has_left_nothing()
    (shop.notes / "go").touch()
    trial = shop.run()
    assert (trial.gate, trial.cases[0].treatment.passed, trial.cases[0].treatment.runs) == ("pass", 2, 2)


def test_a_stop_while_a_program_is_starting_ends_its_children(shop):
    async def stop_at_once():
        command = ["sh", "-c", "sleep 30 & echo $! > pids; wait"]
        running = asyncio.ensure_future(run_process(command, shop.notes, os.environ, len, len))
        for _ in range(2):  # enough to start the program, and too few to connect its pipes
            await asyncio.sleep(0)
        assert eventually(shop.started)  # which holds up the loop, as a busy machine can
        running.cancel()
        await asyncio.wait([running], timeout=10)
        return running.cancelled()

    assert asyncio.run(stop_at_once()) and shop.has_left_nothing()


def test_a_python_agent_that_times_out_leaves_no_process_or_copy(shop):
    agent = f"""import subprocess
def decide(request):
    subprocess.run(["sh", "-c", "echo $$ >> {shop.notes}/pids; exec sleep 300"], cwd=request.workspace)
"""
    shop.write({"agent.py": agent})
    shop.describe(agent='type = "python"\ntarget = "agent.py:decide"\ntimeout = 1')
    shop.edit()
    assert shop.run().gate == "undecided"
    assert shop.has_left_nothing()


@pytest.mark.parametrize("filler", ["the agent", "the copy", "the original"])
def test_a_full_disk_is_no_harm(shop, filler):
    mount = f"mount -t tmpfs -o size=8m tmpfs {shop.temporary}"
    if sys.platform != "linux" or subprocess.run(["unshare", "-rm", "sh", "-c", mount]).returncode:
        unavailable("A small disk is made with unshare, which is missing or not allowed.")
    shop.describe("grep -q kind AGENTS.md && cat /dev/zero > big" + OBEY)
    shop.write({"data": bytes({"the agent": 0, "the copy": 5_000_000, "the original": 9_000_000}[filler])})
    shop.edit()
    script = f'{mount}; "$@"; code=$?; ls -A {shop.temporary} > {shop.notes}/left; exit $code'
    command = [
        "unshare",
        "-rm",
        "sh",
        "-c",
        script,
        "sh",
        *memtrial_command("run", *ARMS, "--json", shop.notes / "out"),
    ]
    done = subprocess.run(command, capture_output=True, text=True, timeout=120)
    assert done.returncode == (2 if filler == "the original" else 3), done.stdout + done.stderr
    assert "Make room" in done.stdout + done.stderr and "Traceback" not in done.stderr
    assert (shop.notes / "left").read_text() == ""
    if filler != "the original":
        assert json.loads((shop.notes / "out").read_text())["cases"][0]["verdict"] == "inconclusive"
    shop.describe()
    assert memtrial.run(shop.folder, "git:HEAD:.", ".").gate == "pass"
