"""The typed options, and the seams through which a trial gets its memory."""

from dataclasses import replace

import pytest

import memtrial
from memtrial.arms.blocks import Block
from memtrial.arms.spec import ArmSpec
from memtrial.execution.job import TrialJob
from memtrial.options import CallArguments, CallOptions, RunArguments, RunOptions
from memtrial.suite import load_suite
from memtrial_memory import Version
from support.suites import Project


@pytest.mark.parametrize(("arguments", "options"), [(CallArguments, CallOptions), (RunArguments, RunOptions)])
def test_the_typed_arguments_name_exactly_the_options(arguments, options):
    assert arguments.__optional_keys__ == options.model_fields.keys()
    assert not arguments.__required_keys__


def test_an_arm_with_a_transform_and_a_backend_of_its_own(tmp_path):
    project = Project(tmp_path, "return WRONG if edited else RIGHT")
    project.write("treatment.md", "- A plain note.\n- edited.\n")
    events = []

    def in_capitals(version):
        return Version.of(replace(entry, key="", text=entry.text.upper()) for entry in version.entries)

    class LastEntryForC1:
        def __init__(self, agent, systems):
            events.append(agent.name)

        def open(self, version):
            events.append(version.id)
            self.version = version
            return self

        def view(self, case):
            return Block("last", self.version, [1]) if case.id == "C1" else Block("first", self.version, [0])

        def close(self):
            events.append("closed")

    control = ArmSpec(tmp_path / "control.md")
    treatment = ArmSpec(tmp_path / "treatment.md", "in capitals", in_capitals, LastEntryForC1)
    with memtrial.Project.open(tmp_path) as store:
        trial = TrialJob(store.memory, load_suite(tmp_path), control, treatment, RunOptions()).run()
        stored = store.load(trial.id)

    assert events == ["triage", trial.treatment, "closed"]
    assert {(call["case"], call["memory"].strip()) for call in project.take_calls()} == {
        *((case, "- A plain note.") for case in ("C0", "C1", "C2")),
        ("C0", "- A PLAIN NOTE."),
        ("C1", "- EDITED."),
        ("C2", "- A PLAIN NOTE."),
    }
    assert (trial.gate, [case.verdict for case in trial.cases]) == ("fail", ["no_change", "harmed", "no_change"])
    assert stored.to_json() == trial.to_json()
    assert stored.cases[1].item.treatment.text.strip() == "- EDITED."
    assert stored.head.invocation.treatment_label == "in capitals"
    assert stored.head.invocation.command.endswith(f"--treatment {trial.treatment[:12]}")
