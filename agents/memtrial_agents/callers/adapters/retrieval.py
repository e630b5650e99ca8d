"""An agent that only passes on what was retrieved, so that a memory system is graded with no model."""

import json
from typing import ClassVar, Literal

from memtrial_agents.callers.agent_types import AgentConfig, AgentSpec
from memtrial_agents.protocol import Adapter, Refused, Reply, Request, RunState
from memtrial_agents.usercode.functions import UserCode
from memtrial_memory import InputError

SOURCES = "sources"
"""The name, in an entry's metadata, of a JSON list of the ids of the messages that it came from."""


class RetrievalConfig(AgentConfig):
    """It calls no model. It is right when a system's hits cover the messages in the key's `evidence` column."""

    type: Literal["retrieval"] = "retrieval"

    is_service: ClassVar[bool] = False
    is_watched: ClassVar[bool] = True

    def open_adapter(self, spec: AgentSpec, code: UserCode) -> Adapter:
        return RetrievalAdapter()

    def check_against_suite(self, where: str, columns: object, delivery: str) -> None:
        if delivery in ("agent", "files"):
            raise InputError(f'{where}: it grades what memtrial retrieves, so it cannot have delivery = "{delivery}".')


class RetrievalAdapter:
    async def call(self, request: Request, state: RunState) -> Reply:
        sources = [id for entry in request.entries for id in json.loads(entry.metadata.get(SOURCES, "[]"))]
        if request.entries and not sources:
            raise Refused(
                "No entry names the messages that it came from, so nothing can be graded. Have the system's search "
                'return {"text": ..., "sources": [message ids]}.'
            )
        answer = {"evidence": list(dict.fromkeys(sources)), "hits": [entry.text for entry in request.entries]}
        return Reply(answer, cost=0)

    async def close(self) -> None:
        """It holds nothing."""
