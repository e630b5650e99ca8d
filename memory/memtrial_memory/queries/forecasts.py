"""What a change to a belief would do besides the obvious, and afterwards, what it did."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import Literal

from memtrial_memory.beliefs.cascade import Downstream, downstream
from memtrial_memory.beliefs.lifecycle import is_multi_valued, winner_throughout
from memtrial_memory.beliefs.past import spans_as_of
from memtrial_memory.beliefs.reading import Reader
from memtrial_memory.beliefs.spans import Rivalry, Span, answering, spans_by_id, spans_reaching
from memtrial_memory.clock import FOREVER, to_micros
from memtrial_memory.hashing import content_hash
from memtrial_memory.log.changes import Change
from memtrial_memory.records import WITHDRAWN, Belief, BeliefStatus, Impact

Effect = Literal["adds", "adds_another", "reinforces", "replaces", "joins", "schedules", "backdates", "withdraws"]


@dataclass(frozen=True)
class Forecast:
    effect: Effect
    others: Sequence[Belief] = ()
    """The beliefs of the same key that it would reinforce, replace or join, or leave as sides of a dispute."""
    impact: Impact = field(default_factory=Impact)
    """What would fall."""
    spares_repeats: bool = True
    """Whether a new value with the text of one of `others` would merely reinforce it. Not if that one runs out."""

    @property
    def facts(self) -> list[object]:
        """All that a person is shown of it. The chat's replies come too often to count as news."""
        impact = self.impact
        records = (self.others, impact.beliefs, impact.decisions, impact.actions, impact.started)
        return [self.effect, self.spares_repeats, *(sorted(each.id for each in of_kind) for of_kind in records)]


@dataclass(frozen=True)
class Outcome:
    belief: Belief
    is_new: bool
    """Whether the change made this generation."""
    ended: Sequence[Belief]
    """The other beliefs that it superseded or revised."""
    settled: Sequence[Belief]
    """The last side of a dispute, which is active again."""
    fallen: Impact


def digest(forecasts: Iterable[Forecast], *beliefs: Belief) -> str:
    """It differs if a page that shows these would now say something else."""
    return content_hash([each.facts for each in forecasts], [(each.id, each.status) for each in beliefs])


def of_support(reader: Reader, belief: Belief) -> Forecast:
    """As `lifecycle.support` would go."""
    if belief.status not in WITHDRAWN:
        return Forecast("reinforces")
    (old,), now = spans_by_id(reader.tx, reader.namespace_id, [belief.id]), reader.now()
    is_about_now = old.valid_from <= now < old.valid_to
    start = now if is_about_now else old.valid_from
    slot = old.text_id if is_multi_valued(reader, old.key_text_id, old.user_text_id) else ""
    spans = _rivals(reader, old.rivalry._replace(slot=slot), min(start, now))
    alike = {span.id for span in spans if (span.text_id, span.metadata_text_id) == (old.text_id, old.metadata_text_id)}
    if repeated := winner_throughout(spans, alike, start, old.valid_to):
        return Forecast("reinforces", reader.beliefs_by_id([repeated.id]))
    if not is_about_now:
        return Forecast("schedules" if start > now else "backdates")
    return _taking_over(reader, answering(spans, now))


def of_new_value(reader: Reader, key: str) -> Forecast:
    """As `Memory.believe` would go with another text. It raises if several users hold the key."""
    if not (key_id := reader.key_id(key)):
        return Forecast("adds")
    owner, now = reader.owner_of(key), reader.now()
    if is_multi_valued(reader, key_id, owner):
        return Forecast("adds_another")
    spans = _rivals(reader, Rivalry(key_id, owner, ""), now)
    holders = answering(spans, now)
    alike = ({span.id for span in spans if span.text_id == holder.text_id} for holder in holders)
    spares_repeats = all(winner_throughout(spans, ids, now, FOREVER) for ids in alike)
    return replace(_taking_over(reader, holders), spares_repeats=spares_repeats)


def of_withdrawal(reader: Reader, belief: Belief) -> Forecast:
    """Of contradicting or retracting it."""
    others = [side for side in sides_of(reader, belief) if side.id != belief.id]
    return Forecast("withdraws", others, _falling_with(reader, [belief.id]))


def of_losing(reader: Reader, sides: Sequence[Belief]) -> list[Forecast]:
    """For each side of a dispute, if another is kept."""
    return [Forecast("withdraws", (), _falling_with(reader, [side.id])) for side in sides]


def sides_of(reader: Reader, belief: Belief) -> list[Belief]:
    """Every side of its dispute, oldest first. None if it is not disputed."""
    if belief.status != BeliefStatus.DISPUTED:
        return []
    (span,) = spans_by_id(reader.tx, reader.namespace_id, [belief.id])
    sides = [each for each in _rivals(reader, span.rivalry, reader.now()) if each.status == BeliefStatus.DISPUTED]
    return reader.beliefs_by_id([side.id for side in sorted(sides, key=lambda side: side.generation)])


def outcome_of(change: Change, work: Callable[[], str]) -> Outcome:
    """Do the work, which returns a belief's id, and read from the change's own events what came of it."""
    reader, earlier = Reader.of(change), change.event_count  # those are the clock's
    id = work()
    beliefs, decisions, actions = (
        change.touched(table, "status", since=earlier) for table in ("beliefs", "decisions", "actions")
    )
    # A superseded belief is marked so again when its period is cut short.
    spans = spans_by_id(change.tx, change.namespace_id, [each for each in beliefs if each != id])
    superseded = [span for span in spans if span.status == BeliefStatus.SUPERSEDED]
    again = {span.id for span in spans_as_of(reader, superseded, change.seq - 1) if span.status == "superseded"}
    belief, *others = reader.beliefs_by_id([id, *(span.id for span in spans if span.id not in again)])

    def having(*statuses: BeliefStatus) -> list[Belief]:
        return [other for other in others if other.status in statuses]

    edges = [(action.decision_id, action.id) for action in reader.actions_by_id(actions)]
    fallen = Downstream([each.id for each in having(BeliefStatus.INVALID)], decisions, actions, [], edges)
    return Outcome(
        belief,
        is_new=to_micros(belief.recorded_at) == change.now and id in beliefs,
        ended=having(BeliefStatus.SUPERSEDED, BeliefStatus.REVISED),
        settled=having(BeliefStatus.ACTIVE),
        fallen=fallen.impact(reader),
    )


def _rivals(reader: Reader, rivalry: Rivalry, since: int) -> list[Span]:
    return [reader.overdue.applied(span) for span in spans_reaching(reader.tx, rivalry, since)]


def _taking_over(reader: Reader, holders: Sequence[Span]) -> Forecast:
    ids = [holder.id for holder in holders]
    if len(ids) == 1:
        return Forecast("replaces", reader.beliefs_by_id(ids), _falling_with(reader, ids))
    return Forecast("joins" if ids else "adds", reader.beliefs_by_id(ids))


def _falling_with(reader: Reader, ids: Sequence[str]) -> Impact:
    return downstream(reader.tx, ids, reader.overdue).impact(reader)
