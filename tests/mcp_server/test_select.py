import re

import psutil
import pytest

from memtrial.mcp import sql
from memtrial_memory import InputError, Memory

on_sqlite = pytest.mark.parametrize("db_url", ["sqlite"], indirect=True)  # for what never touches the store


def test_the_descriptions_example_runs(call, incident):
    example = re.search(r"SELECT k\.body.*?'disputed'\)", call.tools["select"].description, re.DOTALL)[0]
    assert call("select", sql=example) == {
        "columns": ["body", "body", "confidence"],
        "rows": [["latency.cause", incident.belief.text, 0.8]],
    }


def test_it_answers_as_the_store_would(call, memory, incident):
    for query in [
        'SELECT * FROM "decisions"',
        "/* a; comment */ -- and another\n SELECT COUNT(*) FROM Beliefs;",
        "SELECT COUNT(*) FROM beliefs NATURAL JOIN (SELECT 'x' AS unrelated) u NATURAL JOIN beliefs again",
        "SELECT COUNT(*) FROM evidence NATURAL JOIN changes",
        "SELECT operation FROM changes JOIN decisions USING (namespace_id, seq)",
        "WITH RECURSIVE n(i) AS (SELECT 1 UNION SELECT i + 1 FROM n WHERE i < 3) SELECT i, 'a;b' FROM n",
    ]:
        expected = memory.namespace.database.read(lambda tx, query=query: tx.rows(query))
        assert call("select", sql=query)["rows"] == [list(row) for row in expected], query
    assert call("select", sql="SELECT 1 FROM namespaces NATURAL JOIN namespaces n")["rows"] == [[1]]
    assert ["status"] in call("select", sql="SELECT DISTINCT j.key FROM events, json_each(fields) j")["rows"]


def test_other_namespaces_and_tables_are_out_of_reach(call, db_url, memory, incident):
    with Memory.open(db_url, namespace="made later") as other:
        other.believe("salary", "A secret.")
    memory.namespace.database.write(lambda tx: tx.execute("CREATE TABLE payroll AS SELECT 'A secret.' AS body"))
    assert call("select", sql="SELECT name FROM namespaces")["rows"] == [["default"]]
    for query in [
        "SELECT body FROM main.texts WHERE body LIKE '%secret%'",
        "WITH texts AS (SELECT * FROM main.texts) SELECT body FROM texts WHERE body LIKE '%secret%'",
        "SELECT 1 FROM texts WHERE CASE WHEN body LIKE '%secret%' THEN json_extract('{}', body) END",
    ]:
        assert call("select", sql=query)["rows"] == []
    for query in ["SELECT * FROM payroll", "SELECT * FROM pg_catalog.pg_class", "SELECT pg_advisory_lock(1)"]:
        assert "no such" in call.error("select", sql=query)


@on_sqlite
def test_only_one_select_is_run(call, memory, incident, tmp_path):
    for query, message in {
        "DELETE FROM beliefs": "Only one SELECT",
        "/* SELECT */ PRAGMA query_only = OFF": "Only one SELECT",
        f"ATTACH '{tmp_path / 'store.db'}' AS store": "Only one SELECT",
        f"VACUUM INTO '{tmp_path / 'copy.db'}'": "Only one SELECT",
        "SELECT 1; DELETE FROM beliefs": "one statement at a time",
        "SELECT 1; SELECT 2": "one statement at a time",
        "WITH a AS (SELECT 1) DELETE FROM beliefs RETURNING id": "not authorized",
        f"SELECT load_extension('{tmp_path / 'absent'}')": "not authorized|no such function",
        "SELECT * FROM pragma_database_list": "not authorized|vtable constructor failed",
        "SELECT zeroblob(1e9)": "too big",
        "SELECT tetx FROM beliefs": "no such column: tetx",
        "SELECT ?": "bindings",
        "SELECT '\0'": "not text",
        "SELECT " + "1" * 10_000: "the limit is 10,000",
    }.items():
        assert re.search(message, call.error("select", sql=query)), query
    assert len(memory.beliefs()) == 1 and not (tmp_path / "copy.db").exists()


@on_sqlite
def test_results_are_bounded(call):
    endless = "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n) SELECT {} FROM n"
    few = call("select", sql=endless.format("i"), limit=2)
    assert few["rows"] == [[1], [2]] and "only the first 2" in few["cut"][0]
    assert "cut" not in call("select", sql="VALUES (1), (2)", limit=2)
    wide = call("select", sql=endless.format("hex(zeroblob(100000))"))
    assert len(wide["rows"]) == 19 and wide["rows"][0][0] == "0" * 2000 + "…" and len(wide["cut"]) == 2
    odd = call("select", sql="SELECT 9e999, x'ff', CAST(x'ff' AS TEXT), NULL")
    assert odd["rows"] == [["inf", "ff", "\ufffd", None]]


@on_sqlite
@pytest.mark.parametrize(
    "query",
    [
        "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n) SELECT COUNT(*) FROM n",
        "SELECT instr(hex(zeroblob(4e6)), hex(zeroblob(2e6)) || 'x')",  # one step, which nothing can interrupt
    ],
)
def test_a_slow_query_is_stopped(reader, query):
    with pytest.raises(InputError, match=r"stopped after 0\.2 seconds"):
        sql.select_tool(reader, seconds=0.2)(query)
    assert not [child for child in psutil.Process().children() if "sql_process" in " ".join(child.cmdline())]


@on_sqlite
def test_a_hungry_query_is_stopped(call):
    query = """WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n LIMIT 100)
               SELECT zeroblob(1e7) FROM n ORDER BY -i"""
    assert "more than 512 MB" in call.error("select", sql=query)


def test_too_much_to_copy_is_refused(call, incident, monkeypatch):
    monkeypatch.setattr(sql, "MOST_COPIED_CHARACTERS", 100)
    assert "With events" in call.error("select", sql="SELECT * FROM events")
    assert call("select", sql="SELECT MIN(seq) FROM events")["rows"] == [[1]]
    monkeypatch.setattr(sql, "MOST_COPIED_ROWS", 2)
    assert "With events" in call.error("select", sql="SELECT MIN(seq) FROM events")
