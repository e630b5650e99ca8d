"""The engine's front door. Each method is one transaction, and the packages beside this file do the work."""

import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from copy import copy
from datetime import datetime, timedelta
from functools import partial
from pathlib import Path
from typing import Self, TypeVarTuple

from memtrial_memory.audit import transfer
from memtrial_memory.audit.erase import Erasure, delete_namespace, erase
from memtrial_memory.audit.erase_targets import EraseRequest
from memtrial_memory.audit.repair_clock import ClockRepair, repair_clock
from memtrial_memory.audit.user_export import users_records
from memtrial_memory.audit.verify import Verification, verify
from memtrial_memory.beliefs import decisions, lifecycle, past
from memtrial_memory.beliefs.cascade import blast_radius
from memtrial_memory.beliefs.claims import (
    DEFAULT_CONFIDENCE,
    LONGEST_KEY,
    Cited,
    Claim,
    EvidenceInput,
    check_key,
    cited_ids,
    metadata_json,
    served_entries,
)
from memtrial_memory.beliefs.episodes import CONSOLIDATION, add_unkeyed, complete_task
from memtrial_memory.beliefs.reading import Reader
from memtrial_memory.db import open_database
from memtrial_memory.embedders import Embedder
from memtrial_memory.engine import Engine, FindEmbedder
from memtrial_memory.entries import Version
from memtrial_memory.errors import InputError
from memtrial_memory.learning import jobs
from memtrial_memory.learning.judge import Judge
from memtrial_memory.learning.observe import Observation
from memtrial_memory.log.changes import Change
from memtrial_memory.log.namespace import Namespace
from memtrial_memory.log.texts import checked
from memtrial_memory.log.users import as_users, assign_users, user_of
from memtrial_memory.queries import explain, listing
from memtrial_memory.queries.graph import Graph, graph
from memtrial_memory.queries.health import Health, health
from memtrial_memory.recall.language import checked_language
from memtrial_memory.recall.retention import RecallCounter
from memtrial_memory.recall.scopes import refuse_misspelt, unknown_names
from memtrial_memory.recall.search import check_count
from memtrial_memory.records import Action, Belief, Decision, Dispute, Evidence, Hits, Impact, Kind
from memtrial_memory.releases import release
from memtrial_memory.releases.recall import VersionRecall
from memtrial_memory.releases.snapshot import store_snapshot
from memtrial_memory.versions import LIVE, Versions

Args = TypeVarTuple("Args")

_MIGRATION_STEPS = {15: assign_users}


class Memory:
    """An agent's memory, kept in one namespace of a database. Make one with `Memory.open`. Threads can share it.

    Wherever an id is asked for, its first six or more characters will do.
    """

    def __init__(self, engine: Engine, judge: Judge | None = None) -> None:
        self.judge = judge
        self._attach(engine)

    def _attach(self, engine: Engine) -> None:
        self.engine = engine
        self.namespace = engine.namespace
        self._versions = Versions(self.namespace)
        self._recall_counter = RecallCounter(self.namespace)
        self._version_recall = VersionRecall(self.namespace)

    @property
    def versions(self) -> Versions:
        """The stored versions, and the refs that point at them."""
        self.engine.require_unscoped("A version")
        return self._versions

    @classmethod
    def open(
        cls,
        url: str | os.PathLike[str],
        *,
        namespace: str = "default",
        embedder: Embedder | str | None = None,
        judge: Judge | None = None,
        actor: str | None = None,
        find_embedder: FindEmbedder | None = None,
        create: bool = True,
        read_only: bool = False,
        timeout: float | None = None,
        language: str | None = None,
    ) -> Self:
        """Open a memory at a path or a sqlite://, postgresql:// or cockroachdb:// URL, making or upgrading its tables.

        Without an `embedder`, a namespace keeps the one that it has, and a new one gets "hashed". `find_embedder`
        turns an embedder's name into one. `actor` is who the log names for each change.

        With `create=False`, the store and the namespace must exist. With `read_only` they must too, and the database
        itself refuses every write.

        A call that has waited `timeout` seconds for the database raises StoreError. The default is MEMTRIAL_DB_TIMEOUT,
        or else 60.

        A `language`, such as "english", has recall match stems, skip stop words and read the turns around a turn. The
        namespace keeps it, until it is opened with another or with "none".
        """
        language = language and checked_language(language)
        database = open_database(url, read_only, create, timeout, _MIGRATION_STEPS)
        try:
            engine = Engine(Namespace.open(database, namespace, create), embedder, find_embedder, actor)
            if language:
                engine.set_language(language)
            return cls(engine, judge)
        except BaseException:
            database.close()
            raise

    def scoped(self, *, user_id: str) -> Self:
        """Return this memory confined to one user's records. It is cheap to make, and needs no closing.

        Recall also returns shared entries, which the view cannot change. Another user's id is unknown to it.
        """
        user = checked(user_id, "user_id", longest=LONGEST_KEY).strip()
        as_users({"user_id": user}, self.engine.user or user)
        self.engine.require_upgraded("a user's view")
        view = copy(self)
        view.engine = self.engine.scoped(user)
        return view

    def close(self) -> None:
        """Save the pending counts of recalls, and close the connections to the database."""
        self._recall_counter.flush()
        if not self.engine.user:
            self.namespace.database.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    # Beliefs

    def believe(
        self,
        key: str,
        text: str,
        *,
        evidence: str = "",
        source: str = "",
        confidence: float = DEFAULT_CONFIDENCE,
        valid_from: datetime | None = None,
        valid_to: datetime | None = None,
        metadata: Mapping[str, str] | None = None,
        because: Iterable[Cited] = (),
    ) -> Belief:
        """Store a text as the belief for a key.

        A repeat reinforces the belief, and a new text supersedes it. It is invalidated with any belief in `because`.
        """
        claim, grounds = Claim(key, text, confidence, valid_from, valid_to, metadata), EvidenceInput(evidence, source)
        return self._revise("believe", lifecycle.believe, claim, grounds, cited_ids(because), learning=[text])

    def believe_all(self, claims: Iterable[Claim], *, evidence: str = "", source: str = "") -> list[Belief]:
        """Store many claims as beliefs, in order and in one transaction."""
        wanted, grounds = list(claims), EvidenceInput(evidence, source)

        def work(change: Change) -> list[Belief]:
            return Reader.of(change).beliefs_by_id(lifecycle.believe_all(change, wanted, grounds))

        return self.engine.change("believe", work, learning=[claim.text for claim in wanted])

    def declare_multi_valued(self, key: str) -> None:
        """Let a key hold several values at once, from now on."""
        check_key(key)
        self.engine.change("declare", lambda c: lifecycle.declare_multi_valued(c, Reader.of(c).stored_key(key)))

    def support(self, id: str, *, evidence: str = "", source: str = "") -> Belief:
        """Raise a belief's confidence. One that was withdrawn returns as a new generation, without its dependents."""
        return self._revise("support", lifecycle.support, id, EvidenceInput(evidence, source))

    def contradict(self, id: str, *, evidence: str = "", source: str = "") -> Belief:
        """Record that a belief is wrong: mark it revised, and invalidate what rests on it."""
        return self._revise("contradict", lifecycle.contradict, id, EvidenceInput(evidence, source))

    def retract(self, id: str, *, evidence: str = "", source: str = "") -> Belief:
        """Withdraw a belief, episode or task, and invalidate what rests on it."""
        return self._revise("retract", lifecycle.retract, id, EvidenceInput(evidence, source))

    def dispute(
        self, key: str, text: str, *, evidence: str = "", source: str = "", confidence: float = DEFAULT_CONFIDENCE
    ) -> Belief:
        """Store a rival text for a key. Both beliefs are marked disputed until someone calls `resolve`."""
        claim, grounds = Claim(key, text, confidence), EvidenceInput(evidence, source)
        return self._revise("dispute", partial(lifecycle.believe, dispute=True), claim, grounds, learning=[text])

    def resolve(self, winner: str, *, reason: str) -> Belief:
        """End a dispute in favour of one belief. The other sides are revised."""
        return self._revise("resolve", lifecycle.resolve, winner, EvidenceInput(checked(reason, "reason")))

    def quarantine(self, id: str, *, reason: str = "") -> Belief:
        """Hide a belief, episode or task from recall, snapshots and new decisions. Nothing is invalidated."""
        return self._revise("quarantine", lifecycle.set_quarantine, id, EvidenceInput(reason), True)

    def unquarantine(self, id: str, *, reason: str = "") -> Belief:
        """Undo `quarantine`, so that the belief, episode or task can be recalled again."""
        return self._revise("unquarantine", lifecycle.set_quarantine, id, EvidenceInput(reason), False)

    # Episodes and tasks

    def add_episode(
        self, text: str, *, source: str = "", metadata: Mapping[str, str] | None = None, at: datetime | None = None
    ) -> Belief:
        """Record something that happened, at `at` or now."""
        checked(text, "episode")
        return self._revise(
            "episode", add_unkeyed, Kind.EPISODE, text, source, metadata, at, CONSOLIDATION, learning=[text]
        )

    def add_task(self, text: str, *, source: str = "", metadata: Mapping[str, str] | None = None) -> Belief:
        """Record something that is still to be done."""
        checked(text, "task")
        return self._revise("task", add_unkeyed, Kind.TASK, text, source, metadata, learning=[text])

    def complete_task(self, id: str, *, outcome: str = "") -> Belief:
        """Mark a task as done, with an optional note of its `outcome`."""
        return self._revise("complete", complete_task, id, EvidenceInput(outcome))

    # Learning from text

    def observe(
        self, text: str, *, source: str = "", scope: Mapping[str, str] | None = None, at: datetime | None = None
    ) -> Observation:
        """Learn from a message or a document: store it as an episode, and have the judge update the beliefs.

        With no judge, or a failing one, it is kept for `judge_pending`, and the result's `.pending` says why.
        """
        return jobs.observe(self.engine, self.judge, text, source, scope, at)

    def judge_pending(self, limit: int | None = None) -> list[Observation]:
        """Have the judge read the texts that `observe` stored but could not judge, oldest first."""
        return jobs.judge_pending(self.engine, self.judge, listing.checked_limit(limit))

    def consolidate(self, older_than: timedelta = timedelta(days=1), limit: int | None = None) -> list[Observation]:
        """Have the judge turn old episodes into beliefs that cite them. Each episode is read once, and is kept."""
        return jobs.consolidate(self.engine, self.judge, older_than, listing.checked_limit(limit))

    # Decisions and actions

    def decide(
        self,
        text: str,
        *,
        because: Iterable[Cited] = (),
        recalled: Iterable[Cited] = (),
        agent: str = "",
        inputs: object = None,
        output: object = None,
    ) -> Decision:
        """Record a decision or a reply. It is invalidated with any belief in `because`, which must all be active,
        or be hits from the version that a ref such as `live` points at.

        `recalled` is whatever else the agent was shown. `inputs` and `output` are any JSON data.
        """
        cited = [because] if isinstance(because, Cited) else list(because)
        parents, versions = cited_ids(cited), served_entries(cited)
        shown = cited_ids(recalled, as_entries=True)

        def work(change: Change) -> Decision:
            in_use = self._versions.refs_in(change.tx).values() if versions else ()
            served = [id for id, version in versions.items() if version in in_use]
            id = decisions.decide(change, text, parents, shown, agent, inputs, output, served)
            return Reader.of(change).decisions_by_id([id])[0]

        return self.engine.change("decide", work)

    def plan(self, decision_id: str, name: str, arguments: object = None) -> Action:
        """Record an action that a valid decision calls for. It is pending until it is carried out or blocked."""

        def work(change: Change) -> Action:
            return Reader.of(change).actions_by_id([decisions.plan(change, decision_id, name, arguments)])[0]

        return self.engine.change("plan", work)

    def blast_radius(self, *ids: str) -> Impact:
        """Show what would be invalidated or blocked if these beliefs were withdrawn. Nothing is changed."""
        return self.engine.read(lambda reader: blast_radius(reader, ids))

    # Reading

    def recall(
        self,
        query: str,
        k: int = 5,
        *,
        kind: str | Iterable[str] = Kind.BELIEF,
        where: Mapping[str, str] | None = None,
        scope: Mapping[str, str] | None = None,
        strengthen: bool = True,
        at: str | None = None,
        always: Sequence[str] = (),
        embedder: Embedder | str | None = None,
    ) -> Hits:
        """Find the `k` current entries that best match a query, best first. `.block` renders them for a prompt.

        An entry must have all of `where` in its metadata, and no other value for a name in `scope`.

        With `at`, a ref or a version, it gives what a trial's agent gets, in the version's order: `k`, `scope`,
        `always` and `embedder` then mean what they do under [memory] in a suite.
        """
        check_count(k)
        if at is None:
            if always or embedder:
                raise InputError("`always` and `embedder` are for recall over a version. Give `at` too.")
            embedded = self.engine.query(query)

            def search(reader: Reader) -> Hits:
                found = self.engine.search.run(reader, embedded, k, kind, where, scope)
                refuse_misspelt([] if reader.user or user_of(where) else unknown_names(reader, scope), found)
                return found

            hits = self.engine.read(search)
            if strengthen and not self.namespace.database.read_only:
                # One user's habits must not reorder the shared entries for another.
                self._recall_counter.add(hit.id for hit in hits if not self.engine.user or user_of(hit.metadata))
            return hits
        if where or kind != Kind.BELIEF:
            raise InputError("A version has no kinds, and is narrowed by `scope`, not `where`.")
        patterns = [always] if isinstance(always, str) else always
        blend = self.engine.resolve(embedder) if embedder else None
        metadata_json(scope, "scope")
        scope = as_users(scope, self.engine.user) if self.engine.user else scope
        return self._version_recall.run(at, query, k, scope or {}, patterns, blend)

    def get(self, id: str) -> Belief | Decision | Action:
        """Return the belief, episode, task, decision or action that has this id."""
        return self.engine.read(lambda reader: reader.get(id))

    def beliefs(
        self,
        *,
        known_at: datetime | None = None,
        valid_at: datetime | None = None,
        key: str | None = None,
        containing: str = "",
        limit: int | None = None,
        offset: int = 0,
        system_time: bool = False,
    ) -> past.Beliefs:
        """List the beliefs: those true at `valid_at`, as the memory knew them at `known_at`. Both default to now.

        A belief's key or text must hold each word of `containing`. `.total` counts them all, whatever the `limit`.
        `system_time` asks CockroachDB for AS OF SYSTEM TIME. `.served_by` says whether it or the rows answered.
        """
        words = checked(containing, "search", required=False)
        wanted = past.BeliefFilter(key, words, listing.checked_limit(limit), listing.checked_limit(offset or 0))
        return listing.beliefs(self.engine, known_at, valid_at, wanted, system_time)

    def history(self, key: str) -> list[Belief]:
        """List every belief that a key has held, oldest first. It raises if several users hold the key."""
        return self.engine.read(lambda reader: reader.history(key))

    def evidence(self, id: str) -> list[Evidence]:
        """List the evidence that taught, supported or contradicted a belief, oldest first."""
        return self.engine.read(lambda reader: reader.evidence(reader.find(id, "beliefs")[1]))

    def diff(self, start: datetime, end: datetime | None = None) -> past.Diff:
        """Show how the beliefs changed between `start` and `end`, which defaults to now."""
        return self.engine.read(lambda reader: listing.diff(reader, start, end))

    def moments(self) -> list[datetime]:
        """List the times at which any belief changed, oldest first."""
        return self.engine.read(listing.moments)

    def disputes(self) -> list[Dispute]:
        """List the keys that hold rival beliefs, with the beliefs on each side."""
        return self.engine.read(listing.disputes)

    def episodes(self, limit: int = 50, *, pending: bool = False) -> list[Belief]:
        """List the latest episodes, newest first. With `pending`, only those that wait for the judge."""
        return self.engine.read(lambda reader: listing.episodes(reader, limit, pending))

    def tasks(self, *, done: bool = False) -> list[Belief]:
        """List the open tasks, oldest first. With `done`, list the finished ones instead."""
        return self.engine.read(lambda reader: listing.tasks(reader, done))

    def decisions(
        self,
        *,
        agent: str | None = None,
        status: str | None = None,
        since: datetime | None = None,
        limit: int | None = None,
    ) -> list[Decision]:
        """List the recorded decisions, newest first."""
        return self.engine.read(lambda reader: listing.decisions(reader, agent, status, since, limit))

    def actions(
        self, *, decision: str | None = None, status: str | None = None, limit: int | None = None
    ) -> list[Action]:
        """List the planned actions, newest first."""
        return self.engine.read(lambda reader: listing.actions(reader, decision, status, limit))

    # Audit

    def why(self, id: str) -> explain.Why:
        """Explain a decision, action or belief: the beliefs behind it as they were then, and the evidence for each."""
        return self.engine.read(lambda reader: explain.why(reader, id))

    def graph(self, id: str) -> Graph:
        """Return what is linked to a belief, decision or action, for drawing. A large graph is cut short."""
        return self.engine.read(lambda reader: graph(reader, id))

    def changes(self, limit: int = 50, *, before: int | None = None) -> list[explain.LoggedChange]:
        """List the latest changes in the log, newest first. With `before`, only those with a lower number."""
        self.engine.require_unscoped("The log")
        return self.engine.read(lambda r: explain.log(r, listing.checked_limit(limit), listing.checked_limit(before)))

    def verify(self, anchor: str | None = None) -> Verification:
        """Check that nobody has altered the stored data, and raise AlteredError if someone has.

        `anchor` is the `.head` of an earlier result. It must still be in the log's chain of hashes.
        """
        self.engine.require_unscoped("The log")
        return self.namespace.database.read(lambda tx: verify(tx, self.namespace, anchor))

    def erase(
        self,
        *ids: str,
        key: str | None = None,
        containing: str | None = None,
        where: Mapping[str, str] | None = None,
        dry_run: bool = False,
    ) -> Erasure:
        """Permanently remove the text of whatever matches any argument, and of all that was derived from it."""
        self._recall_counter.flush()
        return erase(self.engine, EraseRequest(ids, key, containing, where), dry_run)

    def erase_namespace(self) -> None:
        """Delete every row of this namespace, trials included. After that this object can only be closed."""
        self.engine.require_unscoped("Erasing the namespace")
        self.namespace.database.write(lambda tx: delete_namespace(tx, self.namespace))
        self.namespace.database.scrub()

    def export_to(self, path: str | os.PathLike[str]) -> int:
        """Write the whole namespace to a file, and return the number of rows. A view writes its user's records."""
        self._recall_counter.flush()
        if user := self.engine.user:
            return transfer.export(
                self.namespace, Path(path), lambda tx: users_records(Reader(tx, self.namespace.id, user=user))
            )
        return transfer.export(self.namespace, Path(path))

    def import_from(self, path: str | os.PathLike[str]) -> None:
        """Fill this namespace, which must be empty, from an export. It is verified before it is committed."""
        self.engine.require_unscoped("An import")
        self._attach(self.engine.for_namespace(transfer.import_into(self.namespace, Path(path))))

    # Versions

    def snapshot(self) -> Version:
        """Store the current beliefs as a version. Entries that are also in `live` keep their order and layout."""
        self.engine.require_unscoped("A version")
        return store_snapshot(self.engine)

    def impact(self, old: Version, new: Version) -> Impact:
        """Show what would be invalidated if version `new` replaced version `old`. Nothing is changed."""
        self.engine.require_unscoped("A version")
        return self.engine.read(lambda reader: release.preview(reader, old, new))

    def release(
        self,
        version: Version | str,
        *,
        expected: str | None = None,
        actor: str | None = None,
        reason: str = "",
        ref: str = LIVE,
    ) -> release.Release:
        """Put a version into use: point a ref at it and update the beliefs to match, in one transaction.

        Raises ConflictError, changing nothing, if the ref is set and is not at `expected`. A key that has come to
        hold a third value keeps it, and is listed in `.kept`. A version that lost a text ships without that entry.
        """
        self.engine.require_unscoped("A release")
        return release.release(self.engine, version, expected, actor, reason, ref)

    def reembed(self, embedder: Embedder | str) -> int:
        """Switch to another embedder and rebuild the search index. Returns how many texts were embedded."""
        self.engine.require_unscoped("The embedder")
        return self.engine.reembed(self.engine.resolve(embedder))

    def repair_clock(self, *, dry_run: bool = False) -> ClockRepair:
        """Return to this machine's time, after a clock that was ahead has dated changes in the future.

        Those changes count as made now. A belief that ended too soon holds again, but what fell with it stays fallen.
        """
        self.engine.require_unscoped("The clock")
        return repair_clock(self.engine, dry_run)

    def health(self) -> Health:
        """Report on the database, the embedder, and whether recall uses the database's vector index."""
        self.engine.require_unscoped("The store's health")
        return health(self.engine)

    def _revise(
        self, operation: str, work: Callable[[Change, *Args], str], *args: *Args, learning: Sequence[str] = ()
    ) -> Belief:
        def then_read(change: Change) -> Belief:
            return Reader.of(change).beliefs_by_id([work(change, *args)])[0]

        return self.engine.change(operation, then_read, learning=learning)
