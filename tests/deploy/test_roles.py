"""The roles of docs/examples, made by its own SQL."""

import json
import sys

import psycopg
import pytest

from deploy.guide import example
from effects.rig import Rig
from memtrial.demos.provider import Provider
from memtrial_agents.chat import Chat
from memtrial_agents.models.openai import OpenAIModelConfig
from memtrial_memory import Memory
from memtrial_memory.db.migrate import _scripts, schema_tables
from support.model_server import ModelServer
from support.suites import Project
from support.systems import SystemProject

APPEND_ONLY = """changes events texts evidence links policies receipts action_steps versions version_entries ref_moves
                 reviews holdout_uses holdout_spent turns"""


def test_the_writer_ships_a_change_and_the_reader_can_only_look(team, memtrial, tmp_path, monkeypatch):
    memtrial("doctor", "--db", team.owner)
    team.execute(team.owner, example("grants.sql"))
    body = """
        if Path(__file__).with_name("down").exists():
            raise ValueError("The service is down.")
        return WRONG if "BAD" in request.memory else RIGHT
    """
    project = Project(tmp_path, body, cases=2)
    project.write("treatment.md", "- A plain note.\n- This is fine. This is BAD.\n")

    monkeypatch.setenv("MEMTRIAL_DB", team.writer)
    project.write("down", "")
    memtrial("run", *project.ARMS, code=3)
    (tmp_path / "down").unlink()
    memtrial("run", *project.ARMS, code=1)  # resumed, in place of the runs that failed
    assert "added: This is BAD." in memtrial("blame")
    memtrial("propose")
    memtrial("promote")
    memtrial("rollback")
    belief = memtrial("memory", "believe", "limit", "Refund up to 300 dollars.")[:12]
    decision = memtrial("memory", "decide", "Refund order 17.", "--because", belief)[:12]
    memtrial("memory", "plan", decision, "refund")
    assert "Blocked: actions 1" in memtrial("memory", "believe", "limit", "Refund up to 200 dollars.")
    for owners in (["erase", "--key", "limit", "--yes"], ["reembed", "hashed"]):
        assert "Connect as a role that may" in memtrial("memory", *owners, code=3)
    head = memtrial("memory", "verify")

    monkeypatch.setenv("MEMTRIAL_DB", team.reader)
    assert "200 dollars" in memtrial("memory", "recall", "refund") and "pass" in memtrial("trials")
    assert "+ Refund up to 200 dollars." in memtrial("memory", "diff", "live", "now")
    assert "300 dollars" in memtrial("memory", "why", decision) and "blocked" in memtrial("actions", "list")
    memtrial("report", "--json", "out.json")
    assert json.loads((tmp_path / "out.json").read_text())["gate"] == "pass"
    memtrial("doctor")
    project.take_calls()
    for write in (["memory", "believe", "a", "b"], ["promote"], ["reject", "--reason", "no"], ["run", *project.ARMS]):
        assert "Connect as a role that may" in memtrial(*write, code=3)
    assert memtrial("memory", "verify") == head and project.take_calls() == []

    assert "Erased" in memtrial("memory", "erase", "--key", "limit", "--yes", "--db", team.owner)


def test_the_writer_works_actions_and_chats(team):
    team.make_tables()
    with Provider() as provider, Memory.open(team.writer) as memory:
        rig = Rig(team.writer, memory, provider)
        rig.plan("1")
        large = rig.plan("2", 90_000)
        assert rig.sweep_here() == {"done": 1, "held": 1}
        rig.actions.approve(large)
        assert rig.sweep_here() == {"done": 1} and len(provider.ledger) == 2

        for _ in range(2):  # the second use of a belief updates the first
            with Memory.open(team.writer) as agent:
                agent.recall("charged twice", k=1)
        assert rig.rows("SELECT times FROM uses") == [(2,)]

        with ModelServer(lambda request: "{}") as server:
            model = OpenAIModelConfig(model="gpt-4o-mini", base_url=server.url)
            with Chat(memory, model) as chat:
                chat.say("Hello.")
                assert server.requests and len(chat.turns()) == 1
        memory.verify()


def test_the_log_is_append_only_for_the_writer_and_nothing_is_the_readers(team):
    team.make_tables()

    def refused(url, statements):
        with psycopg.connect(url, autocommit=True) as connection:
            for statement in statements:
                with pytest.raises(psycopg.errors.InsufficientPrivilege):
                    connection.execute(statement)

    def edits(tables):
        forms = ("UPDATE {} SET namespace_id = ''", "DELETE FROM {}", "DROP TABLE {} CASCADE")
        return ["CREATE TABLE own (id INT)", *(form.format(table) for table in tables for form in forms)]

    refused(team.writer, [*edits(APPEND_ONLY.split()), "INSERT INTO memtrial_migrations VALUES (99, 0)"])
    tables = [table for table in schema_tables() if table != "namespaces"]
    refused(
        team.reader,
        [
            *edits(tables),
            *(f"INSERT INTO {table} SELECT * FROM {table} LIMIT 0" for table in ["texts", "changes", "reviews"]),
        ],
    )


def test_an_upgrade_is_the_owners_and_the_others_are_told_so(team, memtrial, monkeypatch):
    for url in (team.writer, team.reader):
        assert "holds no memtrial store that this role can see" in memtrial("doctor", "--db", url, code=2)
    team.make_tables()
    memtrial("memory", "believe", "a", "Before the upgrade.", "--db", team.writer)

    scripts = _scripts()
    later = "CREATE TABLE IF NOT EXISTS later (namespace_id TEXT PRIMARY KEY)"
    monkeypatch.setattr(sys.modules[_scripts.__module__], "_scripts", lambda: scripts | {max(scripts) + 1: later})
    for url in (team.writer, team.reader):
        said = memtrial("memory", "beliefs", "--db", url, code=2)
        assert "older memtrial, and this role may not upgrade it. Run `memtrial doctor`" in said
    memtrial("doctor", "--db", team.owner)
    assert "later" in memtrial("memory", "export", "all.jsonl", "--db", team.reader, code=3)  # not a partial backup
    team.execute(team.owner, example("grants.sql"))
    memtrial("memory", "export", "all.jsonl", "--db", team.reader)
    assert "Before the upgrade." in memtrial("memory", "beliefs", "--db", team.writer)


def test_the_writer_builds_approves_and_prunes_a_system(team, memtrial, tmp_path, monkeypatch):
    team.make_tables()
    SystemProject(tmp_path)
    monkeypatch.setenv("MEMTRIAL_DB", team.writer)
    arms = ("--control", "old.system.toml", "--treatment", "new.system.toml")
    memtrial("run", *arms, code=1)
    assert "Deleted 4 builds" in memtrial("prune", "--older-than", 0)
    assert "is approved" in memtrial("promote", "--override", "--reason", "Meant")
