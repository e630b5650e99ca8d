from functools import partial

import pytest

import memtrial
from memtrial.verdicts.calls import Outcome
from memtrial.verdicts.words import Status
from support.schedules import FAIL, MISSING, PASS, Played, chance, suite
from support.suites import Project, verdicts

NO_ANSWER = Outcome(1, Status.CRASHED, blank=True)


def mild(call, cases=10):
    """Each of the first cases loses one run in five, which makes none of them a suspect."""
    return FAIL if call.subject < cases and call.arm == "treatment" and (call.subject + call.number) % 5 == 0 else PASS


def refunds(folder, top='groups = ["Product"]', **settings):
    """Every refund case loses the first run of each five that it has with the edit."""
    body = """
    seen = sum(json.loads(line)["case"] == case and json.loads(line)["edited"] for line in LOG.read_text().splitlines())
    return WRONG if edited and request.case["product"] == "Refund" and seen % 5 == 1 else RIGHT
    """
    project = Project(folder, body, cases=18, top=top, agent="concurrency = 1\nversion = 1", **settings)
    rows = (f"C{n},ticket {n},{'Refund' if n < 6 else 'Card'}\n" for n in range(18))
    project.write("cases.csv", "id,text,Product\n" + "".join(rows))
    project.write("key.csv", "id,decision\n" + "".join(f"C{n},{'link' if n < 6 else 'link|new'}\n" for n in range(18)))
    return project


def test_a_group_is_harmed_though_none_of_its_cases_is():
    played = Played(suite(40, placebos=False), lambda call: mild(call, 7))
    assert (played.gate, played.groups) == ("fail", {"0": ("harmed", "confirmed")})
    assert {verdict for verdict, _ in played.verdicts} == {"no_change"}
    fresh = [call.subject for call in played.calls if call.phase == "group"]
    assert max(map(fresh.count, range(10))) - min(map(fresh.count, range(10))) <= 2
    assert max(fresh) == 9


def test_screening_alone_never_convicts_a_group():
    played = Played(suite(40), lambda call: mild(call, 7) if call.phase == "screen" else PASS)
    assert (played.gate, played.groups) == ("pass", dict.fromkeys(("0", ""), ("no_change", "flaky")))
    assert played.count("group") < 200


def test_one_broken_case_does_not_make_its_group_a_suspect():
    played = Played(suite(40), lambda call: FAIL if (call.subject, call.arm) == (0, "treatment") else PASS)
    assert (played.gate, played.count("group")) == ("fail", 0)


def test_a_group_can_be_helped():
    played = Played(suite(40), lambda call: mild(call._replace(arm="treatment")) if call.arm == "control" else PASS)
    assert (played.gate, played.groups) == ("pass", {"0": ("helped", "confirmed")})


def test_a_group_can_be_harmed_in_one_field_while_another_is_always_wrong():
    subjects = [subject._replace(field_count=2) for subject in suite(10, placebos=False)]
    played = Played(subjects, lambda call: Outcome(0b01 | mild(call).wrong << 1))
    assert [(group.verdict, group.mask) for group in played.schedule.groups] == [("harmed", 0b10)]


@pytest.mark.parametrize("fault", [MISSING, NO_ANSWER, FAIL])
def test_an_outage_does_not_clear_a_group(fault):
    played = Played(suite(40), lambda call: mild(call, 7) if call.phase == "screen" else fault)
    assert (played.gate, played.groups["0"]) == ("undecided", ("inconclusive", "errors"))
    assert not played.schedule.finished


def test_a_trial_names_the_group_and_its_harm_can_be_accepted(tmp_path, db_url):
    project = refunds(tmp_path)
    trial = project.run(db=db_url)
    harmed = {group.label: group for group in trial.groups if group.verdict == "harmed"}
    assert (trial.gate, set(harmed)) == ("fail", {"product=Refund", "decision=link"})
    assert "harmed" not in {verdict for verdict, _ in verdicts(trial).values()}
    refund = harmed["product=Refund"]
    assert (refund.cases, refund.control, 0.7 < refund.treatment < 0.85) == (tuple(f"C{n}" for n in range(6)), 1, True)
    assert memtrial.load(trial.id, suite=tmp_path, db=db_url).groups == trial.groups
    assert ("product=Card", "no_change") in [(group.label, group.verdict) for group in trial.groups]

    with pytest.raises(memtrial.InputError, match=r'did not find "product=Card" harmed\. It harmed'):
        memtrial.accept(trial, groups=["product=Card"], reason="Intended", db=db_url)
    done = project.command("accept", "--group", "Product = refund", "--reason", "Intended", "--db", db_url)
    assert "the group product=Refund" in done.stdout
    again = project.run(db=db_url)
    assert (again.id, again.gate) == (trial.id, "pass")
    assert [group.label for group in again.groups if group.accepted] == ["product=Refund"]
    memtrial.promote(again, reason="Reviewed", db=db_url)


def test_a_trial_that_is_stopped_during_a_group_is_undecided_and_resumes(tmp_path):
    project = refunds(tmp_path)
    stopped = project.run(max_calls=18 * 10 + 7)
    assert (stopped.gate, stopped.groups[0].reason) == ("undecided", "budget")
    resumed = project.run()
    assert (resumed.id, resumed.gate) == (stopped.id, "fail")


def test_a_groups_failure_stands_against_a_lucky_rerun(tmp_path):
    project = refunds(tmp_path)
    project.run()
    project.set_agent("return RIGHT if request.memory else WRONG")
    lucky = project.run()
    assert lucky.gate == "pass"
    with pytest.raises(memtrial.MemtrialError, match="fail"):
        memtrial.promote(lucky, reason="It passed")


@pytest.mark.parametrize(("name", "message"), [("prodcut", 'Did you mean "product"'), ("id", "an id of its own")])
def test_a_wrong_column_to_group_by_is_named(tmp_path, name, message):
    with pytest.raises(memtrial.InputError, match=f"groups: .*{message}"):
        refunds(tmp_path, f'groups = ["{name}"]').run()


@pytest.mark.parametrize("share", [0.4, 0.6])
def test_an_agent_that_is_partly_down_does_not_clear_a_group(share):
    def outcome(seed, call):
        if call.phase != "group":
            return mild(call, 7)
        return NO_ANSWER if chance(share, seed, call) == PASS else mild(call, 7)

    played = [Played(suite(40, placebos=False), partial(outcome, seed)) for seed in range(10)]
    assert "pass" not in {each.gate for each in played}


def test_an_outage_in_a_groups_test_does_not_undo_a_confirmed_harm(tmp_path):
    project = refunds(tmp_path)
    outage = "assert len(LOG.read_text().splitlines()) <= 198"
    project.edit("agent.py", "seen = ", f'{outage}\n    if edited and case == "C17": return {{}}\n    seen = ')
    first = project.run()
    assert (first.gate, verdicts(first)["C17"][0], "errors" in {group.reason for group in first.groups}) == (
        "fail",
        "harmed",
        True,
    )
    project.take_calls()  # which ends the outage
    again = project.run()
    assert (again.id, again.gate, again.groups[0].verdict, again.conclusion.finished) == (
        first.id,
        "fail",
        "harmed",
        True,
    )
    assert {call["case"] for call in project.take_calls()} == set(again.groups[0].cases)


def test_an_outage_in_a_groups_test_costs_only_that_tests_runs(tmp_path):
    project = refunds(tmp_path)
    project.edit("agent.py", "seen = ", "assert len(LOG.read_text().splitlines()) <= 180\n    seen = ")
    assert project.run().gate == "undecided"
    project.take_calls()
    again = project.run()
    assert (again.gate, again.calls.reused) == ("fail", 180)


def test_values_that_differ_in_letter_case_are_one_group_and_a_column_with_no_group_is_named(tmp_path):
    project = refunds(tmp_path, 'groups = ["product", "text"]')
    project.edit("cases.csv", "ticket 9,Card", "ticket 9,CARD")
    trial = project.run()
    assert [len(group.cases) for group in trial.groups if group.label == "product=Card"] == [12]
    assert 'groups: no 3 cases share a value of "text", so it makes no group.' in trial.warnings
