"""What a case is given when its arm is a memory system: a search, of a memory that is yet to be built."""

import json
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cache, cached_property
from importlib import metadata
from pathlib import Path
from typing import NamedTuple, Protocol

from memtrial.arms.blocks import Block
from memtrial.files.text import Decoder
from memtrial.sources.system import System, system_of
from memtrial.suite import Suite
from memtrial.suite.agents import Agent
from memtrial.suite.case_histories import CaseHistories, scope_of
from memtrial.suite.cases import Case
from memtrial.suite.history import Scope
from memtrial_agents.callers.adapters.retrieval import SOURCES
from memtrial_agents.core.environment import referenced_variables, variables
from memtrial_agents.systems.base import SYSTEM_TYPES, Remembered
from memtrial_memory import Entry, InputError, Version
from memtrial_memory.internal import content_hash


class Search(NamedTuple):
    seen: int
    """How many of the user's conversations come before it."""
    query: str
    k: int

    def of(self, system: Version) -> "Search":
        return self._replace(k=system_of(system).top_k or self.k)

    @property
    def key(self) -> str:
        return content_hash(*self)[:16]


class BuildUsage(NamedTuple):
    """None is unknown. Its names are a stored format."""

    calls: int = 0
    seconds: float = 0
    input_tokens: int | None = None
    output_tokens: int | None = None
    cost: float | None = None


class Build(NamedTuple):
    """All that is kept of one user's memory, as one system built it once."""

    hits: Mapping[str, tuple[Sequence[Remembered], float]]
    """By a search's key, with the seconds that it took."""
    usage: BuildUsage


Stored = Mapping[int, Sequence[Remembered]]
"""A build's entries after so many conversations, where the system lists them."""


class BuildCache(Protocol):
    def get(self, key: str) -> Build | None: ...

    def put(self, key: str, system: Version, scope: Scope, build: Build, stored: Stored) -> None: ...


class Systems:
    """The suite's history, the searches that its cases make, and the builds that are already there."""

    def __init__(self, suite: Suite, builds: BuildCache, homes: Iterable[Path]) -> None:
        """`homes` are the folders in which the systems' files may be."""
        for name, agent in suite.agents.items():
            if agent.retrieves or agent.delivery.as_files:
                raise InputError(
                    f'agents.{name}: a system gives its hits as a block, and not by "{agent.delivery.delivery}".'
                )
        self.cache, self.folder = builds, suite.path.parent
        self.salt = ""
        """Set so that no build of another trial is reused."""
        self.is_incomplete: Callable[[Version], bool] = lambda version: False
        """Whether a version that blame made lacks an option that its code may need."""
        self._searches: dict[Scope, set[Search]] = {}
        self._in_order: dict[Scope, dict[int | None, list[Search]]] = {}
        self._homes, self._cases, self._histories = list(homes), suite.cases, CaseHistories(suite)
        self.history, self.warnings = self._histories.history, self._histories.warnings
        self.history_digest = cache(self.history.digest)

    def block(self, version: Version, agent: Agent, case: Case) -> "SystemBlock":
        delivery, scope = agent.delivery, scope_of(agent.delivery, case)
        hidden = (
            {self._cases.date_column, *delivery.scope.values()} if delivery.query == self._cases.columns[1:] else ()
        )
        turns = "\n".join(agent.turns(case))
        texts = (
            turns if name in agent.settings.turns_column else case.columns[name]
            for name in delivery.query
            if name not in hidden
        )
        query = "\n".join(dict.fromkeys(filter(None, texts)))
        search = Search(self._histories.seen(scope, case), query, delivery.top_k)
        if search not in (searches := self._searches.setdefault(scope, set())):
            searches.add(search)
            self._in_order[scope] = {}
        search = search.of(version)
        identity = content_hash(system_identity(version), self.history_digest(scope, search.seen), search)
        everything = range(len(version.entries))
        return SystemBlock(identity, version, everything, False, systems=self, scope=scope, search=search)

    def searches(self, scope: Scope, version: Version) -> list[Search]:
        """The earliest first. One build answers all of a user's, since it cannot be opened again."""
        in_order, top_k = self._in_order[scope], system_of(version).top_k
        if top_k not in in_order:
            in_order[top_k] = sorted({search.of(version) for search in self._searches[scope]})
        return in_order[top_k]

    def home_of(self, system: System) -> str:
        """A folder that holds exactly its code, so that the code finds the files beside it. Empty if there is none."""
        for home in self._homes:
            with suppress(InputError):
                if all(Decoder(warn=len).read_text(home / name) == text for name, text in system.code.files.items()):
                    return str(home.absolute())
        return ""


@dataclass(frozen=True, eq=False, kw_only=True)
class SystemBlock(Block):
    """Its version is the system's, all of which reaches the case. Each run gets its text from a build."""

    systems: Systems = field(repr=False)
    scope: Scope
    search: Search
    placebo: int = 0

    @cached_property
    def searches(self) -> list[Search]:
        """All that its build makes."""
        return self.systems.searches(self.scope, self.version)

    @property
    def owner(self) -> Scope:
        """A suite with no scope has one user at most, whom erasure must find all the same."""
        return self.scope or tuple(("user_id", user) for user in self.systems.history.users)

    def build_key(self, replicate: object) -> str:
        """Runs with the same `replicate` share a build."""
        own = None if system_of(self.version).deterministic else replicate
        seen = self.systems.history_digest(self.scope, self.searches[-1].seen)
        return content_hash(system_identity(self.version), seen, own, self.systems.salt)

    def __reduce__(self) -> tuple[object, ...]:
        """As it would be read from the store."""
        return Block, (self.id, self.version, self.ordinals, False)


class SystemView:
    def __init__(self, systems: Systems, agent: Agent, version: Version) -> None:
        self._systems, self._agent, self._version = systems, agent, version

    def view(self, case: Case) -> Block:
        return self._systems.block(self._version, self._agent, case)


def hits_block(hits: Sequence[Remembered], scope: Scope) -> Block:
    sourced = ({SOURCES: json.dumps(hit.sources)} if hit.sources else {} for hit in hits)
    version = Version.of(
        Entry("", hit.text, metadata=dict(scope) | own) for hit, own in zip(hits, sourced, strict=True)
    )
    return Block(version.id, version, range(len(hits)))


def system_identity(version: Version) -> str:
    """With what the version cannot hold: the installed packages, and the variables that its options name."""
    system = system_of(version)
    read = variables(*SYSTEM_TYPES[system.type].variables) if system.type in SYSTEM_TYPES else {}
    read |= referenced_variables(dict(system.options))
    return content_hash(
        version.id, _installed(system.type), list(map(_versions_of, system.code.libraries)), sorted(read.items())
    )


@cache
def _versions_of(module: str) -> list[str]:
    """Of the packages that provide it. Few have another name than it, and finding those reads every package."""
    with suppress(metadata.PackageNotFoundError):
        return [metadata.version(module)]
    return sorted(map(metadata.version, _packages_by_module().get(module, ())))


_packages_by_module = cache(metadata.packages_distributions)


@cache
def _installed(kind: str) -> list[str]:
    versions = [SYSTEM_TYPES.digest(kind)] if kind in SYSTEM_TYPES else []
    for package in SYSTEM_TYPES[kind].packages if kind in SYSTEM_TYPES else ():
        with suppress(metadata.PackageNotFoundError):
            versions.append(f"{package} {metadata.version(package)}")
    return versions
