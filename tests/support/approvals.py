"""A suite whose edit does harm only when a test says so."""

from dataclasses import replace

import memtrial
from memtrial.trials.store import TrialStore
from support.suites import Project

MEMORIES = {
    "old.md": "- Be kind.\n",
    "new.md": "- Be kind.\n- BAD rule.\n",
    "fine.md": "- Be kind.\n- Be clear.\n",
    "brief.md": "- Be kind.\n- BAD rule.\n- Be brief.\n",
}
_AGENT = 'return WRONG if case == "C1" and "BAD" in request.memory and LOG.with_name("harm").exists() else RIGHT'


class Desk(Project):
    def __init__(self, folder, agent=""):
        super().__init__(folder, _AGENT, agent=agent)
        for name, text in MEMORIES.items():
            self.write(name, text)

    def fail(self, lasting=False, **options):
        """A trial of old.md against new.md that harms C1. Later ones pass, unless the harm is `lasting`."""
        self.write("harm", "")
        failed = self.run("old.md", "new.md", **options)
        if not lasting:
            (self.folder / "harm").unlink()
        assert failed.gate == "fail"
        return failed


def amend_conclusion(trial, **fields):
    with memtrial.Project.open() as project:
        TrialStore(project.memory).update(trial.id, trial.head.invocation, replace(trial.conclusion, **fields))
