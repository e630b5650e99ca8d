"""`memtrial prune` frees old runs, and nothing that is still needed."""

import pytest

import memtrial
from deploy.conftest import team  # noqa: F401
from memtrial.trials.store import prune
from memtrial.trials.store.lease import TrialLease
from memtrial_memory import Memory
from support.suites import Project
from web.served import serving

KEPT = ("trials", "trial_cases", "reviews", "versions", "trial_notes")


@pytest.fixture
def project(tmp_path):
    return Project(tmp_path, 'return WRONG if "BAD" in request.memory else RIGHT', agent='version = "1"')


def trial_of(project, line, db, **options):
    project.write("treatment.md", f"- A plain note.\n- {line}\n")
    return project.run(db=db, **options)


def sql(db, statement):
    with Memory.open(db) as memory:
        query = statement.startswith("SELECT")
        return memory.namespace.database.write(lambda tx: (tx.rows if query else tx.execute)(statement))


def counts(db, *tables):
    return [sql(db, f"SELECT count(*) FROM {table}")[0][0] for table in tables]


def test_old_runs_go_and_what_a_review_or_a_ref_needs_stays(project, db_url):
    lines = ("Approved.", "Rejected.", "Staged.", "Old.", "BAD.")
    approved, rejected, staged, old, failed = (trial_of(project, line, db_url) for line in lines)
    memtrial.promote(approved, db=db_url)
    memtrial.rollback(db=db_url)
    memtrial.reject(rejected, reason="No.", db=db_url)
    with Memory.open(db_url) as memory:
        memory.versions.set_ref("staging", staged.treatment)
    assert memtrial.prune(db=db_url).trials == []
    sql(db_url, f"UPDATE trials SET updated_at = updated_at - {31 * 86_400_000_000}")
    recent = trial_of(project, "Recent.", db_url)
    sql(db_url, "INSERT INTO published_traces SELECT DISTINCT namespace_id, 'collector', id FROM runs")
    whole = {each.id: memtrial.load(each.id, db=db_url).to_html() for each in (approved, rejected, staged, recent)}
    runs, blocks, *kept = counts(db_url, "runs", "blocks", *KEPT)

    dry = memtrial.prune(db=db_url, dry_run=True)
    assert counts(db_url, "runs") == [runs] and memtrial.load(old.id, db=db_url)
    pruned = memtrial.prune(db=db_url)
    assert pruned.trials == dry.trials == [old.id, failed.id] and set(pruned.kept) == whole.keys() - {recent.id}
    assert pruned.runs == dry.runs == sum(len(case.runs) for each in (old, failed) for case in each.cases)
    assert counts(db_url, "runs", "blocks", *KEPT) == [runs - pruned.runs, blocks - 2, *kept]
    published = sql(db_url, "SELECT run_id FROM published_traces")
    assert set(published) == set(sql(db_url, "SELECT id FROM runs"))
    assert {id: memtrial.load(id, db=db_url).to_html() for id in whole} == whole
    assert sql(db_url, f"SELECT DISTINCT verdict FROM trial_cases WHERE trial_id = '{failed.id}'") == [("harmed",)]
    assert memtrial.prune(db=db_url).trials == []
    with Memory.open(db_url) as memory:
        assert memory.verify() and "BAD." in memory.versions.get(failed.treatment).text


def test_a_pruned_trial_says_so_everywhere_and_is_run_anew(project, tmp_path):
    db = str(tmp_path / "store.db")
    passed, failed = trial_of(project, "Fine.", db), trial_of(project, "BAD.", db)
    memtrial.prune(db=db, older_than=0)
    for ask in (memtrial.load, memtrial.blame, memtrial.propose, memtrial.publish):
        with pytest.raises(memtrial.NotFoundError, match=r"was pruned on .* gate was: fail.* memtrial run"):
            ask(failed.id, db=db)
    with pytest.raises(memtrial.MemtrialError, match="was pruned"):
        memtrial.promote(passed.id, db=db)
    with memtrial.Project.open(db=db) as opened:
        assert [each.state for each in opened.trials()] == ["fail, pruned", "pass, pruned"]
        assert opened.awaiting_review(opened.trials()) == []
    with serving(db, tmp_path) as app:
        assert "pruned" in app.client.get("").text and "was pruned" in app.get(f"trials/{passed.id}", 404)["error"]
        for page in (f"trials/{passed.id}", f"impact/{passed.id}"):
            assert "was pruned" in app.client.get(page).text

    again = trial_of(project, "Fine.", db)
    assert again.id != passed.id and (again.gate, again.calls.made) == ("pass", 30)
    assert "Fine." in memtrial.load(db=db).cases[0].item.treatment.text


def test_a_running_trial_is_left_alone_and_a_killed_one_goes_after_a_day(project, db_url):
    trial = trial_of(project, "Fine.", db_url, max_calls=10)
    ((calls_hash,),) = sql(db_url, "SELECT calls_hash FROM trials")
    with Memory.open(db_url) as memory, TrialLease(memory.namespace, calls_hash).held(wait=True):
        assert memtrial.prune(db=db_url, older_than=0).kept == [trial.id]
    sql(db_url, "UPDATE trials SET conclusion = NULL, gate = NULL, updated_at = 1")
    assert memtrial.prune(db=db_url, older_than=0).kept == [trial.id]
    sql(db_url, "UPDATE runs SET started_at = 1")
    assert memtrial.prune(db=db_url, older_than=0).runs == 10


def test_the_failure_that_an_approved_proposal_mends_stays(project, tmp_path):
    db = str(tmp_path / "store.db")
    failed = trial_of(project, "This is fine. This is BAD.", db)
    memtrial.promote(memtrial.propose(failed, db=db).trial, db=db)
    assert failed.id in memtrial.prune(db=db, older_than=0).kept


def test_a_prune_that_stops_midway_leaves_no_half_trial_and_the_next_finishes(project, db_url, monkeypatch):
    trial = trial_of(project, "Fine.", db_url)
    monkeypatch.setattr(prune, "_ROWS_A_TRANSACTION", 10)
    with memtrial.Project.open(db=db_url) as opened:
        database = opened.memory.namespace.database
        write = database.write

        def stop_once_runs_are_gone(work, **options):
            if database.read(lambda tx: tx.rows("SELECT count(*) FROM runs")) != [(30,)]:
                raise KeyboardInterrupt
            return write(work, **options)

        database.write = stop_once_runs_are_gone
        with pytest.raises(KeyboardInterrupt):
            opened.prune(older_than=0)
    assert counts(db_url, "runs") == [20]
    with pytest.raises(memtrial.NotFoundError, match="was pruned"):
        memtrial.load(db=db_url)
    pruned = memtrial.prune(db=db_url)
    assert (pruned.trials, pruned.runs, counts(db_url, "runs")) == ([trial.id], 20, [0])


def test_the_command_shrinks_the_file_and_says_what_it_freed(tmp_path):
    project = Project(tmp_path, 'return RIGHT | {"why": "x" * 50_000}')
    trial, store = project.run(), tmp_path / ".memtrial/memtrial.db"
    size = store.stat().st_size
    said = project.command("prune", "--older-than", 0).stdout
    assert f"Deleted 30 runs of 1 trial: {trial.id}." in said and "MB smaller" in said
    assert store.stat().st_size < size - 1_400_000


@pytest.mark.parametrize("days", [-1, float("nan"), float("inf"), "7", None])
def test_a_bad_age_is_refused(tmp_path, days):
    with memtrial.Project.open(db=str(tmp_path / "store.db")) as opened, pytest.raises(memtrial.InputError):
        opened.prune(older_than=days)


def test_the_writers_role_prunes_and_the_readers_cannot(project, team):  # noqa: F811
    team.make_tables()
    trial = trial_of(project, "Fine.", team.writer)
    assert memtrial.prune(db=team.reader, older_than=0, dry_run=True).trials == [trial.id]
    with pytest.raises(memtrial.StoreError, match="Connect as a role that may"):
        memtrial.prune(db=team.reader, older_than=0)
    assert memtrial.prune(db=team.writer, older_than=0).runs == 30
