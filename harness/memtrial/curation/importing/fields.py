"""The fields that suit recorded conversations, for a team that has chosen none."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

from memtrial.curation.importing.messages import Conversation
from memtrial.curation.keys.recorded import facts_in
from memtrial.files.nested import nested_value
from memtrial.suite.keys import KEY_COLUMNS

TURNS = "turns"
_TOOLS = {"type": "list", "path": "tool_calls.*.name"}
_ARGUMENTS = {"type": "trajectory"}
_FACTS = {"type": "contains"}
_REPLY = {"type": "similar", "min": 0.5}
_MOST_REPLIES = 5  # each takes two columns of the key
_MOST_VALUE_WORDS = 5
_MOST_JSON_FIELDS = 12


def fields_for(conversations: Sequence[Conversation], grade: Sequence[str]) -> dict[str, Mapping[str, Any]]:
    """Each field's settings, by its name. `grade` holds some of tools, arguments, facts and reply."""
    has_calls = any(turn.calls for each in conversations for turn in each.turns)
    grade = grade or [*["tools"] * has_calls, "facts", "reply"]
    fields: dict[str, Mapping[str, Any]] = {}
    if "tools" in grade or "arguments" in grade:
        fields["tools"] = _ARGUMENTS if "arguments" in grade else _TOOLS
    last_replies = [reply for each in conversations if (reply := each.turns[-1].reply)]
    if "reply" in grade and (values := _json_fields(last_replies)):
        return fields | values
    longest = max(len(each.turns) for each in conversations)
    for number in range(1, min(longest, _MOST_REPLIES) + 1):
        replies = [turn.reply for each in conversations for turn in each.turns[number - 1 : number]]
        suffix, turn = (f"_{number}", {"turn": number}) if longest > 1 else ("", {})
        if "facts" in grade and any(map(facts_in, replies)):
            fields[f"facts{suffix}"] = _FACTS | turn
        if "reply" in grade and any(replies):
            fields[f"reply{suffix}"] = _REPLY | turn
    return fields


def _json_fields(replies: Sequence[str]) -> dict[str, Mapping[str, Any]]:
    """If the agent answers in JSON: a field for each member that holds short values and not prose."""
    objects = [
        found
        for reply in replies
        if isinstance(found := nested_value(reply.strip("`").removeprefix("json").strip()), dict)
    ]
    if len(objects) * 2 <= len(replies):
        return {}
    fields: dict[str, Mapping[str, Any]] = {}
    for name, times in Counter(str(name) for found in objects for name in found).most_common(_MOST_JSON_FIELDS):
        values = [found[name] for found in objects if found.get(name) not in (None, "")]
        members = [member for value in values for member in (value if isinstance(value, list) else [value])]
        is_short = all(
            not isinstance(each, dict | list) and len(str(each).split()) <= _MOST_VALUE_WORDS for each in members
        )
        if members and is_short and times * 2 > len(objects) and re.fullmatch(r"[A-Za-z]\w*", name, re.ASCII):
            kinds = {
                {bool: "boolean", int: "number", float: "number", list: "set"}.get(type(each), "text")
                for each in values
            }
            table: dict[str, Any] = {"type": kinds.pop() if len(kinds) == 1 else "text"}
            table |= {"optional": True} if len(values) < len(objects) or [] in values else {}
            is_taken = name.lower() in ("id", "tools", TURNS, *KEY_COLUMNS)
            fields[f"reply_{name}" if is_taken else name] = table | ({"path": name} if is_taken else {})
    return fields
