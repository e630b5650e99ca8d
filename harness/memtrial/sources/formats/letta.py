"""Letta's agent files. Only memory blocks are read: tools, their settings and messages may hold secrets."""

from collections import Counter
from collections.abc import Iterator
from typing import Any

from memtrial.sources.formats.exports import ExportFormat, leave_out_rest
from memtrial.sources.items import MemoryItem, clean
from memtrial.sources.left_out import LeftOut
from memtrial.sources.memory_format import MemoryFile
from memtrial_memory import InputError
from memtrial_memory.internal import excerpt

_READ = ("agents", "blocks", "block_ids", "memory_blocks", "core_memory", "memory", "name", "id")


class LettaFormat(ExportFormat):
    order = 30

    def recognises(self, file: MemoryFile) -> bool:
        return any(agent for _, document in file.json_values or () for agent in _agents(document, file.name))

    def read(self, file: MemoryFile) -> Iterator[MemoryItem]:
        agents = [agent for _, document in file.json_values or () for agent in _agents(document, file.name)]
        for _, document in file.json_values or ():
            _leave_out_settings(document, file.left_out)
        seen: Counter[str] = Counter()
        for agent, blocks in agents:
            seen[agent] += 1
            owner = agent if seen[agent] == 1 else f"{agent} ({seen[agent]})"
            for block in blocks:
                settings = {label: block[label] for label in block.keys() - {"label", "value", "description", "hidden"}}
                file.left_out.add("the blocks' settings", settings, incidental=True)
                file.leave_out("which blocks are hidden", [owner, block["label"]] if block.get("hidden") else None)
            yield from (_item(block, owner, several=len(agents) > 1) for block in blocks)


def _leave_out_settings(document: Any, left_out: LeftOut) -> None:
    """The system prompt, tools, model and messages all change what an agent does."""
    for holder in document if isinstance(document, list) else [document]:
        if isinstance(holder, dict) and "label" not in holder:
            leave_out_rest(holder, _READ, left_out)
            _leave_out_settings(holder.get("agents"), left_out)


def _agents(document: Any, name: str) -> Iterator[tuple[str, list[Any]]]:
    """Each agent's name and blocks."""
    match document:
        case {"agents": list(agents), "blocks": list(blocks)}:
            by_id = {block.get("id"): block for block in blocks}  # positional, so they identify nothing for long
            for agent in agents:
                ids = agent.get("block_ids") or []
                if missing := [clean(block_id) for block_id in ids if block_id not in by_id]:
                    raise InputError(
                        f"{name}: an agent uses {excerpt(missing[0])}, which is not there. Export it again."
                    )
                inline = agent.get("memory_blocks") or []
                yield clean(agent.get("name")), [by_id[block_id] for block_id in ids] or inline
            if not agents:
                yield "", blocks
        case {"core_memory": list(blocks)} | {"memory": {"blocks": list(blocks)}}:
            yield clean(document.get("name")), blocks
        case [{"label": _, "value": _, "limit": _}, *_]:
            yield "", document
        case [{"core_memory": list()} | {"memory": {"blocks": list()}}, *_]:
            yield from (agent for member in document for agent in _agents(member, name))


def _item(block: dict[str, Any], agent: str, several: bool) -> MemoryItem:
    label = clean(block["label"])
    return MemoryItem(
        clean(block["value"]),
        key=f"{agent}/{label}" if agent else label,
        headings=(agent, label) if several else (label,),
        metadata={"agent": agent, "label": label},
        preface=clean(block.get("description")),
    )
