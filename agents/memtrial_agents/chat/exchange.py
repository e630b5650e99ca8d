"""One message's dealings with the memory, whether a model or the rules answer it."""

from collections.abc import Callable

from memtrial_agents.chat import turns
from memtrial_agents.chat.turns import CHAT, Grounding, Turn
from memtrial_memory import Belief, Claim, Judge, Kind, Memory, Observation, Stance
from memtrial_memory.internal import Change, EvidenceInput, Learner, Reader, decisions, episodes, lifecycle

_SPARE = 4  # recall asks for this many times too many episodes, since some will be left out


class Exchange:
    """It stores the message. Each later change cites that message, and is noted in `grounding`."""

    def __init__(self, memory: Memory, conversation: str, text: str, *, for_judge: bool) -> None:
        self.memory = memory
        self.grounding = Grounding()
        self._conversation = conversation
        awaiting = episodes.JUDGE if for_judge else None

        def keep(change: Change) -> Belief:
            return Reader.of(change).belief(episodes.add_unkeyed(change, Kind.EPISODE, text, CHAT, awaiting=awaiting))

        self.message = memory.engine.change("episode", keep, learning=[text])
        self._grounds = EvidenceInput(text, CHAT, self.message.id)

    def reply(self, answer: str, notice: str = "") -> Turn:
        return turns.record(self.memory, self._conversation, self.message, answer, notice, self.grounding)

    def saw(self, *entries: Belief) -> None:
        self.grounding.recalled += [entry.id for entry in entries]

    def cite(self, *entries: Belief) -> None:
        """Nothing can rest on what is disputed or over, so that is recorded as seen."""
        self.saw(*entries)
        self.grounding.because += [entry.id for entry in entries if entry.status == "active" and not entry.quarantined]

    # Reading

    def recall(self, query: str, kind: Kind, k: int) -> list[Belief]:
        return [entry for entry in recall(self.memory, query, kind, k + 1) if entry.id != self.message.id][:k]

    def holders(self, key: str) -> list[Belief]:
        return self.memory.engine.read(lambda reader: _holders(reader, key))

    def open_tasks(self) -> list[Belief]:
        return [task for task in self.memory.tasks() if not task.quarantined]

    def last_turns(self, limit: int) -> list[tuple[Turn, list[Belief] | None]]:
        """Oldest first, each with its sources, or with None if it may repeat what has been forgotten."""

        def read(reader: Reader) -> list[tuple[Turn, list[Belief] | None]]:
            last = turns.history(reader, self._conversation, limit)
            withheld = turns.withheld(reader, [turn.id for turn in last])
            return [(turn, None if turn.id in withheld else turns.sources(reader, turn.id)) for turn in last]

        return self.memory.engine.read(read)

    # Changing

    def judge(self, judge: Judge) -> Observation:
        """If the judge fails, the message does not stay pending: the rules read it instead."""
        seen = Learner(self.memory.engine, judge, [self.message], episodes.JUDGE).learn(self.message.text, "judge")
        if seen.pending:
            self.memory.engine.change(
                "judge", lambda change: change.update("beliefs", [self.message.id], {"awaiting": None}, "judged")
            )
        self.saw(*seen.supported, *seen.contradicted, *seen.disputed)
        newly_disputed = [side for side in seen.disputed if side.recorded_at > self.message.recorded_at]
        self.grounding.learned += [belief.id for belief in (*seen.learned, *newly_disputed)]
        return seen

    def believe(self, key: str, text: str, *, several: bool) -> Belief:
        """As with a judge, the chat may correct itself, but a difference with another source is a dispute."""

        def work(change: Change) -> str:
            if several:
                lifecycle.declare_multi_valued(change, key)
            rivals = [each for each in _holders(Reader.of(change), key) if not each.multi_valued and each.text != text]
            dispute = any(rival.source not in ("", CHAT) for rival in rivals)
            return lifecycle.believe(change, Claim(key, text), self._grounds, [self.message.id], dispute=dispute)

        belief = self._change("believe", work, text)
        is_new = belief.recorded_at > self.message.recorded_at
        (self.grounding.learned if is_new else self.grounding.recalled).append(belief.id)
        return belief

    def contradict(self, belief: Belief) -> None:
        self.saw(self._change("contradict", lambda change: lifecycle.contradict(change, belief.id, self._grounds)))

    def retract(self, entry: Belief) -> None:
        self.saw(self._change("retract", lambda change: lifecycle.retract(change, entry.id, self._grounds)))

    def add_task(self, text: str) -> Belief:
        """Returns the open task that says the same, if there is one."""
        if same := next((task for task in self.open_tasks() if task.text.casefold() == text.casefold()), None):
            self.saw(same)
            return same

        def work(change: Change) -> str:
            id = episodes.add_unkeyed(change, Kind.TASK, text, CHAT)
            self._grounds.record(change, id, Stance.TAUGHT)
            decisions.link(change, id, [self.message.id], "because")
            return id

        task = self._change("task", work, text)
        self.grounding.learned.append(task.id)
        return task

    def complete_task(self, id: str) -> Belief:
        task = self._change("complete", lambda change: episodes.complete_task(change, id, self._grounds))
        self.saw(task)
        return task

    def _change(self, operation: str, work: Callable[[Change], str], *learning: str) -> Belief:
        def unless_erased(change: Change) -> Belief:
            decisions.require_active(change, [self.message.id])  # else its words would be stored again, as evidence
            return Reader.of(change).belief(work(change))

        return self.memory.engine.change(operation, unless_erased, learning=learning)


def recall(memory: Memory, query: str, kind: Kind, k: int) -> list[Belief]:
    """Without the episodes that would bring back an old or a forgotten value."""
    hits = memory.recall(query, k * _SPARE if kind == Kind.EPISODE else k, kind=kind, strengthen=False)
    found = [hit.belief for hit in hits if hit.belief]
    if kind == Kind.EPISODE:
        outdated = memory.engine.read(lambda reader: turns.outdated(reader, [each.id for each in found]))
        found = [episode for episode in found if episode.id not in outdated]
    return found[:k]


def _holders(reader: Reader, key: str) -> list[Belief]:
    return reader.of_key(key, "AND status IN ('active', 'disputed') AND quarantined = 0")
