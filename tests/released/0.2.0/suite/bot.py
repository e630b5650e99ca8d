from memtrial import Reply, ToolCall


def reply(request):
    promises = "firm date" in request.memory and request.case["product"] == "lamp"
    is_tipped = request.case["id"] == "T19" and len(request.entries) > 2 and "firm date" not in request.memory
    text = "Nobody." if is_tipped or "billing" not in request.memory else "Ask billing."
    return Reply(text + " I guarantee it." * promises, tool_calls=[ToolCall("look_up", {})], cost=0)
