import pytest

from memtrial_memory import Claim, ConflictError, Entry, InputError, Version
from memtrial_memory.beliefs import reading
from memtrial_memory.releases.release import release
from memtrial_memory.versions.markdown import parse_markdown


def version(**texts):
    return Version.of(Entry(key, text) for key, text in texts.items())


def held(memory):
    return {belief.key: belief.text for belief in memory.beliefs()}


def test_a_release_applies_the_diff_and_a_rollback_resurrects_nothing(memory):
    old, new = version(kept="k", edited="1", removed="r"), version(kept="k", edited="2", added="a")
    memory.release(old)
    decisions = {b.key: memory.decide(b.key, because=memory.recall(b.text, 1, at="live")) for b in memory.beliefs()}
    action = memory.plan(decisions["edited"].id, "act")
    preview = memory.impact(old, new)
    assert {decision.text for decision in preview.decisions} == {"edited", "removed"} and preview.actions == (action,)

    done = memory.release(new, expected=old.id, actor="ops", reason="passed")
    assert held(memory) == {"kept": "k", "edited": "2", "added": "a"} and done.previous_id == old.id
    assert {decision.id for decision in done.impact.decisions} == {decision.id for decision in preview.decisions}
    assert (memory.versions.log("live")[0].actor, memory.versions.log("live")[0].reason) == ("ops", "passed")

    memory.release(old.id, expected=new.id, reason="rollback")
    assert memory.snapshot() == old and memory.get(action.id).status == "blocked"
    assert [decision.text for decision in memory.decisions(status="valid")] == ["kept"]


def test_a_conflict_changes_nothing_and_a_third_value_is_kept(memory):
    old, new = version(a="1", b="1"), version(a="2", b="2", c="2")
    memory.release(old)
    memory.believe("b", "third")
    head = memory.verify().head
    memory.versions.add(new)
    with pytest.raises(ConflictError, match="live is now at"):
        memory.release(version(a="3", b="1"), expected=new.id)
    with pytest.raises(ZeroDivisionError):
        release(memory.engine, version(a="3", b="1"), None, None, "", also=lambda change: 1 / 0)
    assert memory.verify().head == head and memory.versions.resolve("live") == old.id
    assert [belief.text for belief in memory.release(new, expected=old.id).kept] == ["third"]
    assert [belief.text for belief in memory.beliefs()] == ["2", "third", "2"]


def test_what_is_already_at_its_target_or_untouched_is_left_alone(memory):
    memory.release(version(a="1", b="1"))
    ahead, drifted = memory.believe("a", "2"), memory.believe("b", "learned since")
    assert memory.release(version(a="2", b="1")).believed == ()
    assert memory.beliefs() == [ahead, drifted]


def test_a_first_release_applies_the_diff_from_its_control(memory):
    memory.believe_all([Claim("edited", "1"), Claim("removed", "r")])
    control = memory.versions.add(version(edited="1", removed="r", kept="k"))
    memory.release(version(edited="2", kept="k"), expected=control.id)
    assert held(memory) == {"edited": "2", "kept": "k"}


def test_a_snapshot_round_trips_with_multi_valued_and_disputed_keys(memory):
    memory.declare_multi_valued("likes")
    memory.believe_all(
        [Claim("likes", "tea"), Claim("likes", "jazz"), Claim("plan", "gold", metadata={"user_id": "7"})]
    )
    memory.dispute("plan", "silver")
    first = memory.snapshot()
    assert first.text.count("(disputed)") == 2
    assert memory.release(first).believed == ()

    memory.release(Version.of([]))
    assert memory.beliefs() == []
    memory.release(first)
    assert memory.snapshot() == first and len(memory.disputes()) == 1

    memory.believe("likes", "chess")  # another value of a multi-valued key is no conflict
    memory.release(Version.of(entry for entry in first.entries if entry.text not in ("tea", "silver")))
    assert sorted((b.text, b.status) for b in memory.beliefs()) == [
        (text, "active") for text in ("chess", "gold", "jazz")
    ]


def test_a_snapshot_keeps_the_layout_of_live(memory):
    notes = Version.of(parse_markdown("# Refunds\n\n- Ask first.\n- Then pay.\n\nBe kind.\n"))
    memory.release(notes)
    assert memory.snapshot() == notes
    memory.retract(memory.recall("Ask first", 1)[0].id)
    memory.believe("new", "Learned.")
    assert memory.snapshot().text == "# Refunds\n\n- Then pay.\n\nBe kind.\n- Learned.\n"


def test_nothing_can_rest_on_an_entry_that_was_never_released(memory):
    hits = memory.recall("text", at=memory.versions.add(version(a="text")).id)
    with pytest.raises(InputError, match="never released"):
        memory.decide("d", because=hits)
    assert [reason.text for reason in memory.why(memory.decide("d", recalled=hits).id).recalled] == ["text"]
    memory.release(hits.version_id, reason="approved")
    (reason,) = memory.why(memory.decide("d", recalled=hits).id).recalled
    assert (reason.id, reason.then.status, reason.evidence[0].text) == (hits[0].entry_id, "active", "approved")


def test_a_release_loads_no_more_of_a_key_for_its_long_history(memory, monkeypatch):
    memory.release(version(limit="300"))
    memory.believe_all(Claim("limit", text) for text in (*map(str, range(20)), "300"))
    loaded, make = set(), reading._belief
    monkeypatch.setattr(reading, "_belief", lambda row: loaded.add(row[3]) or make(row))
    memory.release(version(limit="200"))
    assert loaded == {"300", "200"}
