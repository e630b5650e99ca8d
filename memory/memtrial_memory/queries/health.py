"""What state a namespace is in, read from the database rather than assumed."""

from dataclasses import dataclass

from memtrial_memory.beliefs.reading import Reader
from memtrial_memory.engine import Engine
from memtrial_memory.log.changes import read_head
from memtrial_memory.recall.index import has_vector_index, read_space
from memtrial_memory.recall.keywords import TermHasher
from memtrial_memory.recall.search import CANDIDATES
from memtrial_memory.records import Kind


@dataclass(frozen=True)
class Health:
    """The state of a namespace's database, embedder and search index."""

    database: str
    location: str
    changes: int
    recallable: dict[str, int]
    """How many entries of each kind."""
    pending_evidence: int
    embedder: str | None
    """None until something has been embedded."""
    vector_index: str | None
    """The database's vector index, if the server has one. Without it, search is exact and in this process."""
    index_used: bool
    """Whether EXPLAIN shows that recall's query for this namespace goes through that index."""
    plan: str


def health(engine: Engine) -> Health:
    database, namespace_id = engine.namespace.database, engine.namespace.id

    def read(reader: Reader) -> Health:
        tx = reader.tx
        space = read_space(tx, namespace_id)
        total = "SELECT total FROM terms WHERE namespace_id = ? AND term = ?"
        entry_counts = {str(kind): TermHasher(namespace_id, kind).entry_count for kind in Kind}
        counts = {kind: (tx.row(total, namespace_id, term) or (0,))[0] for kind, term in entry_counts.items()}
        unjudged = "SELECT COUNT(*) FROM beliefs WHERE namespace_id = ? AND awaiting = 'judge'"
        ((pending,),) = tx.rows(unjudged, namespace_id)
        changes = read_head(tx, namespace_id).seq
        index = database.vector_index if has_vector_index(tx, database) else None
        plan = ""
        if index and (space is None or space.in_database):
            plan = index.explain(tx, namespace_id, Kind.BELIEF, b"\1", CANDIDATES)
        used = bool(index and index.plan_mark in plan)
        embedder, index_name = space.embedder if space else None, index.name if index else None
        return Health(database.product, database.location, changes, counts, pending, embedder, index_name, used, plan)

    return engine.read(read)
