"""Whatever other users do, a user sees just what she would in a namespace of her own."""

import tempfile
from pathlib import Path

from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, rule

from memtrial_memory import Claim, Memory, MemtrialError

USERS = ("ana", "bo", "cy")
users, places = st.sampled_from(USERS), st.integers(0, 5)
keys, words = st.sampled_from(["city", "likes"]), st.sampled_from(["Rome", "Oslo", "tea in Rome"])


def records(view):
    return [*view.history("city"), *view.history("likes"), *view.episodes(), *view.tasks()]


def seen(view):
    hits = view.recall("tea Rome", 10, kind=["belief", "episode"], strengthen=False)
    return (
        [(each.key, each.text, each.status, each.generation, each.confidence, each.metadata) for each in records(view)],
        sorted((each.key, each.text) for each in view.beliefs()),
        sorted((hit.key, hit.text, round(hit.score, 3)) for hit in hits),
        [(each.text, each.status) for each in view.decisions()],
        [each.status for each in view.actions()],
        [[side.text for side in dispute.sides] for dispute in view.disputes()],
        len(view.moments()),
    )


class Users(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.folder = tempfile.TemporaryDirectory()
        self.memories = [Memory.open(Path(self.folder.name, "store.db"), namespace=name) for name in ("all", *USERS)]
        for memory in self.memories:
            memory.namespace.database.scrub = lambda: True  # slow, and nothing here reads the file
            memory.believe("city", "The shop is in Rome.")
        together, *alone = self.memories
        self.views = {
            user: (together.scoped(user_id=user), own.scoped(user_id=user))
            for user, own in zip(USERS, alone, strict=True)
        }

    def teardown(self):
        assert [each.status for each in self.memories[0].history("city") if "shop" in each.text] == ["active"]
        self.memories[0].verify()
        for memory in self.memories:
            memory.close()
        self.folder.cleanup()

    def both(self, user, act):
        def outcome(view):
            try:
                act(view)
            except (MemtrialError, IndexError) as error:
                return type(error)

        together, alone = map(outcome, self.views[user])
        assert together == alone

    @rule(user=users, key=keys, text=words, verb=st.sampled_from(["believe", "believe", "dispute"]))
    def write(self, user, key, text, verb):
        self.both(user, lambda view: getattr(view, verb)(key, text))

    @rule(user=users, claims=st.lists(st.builds(Claim, keys, words), max_size=3))
    def write_several(self, user, claims):
        self.both(user, lambda view: view.believe_all(claims))

    @rule(user=users, text=words, verb=st.sampled_from(["add_episode", "add_task"]))
    def note(self, user, text, verb):
        self.both(user, lambda view: getattr(view, verb)(text))

    @rule(user=users, at=places, verb=st.sampled_from(["support", "contradict", "retract", "quarantine", "erase"]))
    def revise(self, user, at, verb):
        self.both(user, lambda view: getattr(view, verb)(records(view)[at].id))

    @rule(user=users, at=places)
    def resolve(self, user, at):
        self.both(user, lambda view: view.resolve(view.disputes()[0].sides[at % 2].id, reason="Checked."))

    @rule(user=users, at=places, text=words)
    def act(self, user, at, text):
        self.both(user, lambda view: view.plan(view.decide(text, because=[records(view)[at]]).id, "ship"))

    @rule(user=users, key=keys)
    def declare(self, user, key):
        self.both(user, lambda view: view.declare_multi_valued(key))

    @rule(user=users, asked=st.sampled_from([{"key": "city"}, {"containing": "Rome"}, None]))
    def erase(self, user, asked):
        self.both(user, lambda view: view.erase(**asked or {"where": {"user_id": user}}))

    @invariant()
    def nobody_notices_the_others(self):
        for together, alone in self.views.values():
            assert seen(together) == seen(alone)


TestUsers = Users.TestCase
TestUsers.settings = settings(max_examples=20, stateful_step_count=25)
