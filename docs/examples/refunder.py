"""An agent whose tools are stubs. They are made inside `decide`, so that concurrent runs do not share them."""

from memtrial import Reply, ToolCall


def handle(text, notes, tools):
    """Your agent, which production calls with the real tools."""
    order = tools["look_up"](ticket=text)
    if "billing" in notes:
        tools["refund"](amount=order["total"])


def decide(request):
    calls = []

    def stub(name, result):
        def tool(**arguments):
            calls.append(ToolCall(name, arguments))
            return result

        return tool

    tools = {"look_up": stub("look_up", {"total": 20}), "refund": stub("refund", "done")}
    handle(request.case["text"], request.memory, tools)
    return Reply(tool_calls=calls)
