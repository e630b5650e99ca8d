"""Promote, reject and roll back, on every database."""

from concurrent.futures import ThreadPoolExecutor

import pytest

import memtrial
from memtrial.releases import Reviews
from memtrial_memory import Memory
from support.suites import Project


@pytest.fixture
def memory(db_url, monkeypatch):
    monkeypatch.setenv("MEMTRIAL_DB", db_url)
    with Memory.open(db_url) as memory:
        yield memory


@pytest.fixture
def project(tmp_path, memory):
    project = Project(tmp_path, 'return WRONG if "BAD" in request.memory else RIGHT', cases=2)
    for name, rows in {"v1": "days,30\nold,x", "v2": "days,14\nnew,y", "v3": "days,7", "bad": "days,BAD"}.items():
        project.write(f"{name}.csv", f"key,text\n{rows}\n")
    return project


def held(memory):
    return {belief.key: belief.text for belief in memory.beliefs()}


def test_promoting_moves_live_and_invalidates_what_rested_on_a_changed_entry(project, memory):
    memtrial.promote(project.run("none", "v1.csv"))
    decision = memory.decide("Refund order 7.", because=[memory.history("days")[0].id])
    action = memory.plan(decision.id, "refund")
    trial = project.run("live", "v2.csv")
    assert trial.notes["impact"]["decisions"] == [{"id": decision.id, "text": "Refund order 7."}]
    assert memory.get(decision.id).status == "valid"

    done = project.command("promote", trial.id, "--by", "ops", "--reason", "New policy")
    assert (done.returncode, "1 decision invalidated, 1 action blocked" in done.stdout) == (0, True)
    assert (memory.versions.refs()["live"], held(memory)) == (trial.treatment, {"days": "14", "new": "y"})
    review = Reviews(memory).log()[0]
    assert (review.trial, review.outcome, review.actor, review.reason) == (trial.id, "approved", "ops", "New policy")

    assert project.command("rollback").returncode == 0
    assert (memory.versions.refs()["live"], held(memory)) == (trial.control, {"days": "30", "old": "x"})
    assert [memory.get(each.id).status for each in (decision, action)] == ["invalid", "blocked"]
    memory.verify()


def test_only_a_whole_passing_trial_of_live_is_promoted_without_an_override(project, memory):
    stale = project.run("v1.csv", "v3.csv")
    memtrial.promote(project.run("v1.csv", "v2.csv"))  # an unset live takes any control
    rejected = project.run("live", "v1.csv")
    memtrial.reject(rejected, reason="Not now")
    for trial, why in [
        (stale, "but live is"),
        (rejected, "it was rejected"),
        (project.run("live", "v3.csv", cases=["C0"]), "only a part"),
        (project.run("live", "v3.csv", max_calls=1), "undecided"),
        (project.run("live", "bad.csv"), "it failed"),
    ]:
        with pytest.raises(memtrial.ConflictError, match=why):
            memtrial.promote(trial)
    assert (len(memory.versions.log("live")), held(memory)["days"]) == (1, "14")

    with pytest.raises(memtrial.InputError, match="needs a reason"):
        memtrial.promote(override=True)
    memtrial.promote(override=True, reason="Legal says so")
    review = Reviews(memory).log()[0]
    assert (review.outcome, review.waived, held(memory)) == ("overridden", "it failed", {"days": "BAD"})
    assert "Override" in memory.versions.log("live")[0].reason


def test_a_third_value_is_kept_and_named_while_the_rest_ships(project, memory):
    memtrial.promote(project.run("none", "v1.csv"))
    trial = project.run("live", "v2.csv")
    memory.believe("days", "21")
    done = project.command("promote", trial.id)
    assert (done.returncode, 'Kept the newer belief under "days"' in done.stdout) == (0, True)
    assert (memory.versions.refs()["live"], held(memory)["days"]) == (trial.treatment, "21")
    assert "old" not in held(memory)


def test_of_two_promotions_at_once_one_wins(project, memory):
    memtrial.promote(project.run("none", "v1.csv"))
    trials = [project.run("live", name) for name in ("v2.csv", "v3.csv")]
    with ThreadPoolExecutor() as pool:
        failures = [future.exception() for future in [pool.submit(memtrial.promote, trial) for trial in trials]]
    assert sorted(type(failure).__name__ for failure in failures) == ["ConflictError", "NoneType"]
    assert memory.versions.refs()["live"] == trials[failures.index(None)].treatment


def test_each_rollback_goes_further_back_and_only_to_what_was_live(project, memory):
    first = project.run("v1.csv", "v2.csv")
    memtrial.promote(first)
    memtrial.promote(project.run("live", "v3.csv"))
    with pytest.raises(memtrial.InputError, match="never been live"):
        memtrial.rollback(project.run("live", "bad.csv").treatment)
    assert [memtrial.rollback().version_id for _ in range(2)] == [first.treatment, first.control]
    with pytest.raises(memtrial.InputError, match="earliest"):
        memtrial.rollback()


def test_what_agents_have_learned_can_be_trialled_and_is_what_production_then_recalls(project, memory):
    project.edit("memtrial.toml", "[fields]", '[memory]\ndelivery = "recall"\ntop_k = 1\nembedder = "hashed"\n[fields]')
    memtrial.promote(project.run("none", "v1.csv"))
    memory.believe("topic1", "Tickets on topic1 are linked.")
    project.take_calls()
    memtrial.promote(project.run("live", "now"))
    got = {call["memory"] for call in project.take_calls() if call["case"] == "C1"}
    recalled = memory.recall("ticket about topic1", k=1, at="live", embedder="hashed").block
    assert ("topic1" in recalled, recalled in got) == (True, True)


def test_erasing_a_text_takes_the_replies_and_causes_that_held_it(project, memory):
    project.set_agent('return {**(WRONG if "BAD" in request.memory else RIGHT), "echo": request.memory}')
    project.write("bad.csv", "key,text\ndays,BAD zebra-marker\n")
    trial = project.run("v1.csv", "bad.csv")
    memtrial.blame(trial)
    assert "zebra-marker" in memtrial.load().to_html()
    assert memory.erase(containing="zebra-marker", dry_run=True).remains_in == ()
    assert memory.erase(containing="zebra-marker").remains_in == ()
    erased = memtrial.load()
    assert erased.gate == "fail"
    assert "zebra" not in erased.to_json() + erased.to_html()
    again = project.run("v1.csv", trial.treatment)
    assert again.treatment != trial.treatment and "zebra" not in again.to_json() + again.to_html()


def test_erasure_says_that_a_case_still_holds_the_phrase(project, memory):
    project.edit("cases.csv", "ticket about topic1", "ticket from José Ñúñez")
    project.run("v1.csv", "v2.csv")
    for dry_run in (True, False):
        assert memory.erase(containing="JOSÉ ÑÚÑEZ", dry_run=dry_run).remains_in == ("cases.body",)
    asked = project.command("memory", "erase", "--containing", "José")
    assert (asked.returncode, "cases.body" in asked.stderr) == (0, True)


@pytest.mark.parametrize("objection", ["was rejected", "failed"])
def test_erasing_a_user_lets_no_edit_escape_what_stood_against_it(project, memory, objection):
    memory.scoped(user_id="7").believe("city", "Rome")
    memory.release(memory.snapshot())
    memory.believe("days", "BAD" if objection == "failed" else "14")
    trial = project.run("live", "now")
    if objection == "was rejected":
        memtrial.reject(trial, reason="Not now")
    memory.erase(where={"user_id": "7"})
    project.set_agent("return RIGHT")
    again = project.run("live", "now")
    assert (again.gate, again.treatment != trial.treatment) == ("pass", True)
    with pytest.raises(memtrial.ConflictError, match=f"by what was erased {objection}"):
        memtrial.promote(again)


def test_a_failure_lapses_when_the_entry_that_the_edit_added_is_erased(project, memory):
    memory.release(memory.snapshot())
    memory.believe("days", "14")
    memory.scoped(user_id="7").believe("city", "BAD")
    assert project.run("live", "now").gate == "fail"
    memory.erase(where={"user_id": "7"})
    assert memtrial.promote(project.run("live", "now")).version_id == memory.snapshot().id


def test_a_rollback_does_not_escape_a_rejection_of_what_erasure_left(project, memory):
    memory.believe("days", "30")
    memory.scoped(user_id="7").believe("city", "Rome")
    memory.release(first := memory.snapshot())
    memory.believe("days", "14")
    memory.release(memory.snapshot())
    memory.erase(where={"user_id": "7"})
    memtrial.reject(project.run("none", first.id), reason="Unlawful")
    with pytest.raises(memtrial.ConflictError, match="rejected"):
        memtrial.rollback()
