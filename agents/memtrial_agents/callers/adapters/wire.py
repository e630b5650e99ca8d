"""A request and a reply as JSON, for agents outside this process."""

import dataclasses
import json
import os
from typing import Any

from memtrial_agents.protocol import Refused, Reply, Request, RunState

_REPLY_FIELDS = {field.name for field in dataclasses.fields(Reply)}


def request_json(request: Request, state: RunState) -> dict[str, Any]:
    """It gains names only with a conversation or a workspace, since an agent may refuse those that it does not know."""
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
        **(_conversation(request, state) if state.is_conversation or request.workspace else {}),
        **({"workspace": str(request.workspace)} if request.workspace else {}),
    }


def template_values(request: Request, state: RunState) -> dict[str, Any]:
    return request_json(request, state) | _conversation(request, state)


def _conversation(request: Request, state: RunState) -> dict[str, Any]:
    session = state.server_session or request.session
    return {"message": request.message, "messages": list(request.messages), "session": session}


def reply_from_text(text: str) -> Reply:
    """The text is the answer, unless it is an object with `output` and others of a Reply's names alone."""
    try:
        document = json.loads(text)
    except (ValueError, RecursionError):
        return Reply(text)
    is_envelope = isinstance(document, dict) and {"output"} < document.keys() <= _REPLY_FIELDS
    return Reply(**document) if is_envelope else Reply(text)
