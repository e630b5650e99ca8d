"""A store of 0.1.0 lacks `runs.answer`. Whoever may not add that column can use the store without it."""

import gzip
import json
import re
import shutil
import subprocess
from contextlib import closing

import pytest

import memtrial
from deploy.guide import Team, example
from memtrial.api import Project
from memtrial.mcp.sql import select_tool
from memtrial.reviewers import Reviewers
from memtrial_memory import Memory, StoreError
from memtrial_memory.db import open_database
from released.record import HERE, answers
from released.test_promises import known_then, unpack
from support import ablations, conversations
from support.postgres import create_database, drop_database
from web.served import TOKEN, every_route, serving

RELEASE = HERE / "0.1.0"
EXPECTED = json.loads(gzip.decompress((RELEASE / "expected.json.gz").read_bytes()))


@pytest.fixture
def sqlite_file(tmp_path):
    return unpack(RELEASE, "store.db", tmp_path)


@pytest.fixture
def team(postgres):
    """The released dump, with the roles and grants of docs/examples."""
    name, url = create_database(postgres.url)
    team = Team(url)
    team.execute(url, f"CREATE EXTENSION vector; {example('roles.sql')}")
    dump = gzip.decompress((RELEASE / "postgres.sql.gz").read_bytes())
    dump = re.sub(rb"(?m)^COMMENT ON EXTENSION .*", b"", dump)  # the extension is the admin's
    restore = [postgres.programs / "psql", "-qv", "ON_ERROR_STOP=1", team.owner]
    subprocess.run(restore, input=dump, check=True, stdout=subprocess.DEVNULL)
    later = r".* ON (trial_leases|ablation_runs|builds) .*|, rankings"  # tables that are not there yet
    team.execute(team.owner, re.sub(later, "", example("grants.sql")))
    yield team
    drop_database(postgres.url, name)
    team.execute(postgres.url, f"DROP ROLE {', '.join(team.roles)}")


def is_upgraded(url):
    with closing(open_database(url, read_only=True)) as database:
        columns = dict(database.read(lambda tx: tx.rows(database.columns_sql, "runs")))
        recorded = database.read(lambda tx: tx.row("SELECT 1 FROM memtrial_migrations WHERE number = 8"))
    assert ("answer" in columns) == bool(recorded)
    return bool(recorded)


def exported_rows(memory, path):
    """Each table's rows, without NULLs and without the one column that the upgrade fills in."""
    memory.export_to(path)
    tables = {}
    for item in map(json.loads, path.read_text(encoding="utf-8").splitlines()[1:-1]):
        if isinstance(item, dict):
            columns, rows = item["columns"], tables.setdefault(item["table"], set())
        else:
            pairs = zip(columns, item, strict=True)
            rows.add(frozenset(pair for pair in pairs if pair[1] is not None and pair[0] != "user_text_id"))
    return tables


def read_everything(url, kind, folder, read_only=True):
    """Check the store against what 0.1.0 said of it, and return all that a reader can get from it."""
    expected = EXPECTED[kind]
    with Memory.open(url, read_only=read_only) as memory:
        trials = [Project(memory).load(id) for id in expected["asked"]["trials"]]
        reports, pages = [json.loads(trial.to_json()) for trial in trials], [trial.to_html() for trial in trials]
        finished = expected["answers"]["trials"][:2]
        assert known_then(reports[:2], finished) == finished
        assert "This is BAD." in pages[0]
        head = memory.verify(anchor=expected["head"]).head
        rows = exported_rows(memory, folder / "all.jsonl")
        select = select_tool(memory)
        assert select("SELECT COUNT(*) FROM (SELECT * FROM runs)")["rows"] == [[len(rows["runs"])]]
        replies = select("SELECT DISTINCT reply FROM runs ORDER BY reply")["rows"]
        assert [json.loads(reply) for (reply,) in replies] == [{"decision": "link"}, {"decision": "new"}]
    rows = {table: own for table, own in rows.items() if own}  # an upgrade adds empty tables
    return {"reports": reports, "pages": pages, "head": head, "rows": rows}


def upgrade(team, before, folder):
    """Trials can be read at once. An export waits for grants on the new tables, since it would leave them out."""
    Memory.open(team.owner).close()
    with Memory.open(team.reader, read_only=True) as memory:
        assert [Project(memory).load(id).to_html() for id in EXPECTED["postgres"]["asked"]["trials"]] == before["pages"]
        assert Project(memory).trials()
        with pytest.raises(StoreError, match="permission denied for table"):
            memory.export_to(folder / "part.jsonl")
    team.execute(team.owner, example("grants.sql"))


def resume(url, kind, folder):
    suite = shutil.copytree(RELEASE / "suite", folder / "suite")
    resumed = memtrial.run(suite, "none", suite / "treatment.md", db=url)
    assert (resumed.id, resumed.gate) == (EXPECTED[kind]["asked"]["trials"][2], "fail") and resumed.calls.made
    return resumed


def test_sqlite_is_read_as_it_is_and_the_first_writer_upgrades_it_whole(sqlite_file, tmp_path):
    released = sqlite_file.read_bytes()
    before = read_everything(sqlite_file, "sqlite", tmp_path)
    assert sqlite_file.read_bytes() == released and not is_upgraded(sqlite_file)

    Memory.open(sqlite_file).close()
    assert is_upgraded(sqlite_file) and read_everything(sqlite_file, "sqlite", tmp_path) == before
    resume(str(sqlite_file), "sqlite", tmp_path)


def test_a_sqlite_file_that_cannot_be_written_is_read_without_asking_for_read_only(sqlite_file, tmp_path):
    with sqlite_file.open("r+b") as file:  # an unknown write version stops even root, which permissions would not
        file.seek(18)
        file.write(b"\3")
    read_everything(sqlite_file, "sqlite", tmp_path, read_only=False)
    assert not is_upgraded(sqlite_file)


@pytest.mark.parametrize("read_only", [True, False])
def test_the_readers_role_reads_it_and_the_owner_upgrades_it_whole(team, tmp_path, read_only):
    before = read_everything(team.reader, "postgres", tmp_path, read_only)
    assert not is_upgraded(team.owner)

    upgrade(team, before, tmp_path)
    assert is_upgraded(team.owner) and read_everything(team.reader, "postgres", tmp_path, read_only) == before


def test_a_server_that_takes_no_writes_is_read_without_asking_for_read_only(team, tmp_path):
    team.execute(team.admin, "ALTER ROLE memtrial_owner SET default_transaction_read_only = on")  # as on a replica
    read_everything(team.owner, "postgres", tmp_path, read_only=False)
    assert not is_upgraded(team.owner)


def test_conversations_and_checks_wait_for_the_upgrade_and_cost_no_call_before_it(team, tmp_path):
    conversations.suite(tmp_path, conversations.PYTHON, bot_py="raise AssertionError('loaded')")
    with pytest.raises(StoreError, match=r"with conversations.*memtrial doctor"):
        conversations.run(tmp_path, db=team.writer)

    Memory.open(team.owner).close()
    team.execute(team.owner, example("grants.sql"))
    conversations.suite(tmp_path, conversations.PYTHON, bot_py=conversations.BOT)
    conversations.expect_harm(conversations.run(tmp_path, db=team.writer))


def test_the_writers_role_ablates_before_the_upgrade_and_resumes_and_prunes_after_it(team, tmp_path):
    project = ablations.desk(tmp_path, cases=1)
    assert "upgrade the store" in ablations.ablate(project, db=team.writer, max_calls=6).why

    Memory.open(team.owner).close()
    team.execute(team.owner, example("grants.sql"))
    assert [ablations.ablate(project, db=team.writer, max_calls=6).calls_reused for _ in range(2)] == [0, 6]
    assert memtrial.prune(db=team.writer, older_than=0).ablation_runs == 12


def test_the_writers_role_serves_the_app_before_the_upgrade_and_its_reviewers_after_it(team, tmp_path):
    with serving(team.writer, tmp_path, token=TOKEN) as app:
        app.post("session", token=TOKEN)
        action = app.get("actions")[0]["execution"]["action"]["id"]
        ids, answered = (app.get("trials")[-1]["id"], app.memory.beliefs()[0].id, action), set()
        for route in every_route():
            for path in {re.sub(r"\{.*?\}", id, route) for id in ids}:
                read = app.client.get(path, follow_redirects=True)
                assert read.status_code in (200, 400, 404, 405), (path, read.text)
                answered |= {route} if read.status_code == 200 else set()
        assert answered >= {"/", "/impact/{trial_id}", "/actions/{id}", "/tasks", "/experiments", "/ablations"}
        app.post("session/end")
        app.get("trials", 401)
        assert not is_upgraded(team.reader)

        Memory.open(team.owner).close()
        team.execute(team.owner, example("grants.sql"))
        app.post("session", token=Reviewers(app.memory).add("Ana", "approve"))
        ablations.ablate(ablations.desk(tmp_path, cases=1), db=team.writer)
        assert len(app.get("ablations")) == 1
        app.post(f"tasks/{app.post('tasks', text='Call Bo.')['task']['id']}/complete")
        assert app.post("session/end")["message"] == "You have signed out."
        Reviewers(app.memory).revoke("Ana")


def test_the_writers_role_resumes_a_trial_and_the_upgrade_keeps_it(team, tmp_path):
    expected = EXPECTED["postgres"]
    assert known_then(answers(team.writer, expected["asked"]), expected["answers"]) == expected["answers"]
    resumed = resume(team.writer, "postgres", tmp_path)
    before = read_everything(team.reader, "postgres", tmp_path)
    assert before["reports"][2]["cases"] == json.loads(resumed.to_json())["cases"]
    assert not is_upgraded(team.owner)

    upgrade(team, before, tmp_path)
    assert is_upgraded(team.owner) and read_everything(team.reader, "postgres", tmp_path) == before


def test_a_writer_stores_answers_once_the_owner_has_upgraded(team, tmp_path):
    Memory.open(team.owner).close()
    resume(team.writer, "postgres", tmp_path)
    with Memory.open(team.reader, read_only=True) as memory:
        stored = select_tool(memory)("SELECT DISTINCT reply, answer FROM runs WHERE answer IS NOT NULL")["rows"]
    assert stored and all(json.loads(reply) == json.loads(answer) for reply, answer in stored)


def test_its_export_from_before_the_upgrade_fills_a_new_store(sqlite_file, db_url, tmp_path):
    sqlite_file = sqlite_file.rename(tmp_path / "released.db")
    before = read_everything(sqlite_file, "sqlite", tmp_path)
    with Memory.open(db_url) as memory:
        memory.import_from(tmp_path / "all.jsonl")
    after = read_everything(db_url, "sqlite", tmp_path)
    assert (after["reports"], after["head"]) == (before["reports"], before["head"])
