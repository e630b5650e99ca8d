"""The JSON of Mem0, LangGraph's store and the MCP memory server."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any

from memtrial.sources.items import MemoryItem, clean, described, without_secrets
from memtrial.sources.left_out import LeftOut
from memtrial.sources.memory_format import MemoryFile, MemoryFormat

Record = dict[str, Any]

_MEM0_OWNERS = ("user_id", "agent_id", "app_id", "run_id", "actor_id")
_MEM0_DETAILS = ("role", "attributed_to", "categories", "expiration_date")
_RECORD_LISTS = ("results", "items", "memories")
_BOOKKEEPING = ("count", "next", "previous", "total", "score", "hash", "structured_attributes", "type")
_MEM0_DEFAULT_SIZE, _LANGGRAPH_DEFAULT_SIZE = 20, 10


class ExportFormat(MemoryFormat):
    """Another tool's JSON."""

    def explain(self, file: MemoryFile, error: Exception) -> str:
        cause = f"an item has no {error}" if isinstance(error, KeyError) else "an item has an unexpected shape"
        place = "".join(f" ({note})" for note in getattr(error, "__notes__", ()))
        return f"{file.name} looks like another tool's export, but {cause}{place}. Mend it, or export it again."


class McpGraphFormat(ExportFormat):
    order = 40

    def recognises(self, file: MemoryFile) -> bool:
        return any(map(_is_graph, _pages(file)))

    def read(self, file: MemoryFile) -> Iterable[MemoryItem]:
        items: dict[str, MemoryItem] = {}
        for line, value in file.json_values or ():
            for page in value if isinstance(value, list) else [value]:
                _leave_out_beside(page, ("entities", "relations"), file.left_out)
                for number, node in enumerate(_members(page, "entities", "relations"), 1):
                    with _at(f"line {line}" if node is value else f"item {number}"):
                        items |= {item.text: item for item in _graph_items(node, file.left_out)}
        return items.values()


class LangGraphFormat(ExportFormat):
    order = 50

    def recognises(self, file: MemoryFile) -> bool:
        return {"namespace", "key", "value"} <= _first_record(file).keys()

    def read(self, file: MemoryFile) -> Iterable[MemoryItem]:
        records = _records(file)
        advice = "which is the default limit of LangGraph's search. If it has more, export it with a higher `limit`"
        _warn_if_cut_off(file, len(records), _LANGGRAPH_DEFAULT_SIZE, advice)
        for page in _pages(file):
            _leave_out_beside(page, _RECORD_LISTS, file.left_out)
        for number, record in enumerate(records, 1):
            with _at(f"item {number}"):
                item = langgraph_item(record, file.left_out)
            yield item


class Mem0Format(ExportFormat):
    order = 60

    def recognises(self, file: MemoryFile) -> bool:
        names = _first_record(file).keys()
        return {"id", "memory"} <= names and ("results" in _pages(file)[0] or bool({"hash", "metadata"} & names))

    def read(self, file: MemoryFile) -> Iterable[MemoryItem]:
        pages, items = _pages(file), []
        for number, record in enumerate(_records(file), 1):
            with _at(f"item {number}"):
                items.append(_mem0_item(record, file.left_out))
        found, total = len({item.key for item in items}), pages[-1].get("count")
        if total > found if isinstance(total, int) else pages[-1].get("next"):
            of = f" of {total}" if total else ""
            file.warn(f"{file.name} holds only {found}{of} memories, so the rest look deleted. Export every page.")
        elif not total:
            advice = "which is the default of Mem0's get_all. If it has more, export it with a higher `top_k`"
            _warn_if_cut_off(file, found, _MEM0_DEFAULT_SIZE, advice)
        yield from items
        has_users = any(item.metadata.get("user_id") for item in items)
        for page in pages:
            _leave_out_beside(page, (*_RECORD_LISTS, "relations"), file.left_out)
            yield from _mem0_relations(page, has_users, file)


def leave_out_rest(record: Record, read: Iterable[str], left_out: LeftOut) -> None:
    """Note the members of a record that its format does not read."""
    rest = {label: record[label] for label in record.keys() - {*read}}
    bookkeeping = {label: rest.pop(label) for label in _BOOKKEEPING if label in rest}
    left_out.add_members(bookkeeping, incidental=True)
    left_out.add_members(
        {label: value for label, value in without_secrets(rest, left_out).items() if value is not False}
    )


def _leave_out_beside(page: Record, lists: tuple[str, ...], left_out: LeftOut) -> None:
    if any(isinstance(page.get(label), list) for label in lists):
        leave_out_rest(page, lists, left_out)


@contextmanager
def _at(place: str) -> Iterator[None]:
    """So that `explain` can say where."""
    try:
        yield
    except Exception as error:
        error.add_note(place)
        raise


def langgraph_item(record: Record, left_out: LeftOut) -> MemoryItem:
    leave_out_rest(record, ("namespace", "key", "value"), left_out)
    namespace = record["namespace"]
    labels = namespace.split(".") if isinstance(namespace, str) else [clean(label) for label in namespace]
    value, kind = without_secrets(record["value"], left_out), None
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
    return [record for page in _pages(file) for record in _members(page, *_RECORD_LISTS)]


def _first_record(file: MemoryFile) -> Record:
    return next((record for record in _records(file)[:1] if isinstance(record, dict)), {})


def _mem0_item(record: Record, left_out: LeftOut) -> MemoryItem:
    leave_out_rest(record, ("id", "memory", "metadata", *_MEM0_OWNERS, *_MEM0_DETAILS), left_out)
    owners = {label: record.get(label) for label in _MEM0_OWNERS}
    metadata = {**(record.get("metadata") or {})}
    metadata |= {label: record[label] for label in (*_MEM0_OWNERS, *_MEM0_DETAILS) if record.get(label)}
    headings = (described(owners),) if any(owners.values()) else ()
    return MemoryItem(clean(record["memory"]), clean(record["id"]), headings, metadata)


def _mem0_relations(page: Record, has_users: bool, file: MemoryFile) -> Iterator[MemoryItem]:
    """A relation seldom names its owners. They are those of its page, which is one call of get_all."""
    if not page.get("relations"):
        return
    records = [{**(record.get("metadata") or {}), **record} for record in _members(page, *_RECORD_LISTS)]
    named = {label: {clean(record.get(label)) for record in records} for label in _MEM0_OWNERS}
    users = named["user_id"] - {""}
    shared = {label: min(names) for label, names in (named | {"user_id": users}).items() if len(names) == 1}
    for number, relation in enumerate(page["relations"], 1):
        with _at(f"relation {number}"):
            text = (
                f"{relation['source']} {relation['relationship']} {relation.get('target') or relation['destination']}"
            )
        leave_out_rest(relation, ("source", "relationship", "target", "destination", *_MEM0_OWNERS), file.left_out)
        owners = {
            label: name
            for label in _MEM0_OWNERS
            if (name := relation.get(label) or page.get(label) or shared.get(label))
        }
        if "user_id" not in owners and (users or (has_users and not records)):
            file.warn(f"{file.name}: left out the relations whose user is not known. Export one page for each user.")
            file.leave_out("the relations whose user is not known", text)
        else:
            yield MemoryItem(text, headings=(*filter(None, [described(owners)]), "Relations"), metadata=owners)


def _warn_if_cut_off(file: MemoryFile, found: int, default: int, advice: str) -> None:
    if found == default:
        file.warn(f"{file.name} has exactly {found} items, {advice}, or the rest will look deleted.")


def _is_graph(page: Record) -> bool:
    nodes = _members(page, "entities", "relations")
    if not nodes:
        return "entities" in page
    return any(
        {"entityType", "relationType"} & node.keys() or (node.get("type") == "entity" and "observations" in node)
        for node in nodes
        if isinstance(node, dict)
    )


def _graph_items(node: Record, left_out: LeftOut) -> Iterator[MemoryItem]:
    """Each text names its entity, since recall may deliver it alone."""
    if "relationType" in node or node.get("type") == "relation":
        leave_out_rest(node, ("from", "to", "relationType"), left_out)
        metadata = {"from": node["from"], "to": node["to"], "relation": node["relationType"]}
        yield MemoryItem(" ".join(clean(node[part]) for part in ("from", "relationType", "to")), metadata=metadata)
        return
    leave_out_rest(node, ("name", "entityType", "observations"), left_out)
    subject = f"{clean(node['name'])} ({clean(node.get('entityType'))})"
    metadata = {"entity": node["name"], "entity_type": node.get("entityType")}
    observations = node.get("observations") or [""]
    for observation in map(clean, observations if isinstance(observations, list) else [observations]):
        yield MemoryItem(f"{subject}: {observation}" if observation else subject, metadata=metadata)
