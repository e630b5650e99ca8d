"""A rejection or a failure follows the version through any later trial, and the reports say so."""

import pytest

import memtrial
from memtrial import releases
from memtrial.reports.markdown import render_markdown
from memtrial_memory import Memory
from support.approvals import MEMORIES, Desk, amend_conclusion


@pytest.fixture
def desk(tmp_path, monkeypatch):
    monkeypatch.setenv("MEMTRIAL_DB", f"sqlite:///{tmp_path / 'store.db'}")
    return Desk(tmp_path)


def refused(trial, why):
    """`promote` refuses, and no report says otherwise."""
    with pytest.raises(memtrial.ConflictError, match=why):
        memtrial.promote(trial)
    stored = memtrial.load(trial.id)
    assert (
        stored.gate == "pass"
        and stored.headline.startswith("Passed, but cannot be promoted")
        and why in stored.headline
    )
    assert "✅" not in render_markdown(stored)


def ships(trial):
    assert memtrial.load(trial.id).headline.startswith("Ship")
    assert memtrial.promote(trial).version_id == trial.treatment


def test_a_rejection_stands_against_a_fresh_trial_until_it_is_overridden(desk, db_url, monkeypatch):
    monkeypatch.setenv("MEMTRIAL_DB", db_url)
    first = desk.run("old.md", "fine.md")
    memtrial.reject(first, reason="no")
    again = desk.run("old.md", "fine.md", fresh=True)
    assert f"was rejected in trial {first.id}" in again.headline
    refused(again, f"that version was rejected in trial {first.id}")
    memtrial.promote(again, override=True, reason="Agreed after all")
    with memtrial.Project.open() as project:
        review = project.reviews()[0]
    assert (review.outcome, first.id in review.waived) == ("overridden", True)
    assert memtrial.load(again.id).headline.startswith("Passed, and is live")


@pytest.mark.parametrize("options", [{}, {"cases": ["C1"]}, {"fail_fast": True}])
def test_a_failure_stands_against_a_lucky_rerun(desk, options):
    failed = desk.fail(**options)
    again = desk.run("old.md", "new.md", fresh=True)
    assert f"failed trial {failed.id}" in again.headline
    refused(again, f"that version failed trial {failed.id}")


@pytest.mark.parametrize("control", ["none", "fine.md", "new.md"])
def test_a_failure_stands_from_another_control(desk, control):
    failed = desk.fail()
    refused(desk.run(control, "new.md"), f"failed trial {failed.id}")


@pytest.mark.parametrize("text", ["* Be kind.\n\n* BAD  rule\n\n", "- BAD rule.\n- Be kind.\n"])
def test_a_failure_stands_against_a_cosmetic_edit(desk, text):
    failed = desk.fail()
    desk.write("tidy.md", text)
    refused(desk.run("old.md", "tidy.md"), f"differs only in layout failed trial {failed.id}")
    refused(desk.run("tidy.md", "brief.md"), f"its control failed trial {failed.id}")


def test_a_real_fix_of_a_failed_edit_ships(desk):
    desk.fail()
    desk.write("fixed.md", "- Be kind.\n- BAD rule, except for refunds.\n")
    ships(desk.run("old.md", "fixed.md"))


def test_a_failure_with_the_arms_swapped_does_not_stop_the_edit(desk):
    desk.fail()
    ships(desk.run("new.md", "old.md"))


def test_being_worse_than_a_rival_does_not_stop_an_edit_that_costs_live_nothing(desk):
    desk.set_agent('return WRONG if case == "C1" and "GOOD" not in request.memory else RIGHT')
    desk.write("rival.md", "- Be kind.\n- GOOD rule.\n")
    memtrial.promote(desk.run("none", "old.md"))
    assert desk.run("rival.md", "fine.md").gate == "fail"
    ships(desk.run("live", "fine.md"))


def test_a_failed_control_does_not_go_live_by_promotion_or_by_rollback(desk, db_url, monkeypatch):
    monkeypatch.setenv("MEMTRIAL_DB", db_url)
    failed = desk.fail()
    built_on = desk.run("new.md", "brief.md")
    refused(built_on, f"its control failed trial {failed.id}")
    desk.write("more.md", MEMORIES["brief.md"] + "- Be calm.\n")
    refused(desk.run("brief.md", "more.md"), f"builds on a version that failed trial {failed.id}")

    memtrial.promote(built_on, override=True, reason="Needed today")
    with pytest.raises(memtrial.ConflictError, match=f"failed trial {failed.id}"):
        memtrial.rollback()
    with pytest.raises(memtrial.InputError, match="needs a reason"):
        memtrial.rollback(override=True)
    assert memtrial.rollback(override=True, reason="The lesser evil").version_id == failed.treatment
    with memtrial.Project.open() as project:
        assert project.reviews()[0].waived == f"that version failed trial {failed.id}"


def test_rollback_refuses_a_version_that_failed_after_it_shipped(desk):
    memtrial.promote(desk.run("old.md", "new.md"))
    memtrial.rollback()
    failed = desk.fail()
    with pytest.raises(memtrial.ConflictError, match=f"failed trial {failed.id}"):
        memtrial.rollback(failed.treatment)


def test_rollback_may_undo_an_edit_that_helped(desk):
    memtrial.promote(desk.run("new.md", "old.md"))
    undoing = desk.fail()
    assert memtrial.rollback().version_id == undoing.treatment


@pytest.mark.parametrize("agent", ["", 'version = "1"'])
def test_a_failure_lapses_when_the_key_makes_the_same_replies_pass(desk, agent):
    desk = Desk(desk.folder, agent)
    desk.fail(lasting=True)
    desk.edit("key.csv", "C1,link", "C1,link|new")
    ships(desk.run("old.md", "new.md"))


@pytest.mark.parametrize(
    ("old", "new"), [("C0,link", "C0,link|new"), ("C1,link", "C1,link|hold"), ("C1,link", "C1,*"), ("C1,link\n", "")]
)
def test_a_failure_outlasts_any_other_change_to_the_key(desk, old, new):
    desk.edit("memtrial.toml", '"new"]', '"new", "hold"]')
    failed = desk.fail()
    desk.edit("key.csv", old, new)
    if not new:
        desk.edit("cases.csv", "C1,ticket about topic1\n", "")
    refused(desk.run("old.md", "new.md"), f"failed trial {failed.id}")


def test_a_pass_under_an_older_key_does_not_answer_a_later_failure(desk):
    desk.edit("key.csv", "C1,link", "C1,link|new")
    lenient = desk.run("old.md", "new.md")
    desk.edit("key.csv", "C1,link|new", "C1,link")
    refused(lenient, f"failed trial {desk.fail().id}")


def test_a_failure_whose_runs_are_gone_stands_whatever_the_key(desk):
    failed = desk.fail()
    with memtrial.Project.open() as project:
        project.memory.namespace.database.write(lambda tx: tx.execute("DELETE FROM runs"))
    refused(desk.run("old.md", "new.md"), f"failed trial {failed.id}")
    desk.edit("key.csv", "C1,link", "C1,link|new")
    refused(desk.run("old.md", "new.md"), f"failed trial {failed.id}")


def test_a_failure_lapses_when_its_harm_is_accepted(desk):
    failed = desk.fail()
    again = desk.run("old.md", "new.md")
    amend_conclusion(again, accepted=[("triage", "C0")])
    refused(again, f"failed trial {failed.id}")
    amend_conclusion(again, accepted=[("triage", "C1")])
    assert memtrial.promote(again).accepted == (("triage", "C1"),)


@pytest.mark.parametrize("override", [False, True])
def test_a_failure_that_lands_just_before_the_commit_stops_it(desk, db_url, monkeypatch, override):
    monkeypatch.setenv("MEMTRIAL_DB", db_url)
    passed, release = desk.run("old.md", "new.md"), releases.release

    def late(*arguments, **options):
        desk.fail()
        return release(*arguments, **options)

    monkeypatch.setattr(releases, "release", late)
    with pytest.raises(memtrial.ConflictError, match="just changed" if override else "failed trial"):
        memtrial.promote(passed, override=override, reason="Go")
    with Memory.open(db_url) as memory:
        assert (memory.versions.refs(), memtrial.Project(memory).reviews()) == ({}, [])
