"""What the store does with a system's trials: promotion, erasure, pruning and exports."""

import pytest

import memtrial
from memtrial.reports.html import render_html
from memtrial.reports.json_report import report_data
from memtrial_memory import ConflictError, Memory
from support.agents import write
from support.suites import run_command, verdicts
from support.systems import HISTORY, SystemProject, conversation
from web.served import serving

NOTES = {"notes.md": "- city: Porto\n", "more.md": "- city: Porto\n- pet: cat\n"}


@pytest.fixture
def project(tmp_path):
    return SystemProject(tmp_path)


def exported(memory, folder):
    memory.export_to(folder / "all.jsonl")
    return (folder / "all.jsonl").read_text()


def test_promoting_a_system_records_the_approval_and_changes_no_belief(project, db_url):
    where = {"suite": project.folder, "db": db_url}
    write(project.folder, NOTES)
    failed = project.run(db=db_url)
    project.system("new", 'hide = "pet"')
    passed = project.run(db=db_url)
    with serving(db_url, project.folder) as served:
        memory = served.memory
        memory.release(memtrial.read_memory(project.folder / "notes.md").version)
        before = memory.versions.refs(), memory.beliefs()
        assert "it failed" in str(served.post(f"trials/{failed.id}/promote", 409))
        standing = served.get(f"trials/{passed.id}/impact")
        assert (standing["obstacles"], standing["believes"], standing["is_system"]) == ([], 0, True)
        assert "only records your decision" in served.client.get(f"impact/{passed.id}").text

        assert served.post(f"trials/{passed.id}/promote", seen=standing["seen"])["ref"] == ""
        assert "This system is approved" in served.client.get(f"impact/{passed.id}").text
        with pytest.raises(ConflictError, match="already approved"):
            memtrial.promote(passed.id, **where)
        served.post(f"trials/{passed.id}/reject", reason="Too dear")
        with pytest.raises(ConflictError, match="it was rejected"):
            memtrial.promote(passed.id, **where)
        memtrial.promote(passed.id, override=True, reason="Worth it", **where)
        assert "obstacles" not in memtrial.load(passed.id, **where).notes

        assert [review["outcome"] for review in served.get("reviews")] == ["overridden", "rejected", "approved"]
        assert (memory.versions.refs(), memory.beliefs()) == before
        assert [change.operation for change in memory.changes(2)] == ["approve"] * 2
        memory.verify()


def test_a_system_cannot_build_on_one_that_failed_and_never_becomes_live_by_a_rollback(tmp_path):
    project = SystemProject(tmp_path, cases="id,customer,question,city\nA,ana,Where?,Porto\n")
    write(tmp_path, NOTES)
    failed = project.run()
    project.system("next", 'keep = "first"\nhide = "pet"')
    later = memtrial.run(tmp_path, tmp_path / "new.system.toml", tmp_path / "next.system.toml")
    with memtrial.Project.open(suite=tmp_path) as store:
        assert f"its control failed trial {failed.id}" in store.standing(later.id).obstacles
        done = run_command(tmp_path, "promote", failed.id, "--override", "--reason", "Meant")
        assert "is approved" in done.stdout and not store.memory.versions.refs()
        assert f"its control failed trial {failed.id}" not in store.standing(later.id).obstacles

        store.promote(memtrial.run(tmp_path, tmp_path / "old.system.toml", tmp_path / "notes.md"))
        with pytest.raises(memtrial.InputError, match="earliest version"):
            store.rollback()
        assert [belief.text for belief in store.memory.beliefs()] == ["city: Porto"]


@pytest.mark.parametrize("asked", [{"where": {"user_id": "ana"}}, {"containing": "LISBON"}], ids=["user", "phrase"])
def test_erasure_reaches_builds_hits_and_diagnoses(project, db_url, asked):
    trial = project.run(db=db_url)
    with Memory.open(db_url) as memory:
        assert "Lisbon" in exported(memory, project.folder)
        assert not memory.erase(containing="seconds") and not memory.erase(where={"user_id": "cy"})
        planned, done = memory.erase(dry_run=True, **asked), memory.erase(**asked)
        builds = 2 if "where" in asked else 1
        assert [(each.builds, each.trials, each.remains_in) for each in (planned, done)] == [
            (builds, (trial.id,), ())
        ] * 2
        left = exported(memory, project.folder)
        assert "Lisbon" not in left and "city: Oslo" in left and ("pet: cat" in left) == (builds == 1)
        assert memory.changes(1)[0].operation == "erase" and not memory.erase(**asked)
        memory.verify()

    stored = memtrial.load(trial.id, db=db_url)
    assert (stored.gate, verdicts(stored)) == ("fail", verdicts(trial))
    assert "was erased" in render_html(stored) and report_data(stored)["gate"] == "fail"
    with pytest.raises(memtrial.InputError, match="erasure"):
        memtrial.blame(stored, suite=project.folder, db=db_url)
    project.take_adds()
    again = project.run(db=db_url)  # the history still has her
    assert (again.id != trial.id, verdicts(again)) == (True, verdicts(trial))
    assert {scope["user_id"] for scope, _, _ in project.take_adds()} == {"ana"}


def test_the_only_user_of_a_suite_with_no_scope_can_be_erased(tmp_path):
    project = SystemProject(tmp_path, HISTORY[:2], "id,customer,question,city\nA,ana,Where?,Porto\n")
    write(tmp_path, {"memtrial.toml": (tmp_path / "memtrial.toml").read_text().replace("scope =", "# scope =")})
    project.run(db=tmp_path / "s.db")
    done = run_command(tmp_path, "memory", "erase", "--where", "user_id=ana", "--yes", "--db", "s.db")
    assert "builds (2), trials of systems (1)" in done.stdout
    assert not any(b"Lisbon" in path.read_bytes() for path in tmp_path.glob("s.db*"))


def test_prune_deletes_the_builds_that_no_remaining_trial_needs(project, db_url):
    first = project.run(db=db_url)
    project.set_history([conversation("ana", 3, "city is Faro"), conversation("ana", 9, "city is Porto"), HISTORY[2]])
    memtrial.reject(project.run(db=db_url).id, reason="Stale", db=db_url)
    assert memtrial.prune(older_than=1, db=db_url).builds == 0
    pruned = [memtrial.prune(older_than=0, dry_run=dry_run, db=db_url) for dry_run in (True, False)]
    assert [(list(each.trials), each.builds) for each in pruned] == [([first.id], 2)] * 2
    with Memory.open(db_url) as memory:
        assert "Lisbon" not in exported(memory, project.folder)
    project.take_adds()
    assert project.run(db=db_url).notes["diagnoses"][0]["entry"] == "city: Faro"
    assert not project.take_adds()


def test_an_export_carries_builds_and_hits_to_another_database(project, db_url):
    trial = project.run(db=project.folder / "first.db")
    with Memory.open(project.folder / "first.db") as first, Memory.open(db_url) as second:
        exported(first, project.folder)
        second.import_from(project.folder / "all.jsonl")
    project.take_adds()
    moved = project.run(db=db_url, repetitions=6)
    assert moved.notes["diagnoses"][0]["entry"] == "city: Lisbon" and not project.take_adds()
    assert report_data(memtrial.load(trial.id, db=db_url))["cases"] == report_data(trial)["cases"]
