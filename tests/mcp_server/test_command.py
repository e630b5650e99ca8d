import json
import signal
import subprocess
import sys

import pytest
from mcp import StdioServerParameters

from memtrial.cli import _exit_code
from support.model_server import ModelServer
from support.suites import memtrial_command


def over_stdio(folder, *arguments, **env):
    program, *rest = memtrial_command("mcp", *arguments)
    return StdioServerParameters(command=program, args=rest, cwd=folder, env=env)


@pytest.mark.parametrize("db_url", ["sqlite"], indirect=True)
def test_it_is_read_only_by_default(connect, db_url, incident, tmp_path):
    with connect(over_stdio(tmp_path, "--db", db_url)) as call:
        assert "believe" not in call.tools
        assert call("select", sql="SELECT name FROM actions")["rows"] == [["rollback"]]


@pytest.mark.parametrize("db_url", ["postgres"], indirect=True)
def test_observe_uses_the_named_model(connect, db_url, memory, incident, tmp_path):
    with ModelServer(lambda request: "no JSON") as model:
        settings = {"MEMTRIAL_DB": db_url, "MEMTRIAL_USER": "ana", "OPENAI_BASE_URL": model.url}
        with connect(over_stdio(tmp_path, "--write", "--model", "openai:m", **settings)) as call:
            assert "The judge failed" in call("observe", text="Something happened.")["pending"]
            answer = {"findings": [{"belief": 1, "finding": "contradicted"}], "claims": []}
            model.respond = lambda request: json.dumps(answer)
            seen = call("observe", text="Lock contention began before 742.")
    assert seen["judged"] and [belief["id"] for belief in seen["contradicted"]] == [incident.belief.id]
    assert memory.get(incident.action.id).status == "blocked" and memory.changes(1)[0].actor == "ana (mcp)"
    assert memory.versions.resolve("live") == incident.live


@pytest.mark.parametrize("db_url", ["sqlite"], indirect=True)
def test_it_stops_when_told_while_its_input_is_open(db_url, memory):
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with subprocess.Popen(memtrial_command("mcp", "--db", db_url), text=True, **pipes) as server:
        assert server.stderr.readline().endswith("read-only.\n")
        print(json.dumps({"jsonrpc": "2.0", "id": 1, "method": "ping"}), file=server.stdin, flush=True)
        assert json.loads(server.stdout.readline())["id"] == 1
        server.terminate()
        assert server.wait(30) == -signal.SIGTERM


def test_mistakes_exit_2_and_make_nothing(tmp_path, monkeypatch, capsys):
    def refusal(*arguments):
        monkeypatch.setattr("sys.argv", ["memtrial", "mcp", *arguments])
        code, printed = _exit_code(), capsys.readouterr()
        assert (code, printed.out, list(tmp_path.iterdir())) == (2, "", [])
        return printed.err

    monkeypatch.chdir(tmp_path)
    assert "There is no store at" in refusal()
    assert "needs --write" in refusal("--model", "openai:m")
    assert "openai:NAME" in refusal("--write", "--model", "m")
    monkeypatch.setitem(sys.modules, "mcp", None)
    assert "memtrial[serve]" in refusal("--write")


def test_the_inspection_tools_need_no_mcp_package():
    code = "import sys; sys.modules['mcp'] = None; from memtrial.mcp.tools import inspection_tools"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
