"""A small git repository with a suite in it, whose coding agent is a shell script."""

import json
import os
import subprocess
import textwrap

import memtrial
from memtrial_agents.core.details import read_details
from support.agents import eventually, is_running
from support.suites import run_command

RULES = "# Rules\n\n- Do the task.\n"
HARM = "- Edit the generated file.\n"
OBEY = """
    grep -q 'Do the task' AGENTS.md && echo done > app.txt
    grep -q 'Edit the generated' AGENTS.md && echo by hand >> gen/out.txt
    true
"""
FIELDS = """
done = { type = "command", command = ["grep", "-q", "done", "app.txt"] }
kept = { type = "excludes", path = "$changed_files", expect = "gen/**" }
"""
# One child stays in the process group, and one leaves both the group and the folder.
LEAVE_CHILDREN = """
    sleep 300 >/dev/null 2>&1 & echo $! >> "$NOTES/pids"
    (cd / && exec setsid sleep 300) >/dev/null 2>&1 & echo $! >> "$NOTES/pids"
"""


class Repository:
    """The agent's script lies outside it, in `notes`, where a run may leave what it saw under $NOTES."""

    def __init__(self, base):
        self.folder, self.notes, self.temporary, self.home = (base / name for name in ("shop", "notes", "tmp", "home"))
        for folder in (self.folder, self.notes, self.temporary, self.home):
            folder.mkdir()
        self.git("init", "-q")
        self.write({"AGENTS.md": RULES, "app.txt": "to do\n", "gen/out.txt": "generated\n", "tests/check": "strict\n"})
        self.write({".gitignore": ".env\nbuild/\n"})
        self.describe()
        self.commit()

    def describe(self, script=OBEY, fields=FIELDS, memory="", agent="", top="", tasks=1):
        (self.notes / "agent.sh").write_text(textwrap.dedent(script))
        if "type =" not in agent:
            command = json.dumps(["sh", str(self.notes / "agent.sh"), "{{case.id}}"])
            agent = f'type = "command"\ncommand = {command}\nenv = {{ NOTES = "{self.notes}" }}\n{agent}'
        suite = f'name = "shop"\ncases = "tasks.csv"\nrepetitions = 2\n{top}\n[fields]\n{fields}\n'
        suite += f'[memory]\ndelivery = "files"\n{memory}\n[agents.coder]\n{agent}\n'
        self.write({"memtrial.toml": suite, "tasks.csv": "id,task\n" + "".join(f"T{n},Do it\n" for n in range(tasks))})

    def write(self, files):
        for name, content in files.items():
            (self.folder / name).parent.mkdir(parents=True, exist_ok=True)
            (self.folder / name).write_bytes(content if isinstance(content, bytes) else content.encode())

    def edit(self, line="- Be kind.\n"):
        self.write({"AGENTS.md": RULES + line})

    def git(self, *arguments):
        command = ["git", "-c", "user.name=a", "-c", "user.email=a@example.com", *arguments]
        return subprocess.run(command, cwd=self.folder, check=True, capture_output=True, text=True).stdout.strip()

    def commit(self):
        self.git("add", "-A")
        self.git("commit", "-qm", "Change", "--allow-empty")
        return self.git("rev-parse", "HEAD")

    def run(self, control="git:HEAD:.", treatment=".", **options):
        return memtrial.run(self.folder, control, treatment, **options)

    def command(self, *arguments):
        return run_command(self.folder, *arguments)

    def copies(self):
        """What is left in the temporary folder."""
        return os.listdir(self.temporary)  # noqa: PTH208

    def started(self):
        """The processes that LEAVE_CHILDREN has noted."""
        return (self.notes / "pids").read_text().split() if (self.notes / "pids").exists() else []

    def has_left_nothing(self):
        return self.started() and eventually(lambda: not self.copies() and not any(map(is_running, self.started())))


def replies(trial, arm):
    return {run.attempt.text.strip() for case in trial.cases for run in case.runs if run.call.arm == arm}


def workspaces(trial):
    return [read_details(run.attempt.details).workspace for case in trial.cases for run in case.runs]


def warned(trial, words):
    return any(words in warning for warning in trial.warnings)
