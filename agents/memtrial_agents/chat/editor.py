"""Every change that the chat makes, and the words that tell of it.

An entry ends only if the message plainly names it and nothing rests on it, or if the user says "Yes". A model can add
beliefs and raise that question, but cannot end one.
"""

from collections.abc import Sequence

from memtrial_agents.chat import grammar
from memtrial_agents.chat.exchange import Exchange
from memtrial_agents.chat.grammar import Statement
from memtrial_agents.chat.matching import CANDIDATES, covering, is_named
from memtrial_agents.chat.turns import Edit
from memtrial_agents.chat.words import CHAT, MOST_LISTED, USER, content, listed, quoted
from memtrial_agents.core.secrets import REDACTED
from memtrial_memory import Assessment, Belief, Kind

_STANDING = ("active", "disputed")
_UNDO = 'Say "Undo" to get it back.'


class Editor:
    def __init__(self, exchange: Exchange) -> None:
        self._exchange = exchange
        self._tell = exchange.lines.append

    @property
    def offer(self) -> Edit | None:
        """The question that the last reply asked."""
        return next((turn.offer for turn, _ in self._exchange.last_turns(1)), None)

    def would_end(self, statement: Statement) -> bool:
        return not statement.is_partial and bool(_ended_by(statement, self._on_subject(statement)))

    def state(self, statement: Statement) -> None:
        if REDACTED in statement.text:
            return self._tell("That holds a secret, so I blanked it and learned nothing from it.")
        held = self._on_subject(statement)
        self._exchange.saw(*held)
        same = next((each for each in held if _says(each, statement)), None)
        rivals = [each for each in held if not _says(each, statement) and self._can_end(each)]
        ended = _ended_by(statement, rivals)
        is_plain = not (same or statement.is_partial) and len({each.key for each in ended}) == 1
        if is_plain and not self._resting_on(ended[0]):
            return None if self._replace(ended[0], statement.text) else self.state(statement)  # it changed meanwhile
        doubted = ended or [each for each in rivals if statement.may_end(grammar.restated(each.text))]
        new = self._add(statement.key, statement.text, same)
        return self._ask([] if same and not statement.is_update else doubted, new)

    def learn(self, assessment: Assessment, shown: Sequence[Belief]) -> None:
        """From a model, which may well have picked the wrong key or seen a contradiction where there is none."""
        said = content(self._exchange.message.text)
        doubted = [each for each in shown if assessment.findings.get(each.id) == "contradicted"]
        added = []
        for claim in assessment.claims[: grammar.MOST_SENTENCES]:
            held = self._exchange.holders(claim.key)
            if not any(each.text.casefold() == claim.text.casefold() for each in (*held, *shown)):
                doubted += [each for each in held if not each.multi_valued]
                added.append(self._add(claim.key, claim.text))
        for each in shown:
            if assessment.findings.get(each.id) == "supported" and content(each.text) <= said and not added:
                self._add(each.key, each.text, same=each)
        doubted = list({each.id: each for each in doubted if self._can_end(each)}.values())
        self._ask(doubted, added[0] if len(added) == 1 else None)

    def forgettable(self, about: str) -> list[Belief]:
        """The beliefs that have every word of `about`, or else the tasks, or else the messages."""
        wanted = content(about)
        for kind in (Kind.BELIEF, Kind.TASK, Kind.EPISODE) if wanted - {USER} else ():
            entries = self._exchange.recall(f"{about} {' '.join(sorted(wanted))}", kind, CANDIDATES)
            if found := covering(wanted - {USER} if kind == Kind.TASK else wanted, entries):
                return found
        return []

    def forget(self, about: str) -> None:
        found = self.forgettable(about)
        self._exchange.saw(*found[:MOST_LISTED])
        if not found:
            self._tell("I hold nothing that matches that, so I forgot nothing.")
        elif len({entry.text for entry in found}) > 1:
            self._tell(_which(found))
        elif foreign := [entry for entry in found if entry.source != CHAT or not self._exchange.is_own(entry)]:
            self._tell(
                f"I did not learn this from you, so I left it: {quoted(foreign[0])} "
                f"Withdraw it in the review app, or with `memtrial memory retract {foreign[0].id[:12]}`."
            )
        elif is_named(content(about), found[0]) and not self._resting_on(*found):
            self._forget(*found)
        else:
            self._ask(found[:1], None)

    def confirm(self, _: str) -> None:
        if not (offer := self.offer):
            return self._tell("I had asked nothing, so I changed nothing.")
        old, *new = entries = self._exchange.get(offer.old, offer.new)
        stands, fell = all(each.status in _STANDING for each in entries), self._resting_on(old)
        if stands and fell and not any(_warning(fell) in turn.reply for turn, _ in self._exchange.last_turns(1)):
            self._tell("What rests on that has changed since I asked, so I ask again.")
            return self._ask([old], new[0] if new else None)
        if not stands or (new and not self._replace(old, new[0].text)):
            return self._tell("That has changed since I asked, so I left it.")
        if not new:
            return self._forget(old)
        # The new text now stands under the old one's key, where other agents look for it.
        is_spare = new[0].key != old.key and new[0].source == CHAT and not self._resting_on(new[0])
        return self._exchange.end(new[0], "contradict") if is_spare else None

    def undo(self, _: str) -> None:
        """Takes back the last turn, or else the latest that ended an entry. What such a turn merely added stays."""
        last = [turn.edits for turn, _ in self._exchange.last_turns(MOST_LISTED)[::-1]]
        endings = (edits for edits in last if any(edit.old for edit in edits))
        edits = next(filter(None, [tuple(self._exchange.grounding.edits), *last[:1], *endings]), ())
        sides = {each.id for each in self._exchange.get(*(edit.new for edit in edits)) if each.status == "disputed"}
        for edit in reversed([edit for edit in edits if edit.old or edit.new in sides] or edits):
            self._take_back(edit)
        if not (self._exchange.grounding.edits or self._exchange.grounding.offer):
            self._tell(f"There is nothing to undo: I ended nothing in the last {MOST_LISTED} turns.")

    def add_task(self, text: str) -> Belief:
        """Returns the open task that says the same, if there is one."""
        if same := next(
            (each for each in self._exchange.open_tasks() if each.text.casefold() == text.casefold()), None
        ):
            self._exchange.saw(same)
            self._tell(f"That is already a task: {same.text}")
            return same
        task = self._exchange.add(Kind.TASK, text)
        self._tell(f'Added a task: {task.text} I send no alerts, so ask "What are my tasks?".')
        return task

    def finish(self, about: str) -> None:
        found = covering(content(about) - {USER, "task"}, self._exchange.open_tasks())
        self._exchange.saw(*found[:MOST_LISTED])
        if len(found) == 1:
            return self.complete(found[0])
        return self._tell(_which(found) if found else "No open task matches that.")

    def complete(self, task: Belief) -> None:
        self._exchange.end(task, "complete")
        self._tell(f"Done: {quoted(task).removeprefix('Task: ')}")

    def _on_subject(self, statement: Statement) -> list[Belief]:
        """The beliefs under the rules' own key, and under any that a model or a person chose."""
        recalled = [
            belief
            for belief in self._exchange.recall(statement.text, Kind.BELIEF, CANDIDATES)
            if (said := grammar.restated(belief.text)) and said.key in (statement.key, statement.opposite.key)
        ]
        held = {each.id: each for each in (*self._exchange.holders(statement.key), *recalled)}.values()
        return [
            each
            for each in held
            if each.metadata.keys() <= {"user_id"}  # else it is about one customer, or one section of a file
            and each.status in _STANDING
            and (not statement.several or _says(each, statement) or _says(each, statement.opposite))
        ]

    def _can_end(self, belief: Belief) -> bool:
        """Or dispute, if another source gave it. A message does not overrule itself."""
        is_new = Edit(new=belief.id) in self._exchange.grounding.edits
        is_open = belief.status in _STANDING and not belief.quarantined
        return (
            self._exchange.is_own(belief)
            and is_open
            and not is_new
            and (belief.source == CHAT or not belief.multi_valued)
        )

    def _add(self, key: str, text: str, same: Belief | None = None) -> Belief:
        belief = same or self._exchange.add(Kind.BELIEF, text, key)
        if same and self._exchange.is_own(same):
            self._exchange.support(same)
        state = "quarantined" if belief.quarantined else belief.status
        self._tell(
            f"{'I already knew that' if same else 'Noted'}{f', as {state}' * (state != 'active')}: {quoted(belief)}"
        )
        return belief

    def _replace(self, old: Belief, text: str) -> bool:
        fell = self._resting_on(old)
        if not (new := self._exchange.replace(old, text)):
            return False
        if new.status == "disputed":
            others = [side for side in self._exchange.holders(old.key) if side.id != new.id and not side.quarantined]
            self._exchange.saw(*others)
            sides = " ".join(map(quoted, others))
            self._tell(f"Noted, as disputed: {quoted(new)} I hold this too, until a person resolves it: {sides}")
        else:
            self._exchange.saw(old)
            self._tell(f"Noted: {quoted(new)} That replaces: {quoted(old)} {_UNDO}{_fell(fell)}")
        return True

    def _forget(self, *entries: Belief) -> None:
        fell = self._resting_on(*entries)
        for entry in entries:
            self._exchange.end(entry, "retract")
        kept = "It stays in the audit until `memtrial memory erase` removes it."
        self._tell(f"Forgotten: {quoted(entries[0])} {_UNDO} {kept}{_fell(fell)}")

    def _take_back(self, edit: Edit) -> None:
        standing = [each for each in self._exchange.get(edit.new) if each.status in _STANDING]
        built_on, restored = [each for each in standing if self._resting_on(each)], None
        for new in () if built_on else standing:
            self._exchange.end(new, "retract")
            self._tell(f"Withdrawn: {quoted(new)}")
        for old in self._exchange.get(edit.old):
            if old.status != "erased" and not old.quarantined:
                restored = self._exchange.add(old.kind, old.text, old.key)
                self._tell(f"Restored: {quoted(restored)}")
        self._ask(built_on, restored)

    def _ask(self, doubted: Sequence[Belief], new: Belief | None) -> None:
        """A reply asks one question at most, so that "Yes" can mean only one thing."""
        doubted = [each for each in doubted if new or each.source == CHAT]
        self._exchange.saw(*doubted[:MOST_LISTED])
        if len(doubted) == 1 and not self._exchange.grounding.offer:
            (old,) = doubted
            self._exchange.grounding.offer = Edit(old.id, new.id if new else "")
            does = "forget it" if not new else "replace it" if old.source == CHAT else "mark the two as disputed"
            self._tell(f'I still hold: {quoted(old)} Say "Yes" to {does}{_warning(self._resting_on(old))}')
        elif doubted:
            self._tell(listed('I still hold these. If one is wrong, say "Forget" and its words:', doubted))

    def _resting_on(self, *entries: Belief) -> str:
        """What would fall with these, in words. Another source's belief is only ever disputed, so nothing falls."""
        impact = self._exchange.memory.blast_radius(*(entry.id for entry in entries if entry.source == CHAT))
        named = [each for each in impact.beliefs[:MOST_LISTED] if self._exchange.can_see(each)]
        self._exchange.saw(*named)
        counts = {
            "belief": len(impact.beliefs) - len(named),
            "decision": len(impact.decisions),
            "pending action": len(impact.actions),
        }
        counted = [f"{count:,} {name}{'s' * (count > 1)}" for name, count in counts.items() if count]
        return ", ".join([*(f"“{quoted(each).removesuffix('.')}”" for each in named), *counted])


def _says(belief: Belief, statement: Statement) -> bool:
    said = grammar.restated(belief.text)
    return belief.text.casefold() == statement.text.casefold() or bool(said and said.says_the_same(statement))


def _ended_by(statement: Statement, held: Sequence[Belief]) -> list[Belief]:
    others = (each for each in held if not _says(each, statement))
    return [each for each in others if (said := grammar.restated(each.text)) and statement.ends(said)]


def _warning(resting: str) -> str:
    """The end of a question."""
    return f", and with it {resting}." if resting else "."


def _fell(resting: str) -> str:
    return f' With it fell {resting}, which "Undo" will not bring back.' if resting else ""


def _which(entries: Sequence[Belief]) -> str:
    return listed("More than one matches, so I changed nothing. Say it again with the words of one of these:", entries)
