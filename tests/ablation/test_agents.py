"""Ablation with each kind of agent and memory."""

import json

import pytest

import memtrial
from memtrial import InputError
from memtrial_memory import Memory
from support import conversations, repositories
from support.ablations import EXACT, MEMORY, NOTES, RULES, ablate, desk, notable
from support.model_server import ModelServer
from support.suites import model_agent


def test_a_model_gives_the_tokens_that_it_saved(tmp_path):
    def respond(request):
        text = json.dumps(request["messages"])
        is_wrong = "POISON" in text if "topic1" in text else "ALPHA" not in text
        return json.dumps({"decision": "new" if is_wrong else "link"})

    with ModelServer(respond) as server:
        result = ablate(desk(tmp_path, cases=2, agent=model_agent(server)))
    assert notable(result) == EXACT and result.calls_made == len(server.requests) and result.cost > 0
    assert result.tokens_saved_a_run["triage"] == pytest.approx(result.tokens_saved, rel=0.2)


@pytest.mark.parametrize(("wrong", "left"), [("memory", []), ("not memory", ["fragile"])])
def test_no_entry_is_named_for_a_case_that_any_sentence_flips(tmp_path, wrong, left):
    result = ablate(desk(tmp_path, f'if case == "C1" and {wrong}: return WRONG', cases=2, agent="placebo = true"))
    assert [entry.reason for entry in result.entries if entry.verdict != "unneeded"] == left
    assert any("C1: fragile" in warning for warning in result.warnings)


def test_an_entry_that_one_agent_needs_stays_though_it_harms_another(tmp_path):
    other = '[agents.other]\ntype = "python"\ntarget = "other.py:decide"\nanswer_key = "key.csv"'
    project = desk(tmp_path, cases=2, tables=other)
    project.write("other.py", 'def decide(request):\n    return {"decision": "link" * ("POISON" in request.memory)}\n')
    assert notable(ablate(project)) == dict.fromkeys(EXACT, "needed")
    assert notable(ablate(project, agents=["triage"])) == EXACT


def test_a_command_that_may_ignore_its_memory_clears_nothing(tmp_path):
    agent = """type = "command"\ncommand = ["echo", '{"decision": "link"}']"""
    result = ablate(desk(tmp_path, cases=1, agent=agent))
    assert (result.gate, result.patch) == ("undecided", None) and {each.reason for each in result.entries} == {"unread"}


def test_a_coding_agents_instructions_are_ablated_in_its_workspace(tmp_path):
    repository = repositories.Repository(tmp_path)
    repository.write({"AGENTS.md": f"{repositories.RULES}- Be kind.\n{repositories.HARM}"})
    repository.describe(memory='workspace = "git:HEAD"')
    result = memtrial.ablate(repository.folder, repository.folder)
    assert notable(result) == {"Do the task.": "needed", "Edit the generated file.": "harmful"}
    (tmp_path / "smaller.patch").write_bytes(result.patch)
    repository.git("apply", tmp_path / "smaller.patch")
    assert (repository.folder / "AGENTS.md").read_text() == repositories.RULES


def test_a_stored_version_has_no_patch_and_can_be_promoted(tmp_path):
    project, db = desk(tmp_path, cases=2), str(tmp_path / "store.db")
    with Memory.open(db) as memory:
        for key, text in enumerate(["ALPHA rule.", "Idle.", "POISON rule."]):
            memory.believe(f"rule{key}", text)
        result = memtrial.ablate(project.folder, "now", db=db)
        assert notable(result) == EXACT and result.patch is None and "There is no patch" in result.warnings[0]
        assert len(memtrial.promote(result.trial, db=db).retracted) == 2


def test_a_system_is_refused_by_its_versions_id_too(tmp_path):
    project = desk(tmp_path)
    project.write("writer.system.toml", 'type = "memtrial"\n')
    version = memtrial.read_memory(tmp_path / "writer.system.toml").version
    with pytest.raises(InputError, match="is a memory system"):
        memtrial.ablate(tmp_path, version)


def test_a_long_memory_takes_few_more_calls(tmp_path):
    notes = "".join(f"- Note {n} is idle.\n" for n in range(600))
    short, long = (
        ablate(desk(tmp_path / str(len(each)), RULES, MEMORY.replace(NOTES, each))) for each in (NOTES, notes)
    )
    assert notable(long) == EXACT and long.calls_made < 1.3 * short.calls_made


def test_each_message_of_a_conversation_counts_as_a_call(tmp_path):
    log = '\n    with open(__file__ + ".log", "a") as log: log.write(".")\n    return say('
    conversations.suite(tmp_path, conversations.PYTHON, bot_py=conversations.BOT.replace("\n    return say(", log))
    result = memtrial.ablate(tmp_path, tmp_path / "new.md")
    assert notable(result) == {"Promise things.": "harmful"} and result.gate == "pass"
    assert result.calls_made == len((tmp_path / "bot.py.log").read_text())


def test_an_agent_that_retrieves_for_itself_is_given_each_smaller_version(tmp_path):
    project = desk(tmp_path, RULES, cases=2, agent='setup = "agent.py:setup"', tables='[memory]\ndelivery = "agent"')
    project.edit("agent.py", "    memory = request.memory", "    memory = request.store")
    project.edit("agent.py", "def decide", "def setup(version):\n    return version.text\n\ndef decide")
    assert notable(ablate(project)) == EXACT
