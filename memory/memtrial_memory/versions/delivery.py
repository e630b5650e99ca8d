"""Which entries of a version reach an agent. Trials and production share this one pure function."""

from collections.abc import Mapping, Sequence
from fnmatch import fnmatchcase
from functools import cached_property, reduce
from itertools import product
from operator import or_
from typing import TYPE_CHECKING

from memtrial_memory.embedders import Embedder
from memtrial_memory.entries import Version
from memtrial_memory.versions.spans import Spans

if TYPE_CHECKING:
    from memtrial_memory.versions.index import VersionIndex


class Selector:
    """Picks entries from one version. `always` are patterns of sources that are delivered whole.

    With an `embedder`, cosine is blended in. The entries are embedded at the first recall, and each query at its own.
    """

    def __init__(self, version: Version, always: Sequence[str] = (), embedder: Embedder | None = None) -> None:
        self._embedder = embedder
        self.version = version
        sources = {entry.source for entry in version.entries}
        whole = {source for source in sources if any(source_matches(source, pattern) for pattern in always)}
        self._always = [ordinal for ordinal, entry in enumerate(version.entries) if entry.source in whole]
        self._owners: dict[tuple[str, ...], dict[tuple[str | None, ...], Spans]] = {}

    def visible(self, scope: Mapping[str, str]) -> Sequence[int]:
        """Ordinals of the entries whose metadata, for each name in `scope`, is absent or has that value."""
        if not scope:
            return range(len(self.version.entries))
        names = tuple(scope)
        if names not in self._owners:
            self._owners[names] = self._group_by(names)
        allowed = product(*((None, value.strip()) for value in scope.values()))
        groups = self._owners[names]
        return reduce(or_, (groups[owner] for owner in allowed if owner in groups), Spans(()))

    def recall(self, query: str, k: int, scope: Mapping[str, str] | None = None) -> dict[int, float]:
        """Scores by ordinal, in the version's order: the best `k` visible entries, and the `always` ones at 0."""
        visible = self.visible(scope) if scope else None
        always = self._always if visible is None else [ordinal for ordinal in self._always if ordinal in visible]
        chosen = dict.fromkeys(always, 0.0) | self._index.top(query, k, visible)
        return dict(sorted(chosen.items()))

    @cached_property
    def names(self) -> set[str]:
        """Those in any entry's metadata."""
        return {name for entry in self.version.entries for name in entry.metadata}

    @cached_property
    def _index(self) -> "VersionIndex":
        from memtrial_memory.versions.index import VersionIndex

        return VersionIndex(self.version.entries, self._always, self._embedder)

    def _group_by(self, names: tuple[str, ...]) -> dict[tuple[str | None, ...], Spans]:
        groups: dict[tuple[str | None, ...], list[int]] = {}
        for ordinal, entry in enumerate(self.version.entries):
            owner = tuple(entry.metadata.get(name, "").strip() or None for name in names)
            groups.setdefault(owner, []).append(ordinal)
        return {owner: Spans.of(ordinals) for owner, ordinals in groups.items()}


def source_matches(source: str, pattern: str) -> bool:
    """A pattern names a path, a folder or a glob within the memory."""
    pattern = pattern.removeprefix("./").rstrip("/")
    return source == pattern or fnmatchcase(source, pattern) or source.startswith(pattern + "/")
