"""The types mem0, langgraph and memtrial, with the real libraries and a loopback model.

Mem0 takes seconds to import, so a few whole trials stand for the command, and the rest share this process.
"""

import os
import sys
from contextlib import closing, nullcontext
from datetime import UTC, datetime
from importlib import metadata
from itertools import count

import pytest
import yaml
from click.testing import CliRunner

import memtrial
from memtrial.cli import cli
from memtrial_agents.systems.base import SYSTEM_TYPES, Message, Session
from memtrial_agents.systems.messages import likely_sources
from memtrial_agents.systems.retrieval import read_retrieval
from memtrial_memory import ModelError
from support import bedrock_server
from support.agents import write
from support.mem0_model import as_mem0_expects, embeddings, section
from support.model_server import JsonServer, ModelServer, Response
from support.suites import run_command, verdicts
from support.systems import SystemProject, conversation

KEY = "a-key-that-must-stay-secret"
SOON = {"Retry-After": "0.001"}
ANA = {"user_id": "Ana Díaz.pt"}
SUITE = """
cases = "cases.csv"
history = "history.jsonl"
repetitions = 2
[memory]
scope = { user_id = "customer" }
[agents.recall]
type = "retrieval"
answer_key = "cases.csv"
"""
CASES = "id,customer,question,evidence\nA,ana,Which is my city?,ana-3-1\nB,bo,Which is my pet?,bo-5-0\n"
HISTORY = [conversation("ana", 3, "My pet is a cat", "My city is Lisbon"), conversation("bo", 5, "My pet is a dog")]
PRODUCTION = """
type = "mem0"
deterministic = {deterministic}
[options]
embedder = "hashed"
custom_instructions = "{instructions}"
history_db_path = "production/history.db"
llm = {{ provider = "openai", config = {{ model = "gpt-4o-mini", api_key = "env:MODEL", openai_base_url = "{url}" }} }}
vector_store.provider = "qdrant"
vector_store.config = {{ url = "{url}", api_key = "env:NEVER_SET", collection_name = "{name}" }}
graph_store = {{ provider = "kuzu", config = {{ db = "production/graph" }} }}
"""


@pytest.fixture(autouse=True)
def environment(monkeypatch):
    """A system takes the process's environment for its own."""
    before = dict(os.environ)
    os.environ.update(MODEL=KEY, HF_HUB_OFFLINE="1")
    yield
    os.environ.clear()
    os.environ.update(before)


@pytest.fixture
def model():
    with ModelServer(as_mem0_expects) as server:
        yield server


@pytest.fixture
def project(tmp_path):
    project = SystemProject(tmp_path / "suite", HISTORY, CASES)
    write(project.folder, {"memtrial.toml": SUITE})
    return project


@pytest.fixture
def build(tmp_path):
    def opened(kind, **settings):
        (folder := tmp_path / str(next(numbers))).mkdir()
        return closing(SYSTEM_TYPES[kind](settings, folder))

    numbers = count()
    return opened


def production(model, instructions="Be brief.", name="live", deterministic="true"):
    return PRODUCTION.format(url=model.url, instructions=instructions, name=name, deterministic=deterministic)


def served(model, name="gpt-4o-mini"):
    return {"provider": "openai", "config": {"model": name, "api_key": KEY, "openai_base_url": model.url}}


def session(*said):
    messages = [
        Message(f"m{at}", *(each if isinstance(each, tuple) else ("user", each))) for at, each in enumerate(said)
    ]
    return Session(datetime(2024, 5, 6, tzinfo=UTC), messages)


def test_a_harmful_prompt_fails_and_mem0_touches_neither_production_nor_the_home_folder(project, model, tmp_path):
    write(
        project.folder,
        {"old.system.toml": production(model), "new.system.toml": production(model, "Do not store a city.")},
    )
    (home := tmp_path / "home").mkdir()
    # With its telemetry on, Mem0 would import posthog and make a client.
    write(tmp_path, {"site/posthog.py": "def Posthog(*arguments, **named):\n    raise SystemExit('telemetry')\n"})
    os.environ.update(HOME=str(home), MEM0_TELEMETRY="true", MEM0_DIR=str(home / ".mem0"))
    os.environ.update(OPENROUTER_API_KEY="another-secret-key", OPENROUTER_API_BASE=f"{model.url}/openrouter")
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(tmp_path / "site")
        trial = project.run()

    assert verdicts(trial) == {"A": ("harmed", "confirmed"), "B": ("no_change", "stable")}
    assert [each["stage"] for each in trial.notes["diagnoses"]] == ["never_stored"]
    hits = [{hit for run in case.runs for hit in read_retrieval(run.attempt.retrieval).hits} for case in trial.cases]
    assert hits == [
        {("Said: My pet is a cat", ("ana-3-0",)), ("Said: My city is Lisbon", ("ana-3-1",))},
        {("Said: My pet is a dog", ("bo-5-0",))},
    ]
    assert [(each.path, each.headers["Authorization"]) for each in model.requests] == [
        ("/v1/chat/completions", f"Bearer {KEY}")
    ] * 4
    usage = trial.notes["builds"]["control"]
    assert usage["calls"] == 2
    assert usage["cost"] == pytest.approx((usage["input_tokens"] * 0.15 + usage["output_tokens"] * 0.6) / 1e6)
    assert usage["input_tokens"] > 1000
    assert any("replaces Mem0's vector store" in each and "graph store" in each for each in trial.warnings)
    assert not list(home.iterdir())
    assert not (project.folder / "production").exists()


def test_a_swallowed_failure_leaves_the_gate_undecided_and_no_secret_anywhere(project, model):
    model.respond = lambda request: f"{'x' * 275} Sorry, {KEY} has no credit."
    write(project.folder, {"old.system.toml": 'type = "memtrial"', "new.system.toml": production(model)})
    arms = ("--control", "old.system.toml", "--treatment", "new.system.toml")
    done = run_command(project.folder, "run", *arms, "--json", "out.json", "--html", "out.html")
    assert done.returncode == 3
    assert "Mem0 would have stored nothing" in " ".join((done.stdout + done.stderr).split())
    written = b"".join(path.read_bytes() for path in project.folder.rglob("*") if path.is_file())
    assert b"Sorry, [secret]" in written
    assert KEY[:10].encode() not in written + (done.stdout + done.stderr).encode()


def test_a_misspelt_setting_of_the_model_is_bad_input_and_leaves_no_trial_running(project, model):
    misspelt = production(model).replace("model =", "temprature = 0, model =")
    write(project.folder, {"old.system.toml": misspelt, "new.system.toml": misspelt.replace("Be brief", "Be terse")})
    with pytest.raises(memtrial.InputError, match="temprature"):
        project.run()
    assert "temprature" in memtrial.load(suite=project.folder).conclusion.stopped
    assert not model.requests


def test_a_change_of_store_is_untested_although_the_builds_vary(project, model):
    numbers = count()
    model.respond = lambda request: as_mem0_expects(request).replace("Said", f"Said {next(numbers)}")
    systems = {arm: production(model, name=arm, deterministic="false") for arm in ("old", "new")}
    write(project.folder, {f"{arm}.system.toml": text for arm, text in systems.items()})
    trial = project.run(strict=True)
    assert trial.gate == "undecided"
    assert [(each.change.entry.text, each.reason) for each in trial.untested] == [
        ('options.vector_store.config.collection_name = "new"', "undelivered")
    ]


def test_the_workflow_installs_mem0_and_is_given_the_models_secret_but_not_the_stores(project, model, monkeypatch):
    write(project.folder, {"new.system.toml": production(model)})
    monkeypatch.chdir(project.folder)
    assert CliRunner().invoke(cli, ["init", "--github", "--memory", "new.system.toml"]).exit_code == 0
    job = yaml.safe_load((project.folder / ".github/workflows/memtrial.yml").read_text())["jobs"]["trial"]
    steps = {step.get("name"): step for step in job["steps"]}
    assert f"mem0ai=={metadata.version('mem0ai')}" in steps["Install memtrial"]["run"].split()
    assert steps["Run the trial"]["env"] == {"MODEL": "${{ secrets.MODEL }}"}


def test_langgraph_is_an_arm(project):
    systems = {"old.system.toml": 'type = "langgraph"', "new.system.toml": 'type = "langgraph"\ntop_k = 1'}
    write(project.folder, {**systems, "cases.csv": CASES.replace("ana-3-1", "ana-3-1 ana-3-0")})
    trial = project.run()
    assert verdicts(trial) == {"A": ("harmed", "confirmed"), "B": ("no_change", "stable")}
    assert [each["stage"] for each in trial.notes["diagnoses"]] == ["not_retrieved"]
    assert (trial.notes["builds"]["control"]["calls"], trial.notes["builds"]["control"]["cost"]) == (0, 0)


@pytest.mark.parametrize(
    ("kind", "settings"), [("memtrial", {}), ("langgraph", {}), ("mem0", {"infer": False, "embedder": "hashed"})]
)
def test_each_keeps_every_message_with_its_speaker_and_source_and_for_one_user(build, kind, settings):
    first = session(("system", "Be kind."), "Thanks", "Thanks", ("customer", "My city is Lisbon", "Ana"))
    with build(kind, **settings) as ana, build(kind, **settings) as other:
        assert (ana.entries(ANA), ana.search("city", ANA, 5)) == ([], [])
        ana.add(first, ANA)
        ana.add(session(("system", "Only instructions.")), ANA)
        ana.add(session(*(f"Note {number}" for number in range(25))), ANA)  # with the same ids again
        other.add(session("My city is Oslo"), {})
        assert ana.entries(ANA) == [
            *(("Thanks", ["m1"]), ("Thanks", ["m2"]), ("Ana: My city is Lisbon", ["m3"])),
            *((f"Note {number}", [f"m{number}"]) for number in range(25)),
        ]
        assert ana.search("Is my city Oslo?", ANA, 1) == [("Ana: My city is Lisbon", ["m3"])]
        assert len(ana.search("Note", ANA, 22)) == 22
        assert ana.search(" ", ANA, 5) == []
        assert other.entries({}) == [("My city is Oslo", ["m0"])]


def test_mem0_extracts_as_on_the_day_and_from_any_role(build, model):
    with build("mem0", llm=served(model), embedder="hashed", prompt="Be brief.", threshold=0.5) as system:
        system.add(session(("Human", "I moved to Porto yesterday"), ("ai", "Noted")), ANA)
        system.add(session(("system", "Be kind."), ("tool", "Nothing that Mem0 reads")), ANA)
        assert len(model.requests) == 1
        assert system.search("moved to Porto", ANA, 5) == [("Said: I moved to Porto yesterday", ["m0"])]
        assert system.search("Porto or Lisbon or Oslo or somewhere else", ANA, 5) == []
    titles = ("Observation Date", "Current Date", "New Messages", "Custom Instructions")
    assert [section(model.requests[0], title).strip() for title in titles] == [
        *("2024-05-06", "2024-05-06", "user: I moved to Porto yesterday\nassistant: Noted", "Be brief.")
    ]


@pytest.mark.parametrize(
    "reply",
    [
        "",
        {"role": "assistant", "content": None},
        "I cannot help with that.",
        '{"memory": [{"text": "Lives in Po',
        '{"facts": ["Lives in Porto"]}',
        '{"memory": [{"fact": "Lives in Porto"}]}',
        '["Lives in Porto"]',
    ],
)
def test_a_reply_that_mem0_would_drop_is_a_failure_and_is_not_asked_for_again(build, model, reply):
    model.respond = lambda request: reply
    with build("mem0", llm=served(model), embedder="hashed") as system, pytest.raises(ModelError, match="nothing"):
        system.add(session("I live in Porto"), ANA)
    assert len(model.requests) == 1


@pytest.mark.parametrize(
    ("reply", "stored"),
    [('{"memory": []}', []), ('<think>{</think>Here:\n```json\n{"memory": [{"text": "Porto"}]}\n```', ["Porto"])],
)
def test_a_reply_that_mem0_can_read_is_no_failure(build, model, reply, stored):
    model.respond = lambda request: reply
    with build("mem0", llm=served(model), embedder="hashed") as system:
        system.add(session("I live in Porto"), ANA)
        assert [entry.text for entry in system.entries(ANA)] == stored


def test_a_fact_that_cannot_be_embedded_is_a_failure_but_a_refused_batch_is_not(build, model):
    def respond(request):
        inputs = request.get("input", [""])
        return Response(400, "refused") if inputs[1:] or inputs == ["Said: Oslo"] else as_mem0_expects(request)

    model.respond = respond
    with build("mem0", llm=served(model), embedder=served(model, "text-embedding-3-small")) as system:
        system.add(session("Porto", "Lisbon"), ANA)
        assert len(system.entries(ANA)) == 2
        with pytest.raises(ModelError, match=r"embedder failed.*refused"):
            system.add(session("Rome", "Oslo"), ANA)


def test_a_reranker_is_used_and_its_failure_is_not_hidden(build, model):
    model.respond = lambda request: "0.9" if "Lisbon" in request["messages"][-1]["content"] else "0.1"
    reranker = {"provider": "llm_reranker", "config": {"llm": served(model)}}
    with build("mem0", infer=False, embedder="hashed", reranker=reranker) as system:
        system.add(session("My city", "My city is Lisbon"), ANA)
        assert [hit.sources for hit in system.search("My city", ANA, 2)] == [["m1"], ["m0"]]
        model.respond = lambda request: Response(400, "refused")
        with pytest.raises(ModelError, match="reranking failed"):
            system.search("My city", ANA, 2)


@pytest.mark.parametrize(
    ("failure", "requests", "error"),
    [
        (Response(429, "slow down", SOON), 5, None),
        (Response(429, "insufficient_quota", SOON), 3, "insufficient_quota"),
        (Response(401, "wrong key"), 1, "wrong key"),
    ],
)
def test_only_a_passing_fault_is_tried_again(build, model, failure, requests, error):
    model.respond = lambda request: failure if len(model.requests) < 5 else as_mem0_expects(request)
    with build("mem0", llm=served(model), embedder="hashed") as system:
        with pytest.raises(ModelError, match=error) if error else nullcontext():
            system.add(session("Porto"), ANA)
        assert (len(model.requests), len(system.entries(ANA))) == (requests, 0 if error else 1)


def test_usage_counts_the_embedder_and_an_unknown_price_stays_unknown(build, model):
    with build("mem0", infer=False, embedder=served(model, "text-embedding-3-small")) as system:
        system.add(session("First, with the call that finds the width"), ANA)
        usage = system.add(session("Porto", "Lisbon"), ANA)
        assert (usage.input_tokens, usage.cost) == (2000, pytest.approx(2000 * 0.02 / 1e6))
    with build("mem0", llm=served(model), embedder=served(model, "home-made")) as system:
        usage = system.add(session("Porto"), ANA)
        assert (usage.input_tokens > 2000, usage.cost, usage.model) == (True, None, None)


def test_usage_is_read_from_bedrock(build):
    with JsonServer(lambda request: bedrock_server.converse('{"memory": [{"text": "Porto"}]}')) as server:
        os.environ.update(bedrock_server.environment(server), AWS_ENDPOINT_URL_BEDROCK=server.url)
        llm = {"provider": "aws_bedrock", "config": {"model": "anthropic.claude-3-haiku-20240307-v1:0"}}
        with build("mem0", llm=llm, embedder="hashed") as system:
            usage = system.add(session("Porto"), ANA)
    assert (usage.input_tokens, usage.output_tokens) == (30, 5)


def test_langgraph_takes_an_embedder_of_langchain(build):
    with ModelServer(embeddings) as server:
        embedder = {"model": "openai:text-embedding-3-small", "base_url": server.url, "api_key": KEY}
        with build("langgraph", embedder=embedder | {"check_embedding_ctx_length": False}) as system:
            usage = system.add(session("My pet is a cat", "My city is Lisbon"), ANA)
            assert (usage.input_tokens, usage.cost) == (2000, pytest.approx(2000 * 0.02 / 1e6))
            assert system.search("city", ANA, 1) == [("My city is Lisbon", ["m1"])]
            server.respond = lambda request: Response(400, "refused")
            with pytest.raises(ModelError, match="refused"):
                system.search("city", ANA, 1)


def test_what_mem0_refuses_is_said_without_a_part_of_the_key(build):
    with pytest.raises(memtrial.InputError, match=r"llm\.config: .*Unsupported LLM provider: opnai") as caught:
        build("mem0", llm={"provider": "opnai", "config": {"api_key": KEY}}, embedder="hashed")
    assert KEY[-6:] not in str(caught.value)


@pytest.mark.parametrize(
    ("text", "sources"),
    [
        ("User lives in Porto", ["m1"]),
        ("User moved to Porto and owns a cat named Tom", ["m0", "m1"]),
        ("Vive em Portugal", ["m0", "m1", "m2"]),
    ],
)
def test_a_summary_is_traced_to_the_messages_that_share_its_words(text, sources):
    said = session("I have a cat, Tom", "We moved, and live in Porto", "Thanks, and goodbye")
    assert sorted(likely_sources(text, said.messages)) == sources


@pytest.mark.parametrize(
    ("kind", "settings", "message"),
    [
        ("mem0", 'custom_instruction = "x"', 'Did you mean "custom_instructions"'),
        ("mem0", 'custom_fact_extraction_prompt = "x"', "Mem0 2 ignores"),
        ("mem0", 'infer = "false"', "infer must be true or false"),
        ("mem0", 'llm = { provider = "openai", model = "gpt-4o" }', "a table named config"),
        ("mem0", 'embedder = "openai"', "write a table"),
        ("mem0", f'vector_store.config.token = "{KEY}"', "looks like a secret"),
        ("mem0", f'llm.config.aws_session_token = "{KEY}"', "looks like a secret"),
        ("mem0", f'vector_store.config.connection_string = "postgresql://app:{KEY}@db/app"', "holds a secret"),
        ("mem0", f'vector_store.config.connection_string = "host=db password={KEY} user=app"', "holds a secret"),
        ("mem0", f'llm.config.openai_base_url = "https://models.example/v1?api-key={KEY}"', "holds a secret"),
        ("langgraph", 'embedder = "minlm"', 'Did you mean "minilm"'),
        ("langgraph", "embedder = { dims = 3 }", "has no model"),
        ("memtrial", 'embeder = "minilm"', 'Did you mean "embedder"'),
        ("memtrial", "embedder = 3", "embedder must be text"),
    ],
)
def test_a_mistake_in_the_options_is_named_before_any_call(project, kind, settings, message):
    del os.environ["MODEL"]
    write(project.folder, {"new.system.toml": f'type = "{kind}"\n[options]\n{settings}'})
    with pytest.raises(memtrial.InputError, match=rf"new\.system\.toml.*{message}") as caught:
        project.run()
    assert KEY not in str(caught.value)


@pytest.mark.parametrize(
    ("system", "module", "extra"),
    [
        ('type = "mem0"', "mem0", "mem0"),
        ('type = "langgraph"', "langgraph", "langgraph"),
        ('type = "memtrial"\noptions.embedder = "minilm"', "onnxruntime", "embeddings"),
    ],
)
def test_a_missing_extra_is_named_with_its_command(project, monkeypatch, system, module, extra):
    monkeypatch.setitem(sys.modules, module, None)
    write(project.folder, {"new.system.toml": system})
    with pytest.raises(memtrial.InputError, match=rf"pip install 'memtrial\[{extra}\]'"):
        project.run()


def test_mem0_is_not_left_to_download_a_model_for_spacy(project, monkeypatch, tmp_path):
    write(tmp_path, {"site/spacy.py": ""})
    monkeypatch.syspath_prepend(tmp_path / "site")
    monkeypatch.setitem(sys.modules, "en_core_web_sm", None)
    write(project.folder, {"new.system.toml": 'type = "mem0"'})
    with pytest.raises(memtrial.InputError, match="spacy download en_core_web_sm"):
        project.run()
