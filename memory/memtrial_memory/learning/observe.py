"""From episodes to beliefs: ask the judge outside any transaction, then commit if what it saw still stands."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime
from functools import partial
from typing import get_args

from memtrial_memory.awaiting import await_if_needed
from memtrial_memory.beliefs import lifecycle
from memtrial_memory.beliefs.claims import Claim, EvidenceInput
from memtrial_memory.beliefs.episodes import came_through_view
from memtrial_memory.beliefs.reading import Reader
from memtrial_memory.engine import Engine
from memtrial_memory.errors import InputError, ModelError, excerpt
from memtrial_memory.learning.judge import Assessment, Finding, Judge
from memtrial_memory.log.changes import Change
from memtrial_memory.log.texts import find_text_id
from memtrial_memory.log.users import SHARED, user_of
from memtrial_memory.records import CURRENT, Belief, Stance

LONGEST_PASSAGE = 4000  # what a judge can read in one call
_BREAKS = ("\n#", "\n\n", "\n", ". ", "。", " ")
RELATED = 8
_ROUNDS = 4
_HELD = "AND status IN ('active', 'disputed')"


@dataclass(frozen=True)
class Observation:
    """What the memory learned from a text, or from a batch of episodes."""

    episodes: tuple[Belief, ...]
    pending: str = ""
    """Why the evidence has not been judged yet, or nothing if it has."""
    learned: list[Belief] = field(default_factory=list)
    supported: list[Belief] = field(default_factory=list)
    contradicted: list[Belief] = field(default_factory=list)
    """Revised, or superseded by one of `learned`."""
    disputed: list[Belief] = field(default_factory=list)


@dataclass(frozen=True)
class _Judgement:
    passage: str
    shown: Sequence[Belief]
    assessment: Assessment


class _StaleAssessmentError(Exception):
    """The judge must read these passages again, and be shown these beliefs too."""

    def __init__(self, missed: Mapping[str, Sequence[Belief]]) -> None:
        self.missed = missed


class Learner:
    """Learns from episodes that share their metadata, which limits what the judge sees and marks what is learned."""

    def __init__(self, engine: Engine, judge: Judge, episodes: Sequence[Belief], awaiting: str) -> None:
        # What one user says changes no shared belief, and nobody else's.
        user = user_of(episodes[0].metadata)
        self._sees_everyone = not engine.user
        self._engine = engine.scoped(user) if user and engine.is_upgraded else engine
        self._judge = judge
        self._episodes = tuple(episodes)
        self._awaiting = awaiting
        self._scope = episodes[0].metadata
        self._when: datetime = max(episode.valid_from for episode in episodes)
        sources = {episode.source for episode in episodes}
        self._source = sources.pop() if len(sources) == 1 else ""

    def learn(self, text: str, operation: str) -> Observation:
        readings: dict[str, _Judgement] = {}
        unread: Mapping[str, Sequence[Belief]] = dict.fromkeys(_passages(text), ())
        for _ in range(_ROUNDS):
            try:
                readings |= {passage: self._read(passage, missed) for passage, missed in unread.items()}
                claimed = [claim.text for reading in readings.values() for claim in reading.assessment.claims]
                return self._engine.change(
                    operation, partial(self._commit, readings=list(readings.values())), learning=claimed
                )
            except _StaleAssessmentError as stale:
                unread = stale.missed
            except ModelError as error:
                return Observation(self._episodes, str(error))
        return Observation(self._episodes, "The related beliefs kept changing while the judge read them.")

    def _read(self, passage: str, missed: Sequence[Belief]) -> _Judgement:
        query = self._engine.query(passage)
        hits = self._engine.read(lambda reader: self._engine.search.run(reader, query, RELATED, scope=self._scope))
        shown = list({belief.id: belief for belief in (*missed, *(hit.belief for hit in hits if hit.belief))}.values())
        try:
            assessment = await_if_needed(self._judge.assess(passage, shown))
            if unknown := set(assessment.findings.values()) - set(get_args(Finding)):
                raise ValueError(f"it found {sorted(map(str, unknown))}, which is not one of {get_args(Finding)}")
            claims = [replace(claim, valid_from=claim.valid_from or self._when) for claim in assessment.claims]
        except Exception as error:  # a judge is the caller's code, and its failure must not lose the evidence
            raise ModelError(f"The judge failed: {excerpt(str(error) or type(error).__name__, 400)}") from error
        return _Judgement(passage, shown, Assessment(assessment.findings, claims))

    def _commit(self, change: Change, readings: Sequence[_Judgement]) -> Observation:
        reader, ids = Reader.of(change), [episode.id for episode in self._episodes]
        waiting = "SELECT id FROM beliefs WHERE awaiting = ? AND quarantined = 0 AND namespace_id = ? AND id IN (...)"
        if len(list(change.tx.rows_in(waiting, self._awaiting, change.namespace_id, among=ids))) < len(ids):
            return Observation(self._episodes)  # another process judged it, or it was withdrawn
        sees_everyone = self._sees_everyone and not came_through_view(change.tx, ids)
        keyed = [
            [self._own_key(reader, claim, sees_everyone) for claim in reading.assessment.claims] for reading in readings
        ]
        stale = {
            reading.passage: missed
            for reading, claims in zip(readings, keyed, strict=True)
            if (missed := _missed(reader, reading, claims)) is not None
        }
        if stale:
            raise _StaleAssessmentError(stale)
        outcomes: dict[str, str] = {}
        for reading, claims in zip(readings, keyed, strict=True):
            try:
                self._apply(change, reading, claims, outcomes)
            except InputError as error:
                raise ModelError(f"The judge's answer cannot be used: {error}") from error
        change.update("beliefs", ids, {"awaiting": None}, "judged")
        observation = Observation(self._episodes)
        for belief in reader.beliefs_by_id(list(outcomes)):
            getattr(observation, outcomes[belief.id]).append(belief)
        return observation

    def _own_key(self, reader: Reader, claim: Claim, sees_everyone: bool) -> Claim:
        """A key that another scope holds, such as another user's "home.city", gets this scope's values added."""
        claim = replace(claim, key=reader.stored_key(claim.key))
        claim = replace(claim, metadata={**(claim.metadata or {}), **self._scope} or None)
        holders = _holders(reader, claim.key)
        if sees_everyone and reader.user and not holders:
            holders = _others(Reader(reader.tx, reader.namespace_id), claim.key)
        for holder in holders:
            if any(holder.metadata.get(name, value) != value for name, value in self._scope.items()):
                return replace(claim, key="@".join([claim.key, *(value for _, value in sorted(self._scope.items()))]))
        return claim

    def _apply(self, change: Change, reading: _Judgement, claims: Sequence[Claim], outcomes: dict[str, str]) -> None:
        reader, findings = Reader.of(change), reading.assessment.findings
        quoted = reading.passage if len(self._episodes) == 1 else ""
        grounds = EvidenceInput(quoted, self._source, self._episodes[-1].id)
        rivalled = {claim.key for claim in claims}
        for shown in reading.shown:
            belief, finding = reader.belief(shown.id), findings.get(shown.id)  # an earlier step may have felled it
            if belief.status not in CURRENT or (change.user and not user_of(belief.metadata)):
                continue
            if finding == "supported" and belief.id not in outcomes:
                outcomes[lifecycle.support(change, belief.id, grounds)] = "supported"
            elif finding == "contradicted" and belief.valid_from <= self._when:  # old evidence unseats nothing newer
                if belief.status == "disputed" or (belief.key in rivalled and not belief.multi_valued):
                    grounds.record(change, belief.id, Stance.CONTRADICTED)  # a person, or the new value, settles it
                else:
                    lifecycle.contradict(change, belief.id, grounds)
                outcomes[belief.id] = "contradicted"
        for claim in claims:
            rivals = [holder for holder in _holders(reader, claim.key) if not holder.multi_valued]
            if any(findings.get(rival.id) == "supported" for rival in rivals):
                continue  # the same thing in other words
            dispute = any(self._conflicts(rival, claim, findings.get(rival.id)) for rival in rivals)
            because, exact = [episode.id for episode in self._episodes], not _owner(reader, claim.key)
            id = lifecycle.believe(change, claim, grounds, because, dispute=dispute, exact=exact)
            belief = reader.belief(id)
            if belief.status == "disputed":
                outcomes |= dict.fromkeys([*(rival.id for rival in rivals), id], "disputed")
            else:
                outcomes.setdefault(id, "supported" if id in {rival.id for rival in rivals} else "learned")

    def _conflicts(self, rival: Belief, claim: Claim, finding: str | None) -> bool:
        """A source may correct itself. Two sources that differ, or a judge at odds with itself, need a person."""
        other_source = bool(rival.source and self._source and rival.source != self._source)
        same_period = rival.valid_from <= (claim.valid_from or self._when)
        return rival.text != claim.text and same_period and (other_source or finding == "untouched")


def _passages(text: str) -> Iterator[str]:
    """Each cut is at the strongest break in the second half of a passage: a heading, a paragraph, a sentence."""
    start = 0
    while start < len(text):
        stop = start + LONGEST_PASSAGE
        if stop < len(text):
            found = (text.rfind(mark, start + LONGEST_PASSAGE // 2, stop) for mark in _BREAKS)
            stop = next((place + 1 for place in found if place >= 0), stop)
        if passage := text[start:stop].strip():
            yield passage
        start = stop


def _holders(reader: Reader, key: str) -> list[Belief]:
    """Where several users hold the key, a text that is nobody's speaks of the shared belief."""
    return reader.of_key(key, _HELD, _owner(reader, key))


def _others(everyone: Reader, key: str) -> list[Belief]:
    """The key's shared beliefs, and one user's. Every user may hold it."""
    sql = f"SELECT id FROM beliefs WHERE key_text_id = ? AND user_text_id > '' {_HELD} LIMIT 1"
    one = everyone.tx.rows(sql, find_text_id(everyone.tx, everyone.namespace_id, key) or "")
    return [*everyone.of_key(key, _HELD, SHARED), *everyone.beliefs_by_id([id for (id,) in one])]


def _owner(reader: Reader, key: str) -> str:
    try:
        return reader.owner_of(key)
    except InputError:
        return SHARED


def _missed(reader: Reader, reading: _Judgement, claims: Sequence[Claim]) -> list[Belief] | None:
    """None if the reading stands. Else the beliefs that its claims would replace, which the judge must be shown."""
    now = reader.beliefs_by_id([belief.id for belief in reading.shown])
    changed = any(
        (a.status, a.quarantined) != (b.status, b.quarantined) for a, b in zip(reading.shown, now, strict=True)
    )
    rivals = [
        holder
        for claim in claims
        for holder in _holders(reader, claim.key)
        if not (holder.multi_valued or holder.quarantined or holder.text == claim.text)
    ]
    unseen = {rival.id for rival in rivals} - {belief.id for belief in reading.shown}
    return rivals if changed or unseen else None
