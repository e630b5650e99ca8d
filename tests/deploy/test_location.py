"""Naming a store: by a secret, by mistake, or not at all."""

from pathlib import Path

import boto3
import pytest
from moto.server import ThreadedMotoServer

from support import free_port
from support.bedrock_server import CREDENTIALS
from support.postgres import create_database, drop_database
from support.suites import Project

PASSWORD = "hunter2-0451"


@pytest.fixture
def ssm(monkeypatch):
    moto = ThreadedMotoServer("127.0.0.1", 0, verbose=False)
    moto.start()
    for name, value in {
        **CREDENTIALS,
        "AWS_ENDPOINT_URL_SSM": "http://{}:{}".format(*moto.get_host_and_port()),
    }.items():
        monkeypatch.setenv(name, value)
    client = boto3.Session().client("ssm")
    yield lambda name, value: client.put_parameter(Name=name, Value=value, Type="SecureString", Overwrite=True)
    moto.stop()


def test_a_url_from_ssm_or_a_variable_is_used_and_its_password_is_written_nowhere(
    ssm, postgres, memtrial, tmp_path, monkeypatch
):
    name, url = create_database(postgres.url)
    url = url.replace("@", f":{PASSWORD}@")
    ssm("/memtrial/writer", url + "\n")
    project = Project(tmp_path, 'return WRONG if edited and case == "C0" else RIGHT', cases=2)
    said = memtrial("run", *project.ARMS, "--json", "out.json", "--db", "ssm:/memtrial/writer", code=1)
    assert "--db ssm:/memtrial/writer" in said  # the next command, ready to paste
    monkeypatch.setenv("MEMTRIAL_DB", "ssm:/memtrial/writer")
    said += memtrial("doctor", "--json") + memtrial("memory", "export", "all.jsonl")
    monkeypatch.setenv("TEAM_STORE", url)
    said += memtrial("trials", "--db", "env:TEAM_STORE") + memtrial("blame", "--db", url)
    assert name in said and "fail" in said and not Path(".memtrial").exists()
    written = [path.read_text(errors="replace") for path in tmp_path.rglob("*") if path.is_file()]
    assert not any(PASSWORD in text for text in [said, *written])
    drop_database(postgres.url, name)

    for value, cause in {
        url: "does not exist",
        f"postgresql://me:{PASSWORD}@127.0.0.1:{free_port()}/db": "Cannot connect",
        f"postgresql://me:{PASSWORD}@x@127.0.0.1/db": "percent-encode",
        f"mysql://me:{PASSWORD}@127.0.0.1/db": "not one that memtrial knows",
        PASSWORD: "ssm:/memtrial/writer must hold a whole URL",
    }.items():
        ssm("/memtrial/writer", value)
        said = memtrial("doctor", code=2)
        assert cause in said and PASSWORD not in said
    assert "ParameterNotFound" in memtrial("doctor", "--db", "ssm:/memtrial/other", code=2)
    assert "NOT_SET is not set" in memtrial("doctor", "--db", "env:NOT_SET", code=2)


@pytest.mark.parametrize(
    "mistake",
    [
        "",
        "env:my-store",
        "ssm:",
        "sqlite:store.db",
        f"postgresql:/me:{PASSWORD}@host/db",
        f"postgresql//me:{PASSWORD}@host/db",
        f"me:{PASSWORD}@host/db",
    ],
)
def test_a_mistyped_url_is_not_taken_for_a_path(memtrial, tmp_path, mistake):
    assert PASSWORD not in memtrial("memory", "believe", "a", "b", "--db", mistake, code=2)
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize(
    "command",
    [
        *("trials", "report", "blame", "promote", "publish", "doctor", "worker", "actions list"),
        *(
            f"memory {words}"
            for words in ("beliefs", "verify", "export x", "show live", "diff --since 1d", "retract x")
        ),
    ],
)
def test_a_command_that_needs_a_store_makes_none(memtrial, tmp_path, command):
    said = memtrial(*command.split(), code=2)
    assert "There is no store at" in said and "--db or MEMTRIAL_DB" in said
    if command != "doctor":  # which makes the one that is named
        assert "There is no store at" in memtrial(*command.split(), "--db", "old/typo.db", code=2)
    assert list(tmp_path.iterdir()) == []


def test_a_mistyped_namespace_is_not_answered_as_empty(memtrial, db_url):
    memtrial("memory", "believe", "a", "b", "--db", db_url, "--namespace", "support")
    for _ in range(2):
        assert 'Did you mean "support"?' in memtrial(
            "memory", "verify", "--db", db_url, "--namespace", "suport", code=2
        )
    assert 'It has only "support".' in memtrial("memory", "beliefs", "--db", db_url, code=2)


def test_files_are_shown_and_compared_with_no_store(memtrial, tmp_path):
    Path("old.md").write_text("- A note.\n")
    assert memtrial("memory", "show", "old.md") == "- A note.\n"
    assert "1 removed" in memtrial("memory", "diff", "old.md", "none")
    assert 'Did you mean "old.md"?' in memtrial("memory", "show", "odl.md", code=2)
    assert [path.name for path in tmp_path.iterdir()] == ["old.md"]
