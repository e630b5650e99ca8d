import json
from datetime import UTC, datetime

import pytest

from memtrial.mcp.server import make_server
from memtrial_agents.tools.bounded import MOST_CHARACTERS, bounded
from memtrial_memory import Claim
from support.group_trials import FRAGILE_CASE, HARMED_GROUP, QUEUE, grouped_project
from support.suites import Project


def ids(records):
    return [record["id"] for record in records]


def test_by_default_every_tool_is_read_only(call, memory):
    assert list(call.tools) == ["recall", "beliefs", "diff", "why", "blast_radius", "trials", "verdicts", "select"]
    assert all(tool.annotations.read_only_hint and tool.description for tool in call.tools.values())
    assert "read-only" in call.instructions and "Unknown tool" in call.error("believe", key="a", text="b")
    with pytest.raises(ValueError, match="read_only"):
        make_server(memory)


def test_an_incident_can_be_traced(call, memory, incident):
    belief, decision = incident.belief, incident.decision
    assert ids(call("recall", query="latency")["hits"]) == [belief.id]
    radius = call("blast_radius", id=belief.id[:6])
    assert (ids(radius["decisions"]), ids(radius["actions"])) == ([decision.id], [incident.action.id])

    before = datetime.now(UTC).isoformat()
    memory.believe("latency.cause", "A lock caused the latency.")
    assert call("beliefs")["beliefs"][0]["text"] == "A lock caused the latency."
    assert ids(call("beliefs", known_at=before, valid_at=before)["beliefs"]) == [belief.id]
    assert call("beliefs", known_at="3d")["total"] == 0
    assert call("diff", start=before)["revised"][0]["before"]["id"] == belief.id
    released = call("recall", query="latency", at="live")
    assert (released["version"], released["hits"][0]["text"]) == (incident.live, belief.text)
    why = call("why", id=decision.id)
    (reason,) = why["because"]
    assert (why["subject"]["status"], reason["status_now"]) == ("invalid", "superseded")
    assert reason["evidence"][0]["text"] == "pager note"


def test_mistakes_are_explained(call):
    for tool, arguments, message in [
        ("why", {"id": "nothing"}, "No belief or decision or action"),
        ("beliefs", {"known_at": "last week"}, "is not a time"),
        ("beliefs", {"at": "3d"}, '"at" is not one of known_at, valid_at'),
        ("beliefs", {"limit": 10**30}, "Ask for 1 to 200"),
        ("beliefs", {"offset": -1}, "offset"),
        ("diff", {"start": "now", "end": "3d"}, "runs forwards"),
        ("recall", {"query": "a", "k": 0}, "Ask for 1 to 200"),
        ("recall", {"query": "a", "at": "live"}, "live"),
        ("recall", {}, "query"),
        ("verdicts", {}, "There is no trial"),
    ]:
        assert message in call.error(tool, **arguments)


def test_long_results_are_cut_and_can_be_paged(call, memory):
    memory.believe_all(Claim(f"key{n:03}", f"{n} " + "word " * 600) for n in range(120))
    keys = []
    while len(keys) < 120:
        page = call("beliefs", limit=200, offset=len(keys))
        assert len(json.dumps(page, ensure_ascii=False)) <= MOST_CHARACTERS and page["total"] == 120
        keys += [belief["key"] for belief in page["beliefs"]]
        assert any("beliefs: only the first" in note for note in page["cut"]) == (len(keys) < 120)
    assert keys == [f"key{n:03}" for n in range(120)]
    whole = call("beliefs", key="key007")
    assert "cut" not in whole and whole["beliefs"][0]["text"].count("word") == 600


def test_any_shape_of_data_is_bounded():
    deep = "end"
    for _ in range(500):
        deep = [deep]
    for data in (deep, "é" * 10**6, {str(n) * 500: [["x" * 50] * 20] * 20 for n in range(300)}):
        result = bounded({"data": data})
        assert len(json.dumps(result, ensure_ascii=False)) <= MOST_CHARACTERS and result["cut"]


def test_verdicts_put_harm_first(call, db_url, tmp_path):
    project = Project(tmp_path / "suite", "return WRONG if edited and case == 'C2' else RIGHT")
    earlier, trial = project.run(treatment="none", db=db_url), project.run(db=db_url)
    listed = call("trials", limit=1)
    assert [(row["trial"], row["gate"]) for row in listed["trials"]] == [(trial.id, "fail")] and listed["more"]

    read = call("verdicts", limit=1)
    assert (read["headline"], read["total_cases"]) == (trial.headline, 3)
    assert [(case["case"], case["verdict"]) for case in read["cases"]] == [("C2", "harmed")]
    assert read["changes"][0]["after"] == "EDITED." and "cases: only the first 1 of 3" in read["cut"]
    assert [case["case"] for case in call("verdicts", verdict="no_change", offset=1)["cases"]] == ["C1"]
    assert call("verdicts", trial=earlier.id[:6])["gate"] == "pass"
    assert 'Did you mean "triage"' in call.error("verdicts", agent="triag")


@pytest.mark.parametrize("db_url", ["sqlite"], indirect=True)
def test_verdicts_give_the_groups_that_changed_and_what_placebos_showed(call, db_url, tmp_path):
    grouped_project(tmp_path / "suite", HARMED_GROUP, FRAGILE_CASE).run(db=db_url)
    assert call("trials")["trials"][0]["found"] == "1 group harmed, 1 fragile"
    read = call("verdicts")
    assert [(group["value"], group["verdict"]) for group in read["groups"]] == [(QUEUE, "harmed")]
    assert "fell from 100% right" in read["groups"][0]["summary"]
    assert (read["cases"][0]["reason"], read["cases"][0]["placebos"]["arm"]) == ("fragile", "control")
