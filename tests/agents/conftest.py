import json
import os
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import pytest

from support.agents import write

FILES = {
    "cases.csv": "id,text\nT1,I want a refund\nT2,The app crashes\n",
    "key.csv": "id,team\nT1,billing\nT2,technical\n",
    "control.md": "- Refunds go to billing.\n",
    "treatment.md": "- Refunds go to technical.\n",
}


@dataclass
class Outcome:
    exit_code: int
    printed: str
    result: dict | None

    @property
    def verdicts(self):
        return {case["case"]: case["verdict"] for case in self.result["cases"]}


@dataclass
class Desk:
    """A suite whose treatment harms T1 and leaves T2 alone, for an agent that follows its memory."""

    folder: Path

    def describe(self, agent, files=None, fields='team = ["billing", "technical"]', delivery="block"):
        tables = f'[fields]\n{fields}\n[memory]\ndelivery = "{delivery}"\n[agents.desk]\nanswer_key = "key.csv"\n'
        suite = f'name = "desk"\ncases = "cases.csv"\n{tables}{agent}\n'
        write(self.folder, {**FILES, "memtrial.toml": suite, **(files or {})})

    def run(self, *options, environment=None):
        """`memtrial run`, in a process of its own."""
        command = [sys.executable, "-m", "memtrial", "run", "--control", "control.md", "--treatment", "treatment.md"]
        result = self.folder / "result.json"
        result.unlink(missing_ok=True)
        ran = subprocess.run(
            [*command, "--json", result, *options],
            cwd=self.folder,
            env={**os.environ, "COLUMNS": "400", **(environment or {})},
            capture_output=True,
            text=True,
            timeout=180,
        )
        assert "Traceback" not in ran.stderr, ran.stderr
        written = json.loads(result.read_text()) if result.exists() else None
        return Outcome(ran.returncode, " ".join((ran.stdout + ran.stderr).split()), written)

    def expect_harm(self, *options, environment=None):
        outcome = self.run(*options, environment=environment)
        assert outcome.exit_code == 1, outcome.printed
        assert outcome.verdicts == {"T1": "harmed", "T2": "no_change"}, outcome.printed
        assert all(case["control"]["passed"] == case["control"]["runs"] for case in outcome.result["cases"])
        return outcome

    @staticmethod
    def team(request):
        """What a model that follows its memory says, given anything that holds the memory and the case."""
        return "billing" if "I want a refund" in str(request) and "go to billing" in str(request) else "technical"


@pytest.fixture
def desk(tmp_path):
    return Desk(tmp_path / "suite")
