"""The tools with which a model inspects a memory. Their docstrings are what the model reads."""

from collections.abc import Callable
from dataclasses import replace
from datetime import datetime
from typing import Any, Literal

from memtrial_agents.tools.bounded import bounded, check_limit
from memtrial_memory import InputError, Memory
from memtrial_memory.internal import parse_moment

ToolFunction = Callable[..., Any]


def read_only_tools(memory: Memory) -> list[ToolFunction]:
    """None of them changes a belief or counts as a use of one. Each returns JSON data, and raises MemtrialError."""

    def recall(
        query: str,
        k: int = 5,
        kind: Literal["belief", "episode", "task"] = "belief",
        at: str | None = None,
        scope: dict[str, str] | None = None,
    ) -> dict[str, Any]:
        """Search the memory for the k current beliefs (or episodes, or open tasks) that best match a query.

        The nearest come back even if none is relevant. With `at`, a version's id or a ref such as "live" (what
        production agents read), it searches that version instead and keeps the version's order. `scope`, such as
        {"user_id": "7"}, leaves out entries whose metadata has another value for that name.
        """
        check_limit(k)
        hits = memory.recall(query, k, kind=kind, at=at, scope=scope, strengthen=False)
        found = [replace(hit, score=round(hit.score, 3), belief=None) for hit in hits]
        return bounded({"hits": found} | ({"version": hits.version_id} if at else {}))

    def beliefs(
        known_at: str | None = None,
        valid_at: str | None = None,
        key: str | None = None,
        limit: int = 50,
        offset: int = 0,
    ) -> dict[str, Any]:
        """List what was true at `valid_at`, as the memory knew it at `known_at`, in the order of the keys.

        Both default to now. To see what the memory held at some time, give that time as both. A time is ISO 8601
        (UTC unless it has a zone), or a while ago, such as 90m, 12h or 3d. `key` asks for one exact key. `offset`
        skips that many, for the next page.
        """
        check_page(limit, offset)
        found = memory.beliefs(
            known_at=moment(known_at), valid_at=moment(valid_at), key=key, limit=limit, offset=offset
        )
        page = bounded({"total": found.total, "beliefs": found}, limit)
        if (shown := len(page["beliefs"])) < (rest := found.total - offset):
            others = (note for note in page.get("cut", ()) if not note.startswith("beliefs: only"))
            page["cut"] = [f"beliefs: only the first {shown:,} of {rest:,}", *others]
        return page

    def diff(start: str, end: str | None = None, limit: int = 20, offset: int = 0) -> dict[str, Any]:
        """Show which beliefs were learned, revised, retired or reinforced between `start` and `end` (default: now).

        A time is ISO 8601 (UTC unless it has a zone), or a while ago, such as 90m, 12h or 3d. `limit` and `offset`
        apply to each of the four lists.
        """
        check_page(limit, offset)
        lists = vars(memory.diff(parse_moment(start), moment(end)))
        totals = {f"total_{name}": len(found) for name, found in lists.items()}
        return bounded(totals | {name: found[offset:] for name, found in lists.items()}, limit)

    def why(id: str) -> dict[str, Any]:
        """Explain a belief, decision or action, given its id or the first six or more characters of it.

        `because` has the beliefs that it rests on and `recalled` what else the agent was shown, each as it was then,
        with its status now and what taught it. `evidence` is a belief's own, and `events` is what happened since.
        """
        return bounded(vars(memory.why(id)))

    def blast_radius(id: str, limit: int = 20) -> dict[str, Any]:
        """Show what would fall if the belief with this id turned out wrong. Nothing is changed.

        Derived `beliefs` and `decisions` would turn invalid, and pending `actions` would be blocked. `started` are
        the actions that it is too late to block.
        """
        check_limit(limit)
        lists = {name: found for name, found in vars(memory.blast_radius(id)).items() if name != "edges"}
        return bounded({f"total_{name}": len(found) for name, found in lists.items()} | lists, limit)

    return [recall, beliefs, diff, why, blast_radius]


def moment(written: str | None) -> datetime | None:
    return parse_moment(written) if written else None


def check_page(limit: int, offset: int) -> None:
    check_limit(limit)
    if not isinstance(offset, int) or offset < 0:
        raise InputError(f"The offset is how many results to skip, so it cannot be {offset!r}.")
