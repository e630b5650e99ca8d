"""What a run can see, and what is left of it afterwards."""

import json
import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest

import memtrial
from memtrial import InputError
from support import unavailable
from support.agents import eventually, is_running
from support.repositories import FIELDS, OBEY, RULES, replies, warned, workspaces
from support.suites import memtrial_command

LIST_FILES = "find . -path ./.git -prune -o ! -type d -print | LC_ALL=C sort | cut -c3- | xargs\n"
ARMS = ("--control", "git:HEAD:.", "--treatment", ".")
# One child stays in the process group, and one leaves both the group and the folder.
LEAVE_CHILDREN = """
    sleep 300 >/dev/null 2>&1 & echo $! >> "$NOTES/pids"
    (cd / && exec setsid sleep 300) >/dev/null 2>&1 & echo $! >> "$NOTES/pids"
"""


def started(shop):
    return (shop.notes / "pids").read_text().split() if (shop.notes / "pids").exists() else []


def nothing_is_left(shop):
    return started(shop) and eventually(lambda: not shop.copies() and not any(map(is_running, started(shop))))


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
    assert nothing_is_left(shop)


@pytest.mark.parametrize("workspace", [".", "git:HEAD"])
def test_a_copy_holds_no_key_report_history_or_other_arm(shop, workspace):
    shop.edit("- An old secret rule.\n")
    reports = [word for kind in ("html", "json", "csv", "junit", "markdown") for word in (f"--{kind}", f"old/r.{kind}")]
    reports = [word.replace(".junit", ".xml").replace(".markdown", ".md") for word in reports]
    (shop.folder / "old").mkdir()
    assert shop.command("run", *ARMS, *reports).returncode == 0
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
    seen = {".gitignore AGENTS.md app.txt gen/out.txt tests/check\n1\n0"}
    assert (replies(trial, "control"), replies(trial, "treatment"), trial.gate) == (seen, seen, "pass")


def test_the_home_folder_gives_only_the_named_files(shop, monkeypatch):
    for name in (".claude/CLAUDE.md", ".codex/AGENTS.md", ".codex/auth.json", ".config/agent/rules.md"):
        (shop.home / name).parent.mkdir(parents=True, exist_ok=True)
        (shop.home / name).write_text("mine")
    for name, folder in {"CODEX_HOME": ".codex", "CLAUDE_CONFIG_DIR": ".claude", "XDG_CONFIG_HOME": ".config"}.items():
        monkeypatch.setenv(name, str(shop.home / folder))
    look = 'find ~ "$CODEX_HOME" "$CLAUDE_CONFIG_DIR" $XDG_CONFIG_HOME -type f -printf "%f\\n" | sort -u\n'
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
    assert nothing_is_left(shop)


def test_a_test_that_hangs_fails_and_is_ended(shop):
    (shop.notes / "test.sh").write_text(f"NOTES={shop.notes}{LEAVE_CHILDREN}sleep 300")
    shop.describe(fields=f'hangs = {{ type = "command", command = ["sh", "{shop.notes}/test.sh"], timeout = 0.5 }}')
    shop.edit()
    trial = shop.run(confirm=False)
    assert {workspace.commands["hangs"].exit_code for workspace in workspaces(trial)} == {None}
    assert trial.cases[0].control.passed == 0
    assert nothing_is_left(shop)


@pytest.mark.parametrize(
    ("stop", "kill"), [(signal.SIGINT, os.killpg), (signal.SIGKILL, os.killpg), (signal.SIGKILL, os.kill)]
)
def test_stopping_memtrial_leaves_nothing_and_the_trial_resumes(shop, stop, kill):
    shop.describe(f'if grep -q kind AGENTS.md && [ ! -e "$NOTES/go" ]; then {LEAVE_CHILDREN} sleep 300; fi' + OBEY)
    shop.edit()
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    with subprocess.Popen(memtrial_command("run", *ARMS), start_new_session=True, **quiet) as process:
        assert eventually(lambda: len(started(shop)) >= 2, seconds=60)
        kill(process.pid, stop)
        assert process.wait(60) not in (0, 1)
    assert nothing_is_left(shop)
    (shop.notes / "go").touch()
    trial = shop.run()
    assert (trial.gate, trial.cases[0].treatment.crashed) == ("pass", 0)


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
