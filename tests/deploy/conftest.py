import os

import pytest

from deploy.guide import Team, example
from memtrial.cli import _exit_code
from support.postgres import create_database, drop_database

COCKROACH_URL = os.environ.get("MEMTRIAL_TEST_COCKROACH_URL", "").replace("cockroachdb://", "postgresql://")


@pytest.fixture(params=["postgres", *(["cockroach"] if COCKROACH_URL else [])])
def team(request):
    """A database with the three roles, and no tables yet."""
    server_url = COCKROACH_URL if request.param == "cockroach" else request.getfixturevalue("postgres").url
    name, url = create_database(server_url)
    team = Team(url)
    if request.param == "postgres":
        team.execute(url, "CREATE EXTENSION vector")
    team.execute(url, example("roles.sql"))
    yield team
    drop_database(server_url, name)
    team.execute(server_url, f"DROP ROLE {', '.join(team.roles)}")


@pytest.fixture
def memtrial(tmp_path, monkeypatch, capfd):
    """Runs a command in this process, in an empty folder, and returns all that it printed."""
    monkeypatch.chdir(tmp_path)

    def run(*words, code=0):
        monkeypatch.setattr("sys.argv", ["memtrial", *map(str, words)])
        exit_code, printed = _exit_code(), capfd.readouterr()
        assert exit_code == code and "Traceback" not in printed.err, printed
        return printed.out + printed.err

    return run
