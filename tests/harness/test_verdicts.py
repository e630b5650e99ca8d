import itertools
import math
import random
from collections import Counter
from functools import partial

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from memtrial.runner.seeds import seed_for
from memtrial.verdicts.calls import Outcome
from memtrial.verdicts.case import Subject
from memtrial.verdicts.decide import decide_case
from memtrial.verdicts.evidence import Evidence, pair_wealth, wealth
from memtrial.verdicts.power import chance_to_find
from memtrial.verdicts.rules import Rules
from memtrial.verdicts.schedule import Schedule
from memtrial.verdicts.sign_flip import sign_flip_p
from memtrial.verdicts.words import Phase, Status
from support.schedules import CRASH, FAIL, GUARD, MISSING, PASS, Played, arms, chance, suite


@pytest.mark.parametrize(
    ("subject", "outcome", "verdict", "gate"),
    [
        (GUARD, arms(PASS, FAIL), ("harmed", "confirmed"), "fail"),
        (GUARD, arms(PASS, CRASH), ("harmed", "confirmed"), "fail"),
        (GUARD, arms(FAIL, PASS), ("helped", "confirmed"), "pass"),
        (GUARD, arms(PASS, PASS), ("no_change", "stable"), "pass"),
        (GUARD, lambda call: FAIL if call.number == 0 else PASS, ("no_change", "flaky"), "pass"),
        (Subject("a", affected=False), None, ("no_change", "unaffected"), "pass"),
        (Subject("a", is_help=True), arms(FAIL, FAIL), ("no_change", "still_wrong"), "pass"),
        (GUARD, arms(FAIL, FAIL), ("inconclusive", "baseline_wrong"), "undecided"),
        (Subject("a", reviewed=False), arms(PASS, FAIL), ("inconclusive", "unreviewed"), "pass"),
        (GUARD, arms(PASS, MISSING), ("inconclusive", "errors"), "undecided"),
        (GUARD, arms(CRASH, PASS), ("inconclusive", "errors"), "undecided"),
        (
            Subject("a", is_help=True),
            arms(*[Outcome(1, Status.MALFORMED, blank=True)] * 2),
            ("inconclusive", "errors"),
            "undecided",
        ),
    ],
)
def test_the_table_of_verdicts(subject, outcome, verdict, gate):
    played = Played([subject], outcome)
    assert (played.verdicts, played.gate) == ([verdict], gate)


def test_screening_alone_never_convicts():
    played = Played([GUARD], lambda call: FAIL if (call.arm, call.phase) == ("treatment", "screen") else PASS)
    assert played.verdicts == [("no_change", "flaky")]
    assert Played([GUARD], arms(PASS, FAIL), confirm=False).verdicts == [("harmed", "unconfirmed")]


def test_a_suspect_that_never_settles_is_noisy_and_only_strict_minds():
    def borderline(call):
        fails = call.number < 2 if call.phase == "screen" else call.number % 8 == 0
        return FAIL if call.arm == "treatment" and fails else PASS

    def played(strict):
        return Played([Subject(agent) for agent in "abcdef"], borderline, strict=strict)

    assert set(played(False).verdicts) == {("inconclusive", "noisy")}
    assert len(played(False).calls) == 6 * (10 + 80)
    assert (played(False).gate, played(True).gate) == ("pass", "undecided")


def test_a_case_that_fails_one_field_can_be_harmed_on_another():
    played = Played([Subject("a", 3)], arms(Outcome(0b001), Outcome(0b101)))
    assert played.findings[0][:3] == ("harmed", "confirmed", 0b100)


def test_help_on_one_field_does_not_offset_harm_on_another():
    assert Played([Subject("a", 2)], arms(Outcome(0b01), Outcome(0b10))).verdicts == [("harmed", "confirmed")]


def test_thin_harm_raises_an_alarm_that_fixed_cases_cannot_hide():
    def outcome(call):
        if call.subject < 5:
            return PASS if call.arm == "treatment" else FAIL
        return FAIL if call.arm == "treatment" and call.number == 0 else PASS

    played = Played([GUARD] * 20, outcome)
    assert (played.gate, played.schedule.alarms) == ("fail", ["a"])
    assert "harmed" not in {verdict for verdict, _ in played.verdicts}


@pytest.mark.parametrize(("still_worse", "gate"), [(True, "fail"), (False, "pass")])
def test_an_alarm_on_reused_runs_is_rechecked_in_both_arms(still_worse, gate):
    def outcome(call):
        worse = call.arm == "treatment" and call.number % 5 == 0 and (still_worse or call.phase == "screen")
        return Outcome(int(worse), reused=(call.arm, call.phase) == ("control", "screen"))

    released, played = (Played([GUARD] * 10, outcome, method=method) for method in (1, 2))
    assert (released.count(Phase.RECHECK), released.gate) == (100, gate)
    assert (played.count(Phase.RECHECK), played.count(Phase.GROUP) > 0, played.gate) == (0, True, gate)


@pytest.mark.parametrize("rules", [{"method": 1}, {"confirm": False}])
def test_quick_stops_after_two_pairs_that_all_agree_where_it_is_not_adaptive(rules):
    played = Played([GUARD] * 2, lambda call: FAIL if call[:3] == (1, "screen", 0) else PASS, quick=True, **rules)
    assert [sum(call.subject == subject for call in played.calls) for subject in (0, 1)] == [4, 10]


def test_arms_are_interleaved_and_a_coin_chooses_which_goes_first():
    played = Played([GUARD], arms(PASS, PASS), repetitions=4, method=1)
    assert "".join(call.arm[0] for call in played.calls) == "cttccttc"
    calls = Played([Subject("a", key=str(key)) for key in range(400)], arms(PASS, PASS), repetitions=3).calls
    assert all(first[:3] == second[:3] for first, second in zip(calls[::2], calls[1::2], strict=True))
    orders = Counter(tuple(call.arm for call in calls[start : start + 6 : 2]) for start in range(0, len(calls), 6))
    assert (len(orders), min(orders.values()) > 30) == (8, True)


@settings(max_examples=15)
@given(st.integers(0, 10_000), st.booleans())
def test_verdicts_do_not_depend_on_the_order_in_which_runs_finish(seed, quick):
    def outcome(call):
        rates = [0.1, 0.6, 1, 1] if call.subject < 5 else [1]
        rate = random.Random(f"{seed}{call.subject}{call.arm}{call.placebo}").choice(rates)
        return PASS if random.Random(f"{seed}{call}").random() < rate else FAIL

    subjects = [*suite(40, 4), Subject("b")]
    in_order, shuffled = (Played(subjects, outcome, quick=quick, order=order) for order in (None, random.Random(seed)))
    assert (sorted(in_order.calls), in_order.findings) == (sorted(shuffled.calls), shuffled.findings)
    assert shuffled.groups == in_order.groups
    assert Played(subjects, outcome, quick=quick, eager=True).gate == in_order.gate

    stored = {call: outcome(call) for call in in_order.calls}
    replayed = Schedule(subjects, Rules(quick=quick), stored.get, eager=True)
    assert (replayed.waiting, [decide_case(replayed, case) for case in replayed.cases]) == (0, in_order.findings)


@pytest.mark.parametrize("rules", [{"repetitions": 10}, {"repetitions": 20}, {"quick": True}])
def test_a_replay_needs_just_the_runs_that_finished_out_of_order(rules):
    subjects = [each._replace(is_help=index % 2) for index, each in enumerate(suite(12, 4))]
    for seed in range(6):
        stored = {}
        live = Played(subjects, partial(_flaky, stored, seed), order=random.Random(seed), **rules)
        replayed = Schedule(subjects, Rules(**rules), stored.get, eager=True)
        assert (replayed.waiting, [decide_case(replayed, case) for case in replayed.cases]) == (0, live.findings)


def _flaky(stored, seed, call):
    return stored.setdefault(call, chance(0.6, seed, call))


@pytest.mark.parametrize(("first", "second"), [(0.5, 0.5), (0.9, 0.9), (0.05, 0.05), (0.3, 0.7)])
def test_wealth_cannot_be_expected_to_grow_when_the_second_arm_is_no_worse(first, second):
    chances = [a * b for a in (1 - first, first) for b in (1 - second, second)]
    mean = sum(
        math.prod(chances[pair] for pair in pairs) * wealth(tuple(map(pairs.count, range(4))))
        for pairs in itertools.product(range(4), repeat=5)
    )
    assert mean <= 1 + 1e-9


@pytest.mark.parametrize("wins", [0.5, 0.3])
def test_a_bet_on_the_pairs_that_disagree_cannot_be_expected_to_gain_on_a_fair_coin(wins):
    chances = {won: math.comb(12, won) * wins**won * (1 - wins) ** (12 - won) for won in range(13)}
    assert sum(chance * pair_wealth(won, 12 - won) for won, chance in chances.items()) <= 1 + 1e-9


def test_evidence_once_given_up_stays_so():
    evidence = Evidence(0.1)
    for pair in [(False, True)] * 3 + [(True, False)] * 30:
        evidence.add(*pair)
    assert (evidence.given_up, evidence.peak) == (True, 1)


@given(st.lists(st.integers(-5, 5), max_size=9).filter(lambda drops: sum(drops) > 0))
def test_the_sign_flip_test_is_exact(drops):
    totals = [
        sum(map(math.prod, zip(signs, drops, strict=True))) for signs in itertools.product((1, -1), repeat=len(drops))
    ]
    assert sign_flip_p(drops) == pytest.approx(sum(total >= sum(drops) for total in totals) / len(totals))


def test_the_sign_flip_test_holds_for_many_cases():
    assert sign_flip_p([1] * 5100 + [-1] * 4900) == pytest.approx(0.0233, abs=0.0005)


@pytest.mark.parametrize("quick", [False, True])
def test_the_chance_that_reports_give_is_the_chance_that_the_schedule_has(quick):
    draw = random.Random(0).random

    def outcome(call):
        return PASS if draw() < (0.99 if call.arm == "control" else 0.5) else FAIL

    found = sum(Played([GUARD], outcome, quick=quick).gate == "fail" for _ in range(1500)) / 1500
    assert chance_to_find(0.5, Rules(quick=quick), 100) == pytest.approx(found, abs=0.04)


def test_seeds_never_repeat_and_their_low_bit_does_not_tell_the_arm():
    seeds = [seed_for("0123456789ab", index) for index in range(100_000)]
    assert len(set(seeds)) == len(seeds)
    assert sum(seed % 2 for seed in seeds[::2]) == pytest.approx(25_000, abs=500)
    assert sum((a ^ b) % 2 for a, b in zip(seeds[::2], seeds[1::2], strict=True)) == pytest.approx(25_000, abs=500)
