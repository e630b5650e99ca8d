import hashlib
from functools import partial

import pytest

import memtrial
from memtrial.arms.blocks import Block
from memtrial.arms.placebos import FILLERS, placebo
from memtrial.sources import read_memory
from memtrial.trials.store.runs import RunStore
from memtrial.verdicts.calls import PLACEBOS, Outcome
from memtrial.verdicts.words import Status
from support.schedules import FAIL, MISSING, PASS, Played, chance, suite
from support.suites import Project, verdicts

NO_ANSWER = Outcome(1, Status.CRASHED, blank=True)
FRAGILE, HARMED = ("inconclusive", "fragile"), ("harmed", "confirmed")
ON = "placebo = true\nversion = 1"
ANY_EDIT_BREAKS_C1 = 'return WRONG if case == "C1" and request.memory.count("\\n") > 1 else RIGHT'


def borderline(*cases, breaking=(7,), fault=None, during=None):
    """These cases are wrong with the edit, and with the placebos in `breaking`."""

    def outcome(call):
        if fault and call.phase == during:
            return fault
        return FAIL if call.subject in cases and (call.arm == "treatment" or call.placebo in breaking) else PASS

    return outcome


def block_of(folder, text):
    (folder / "memory.md").write_text(text, encoding="utf-8")
    version = read_memory(folder / "memory.md").version
    return Block(version.id, version, range(len(version.entries)))


def test_a_case_that_one_placebo_breaks_is_fragile_and_only_strict_minds():
    played = Played(suite(40), borderline(0))
    assert (played.gate, played.verdicts[0], played.schedule.cases[0].placebos.excuse) == (
        "pass",
        FRAGILE,
        ("control", 7),
    )
    assert Played(suite(40), borderline(0), strict=True).gate == "undecided"


def test_harm_stands_when_placebos_leave_the_case_alone():
    played = Played(suite(40), borderline(0, breaking=()))
    assert (played.gate, played.verdicts[0], played.count("placebo_test")) == ("fail", HARMED, 0)
    assert {call.subject for call in played.calls if call.phase == "placebo"} == {0}


def test_harm_stands_when_it_is_far_worse_than_the_worst_placebo():
    def outcome(call):
        return PASS if call.subject else chance(0 if call.arm == "treatment" else 0.7 if call.placebo else 1, call)

    played = Played(suite(40), outcome)
    assert (played.verdicts[0], played.count("placebo_test") > 0) == (HARMED, True)


def test_harm_to_a_second_field_stands_though_a_placebo_breaks_the_first():
    def outcome(call):
        return PASS if call.subject else Outcome(0b11 if call.arm == "treatment" else call.placebo == 7)

    assert Played([each._replace(field_count=2) for each in suite(40)], outcome).verdicts[0] == HARMED


@pytest.mark.parametrize(("mending", "verdict"), [((2, 5, 9), FRAGILE), ((2, 5), HARMED), (range(1, 13), HARMED)])
def test_a_steady_harm_that_fillers_make_come_and_go_is_fragile(mending, verdict):
    def outcome(call):
        return FAIL if (call.subject, call.arm) == (0, "treatment") and call.placebo not in mending else PASS

    assert Played(suite(40), outcome).verdicts[0] == verdict


@pytest.mark.parametrize(
    ("subjects", "cases"),
    [(suite(19), [0]), (suite(40), [0, 10, 20]), (suite(100), [0, 1, 2]), (suite(40, placebos=False), [0])],
    ids=["too small", "over 5%", "three in a group", "off"],
)
def test_a_pattern_is_never_excused_and_pays_for_no_placebo(subjects, cases):
    played = Played(subjects, borderline(*cases))
    assert ({played.verdicts[case] for case in cases}, played.count("placebo")) == ({HARMED}, 0)


@pytest.mark.parametrize("during", ["placebo", "placebo_test"])
@pytest.mark.parametrize("fault", [MISSING, NO_ANSWER, FAIL])
def test_an_outage_is_no_evidence_of_fragility(fault, during):
    recovered = (fault, during) == (FAIL, "placebo")  # in time for the fresh runs to settle it
    breaking = () if during == "placebo" else (7,)
    played = Played(suite(40), borderline(0, breaking=breaking, fault=fault, during=during))
    assert (played.gate, played.verdicts[0], played.schedule.finished) == ("fail", HARMED, recovered)


def test_an_agent_that_starts_to_guess_is_no_evidence_of_fragility():
    def outcome(seed, call):
        return chance(0.5, seed, call) if call.phase.startswith("placebo") else borderline(0)(call)

    assert sum(Played(suite(20), partial(outcome, seed)).gate == "pass" for seed in range(20)) <= 1


def test_a_flaky_case_is_seldom_called_fragile_when_placebos_do_nothing():
    def outcome(seed, call):
        return PASS if call.subject else chance(0.4 if call.arm == "treatment" else 0.9, seed, call)

    verdicts = [Played(suite(20), partial(outcome, seed)).verdicts[0] for seed in range(40)]
    assert verdicts.count(HARMED) >= max(20, 3 * verdicts.count(FRAGILE))


@pytest.mark.parametrize(("with_placebos", "gate", "verdict"), [(0.7, "pass", FRAGILE), (0.97, "fail", HARMED)])
def test_a_group_must_beat_the_placebos_too(with_placebos, gate, verdict):
    def outcome(call):
        if call.phase == "screen":
            return FAIL if call.subject < 7 and call.arm == "treatment" and not call.number else PASS
        rate = 0.7 if call.arm == "treatment" else with_placebos if call.placebo else 1
        return chance(rate if call.subject < 10 else 1, call)

    played = Played(suite(40), outcome)
    assert (played.gate, played.groups) == (gate, {"0": verdict})


def test_a_fragile_case_passes_a_real_trial_and_its_placebo_runs_are_kept_apart_and_reused(
    tmp_path, db_url, monkeypatch
):
    project = Project(tmp_path, ANY_EDIT_BREAKS_C1, cases=20, agent=ON)
    trial = project.run(db=db_url)
    case = memtrial.load(trial.id, suite=tmp_path, db=db_url).cases[1]
    assert (trial.gate, (case.verdict, case.reason), case.placebos.arm) == ("pass", FRAGILE, "control")
    assert case.control.passed == case.control.runs == case.treatment.runs
    calls = project.take_calls()
    assert trial.calls.made == len(calls) == 19 * 10 + len(case.runs) + len(case.placebo_runs)
    assert any(all(filler in call["memory"] for filler in case.placebos.fillers) for call in calls)
    seeds = [run.result.seed for each in trial.cases for run in (*each.runs, *each.placebo_runs)]
    assert len(set(seeds)) == len(seeds)

    project.write("other.md", "- A plain note.\n- Another.\n")
    lookups, reusable = [], RunStore.reusable
    monkeypatch.setattr(RunStore, "reusable", lambda *arguments: lookups.append(1) or reusable(*arguments))
    later = project.run(treatment="other.md", db=db_url).cases[1]
    assert len(lookups) == 2  # one for screening, and one for all of the case's placebos
    origins = {(run.call.phase, run.origin) for run in later.placebo_runs}
    assert (later.reason, origins) == ("fragile", {("placebo", "reused"), ("placebo_test", "made")})


def test_harm_stands_until_its_placebos_have_run(tmp_path):
    project = Project(tmp_path, ANY_EDIT_BREAKS_C1, cases=20, agent=ON)
    stopped = project.run(max_calls=230)
    assert (stopped.gate, stopped.cases[1].placebos.finished, stopped.conclusion.finished) == ("fail", False, False)
    resumed = project.run()
    assert (resumed.id, resumed.gate) == (stopped.id, "pass")
    memtrial.promote(resumed, reason="Fragile")


@pytest.mark.parametrize("start", [220, 235, 330])
def test_placebos_that_got_no_answer_run_again(tmp_path, start):
    down = f'if len(LOG.read_text().splitlines()) > {start} and not LOG.with_name("up").exists():\n    return "Down"'
    project = Project(tmp_path, f"{down}\n{ANY_EDIT_BREAKS_C1}", cases=20, agent=ON)
    spoilt = project.run()
    assert (spoilt.gate, spoilt.cases[1].placebos.finished, spoilt.conclusion.finished) == ("fail", False, False)
    project.write("up", "")
    project.take_calls()
    again = project.run()
    assert (again.id, again.gate, {call["case"] for call in project.take_calls()}) == (spoilt.id, "pass", {"C1"})


def test_a_fragile_case_can_be_accepted_under_strict(tmp_path):
    project = Project(tmp_path, ANY_EDIT_BREAKS_C1, cases=20, agent=ON)
    held = project.run(strict=True)
    assert (held.gate, held.conclusion.why.endswith("has 1 fragile case")) == ("undecided", True)
    memtrial.accept(held, cases=["C1"], reason="Known")
    assert project.run(strict=True).gate == "pass"


def test_fail_fast_goes_past_a_fragile_case_and_stops_at_real_harm(tmp_path):
    body = f'if edited and case == "C5":\n    return WRONG\n{ANY_EDIT_BREAKS_C1}'
    trial = Project(tmp_path, body, cases=60, agent=ON).run(fail_fast=True, concurrency=1)
    assert [verdicts(trial)[case] for case in ("C1", "C5", "C59")] == [FRAGILE, HARMED, ("inconclusive", "budget")]
    assert trial.cases[5].placebos == (True, None, ())


def test_placebos_are_off_for_a_python_agent_unless_it_asks(tmp_path):
    assert Project(tmp_path, ANY_EDIT_BREAKS_C1, cases=20).run().gate == "fail"


@pytest.mark.parametrize(
    "text",
    [
        "",
        "- One.\n- Two.",
        "---\nname: a\n---\n# Steps\n\n1. First.\n2. Second.\n\nA paragraph.\n\n* A bullet.\n  More.\n",
    ],
)
def test_a_placebo_only_adds_whole_filler_lines(tmp_path, text):
    block = block_of(tmp_path, text)
    for number in range(1, PLACEBOS + 1):
        padded = placebo(block, number)
        kept = [line for line in padded.text.splitlines() if line and not line.endswith(FILLERS)]
        assert kept == [line for line in block.text.splitlines() if line]
        assert [entry for entry in padded.entries if entry.text not in FILLERS] == list(block.entries)
        assert 1 <= len(padded.fillers) == len(padded.entries) - len(block.entries) <= 3
        assert ("1. First.\n2. Second." in padded.text) == ("First" in text)


def test_the_placebos_never_change(tmp_path):
    """Stored trials rebuild theirs."""
    block = block_of(tmp_path, "# Notes\n\n- One.\n- Two.\n\nA paragraph.\n")
    texts = [placebo(block, number).text for number in range(1, PLACEBOS + 1)]
    assert (len(set(texts)), hashlib.sha256("".join(texts).encode()).hexdigest()[:12]) == (PLACEBOS, "408a491d435c")
