"""The LangGraph store against LangGraph's own, and the memory tool through Anthropic's dispatcher."""

import asyncio
import importlib
import sys
import uuid
from concurrent.futures import ThreadPoolExecutor

import pytest
from anthropic.lib.tools import ToolError
from hypothesis import given, settings
from hypothesis import strategies as st
from langgraph.graph import START, StateGraph
from langgraph.store.base import GetOp, PutOp
from langgraph.store.memory import InMemoryStore

from memtrial_memory import Entry, InputError, Memory, Version
from memtrial_memory.adapters.anthropic import MemoryTool
from memtrial_memory.adapters.langgraph import MemtrialStore

labels = st.lists(st.sampled_from(["notes", "ana", "bo/é"]), min_size=1, max_size=3).map(tuple)
keys = st.sampled_from(["a", "", 'b"[#0123456789abcdef]'])
values = st.fixed_dictionaries({"n": st.integers(0, 2)}, optional={"tags": st.sampled_from([["x"], {"y": None}, "ü"])})
operators = st.dictionaries(
    st.sampled_from(["$eq", "$ne", "$gt", "$gte", "$lt", "$lte"]), st.integers(0, 2), min_size=1
)
filters = st.none() | values | st.fixed_dictionaries({"n": operators})
batches = st.lists(st.builds(PutOp, labels, keys, st.none() | values) | st.builds(GetOp, labels, keys), max_size=4)
patterns = st.none() | st.lists(st.sampled_from(["notes", "ana", "*"]), min_size=1, max_size=2).map(tuple)


@pytest.fixture
def local(tmp_path):
    with Memory.open(tmp_path / "store.db") as memory:
        yield memory
        memory.verify()


def plain(item):
    return item and (item.namespace, item.key, item.value)


@settings(max_examples=60)
@given(
    st.lists(batches, max_size=5), st.sampled_from([None, 1]), labels, filters, patterns, patterns, st.integers(1, 3)
)
def test_the_store_answers_as_langgraphs_own(tmp_path, script, user_at, under, filter, prefix, suffix, depth):
    with Memory.open(tmp_path / "store.db", namespace=uuid.uuid4().hex) as memory:
        ours, theirs = MemtrialStore(memory, user_at=user_at), InMemoryStore()
        for ops in script:
            assert list(map(plain, ours.batch(ops))) == list(map(plain, theirs.batch(ops)))
        for start in ((), under[:1], under):
            wanted = sorted(map(plain, theirs.search(start, filter=filter, limit=99)))
            for query in (None, "n"):
                pages = (ours.search(start, query=query, filter=filter, limit=3, offset=at) for at in range(0, 21, 3))
                assert sorted(plain(item) for page in pages for item in page) == wanted
        standing = InMemoryStore()  # LangGraph's goes on listing a namespace that was only read or emptied
        standing.batch([PutOp(*plain(item)) for item in theirs.search((), limit=99)])
        asked = {"prefix": prefix, "suffix": suffix, "max_depth": depth}
        assert ours.list_namespaces(**asked) == standing.list_namespaces(**asked)


def test_the_store_ranks_a_query_keeps_history_and_gives_items_to_their_user(memory):
    store = MemtrialStore(memory, user_at=1)
    for user, key, text in (("ana", "1", "Likes tea"), ("ana", "2", "Lives in Rome"), ("bo", "2", "Lives in Rome")):
        store.put(("notes", user), key, {"text": text})
    asyncio.run(store.aput(("notes", "ana"), "1", {"text": "Likes coffee"}))
    assert [item.key for item in store.search(("notes", "ana"), query="Where is Rome?")] == ["2", "1"]
    assert len(memory.history('["notes", "ana", "1"]')) == 2
    memory.erase(where={"user_id": "ana"})
    assert store.list_namespaces() == [("notes", "bo")]


def test_a_graph_keeps_each_users_items_and_erasure_leaves_no_id(local):
    def remember(state, runtime):
        runtime.store.put(("notes", state["user"]), "last", state)
        return {"found": [item.value for item in runtime.store.search(("notes", state["user"]), query="tea")]}

    graph = StateGraph(dict).add_node(remember).add_edge(START, "remember")
    graph = graph.compile(store=MemtrialStore(local, user_at=1))
    for user in ("zoe", "bo"):
        assert graph.invoke({"user": user}) == {"found": [{"user": user}]}
    local.snapshot()
    local.erase(where={"user_id": "zoe"})
    assert not local.erase(containing="zoe", dry_run=True)
    with pytest.raises(InputError, match="counted from 0"):  # in a shorter prefix, the last label is no user
        MemtrialStore(local, user_at=-1)


def test_the_store_reads_an_edit_that_was_released(local):
    store = MemtrialStore(local)
    store.put(("rules",), "refunds", {"days": 30})
    local.release(before := local.snapshot())
    local.release(Version.of([Entry(before.entries[0].key, '{"days": 14}')]))
    assert store.get(("rules",), "refunds").value == store.search(("rules",), query="days")[0].value == {"days": 14}


def test_the_tool_edits_files_whose_history_is_kept(local):
    tool = MemoryTool(ana := local.scoped(user_id="ana"))

    def call(command, **arguments):
        return tool.call({"command": command, **arguments})

    call("create", path="/memories/a/notes.md", file_text="")
    call("insert", path="/memories/a/notes.md", insert_line=0, insert_text="Likes tea.\nLives in Rome.")
    call("str_replace", path="/memories/a/notes.md", old_str="tea", new_str="coffee")
    assert len(ana.history("/memories/a/notes.md")) == 3
    call("rename", old_path="/memories/a", new_path="/memories/b")
    assert call("view", path="/memories/b/notes.md", view_range=[1, 1]) == "     1\tLikes coffee."
    assert call("view", path="/memories/").endswith("29\t/memories/b/notes.md")
    for other in (local, local.scoped(user_id="bo")):
        assert MemoryTool(other).call({"command": "view", "path": "/memories"}) == "/memories is empty."
    for command, arguments, message in (
        ("create", {"path": "/memories/../etc/x", "file_text": "x"}, "outside"),
        ("create", {"path": "/memories/b", "file_text": "x"}, "exists"),
        ("create", {"path": "/memories/c", "file_text": "\0"}, "not text"),
        ("delete", {"path": "/memories"}, "cannot be deleted"),
        ("str_replace", {"path": "/memories/b/notes.md", "old_str": "Li", "new_str": ""}, "2 times"),
        ("insert", {"path": "/memories/b/notes.md", "insert_line": 9, "insert_text": "x"}, "from 0 to 2"),
        ("rename", {"old_path": "/memories/b", "new_path": "/memories/b/c"}, "into itself"),
        ("view", {"path": "/memories/a"}, "no file"),
    ):
        with pytest.raises(ToolError, match=message):
            call(command, **arguments)
    call("delete", path="/memories/b")
    assert ana.beliefs() == []


def test_the_tools_edits_of_one_file_at_once_are_all_kept(local):
    tool, path = MemoryTool(local), "/memories/list"
    tool.call({"command": "create", "path": path, "file_text": ""})
    inserts = [{"command": "insert", "path": path, "insert_line": 0, "insert_text": str(n)} for n in range(8)]
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(tool.call, inserts))
    assert sorted(local.beliefs()[0].text.split()) == list("01234567")


@pytest.mark.parametrize(
    ("extra", "module"), [("langgraph", "langgraph.store.base"), ("anthropic", "anthropic.lib.tools")]
)
def test_an_adapter_without_its_extra_says_how_to_install_it(monkeypatch, extra, module):
    adapter = f"memtrial_memory.adapters.{extra}"
    monkeypatch.delitem(sys.modules, adapter)
    monkeypatch.setitem(sys.modules, module, None)
    with pytest.raises(ImportError, match=rf"pip install 'memtrial\[{extra}\]'"):
        importlib.import_module(adapter)
