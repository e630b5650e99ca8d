"""A suite with several treatments, whose words tell the agent what to do."""

from contextlib import chdir

from click.testing import CliRunner

import memtrial
from memtrial.cli import cli
from support.suites import Project

# The control gets every third case wrong. FIX mends those, BAD breaks C1, and a longer memory costs more.
BODY = """
number = int(case[1:])
is_right = ("FIX" in request.memory or number % 3) and not ("BAD" in request.memory and number == 1)
tokens = 100 + len(request.memory) + number
return Reply(RIGHT if is_right else WRONG, input_tokens=tokens, output_tokens=5)
"""
MEMORIES = {"same.md": "Nothing much.", "alike.md": "Nothing more.", "fix.md": "FIX it all.", "bad.md": "This is BAD."}
CONTROL = "- A plain note.\n"
PRICE = "price = { input = 1, output = 2 }"


class Shop(Project):
    def __init__(self, folder, body=BODY, cases=6, **settings):
        super().__init__(folder, body, cases, **settings)
        for name, line in MEMORIES.items():
            self.write(name, f"{CONTROL}- {line}\n")

    def experiment(self, *treatments, **options):
        with chdir(self.folder):
            return memtrial.experiment(control="control.md", treatments=treatments, **options)


def arms(*treatments, control="control.md"):
    return ["--control", control, *(word for name in treatments for word in ("--treatment", name))]


def invoke(folder, *words):
    with chdir(folder):
        return CliRunner().invoke(cli, words, catch_exceptions=False)
