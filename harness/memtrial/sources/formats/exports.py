"""The JSON of Mem0, LangGraph's store and the MCP memory server."""

from collections.abc import Iterable, Iterator
from typing import Any

from memtrial.sources.items import MemoryItem, clean, described, without_secrets
from memtrial.sources.memory_format import MemoryFile, MemoryFormat

Record = dict[str, Any]

_MEM0_OWNERS = ("user_id", "agent_id", "app_id", "run_id", "actor_id")
_MEM0_DETAILS = ("role", "attributed_to", "categories", "expiration_date")
_MEM0_DEFAULT_SIZE, _LANGGRAPH_DEFAULT_SIZE = 20, 10


class ExportFormat(MemoryFormat):
    """Another tool's JSON."""

    def explain(self, file: MemoryFile, error: Exception) -> str:
        cause = f"an item has no {error}" if isinstance(error, KeyError) else "an item has an unexpected shape"
        return f"{file.name} looks like another tool's export, but {cause}. Export it again."


class McpGraphFormat(ExportFormat):
    order = 40

    def recognises(self, file: MemoryFile) -> bool:
        return any(map(_is_graph, _pages(file)))

    def read(self, file: MemoryFile) -> Iterable[MemoryItem]:
        nodes = (node for page in _pages(file) for node in _members(page, "entities", "relations"))
        return {item.text: item for node in nodes for item in _graph_items(node)}.values()


class LangGraphFormat(ExportFormat):
    order = 50

    def recognises(self, file: MemoryFile) -> bool:
        return {"namespace", "key", "value"} <= _first_record(file).keys()

    def read(self, file: MemoryFile) -> Iterable[MemoryItem]:
        records = _records(file)
        advice = "which is the default limit of LangGraph's search. If it has more, export it with a higher `limit`"
        _warn_if_cut_off(file, len(records), _LANGGRAPH_DEFAULT_SIZE, advice)
        return map(langgraph_item, records)


class Mem0Format(ExportFormat):
    order = 60

    def recognises(self, file: MemoryFile) -> bool:
        names = _first_record(file).keys()
        return {"id", "memory"} <= names and ("results" in _pages(file)[0] or bool({"hash", "metadata"} & names))

    def read(self, file: MemoryFile) -> Iterable[MemoryItem]:
        pages, items = _pages(file), list(map(_mem0_item, _records(file)))
        found, total = len({item.key for item in items}), pages[-1].get("count")
        if total > found if isinstance(total, int) else pages[-1].get("next"):
            of = f" of {total}" if total else ""
            file.warn(f"{file.name} holds only {found}{of} memories, so the rest look deleted. Export every page.")
        elif not total:
            advice = "which is the default of Mem0's get_all. If it has more, export it with a higher `top_k`"
            _warn_if_cut_off(file, found, _MEM0_DEFAULT_SIZE, advice)
        yield from items
        for relation in (relation for page in pages for relation in page.get("relations") or ()):
            target = relation.get("target") or relation["destination"]
            yield MemoryItem(f"{relation['source']} {relation['relationship']} {target}", headings=("Relations",))


def langgraph_item(record: Record) -> MemoryItem:
    namespace = record["namespace"]
    labels = namespace.split(".") if isinstance(namespace, str) else [clean(label) for label in namespace]
    value, kind = without_secrets(record["value"]), None
    if isinstance(value, dict) and value.keys() <= {"kind", "content"} and "content" in value:  # LangMem
        value, kind = value["content"], value.get("kind")
    if isinstance(value, dict) and len(value) == 1 and value.keys() <= {"content", "text", "memory", "data"}:
        (value,) = value.values()
    path, key = ".".join(labels), clean(record["key"])
    parts = {f"namespace_{position}": label for position, label in enumerate(labels, 1)}
    return MemoryItem(
        described(value) if isinstance(value, dict) else clean(value),
        key=f"{path}/{key}",
        headings=(path,),
        metadata={"namespace": path, "key": key, "kind": kind, **parts},
    )


def _members(page: Record, *lists: str) -> list[Any]:
    """What a page lists, or the page itself if it is one record."""
    found = [page[label] for label in lists if isinstance(page.get(label), list)]
    return [member for members in found for member in members] if found else [page]


def _pages(file: MemoryFile) -> list[Record]:
    """Several pages may follow each other, or stand in a list. Empty unless all are objects."""
    pages = [page for _, value in file.json_values or () for page in (value if isinstance(value, list) else [value])]
    return pages if all(isinstance(page, dict) for page in pages) else []


def _records(file: MemoryFile) -> list[Any]:
    return [record for page in _pages(file) for record in _members(page, "results", "items", "memories")]


def _first_record(file: MemoryFile) -> Record:
    return next((record for record in _records(file)[:1] if isinstance(record, dict)), {})


def _mem0_item(record: Record) -> MemoryItem:
    owners = {label: record.get(label) for label in _MEM0_OWNERS}
    metadata = {**(record.get("metadata") or {})}
    metadata |= {label: record[label] for label in (*_MEM0_OWNERS, *_MEM0_DETAILS) if record.get(label)}
    headings = (described(owners),) if any(owners.values()) else ()
    return MemoryItem(clean(record["memory"]), clean(record["id"]), headings, metadata)


def _warn_if_cut_off(file: MemoryFile, found: int, default: int, advice: str) -> None:
    if found == default:
        file.warn(f"{file.name} has exactly {found} items, {advice}, or the rest will look deleted.")


def _is_graph(page: Record) -> bool:
    nodes = _members(page, "entities", "relations")
    if not nodes:
        return "entities" in page
    return isinstance(nodes[0], dict) and bool({"entityType", "relationType"} & nodes[0].keys())


def _graph_items(node: Record) -> Iterator[MemoryItem]:
    """Each text names its entity, since recall may deliver it alone."""
    if "relationType" in node:
        metadata = {"from": node["from"], "to": node["to"], "relation": node["relationType"]}
        yield MemoryItem(" ".join(clean(node[part]) for part in ("from", "relationType", "to")), metadata=metadata)
        return
    subject = f"{clean(node['name'])} ({clean(node['entityType'])})"
    metadata = {"entity": node["name"], "entity_type": node["entityType"]}
    observations = node.get("observations") or [""]
    for observation in map(clean, observations if isinstance(observations, list) else [observations]):
        yield MemoryItem(f"{subject}: {observation}" if observation else subject, metadata=metadata)
