import json
import sqlite3
from contextlib import closing

import pytest

from memtrial.sources import read_memory
from memtrial_memory import InputError, Memory
from memtrial_memory.entries import render
from memtrial_memory.versions.delivery import Selector


@pytest.fixture
def load(save):
    return lambda content, name="memory.json": read_memory(
        save(name, content if isinstance(content, str | bytes) else json.dumps(content))
    )


def pairs(loaded):
    return [(entry.key, entry.text) for entry in loaded.version.entries]


def test_a_table_gives_keys_texts_and_metadata_in_any_format(load):
    loaded = load("Key;Text;User ID;Updated At\ntea;Likes tea;ana;monday\nall;Be brief;;monday\n", "memory.csv")
    assert pairs(loaded) == [("tea", "Likes tea"), ("all", "Be brief")]
    assert list(Selector(loaded.version).visible({"user_id": "bo"})) == [1]
    assert "".join(render(loaded.version, [0])) == "## user_id: ana\n- Likes tea\n"
    records = [{"key": "tea", "text": "Likes tea", "metadata": {"user_id": "ana"}}, {"key": "all", "text": "Be brief"}]
    assert load({"memories": records}).version == loaded.version
    assert load("\n".join(map(json.dumps, records)), "memory.jsonl").version == loaded.version


@pytest.mark.parametrize(
    ("content", "name", "block"),
    [
        ("question,answer\nOpen?,At 9\n", "a.csv", "- question: Open?; answer: At 9\n"),
        ("key,value\ncity,Berlin\n", "a.csv", "- city: Berlin\n"),
        (["one", "two"], "a.json", "- one\n- two\n"),
        ({"user": {"city": "Oslo", "api_key": "k"}}, "a.json", "- user.city: Oslo\n"),
        ({"results": []}, "a.json", ""),
        ("", "a.jsonl", ""),
        ("key,text\n", "a.csv", ""),
    ],
)
def test_other_shapes(load, content, name, block):
    assert load(content, name).version.text == block


def test_a_repeated_key_names_both_rows(load):
    with pytest.raises(InputError, match=r'memory\.csv: two entries have the key "a" \(row 2 and row 3\)'):
        load("key,text\na,one\na,two\n", "memory.csv")


def test_two_tables_in_a_folder_may_use_the_same_keys(save):
    save("m/a.csv", "id,text\n1,one\n")
    save("m/b.csv", "id,text\n1,two\n")
    assert pairs(read_memory("m")) == [("a.csv:1", "one"), ("b.csv:1", "two")]


def mem0(count, stamp="2026-01-01T00:00:00-08:00"):
    shared = {"hash": stamp, "metadata": {"topic": "food", "api_key": "sk-1"}, "user_id": "ana", "updated_at": stamp}
    return [{"id": f"m{n}", "memory": f"Fact {n}", **shared} for n in range(count)]


def test_mem0(load):
    loaded = load({"results": mem0(2)})
    assert loaded.version.text == "## user_id: ana\n- Fact 0\n- Fact 1\n"
    assert loaded.version.entries[0].metadata == {"topic": "food", "user_id": "ana"}
    assert load(mem0(2, stamp="later")).version == loaded.version
    pages = [{"count": 2, "next": "page 2", "results": mem0(1)}, {"count": 2, "next": None, "results": mem0(2)}]
    assert (load(pages).version, load(pages).warnings) == (loaded.version, ())


def test_a_partial_dump_is_pointed_out(load):
    assert "top_k" in load({"results": mem0(20)}).warnings[0]
    assert "only 2 of 50" in load({"count": 50, "next": "page 2", "results": mem0(2)}).warnings[0]
    items = [{"namespace": ["a"], "key": str(n), "value": {"content": "x"}} for n in range(10)]
    assert "`limit`" in load(items).warnings[0]
    assert load(items[:9]).warnings == ()


def agent_file(first="block-0", second="block-1"):
    return {
        "agents": [{"name": "desk", "block_ids": [first, second], "tool_exec_environment_variables": {"K": "sk-1"}}],
        "blocks": [
            {"id": second, "label": "human", "value": "Name: Ana", "description": "About the user.", "limit": 99},
            {"id": first, "label": "persona", "value": "I am brief.", "metadata": {"x": "sk-1"}},
        ],
        "tools": [{"source_code": "sk-1"}],
        "mcp_servers": [{"token": "sk-1"}],
    }


def test_letta(load):
    loaded = load(agent_file(), "desk.af")
    assert pairs(loaded) == [("desk/persona", "I am brief."), ("desk/human", "Name: Ana")]
    assert loaded.version.text == "## persona\nI am brief.\n\n## human\nAbout the user.\n\nName: Ana\n"
    assert "sk-1" not in repr(loaded.version.entries)
    assert load(agent_file("block-1", "block-0")).version == loaded.version
    assert load(json.dumps(json.dumps(agent_file())), "twice.af").version == loaded.version
    assert load({"name": "desk", "core_memory": agent_file()["blocks"][::-1]}, "old.af").version == loaded.version


def test_a_damaged_export_is_refused_without_quoting_it(load):
    with pytest.raises(InputError, match="not valid JSON") as refusal:
        load('{"agents": [], "token" "sk-1"}', "desk.af")
    assert "sk-1" not in str(refusal.value)
    with pytest.raises(InputError, match="an item has no 'memory'"):
        load({"results": [*mem0(1), {"id": "x"}]})


def test_langgraph_from_json_and_from_its_database(load):
    values = [
        {"content": "Likes tea"},
        {"kind": "Memory", "content": {"content": "Is vegan"}},
        {"city": "Oslo", "n": 2},
    ]
    items = [{"namespace": ["users", "ana"], "key": f"k{n}", "value": v, "updated_at": n} for n, v in enumerate(values)]
    loaded = load(items)
    assert loaded.version.text == "## users.ana\n- Likes tea\n- Is vegan\n- city: Oslo; n: 2\n"
    assert loaded.version.entries[0].metadata["namespace_2"] == "ana"
    with closing(sqlite3.connect("store.db", isolation_level=None)) as database:
        database.executescript("PRAGMA journal_mode = wal; CREATE TABLE store (prefix, key, value)")
        rows = [(item["key"], json.dumps(item["value"]).encode()) for item in items]
        database.executemany("INSERT INTO store VALUES ('users.ana', ?, ?)", rows)
        with pytest.raises(InputError, match="open in another program"):
            read_memory("store.db")
    assert read_memory("store.db").version == loaded.version


def test_mem0_history_is_replayed():
    events = [("a", "old", "ADD"), ("b", "gone", "ADD"), ("a", b"new", "UPDATE"), ("b", None, "DELETE")]
    with closing(sqlite3.connect("history.db", isolation_level=None)) as database:
        database.execute("CREATE TABLE history (memory_id, new_memory, event)")
        database.executemany("INSERT INTO history VALUES (?, ?, ?)", events)
    assert pairs(read_memory("history.db")) == [("a", "new")]


def test_a_database_or_workbook_that_was_cut_short_is_not_an_empty_memory(load, folder):
    with closing(sqlite3.connect("whole.db", isolation_level=None)) as database:
        database.executescript(
            """CREATE TABLE store (prefix, key, value); INSERT INTO store VALUES ('a', 'k', '"x"')"""
        )
    whole = (folder / "whole.db").read_bytes()
    for length in range(20, len(whole), 509):
        with pytest.raises(InputError, match=r"cut\.db"):
            load(whole[:length], "cut.db")
    with pytest.raises(InputError, match=r"memory\.xlsx is empty"):
        load(b"", "memory.xlsx")


def test_memtrials_own_store_is_named_as_such():
    Memory.open("own.db").close()
    with pytest.raises(InputError, match="Name it with --db"):
        read_memory("own.db")


def test_the_mcp_memory_server(load):
    entity = {"type": "entity", "name": "Ana", "entityType": "person", "observations": ["Likes tea", "Is vegan"]}
    relation = {"type": "relation", "from": "Ana", "to": "Acme", "relationType": "works_at"}
    loaded = load(f"{json.dumps(entity)}\n{json.dumps(relation)}")
    assert loaded.version.text == "- Ana (person): Likes tea\n- Ana (person): Is vegan\n- Ana works_at Acme\n"
    assert load({"entities": [entity], "relations": [relation]}).version == loaded.version
