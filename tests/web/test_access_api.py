"""Named reviewers, their roles and their sessions."""

import hashlib
import http.client
import json
import re
import shutil
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta

import pytest
from fastapi import APIRouter

from memtrial.cli import _exit_code
from memtrial.mcp.sql import select_tool
from memtrial.reviewers import SESSION_SECONDS, Reviewers
from memtrial.web.access import Access
from memtrial.web.site import open_site
from memtrial_agents.models.openai import OpenAIModelConfig
from memtrial_agents.models.titan import TitanEmbedder, find_embedder
from memtrial_memory import ConflictError, InputError, Memory
from memtrial_memory.db.migrate import schema_tables
from support import bedrock_server
from support.model_server import JsonServer, ModelServer
from web.served import TOKEN, every_route, incident, propose, serving, waiting_actions

BELIEF = {"key": "k", "text": "A text."}


def add(url, name, role="approve"):
    with Memory.open(url) as memory:
        return Reviewers(memory).add(name, role)


def bear(app, token):
    app.client.headers["Authorization"] = f"Bearer {token}"


def sign_in(app, token):
    """Returns the session, and leaves the client without it."""
    app.post("session", token=token)
    (session,) = app.client.cookies.values()
    app.client.cookies.clear()
    return session


def with_session(app, session, route="beliefs", method="GET"):
    cookie = {"Cookie": f"memtrial_session_{app.client.base_url.port}={session}"}
    return app.client.request(method, f"api/v1/{route}", headers=cookie, json={}).status_code


def every_row(memory):
    database = memory.namespace.database
    return database.read(lambda tx: {table: tx.rows(f"SELECT * FROM {table}") for table in schema_tables()})


@pytest.fixture(scope="module")
def furnished_once(tmp_path_factory):
    folder = tmp_path_factory.mktemp("furnished")
    failed, proposal, _ = propose(str(folder / "store.db"), folder)
    with Memory.open(folder / "store.db") as memory:
        return folder, (failed.id, proposal.id, incident(memory)[0].id, waiting_actions(memory)[0])


@pytest.fixture
def furnished(furnished_once, tmp_path):
    """The ids of a failed trial, a passed one, a belief and a held action, in the store at `url`."""
    shutil.copytree(furnished_once[0], tmp_path, dirs_exist_ok=True)
    return furnished_once[1]


@pytest.fixture
def command(url, monkeypatch, capsys):
    def run(*words, code=0):
        monkeypatch.setattr(sys, "argv", ["memtrial", "reviewers", *words, "--db", url])
        exit_code, printed = _exit_code(), capsys.readouterr()
        assert exit_code == code and "Traceback" not in printed.err, printed
        return printed.err if code else printed.out

    return run


def test_the_commands_add_list_and_revoke(command):
    assert "no store" in command("list", code=2)
    token = command("add", "Ana  Lima", "--role", "approve").strip()
    assert re.fullmatch(r"memtrial_token_\w{48}", token)
    assert "already a reviewer" in command("add", "ana lima", "--role", "read", code=2)
    for name in (" ", "a\x1b[0m", "x" * 101, "\u202eana", "\udcff"):
        assert "visible characters" in command("add", name, "--role", "read", code=2)
    assert 'Did you mean "Ana Lima"' in command("revoke", "Ana Lime", code=2)
    assert token not in command("revoke", token, code=2)
    assert "No reviewer is left" in command("revoke", "ANA LIMA")
    assert "already been revoked" in command("revoke", "Ana Lima", code=2)

    assert json.loads(command("add", "Ana Lima", "--role", "read", "--json"))["token"] != token
    listed = json.loads(command("list", "--json"))
    assert [(each["role"], bool(each["revoked_at"])) for each in listed] == [("approve", True), ("read", False)]
    assert "Ana Lima" in command("list")


def test_those_who_add_at_once_lose_no_row_and_share_no_name(db_url):
    def attempt(name):
        try:
            return reviewers.add(name, "read")
        except ConflictError:
            return None

    with Memory.open(db_url) as memory, ThreadPoolExecutor(8) as pool:
        reviewers = Reviewers(memory)
        tokens = list(filter(None, pool.map(attempt, "aabbccdd")))
        assert sorted(reviewers.roster().with_token(token).name for token in tokens) == list("abcd")


def test_a_running_server_locks_with_the_first_reviewer_and_stays_locked_without_the_last(app, db_url, tmp_path):
    app.get("beliefs")
    token = add(db_url, "Ana")
    app.get("beliefs", 401)
    session = sign_in(app, token)
    bear(app, token)
    app.post("beliefs", **BELIEF)

    Reviewers(app.memory).revoke("Ana")
    app.get("beliefs", 401)
    app.post("session", 401, token=token)
    add(db_url, "Ana")
    assert with_session(app, session) == 401
    Reviewers(app.memory).revoke("Ana")
    with serving(db_url, tmp_path, names=["memory.example.test"]) as restarted:
        restarted.get("beliefs", 401)
        restarted.post("session", 401, token="")


def test_a_change_that_was_held_back_does_not_outlast_a_revocation(url, local):
    body, token = json.dumps(BELIEF).encode(), add(url, "Ana")
    headers = {"Content-Type": "application/json", "Authorization": f"Bearer {token}", "Expect": "100-continue"}
    connection = http.client.HTTPConnection("127.0.0.1", local.client.base_url.port, timeout=30)
    connection.request("POST", "/api/v1/beliefs", headers={**headers, "Content-Length": len(body)})
    assert b"100 Continue" in connection.sock.recv(100)  # it has been let in
    Reviewers(local.memory).revoke("Ana")
    connection.send(body)
    assert (connection.getresponse().status, local.memory.beliefs()) == (401, [])
    connection.close()


def test_one_who_is_revoked_while_signing_in_gets_no_session_of_the_shared_token(url, tmp_path, monkeypatch):
    token = add(url, "Bo", "read")
    with serving(url, tmp_path, token=TOKEN) as app:
        start_session = app.site.sign_in.start_session

        def after_a_revocation(given):
            Reviewers(app.memory).revoke("Bo")
            assert with_session(app, "any") == 401  # this request has the server read the reviewers again
            return start_session(given)

        monkeypatch.setattr(app.site.sign_in, "start_session", after_a_revocation)
        app.post("session", token=token)
        app.post("beliefs", 401, **BELIEF)


def test_losing_the_reviewers_leaves_no_server_open(url, tmp_path):
    token, names = add(url, "Ana"), ["memory.example.test"]
    with serving(url, tmp_path, names=names) as shared, serving(url, tmp_path) as loopback:
        shared.memory.namespace.database.write(lambda tx: tx.execute("DELETE FROM access_events"))
        for app in (shared, loopback):
            bear(app, token)
            app.get("beliefs", 401)
        for file in tmp_path.glob("store.db*"):
            file.unlink()
        assert shared.get("beliefs", 503)["error"] == "Database failed. The database does not answer."
    with pytest.raises(InputError, match="needs sign-in"), open_site(Access.of("::1", names), None, 1, tmp_path, url):
        pass


def test_every_change_is_logged_under_who_signed_in(furnished, url, local):
    failed, proposal, belief, held = furnished
    before = local.memory.changes(1)[0].number
    local.post("session", token=add(url, "Ana"))

    local.post("beliefs", **BELIEF, actor="Bo")
    local.post(f"beliefs/{belief}/evidence", stance="retract", text="Wrong.", actor=" ")
    local.post("observations", text="The office has moved.")
    local.post("chat", message="I live in Lisbon.")
    local.post(f"actions/{held}/approve", actor="Bo")
    local.post(f"trials/{failed}/reject", reason="Harmful.", actor="Bo")
    local.post(f"trials/{proposal}/promote", actor="Bo")
    changes = [change for change in local.memory.changes(100) if change.number > before]
    assert len(changes) >= 6 and {change.actor for change in changes} == {"Ana (signed in)"}
    assert [review["actor"] for review in local.get("reviews")] == ["Ana (signed in)"] * 2


def test_a_route_that_never_asks_for_a_name_still_logs_the_reviewer(url, tmp_path, monkeypatch):
    later = APIRouter()
    later.add_api_route("/erase", lambda: app.memory.erase(key="k").beliefs, methods=["DELETE"])
    monkeypatch.setattr("memtrial.web.routes.server.api", later)
    with serving(url, tmp_path) as app:
        app.post("beliefs", **BELIEF)
        for name, role, status in (("Bo", "read", 403), ("Ana", "approve", 200)):
            bear(app, add(url, name, role))
            assert app.client.delete("api/v1/erase").status_code == status
        assert [(change.operation, change.actor) for change in app.memory.changes(1)] == [("erase", "Ana (signed in)")]


def test_the_single_token_logs_what_was_typed_but_cannot_pass_for_a_reviewer(url, tmp_path):
    add(url, "Ana")
    with serving(url, tmp_path, token=TOKEN) as app:
        bear(app, TOKEN)
        app.post("beliefs", **BELIEF, actor="Ana")
        for typed in ("Ana (signed in)", "Ana ( Signed\u200b In )", "Ana \uff08signed\xa0in\uff09"):
            assert "Leave that out" in app.post("beliefs", 400, key="b", text="B.", actor=typed)["error"]
        assert [change.actor for change in app.memory.changes(10)] == ["Ana"]


def test_a_reader_changes_nothing_through_any_route(furnished, url, tmp_path):
    with (
        ModelServer(lambda request: "Yes.") as model,
        serving(url, tmp_path, OpenAIModelConfig(model="m", base_url=model.url)) as app,
    ):
        memory = app.memory
        app.post("session", token=add(url, "Bo", "read"))
        # Whoever next reads through a writer logs that this has run out.
        memory.believe("sale", "A sale is on.", valid_to=datetime.now(UTC) + timedelta(seconds=0.2))
        time.sleep(0.2)
        before, answered = every_row(memory), set()
        for route in set(every_route()) - {"/api/v1/session", "/api/v1/session/end", "/login"}:
            for path in {re.sub(r"\{.*?\}", id, route) for id in furnished[1:]}:
                read = app.client.get(path, params={"query": "latency", "key": "latency.cause"})
                assert read.status_code in (200, 400, 404, 405), (path, read.text)
                answered |= {route} if read.status_code == 200 else set()
                for method in ("POST", "PUT", "PATCH", "DELETE"):
                    assert app.client.request(method, path, json=BELIEF).status_code == 403, path
        assert answered >= {"/", "/chat", "/status", "/memory/{id}", "/api/v1/recall", "/api/v1/chat"}
        assert (every_row(memory), model.requests) == (before, [])
        app.post("session/end")
        app.get("beliefs", 401)


def test_a_reader_pays_for_no_embedding_and_the_status_pays_rarely(url, tmp_path, monkeypatch):
    with JsonServer(lambda request: {"embedding": [1.0, 0.1]}) as bedrock:
        for name, value in bedrock_server.environment(bedrock).items():
            monkeypatch.setenv(name, value)
        with Memory.open(url, embedder=TitanEmbedder()) as memory:
            memory.believe("a", "cat")
        find_embedder.cache_clear()
        with serving(url, tmp_path) as app:
            bear(app, add(url, "Bo", "read"))
            assert "costs money" in app.get("recall", 403, query="pet")["error"]
            assert "you may only read" in app.client.get("status").text and len(bedrock.requests) == 1
            bear(app, add(url, "Ana"))
            assert app.get("recall", query="pet")
            assert all("a test query ran" in app.client.get("status").text for _ in range(3))
            assert len(bedrock.requests) == 3
        find_embedder.cache_clear()


def test_no_token_session_or_hash_gets_out(url, tmp_path, local, caplog):
    token = add(url, "Ana")
    session = sign_in(local, token)
    bear(local, token)
    local.post("chat", message=f"Remember that I use {token} and {session}")
    local.memory.export_to(tmp_path / "all.jsonl")
    select = select_tool(local.memory)
    with pytest.raises(InputError, match="no such table"):
        select("SELECT * FROM access_events")

    stored, hashes = repr(every_row(local.memory)), [hashlib.sha256(s.encode()).hexdigest() for s in (token, session)]
    assert all(each in stored for each in hashes) and token not in stored and session not in stored
    shown = [(tmp_path / "all.jsonl").read_text(), caplog.text, select.__doc__, repr(local.site)]
    shown += [local.client.get(path).text for path in ("chat", "status", "api/v1/changes")]
    assert not [secret for secret in (token, session, *hashes) if secret in "".join(shown)]
    for stolen in hashes:  # a role that can read the store gains nothing by it
        bear(local, stolen)
        assert with_session(local, stolen) == 401
    assert local.memory.erase(containing="Ana").remains_in == ("changes.actor", "access_events.name")


def test_an_import_keeps_the_reviewers_of_the_store_that_it_fills(db_url, tmp_path):
    add(tmp_path / "old.db", "Old")
    with Memory.open(tmp_path / "old.db") as old:
        old.export_to(tmp_path / "all.jsonl")
    token = add(db_url, "New")
    with Memory.open(db_url) as memory:
        memory.import_from(tmp_path / "all.jsonl")
        roster = Reviewers(memory).roster()
    assert list(roster.reviewers.values()) == [roster.with_token(token)]


@pytest.mark.parametrize("is_named", [False, True])
def test_signing_out_ends_that_session_on_every_server_for_good(url, tmp_path, is_named):
    token = add(url, "Ana") if is_named else TOKEN
    with serving(url, tmp_path, token=TOKEN) as first, serving(url, tmp_path, token=TOKEN) as second:
        ended, other = sign_in(first, token), sign_in(first, token)
        assert with_session(second, ended) == with_session(first, ended, "session/end", "POST") == 200
        assert with_session(first, ended) == with_session(second, ended) == 401
    with serving(url, tmp_path, token=TOKEN) as restarted:
        assert (with_session(restarted, ended), with_session(restarted, other)) == (401, 200)


def test_a_reviewers_session_runs_out(url, local):
    session = sign_in(local, add(url, "Ana"))
    roster = Reviewers(local.memory).roster()
    assert roster.with_session(session, time.time() + SESSION_SECONDS - 60)
    assert not roster.with_session(session, time.time() + SESSION_SECONDS + 1)


def test_two_servers_on_one_host_both_stay_signed_in(url, tmp_path):
    with serving(url, tmp_path, token=TOKEN) as a, serving(str(tmp_path / "b.db"), tmp_path, token=TOKEN + "b") as b:
        b.client.cookies = a.client.cookies.jar
        a.post("session", token=TOKEN)
        b.post("session", token=TOKEN + "b")
        assert len(a.client.cookies) == 2 and a.get("beliefs") == b.get("beliefs")
        b.post("session/end")
        a.get("beliefs")
