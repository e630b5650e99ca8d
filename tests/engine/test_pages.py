"""The lists that page in the database, against the plain ones that read everything; and forecasts against events."""

import random
from contextlib import suppress
from datetime import timedelta

import pytest

from memtrial_memory import BeliefStatus, Claim, ConflictError, InputError, Kind, Memory
from memtrial_memory.beliefs import lifecycle
from memtrial_memory.beliefs.claims import EvidenceInput
from memtrial_memory.queries import browsing, forecasts, pages, surroundings, timeline
from memtrial_memory.queries.pages import Window

ALL = Window(1000)
HOUR = timedelta(hours=1)


def ask(memory, query, *args):
    return memory.engine.read(lambda reader: query(reader, *args))


def ids(records):
    return sorted(record.id for record in records)


def random_step(memory, clock, rng, known):
    view = rng.choice([memory, memory, memory.scoped(user_id="ana"), memory.scoped(user_id="bo")])
    key, text, step = rng.choice(["a", "b", "many"]), rng.choice("xyz"), rng.randrange(12)
    with suppress(ConflictError, InputError):
        if step < 5 or not known:
            start, end = (rng.choice([None, None, clock.now() + rng.randint(-3, 5) * HOUR]) for _ in range(2))
            known.append(view.believe(key, text, valid_from=start, valid_to=end))
        elif step < 7:
            known.append(view.dispute(key, text))
        elif step == 7:
            known.append(memory.believe(f"derived.{rng.randrange(2)}", text, because=[known[-1]]))
        elif step == 8:
            memory.plan(memory.decide("Go.", because=[known[-1]]).id, "go")
        elif step == 9:
            memory.retract(view.add_episode("Something happened.").id)
        else:
            memory.retract(rng.choice(known[-6:]).id)


def listed(diff):
    plain = [(name, each.id) for name in ("learned", "retired") for each in getattr(diff, name)]
    return sorted(plain + [(name, each.after.id) for name in ("revised", "reinforced") for each in getattr(diff, name)])


@pytest.fixture
def small_batches(monkeypatch):
    monkeypatch.setattr(timeline, "_COMPARED_AT_ONCE", 3)
    monkeypatch.setattr(browsing, "_CHECKED_AT_ONCE", 3)


def test_pages_agree_with_the_whole_lists_while_the_clock_moves(memory, db_url, clock, small_batches):
    rng, known, times = random.Random(1), [], [clock.now()]
    memory.declare_multi_valued("many")
    with Memory.open(db_url, read_only=True) as reader:
        for _ in range(50):
            random_step(memory, clock, rng, known)
            times.append(clock.now())
            clock.skip(rng.choice([0, 0, 1, 2]) * HOUR)  # nothing has recorded what this makes due
            times.append(clock.now())
            view = rng.choice([reader, reader, reader.scoped(user_id="ana")])
            start, end = sorted(rng.sample(times, 2))
            assert ids(ask(view, browsing.held_beliefs, "", ALL)) == ids(view.beliefs())
            then = ask(view, browsing.held_beliefs, "X", ALL, start)
            expected = view.beliefs(known_at=start, valid_at=start, containing="X")
            assert set(then) == set(expected)
            for last in (end, None, times[-1] + 3 * HOUR):
                changes = ask(view, timeline.changes_between, start, last, "", ALL)
                assert sorted((each.name, each.belief.id) for each in changes) == listed(view.diff(start, last))
            whole = {each.sides for each in view.disputes() if len({side.status for side in each.sides}) == 1}
            disputed = {sides for sides in whole if sides[0].status == "disputed"}
            assert disputed <= {each.sides for each in ask(view, browsing.disputes, "", ALL)}
    assert ask(memory, timeline.some_moments, []) == memory.moments()


def test_support_does_what_was_forecast(memory, clock):
    rng, known, effects = random.Random(21), [], set()
    memory.declare_multi_valued("many")
    for _ in range(130):
        random_step(memory, clock, rng, known)
        clock.skip(rng.choice([0, 0, 0, 0, 1]) * HOUR)
        fallen = ask(memory, browsing.by_status, Kind.BELIEF, ["retracted", "invalid"], "", ALL).items
        if not fallen or rng.random() < 0.5:
            continue
        belief = rng.choice(fallen)
        forecast = ask(memory, forecasts.of_support, belief)
        effects.add(forecast.effect)

        def support(change, id=belief.id):
            return forecasts.outcome_of(change, lambda: lifecycle.support(change, id, EvidenceInput()))

        outcome = memory.engine.change("support", support, learning=[belief.text])
        known.append(outcome.belief)
        assert outcome.is_new == (forecast.effect != "reinforces")
        assert ids(outcome.ended) == (ids(forecast.others) if forecast.effect == "replaces" else [])
        assert (outcome.is_new and outcome.belief.status == "disputed") == (forecast.effect == "joins")
        for kind in ("beliefs", "decisions", "actions"):
            assert ids(getattr(outcome.fallen, kind)) == ids(getattr(forecast.impact, kind))
    assert effects >= {"adds", "reinforces", "replaces", "joins"}


def test_a_long_list_is_newest_first_and_counted_only_so_far(memory, monkeypatch):
    for module in (pages, browsing):
        monkeypatch.setattr(module, "MOST_COUNTED", 8)
    made = memory.believe_all(Claim(f"k{number}", f"Straße {number}.") for number in range(12))
    newest = memory.believe("z", "ПРИВЕТ, 100%.")
    first = ask(memory, browsing.held_beliefs, "", Window(5))
    assert (first.items[0], first.total, first.is_exact) == (newest, 8, False)
    for known_at in (None, newest.recorded_at):
        every = [ask(memory, browsing.held_beliefs, "", Window(5, offset), known_at) for offset in (0, 5, 10)]
        assert ids(belief for page in every for belief in page) == ids([*made, newest])
        assert (every[-1].total, every[-1].is_exact) == (13, True)
    searches = {"привет": ["z"], "K1 STRAßE": ["k1", "k10", "k11"], "%": ["z"], "_": [], "*": [], "\\": []}
    for search, keys in searches.items():
        assert [belief.key for belief in ask(memory, browsing.held_beliefs, search, ALL)] == keys
    assert ask(memory, browsing.by_status, Kind.EPISODE, list(BeliefStatus), "", ALL).total == 0


def test_of_many_moments_those_around_a_chosen_one_are_exact(memory, monkeypatch):
    for name, value in (("_LATEST", 5), ("_SAMPLED", 3), ("_NEARBY", 2)):
        monkeypatch.setattr(timeline, name, value)
    ana = memory.scoped(user_id="ana")
    made = [ana.believe("count", str(number)) for number in range(40)]
    moments = memory.moments()
    for view in (memory, ana):
        some = ask(view, timeline.some_moments, [moments[17]])
        assert {moments[0], *moments[16:20], *moments[-5:]} <= set(some) <= set(moments)
        assert len(some) < 15
    middle = ask(memory, surroundings.lineage, made[0], 20)
    assert (middle.beliefs[0].generation, middle.earlier, middle.later, middle.last) == (15, 9, 31, 40)
