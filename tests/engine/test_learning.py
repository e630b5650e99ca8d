import asyncio
import json
import subprocess
import sys
import threading
from datetime import UTC, datetime, timedelta

import pytest

from memtrial_agents.models.bedrock import BedrockModelConfig
from memtrial_agents.models.judge import ModelJudge
from memtrial_agents.models.openai import OpenAIModelConfig
from memtrial_agents.models.titan import TitanEmbedder, find_embedder
from memtrial_memory import Assessment, Claim, InputError, Memory, ModelError
from support import bedrock_server
from support.model_server import JsonServer, ModelServer, Response


class Scripted:
    """A judge that gives these findings, by key, and these claims."""

    def __init__(self, *claims, meanwhile=None, **findings):
        self.claims, self.findings, self.meanwhile, self.asked = claims, findings, meanwhile, []

    def assess(self, text, beliefs):
        self.asked.append((text, [belief.text for belief in beliefs]))
        if self.meanwhile:
            self.meanwhile(len(self.asked))
        return Assessment({b.id: self.findings[b.key] for b in beliefs if b.key in self.findings}, self.claims)


def texts(records):
    return [record.text for record in records]


def test_evidence_contradicts_supports_and_teaches(memory):
    wrong, right, apart = memory.believe_all(Claim(key, f"about {key}") for key in ("wrong", "right", "apart"))
    decision = memory.decide("d", because=[wrong])
    memory.judge = Scripted(
        Claim("new", "A new fact."), Claim("right", "reworded"), wrong="contradicted", right="supported"
    )
    seen = memory.observe("The message.", source="chat")
    assert not seen.pending and memory.episodes(pending=True) == []
    assert [texts(part) for part in (seen.contradicted, seen.supported, seen.learned)] == [
        [wrong.text],
        [right.text],
        ["A new fact."],
    ]
    assert memory.get(decision.id).status == "invalid" and memory.get(apart.id) == apart
    reply = memory.decide("A reply.", because=seen.learned)
    assert texts(memory.why(reply.id).because[0].episodes) == ["The message."]


def test_a_fact_about_bo_retires_none_of_anas(memory):
    ana = memory.believe("ana", "Ana works at Acme.")
    memory.judge = Scripted(Claim("bo", "Bo works at Initech with Ana's brother."), ana="untouched")
    memory.observe("Bo works at Initech with Ana's brother.")
    assert memory.get(ana.id) == ana
    memory.judge = Scripted(Claim("ana", "Bo works at Initech."), ana="untouched")  # filed under the wrong key
    assert len(memory.observe("Bo works at Initech.").disputed) == 2 and ana.text in texts(memory.beliefs())


def test_a_source_corrects_itself_and_two_sources_dispute(memory):
    memory.believe("plan", "Gold", source="crm")
    memory.judge = Scripted(Claim("plan", "Silver"), plan="contradicted")
    assert [belief.status for belief in memory.observe("Now Silver.", source="crm").contradicted] == ["superseded"]
    memory.judge = Scripted(Claim("plan", "Bronze"), plan="contradicted")
    assert texts(memory.observe("It is Bronze.", source="billing").disputed) == ["Silver", "Bronze"]


def test_one_users_message_never_sees_or_replaces_anothers_belief(memory):
    ana = memory.believe("city", "Oslo", metadata={"user_id": "7"})
    memory.judge = Scripted(Claim("city", "Lima"))
    (bo,) = memory.observe("I live in Lima.", scope={"user_id": "8"}).learned
    assert memory.judge.asked == [("I live in Lima.", [])]
    assert (bo.key, bo.metadata, memory.get(ana.id)) == ("city@8", {"user_id": "8"}, ana)


def test_the_judge_is_asked_again_if_a_belief_changed_meanwhile(memory):
    memory.believe("k", "v0")
    memory.judge = Scripted(k="supported", meanwhile=lambda call: call == 1 and memory.believe("k", "v1"))
    assert texts(memory.observe("e").supported) == ["v1"] and [shown for _, shown in memory.judge.asked] == [
        ["v0"],
        ["v1"],
    ]
    memory.judge = Scripted(k="contradicted", meanwhile=lambda call: memory.believe("k", f"w{call}"))
    assert "kept changing" in memory.observe("e").pending and len(memory.beliefs()) == 1


def test_evidence_waits_for_a_judge_and_then_unseats_nothing_newer(memory):
    assert memory.observe("It is in Oslo.").pending == "No judge is configured."
    with pytest.raises(ModelError, match="No judge"):
        memory.judge_pending()
    memory.judge = Scripted(meanwhile=lambda call: 1 / 0)
    assert "division by zero" in memory.observe("Still in Oslo.").pending
    newer = memory.believe("place", "Lima")
    memory.judge = Scripted(Claim("place", "Oslo"), place="contradicted")
    assert [seen.pending for seen in memory.judge_pending()] == ["", ""] and memory.judge_pending() == []
    assert memory.beliefs() == [newer] and texts(memory.history("place")) == ["Lima", "Oslo", "Oslo"]


def test_a_document_is_read_in_passages_and_committed_whole(memory):
    document = "\n\n".join(f"Section {number}. " + "Words and words. " * 100 for number in range(6))
    memory.judge = Scripted(Claim("k", "v"), meanwhile=lambda call: call == 2 and 1 / 0)
    assert memory.observe(document).pending and memory.beliefs() == []
    memory.judge = Scripted(Claim("k", "v"))
    memory.judge_pending()
    assert len(memory.judge.asked) == 3 and " ".join(text for text, _ in memory.judge.asked).split() == document.split()
    assert texts(memory.beliefs()) == ["v"]


def test_consolidation_distils_old_episodes_once_and_keeps_owners_apart(memory):
    then = datetime.now(UTC) - timedelta(days=3)
    for text, user in (("Ana ordered tea.", "7"), ("Bo ordered rum.", "8"), ("Ana ordered tea again.", "7")):
        memory.add_episode(text, metadata={"user_id": user}, at=then)
    memory.add_episode("Too recent.")
    memory.judge = Scripted(Claim("drink", "Has a usual drink."))
    ana, bo = memory.consolidate()
    assert [reason.text for reason in memory.why(ana.learned[0].id).because] == [
        "Ana ordered tea.",
        "Ana ordered tea again.",
    ]
    assert bo.learned[0].metadata == {"user_id": "8"} and memory.consolidate() == [] and len(memory.episodes()) == 4


ANSWER = json.dumps(
    {
        "findings": [{"belief": 1, "finding": "contradicted"}, {"belief": 9, "finding": "supported"}],
        "claims": [{"key": "cause", "text": "Locks.", "confidence": 0.7}],
    }
)


def observed_with(config, tmp_path):
    with ModelJudge(config) as judge, Memory.open(tmp_path / "a.db", judge=judge) as memory:
        memory.believe("deploy", "Deployment 742 did it.")

        async def inside_a_loop():
            return memory.observe("Locks came first.")

        return asyncio.run(inside_a_loop())


def test_the_openai_judge_retries_and_reads_a_fenced_answer(tmp_path):
    replies = [Response(429, "slow down", {"Retry-After": "0.01"}), f"Here it is:\n```json\n{ANSWER}\n```"]
    with ModelServer(lambda request: replies.pop(0)) as server:
        seen = observed_with(OpenAIModelConfig(model="m", base_url=server.url), tmp_path)
    assert (texts(seen.contradicted), texts(seen.learned)) == (["Deployment 742 did it."], ["Locks."])
    assert json.loads(server.requests[0]["messages"][1]["content"])["evidence"] == "Locks came first."


@pytest.mark.parametrize("reply", ["I cannot say.", Response(401, "wrong key sk-0123456789")])
def test_a_failing_model_leaves_the_evidence_pending(tmp_path, monkeypatch, reply):
    monkeypatch.setenv("OPENAI_API_KEY", "sk-0123456789")
    with ModelServer(lambda request: reply) as server:
        seen = observed_with(OpenAIModelConfig(model="m", base_url=server.url), tmp_path)
    assert seen.pending.startswith("The judge failed") and "sk-0123456789" not in seen.pending


@pytest.fixture
def bedrock(monkeypatch):
    with JsonServer(None) as server:
        for name, value in bedrock_server.environment(server).items():
            monkeypatch.setenv(name, value)
        yield server


def test_the_bedrock_judge(tmp_path, bedrock):
    bedrock.respond = lambda request: bedrock_server.converse(ANSWER)
    assert texts(observed_with(BedrockModelConfig(model="m"), tmp_path).learned) == ["Locks."]


def test_titan_embeds_retries_and_says_when_it_cannot(tmp_path, bedrock):
    failures = [bedrock_server.failure(429, "Throttling", "slow down")]
    bedrock.respond = lambda r: (
        failures.pop() if failures else {"embedding": [float(r["inputText"] in ("cat", "pet")), 0.1]}
    )
    with Memory.open(tmp_path / "a.db", embedder=TitanEmbedder()) as memory:
        memory.believe_all([Claim("a", "cat"), Claim("b", "car")])
    assert bedrock.requests[0].path == "/model/amazon.titan-embed-text-v2%3A0/invoke"
    with Memory.open(tmp_path / "a.db", find_embedder=lambda name: {"titan": TitanEmbedder()}[name]) as memory:
        assert texts(memory.recall("pet", 1)) == ["cat"]
        bedrock.respond = lambda request: bedrock_server.failure(403, "AccessDenied", "no")
        with pytest.raises(ModelError, match="AccessDenied"):
            memory.believe("c", "cow")
    with pytest.raises(InputError, match='Did you mean "titan"'):
        find_embedder("titen")


def test_a_program_ends_although_its_judge_was_never_closed():
    script = "import sys, memtrial_agents as a; j = a.ModelJudge(a.OpenAIModelConfig(model='m', base_url=sys.argv[1]))"
    with ModelServer(lambda request: "") as server:
        assert subprocess.run([sys.executable, "-c", script, server.url], timeout=60).returncode == 0


def test_closing_a_judge_ends_the_calls_under_way_and_refuses_more():
    asked, failures = threading.Event(), []

    def assess():
        try:
            judge.assess("We moved.", [])
        except ModelError as error:
            failures.append(str(error))

    with ModelServer(lambda request: asked.set() or Response(200, {}, delay=60)) as server:
        judge = ModelJudge(OpenAIModelConfig(model="m", base_url=server.url))
        caller = threading.Thread(target=assess, daemon=True)
        caller.start()
        assert asked.wait(30)
        judge.close()
        caller.join(10)
        assert len(failures) == 1
        assess()
    assert ["closed" in failure for failure in failures] == [True, True]
