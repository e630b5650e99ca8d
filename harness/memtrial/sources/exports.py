"""The JSON of Mem0, LangGraph's store and the MCP memory server."""

from collections.abc import Iterator
from typing import Any

from memtrial.sources.items import MemoryItem, clean, described, without_secrets

Record = dict[str, Any]

_MEM0_OWNERS = ("user_id", "agent_id", "app_id", "run_id", "actor_id")
_MEM0_DETAILS = ("role", "attributed_to", "categories", "expiration_date")
_MEM0_DEFAULT_SIZE, _LANGGRAPH_DEFAULT_SIZE = 20, 10


def read(documents: list[Any], name: str) -> tuple[list[MemoryItem], list[str]] | None:
    """None if the JSON is none of these. Several pages may follow each other, or stand in a list."""
    pages = [page for document in documents for page in (document if isinstance(document, list) else [document])]
    if not pages or not all(isinstance(page, dict) for page in pages):
        return None
    if any(_is_graph(page) for page in pages):
        nodes = [node for page in pages for node in _members(page, "entities", "relations")]
        distinct = {item.text: item for node in nodes for item in _graph_items(node)}
        return list(distinct.values()), []
    records = [record for page in pages for record in _members(page, "results", "items", "memories")]
    if records and isinstance(records[0], dict):
        if {"namespace", "key", "value"} <= records[0].keys():
            advice = "which is the default limit of LangGraph's search. If it has more, export it with a higher `limit`"
            return list(map(langgraph_item, records)), _cut_off(name, len(records), _LANGGRAPH_DEFAULT_SIZE, advice)
        if {"id", "memory"} <= records[0].keys() and (
            "results" in pages[0] or {"hash", "metadata"} & records[0].keys()
        ):
            return _mem0(pages, records, name)
    return None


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


def _mem0(pages: list[Record], records: list[Record], name: str) -> tuple[list[MemoryItem], list[str]]:
    items = []
    for record in records:
        owners = {label: record.get(label) for label in _MEM0_OWNERS}
        metadata = {**(record.get("metadata") or {})}
        metadata |= {label: record[label] for label in (*_MEM0_OWNERS, *_MEM0_DETAILS) if record.get(label)}
        headings = (described(owners),) if any(owners.values()) else ()
        items.append(MemoryItem(clean(record["memory"]), clean(record["id"]), headings, metadata))
    found = len({item.key for item in items})
    for relation in (relation for page in pages for relation in page.get("relations") or ()):
        target = relation.get("target") or relation["destination"]
        items.append(MemoryItem(f"{relation['source']} {relation['relationship']} {target}", headings=("Relations",)))
    total = pages[-1].get("count")
    if total > found if isinstance(total, int) else pages[-1].get("next"):
        of = f" of {total}" if total else ""
        return items, [f"{name} holds only {found}{of} memories, so the rest look deleted. Export every page."]
    advice = "which is the default of Mem0's get_all. If it has more, export it with a higher `top_k`"
    return items, [] if total else _cut_off(name, found, _MEM0_DEFAULT_SIZE, advice)


def _cut_off(name: str, found: int, default: int, advice: str) -> list[str]:
    return [f"{name} has exactly {found} items, {advice}, or the rest will look deleted."] if found == default else []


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
