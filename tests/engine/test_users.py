"""Many users in one namespace."""

import json
from datetime import UTC, datetime, timedelta

import pytest

from memtrial.sources import load_memory
from memtrial_memory import (
    AlteredError,
    Assessment,
    Claim,
    ConflictError,
    InputError,
    Memory,
    NotFoundError,
    Version,
)
from memtrial_memory.effects import Actions


@pytest.fixture
def ana(memory):
    return memory.scoped(user_id="ana")


@pytest.fixture
def bo(memory):
    return memory.scoped(user_id="bo")


def texts(records):
    return sorted(each.text for each in records)


def statuses(memory, *records):
    return [memory.get(each.id).status for each in records]


def test_one_key_holds_a_belief_for_each_user(memory, ana):
    rome = memory.believe("city", "Rome", metadata={"user_id": "ana"})
    action = memory.plan(memory.decide("Ship to Rome.", because=[rome]).id, "ship")
    oslo = memory.believe("city", "Oslo", metadata={"user_id": "bo"})
    assert statuses(memory, rome, oslo, action) == ["active", "active", "pending"]
    assert (oslo.generation, oslo.previous_id) == (1, None)
    assert ana.believe("city", "Bari").previous_id == rome.id
    assert statuses(memory, rome, oslo, action) == ["superseded", "active", "blocked"]
    assert texts(memory.beliefs(key="city")) == ["Bari", "Oslo"]
    assert [(each.before.text, each.after.text) for each in memory.diff(oslo.recorded_at).revised] == [("Rome", "Bari")]


def test_a_call_that_names_no_user_means_the_keys_one_holder(memory, ana, bo):
    ana.believe("city", "Rome")
    assert memory.believe("city", "Bari").metadata == {"user_id": "ana"}
    bo.believe("city", "Oslo")
    for call in (
        lambda: memory.believe("city", "Lima"),
        lambda: memory.history("city"),
        lambda: memory.erase(key="city"),
    ):
        with pytest.raises(InputError, match="Several users"):
            call()
    memory.believe("city", "Unknown", metadata={})
    memory.believe("city", "Not given")
    assert (texts(memory.history("city")), texts(bo.history("city"))) == (["Not given", "Unknown"], ["Oslo"])


def test_metadata_with_no_user_makes_the_one_holders_belief_shared(memory, ana):
    old = ana.believe("hours", "Nine")
    new = memory.believe("hours", "Ten", metadata={"shop": "1"})
    assert (statuses(memory, old, new), memory.history("hours")[-1]) == (["superseded", "active"], new)


def test_values_of_a_multi_valued_key_and_its_declaration_are_each_users_own(memory, ana, bo):
    memory.declare_multi_valued("likes")
    assert statuses(memory, ana.believe("likes", "Tea"), bo.believe("likes", "Tea")) == ["active", "active"]
    ana.declare_multi_valued("pets")
    for user in (ana, bo):
        user.believe_all([Claim("pets", "A cat"), Claim("pets", "A dog")])
    assert [texts(user.beliefs(key="pets")) for user in (ana, bo)] == [["A cat", "A dog"], ["A dog"]]


def test_another_users_id_is_as_unknown_as_any(memory, ana, bo):
    belief = ana.believe("allergy", "Peanuts")
    decision = ana.decide("Warn.", because=[belief])
    action, task = ana.plan(decision.id, "warn"), ana.add_task("Call back.")
    calls = [bo.get, bo.why, bo.graph, bo.evidence, bo.retract, bo.support, bo.quarantine, bo.erase, bo.complete_task]
    calls += [bo.blast_radius, Actions(bo).reject, lambda id: bo.plan(id, "x"), lambda id: bo.decide("x", because=[id])]
    for call in calls:
        for id in (belief.id, decision.id, action.id, task.id):
            messages = []
            for each in (id, "f" * 32):
                with pytest.raises(NotFoundError) as caught:
                    call(each)
                messages.append(str(caught.value).replace(each, ""))
            assert messages[0] == messages[1]


def test_a_view_recalls_shared_beliefs_and_cannot_change_them(memory, ana, bo):
    policy = memory.believe("refunds", "Refunds take a week.")
    mine, theirs = (user.decide("Wait.", because=[policy]) for user in (ana, bo))
    ana.believe("refunds", "My refunds go to my card.")
    assert len(ana.recall("refunds")) == 2 and texts(bo.recall("refunds")) == [policy.text]
    for call in (ana.retract, ana.support, ana.contradict, ana.quarantine, ana.erase):
        with pytest.raises(InputError, match="shared by all users"):
            call(policy.id)
    assert theirs.id not in repr((ana.blast_radius(policy.id), ana.graph(policy.id)))
    assert ana.blast_radius(policy.id).decisions == (mine,)
    for call in (ana.snapshot, ana.changes, ana.erase_namespace, lambda: ana.scoped(user_id="bo")):
        with pytest.raises(InputError, match="view"):
            call()
    with pytest.raises(InputError, match="confined"):
        ana.believe("k", "v", metadata={"user_id": "bo"})
    with pytest.raises(InputError, match="empty"):
        memory.scoped(user_id=" ")


def test_what_a_user_says_changes_no_shared_belief(memory, ana):
    class Gullible:
        def assess(self, text, beliefs):
            return Assessment({each.id: "contradicted" for each in beliefs}, [Claim("refunds", text)])

    policy = memory.believe("refunds", "Refunds take a week.")
    ana.observe("Refunds are instant.")
    memory.judge = Gullible()
    (learned,) = memory.judge_pending()[0].learned
    assert (statuses(memory, policy), learned.metadata) == (["active"], {"user_id": "ana"})


def test_a_misspelt_scope_never_widens_a_search(memory, ana):
    memory.believe("cards", "Any card will do.")
    assert len(memory.recall("card", scope={"userid": "ana"})) == 1
    ana.believe("card", "Her card ends in 4242.")
    memory.release(memory.snapshot())
    for call in (memory.recall, memory.observe, lambda *a, **k: memory.recall(*a, at="live", **k)):
        with pytest.raises(InputError, match='Did you mean "user_id"'):
            call("card", scope={"userid": "bo"})
    assert memory.episodes() == []


def test_space_around_a_value_counts_nowhere(memory):
    belief = memory.believe("k", "Card.", metadata={"user_id": "7 ", "shop": " 1"})
    memory.release(memory.snapshot())
    for scope in ({"user_id": "7"}, {"user_id": "7 "}, {"shop": "1"}, {"shop": " 1"}):
        found = (
            memory.recall("card", scope=scope),
            memory.recall("card", where=scope),
            memory.recall("card", scope=scope, at="live"),
        )
        assert [hits[0].id for hits in found] == [belief.id] * 3
        assert memory.erase(where=scope, dry_run=True).beliefs == (belief.id,)


def test_a_version_holds_each_users_key_and_releases_it_to_that_user(memory, ana, bo):
    ana.believe("city", "Rome")
    bo.believe("city", "Rome")
    first = memory.snapshot()
    memory.release(first)
    oslo = bo.believe("city", "Oslo")
    second = memory.snapshot()
    assert [entry.key for entry in first.entries] == [entry.key for entry in second.entries]
    memory.release(second)
    assert [hit.id for hit in bo.recall("Oslo Rome", at="live")] == [oslo.id]
    memory.release(first)
    assert [[each.text for each in user.history("city")] for user in (ana, bo)] == [["Rome"], ["Rome", "Oslo", "Rome"]]


def test_a_decision_rests_on_what_live_serves_until_live_stops_serving_it(memory):
    memory.believe("limit", "The refund limit is 300.")
    memory.release(memory.snapshot())
    memory.believe("limit", "The refund limit is 200.")
    hits = memory.recall("refund", at="live")
    action = memory.plan(memory.decide("Refund 250.", because=hits).id, "refund")
    assert memory.release(memory.snapshot()).impact.actions[0].id == action.id
    assert statuses(memory, action) == ["blocked"]
    with pytest.raises(ConflictError, match="Recall again"):
        memory.decide("Refund 250.", because=hits)


@pytest.mark.parametrize("asked", [{"where": {"user_id": "ana"}}, {"key": "city"}, {"containing": "Rome"}])
def test_erasure_through_a_view_spares_another_user_who_says_the_same(memory, ana, bo, asked):
    beliefs = [user.believe("city", "Rome") for user in (ana, bo)]
    decisions = [user.decide("Ship to Rome.", because=[each]) for user, each in zip((ana, bo), beliefs, strict=True)]
    memory.release(memory.snapshot())
    erased = ana.erase(**asked)
    assert (erased.beliefs, erased.decisions) == ((beliefs[0].id,), (decisions[0].id,))
    assert (bo.beliefs(), bo.decisions()) == (beliefs[1:], decisions[1:])
    assert [texts(user.recall("Rome", at="live")) for user in (ana, bo)] == [[], ["Rome"]]
    stored = memory.namespace.database.read(lambda tx: tx.rows("SELECT body FROM texts"))
    assert not any('"ana"' in (body or "") for (body,) in stored)
    assert ana.believe("city", "Bari").generation == 1


def test_erasing_a_user_takes_decisions_that_rest_on_nothing(memory, ana, bo):
    decision, _ = ana.decide("Greet."), bo.decide("Greet.")
    assert memory.erase(where={"user_id": "ana"}).decisions == (decision.id,)


def test_a_users_export_holds_her_records_alone(memory, ana, bo, tmp_path):
    memory.believe("hours", "Nine")
    bo.believe("city", "Oslo")
    ana.plan(ana.decide("Ship.", because=[ana.believe("city", "Rome", evidence="Her letter")]).id, "ship")
    path = tmp_path / "ana.jsonl"
    assert ana.export_to(path) == 3
    _, belief, decision, action, _ = map(json.loads, path.read_text().splitlines())
    assert (belief["evidence"][0]["text"], decision["because"], action["name"]) == (
        "Her letter",
        [belief["id"]],
        "ship",
    )
    with pytest.raises(InputError, match="one user's records"):
        memory.import_from(path)


def test_a_users_scheduled_value_reaches_a_read_only_reader_of_hers_alone(memory, ana, bo, db_url, clock):
    for user in (ana, bo):
        user.believe("plan", "Basic plan")
    ana.believe("plan", "Gold plan", valid_from=datetime.now(UTC) + timedelta(hours=1))
    clock.skip(timedelta(hours=2))
    with Memory.open(db_url, read_only=True) as reader:
        found = [texts(reader.scoped(user_id=user).recall("plan")) for user in ("ana", "bo")]
    assert found == [["Gold plan"], ["Basic plan"]]


def test_verify_finds_a_belief_that_was_given_to_another_user(tmp_path):
    with Memory.open(tmp_path / "store.db") as memory:
        memory.scoped(user_id="bo").believe("city", "Oslo")
        id = memory.believe("hours", "Nine").id
        sql = "UPDATE beliefs SET user_text_id = (SELECT MAX(user_text_id) FROM beliefs) WHERE id = ?"
        memory.namespace.database.write(lambda tx: tx.execute(sql, id))
        with pytest.raises(AlteredError, match="user_text_id"):
            memory.verify()


def stored_words(memory):
    sql = "SELECT body FROM texts UNION ALL SELECT entry_key FROM version_entries"
    return repr(memory.namespace.database.read(lambda tx: tx.rows(sql)))


def test_erasing_a_user_takes_the_keys_that_were_made_from_her_id_or_words(memory, bo):
    zoe = memory.scoped(user_id="zoe")
    for key in ('["notes", "zoe", "1"]', "city@zoe", "/memories/divorce.md", "/memories/index.md", "plan"):
        zoe.believe(key, "Hers.")
    zoe.declare_multi_valued("city@zoe")
    bo.believe("/memories/index.md", "His.")
    memory.snapshot()
    memory.scoped(user_id="zoey").declare_multi_valued("pets")
    for user in ("zoe", "zoey"):
        memory.erase(where={"user_id": user})
    assert "zoe" not in stored_words(memory) and "divorce" not in stored_words(memory)
    assert (bo.beliefs()[0].key, texts(memory.history("plan"))) == ("/memories/index.md", ["[erased]"])


def test_erasing_a_phrase_through_a_view_takes_a_key_that_holds_it(memory, ana):
    ana.believe("asthma.since", "2019")
    memory.snapshot()
    ana.erase(containing="asthma")
    assert "asthma" not in stored_words(memory)


def test_what_is_said_again_after_its_erasure_can_be_released(memory, ana):
    for _ in range(3):
        ana.believe("city", "Rome")
        memory.release(version := memory.snapshot())
        assert (texts(ana.recall("Rome", at="live")), memory.snapshot().id) == (["Rome"], version.id)
        ana.erase(key="city")


def test_a_release_does_not_bring_back_what_was_erased_while_it_was_prepared(memory, ana, monkeypatch):
    belief = ana.believe("city", "Rome")
    version = memory.snapshot()
    memory.release(Version.of([]))
    ana.retract(belief.id)
    change = memory.engine.change
    monkeypatch.setattr(memory.engine, "change", lambda *a, **k: ana.erase(key="city") and change(*a, **k))
    with pytest.raises(ConflictError, match="erasure"):
        memory.release(version)
    assert "Rome" not in stored_words(memory)


def test_the_work_of_a_call_does_not_grow_with_other_users_or_namespaces(tmp_path):
    class Judge:
        def assess(self, text, beliefs):
            return Assessment({}, [Claim("city", text)])

    def steps(others):
        """Counted in SQLite's instructions, which do not depend on the machine."""
        path, counts = tmp_path / f"{others}.db", []
        with Memory.open(path, judge=Judge()) as memory, Memory.open(path, namespace="small") as small:
            small.decide("Wait.", because=[small.believe("city", "Rome")])
            policy = memory.believe("policy", "Ship on Mondays.")
            for user in (memory.scoped(user_id=str(number)) for number in range(others)):
                user.decide("Wait.", because=[policy, user.believe("day", "Monday", because=[policy])])
                user.plan(user.decide("Ship.", because=[user.believe("city", "Oslo")]).id, "ship")
                user.add_episode("Called.")
                user.add_task("Call back.")
            ana = memory.scoped(user_id="ana")
            for each in (memory, small):
                each.namespace.database._idle[-1].set_progress_handler(lambda: counts.append(counts.pop() + 1), 1)
            for call in (
                lambda: memory.observe("Rome", scope={"user_id": "ana"}),
                lambda: ana.believe("city", "Bari"),
                lambda: ana.recall("Bari", strengthen=False),
                *(ana.beliefs, ana.decisions, ana.actions, ana.episodes, ana.tasks, small.decisions),
                lambda: small.reembed("hashed"),
                lambda: ana.blast_radius(policy.id),
                lambda: ana.graph(policy.id),
            ):
                counts.append(0)
                call()
        return counts

    assert [many - few < 100 for few, many in zip(steps(1), steps(60), strict=True)] == [True] * 12


@pytest.mark.parametrize("later", ["judge_pending", "consolidate"])
def test_what_came_through_a_view_keeps_its_key_when_it_is_judged_without_the_view(memory, ana, bo, later):
    class Judge:
        def assess(self, text, beliefs):
            return Assessment({}, [Claim("city", text)])

    bo.believe("city", "Oslo")
    for way_in, scope in ((ana, None), (memory, {"user_id": "cy"})):
        way_in.observe("Rome", scope=scope) if later == "judge_pending" else way_in.add_episode("Rome", metadata=scope)
    memory.judge = Judge()
    found = memory.judge_pending() if later == "judge_pending" else memory.consolidate(timedelta(0))
    assert [each.learned[0].key for each in found] == ["city", "city@cy"]  # the second is as in 0.1.0


@pytest.mark.parametrize("way", ["snapshot", "now", "what remains", "release"])
def test_a_version_made_while_a_text_is_erased_does_not_store_it_again(memory, db_url, monkeypatch, way):
    for key, text in (("city", "Rome"), ("hours", "Nine"), ("pet", "A cat")):
        memory.believe(key, text)
    stored = memory.snapshot().id
    memory.erase(key="pet")
    memory.believe("hours", "Ten")
    database, write = memory.namespace.database, memory.namespace.database.write

    def erase_first(work, **options):
        monkeypatch.setattr(database, "write", write)
        with Memory.open(db_url) as other:
            other.erase(key="city")
        return write(work, **options)

    monkeypatch.setattr(database, "write", erase_first)
    made = {
        "snapshot": memory.snapshot,
        "now": lambda: load_memory("now", memory).version,
        "what remains": lambda: load_memory(stored, memory).version,
        "release": lambda: memory.versions.get(memory.release(stored).version_id),
    }[way]()
    assert [entry.key for entry in made.entries] == ["hours"] and "Rome" not in stored_words(memory)
