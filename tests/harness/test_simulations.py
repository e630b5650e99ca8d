"""Small, seeded versions of benchmarks/verdicts.py. Each bound is its figure, less this sample's error."""

import random

import pytest
import verdicts
from simulated_agents import pass_rates, play

from memtrial.verdicts.rules import Rules


@pytest.mark.parametrize(("flaky", "agents", "fields"), [(0.3, 1, 1), (1.0, 1, 4), (1.0, 3, 1)])
def test_a_harmless_edit_seldom_fails_the_gate(flaky, agents, fields):
    assert verdicts.false_alarms(150, 0, 23, flaky, agents, fields)[0] <= 0.02


def test_the_same_edit_would_mostly_fail_without_confirmation():
    rng = random.Random(0)
    suites = [pass_rates(rng, 23, 1.0) for _ in range(40)]
    assert sum(play(rng, rates, rates, rules=Rules(confirm=False)).gate == "fail" for rates in suites) > 30


@pytest.mark.parametrize(("to", "least"), [(0.2, 0.94), (0.5, 0.67)])
def test_one_case_that_falls_is_found_at_little_extra_cost(to, least):
    found, calls = verdicts.one_case_falls(100, 0, to)
    assert found >= least
    assert calls <= 1.28


def test_quick_finds_more_for_about_half_the_calls():
    found, calls = verdicts.one_case_falls(60, 0, 0.5, verdicts.QUICK)
    assert found >= 0.72
    assert calls <= 0.7


def test_thin_harm_is_found_beside_five_fixes():
    assert verdicts.all_a_little_worse(100, 0).share >= 0.78


def test_a_group_that_falls_is_named():
    assert verdicts.one_group_falls(40, 0).share >= 0.68


def test_a_second_quick_edit_reuses_the_control():
    assert verdicts.one_case_falls(30, 0, 0.99, verdicts.QUICK, earlier=verdicts.PLAIN).calls <= 0.48


def test_five_reliable_cases_take_few_runs_with_quick():
    harmless, reused, harmful = verdicts.five_reliable_cases()
    assert (harmless, reused, harmful <= 45) == (20, 15, True)


@pytest.mark.parametrize("nth", [2, 3, 4])
def test_a_back_end_that_gets_every_nth_call_wrong_raises_few_false_alarms(nth):
    assert verdicts.false_alarms(40, 0, 23, 0.1, 1, 1, nth=nth)[0] <= 0.03
