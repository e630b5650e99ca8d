"""The examples of docs/operate.md, and a database that is set up by them."""

import os
import re
import subprocess
import sys
import uuid
from pathlib import Path

import psycopg

from memtrial_memory import Memory

ROOT = Path(__file__).parents[2]
ROLES = ("owner", "writer", "reader")


def example(name):
    return (ROOT / "docs/examples" / name).read_text(encoding="utf-8")


def block(name):
    """The code block that has this name."""
    page = (ROOT / "docs/operate.md").read_text(encoding="utf-8")
    (text,) = re.findall(rf"(?ms)^```[^\n]*={re.escape(name)}\n(.*?)^```", page)
    return text


def shell(script, folder, *programs, **environment):
    path = os.pathsep.join(map(str, [Path(sys.executable).parent, *programs, os.environ["PATH"]]))
    environment = os.environ | environment | {"PATH": path}
    done = subprocess.run(["bash", "-e", "-c", script], cwd=folder, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


class Team:
    """Roles belong to the whole server, so each team's get a suffix."""

    def __init__(self, admin_url):
        self.admin = admin_url
        self._suffix = uuid.uuid4().hex[:8]
        self.roles = [self.renamed(f"memtrial_{role}") for role in ROLES]
        self.owner, self.writer, self.reader = (re.sub("//[^@]*@", f"//{role}@", admin_url) for role in self.roles)

    def renamed(self, text):
        return re.sub(rf"memtrial_({'|'.join(ROLES)})\b", rf"\g<0>_{self._suffix}", text)

    def execute(self, url, sql):
        with psycopg.connect(url, autocommit=True) as connection:
            for statement in filter(str.strip, re.sub("--.*", "", self.renamed(sql)).split(";")):
                connection.execute(statement)

    def make_tables(self):
        Memory.open(self.owner).close()
        self.execute(self.owner, example("grants.sql"))
