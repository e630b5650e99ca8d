"""The tools that --write adds. They change beliefs as any agent does, and move no ref."""

from typing import Any

from memtrial_agents.tools.bounded import bounded
from memtrial_agents.tools.memory_tools import ToolFunction, moment
from memtrial_memory import Memory
from memtrial_memory.internal import DEFAULT_CONFIDENCE

_SOURCE = "mcp"
_OUTCOMES = ("learned", "supported", "contradicted", "disputed")


def writing_tools(memory: Memory) -> list[ToolFunction]:
    def believe(
        key: str,
        text: str,
        evidence: str = "",
        source: str = _SOURCE,
        confidence: float = DEFAULT_CONFIDENCE,
        valid_from: str | None = None,
        valid_to: str | None = None,
        metadata: dict[str, str] | None = None,
        because: list[str] | None = None,
    ) -> dict[str, Any]:
        """Record a belief: one sentence under a key such as "ana.home_city". Look for an existing key with recall.

        The same text again reinforces the belief. Another text supersedes it, which for good invalidates the
        decisions that rest on it and blocks their pending actions: blast_radius shows them beforehand. `confidence`
        is from 0 to 1, times are ISO 8601, and `because` has the ids of beliefs that this one should fall with.
        """
        belief = memory.believe(
            key,
            text,
            evidence=evidence,
            source=source,
            confidence=confidence,
            valid_from=moment(valid_from),
            valid_to=moment(valid_to),
            metadata=metadata,
            because=because or (),
        )
        return bounded({"belief": belief})

    def observe(text: str, source: str = _SOURCE, scope: dict[str, str] | None = None) -> dict[str, Any]:
        """Keep a message or a document as evidence, and have the configured model weigh it against the beliefs.

        Beliefs may be learned, supported, disputed or contradicted, and decisions fall with those contradicted.
        If `judged` is false, no belief changed, and `pending` says why. `scope`, such as {"user_id": "7"}, says
        whose it is.
        """
        seen = memory.observe(text, source=source, scope=scope)
        result = {"episode": seen.episodes[0].id, "judged": not seen.pending}
        if seen.pending:
            waiting = "The evidence is kept, so do not send it again. No belief changes until `memtrial memory judge`."
            return bounded(result | {"pending": f"{seen.pending} {waiting}"})
        return bounded(result | {name: getattr(seen, name) for name in _OUTCOMES})

    return [believe, observe]
