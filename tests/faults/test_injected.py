"""A planted harm, and a fault at a random point. benchmarks/faults.py runs thousands of these."""

import pytest
from fault_injection import Scenario, play
from forked_commands import Forker


@pytest.fixture(scope="module")
def forker():
    with Forker() as started:
        yield started


# Steps of 31 reach every pairing of agent and fault, with and without --quick and reuse.
@pytest.mark.parametrize("number", range(0, 30 * 31, 31))
def test_no_fault_lets_a_harm_pass_and_the_same_command_then_finds_it(number, forker):
    exits = play(Scenario.numbered(number, harmful=True), forker)
    assert exits.with_fault in (1, 3, -9)
    assert exits.afterwards == 1


@pytest.mark.parametrize(("fault", "exit_code"), [("kill", -9), ("full disk", 3)])
def test_the_faults_of_the_machine_do_strike(fault, exit_code, forker):
    assert play(Scenario(1, "python", fault, harmful=False, quick=False, reuse=False), forker).with_fault == exit_code
