"""The ways into learning: fresh evidence, evidence that was left pending, and old episodes."""

from collections.abc import Iterator, Mapping, Sequence
from datetime import datetime, timedelta

from memtrial_memory.beliefs.episodes import CONSOLIDATION, JUDGE, add_unkeyed
from memtrial_memory.beliefs.reading import Reader
from memtrial_memory.clock import FOREVER, NEVER, now_micros
from memtrial_memory.engine import Engine
from memtrial_memory.errors import InputError, ModelError
from memtrial_memory.learning.judge import Judge
from memtrial_memory.learning.observe import LONGEST_PASSAGE, RELATED, Learner, Observation
from memtrial_memory.log.changes import Change
from memtrial_memory.log.texts import checked
from memtrial_memory.recall.scopes import refuse_misspelt, unknown_names
from memtrial_memory.records import Belief, Kind

_NO_JUDGE = "No judge is configured."
_MOST_IN_BATCH = 20
_MOST_FAILURES = 3


def observe(
    engine: Engine, judge: Judge | None, text: str, source: str, scope: Mapping[str, str] | None, at: datetime | None
) -> Observation:
    def keep(change: Change) -> Belief:
        return Reader.of(change).belief(add_unkeyed(change, Kind.EPISODE, text, source, scope, at, JUDGE))

    checked(text, "evidence")
    if unknown := engine.read(lambda reader: unknown_names(reader, scope)) if scope and not engine.user else []:
        query = engine.query(text)
        refuse_misspelt(unknown, engine.read(lambda reader: engine.search.run(reader, query, RELATED, scope=scope)))
    episode = engine.change("observe", keep, learning=[text])
    if not judge:
        return Observation((episode,), _NO_JUDGE)
    return Learner(engine, judge, [episode], JUDGE).learn(text, "judge")


def judge_pending(engine: Engine, judge: Judge | None, limit: int) -> list[Observation]:
    batches = [[episode] for episode in _waiting(engine, JUDGE, FOREVER, limit)]
    return _learn_from(engine, judge, batches, JUDGE)


def consolidate(engine: Engine, judge: Judge | None, older_than: timedelta, limit: int) -> list[Observation]:
    if not isinstance(older_than, timedelta):
        raise InputError(f"older_than is a timedelta, such as timedelta(days=1), not {older_than!r}.")
    before = max(now_micros() - older_than // timedelta(microseconds=1), NEVER)
    return _learn_from(engine, judge, list(_batches(_waiting(engine, CONSOLIDATION, before, limit))), CONSOLIDATION)


def _waiting(engine: Engine, awaiting: str, before: int, limit: int) -> list[Belief]:
    clause = "AND awaiting = ? AND valid_from <= ? AND quarantined = 0 ORDER BY valid_from, seq LIMIT ?"
    return engine.read(lambda reader: reader.beliefs(clause, awaiting, before, limit))


def _batches(episodes: Sequence[Belief]) -> Iterator[list[Belief]]:
    """In time order, and never mixing two owners' episodes."""
    groups: dict[tuple[tuple[str, str], ...], list[Belief]] = {}
    for episode in episodes:
        owner = tuple(sorted(episode.metadata.items()))
        batch = groups.get(owner, [])
        if batch and (len(batch) == _MOST_IN_BATCH or len(_text([*batch, episode])) > LONGEST_PASSAGE):
            yield groups.pop(owner)
        groups.setdefault(owner, []).append(episode)
    yield from groups.values()


def _text(episodes: Sequence[Belief]) -> str:
    return "\n".join(f"[{episode.valid_from:%Y-%m-%d %H:%M}] {episode.text}" for episode in episodes)


def _learn_from(
    engine: Engine, judge: Judge | None, batches: Sequence[list[Belief]], awaiting: str
) -> list[Observation]:
    engine.namespace.database.require_writable()
    if judge is None:
        raise ModelError(f"{_NO_JUDGE} Pass judge= to Memory.open, or --model to the command. Nothing was lost.")
    observations: list[Observation] = []
    for batch in batches:
        text, operation = (batch[0].text, "judge") if awaiting == JUDGE else (_text(batch), "consolidate")
        observations.append(Learner(engine, judge, batch, awaiting).learn(text, operation))
        latest = observations[-_MOST_FAILURES:]
        if len(latest) == _MOST_FAILURES and all(observation.pending for observation in latest):
            break  # the judge is down, and the rest can wait
    return observations
