"""Recall with stems, stop words and neighbouring turns."""

import pytest

from memtrial_memory import Claim, InputError, Memory
from memtrial_memory.recall.language import LANGUAGES, query_words

TALK = [
    "Bo: Did you adopt a pet in the end?",
    "Ana: Yes, a tabby called Miso.",
    *(f"{name}: The weather was fine on day {day}." for day in range(6) for name in ("Bo", "Ana")),
    "Ana: What a day, what a week, and what did I do?",
]


def best(memory, query, k=1, **options):
    return [hit.text for hit in memory.recall(query, k, strengthen=False, **options)]


def test_a_namespace_keeps_its_ranking_until_it_is_switched_and_then_keeps_the_language(memory, db_url, tmp_path):
    memory.believe_all([Claim("a", "Ana runs daily."), Claim("b", "Who is the one who is in the band?")])
    question, released = "Who is running?", ["Who is the one who is in the band?"]
    assert best(memory, question) == released
    scores = [hit.score for hit in memory.recall("running", strengthen=False)]
    Memory.open(db_url, language="English").close()
    assert memory.recall("running", strengthen=False)[0].score > scores[0] + 0.2
    memory.export_to(tmp_path / "export.jsonl")
    with Memory.open(tmp_path / "copy.db") as copy:
        copy.import_from(tmp_path / "export.jsonl")
        assert copy.recall("running")[0].score > scores[0] + 0.2
    Memory.open(db_url, language="none").close()
    assert [hit.score for hit in memory.recall("running", strengthen=False)] == pytest.approx(scores, abs=1e-3)


@pytest.mark.parametrize("way", ["beliefs", "among other users"])
def test_an_answer_is_found_through_its_question(tmp_path, way):
    with Memory.open(tmp_path / "store.db", language="english") as memory:
        ana, bo = memory.scoped(user_id="ana"), memory.scoped(user_id="bo")
        if way == "beliefs":
            memory.believe_all(Claim(str(number), text) for number, text in enumerate(TALK))
            assert best(memory, "What pets were adopted?", 2) == TALK[:2]
            return
        for text in TALK:
            ana.add_episode(text)
            for _ in range(3):
                bo.add_episode("Bo: Pets are adopted here.")
        assert best(ana, "What pets were adopted?", 2, kind="episode") == TALK[:2]


@pytest.mark.parametrize(
    "labels", [("", "", ""), ("Note: ",) * 3, ("Rule: ", "Hours: ", "Ban: "), ("A: ", "A: ", "B: ")]
)
def test_facts_that_were_only_written_together_lend_each_other_nothing(tmp_path, labels):
    facts = map(str.__add__, labels, ["Pets are welcome.", "Open at six.", "No dogs."])
    with Memory.open(tmp_path / "store.db", language="english") as memory:
        memory.believe_all(Claim(str(n), text) for n, text in enumerate(facts))
        assert [hit.score < 0.15 for hit in memory.recall("pets", 3)] == [False, True, True]


def test_a_speaker_is_the_same_whatever_the_time_before_the_name(tmp_path):
    with Memory.open(tmp_path / "store.db", language="english") as memory:
        memory.believe_all(Claim(str(n), f"[10:{n:02}] {text}") for n, text in enumerate(TALK))
        assert best(memory, "What pets were adopted?", 2)[1].endswith(TALK[1])


def test_each_language_has_its_stems_and_stop_words(tmp_path):
    assert query_words("Wo sind die Häuser?", "german") == ["haus"]
    assert query_words("to be or not to be", "english") == ["to", "be", "or", "not"]
    assert all(query_words("4242", language) == ["4242"] for language in LANGUAGES)
    with pytest.raises(InputError, match='Did you mean "english"'):
        Memory.open(tmp_path / "store.db", language="englsh")
    assert not (tmp_path / "store.db").exists()
