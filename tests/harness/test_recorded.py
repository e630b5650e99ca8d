"""A few trials of benchmarks/recorded, on the record that is in the repository."""

import pytest

from benchmarks.recorded.answers import load
from benchmarks.recorded.replay import RESTAURANTS, replay


@pytest.mark.parametrize(
    ("edit", "placebo", "gate"),
    [("harmless-title", False, "fail"), ("harmless-title", True, "pass"), ("harmful-drop-eastern", True, "fail")],
)
def test_placebos_tell_a_real_models_whims_from_harm(edit, placebo, gate):
    replayed = replay(RESTAURANTS, edit, 0, 0, placebo)
    assert (replayed.gate, replayed.fragile > 0, replayed.estimated) == (gate, gate == "pass", False)


def test_the_labels_are_those_that_were_fixed():
    record = load(RESTAURANTS)
    harmful = ["british-european", "eastern-asian", "luxury-european", "drop-eastern", "broad-town"]
    assert (len(record.harmless), record.harmful) == (12, [f"harmful-{name}" for name in harmful])
