"""Versions share their entries, and blocks what they render."""

import gzip
import sqlite3
from contextlib import closing
from unittest import mock

import pytest
from hypothesis import given
from hypothesis import strategies as st

import memtrial
from memtrial.arms import rendering
from memtrial.arms.rendering import BlockHasher, Renderer
from memtrial.mcp.sql import select_tool
from memtrial_memory import AlteredError, Entry, Memory, NotFoundError, Version
from memtrial_memory.internal import Spans, content_hash, render
from released.record import HERE
from support.suites import Project


def notes(size=200, fixed=0, first=()):
    texts = (f"Issue {n} is {'fixed' if n < fixed else 'open'}." for n in range(size))
    return Version.of(Entry("", text) for text in (*first, *texts))


def stored_rows(memory):
    return memory.namespace.database.read(lambda tx: tx.rows("SELECT count(*) FROM version_entries"))[0][0]


def assert_stored(memory, versions):
    assert [memory.versions.get(each.id).entries for each in versions] == [each.entries for each in versions]
    memory.verify()


def test_an_edit_adds_a_row_and_not_a_version(db_url):
    versions = [notes(), notes(fixed=1), notes(first=["New."]), notes(199), Version.of(notes().entries[::-1])]
    with Memory.open(db_url) as memory:
        memory.versions.add(versions[0])
        memory.versions.add(Version.of(Entry("", f"Another memory, line {n}.") for n in range(200)))
        for version in versions * 2:
            memory.versions.add(version)
        assert stored_rows(memory) == 402
        assert_stored(memory, versions)


def test_a_long_history_stays_small_and_makes_no_chain(db_url):
    versions = [notes(fixed=fixed) for fixed in range(50)]
    with Memory.open(db_url) as memory:
        for version in versions:
            memory.versions.add(version)
        assert stored_rows(memory) < 50 * 200 / 8
        chains = "SELECT 1 FROM versions v JOIN versions b ON b.id = v.base_id WHERE b.base_id IS NOT NULL"
        assert not memory.namespace.database.read(lambda tx: tx.rows(chains))
        assert_stored(memory, versions)


def test_a_shared_entry_is_selected_cited_exported_and_erased(db_url, tmp_path):
    base, edit = notes(10), notes(10, first=["A secret of the edit."])
    with Memory.open(db_url) as memory:
        for version in (base, edit):
            memory.versions.add(version)
        query = f"""SELECT t.body FROM version_entries e JOIN texts t ON t.id = e.text_id
                    WHERE e.version_id = '{edit.id}' ORDER BY e.ordinal"""
        assert select_tool(memory)(query)["rows"] == [[entry.text] for entry in edit.entries]
        decision = memory.decide("Wait.", because=[], recalled=[f"{edit.id}:2"])
        assert [basis.text for basis in memory.why(decision.id).recalled] == ["Issue 1 is open."]
        with pytest.raises(NotFoundError):
            memory.decide("Wait.", because=[], recalled=[f"{edit.id}:11"])

        assert memory.erase(containing="secret of the edit").versions == (edit.id,)
        erasure = memory.erase(containing="Issue 1 is")
        assert set(erasure.versions) == {base.id, edit.id} and erasure.decisions == (decision.id,)
        assert memory.erase(containing="Issue 0 is") and memory.verify()
        erased = [memory.versions.get(version.id) for version in (base, edit)]
        assert [entry.key for entry in erased[1].entries[:3]] == ["[erased 0]", "[erased 1]", "[erased 2]"]
        assert all(version.erased and "Issue 1" not in version.text for version in erased)

        later = [memory.versions.add(Version.of([Entry("", "New."), *erased[0].entries])), notes(11)]
        assert not memory.versions.get(memory.versions.add(later[1]).id).erased
        memory.export_to(tmp_path / "all.jsonl")
    with Memory.open(tmp_path / "copy.db") as copy:
        copy.import_from(tmp_path / "all.jsonl")
        assert_stored(copy, [*erased, *later])


@pytest.mark.parametrize("edit", ["shared = '[[0, 1, 9]]'", "shared = NULL", "shared = '{'", "base_id = 'other'"])
def test_verify_finds_an_edit_to_what_a_version_shares(tmp_path, edit):
    with Memory.open(tmp_path / "store.db") as memory:
        memory.versions.add(notes(10))
        memory.versions.add(notes(11))
        memory.namespace.database.write(lambda tx: tx.execute(f"UPDATE versions SET {edit} WHERE base_id IS NOT NULL"))
        with pytest.raises(AlteredError):
            memory.verify()


def test_a_released_store_keeps_versions_whole_until_upgraded_and_prune_compacts_them(tmp_path, monkeypatch):
    path = tmp_path / "store.db"
    path.write_bytes(gzip.decompress((HERE / "0.1.0/store.db.gz").read_bytes()))
    versions = [notes(fixed=fixed) for fixed in range(5)]
    with monkeypatch.context() as patch:
        patch.setattr("memtrial_memory.db.migrate", lambda *arguments: None)
        early = Memory.open(path)
    with early:
        before = stored_rows(early)
        for version in versions:
            early.versions.add(version)
        assert stored_rows(early) == before + 1000
        with pytest.raises(memtrial.StoreError, match="pruning needs it to be upgraded"):
            memtrial.Project(early).prune()

        pruned = memtrial.prune(db=str(path), older_than=10_000)
        assert pruned.entries >= 790 and stored_rows(early) == before + 1000 - pruned.entries
        assert_stored(early, versions)  # though it was opened before the upgrade
    with closing(sqlite3.connect(path)) as connection:
        assert connection.execute("PRAGMA foreign_key_check").fetchall() == []


ENTRIES = st.builds(
    Entry,
    st.just(""),
    st.sampled_from(["a", 'é "b"\n', "😀\\"]),
    st.sampled_from(["", "one.md", "two.md"]),
    st.sampled_from([(), ("A",), ("A", "B")]),
    before=st.sampled_from(["- ", "- (disputed) ", "\n"]),
)


@mock.patch.object(rendering, "_WINDOW", 5)
@given(st.lists(ENTRIES, max_size=12), st.booleans(), st.booleans(), st.lists(st.integers(0, 2**12 - 1), max_size=8))
def test_a_blocks_text_and_id_are_those_of_rendering_it_alone(entries, by_source, with_entries, masks):
    version = Version.of(sorted(entries, key=lambda entry: entry.source) if by_source else entries)
    renderer = Renderer(version)
    hasher = BlockHasher(renderer, version, with_entries)
    for mask in (*masks, *(-1 - (1 << place) for place in range(13))):
        ordinals = [ordinal for ordinal in range(len(entries)) if mask >> ordinal & 1]
        text = "".join(render(version, ordinals))
        chosen = (version.entries[ordinal] for ordinal in ordinals if with_entries)
        hashes = [content_hash(each.key, each.text, each.source, each.headings, dict(each.metadata)) for each in chosen]
        assert "".join(part.text for part in renderer.parts(Spans.of(ordinals))) == text
        assert hasher.id(Spans.of(ordinals)) == content_hash(text, hashes)


@given(*[st.sets(st.integers(0, 20))] * 2)
def test_spans_act_as_sorted_sets(one, other):
    spans = Spans.of(one)
    assert list(spans) == sorted(one) == [each for each in range(-1, 22) if each in spans] and len(spans) == len(one)
    assert spans.overlaps(Spans.of(other)) == bool(one & other)
    assert Spans((*spans.ranges, *Spans.of(other).ranges)) == spans | Spans.of(other) == Spans.of(one | other)


def test_scope_renders_shared_entries_once(tmp_path, monkeypatch):
    project = Project(tmp_path, cases=100, tables='[memory]\nscope = { user_id = "id" }')
    text = "text,user_id\n" + "".join(f"Shared {n}.,\n" for n in range(100))
    text += "".join(f"Own {n}.,C{n}\n" for n in range(100))
    project.write("old.csv", text)
    project.write("new.csv", text.replace("Own 7.", "EDITED"))
    rendered, listed = [], rendering.listed_entries
    monkeypatch.setattr(rendering, "listed_entries", lambda own, after: rendered.extend(own) or listed(own, after))
    trial = project.run("old.csv", "new.csv")
    assert 400 <= len(rendered) <= 600 and trial.gate == "pass"
    shared = "".join(f"- Shared {n}.\n" for n in range(100)) + "\n## user_id: C7\n"
    assert {call["memory"] for call in project.take_calls()} == {f"{shared}- Own 7.\n", f"{shared}- EDITED\n"}
