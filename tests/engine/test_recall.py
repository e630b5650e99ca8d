import random
import time
from datetime import timedelta
from importlib.util import find_spec
from itertools import product

import psycopg
import pytest

from benchmarks.engine import quality
from memtrial_memory import Claim, Entry, InputError, Memory, ModelError, Version
from memtrial_memory.beliefs.reading import Reader
from memtrial_memory.embedders import embedder_named
from memtrial_memory.entries import render
from memtrial_memory.recall import search
from memtrial_memory.tokens import tokenize
from memtrial_memory.versions.delivery import Selector
from support import unavailable
from support.postgres import create_database, drop_database


def keys(hits):
    return [hit.key for hit in hits]


class Renamed:
    name = "another"

    def embed(self, texts):
        return embedder_named("hashed").embed([text[::-1] for text in texts])


def test_any_script_is_found_by_a_word(memory):
    texts = {
        "退款": "超过三百元的退款需要经理批准",
        "คืนเงิน": "การคืนเงินต้องได้รับอนุมัติ",
        "مدير": "يحتاج الاسترداد إلى موافقة المدير",
        "cafe": "Le café ferme tôt",
        "???": "??? !!!",
    }
    memory.believe_all(Claim(f"note{number}", text) for number, text in enumerate(texts.values()))
    assert [memory.recall(word, 1)[0].text for word in texts] == list(texts.values())


def test_retired_and_quarantined_entries_take_no_slot(memory):
    close = memory.believe_all(Claim(f"close{n}", f"refund policy for late orders {n}") for n in range(60))
    memory.believe_all(Claim(f"far{n}", f"parcel {n}") for n in range(3))
    assert len(memory.recall("refund policy")) == 5  # so that this process holds the vectors before they go
    memory.believe_all(Claim(belief.key, "withdrawn") for belief in close[1:])
    for belief in memory.beliefs():
        if belief.text == "withdrawn":
            memory.retract(belief.id)
    memory.quarantine(close[0].id, reason="suspect")
    assert sorted(keys(memory.recall("refund policy", 3))) == ["far0", "far1", "far2"]
    assert "close0" not in [entry.key for entry in memory.snapshot().entries]
    memory.unquarantine(close[0].id)
    assert keys(memory.recall("refund policy", 1)) == ["close0"]


def test_kind_and_metadata_narrow_a_search(memory):
    memory.believe_all(Claim(f"theirs{n}", "card was declined", metadata={"user_id": "8"}) for n in range(100))
    memory.believe_all(
        [Claim("mine", "parcel is late", metadata={"user_id": "7", "tier": "gold"}), Claim("all", "be kind")]
    )
    episode = memory.add_episode("card was declined", metadata={"user_id": "7"})
    assert keys(memory.recall("card declined", where={"user_id": "7"})) == ["mine"]
    assert keys(memory.recall("card declined", where={"user_id": "8", "tier": "gold"})) == []
    assert sorted(keys(memory.recall("card declined", scope={"user_id": "7"}))) == ["all", "mine"]
    assert {hit.metadata.get("user_id") for hit in memory.recall("parcel late", 50, scope={"user_id": "8"})} <= {
        "8",
        None,
    }
    assert [hit.id for hit in memory.recall("card", kind="episode")] == [episode.id]
    assert memory.recall("card", kind=["belief", "episode"], where={"user_id": "7"})[0].id == episode.id


def test_recall_inside_a_change_sees_its_quarantine(memory):
    episode, query = memory.add_episode("the provider charged twice"), memory.engine.query("charged twice")

    def work(change):
        before = len(memory.engine.search.run(Reader.of(change), query, 5, kind="episode"))
        change.update("beliefs", [episode.id], {"quarantined": 1}, "quarantined")
        return before, len(memory.engine.search.run(Reader.of(change), query, 5, kind="episode"))

    assert memory.engine.change("recover", work) == (1, 0)


def test_age_use_and_confidence_bias_the_ranking_and_hide_nothing(db_url, clock):
    def recall(query, **options):
        with Memory.open(db_url) as memory:  # closing it writes the uses
            return keys(memory.recall(query, **{"strengthen": False} | options))

    with Memory.open(db_url) as memory:
        memory.believe("1", "the door code is 4711", metadata={"n": "1"})
        memory.believe("rare", "the cat is called Miso", confidence=0.01)
        clock.skip(timedelta(days=5))
        memory.believe("2", "the door code is 4711")
        memory.believe("3", "the door code is 4711", confidence=0.1)
    assert recall("door code")[:3] == ["2", "1", "3"]
    clock.skip(timedelta(days=1))
    recall("door code", where={"n": "1"}, strengthen=True)
    assert recall("door code")[0] == "1"
    clock.skip(timedelta(days=3650))
    with Memory.open(db_url) as memory:
        memory.believe("fresh", "the dog is asleep", confidence=1)
    assert recall("what is the cat called?")[0] == "rare"


def test_the_best_few_are_the_start_of_the_whole_ranking(db_url, clock):
    """For a few, only the uses of those that could win are read. Here use, age and confidence decide."""
    draw, words = random.Random(0), ["card", "lost", "late", "fee", "refund"]
    with Memory.open(db_url) as memory:
        for user in ("ana", "ana", "", "ana"):
            texts = [" ".join(draw.sample(words, 3)) for _ in range(8)]
            memory.believe_all(
                Claim(f"{draw.getrandbits(40):x}", text, confidence=draw.random(), metadata={"user_id": user})
                for text in texts
            )
            clock.skip(timedelta(days=20))
        memory.scoped(user_id="ana").recall("late refund", 8)
    with Memory.open(db_url) as memory:
        for view, query in product((memory, memory.scoped(user_id="ana")), ("card lost", "late fee", "refund")):
            whole = keys(view.recall(query, 32, strengthen=False))
            assert len(whole) == 32
            assert [keys(view.recall(query, k, strengthen=False)) for k in (1, 3, 7)] == [
                whole[:1],
                whole[:3],
                whole[:7],
            ]


def test_a_tie_goes_to_the_later_entry(memory):
    ana = memory.scoped(user_id="ana")
    for key in "abcdef":
        ana.believe(key, "Tea")
    assert [(hit.key, hit.score) for hit in ana.recall("zzz", 4)] == [(key, 0) for key in "fedc"]


@pytest.mark.parametrize("most", [4, 3])
def test_a_users_entries_are_the_same_read_whole_or_through_the_indexes(memory, monkeypatch, most):
    monkeypatch.setattr(search, "EXACT_UP_TO", most)
    ana = memory.scoped(user_id="ana")
    memory.scoped(user_id="bo").believe("bo", "Tea at four", metadata={"team": "red"})
    memory.believe("shared", "Tea at four")
    ana.believe("plain", "Tea")
    ana.believe("red", "Tea at four or five", metadata={"team": "red"})
    ana.believe("blue", "Tea at four", metadata={"team": "blue"})
    assert keys(ana.recall("tea at four", scope={"team": "red"})) == ["shared", "red", "plain"]
    assert keys(memory.recall("tea at four", where={"user_id": "ana"})) == ["blue", "red", "plain"]
    assert keys(memory.scoped(user_id="new").recall("tea")) == ["shared"]


def test_ascii_is_split_as_any_other_text():
    text = "".join(f"A{chr(code)}1 " for code in range(128))
    assert [*tokenize(text), "e"] == tokenize(text + "é")


def test_uses_are_written_without_closing(memory):
    memory.believe("k", "v")
    memory.recall("v")
    deadline = time.monotonic() + 30
    while not memory.namespace.database.read(lambda tx: tx.rows("SELECT times FROM uses")):
        assert time.monotonic() < deadline
        time.sleep(0.05)


def test_spaces_never_mix(db_url):
    with Memory.open(db_url) as first:
        first.believe("k", "refunds take a week")
        first.recall("refunds")
        with pytest.raises(InputError, match=r'"hashed".*"another".*memtrial memory reembed another'):
            Memory.open(db_url, embedder=Renamed())
        with Memory.open(db_url) as converter:
            assert converter.reembed(Renamed()) == 1
        for use in (lambda: first.believe("k2", "v"), lambda: first.recall("refunds")):
            with pytest.raises(InputError, match='embedded with "another"'):
                use()
    with Memory.open(db_url, embedder=Renamed()) as memory:
        assert keys(memory.recall("refunds")) == ["k"] and memory.verify()
        assert memory.namespace.database.read(lambda tx: tx.rows("SELECT embedder FROM vectors")) == [("another",)]
    with Memory.open(db_url) as memory:  # all that needs no vector still works
        assert memory.snapshot().text == "- refunds take a week\n"
        with pytest.raises(InputError, match='embedded with "another"'):
            memory.recall("refunds")


@pytest.mark.parametrize("answer", [[], [[float("nan")]], [[1.0] * 1025], None])
def test_a_broken_embedder_is_named(tmp_path, answer):
    broken = type("Broken", (), {"name": "broken", "embed": lambda self, texts: answer})()
    with Memory.open(tmp_path / "a.db", embedder=broken) as memory, pytest.raises(ModelError, match='"broken"'):
        memory.believe("k", "v")


def test_explain_shows_the_vector_index(memory, db_url, monkeypatch):
    memory.believe_all(Claim(f"n{n}", f"order {n} was shipped", metadata={"odd": str(n % 2)}) for n in range(120))
    memory.believe("wanted", "reimbursements are slow")
    health = memory.health()
    assert health.index_used == (health.database != "SQLite"), health.plan
    monkeypatch.setattr(search, "EXACT_UP_TO", 0)
    assert keys(memory.recall("reimbursing", 1)) == ["wanted"]  # it shares no word, so the vectors found it
    assert [hit.metadata for hit in memory.recall("reimbursing", 3, where={"odd": "1"})] == [{"odd": "1"}] * 3
    if health.database == "PostgreSQL":
        memory.namespace.database.write(lambda tx: tx.execute("DROP INDEX neighbours_by_direction"))
        assert not memory.health().index_used
        memory.reembed("hashed")
        assert memory.health().index_used


def test_postgres_without_pgvector_searches_exactly(postgres):
    name, url = create_database(postgres.url)
    with psycopg.connect(url, autocommit=True) as admin:  # a role that may not enable the extension
        admin.execute(f"CREATE ROLE {name} LOGIN")
        admin.execute(f"GRANT CREATE ON SCHEMA public TO {name}")
        with Memory.open(url.replace("postgres@", f"{name}@")) as memory:
            memory.believe_all([Claim("a", "reimbursements are slow"), Claim("b", "parcels are fast")])
            assert keys(memory.recall("reimbursing", 1)) == ["a"] and memory.health().vector_index is None
            admin.execute("CREATE EXTENSION vector")
            memory.reembed("hashed")
            assert keys(memory.recall("reimbursing", 1)) == ["a"] and memory.health().index_used
    drop_database(postgres.url, name)


@pytest.mark.parametrize("embedder", [None, "hashed"])
def test_recall_at_live_gives_what_a_trial_delivers(memory, embedder):
    version = Version.of(
        [
            Entry("rules", "Be brief.", "CLAUDE.md"),
            Entry("ana", "Ana's refund is late.", "notes.md", metadata={"user_id": "7"}),
            Entry("bo", "Bo's refund is late.", "notes.md", metadata={"user_id": "8"}),
            Entry("spelt", "Refunding takes a week.", "notes.md"),
        ]
    )
    memory.release(version)
    memory.believe("later", "A refund learned since the release.")
    hits = memory.recall("refund", 2, at="live", scope={"user_id": "7"}, always=["CLAUDE.md"], embedder=embedder)
    chosen = Selector(version, ["CLAUDE.md"], embedder and embedder_named(embedder)).recall(
        "refund", 2, {"user_id": "7"}
    )
    assert keys(hits) == ["rules", "ana", "spelt"][: 3 if embedder else 2]
    assert (hits.block, hits.version_id) == ("".join(render(version, chosen)), version.id)


def test_hashed_recall_quality_does_not_slip(tmp_path, public_data):
    assert quality.banking77(str(tmp_path / "a.db"), embedder_named("hashed"), seed=0, every=20) > 0.55


def test_minilm_recalls_by_meaning(tmp_path):
    find_spec("onnxruntime") or unavailable("The embeddings extra was not found. Install it with `make minilm`.")
    with Memory.open(tmp_path / "a.db", embedder="minilm") as memory:
        memory.believe_all([Claim("a", "Latency rose after the deployment."), Claim("b", "It is Ana's birthday.")])
    with Memory.open(tmp_path / "a.db") as memory:
        assert keys(memory.recall("why is the service slow?")) == ["a", "b"]
