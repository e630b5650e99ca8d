"""The status and the health check, while the database and the model really fail. benchmarks/status.py times them."""

import sqlite3
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import httpx
import pytest

from memtrial.reviewers import Reviewers
from memtrial_agents.models.openai import OpenAIModelConfig
from memtrial_memory import Memory, StoreError
from support.model_server import ModelServer, Response
from support.postgres import PostgresServer, create_database
from web.outages import execute, moved_away, read_only, stopped
from web.served import TOKEN, serving

BELIEF = {"key": "k", "text": "A text."}


@pytest.fixture(autouse=True)
def short_waits(monkeypatch):
    monkeypatch.setattr("memtrial.web.site._PROBE_SECONDS", 1)
    monkeypatch.setattr("memtrial.web.guard.READ_RETRY_SECONDS", 0)
    monkeypatch.setattr("memtrial.web.monitor._WRITABILITY_SECONDS", 0)
    monkeypatch.setattr("memtrial_memory.db.postgres._NEW_CONNECTION_SECONDS", 0.3)


@pytest.fixture(scope="module")
def server(postgres_programs):
    with PostgresServer(postgres_programs, "-c fsync=off") as server:
        yield server


def check(app, name="Database"):
    return next((each["result"], each["detail"]) for each in app.get("status")["checks"] if each["name"] == name)


def state(app):
    return check(app)[0], app.client.get("healthz").status_code


def until(is_so):
    deadline = time.monotonic() + 60
    while not is_so():
        assert time.monotonic() < deadline
        time.sleep(0.05)


@pytest.mark.parametrize("outage", [PostgresServer.frozen, stopped])
def test_everyone_can_see_that_the_database_is_gone_and_that_it_is_back(server, tmp_path, outage, monkeypatch):
    # The pool's pause between reconnections, as a long outage would have doubled it.
    monkeypatch.setattr("psycopg_pool.base.AttemptWithBackoff.INITIAL_DELAY", 200)
    with serving(create_database(server.url)[1], tmp_path) as app, ThreadPoolExecutor(8) as pool:
        token = Reviewers(app.memory).add("Ana", "approve")
        app.post("session", token=token)
        assert state(app) == ("ok", 200)

        def as_stranger(path, method="GET", **options):
            address = app.address + path
            return pool.submit(httpx.request, method, address, follow_redirects=True, trust_env=False, **options)

        with outage(server):
            public = [
                as_stranger("healthz", timeout=60),
                as_stranger("status", timeout=60),
                as_stranger("api/v1/status", headers={"Authorization": "Bearer unknown"}, timeout=60),
                as_stranger("api/v1/session", "POST", json={"token": token}, timeout=60),
            ]
            pages = [pool.submit(app.client.get, path) for path in ("memory", "status")]
            result, detail = check(app)
            assert (result, str(server.port) in detail) == ("failed", True)
            public, (memory, status) = ([each.result() for each in group] for group in (public, pages))
        assert [each.status_code for each in public] == [503, 200, 503, 503]
        assert all("Database failed" in each.text for each in (*public[1:], memory))
        assert not any(f":{server.port}/" in each.text for each in public)
        assert (memory.status_code, 'data-id="Database" data-state="failed"' in status.text) == (503, True)
        until(lambda: state(app) == ("ok", 200))
        app.post("beliefs", **BELIEF)


def test_a_request_waits_out_a_short_outage(server, tmp_path, monkeypatch):
    monkeypatch.setattr("memtrial.web.guard.READ_RETRY_SECONDS", 60)
    with serving(create_database(server.url)[1], tmp_path) as app, ThreadPoolExecutor(1) as pool:
        with server.frozen():
            write = pool.submit(app.post, "beliefs", **BELIEF)
            assert state(app) == ("failed", 503)
        assert write.result()["text"] == BELIEF["text"]


def test_a_read_only_server_has_failed_and_hears_of_a_sign_out_later(server, tmp_path):
    with serving(create_database(server.url)[1], tmp_path, token=TOKEN) as app:
        with read_only(server):
            app.post("session", token=TOKEN)
            until(lambda: state(app) == ("failed", 503))
            assert "is read-only" in check(app)[1] and "is read-only" in app.client.get("login").text
            app.post("beliefs", 503, **BELIEF)
            assert app.get("beliefs")["total"] == 0

            ((name, session),) = app.client.cookies.items()
            assert "It will tell the database" in app.post("session/end")["message"]
            assert app.client.get("api/v1/beliefs", headers={"Cookie": f"{name}={session}"}).status_code == 401
        app.post("session", token=TOKEN)
        until(lambda: state(app) == ("ok", 200) and Reviewers(app.memory).roster().has_ended(session))
        app.post("beliefs", **BELIEF)


def test_a_setting_that_reaches_only_new_connections_is_seen_and_is_not_kept_by_old_ones(server, tmp_path):
    name, url = create_database(server.url)
    with serving(url, tmp_path) as app:
        execute(server.url, f"ALTER DATABASE {name} SET default_transaction_read_only = on")
        assert state(app) == ("failed", 503)
        execute(server.url, f"SELECT pg_terminate_backend(pid, 5000) FROM pg_stat_activity WHERE datname = '{name}'")
        app.post("beliefs", 503, **BELIEF)
        time.sleep(0.3)
        execute(server.url, f"ALTER DATABASE {name} RESET default_transaction_read_only")
        time.sleep(0.3)
        assert state(app) == ("ok", 200)
        app.post("beliefs", **BELIEF)


def test_a_role_that_only_reads_is_noted_and_one_that_cannot_see_the_reviewers_lets_nobody_in(server, tmp_path):
    name, url = create_database(server.url)
    Memory.open(url).close()
    execute(url, f"CREATE ROLE {name} LOGIN", f"GRANT SELECT ON ALL TABLES IN SCHEMA public TO {name}")
    with serving(url.replace("postgres@", f"{name}@"), tmp_path) as app:
        assert state(app) == ("note", 200) and "may only read" in check(app)[1]
        execute(url, f"REVOKE SELECT ON access_events FROM {name}")
        assert "permission denied" in app.get("beliefs", 503)["error"]


def delete(store):
    for file in store.parent.glob("store.db*"):
        file.unlink()


def replace(store):
    Memory.open(store.with_name("backup.db")).close()
    store.with_name("backup.db").replace(store)


def copy_over(store):
    Memory.open(store.with_name("backup.db")).close()
    subprocess.run(["cp", store.with_name("backup.db"), store], check=True)


def delete_its_log(store):
    store.with_name("store.db-wal").unlink()


@pytest.mark.parametrize("lose", [delete, replace, copy_over, delete_its_log])
def test_a_sqlite_file_that_is_lost_takes_no_write(url, tmp_path, lose):
    with serving(url, tmp_path, token=TOKEN) as app:
        app.client.headers["Authorization"] = f"Bearer {TOKEN}"  # so the guard has no need of the database
        app.post("beliefs", **BELIEF)
        lose(tmp_path / "store.db")
        left = sorted(tmp_path.iterdir())
        assert state(app) == ("failed", 503) and "restart" in check(app)[1]
        app.post("beliefs", 503, key="b", text="Lost.")
        app.post("chat", 503, message="I live in Lisbon.")
        assert sorted(tmp_path.iterdir()) == left


def test_checkpoints_are_not_taken_for_a_file_that_is_copied_over(local, tmp_path):
    def churn():
        with closing(sqlite3.connect(tmp_path / "store.db", isolation_level=None, timeout=30)) as other:
            other.executescript("PRAGMA synchronous = OFF; CREATE TABLE filler (bytes BLOB)")
            for mode in ("PASSIVE", "PASSIVE", "FULL", "RESTART", "TRUNCATE") * 20:
                other.executescript(f"INSERT INTO filler VALUES (zeroblob(50000)); PRAGMA wal_checkpoint({mode})")

    with ThreadPoolExecutor(1) as pool:
        churning = pool.submit(churn)
        while not churning.done():
            local.memory.namespace.database.require_in_place()
        churning.result()
    local.post("beliefs", **BELIEF)
    assert local.memory.erase(key="k").scrubbed and state(local) == ("ok", 200)


def test_a_write_during_which_the_file_goes_is_not_acknowledged(tmp_path):
    with Memory.open(tmp_path / "store.db") as memory, pytest.raises(StoreError, match="deleted or moved"):
        memory.namespace.database.write(lambda tx: delete(tmp_path / "store.db"))


def test_a_folder_that_is_moved_back_is_used_again(tmp_path):
    with serving(str(tmp_path / "a" / "store.db"), tmp_path) as app:
        with moved_away(tmp_path / "a"):
            assert state(app) == ("failed", 503)
        assert state(app) == ("ok", 200)
        app.post("beliefs", **BELIEF)


def test_a_namespace_that_is_erased_has_failed(url, local):
    with Memory.open(url) as memory:
        memory.erase_namespace()
    assert state(local) == ("failed", 503) and "has been erased" in check(local)[1]


def test_the_models_status_is_that_of_its_latest_call_of_any_kind(url, tmp_path):
    calls = (
        ("Yes.", "status/model", {}, "ok"),
        (Response(400, "Broken"), "chat", {"message": "I live in Lisbon."}, "failed"),
        ('{"findings": [], "claims": []}', "observations", {"text": "It rains."}, "ok"),
        ("No JSON here.", "observations", {"text": "It snows."}, "failed"),
    )
    with (
        ModelServer(lambda request: "") as model,
        serving(url, tmp_path, OpenAIModelConfig(model="m", base_url=model.url), daily_cap=100) as app,
    ):
        for reply, route, body, result in calls:
            model.respond = lambda request, reply=reply: reply
            app.post(route, **body)
            assert check(app, "Model")[0] == result
