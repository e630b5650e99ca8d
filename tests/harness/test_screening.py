import hashlib
import itertools

import pytest

from memtrial.verdicts.adaptive import Counts, next_step
from memtrial.verdicts.calls import Outcome
from memtrial.verdicts.case import Subject
from memtrial.verdicts.power import chance_to_find
from memtrial.verdicts.rules import Rules
from memtrial.verdicts.words import Status
from support.schedules import FAIL, GUARD, PASS, Played, arms, chance
from support.suites import Project, verdicts

NO_ANSWER = Outcome(1, Status.CRASHED, blank=True)


def runs(played, subject=0):
    own = [call.arm for call in played.calls if call.subject == subject and call.phase == "screen"]
    return own.count("control"), own.count("treatment")


@pytest.mark.parametrize(("before", "after"), [(0.99, 0.2), (0.99, 0.5), (0.99, 0.8), (0.8, 0.3), (0.6, 0.1)])
@pytest.mark.parametrize("quick", [False, True])
def test_more_repetitions_never_find_less(before, after, quick):
    found = [chance_to_find(after, Rules(count, quick), 300, before) for count in (1, 2, 3, 4, 5, 6, 7, 8, 10, 14)]
    assert all(more >= fewer - 0.005 for fewer, more in itertools.pairwise(found)), found


def test_a_hundred_repetitions_find_a_case_that_is_wrong_three_times_in_ten(tmp_path):
    def outcome(seed):
        return lambda call: chance(0.7 if (call.subject, call.arm) == (3, "treatment") else 1, seed, call)

    assert all(Played([GUARD] * 4, outcome(seed), repetitions=100).gate == "fail" for seed in range(10))
    project = Project(tmp_path, 'return WRONG if edited and case == "C1" and rng.random() < 0.3 else RIGHT', cases=2)
    assert verdicts(project.run(repetitions=100))["C1"] == ("harmed", "confirmed")


def test_few_repetitions_are_topped_up_only_where_runs_differ():
    played = Played([GUARD] * 2, lambda call: FAIL if call == (1, "screen", 0, "treatment") else PASS, repetitions=1)
    assert (runs(played, 0), runs(played, 1), played.count("confirm")) == ((1, 1), (5, 5), 0)


@pytest.mark.parametrize("nth", [2, 3, 4, 5, 7])
@pytest.mark.parametrize("fault", ["return WRONG", "raise RuntimeError"])
def test_a_fault_on_every_nth_call_does_not_fail_a_harmless_edit(tmp_path, nth, fault):
    body = f"if not len(LOG.read_text().splitlines()) % {nth}:\n    {fault}\nreturn RIGHT"
    trial = Project(tmp_path, body, cases=10).run(concurrency=1)
    assert trial.gate == "pass", trial.headline


@pytest.mark.parametrize(
    ("subject", "outcome", "spent", "verdict"),
    [
        (GUARD, arms(PASS, PASS), (1, 3), "no_change"),
        (GUARD, arms(FAIL, FAIL), (2, 1), "inconclusive"),
        (GUARD, arms(FAIL, PASS), (3, 3), "helped"),
        (GUARD, arms(PASS, FAIL), (3, 3), "harmed"),
        (Subject("a", is_help=True), arms(PASS, PASS), (5, 5), "no_change"),
        (GUARD, arms(NO_ANSWER, NO_ANSWER), (5, 5), "inconclusive"),
    ],
)
def test_quick_spends_runs_where_they_tell_most(subject, outcome, spent, verdict):
    played = Played([subject], outcome, quick=True)
    assert (runs(played), played.findings[0].verdict) == (spent, verdict)


def test_a_short_fault_does_not_hide_a_harm_from_quick():
    made = itertools.count()

    def outcome(call):
        return FAIL if next(made) < 4 or (call.subject, call.arm) == (0, "treatment") else PASS

    assert Played([GUARD] * 5, outcome, quick=True).verdicts[0] == ("harmed", "confirmed")


def test_quick_finds_harm_to_one_field_beside_another_that_is_always_wrong():
    played = Played([Subject("a", 2)], arms(Outcome(0b01), Outcome(0b11)), quick=True)
    assert played.findings[0][:3] == ("harmed", "confirmed", 0b10)


def test_quick_takes_every_reused_run_and_replays_to_the_same_verdicts(tmp_path):
    body = 'return WRONG if edited and case == "C1" or rng.random() < 0.2 and case == "C2" else RIGHT'
    project = Project(tmp_path, body, agent="version = 1")
    project.write("other.md", "- A plain note.\n- Another.\n")
    project.run(treatment="other.md")
    project.take_calls()
    first = project.run(quick=True)
    assert [call["edited"] for call in project.take_calls() if call["case"] == "C0"] == [True] * 3
    assert (first.cases[0].control.runs, verdicts(first)["C1"][0]) == (5, "harmed")
    again = project.run(quick=True)
    assert (again.id, verdicts(again), project.take_calls()) == (first.id, verdicts(first), [])


def test_the_adaptive_choices_never_change():
    """Stored trials replay them. Other choices need a new method in `Rules`."""
    counts = (Counts(*each) for each in itertools.product(range(7), repeat=4))
    steps = "".join(next_step(each).name[:2] for each in counts if max(each.control_runs, each.treatment_runs) <= 8)
    assert hashlib.sha256(steps.encode()).hexdigest()[:12] == "9bf3426ba028"
