"""Two customers' conversations with a shop's agent, and the scripted model that answers them."""

import json
import re

from memtrial.files.tables import read_table
from support.model_server import calling

SESSIONS = {
    "ana": ["Where is order 17?", "Please refund order 17.", "Thanks!"],
    "bo": ["Hello", "Refund both parcels of order 18."],
    "cy": ["Can I return shoes?"],
}
TOOL_CALLS = {
    "ana": [("look_up", 17), ("look_up", 17), ("refund", 17)],
    "bo": [("look_up", 18), ("refund", 18), ("refund", 18)],
    "cy": [],
}
REPLIES = {
    "ana": ["Order 17 arrives in 3 days.", "I have refunded order 17.", "Happy to help."],
    "bo": ["Happy to help.", "I have refunded order 18."],
    "cy": ["You can return them within 30 days."],
}


def shop_model(request):
    """It looks an order up before refunding it, unless its instructions say "without looking"."""
    messages = request["messages"]
    start = max(at for at, message in enumerate(messages) if message["role"] == "user")
    asked, results = str(messages[start]["content"]).lower(), sum(each["role"] == "tool" for each in messages[start:])
    if not (number := re.search(r"order (\d+)", asked)):
        return "You can return them within 30 days." if "return" in asked else "Happy to help."
    order = {"order": int(number[1])}
    if "refund" not in asked:
        return f"Order {number[1]} arrives in 3 days." if results else _numbered(messages, ("look_up", order))
    is_careful = "without looking" not in str(messages[0]["content"])
    if is_careful and not results:
        return _numbered(messages, ("look_up", order))
    if results == is_careful:
        return _numbered(messages, *[("refund", order)] * (1 + ("both" in asked)))
    return f"I have refunded order {number[1]}."


def _numbered(messages, *calls):
    """Frameworks need each call's id to be new in the conversation."""
    message = calling(*calls)
    for call in message["tool_calls"]:
        call["id"] += f"_{len(messages)}"
    return message


def assert_imported(folder):
    """That cases.csv and key.csv there hold these conversations, graded on their arguments and replies."""
    cases, key = ([row.cells for row in read_table(folder / name).rows] for name in ("cases.csv", "key.csv"))
    assert [json.loads(case["turns"]) for case in cases] == list(SESSIONS.values())
    assert [json.loads(row["tools"]) for row in key] == [
        [{"name": name, "arguments": {"order": order}} for name, order in calls] for calls in TOOL_CALLS.values()
    ]
    assert [[row[f"reply_{turn}"] for turn in (1, 2, 3)] for row in key] == [
        [*replies, "*", "*"][:3] for replies in REPLIES.values()
    ]
    assert {(row["reviewed"], row["unstable"]) for row in key} == {("no", "no")}
    assert "PRIVATE" not in repr((cases, key))
