"""The engine against a model small enough to read, and against its own invariants while the clock moves."""

import os
import uuid
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta

import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import Bundle, RuleBasedStateMachine, invariant, multiple, rule, run_state_machine_as_test

from memtrial_memory import ConflictError, Memory

KEYS, TEXTS = st.sampled_from(["a", "b", "many"]), st.sampled_from("xyz")
NOW, END = 10, 11
"""The model's time is the years 2000 to 2009, and then the present, in which a later write starts later."""
SPANS = st.sampled_from([(NOW, END), (NOW, END), (1, END), (4, END), (7, END), (1, 4), (3, 6), (4, 5), (6, 9)])


def year(tick):
    return None if tick >= NOW else datetime(2000 + tick, 1, 1, tzinfo=UTC)


@dataclass(eq=False)
class Node:
    id: str
    parents: list
    standing: bool = True
    key: str = ""
    text: str = ""
    span: tuple = ()
    ticks: set = field(default_factory=set)
    withdrawn: bool = False


class Model:
    def __init__(self):
        self.beliefs, self.others = [], []

    def winner(self, key, text, tick):
        rivals = [b for b in self.beliefs if b.key == key and tick in b.ticks and (key != "many" or b.text == text)]
        return max(reversed(rivals), key=lambda belief: belief.span[0], default=None)

    def answers(self, tick):
        return {belief.id for belief in self.beliefs if self.winner(belief.key, belief.text, tick) is belief}

    def believe(self, id, key, text, span, parents):
        winners = [self.winner(key, text, tick) for tick in range(*span)]
        if all(winner and winner.text == text for winner in winners):
            return winners[-1]
        before = self.winner(key, text, NOW)
        new = Node(id, parents, True, key, text, span, set(range(*span)))
        self.beliefs.append(new)
        if before and NOW in new.ticks:  # one of the two loses the present, and its period ends there for good
            after = self.winner(key, text, NOW)
            loser = before if after is new else new
            loser.ticks -= set(range(after.span[0], END))
            self.fall(loser)
        elif before and before.span[0] > span[0]:
            new.standing = False
        return new

    def fall(self, node):
        node.standing = False
        for child in self.beliefs + self.others:
            if child.standing and node in child.parents:
                child.ticks, child.withdrawn = set(), True
                self.fall(child)


class AgainstModel(RuleBasedStateMachine):
    beliefs, decisions = Bundle("beliefs"), Bundle("decisions")

    def __init__(self, url):
        super().__init__()
        self.memory, self.model, self.past = Memory.open(url, namespace=uuid.uuid4().hex), Model(), []
        self.memory.declare_multi_valued("many")

    def _believed(self, belief, key, text, span, parents=()):
        known = {node.id for node in self.model.beliefs}
        node = self.model.believe("new" if belief.id in known else belief.id, key, text, span, list(parents))
        assert node.id == belief.id
        return node

    @rule(target=beliefs, key=KEYS, text=TEXTS, span=SPANS)
    def believe(self, key, text, span):
        belief = self.memory.believe(key, text, valid_from=year(span[0]), valid_to=year(span[1]))
        return self._believed(belief, key, text, span)

    @rule(target=beliefs, parent=beliefs)
    def derive(self, parent):
        if parent.id not in self.model.answers(NOW):
            return multiple()
        key = uuid.uuid4().hex
        return self._believed(self.memory.believe(key, "d", because=[parent.id]), key, "d", (NOW, END), [parent])

    @rule(node=beliefs, how=st.sampled_from(["contradict", "retract"]))
    def withdraw(self, node, how):
        preview = self.memory.blast_radius(node.id)
        standing = {other for other in self.model.beliefs + self.model.others if other.standing and other is not node}
        getattr(self.memory, how)(node.id)
        node.ticks, node.withdrawn = set(), True
        self.model.fall(node)
        previewed = {record.id for record in (*preview.beliefs, *preview.decisions, *preview.actions)}
        assert previewed == {other.id for other in standing if not other.standing}

    @rule(target=beliefs, node=beliefs)
    def support(self, node):
        belief = self.memory.support(node.id)
        if not node.withdrawn:
            assert belief.id == node.id
            return node
        return self._believed(belief, node.key, node.text, (NOW, END) if node.span[1] == END else node.span)

    @rule(target=decisions, parents=st.lists(beliefs, min_size=1, max_size=2))
    def decide(self, parents):
        ids = [parent.id for parent in parents]
        if not self.model.answers(NOW).issuperset(ids):
            with pytest.raises(ConflictError):
                self.memory.decide("d", because=ids)
            return multiple()
        decision = Node(self.memory.decide("d", because=ids).id, parents)
        self.model.others += [decision, Node(self.memory.plan(decision.id, "act").id, [decision])]
        return decision

    @invariant()
    def agrees(self):
        present = self.model.answers(NOW)
        assert {belief.id for belief in self.memory.beliefs() if belief.status == "active"} == present
        assert {hit.id for hit in self.memory.recall("x", 100, strengthen=False)} == present
        standing = (*self.memory.decisions(status="valid"), *self.memory.actions(status="pending"))
        assert {record.id for record in standing} == {node.id for node in self.model.others if node.standing}
        tick = len(self.past) * 3 % NOW
        self.past.append((self.memory.changes(1)[0].at, tick, self.model.answers(tick)))

    def teardown(self):
        with self.memory as memory:
            for tick in range(NOW):
                assert {belief.id for belief in memory.beliefs(valid_at=year(tick))} == self.model.answers(tick)
            for known_at, tick, expected in self.past:
                assert {belief.id for belief in memory.beliefs(known_at=known_at, valid_at=year(tick))} == expected
            memory.verify()


class WithTheClock(RuleBasedStateMachine):
    """Spans that open and close by themselves, disputes and quarantine, in any order."""

    beliefs = Bundle("beliefs")

    def __init__(self, url, clock):
        super().__init__()
        self.memory, self.clock, self.fallen = Memory.open(url, namespace=uuid.uuid4().hex), clock, set()

    @rule(
        target=beliefs,
        key=st.sampled_from("aab"),
        text=TEXTS,
        start=st.sampled_from([None, -3, -1, 1, 3]),
        length=st.sampled_from([None, 2, 4, 6]),
        because=st.lists(beliefs, max_size=1),
    )
    def believe(self, key, text, start, length, because):
        begins = self.clock.now() + timedelta(days=(start or 0) + 0.5)
        span = {"valid_from": start and begins, "valid_to": length and begins + timedelta(days=length)}
        with suppress(ConflictError):
            return self.memory.believe(key, text, because=because, **span).id
        return multiple()

    @rule(target=beliefs, text=TEXTS)
    def dispute(self, text):
        return self.memory.dispute("a", text).id

    @rule(id=beliefs, how=st.sampled_from(["retract", "support", "quarantine", "unquarantine", "resolve", "decide"]))
    def touch(self, id, how):
        with suppress(ConflictError):
            if how == "decide":
                self.memory.decide("d", because=[id])
            else:
                getattr(self.memory, how)(id, **({"reason": "r"} if how == "resolve" else {}))

    @rule(days=st.integers(1, 3))
    def wait(self, days):
        self.clock.skip(timedelta(days=days))

    @invariant()
    def statuses_follow_the_spans(self):
        rows = self.memory.history("a") + self.memory.history("b")
        current = {belief.id: belief for belief in rows if belief.status in ("active", "disputed")}
        assert {belief.id for belief in self.memory.beliefs()} == current.keys()
        recalled = {hit.id for hit in self.memory.recall("x", 100, strengthen=False)}
        assert recalled == {id for id, belief in current.items() if not belief.quarantined}
        assert all(len(dispute.sides) > 1 for dispute in self.memory.disputes())
        assert all(belief.valid_from > self.clock.now() for belief in rows if belief.status == "scheduled")
        assert self.fallen.isdisjoint(current), "a belief was resurrected"
        self.fallen |= {belief.id for belief in rows if belief.status not in ("active", "disputed", "scheduled")}
        for decision in self.memory.decisions(status="valid"):
            assert self.memory.why(decision.id).because[0].status_now in ("active", "disputed", "expired")

    def teardown(self):
        with self.memory as memory:
            memory.verify()


def effort(url):
    return settings(
        max_examples=int(os.environ.get("MEMTRIAL_TEST_EXAMPLES", 12 if "sqlite" in url else 3)), stateful_step_count=20
    )


def test_the_engine_agrees_with_the_model(db_url):
    run_state_machine_as_test(lambda: AgainstModel(db_url), settings=effort(db_url))


def test_invariants_hold_while_the_clock_moves(db_url, clock):
    run_state_machine_as_test(lambda: WithTheClock(db_url, clock), settings=effort(db_url))
