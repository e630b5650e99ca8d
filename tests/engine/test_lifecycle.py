import subprocess
import sys
from datetime import UTC, datetime

import pytest

from memtrial_memory import Claim, ConflictError, Entry, InputError, Memory, NotFoundError, StoreError, Version
from memtrial_memory.beliefs import lifecycle


def statuses(memory, *records):
    return [memory.get(record.id).status for record in records]


def texts(records):
    return [record.text for record in records]


def test_the_incident(memory):
    b1 = memory.believe("latency.cause", "Latency began after deployment 742.", evidence="pager note")
    d1 = memory.decide("Roll back 742.", because=[b1.id])
    a1 = memory.plan(d1.id, "rollback", {"deployment": 742})
    assert statuses(memory, b1, d1, a1) == ["active", "valid", "pending"]

    memory.contradict(b1.id, evidence="Lock contention began before 742.")
    assert statuses(memory, b1, d1, a1) == ["revised", "invalid", "blocked"]
    with pytest.raises(ConflictError, match="is revised"):
        memory.decide("Roll back anyway.", because=[b1.id])
    with pytest.raises(ConflictError, match="is invalid"):
        memory.plan(d1.id, "rollback")

    b2 = memory.support(b1.id, evidence="742 doubled the lock time.")
    assert (b2.previous_id, b2.generation, b2.text) == (b1.id, 2, b1.text)
    assert statuses(memory, b1, b2, d1, a1) == ["revised", "active", "invalid", "blocked"]
    assert not memory.blast_radius(b2.id)
    assert memory.support(b1.id).id == b2.id
    assert [hit.id for hit in memory.recall("why is it slow?")] == [b2.id]


def test_a_repeat_reinforces_and_a_changed_number_supersedes(memory):
    policy = "Refunds need a manager's approval, a receipt and a reason on the ticket above {} dollars. " * 20
    first = memory.believe("refunds", policy.replace("{}", "300"), evidence="handbook", confidence=0.5)
    decision = memory.decide("Approve.", because=[first])
    again = memory.believe("refunds", first.text, evidence="the manager")
    assert again.id == first.id and 0.5 < again.confidence < 1
    assert texts(memory.evidence(first.id)) == ["handbook", "the manager"]
    assert statuses(memory, decision) == ["valid"]

    second = memory.believe("refunds", first.text.replace("300", "301", 1))
    assert second.previous_id == first.id
    assert statuses(memory, first, second, decision) == ["superseded", "active", "invalid"]


def test_a_multi_valued_key_holds_several_values(memory):
    tea = memory.believe("likes", "tea")
    memory.declare_multi_valued("likes")
    for key in ("likes", "city"):
        memory.believe_all([Claim(key, "Rome"), Claim(key, "Oslo"), Claim(key, "Oslo")])
    assert [(b.key, b.text) for b in memory.beliefs()] == [
        ("city", "Oslo"),
        *(("likes", t) for t in ("tea", "Rome", "Oslo")),
    ]
    assert memory.believe("likes", "tea").id == tea.id
    memory.retract(tea.id)
    assert texts(memory.beliefs(key="likes")) == ["Rome", "Oslo"]


def test_the_cascade_follows_derived_beliefs_as_the_preview_said(memory):
    root, other = memory.believe("root", "r"), memory.believe("other", "o")
    left, right = (memory.believe(key, key, because=[root]) for key in ("left", "right"))
    joined = memory.believe("joined", "j", because=[left, right, other])
    fallen, kept = memory.decide("d", because=[joined]), memory.decide("k", because=[other], recalled=[root])
    pending, sent = memory.plan(fallen.id, "mail"), memory.plan(fallen.id, "refund")
    memory.engine.change("start", lambda c: c.update("actions", [sent.id], {"status": "in_flight"}, "started"))

    preview = memory.blast_radius(root.id[:8])
    assert [texts(preview.beliefs), texts(preview.decisions)] == [["left", "right", "j"], ["d"]]
    assert [[a.id for a in preview.actions], [a.id for a in preview.started]] == [[pending.id], [sent.id]]
    assert statuses(memory, joined, pending) == ["active", "pending"]

    memory.retract(root.id)
    assert statuses(memory, left, right, joined, fallen, pending) == ["invalid"] * 4 + ["blocked"]
    assert statuses(memory, other, kept, sent) == ["active", "valid", "in_flight"]
    assert texts(memory.recall("left right j", 10)) == ["o"]


def test_a_value_can_follow_from_its_predecessor_but_not_from_what_falls_with_it(memory):
    one = memory.believe("count", "1")
    two = memory.believe("count", "2", because=[one])
    derived = memory.believe("parity", "even", because=[two])
    with pytest.raises(ConflictError, match="is invalid"):
        memory.believe("count", "4", because=[derived])
    assert statuses(memory, two, derived) == ["active", "active"]


def test_a_retracted_belief_is_never_returned_and_its_predecessor_stays_down(memory):
    memory.believe("city", "Ana lives in Paris.", metadata={"user_id": "7"})
    rome = memory.believe("city", "Ana lives in Rome.")
    assert memory.recall("Ana")[0].metadata == {"user_id": "7"}  # so that a new value cannot leak out of its scope
    memory.retract(rome.id)
    assert memory.beliefs() == memory.beliefs(valid_at=rome.valid_from) == []
    assert memory.recall(rome.text) == memory.recall("Rome", where={"user_id": "7"}) == []
    assert (
        memory.recall("Rome", kind=["belief", "episode", "task"])
        == memory.recall("Rome", at=memory.snapshot().id)
        == []
    )


def test_a_dispute_keeps_every_side_until_it_is_resolved(memory):
    crm = memory.believe("plan", "Acme is on Gold.", source="crm")
    decision = memory.decide("Give Gold support.", because=[crm])
    billing = memory.dispute("plan", "Acme is on Silver.", source="billing")
    sales = memory.believe("plan", "Acme is on Bronze.", source="sales")
    assert [texts(dispute.sides) for dispute in memory.disputes()] == [texts([crm, billing, sales])]
    hits = memory.recall("Acme")
    assert [hit.disputed for hit in hits] == [True] * 3 and hits.block.count("(disputed)") == 3
    assert len(memory.beliefs()) == 3 and statuses(memory, decision) == ["valid"]
    with pytest.raises(ConflictError, match="is disputed"):
        memory.decide("Downgrade.", because=[billing])
    with pytest.raises(InputError, match="reason is empty"):
        memory.resolve(billing.id, reason=" ")

    memory.resolve(billing.id, reason="The invoice says so.")
    assert statuses(memory, crm, billing, sales, decision) == ["revised", "active", "revised", "invalid"]
    assert memory.disputes() == [] and memory.evidence(billing.id)[-1].text == "The invoice says so."


def test_tasks_and_episodes(memory):
    task = memory.add_task("Call Ana back.")
    old = memory.add_episode("Ana rang.", at=datetime(2020, 1, 1, tzinfo=UTC))
    new = memory.add_episode("Ana rang.")
    assert memory.episodes() == [new, old] and memory.tasks() == [task] and memory.beliefs() == []
    assert texts(memory.recall("Ana", kind="task")) == [task.text]
    memory.complete_task(task.id, outcome="She is happy.")
    assert memory.tasks() == memory.recall("Ana", kind="task") == [] and texts(memory.tasks(done=True)) == [task.text]
    with pytest.raises(ConflictError, match="not an open task"):
        memory.complete_task(new.id)


def test_decisions_are_listed_with_their_data(memory):
    belief = memory.believe("k", "v")
    first = memory.decide("a", because=[belief], agent="triage", inputs={"body": "é"}, output={"severity": "low"})
    second = memory.decide("b", agent="support")
    memory.retract(belief.id)
    assert texts(memory.decisions()) == ["b", "a"]
    (listed,) = memory.decisions(agent="triage", status="invalid")
    assert (listed.id, listed.inputs, listed.output) == (first.id, {"body": "é"}, {"severity": "low"})
    assert memory.decisions(since=second.recorded_at) == memory.decisions(limit=1) == [second]
    assert memory.decisions(agent="nobody") == []


def test_namespaces_share_no_beliefs(memory, db_url):
    mine = memory.believe("k", "the same words")
    with Memory.open(db_url, namespace="other") as other:
        assert other.beliefs() == other.history("k") == other.recall("words") == []
        for use in (other.get, other.retract, other.why, other.erase, lambda id: other.decide("d", because=[id])):
            with pytest.raises(NotFoundError):
                use(mine.id)
        assert [hit.id for hit in other.believe("k", "the same words") and other.recall("words")] != [mine.id]
    assert memory.history("k") == [mine]


def test_bad_input_is_explained_and_changes_nothing(memory):
    past, naive = datetime(2020, 1, 1, tzinfo=UTC), datetime(2020, 1, 1)  # noqa: DTZ001
    for message, call in {
        "key is empty": lambda: memory.believe(" ", "v"),
        "must be a string": lambda: memory.believe("k", 7),
        "not text": lambda: memory.believe("k", "a\0b"),
        "the limit is": lambda: memory.believe("k", "x" * 1_000_001),
        "from 0 to 1": lambda: memory.believe("k", "v", confidence=float("nan")),
        "time zone": lambda: memory.believe("k", "v", valid_from=naive),
        "later than valid_from": lambda: memory.believe("k", "v", valid_to=past),
        "strings to strings": lambda: memory.believe("k", "v", metadata={"user_id": 7}),
        "plain JSON": lambda: memory.decide("d", inputs={"at": past}),
        "has the id": lambda: memory.decide("d", because=["nothing"]),
        "how many results": lambda: memory.recall("q", 0),
        'Did you mean "episode"': lambda: memory.recall("q", kind="episodes"),
        "runs forwards": lambda: memory.diff(datetime.now(UTC), past),
    }.items():
        with pytest.raises(InputError, match=message):
            call()
    assert memory.changes() == []


def test_the_schema_itself_allows_one_head(memory):
    memory.believe_all([Claim("k", "a"), Claim("k", "b")])
    with pytest.raises(StoreError, match=r"(?i)unique|duplicate"):
        memory.namespace.database.write(lambda tx: tx.execute("UPDATE beliefs SET status = 'active'"))


def test_opening_a_store_imports_nothing_heavy(tmp_path):
    script = (
        "import sys; from memtrial_memory import Memory; m = Memory.open(sys.argv[1]); v = m.snapshot();"
        "m.impact(v, v); print(sorted({'numpy', 'psycopg', 'pydantic', 'memtrial_agents'} & set(sys.modules)))"
    )
    assert subprocess.check_output([sys.executable, "-c", script, tmp_path / "a.db"], text=True) == "[]\n"


def test_a_revived_belief_keeps_its_source_unless_another_is_given(memory):
    old = memory.retract(memory.believe("hours", "Open at nine.", source="handbook").id)
    revived = memory.support(old.id, evidence="The sign says so.")
    assert (revived.source, memory.evidence(revived.id)[0].source) == ("handbook", "")
    assert memory.support(memory.retract(revived.id).id, source="the sign").source == "the sign"


def test_spaces_around_a_key_make_no_second_key(memory):
    memory.believe("sp", "One.")
    memory.believe("sp ", "Two.")
    memory.believe_all([Claim("\tsp", "Three."), Claim("new\u00a0", "First."), Claim("new", "Second.")])
    assert [(each.key, each.text) for each in memory.beliefs()] == [("new", "Second."), ("sp", "Three.")]
    assert (texts(memory.history("sp ")), texts(memory.beliefs(key=" sp"))) == (["One.", "Two.", "Three."], ["Three."])
    memory.erase(key="sp ")
    assert texts(memory.beliefs()) == ["Second."]


def test_a_key_that_is_stored_with_a_space_can_still_be_read_and_changed(memory):
    memory.release(Version.of([Entry("sp", "Bare."), Entry("sp ", "Spaced.")]))
    changed = memory.believe("sp ", "Spaced anew.")
    assert texts(memory.history("sp ")) == ["Spaced.", "Spaced anew."]
    assert memory.support(memory.retract(changed.id).id).key == "sp "
    assert texts(memory.beliefs()) == ["Bare.", "Spaced anew."]


def test_a_key_that_an_older_release_declared_with_a_space_still_holds_several_values(memory):
    memory.engine.change("declare", lambda change: lifecycle.declare_multi_valued(change, "tags "))
    for writer in (memory.scoped(user_id="ana"), memory.scoped(user_id="bo")):
        both = writer.believe("tags ", "Red."), writer.believe("tags ", "Round.")
        assert statuses(memory, *both) == ["active", "active"]


def test_a_write_to_a_closed_store_does_not_blame_its_files(tmp_path):
    with Memory.open(tmp_path / "store.db") as memory:
        memory.believe("hours", "Nine")
    with pytest.raises(StoreError, match="has been closed"):
        memory.believe("hours", "Ten")
