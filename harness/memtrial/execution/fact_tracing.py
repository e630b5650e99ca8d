"""Following one fact through a memory system, to where it was lost.

The control got the case right, so its hits show what the fact looks like. Words and sources cannot show meaning, so
wherever they allow two readings the stage is unknown, and the diagnosis says only what was seen.
"""

from collections.abc import Callable, Sequence

from memtrial.execution.fact_clues import Held, Said, Wording, likeness, undated, words
from memtrial.grading.checks.base import Check
from memtrial.grading.checks.evidence import EvidenceField
from memtrial.grading.checks.text import ContainsField
from memtrial.grading.field_type import BUILTIN_PATHS, TEXT, FieldType
from memtrial.grading.values import Checked, Value
from memtrial.trials.diagnosis import Diagnosis, Stage
from memtrial_agents.systems.base import Remembered
from memtrial_memory.internal import excerpt

_ALIKE = 0.5
_UNLISTED = "memtrial has no full list of the system's entries, so it cannot tell whether"


class FactTracer:
    def __init__(self, said: Said, evidence: Sequence[str], control: Held, treatment: Held, reply: str | None) -> None:
        """`reply` is None if the agent gave no usable answer."""
        self.said, self.evidence = said, said.known(evidence)
        self.control, self.treatment, self.reply = control, treatment, reply
        self.control_words = {words(each.text) for each in control.entries}

    def trace(self, field: FieldType, accepted: Sequence[Value], answer: object) -> Diagnosis:
        return self._trace(field, accepted, answer)._replace(field=field.name)

    def retrieved(self, what: str, entry: Remembered) -> Diagnosis:
        outcome = "gave no usable answer" if self.reply is None else "did not use it"
        return _found(Stage.NOT_USED, f"{what} was retrieved, but the agent {outcome}.", entry)

    def _trace(self, field: FieldType, accepted: Sequence[Value], answer: object) -> Diagnosis:
        if field.location in BUILTIN_PATHS and field.location != TEXT:
            return _found(Stage.UNKNOWN, f"The field {field.name} does not grade a fact, so there is none to follow.")
        given, lacking = _given(answer, accepted), _lacking(field, accepted, answer, self.reply or "")
        if lacking is None:
            return self._unwanted(given)
        facts = [fact for value in lacking if (fact := _Fact(self, value, given)).originals]
        found = [fact.trace() for fact in facts]
        if all(each.stage is Stage.NOT_USED for each in found):  # the answer may rest on other messages too
            followed = {id for fact in facts for each in fact.originals for id in each.sources}
            needed = {id for each in self.control.hits for id in each.sources}
            if self.control.hits and not (needed or facts):  # its entries name no sources, so any may be needed
                needed = set(self.evidence)
            ids = [id for id in self.evidence if id in needed - followed]
            found += [self._from_message(id, isinstance(field, EvidenceField)) for id in ids]
        lost = [each for each in found if each.stage is not Stage.NOT_USED]
        return min(lost or found, key=lambda each: list(Stage).index(each.stage)) if found else self._unseen()

    def _from_message(self, id: str, is_the_fact: bool) -> Diagnosis:
        """Unless the source is itself what is graded, an entry from the message may hold some other part of it."""
        message, treatment = f"message {excerpt(id)}", self.treatment
        originals = {words(each.text) for each in self.control.hits if id in each.sources}

        def holder(entries: Sequence[Remembered]) -> Remembered | None:
            if is_the_fact:
                return next((each for each in entries if id in each.sources), None)
            same = {words(each.text): each for each in entries if words(each.text) in originals}
            return next(iter(same.values())) if originals and len(same) == len(originals) else None

        if entry := holder(treatment.hits):
            return self.retrieved(f"The entry from {message}", entry)
        if entry := holder(treatment.entries):
            return _found(Stage.NOT_RETRIEVED, f"The entry from {message} was stored, but not retrieved.", entry)
        if entry := next((each for each in treatment.entries if id in each.sources), None):
            how = "retrieved" if entry in treatment.hits else "stored, and not retrieved"
            why = f"An entry from {message} was {how}. memtrial cannot tell whether it holds the fact."
            return _found(Stage.UNKNOWN, why, entry)
        if not all(each.sources for each in treatment.entries):
            why = f"Not every entry names its messages, so memtrial cannot tell what became of {message}."
            return _found(Stage.UNKNOWN, why)
        if not treatment.is_whole:
            return _found(Stage.UNKNOWN, f"Nothing from {message} was retrieved. {_UNLISTED} it was stored.")
        return _found(Stage.NEVER_STORED, f"Nothing from {message} is in the memory. It was never stored, or dropped.")

    def _unwanted(self, given: Wording) -> Diagnosis:
        why = "The answer has something that it should not, and lacks no fact."
        before = {words(each.text) for each in self.control.hits}
        new = (each for each in self.treatment.hits if words(each.text) not in before and given.is_in(each.text))
        if entry := next(new, None):
            why += " Its words are in an entry that the control did not retrieve."
        return _found(Stage.UNKNOWN, why, entry)

    def _unseen(self) -> Diagnosis:
        before, after = ({words(each.text) for each in arm.hits} for arm in (self.control, self.treatment))
        if before <= after:
            return _found(Stage.UNKNOWN, "The treatment retrieved all that the control did, so it lost no entry.")
        why = "The right answer is not in the control's entries in so many words, so memtrial cannot follow it."
        advice = " List the messages that hold it in the key's evidence column, and have entries name their sources."
        return _found(Stage.UNKNOWN, why + advice * (not self.evidence))


class _Fact:
    """A value that the answer lacks. Its originals are the control's hits that have it."""

    def __init__(self, tracer: FactTracer, value: Wording, given: Wording) -> None:
        self._tracer, self._value, self._given = tracer, value, given
        self._name, self._evidence = f'"{excerpt(value.phrases[0])}"', set(tracer.evidence)
        hits = [each for each in tracer.control.hits if value.is_in(each.text)]
        self.originals = [each for each in hits if self._evidence.intersection(each.sources)] or hits
        self._is_unique = bool(hits) and tracer.said.has_once(value)

    def trace(self) -> Diagnosis:
        treatment, name = self._tracer.treatment, self._name
        hits, stored = self._copies(treatment.hits), self._copies(treatment.entries)
        if all(hits):
            return self._tracer.retrieved(name, next(filter(None, hits)))
        if all(stored) and not any(hits):
            return _found(Stage.NOT_RETRIEVED, f"{name} was stored, but not retrieved.", stored[0])
        lost = [original for original, copy in zip(self.originals, stored, strict=True) if not copy]
        rest = [each for each in treatment.entries if each not in stored]
        older = next((hit for hit in treatment.hits for original in lost if self._is_older(hit, original)), None)
        doubtful = next((each for each in rest if self._value.is_in(each.text) and self._may_be(each, lost)), None)
        if older and not doubtful:
            why = f"The agent answered from an older value, and {name}"
            if treatment.is_whole:
                return _found(Stage.STALE, f"{why} has not replaced it in the memory.", older)
            return _found(Stage.UNKNOWN, f"{why} was not retrieved. {_UNLISTED} it was stored.", older)
        if entry := doubtful or next(filter(None, stored), None):
            how = "retrieved" if entry in treatment.hits else "stored, and not retrieved"
            why = f"An entry with {name} was {how}. memtrial cannot tell whether it is the fact that the case needs."
            return _found(Stage.UNKNOWN, why, entry)
        return self._missing()

    def _missing(self) -> Diagnosis:
        treatment, name = self._tracer.treatment, self._name
        if not treatment.is_whole:
            return _found(Stage.UNKNOWN, f"No entry with {name} was retrieved. {_UNLISTED} one was stored.")
        alike_first = sorted(treatment.entries, key=lambda each: -likeness(each, self.originals[0]))
        others = (each for each in alike_first if self._may_be(each, self.originals))
        if closest := next((each for each in others if not self._is_earlier_answer(each)), None):
            why = f"No stored entry has {name}. memtrial cannot tell whether one says it in other words."
            return _found(Stage.UNKNOWN, why, closest)
        why = f"The entry with {name} is not in the memory. It was never stored, or dropped."
        if entry := next(filter(self._is_earlier_answer, treatment.hits), None):
            why += " The wrong answer is in an entry from an earlier message, which may be an older value."
        return _found(Stage.NEVER_STORED, why, entry)

    def _copies(self, entries: Sequence[Remembered]) -> list[Remembered | None]:
        """For each original, the entry that is surely the same fact."""
        having = [each for each in entries if self._value.is_in(each.text)]
        return [next((each for each in having if self._is_copy(each, own)), None) for own in self.originals]

    def _is_copy(self, entry: Remembered, original: Remembered) -> bool:
        if self._is_unique or words(entry.text) == words(original.text):
            return True
        if words(entry.text) in self._tracer.control_words:  # the control holds both, so they may be two facts
            return False
        topic = self._value.topic(original.text)
        return bool(
            self._origin(original).intersection(entry.sources) or (topic and topic == self._value.topic(entry.text))
        )

    def _origin(self, original: Remembered) -> set[str]:
        return self._evidence.intersection(original.sources) or set(original.sources) or self._evidence

    def _may_be(self, entry: Remembered, lost: Sequence[Remembered]) -> bool:
        """Whether nothing rules out that it is one of the lost originals, in other words."""
        has_value = self._value.is_in(entry.text)
        if words(entry.text) in self._tracer.control_words:
            return has_value and not (entry.sources and self._evidence and self._evidence.isdisjoint(entry.sources))
        # A user may say a thing twice, so only the key can rule out another message that has the value.
        origins = self._evidence if has_value else set[str]().union(*map(self._origin, lost))
        if entry.sources and origins and origins.isdisjoint(entry.sources):
            return False
        if has_value:
            return True
        to_beat = max((likeness(each, entry) for each in lost), default=0)
        scores = ((likeness(each, entry), each) for each in self._tracer.control.entries)
        return all(self._value.is_in(each.text) for score, each in scores if score >= _ALIKE and score > to_beat)

    def _is_older(self, hit: Remembered, original: Remembered) -> bool:
        """It gave the wrong answer, opens as the original does, came before it, and is gone from the control."""
        topic = self._value.topic(original.text)
        if not topic or self._value.is_in(hit.text):
            return False
        has_old: Callable[[str], bool] = self._given.is_in
        if self._given.phrases:

            def is_like(text: str) -> bool:
                return has_old(text) and self._given.topic(text) == topic
        else:  # prose, in which the old value is whatever the reply took from the hit
            own = set(words(hit.text)).difference(words(original.text))
            taken = own.intersection(words(self._tracer.reply or ""))

            def has_old(text: str) -> bool:
                return 2 * len(taken) > len(own) and taken.issubset(words(text))

            def is_like(text: str) -> bool:
                return has_old(text) and undated(text)[: len(topic)] == topic

        is_kept = any(is_like(each.text) and not self._value.is_in(each.text) for each in self._tracer.control.entries)
        return is_like(hit.text) and not is_kept and self._came_first(hit, has_old, original)

    def _is_earlier_answer(self, entry: Remembered) -> bool:
        is_answer = self._given.is_in(entry.text) and not self._value.is_in(entry.text)
        return is_answer and self._came_first(entry, self._given.is_in, self.originals[0])

    def _came_first(self, entry: Remembered, has_old: Callable[[str], bool], original: Remembered) -> bool:
        said = self._tracer.said
        old, new = said.places(entry.sources, has_old), said.places(self._origin(original), self._value.is_in)
        return bool(old and new) and old[0] < new[-1] and old[-1] <= new[-1]


def _lacking(field: FieldType, accepted: Sequence[Value], answer: object, reply: str) -> list[Wording] | None:
    """Each part of the right answer that is missing, if it has words to look for. None if the fault is an excess."""
    if (isinstance(field, Check) and field.forbids) or (not isinstance(field, Check) and not all(accepted)):
        return None
    if isinstance(field, ContainsField) and not field.is_over_names:
        parts = [Wording(field.alternatives(line)) for lines in accepted for line in lines or ()]
        return [part for part in parts if not part.is_in(reply)] or parts
    if isinstance(field, Check) or field.json_type == "boolean" or not accepted:
        return []
    if not field.holds_list:
        return [Wording(list(map(str, accepted)))]
    members = {words(member) for member in answer} if isinstance(answer, tuple) else set()
    return [Wording([member]) for member in accepted[0] or () if words(member) not in members] or None


def _given(answer: object, accepted: Sequence[Value]) -> Wording:
    """What the wrong answer has in place of the right one. It has no phrases if that is unknown, as in prose."""
    if isinstance(answer, tuple):
        right = {words(member) for members in accepted for member in members or ()}
        return Wording([member for member in answer if words(member) not in right])
    text = answer.match if isinstance(answer, Checked) else answer
    return Wording([text] if isinstance(text, str) and text else [])


def _found(stage: Stage, why: str, entry: Remembered | None = None) -> Diagnosis:
    return Diagnosis(stage, why, excerpt(entry.text, 300) if entry else "")
