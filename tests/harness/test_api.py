"""The typed options, and an arm whose version is made from the one that was read."""

from dataclasses import replace

import pytest

import memtrial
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


def test_an_arm_with_a_transform(tmp_path):
    project = Project(tmp_path, "return WRONG if edited else RIGHT")
    project.write("treatment.md", "- A plain note.\n- edited.\n")

    def in_capitals(version):
        return Version.of(replace(entry, key="", text=entry.text.upper()) for entry in version.entries)

    control = ArmSpec(tmp_path / "control.md")
    treatment = ArmSpec(tmp_path / "treatment.md", "in capitals", in_capitals)
    with memtrial.Project.open(tmp_path) as store:
        trial = TrialJob(store.memory, load_suite(tmp_path), control, treatment, RunOptions()).run()
        stored = store.load(trial.id)

    given = {call["memory"] for call in project.take_calls()}
    assert (trial.gate, given) == ("fail", {"- A plain note.\n", "- A PLAIN NOTE.\n- EDITED.\n"})
    assert stored.to_json() == trial.to_json()
    assert stored.cases[1].item.treatment.text == "- A PLAIN NOTE.\n- EDITED.\n"
    assert stored.head.invocation.treatment_label == "in capitals"
    assert stored.head.invocation.command.endswith(f"--treatment {trial.treatment[:12]}")
