import json
from datetime import timedelta
from pathlib import Path

import pytest

from memtrial_memory import AlteredError, Assessment, Claim, ConflictError, Entry, InputError, Memory, Version
from memtrial_memory.audit.tables import namespaced_tables
from memtrial_memory.audit.verify import verify
from memtrial_memory.versions.markdown import parse_markdown

MARKER = "Zebra9Quartz"


class Distilling:
    def assess(self, text, beliefs):
        return Assessment(claims=[Claim("ana.clinic", "Ana attends the Northside clinic.")])


def fill(memory):
    first = memory.believe("k", "first", evidence="note", source="pager")
    memory.plan(memory.decide("act", because=[first], inputs={"a": 1}).id, "refund", {"cents": 5})
    memory.believe("k", "second")
    memory.release(memory.snapshot(), reason="ok")


def everything(memory):
    """Every row of every table, as text."""
    database = memory.namespace.database

    def read(tx):
        tables = namespaced_tables(tx, database)
        return {t.name: sorted(map(repr, tx.rows(f"SELECT * FROM {t.name}"))) for t in tables}

    return database.read(read)


def test_why_shows_beliefs_as_they_were(memory):
    belief = memory.believe("k", "v", evidence="the pager", confidence=0.5)
    seen = memory.believe("other", "seen only")
    action = memory.plan(memory.decide("d", because=[belief], recalled=[seen]).id, "act")
    memory.support(belief.id, evidence="later")
    memory.contradict(belief.id)
    why = memory.why(action.id)
    (reason,) = why.because
    assert (reason.then, reason.status_now, [item.text for item in reason.evidence]) == (
        belief,
        "revised",
        ["the pager"],
    )
    assert [reason.then for reason in why.recalled] == [seen]
    assert [(event.event, event.cause_id) for event in why.events] == [("created", None), ("blocked", belief.id)]


def test_verify_finds_every_kind_of_alteration(db_url):
    swap = "; ".join(f"UPDATE {{0}} SET seq = {new} WHERE seq = {old}" for old, new in ((2, 99), (3, 2), (99, 3)))
    alterations = {
        "UPDATE changes SET actor = 'someone' WHERE seq = 2": "change 2 or one of its events",
        "DELETE FROM changes WHERE seq = 2": "change 2 is missing",
        "DELETE FROM changes WHERE seq = 5; DELETE FROM events WHERE seq = 5": "does not match its head",
        f"{swap.format('changes')}; {swap.format('events')}": "change 2 or one of its events",
        "DELETE FROM events WHERE event = 'blocked'": "change 4 or one of its events",
        "UPDATE beliefs SET confidence = 1": r"beliefs row \w+ was edited \(confidence\)",
        "UPDATE actions SET status = 'pending'": r"actions row \w+ was edited \(status\)",
        "DELETE FROM evidence WHERE seq = 1": r"evidence row \w+ was removed",
        "DELETE FROM links": r"links row \w+ was removed",
        "INSERT INTO multi_valued_keys SELECT namespace_id, 'x', 1, 1 FROM heads": "no change made",
        "UPDATE texts SET body = 'forged' WHERE body = 'note'": r"text \w+ was edited",
        "UPDATE texts SET salt = 'other' WHERE body = 'note'": r"text \w+ was edited",
        "UPDATE texts SET body = NULL, salt = NULL, digest = NULL WHERE body = 'note'": "outside the log",
        "UPDATE version_entries SET entry_key = 'other'": "an entry of version",
        "UPDATE ref_moves SET actor = 'someone'": "ref_moves row",
        "DELETE FROM recallable": "the search index",
    }

    with Memory.open(db_url) as memory:
        fill(memory)
        for statements, found in alterations.items():

            def alter_and_verify(tx, statements=statements):
                for statement in statements.split("; "):
                    assert tx.execute(statement)
                verify(tx, memory.namespace)  # raising rolls the alteration back

            with pytest.raises(AlteredError, match=found):
                memory.namespace.database.write(alter_and_verify)
        head = memory.verify().head
        memory.believe("k", "third")
        assert memory.verify(anchor=head).changes == 6
        with pytest.raises(AlteredError, match="anchor"):
            memory.verify(anchor="0" * 64)


def test_erasing_a_marker_takes_all_that_came_of_it(memory):
    memory.judge = Distilling()
    kept = memory.believe("hours", "We open at nine.")
    unrelated = memory.plan(memory.decide("Send it.", because=[kept]).id, "mail")
    memory.add_episode(f'Ana said "{MARKER}"\nat the desk.')
    (learned,) = memory.consolidate(older_than=timedelta(0))[0].learned
    memory.believe(f"{MARKER}.key", "in a key", evidence=f"in evidence {MARKER}", source=MARKER)
    memory.believe("tagged", "in metadata", metadata={"who": MARKER.upper()})
    notes = Version.of(parse_markdown(f"# {MARKER}\n\n- under a heading\n\n# Other\n\n- {MARKER} itself\n"))
    memory.versions.add(notes, f"{MARKER}.md")
    memory.release(snapshot := memory.snapshot(), reason=f"for {MARKER}")
    reply = memory.decide("Send it.", recalled=memory.recall("clinic", at="live"), output={"to": "Northside"})
    action = memory.plan(reply.id, "mail")

    assert memory.erase(containing=MARKER, dry_run=True).decisions == (reply.id,) and memory.get(reply.id) == reply
    done = memory.erase(containing=MARKER.lower())

    assert (len(done.beliefs), set(done.versions), done.remains_in) == (4, {notes.id, snapshot.id}, ())
    assert [(r.status, r.text) for r in map(memory.get, (learned.id, reply.id))] == [
        ("erased", "[erased]"),
        ("invalid", "[erased]"),
    ]
    assert memory.get(action.id).status == "blocked"
    assert memory.get(unrelated.id) == unrelated and memory.get(unrelated.decision_id).text == "Send it."
    assert [hit.text for hit in memory.recall("clinic", kind=["belief", "episode"])] == [kept.text]
    assert memory.recall("clinic erased", at="live") == []
    assert memory.versions.get(notes.id).erased and "under a heading" in memory.versions.get(notes.id).text
    left = memory.versions.get(notes.id).without_erased()
    assert not left.erased and "under a heading" in left.text and len(left.entries) < len(notes.entries)

    rows = everything(memory)
    assert len(rows["vectors"]) == 1 and len(rows["terms"]) == len(rows["postings"]) + 1
    stored = json.dumps(rows).encode()
    if done.scrubbed:
        location = Path(memory.namespace.database.location)
        stored += b"".join(file.read_bytes() for file in location.parent.glob(f"{location.name}*"))
    assert done.scrubbed == (memory.health().database == "SQLite")
    assert MARKER.lower().encode() not in stored.lower() and b"Northside" not in stored


def test_erasing_one_belief_spares_another_with_the_same_words(memory):
    ana = memory.believe("ana", "Lives in Oslo.", evidence="her letter", metadata={"user_id": "7"})
    bo = memory.believe("bo", "Lives in Oslo.", metadata={"user_id": "8"})
    version = memory.snapshot()
    blocks = [
        (memory.namespace.id, version.id, name, spans) for name, spans in (("ana", "[[0, 1]]"), ("bo", "[[1, 2]]"))
    ]
    memory.namespace.database.write(lambda tx: tx.execute_many("INSERT INTO blocks VALUES (?, ?, ?, ?)", blocks))
    assert memory.erase(where={"user_id": "7"}).beliefs == (ana.id,)
    assert memory.beliefs() == [bo] and "her letter" not in str(everything(memory))
    assert [entry.text for entry in memory.versions.get(version.id).entries] == ["[erased]", bo.text]
    assert memory.namespace.database.read(lambda tx: tx.rows("SELECT id FROM blocks")) == [("bo",)]
    assert memory.erase(key="bo") and "Oslo" not in str(everything(memory))
    assert memory.believe("bo", "Lives in Oslo.").status == "active" and len(memory.recall("Oslo")) == 1


def test_a_phrase_that_only_a_refs_reason_holds_is_a_match(memory):
    memory.versions.set_ref("draft", memory.snapshot().id, reason=f"{MARKER} asked")
    assert memory.erase(containing=MARKER, dry_run=True).texts_with_phrase == 1
    assert memory.erase(containing=MARKER) and MARKER not in str(everything(memory))
    assert not memory.erase(containing=MARKER)


def test_a_word_of_memtrials_own_matches_no_entry(memory):
    memory.versions.add(Version.of([Entry("k", "text")]))
    assert not memory.erase(containing="headings")


def test_erasing_a_namespace_leaves_the_others(memory, db_url):
    fill(memory)
    before = everything(memory)
    with Memory.open(db_url, namespace="leaving") as other:
        fill(other)
        for empty in ({}, {"containing": " "}, {"where": {}}, {"key": ""}):
            with pytest.raises(InputError):
                other.erase(**empty)
        other.erase_namespace()
        with pytest.raises(ConflictError, match="has been erased"):
            other.believe("k", "v")
    assert everything(memory) == before


def test_export_and_import_move_everything_between_databases(memory, tmp_path):
    with Memory.open(tmp_path / "origin.db", namespace="ops") as origin:
        fill(origin)
        origin.believe("gone", "soon erased")
        origin.erase(key="gone")
        origin.export_to(tmp_path / "out.jsonl")
        memory.import_from(tmp_path / "out.jsonl")
        assert memory.verify() == origin.verify() and memory.namespace.id == origin.namespace.id
        assert memory.history("k") == origin.history("k") and memory.actions() == origin.actions()
    assert [hit.text for hit in memory.recall("second")] == ["second"]
    memory.believe("k", "third")
    memory.export_to(tmp_path / "out.jsonl")
    with Memory.open(tmp_path / "back.db") as back:
        back.import_from(tmp_path / "out.jsonl")
        assert back.verify() == memory.verify()
    with pytest.raises(ConflictError, match="not empty"):
        memory.import_from(tmp_path / "out.jsonl")


def test_a_damaged_export_is_refused_and_one_saved_by_windows_is_not(tmp_path):
    path = tmp_path / "out.jsonl"
    with Memory.open(tmp_path / "a.db") as origin:
        fill(origin)
        origin.export_to(path)
        with pytest.raises(InputError, match="left alone"):
            origin.export_to(tmp_path / "a.db")
    whole = path.read_bytes()
    with Memory.open(tmp_path / "b.db") as memory:
        for damaged in (
            whole[: len(whole) // 2],
            whole.replace(b'"first"', b'"forged"'),
            b"",
            whole.rsplit(b"\n", 2)[0],
        ):
            path.write_bytes(damaged)
            with pytest.raises(InputError, match=r"out\.jsonl"):
                memory.import_from(path)
        path.write_bytes(b"\xef\xbb\xbf" + whole.replace(b"\n", b"\r\n"))
        memory.import_from(path)
        assert len(memory.history("k")) == 2
