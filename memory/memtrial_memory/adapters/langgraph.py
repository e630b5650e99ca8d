"""A LangGraph store whose items are beliefs, so that they have a history and can be trialled."""

import json
import operator
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from typing import Any

from memtrial_memory.async_memory import AsyncMemory, in_thread
from memtrial_memory.errors import InputError, missing_extra, not_one_of
from memtrial_memory.log.texts import as_json
from memtrial_memory.memory import Memory
from memtrial_memory.recall.search import MOST_HITS
from memtrial_memory.records import Belief

try:
    from langgraph.store.base import BaseStore, GetOp, Item, ListNamespacesOp, Op, PutOp, Result, SearchItem, SearchOp
except ImportError as error:  # it stays an ImportError, which programs catch to do without the extra
    error.add_note(str(missing_extra("MemtrialStore", "langgraph")))
    raise

__all__ = ["MemtrialStore"]

Labels = tuple[str, ...]

_ORDERINGS: dict[str, Callable[[float, float], bool]] = {
    "$gt": operator.gt,
    "$gte": operator.ge,
    "$lt": operator.lt,
    "$lte": operator.le,
}


class MemtrialStore(BaseStore):  # type: ignore[misc]
    """Pass it as a graph's `store`. An item's key and value become a belief's key and text, as JSON.

    If your namespaces name a user, as in ("memories", user_id), give that label's position as `user_at`. The items
    then belong to that user.
    """

    def __init__(self, memory: Memory | AsyncMemory, *, user_at: int | None = None) -> None:
        if user_at is not None and (type(user_at) is not int or user_at < 0):
            raise InputError(f"user_at is a label's position, counted from 0. It cannot be {user_at!r}.")
        self._memory = memory.sync if isinstance(memory, AsyncMemory) else memory
        self._user_at = user_at

    def batch(self, ops: Iterable[Op]) -> list[Result]:
        """Reads see the store as it was before the batch. Each write is a transaction of its own."""
        ops = list(ops)
        puts = {(op.namespace, op.key): op for op in ops if isinstance(op, PutOp)}
        texts = {place: None if op.value is None else as_json(op.value, "value") for place, op in puts.items()}
        results = list(map(self._read, ops))
        for (labels, key), text in texts.items():
            memory, name = self._memory_of(labels), _belief_key(labels, key)
            if text is None:
                for belief in memory.beliefs(key=name):
                    memory.retract(belief.id, source="langgraph")
            else:
                tags = {f"namespace_{depth}": ".".join(labels[:depth]) for depth in range(len(labels) + 1)}
                searched = {} if puts[labels, key].index is False else {"indexed": "yes"}
                memory.believe(name, text, source="langgraph", metadata=tags | searched)
        return results

    async def abatch(self, ops: Iterable[Op]) -> list[Result]:
        """As `batch`, without blocking the loop."""
        return await in_thread(lambda: self.batch(ops))

    def _read(self, op: Op) -> Result:
        if isinstance(op, GetOp):
            found = _items(self._memory_of(op.namespace).beliefs(key=_belief_key(op.namespace, op.key)))
            return next((Item(**item) for _, item in reversed(found)), None)
        if isinstance(op, SearchOp):
            return self._search(op)
        return self._namespaces(op) if isinstance(op, ListNamespacesOp) else None

    def _search(self, op: SearchOp) -> list[SearchItem]:
        """By the query's score, and then the latest first."""
        prefix, memory = op.namespace_prefix, self._memory_of(op.namespace_prefix)

        def matching(beliefs: Iterable[Belief]) -> list[tuple[str, dict[str, Any]]]:
            under = (each for each in _items(beliefs) if each[1]["namespace"][: len(prefix)] == prefix)
            return [(id, item) for id, item in under if _matches(item["value"], op.filter or {})]

        stop, found = op.offset + op.limit, {}
        if op.query and stop:
            where = {"indexed": "yes", f"namespace_{len(prefix)}": ".".join(prefix)}
            hits = memory.recall(op.query, MOST_HITS if op.filter else min(stop, MOST_HITS), where=where)
            scores = {hit.id: hit.score for hit in hits}
            found = {
                id: SearchItem(**item, score=scores[id]) for id, item in matching(h.belief for h in hits if h.belief)
            }
        if len(found) < stop:
            latest = sorted(memory.beliefs(), key=lambda belief: belief.recorded_at, reverse=True)
            found |= {id: SearchItem(**item) for id, item in matching(latest) if id not in found}
        return list(found.values())[op.offset : stop]

    def _namespaces(self, op: ListNamespacesOp) -> list[Labels]:
        def fits(labels: Labels, path: Sequence[str], is_prefix: bool) -> bool:
            part = labels[: len(path)] if is_prefix else labels[max(len(labels) - len(path), 0) :]
            return len(part) == len(path) and all(want in ("*", has) for want, has in zip(path, part, strict=True))

        found = {
            labels[: op.max_depth]
            for labels in {item["namespace"] for _, item in _items(self._memory.beliefs())}
            if all(fits(labels, each.path, each.match_type == "prefix") for each in op.match_conditions or ())
        }
        return sorted(found)[op.offset : op.offset + op.limit]

    def _memory_of(self, labels: Labels) -> Memory:
        has_user = self._user_at is not None and self._user_at < len(labels)
        return self._memory.scoped(user_id=labels[self._user_at or 0]) if has_user else self._memory


def _belief_key(labels: Labels, key: str) -> str:
    return json.dumps([*labels, key], ensure_ascii=False)


def _items(beliefs: Iterable[Belief]) -> list[tuple[str, dict[str, Any]]]:
    """The id and the item of each that this store could have written."""
    items = []
    for belief in (each for each in beliefs if each.key.startswith('["') and not each.quarantined):
        with suppress(ValueError):
            (*labels, key), value = json.loads(belief.key), json.loads(belief.text)
            times = dict.fromkeys(("created_at", "updated_at"), belief.recorded_at)
            items.append((belief.id, {"namespace": tuple(labels), "key": key, "value": value, **times}))
    return items


def _matches(value: Any, wanted: Any) -> bool:
    if isinstance(wanted, dict):
        if any(name.startswith("$") for name in wanted):
            return all(_compares(value, name, operand) for name, operand in wanted.items())
        return isinstance(value, dict) and all(_matches(value.get(name), each) for name, each in wanted.items())
    if isinstance(wanted, list | tuple):
        return isinstance(value, list) and len(value) == len(wanted) and all(map(_matches, value, wanted))
    return bool(value == wanted)


def _compares(value: Any, name: str, operand: Any) -> bool:
    if name in ("$eq", "$ne"):
        return bool(value == operand) == (name == "$eq")
    if name not in _ORDERINGS:
        raise InputError(f"The filter's operator {not_one_of(name, ['$eq', '$ne', *_ORDERINGS])}")
    with suppress(TypeError, ValueError):  # an item that lacks the field, or has no number there
        return _ORDERINGS[name](float(value), float(operand))
    return False
