"""One message's dealings with the memory, whether a model or the rules answer it."""

import re
from collections.abc import Callable
from typing import Literal

from memtrial_agents.chat import turns
from memtrial_agents.chat.turns import Edit, Grounding, Turn
from memtrial_agents.chat.words import CHAT, quoted
from memtrial_memory import Belief, Claim, Kind, Memory, Stance
from memtrial_memory.internal import Change, EvidenceInput, Reader, decisions, episodes, lifecycle, new_id, user_of

_SPARE = 4  # recall asks for this many times too many episodes, since some will be left out
_NO_USER = {"user_id": "(no user)"}
_LONGEST_KEY = 900  # which leaves room for a suffix


class Exchange:
    """It stores the message. Each later change cites that message, and is noted in `grounding`.

    It sees the shared entries and those of the memory's user, if it has one. It never sees another user's.
    """

    def __init__(self, memory: Memory, conversation: str, text: str) -> None:
        self.memory = memory
        self.grounding = Grounding()
        self.lines: list[str] = []
        """What the chat itself has to tell the user so far."""
        self._conversation = conversation

        def keep(change: Change) -> Belief:
            return Reader.of(change).belief(episodes.add_unkeyed(change, Kind.EPISODE, text, CHAT))

        self.message = memory.engine.change("episode", keep, learning=[text])
        self._grounds = EvidenceInput(text, CHAT, self.message.id)

    def reply(self, answer: str = "", notice: str = "") -> Turn:
        """The lines follow a model's `answer`. With a `notice` of why no model answered, they are the whole reply."""
        lines = "\n".join(dict.fromkeys(self.lines))
        answer, report = (lines, "") if notice else (answer, lines)
        return turns.record(self.memory, self._conversation, self.message, answer, notice, report, self.grounding)

    def saw(self, *entries: Belief) -> None:
        self.grounding.recalled += [entry.id for entry in entries]

    def cite(self, entry: Belief) -> None:
        """Nothing can rest on what is disputed or over, so that is recorded as seen. A dispute is told in full."""
        held = self.holders(entry.key, shared=not self.is_own(entry)) if entry.status == "disputed" else []
        sides = [side for side in held if side.status == "disputed" and not side.quarantined]
        self.saw(entry, *sides)
        self.lines += [f"This is disputed: {quoted(side)}" for side in sides]
        if entry.status == "active" and not entry.quarantined:
            self.grounding.because.append(entry.id)

    # Reading

    def is_own(self, entry: Belief) -> bool:
        """A user's chat can read a shared entry, but cannot change it."""
        return user_of(entry.metadata) == self.memory.engine.user

    def can_see(self, entry: Belief) -> bool:
        return self.is_own(entry) or not user_of(entry.metadata)

    def get(self, *ids: str) -> list[Belief]:
        return self.memory.engine.read(lambda reader: reader.beliefs_by_id(ids))

    def recall(self, query: str, kind: Kind, k: int) -> list[Belief]:
        """Without the episodes that would bring back an old or a forgotten value."""
        most = (k + 1) * _SPARE if kind == Kind.EPISODE else k
        for scope in (None, _NO_USER):
            hits = self.memory.recall(query, most, kind=kind, scope=scope, strengthen=False)
            found = [hit.belief for hit in hits if hit.belief and self.can_see(hit.belief)]
            if len(found) == len(hits):
                break
        if kind == Kind.EPISODE:
            outdated = self.memory.engine.read(lambda reader: turns.outdated(reader, [each.id for each in found]))
            found = [episode for episode in found if episode.id not in {*outdated, self.message.id}]
        return found[:k]

    def holders(self, key: str, shared: bool = False) -> list[Belief]:
        def read(reader: Reader) -> list[Belief]:
            return _holders(Reader(reader.tx, reader.namespace_id, reader.overdue) if shared else reader, key)

        return self.memory.engine.read(read)

    def open_tasks(self) -> list[Belief]:
        return [task for task in self.memory.tasks() if self.is_own(task) and not task.quarantined]

    def last_turns(self, limit: int) -> list[tuple[Turn, list[Belief] | None]]:
        """Oldest first, each with its sources, or with None if it may repeat what has been forgotten."""

        def read(reader: Reader) -> list[tuple[Turn, list[Belief] | None]]:
            last = turns.history(reader, self._conversation, limit)
            withheld = turns.withheld(reader, [turn.id for turn in last])
            return [(turn, None if turn.id in withheld else turns.sources(reader, turn.id)) for turn in last]

        return self.memory.engine.read(read)

    # Changing

    def add(self, kind: Kind, text: str, key: str = "") -> Belief:
        """It ends nothing: if the key holds another text, this one gets a key like it."""

        def work(change: Change) -> str:
            if kind != Kind.BELIEF:
                id = episodes.add_unkeyed(change, kind, text, CHAT)
                self._grounds.record(change, id, Stance.TAUGHT)
                decisions.link(change, id, [self.message.id], "because")
                return id
            held = _holders(Reader.of(change), key)
            is_free = all(each.multi_valued or (each.text == text and each.status == "active") for each in held)
            claim = Claim(key if is_free else f"{subject_of(key)[:_LONGEST_KEY]} #{new_id()[:6]}", text)
            return lifecycle.believe(change, claim, self._grounds, [self.message.id], exact=True)

        entry = self._change("believe" if kind == Kind.BELIEF else kind, work, text)
        if entry.recorded_at > self.message.recorded_at:
            self.grounding.edits.append(Edit(new=entry.id))
        return entry

    def replace(self, old: Belief, text: str) -> Belief | None:
        """The chat may correct itself, but a difference with another source is a dispute. None if `old` is over."""

        def work(change: Change) -> str:
            held = _holders(Reader.of(change), old.key)
            if old.id not in {each.id for each in held}:
                return old.id
            if old.multi_valued:
                lifecycle.contradict(change, old.id, self._grounds)
            dispute = any(each.source != CHAT for each in held)
            claim = Claim(old.key, text)
            return lifecycle.believe(change, claim, self._grounds, [self.message.id], dispute=dispute, exact=True)

        new = self._change("believe", work, text)
        if new.id == old.id:
            return None
        self.grounding.edits.append(Edit(old.id if new.status == "active" else "", new.id))
        return new

    def support(self, belief: Belief) -> None:
        def work(change: Change) -> str:
            lifecycle.reinforce(change, lifecycle.own_span(change, belief.id), self._grounds)
            return belief.id

        self._change("support", work)

    def end(self, entry: Belief, how: Literal["retract", "contradict", "complete"]) -> None:
        step = episodes.complete_task if how == "complete" else getattr(lifecycle, how)
        self._change(how, lambda change: step(change, entry.id, self._grounds))
        self.grounding.edits.append(Edit(old=entry.id))

    def _change(self, operation: str, work: Callable[[Change], str], *learning: str) -> Belief:
        def unless_erased(change: Change) -> Belief:
            decisions.require_active(change, [self.message.id])  # else its words would be stored again, as evidence
            return Reader.of(change).belief(work(change))

        entry = self.memory.engine.change(operation, unless_erased, learning=learning)
        self.saw(entry)
        return entry


def subject_of(key: str) -> str:
    """A key without the suffix that `Exchange.add` may have given it."""
    return re.sub(r" #[0-9a-f]{6}$", "", key)


def _holders(reader: Reader, key: str) -> list[Belief]:
    return reader.of_key(key, "AND status IN ('active', 'disputed', 'scheduled')", reader.user_text_id)
