"""A request and a reply as JSON, for agents outside this process."""

import dataclasses
import json
import os
from typing import Any

from memtrial_agents.protocol import Refused, Reply, Request

_REPLY_FIELDS = {field.name for field in dataclasses.fields(Reply)}


def request_json(request: Request) -> dict[str, Any]:
    try:
        store = json.loads(json.dumps(request.store, default=os.fspath))
    except (TypeError, ValueError):
        raise Refused("For a command or HTTP agent, setup must return a path or what JSON can hold.") from None
    return {
        "case": dict(request.case),
        "memory": request.memory,
        "entries": [
            {"key": entry.key, "text": entry.text, "headings": entry.headings, "metadata": dict(entry.metadata)}
            for entry in request.entries
        ],
        "seed": request.seed,
        "store": store,
        "traceparent": request.traceparent,
    }


def reply_from_text(text: str) -> Reply:
    """The text is the answer, unless it is an object with `output` and others of a Reply's names alone."""
    try:
        document = json.loads(text)
    except (ValueError, RecursionError):
        return Reply(text)
    is_envelope = isinstance(document, dict) and {"output"} < document.keys() <= _REPLY_FIELDS
    return Reply(**document) if is_envelope else Reply(text)
