"""Faults that show only where two parts of the gate meet."""

import json
import random
import sqlite3
import sys
from contextlib import closing

import pytest

import memtrial
from memtrial.arms.blocks import Block
from memtrial.trials.reach import _held
from memtrial.verdicts.calls import Outcome
from memtrial.verdicts.case import Subject
from memtrial.verdicts.rules import Rules
from memtrial.verdicts.schedule import Schedule
from memtrial.verdicts.words import Arm, Status
from memtrial_memory import Version
from memtrial_memory.internal import Spans
from support.suites import Project

RIGHT = Outcome(0)
EMPTY = Outcome(0, empty=True)
CRASH = Outcome(1, Status.CRASHED, blank=True)


def alarms(odd, rates, cases, trials=20):
    """How many trials fail the whole-suite test, when each arm gives the `odd` outcome at its own rate."""
    count = 0
    for rng in map(random.Random, range(trials)):

        def outcome(call, rng=rng):
            return odd if rng.random() < rates[call.arm is Arm.TREATMENT] else RIGHT

        count += bool(Schedule([Subject("triage")] * cases, Rules(), outcome).alarms)
    return count


def test_an_agent_that_sometimes_leaves_out_an_optional_field_raises_no_alarm():
    assert alarms(EMPTY, (0.15, 0.15), cases=60) <= 1


def test_an_agent_that_crashes_as_often_in_both_arms_raises_no_alarm():
    assert alarms(CRASH, (0.35, 0.35), cases=200) <= 1


def test_crashes_spread_thinly_over_the_treatment_raise_the_alarm():
    assert alarms(CRASH, (0, 0.1), cases=60) == 20


def test_finding_the_changes_in_a_block_does_not_walk_its_entries(monkeypatch):
    block = Block("shared", Version.of([]), Spans([range(1000), range(2000, 3000)]))
    monkeypatch.setattr(Spans, "__iter__", lambda _: pytest.fail("It walked the whole block."))
    assert _held(block, {5: 0, 1500: 1, 2999: 2, 3000: 3}) == {0, 2}


def test_a_trial_that_was_begun_with_no_stored_answers_is_judged_as_it_was_run(tmp_path):
    project = Project(tmp_path, 'return {} if edited else {"decision": None}', cases=1)
    project.edit("memtrial.toml", '["link", "new"]', '{ values = ["link", "new"], optional = true }')
    project.write("key.csv", "id,decision\nC0,\n")
    assert project.run(max_calls=10).gate == "undecided"
    with closing(sqlite3.connect(next(tmp_path.glob(".memtrial/*.db")))) as store, store:
        store.execute("UPDATE runs SET answer = NULL")  # as 0.1.0 left them
    assert project.run().gate == "fail"


def test_a_new_key_does_not_redraw_just_the_replies_that_held_a_secret(tmp_path, monkeypatch):
    monkeypatch.setenv("DESK_API_KEY", "sk-a-long-and-secret-value-123")
    body = """
    is_first = sum(json.loads(line)["edited"] for line in LOG.read_text().splitlines()) == 1
    return WRONG | {"why": os.environ["DESK_API_KEY"]} if edited and is_first else RIGHT
    """
    project = Project(tmp_path, body, cases=1, agent='concurrency = 1\nversion = "1"')
    assert project.run().cases[0].treatment[:2] == (4, 5)
    project.take_calls()
    project.write("key.csv", "id,decision\nC0,link|new\n")
    project.run()
    assert sum(call["edited"] for call in project.take_calls()) == 5


def test_a_probe_whose_agent_cannot_load_leaves_the_stored_verdict(tmp_path, monkeypatch):
    command = json.dumps([sys.executable, "-S", "-c", """print('{"decision": "link"}')"""])
    agent = f'type = "command"\ncommand = {command}\nversion = "1"\nenv = {{ TOKEN = "env:DESK_TOKEN" }}'
    project = Project(tmp_path, cases=1, agent=agent)
    monkeypatch.setenv("DESK_TOKEN", "a-long-and-secret-value-123")
    assert project.run(max_calls=10).conclusion.probes == {"triage": "unfinished"}
    monkeypatch.delenv("DESK_TOKEN")
    with pytest.raises(memtrial.InputError, match="DESK_TOKEN"):
        project.run()
    with closing(sqlite3.connect(next(tmp_path.glob(".memtrial/*.db")))) as store:
        assert store.execute("SELECT gate FROM trials").fetchall() == [("pass",)]
