"""An agent's identity covers what it runs on, and no secret."""

import sys
from types import SimpleNamespace

import pytest

import memtrial
from memtrial.suite import agents, load_suite
from memtrial_agents.callers.agent_types import AgentType
from memtrial_agents.core.imports import imported_files
from memtrial_memory import InputError
from support.agents import write
from support.suites import Project

HARMLESS = "def answer(edited): return {'decision': 'link'}\n"
HARMFUL = "def answer(edited): return {'decision': 'new' if edited else 'link'}\n"
PYTHON = 'type = "python"\ntarget = "agent.py:decide"\n'
HTTP = 'type = "http"\nurl = "http://127.0.0.1:9"\n'
OPENAI = 'type = "openai"\nmodel = "small"\n'
COMMAND = 'type = "command"\ncommand = ["cat"]\n'


def fingerprint(project):
    return load_suite(project.folder / "memtrial.toml").agents["triage"].fingerprint


def test_an_edit_to_an_imported_module_makes_a_new_trial(tmp_path):
    project = Project(tmp_path, "import helper\nreturn helper.answer(edited)", cases=1, agent='version = "1"')
    project.write("helper.py", HARMLESS)
    first = project.run()
    project.write("unused.py", "")
    assert (first.gate, project.run().id) == ("pass", first.id)
    project.write("helper.py", HARMFUL)
    assert project.run().gate == "fail"


def test_another_value_of_a_referenced_variable_makes_a_new_trial(tmp_path, monkeypatch):
    agent = 'type = "command"\ncommand = ["sh", "agent.sh"]\nversion = "1"\nenv = { MODEL = "env:MODEL" }'
    project = Project(tmp_path, cases=1, agent=agent)
    script = (
        'if grep -q EDITED && [ $MODEL = model-two ]; then d=new; else d=link; fi; echo "{\\"decision\\":\\"$d\\"}"'
    )
    project.write("agent.sh", script)
    for model, gate in (("model-one", "pass"), ("model-two", "fail")):
        monkeypatch.setenv("MODEL", model)
        assert project.run().gate == gate


@pytest.mark.parametrize(
    ("agent", "files", "edited"),
    [
        (PYTHON, {"agent.py": "import a", "a.py": "def f():\n    import agent, b"}, "b.py"),
        (PYTHON, {"agent.py": "from p.q import r", "p/q/r.py": "from ..s import t"}, "p/s.py"),
        (PYTHON, {"agent.py": "import p", "p/__init__.py": "from . import q"}, "p/q.py"),
        (PYTHON, {"agent.py": "importlib.import_module('rules')"}, "rules.py"),
        (PYTHON, {"agent.py": "sys.path.insert(0, str(HERE / 'lib'))\nimport rules"}, "lib/rules.py"),
        ('type = "python"\ntarget = "p.q:decide"', {"p/q.py": ""}, "p/__init__.py"),
        (HTTP + 'setup = "h/s.py:setup"\nmemory = { delivery = "agent" }', {"h/s.py": "import t"}, "h/t.py"),
        ('type = "command"\ncommand = ["python", "bin/a.py"]', {"bin/a.py": "import b"}, "bin/b.py"),
        ('type = "command"\ncommand = ["./a"]', {"a": "#!/usr/bin/env python3\nimport b"}, "b.py"),
        ('type = "command"\ncommand = ["python3", "-u", "-m", "p"]', {"p/__main__.py": "import p.q"}, "p/q.py"),
        ('type = "command"\ncommand = ["python", "-m", "a"]\nenv = { PYTHONPATH = "src" }', {}, "src/a.py"),
    ],
)
def test_every_way_of_importing_is_followed(tmp_path, agent, files, edited):
    project = Project(tmp_path, agent=agent)
    write(tmp_path, {**files, edited: "x = 1"})
    before = fingerprint(project)
    write(tmp_path, {edited: "x = (not Python"})
    assert fingerprint(project) != before


def test_libraries_are_left_out_except_a_plugins_own_package(tmp_path, monkeypatch):
    site = tmp_path / "site-packages"
    write(site, {"desk/__init__.py": "import json, other, memtrial\nfrom .rules import x", "desk/rules.py": ""})
    write(site, {"other.py": ""})
    monkeypatch.syspath_prepend(site)
    assert imported_files(["desk"]) == [site / "desk/__init__.py", site / "desk/rules.py"]
    assert "desk" not in sys.modules


@pytest.mark.parametrize("race", [RuntimeError("dictionary changed size during iteration"), KeyError("gone")])
def test_imports_are_found_while_another_thread_changes_the_finders(tmp_path, monkeypatch, race):
    races = [race, race]

    def invalidate_caches():
        if races:
            raise races.pop()

    monkeypatch.setitem(
        sys.path_importer_cache, str(tmp_path / "other"), SimpleNamespace(invalidate_caches=invalidate_caches)
    )
    write(tmp_path, {"raced.py": ""})
    assert (imported_files(["raced"], tmp_path), races) == ([tmp_path / "raced.py"], [])


@pytest.mark.parametrize(
    ("agent", "variable", "values", "is_new"),
    [
        (HTTP + 'headers = { X-Model = "env:V" }', "V", "a b", True),
        (HTTP + 'body = { options = [{ model = "env:V" }] }', "V", "a b", True),
        (OPENAI + 'extra = { max_tokens = "env:MAX_TOKENS" }', "MAX_TOKENS", "1 2", True),
        ('type = "bedrock"\nmodel = "large"', "AWS_REGION", "us-east-1 eu-west-1", True),
        ('type = "bedrock"\nmodel = "large"\nregion = "us-east-1"', "AWS_REGION", "us-east-1 eu-west-1", False),
        (COMMAND + 'env = { DB = "env:V" }', "V", "postgres://u:p@one/d postgres://u:p@two/d", True),
        (COMMAND + 'env = { DB = "env:V" }', "V", "postgres://u:old@one/d postgres://u:new@one/d", False),
        (COMMAND + 'env = { DB = "env:V" }', "V", "host=one;password=a host=one;password=b", False),
        ('type = "http"\nurl = "env:V"', "V", "http://one/?key=a http://one/?key=b", False),
        ('type = "http"\nurl = "env:V"', "V", "http://one/ http://two/", True),
        (OPENAI, "OPENAI_BASE_URL", "http://u:old@one/v1 http://u:new@one/v1", False),
    ],
)
def test_a_setting_counts_by_its_value_less_any_login(tmp_path, monkeypatch, agent, variable, values, is_new):
    project, seen = Project(tmp_path, agent=agent), set()
    for value in values.split():
        monkeypatch.setenv(variable, value)
        seen.add(fingerprint(project))
    assert len(seen) == 1 + is_new


@pytest.mark.parametrize(
    ("agent", "variable"),
    [
        (OPENAI + 'api_key = "env:V"', "V"),
        (HTTP + 'headers = { X-Who = "Bearer env:V" }', "V"),
        (HTTP + 'body = { userToken = "env:V" }', "V"),
        (COMMAND + 'env = { V = "env:GH_PAT" }', "GH_PAT"),
        (COMMAND + 'env = { AWS_ACCESS_KEY_ID = "env:V", M = "ssm:/desk/model" }', "V"),
    ],
)
def test_a_secret_need_not_be_set_and_makes_no_new_agent(tmp_path, monkeypatch, agent, variable):
    project = Project(tmp_path, agent=agent)
    unset = fingerprint(project)
    monkeypatch.setenv(variable, "rotated-0123456789")
    assert fingerprint(project) == unset


def test_a_plugins_settings_count_even_at_their_defaults(monkeypatch):
    class Desk(AgentType):
        models: tuple[str, ...] = ("env:MODEL",)
        password: str = "env:LOGIN"

    monkeypatch.setenv("MODEL", "small")
    monkeypatch.setenv("LOGIN", "open-sesame")
    assert Desk(type="desk").fingerprint_variables() == {"MODEL": "small"}


def fingerprint_of_0_1_0(name, settings, prompt, folder):
    return agents._base_fingerprint(settings, prompt, list(agents._source_files(name, settings, folder)), str)


def test_imports_that_depends_covers_change_no_fingerprint(tmp_path, monkeypatch):
    project = Project(tmp_path, "import helper, pydantic", agent='depends = ["help*.py"]')
    project.write("helper.py", HARMLESS)
    now = fingerprint(project)
    monkeypatch.setattr(agents, "fingerprint", fingerprint_of_0_1_0)
    assert fingerprint(project) == now


def test_blame_takes_a_trial_of_0_1_0_and_refuses_a_changed_import(tmp_path, monkeypatch):
    project = Project(tmp_path, "import helper\nreturn helper.answer(edited)", cases=1)
    project.write("helper.py", HARMFUL)
    with monkeypatch.context() as then:
        then.setattr(agents, "fingerprint", fingerprint_of_0_1_0)
        old = project.run()
    assert len(memtrial.blame(old).causes) == 1
    new = project.run()
    project.write("helper.py", HARMLESS)
    with pytest.raises(InputError, match="has changed since this trial"):
        memtrial.blame(new)
