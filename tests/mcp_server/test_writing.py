from memtrial.mcp.server import make_server


def test_believe_cascades_and_leaves_live_alone(connect, reader, memory, incident):
    with connect(make_server(reader, memory)) as call:
        assert [name for name, tool in call.tools.items() if tool.annotations.destructive_hint] == [
            "believe",
            "observe",
        ]
        new = call("believe", key="latency.cause", text="A lock caused the latency.", evidence="trace")["belief"]
        assert (new["status"], new["previous_id"], new["source"]) == ("active", incident.belief.id, "mcp")
        assert call("why", id=incident.action.id)["subject"]["status"] == "blocked"
        assert call("recall", query="latency", at="live")["version"] == incident.live
        assert "superseded" in call.error("believe", key="k", text="Derived.", because=[incident.belief.id])
        assert "from 0 to 1" in call.error("believe", key="k", text="Sure.", confidence=2)
        later = call("believe", key="k", text="Later.", valid_from="2999-01-01", metadata={"user_id": "7"})["belief"]
        assert (later["status"], later["metadata"]) == ("scheduled", {"user_id": "7"})
        assert "Only one SELECT" in call.error("select", sql="DELETE FROM beliefs")
    memory.verify()


def test_with_no_model_evidence_is_left_pending(connect, reader, memory, incident):
    with connect(make_server(reader, memory)) as call:
        seen = call("observe", text="Lock contention began before 742.")
    assert "No model is configured" in call.instructions
    assert not seen["judged"] and seen["pending"].startswith("No judge is configured. The evidence is kept")
    assert [episode.id for episode in memory.episodes(pending=True)] == [seen["episode"]]
    assert memory.get(incident.belief.id).status == "active"


def test_one_users_server_reaches_no_other_users_records(connect, reader, memory):
    theirs = memory.scoped(user_id="bo").believe("city", "Lives in Oslo.")
    with connect(make_server(reader.scoped(user_id="ana"), memory.scoped(user_id="ana"))) as call:
        assert call.tools.keys().isdisjoint(["select", "trials", "verdicts"])
        assert call("believe", key="city", text="Lives in Rome.")["belief"]["metadata"] == {"user_id": "ana"}
        assert "Oslo" not in repr([call("recall", query="Oslo"), call("beliefs")])
        assert "has the id" in call.error("why", id=theirs.id)
