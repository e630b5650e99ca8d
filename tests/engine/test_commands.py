import gzip
import json
import os
import sqlite3
from datetime import timedelta
from pathlib import Path

import pytest

from memtrial.cli import _exit_code
from memtrial.cli.commands.memory import command as group
from memtrial.location import open_memory
from memtrial_memory import InputError
from support.model_server import ModelServer


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)

    def run(*arguments, code=0):
        monkeypatch.setattr("sys.argv", ["memtrial", *([] if arguments[0] == "doctor" else ["memory"]), *arguments])
        exit_code, printed = _exit_code(), capsys.readouterr()
        assert exit_code == code and "Traceback" not in printed.err, printed
        run.used.add(arguments[0])
        return json.loads(printed.out) if "--json" in arguments else printed.out + printed.err

    run.used = set()
    return run


def test_a_suite_in_another_folder_names_the_store(run):
    Path("evals").mkdir()
    Path("evals/memtrial.toml").touch()
    run("believe", "city", "Ana lives in Porto.", "--suite", "evals")
    assert "Porto" in run("show", "now", "--suite", "evals/memtrial.toml")
    assert Path("evals/.memtrial/memtrial.db").exists() and not Path(".memtrial").exists()


def test_every_command(run, monkeypatch):
    Path("old.md").write_text("# Refunds\n\n- Refund up to 300 dollars.\n")
    Path("new.md").write_text("# Refunds\n\n- Refund up to 500 dollars.\n")
    old = run("add", "old.md", "--ref", "staging").strip()
    assert run("show", old[:8]) == Path("old.md").read_text() and "Refunds" in run("show", "staging", "--entries")
    assert "- Refund up to 300 dollars.\n+ Refund up to 500 dollars.\n" in run("diff", "staging", "new.md")
    run("set-ref", "staging", "new.md", "--expect", old, "--reason", "more")
    assert "staging is now at" in run("set-ref", "staging", "none", "--expect", old, code=2)
    assert "more" in run("log", "staging") and "old.md" in run("log") and list(run("refs", "--json")) == ["staging"]
    assert run("recall", "refund", "--at", "staging", "--block") == Path("new.md").read_text()

    belief = run("believe", "cause", "Deployment 742.", "--evidence", "pager note", "--from", "2020-01-01")[:12]
    decision = run("decide", "Roll back.", "--because", belief, "--inputs", '{"a": 1}')[:12]
    action = run("plan", decision, "rollback", '{"deployment": 742}')[:12]
    assert action in run("blast-radius", belief)
    assert "Blocked: actions 1" in run("contradict", belief, "--evidence", "locks")
    assert "pager note" in run("why", action) and "blocked" in run("get", action)
    assert action in run("actions", "--status", "blocked") and run("decisions", "--json")[0]["inputs"] == {"a": 1}
    again = run("support", belief)[:12]
    rival = run("dispute", "cause", "Locks.")[:12]
    assert again in run("disputes") and "(disputed) Locks." in run("recall", "locks")
    run("resolve", rival, "--reason", "traces")
    assert [b["status"] for b in run("history", "cause", "--json")] == ["revised", "revised", "active"]
    assert "quarantined" in run("quarantine", rival) and "quarantined" not in run("unquarantine", rival)
    assert run("show", run("snapshot").strip()) == "- Locks.\n" and "Locks." in run("diff", "--since", "1h")
    run("multi-valued", "likes")
    assert "retracted" in run("retract", rival) and "Nothing" in run("beliefs")

    task = run("add-task", "Call Ana.")[:12]
    assert task in run("tasks") and "done" in run("complete-task", task)
    run("add-episode", "Ana rang.", "--at", "3d")
    assert "waits for a judge" in run("observe", "--file", "old.md") and "Refund" in run("episodes", "--pending")
    assert "needs a judge" in run("judge", code=2) and "1 waiting" in run("doctor")
    answer = {"findings": [], "claims": [{"key": "likes", "text": "Calls.", "confidence": 1}]}
    with ModelServer(lambda request: "no JSON") as server:
        monkeypatch.setenv("OPENAI_BASE_URL", server.url)
        assert "The judge failed" in run("judge", "--model", "openai:m", code=3)
        server.respond = lambda request: json.dumps(answer)
        assert "Calls." in run("judge", "--model", "openai:m") and "Calls." in run("consolidate", "--model", "openai:m")

    assert "--yes" in run("erase", "--containing", "Ana", code=2) and "would erase" in run("erase", task, "--dry-run")
    assert "Erased" in run("erase", "--containing", "Ana", "--yes") and "erase" in run("changes")
    run("reembed", "hashed")
    run("language", "english")
    assert "No change is dated in the future" in run("repair-clock")
    run("export", "all.jsonl")
    run("import", "all.jsonl", "--db", "copy.db")
    assert run("verify", "--db", "copy.db") == run("verify")
    run("erase", "--whole-namespace", "--yes")
    assert 'no namespace "default"' in run("log", code=2)
    assert run.used >= group.commands.keys()


def test_mistakes_exit_2(run):
    for arguments, message in {
        ("set-ref", "live", "none"): "memtrial promote",
        ("snapshot", "--ref", "live"): "memtrial promote",
        ("diff", "none"): "Give two memories",
        ("beliefs", "--valid-at", "01/02/2024"): "is not a time",
        ("believe", "k", "v", "--metadata", "oops"): "NAME=VALUE",
        ("decide", "d", "--inputs", "{"): "--inputs",
        ("get", "abcdef"): "has the id",
        ("erase", "--yes"): "Say what to erase",
        ("import", "missing.jsonl"): "Cannot read",
        ("reembed", "minlm"): 'Did you mean "minilm"',
        ("observe", "text", "--model", "gpt"): "openai:NAME",
    }.items():
        assert message in run(*arguments, code=2)


def test_a_diff_can_be_one_users(run):
    for user, city in (("ana", "Rome"), ("bo", "Oslo")):
        run("believe", "city", city, "--user", user)
    assert [each["text"] for each in run("diff", "--since", "1h", "--user", "bo", "--json")["learned"]] == ["Oslo"]
    assert "goes with --since" in run("diff", "none", "now", "--user", "bo", code=2)


def test_repairing_the_clock_asks_first_and_lists_what_it_did(run, clock):
    offer = run("believe", "offer", "Two for one.", "--to", f"{clock.now().year + 2}-01-01")[:12]
    clock.skip(timedelta(days=1000))
    run("believe", "hours", "Nine.")
    clock.skip(timedelta(days=-1000))
    assert "Changes to redate: 1." in run("repair-clock", code=2)
    assert f"These hold again:\n  {offer}  active" in run("repair-clock", "--yes")


def test_text_stays_text(run):
    run("believe", "[bold]k", "\x1b[2Jclear [red]x[/red]")
    for shown in (run("beliefs"), run("recall", "x"), run("show", "now"), run("diff", "none", "now")):
        assert "\x1b" not in shown and "[red]x[/red]" in shown


def test_doctor_reads_the_plan(run, db_url):
    run("believe", "k", "v", "--db", db_url)
    assert ("EXPLAIN shows that it uses the index" in run("doctor", "--db", db_url)) == ("sqlite" not in db_url)


def test_an_altered_store_exits_3(run):
    run("believe", "k", "v", "--db", "a.db")
    sqlite3.connect("a.db", isolation_level=None).execute("UPDATE beliefs SET confidence = 1").connection.close()
    assert "was edited" in run("verify", "--db", "a.db", code=3) and "failed" in run("doctor", "--db", "a.db", code=3)


def test_a_newcomers_mistakes_are_answered_with_the_next_step(run):
    belief = run("believe", "refund.limit", "Refund up to 300 dollars.")[:12]
    assert f"It is a key, and its active belief has the id {belief}." in run("contradict", "refund.limit", code=2)
    for words in (["diff", "live", "now"], ["recall", "refund", "--at", "live"], ["release", "now"]):
        assert "`memtrial promote`" in run(*words, code=2)
    assert 'under the key "refund"' in run("beliefs", "--key", "refund")
    assert run("erase", "--key", "refund") == "Nothing matched.\n"
    assert "not a whole hash" in run("verify", "--anchor", run("changes").split()[-1], code=2)
    with open_memory() as memory, pytest.raises(InputError, match=r"Pass its \.id"):
        memory.contradict(memory.get(belief))
    run("show", "now")
    assert "No version is stored" in run("log")  # looking stores nothing

    assert "name a file" in run("export", "-", code=2)
    run("export", "all.jsonl")
    Path("all.gz").write_bytes(gzip.compress(Path("all.jsonl").read_bytes()))
    Path("wide.jsonl").write_text(Path("all.jsonl").read_text(), encoding="utf-16")
    os.mkfifo("pipe")
    for file, cause in {
        "all.gz": "gzip",
        "wide.jsonl": "UTF-16",
        ".memtrial/memtrial.db": "--db",
        "pipe": "pipe.",
    }.items():
        assert cause in run("import", file, "--db", "copy.db", code=2)
    assert "has no changes" in run("verify", "--db", "copy.db")


def test_user_confines_a_command(run):
    for user in ("ana", "bo"):
        run("believe", "city", f"The city of {user}.", "--user", user)
    assert [each["text"] for each in run("history", "city", "--user", "bo", "--json")] == ["The city of bo."]
    assert "--user" in run("believe", "city", "Rome", code=2)
