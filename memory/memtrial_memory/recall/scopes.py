"""Which entries a scope admits, and the check that a misspelt one does not admit everyone's."""

from collections.abc import Iterable, Mapping, Sequence

from memtrial_memory.beliefs.claims import metadata_json
from memtrial_memory.beliefs.reading import Reader
from memtrial_memory.errors import InputError, did_you_mean, excerpt
from memtrial_memory.log.users import USER_ID, user_of
from memtrial_memory.recall.keywords import TermHasher, term_totals
from memtrial_memory.records import Hit, Kind


def admits(metadata: Mapping[str, str], where: Mapping[str, str], scope: Mapping[str, str]) -> bool:
    """Space around a value does not count, here as in a version and in erasure."""
    return all(name in metadata and metadata[name].strip() == value.strip() for name, value in where.items()) and all(
        metadata.get(name, "").strip() in ("", value.strip()) for name, value in scope.items()
    )


def unknown_names(reader: Reader, scope: Mapping[str, str] | None) -> list[str]:
    """Those that no entry has. With a user among them, none can widen the search beyond that user."""
    if not metadata_json(scope, "scope") or not scope or USER_ID in scope:
        return []
    terms = {TermHasher(reader.namespace_id, kind).named(name): name for kind in Kind for name in scope}
    known = {terms[term] for term in term_totals(reader.tx, reader.namespace_id, list(terms))}
    return [name for name in scope if name not in known]


def refuse_misspelt(unknown: Sequence[str], hits: Iterable[Hit]) -> None:
    if unknown and any(user_of(hit.metadata) for hit in hits):
        raise InputError(
            f'No entry has "{excerpt(unknown[0])}" in its metadata, so this scope would not keep users apart.'
            f"{did_you_mean(unknown[0], [USER_ID]) or f' Add {USER_ID} to it, or leave it out.'}"
        )
