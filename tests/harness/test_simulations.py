"""Small, seeded versions of benchmarks/verdicts.py. Each bound is its target, less this sample's error."""

import random

import pytest
import verdicts
from simulated_agents import pass_rates, play

from memtrial.verdicts.rules import Rules


@pytest.mark.parametrize(("flaky", "agents", "fields"), [(0.3, 1, 1), (1.0, 1, 4), (1.0, 3, 1)])
def test_a_harmless_edit_seldom_fails_the_gate(flaky, agents, fields):
    assert verdicts.false_alarms(150, 0, 23, flaky, agents, fields) <= 0.05


def test_the_same_edit_would_mostly_fail_without_confirmation():
    rng = random.Random(0)
    suites = [pass_rates(rng, 23, 1.0) for _ in range(40)]
    assert sum(play(rng, rates, rates, rules=Rules(confirm=False)).gate == "fail" for rates in suites) > 30


@pytest.mark.parametrize(("to", "least"), [(0.2, 0.93), (0.5, 0.67)])
def test_one_case_that_falls_is_found_at_little_extra_cost(to, least):
    found, calls = verdicts.one_case_falls(100, 0, to)
    assert found >= least
    assert calls <= 1.15


def test_thin_harm_is_found_beside_five_fixes():
    assert verdicts.all_a_little_worse(100, 0)[0] >= 0.78


def test_a_second_edit_takes_a_third_of_the_calls():
    assert verdicts.second_edit(40, 0)[1] <= 0.35
