"""Where it broke: each stage is named only on evidence, and each look-alike is not."""

import pytest

from memtrial.execution.fact_clues import Held, Said
from memtrial.execution.fact_tracing import FactTracer
from memtrial.grading.field_type import FIELD_TYPES
from memtrial.grading.values import Checked
from memtrial_agents.systems.base import Message, Remembered

MOVED = ["I live in Lisbon.", "I have a cat.", "I have moved to Porto."]
SISTER = [*MOVED, "My sister works in Porto."]
OLD, CAT, NEW = "Lives in Lisbon@0", "Has a cat@1", "Lives in Porto@2"


def trace(hits, rest=(), answer="Lisbon", *, control=(NEW, CAT), said=MOVED, evidence="", kind="text", right="Porto"):
    """An entry is TEXT or TEXT@SOURCE. `rest` is stored and not retrieved, and is None if nothing is listed."""

    def held(hits, rest):
        def read(entries):
            return [Remembered(text, ids) for text, *ids in (entry.split("@") for entry in entries)]

        return Held.of(read(hits), None if rest is None else read([*hits, *rest]), history)

    history = Said([Message(str(place), "user", text) for place, text in enumerate(said)])
    field = FIELD_TYPES[kind](name="city", type=kind)
    reply = answer.after if isinstance(answer, Checked) else answer and str(answer)
    tracer = FactTracer(history, evidence.split(), held(control, ()), held(hits, rest), reply)
    found = tracer.trace(field, [right], answer)
    return found.stage.value, found.entry


def unsourced(*entries):
    return [entry.partition("@")[0] for entry in entries]


def prose(reply):
    return {"answer": Checked(False, "no Porto", after=reply), "kind": "contains", "right": ("Porto",)}


@pytest.mark.parametrize("plain", [unsourced, lambda *entries: entries])
def test_each_stage_is_found_with_or_without_sources(plain):
    control = plain(NEW, CAT)
    assert trace(plain(OLD, CAT), control=control) == ("stale", "Lives in Lisbon")
    assert trace(plain(OLD), control=control, **prose("Your home is Lisbon.")) == ("stale", "Lives in Lisbon")
    assert trace(plain(CAT), answer="unknown", control=control) == ("never_stored", "")
    assert trace([], answer=None, control=control) == ("never_stored", "")
    assert trace(plain(OLD), plain(NEW), control=control) == ("not_retrieved", "Lives in Porto")
    assert trace(plain(OLD, "Porto is home now@2"), control=control) == ("not_used", "Porto is home now")


def test_a_wrong_value_is_not_stale_unless_it_is_an_older_value_of_the_same_fact():
    later = [*MOVED, "I am in Faro this week."]
    assert trace(["Lives in Faro@3"], answer="Faro", said=later) == ("never_stored", "")
    assert trace(["Lives in Faro"], answer="Faro", said=later)[0] == "unknown"
    assert trace(["Lives in Atlantis"], answer="Atlantis")[0] == "unknown"  # nobody said it
    assert trace(["Sister lives in Lisbon@0"]) == ("never_stored", "Sister lives in Lisbon")
    assert trace([OLD], control=[OLD, NEW]) == ("never_stored", "Lives in Lisbon")  # both may be true
    assert trace([OLD], answer="unknown") == ("never_stored", "")
    assert trace([OLD], **prose("I do not know.")) == ("never_stored", "")


def test_a_fact_in_other_words_is_not_called_missing():
    assert trace(["Resides at Oporto@2", CAT], answer="Oporto") == ("unknown", "Resides at Oporto")
    assert trace([CAT], ["Resides at Oporto"], answer="unknown") == ("unknown", "Resides at Oporto")
    assert trace(["Resides at Oporto@chat"], answer="unknown")[0] == "unknown"  # a source that is no message
    assert trace(["Lives in Oporto"], answer="unknown", control=[NEW, "Lives in style"])[0] == "unknown"  # like both
    assert trace(["Has a grey cat"], answer="unknown") == ("never_stored", "")


def test_the_same_word_in_another_fact_is_not_the_fact():
    sister, unknown = "Sister works in Porto@3", {"answer": "unknown", "said": SISTER}
    assert trace([sister], **unknown) == ("unknown", "Sister works in Porto")
    assert trace([sister], control=[NEW, sister], **unknown)[0] == "unknown"
    assert trace([sister], control=[NEW, sister], evidence="2", **unknown) == ("never_stored", "")
    assert trace([sister], [NEW], control=[NEW, sister], evidence="2", **unknown) == ("not_retrieved", "Lives in Porto")
    assert trace([sister, OLD], control=[NEW, sister], said=SISTER) == ("stale", "Lives in Lisbon")


def test_nothing_is_called_missing_without_a_whole_list():
    assert trace([CAT], None, answer="unknown") == ("unknown", "")
    assert trace([OLD], None) == ("unknown", "Lives in Lisbon")  # the new value may be stored too
    assert trace([NEW], None) == ("not_used", "Lives in Porto")
    said, cat = Said([]), Remembered("Has a cat")
    assert not Held.of([cat], [Remembered("The first page")], said).is_whole
    assert Held.of([Remembered("[3 May] Has a cat")], [cat], said).is_whole


def test_an_answer_that_is_in_no_entry_is_followed_by_its_messages():
    derived = {"answer": "Spain", "right": "Portugal", "evidence": "2"}
    assert trace([CAT], **derived) == ("never_stored", "")
    assert trace([CAT], [NEW], **derived) == ("not_retrieved", "Lives in Porto")
    assert trace([NEW], **derived) == ("not_used", "Lives in Porto")
    assert trace(["Has moved@2"], **derived) == ("unknown", "Has moved")
    assert trace([CAT], ["Home: Porto"], **derived) == ("unknown", "")
    assert trace([CAT], **derived | {"evidence": "typo"}) == ("unknown", "")
    assert trace([CAT], **derived | {"evidence": ""}) == ("unknown", "")


def test_the_agent_is_not_blamed_when_another_needed_message_was_not_retrieved():
    assert trace([NEW], [CAT], evidence="1 2") == ("not_retrieved", "Has a cat")
    assert trace([NEW], evidence="0 2")[0] == "not_used"  # the control did without it


def test_only_the_part_that_the_answer_lacks_is_followed():
    both = {"kind": "set", "right": ("Porto", "cat")}
    assert trace([NEW], answer=("cat",), **both) == ("not_used", "Lives in Porto")
    assert trace([NEW], answer=("Porto",), **both) == ("never_stored", "")


def test_an_answer_with_too_much_lacks_no_fact():
    banned = {"answer": Checked(False, "Lisbon", match="Lisbon"), "kind": "excludes", "right": ("Lisbon",)}
    assert trace([NEW, OLD], evidence="2", **banned) == ("unknown", "Lives in Lisbon")
    assert trace([NEW, OLD], evidence="2", right=None) == ("unknown", "Lives in Lisbon")
