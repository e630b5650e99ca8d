import csv
import random
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from itertools import combinations

import pytest

from memtrial_memory import Claim, ConflictError
from memtrial_memory.beliefs import past

DAY = timedelta(days=1)


def year(number):
    return datetime(number, 1, 1, tzinfo=UTC)


def held(memory, **when):
    return [belief.text for belief in memory.beliefs(**when)]


def test_late_evidence_takes_its_place_without_unseating_the_present(memory):
    rome = memory.believe("city", "Rome", valid_from=year(2020))
    decision = memory.decide("Ship to Rome.", because=[rome])
    oslo = memory.believe("city", "Oslo", valid_from=year(2010))
    memory.believe("city", "Lima", valid_from=year(2022), valid_to=year(2023))
    assert [held(memory, valid_at=year(n)) for n in (2009, 2010, 2020, 2022, 2023)] == [
        [],
        ["Oslo"],
        ["Rome"],
        ["Lima"],
        ["Rome"],
    ]
    assert (oslo.status, memory.get(rome.id).status, memory.get(decision.id).status) == (
        "superseded",
        "active",
        "valid",
    )
    assert held(memory, valid_at=year(2015), known_at=rome.recorded_at) == []
    assert held(memory, valid_at=year(2015), known_at=oslo.recorded_at) == ["Oslo"]
    # Rome does not win throughout this span, so it is not a repeat.
    assert memory.believe("city", "Rome", valid_from=year(2021), valid_to=year(2024)).id != rome.id
    assert memory.believe("city", "Rome", valid_from=year(2025)).id == rome.id


def test_the_past_is_read_as_it_was_known(memory):
    first = memory.believe("k", "v", confidence=0.5)
    memory.support(first.id)
    memory.contradict(first.id)
    assert memory.beliefs(known_at=first.recorded_at) == [first]
    assert memory.beliefs(known_at=first.recorded_at - timedelta(microseconds=1)) == memory.beliefs() == []


def test_a_diff_gives_the_net_change(memory):
    *_, last = memory.believe_all(Claim(key, "A", 0.5) for key in ("moved", "returned", "dropped", "repeated"))
    memory.believe_all([Claim("moved", "B"), Claim("moved", "C", 0.9), Claim("new", "N"), Claim("repeated", "A")])
    memory.believe_all([Claim("returned", "B"), Claim("returned", "A", 0.5)])
    for belief in (memory.history("dropped")[0], memory.believe("brief", "gone again")):
        memory.retract(belief.id)
    diff = memory.diff(last.recorded_at, datetime.now(UTC))
    assert [(r.key, r.before.text, r.before.confidence, r.after.text, r.after.confidence) for r in diff.revised] == [
        ("moved", "A", 0.5, "C", 0.9)
    ]
    assert [[one.key for one in part] for part in (diff.learned, diff.retired, diff.reinforced)] == [
        ["new"],
        ["dropped"],
        ["repeated"],
    ]


def test_a_scheduled_value_takes_over_on_time(memory, clock):
    old = memory.believe("price", "The price is 10.")
    action = memory.plan(memory.decide("Quote 10.", because=[old]).id, "quote")
    new = memory.believe("price", "The price is 12.", valid_from=clock.now() + DAY)
    assert (new.status, memory.get(action.id).status) == ("scheduled", "pending")
    assert [hit.id for hit in memory.recall("price")] == [old.id]
    clock.skip(2 * DAY)
    with pytest.raises(ConflictError, match="superseded"):
        memory.decide("Quote 10 again.", because=[old])
    assert [hit.id for hit in memory.recall("price")] == [new.id]
    assert memory.get(action.id).status == "blocked"


def test_after_a_temporary_value_the_one_beneath_goes_on_as_a_new_generation(memory, clock):
    desk = memory.believe("ana", "At her desk.")
    decision = memory.decide("Assign Ana.", because=[desk])
    memory.believe("ana", "On leave.", valid_to=clock.now() + DAY)
    assert held(memory, valid_at=clock.now() + 2 * DAY) == ["At her desk."]
    clock.skip(2 * DAY)
    assert [belief.status for belief in memory.history("ana")] == ["superseded", "expired", "active"]
    assert held(memory) == [hit.text for hit in memory.recall("Ana")] == ["At her desk."]
    assert memory.get(decision.id).status == "invalid"


def test_changes_stay_ordered_when_the_clock_goes_back(memory, clock):
    first = memory.believe("k", "a")
    clock.skip(-DAY)
    second = memory.believe("k", "b")
    assert second.recorded_at - first.recorded_at == timedelta(microseconds=1)
    assert held(memory) == ["b"] and held(memory, known_at=first.recorded_at) == ["a"]


def test_system_time_says_what_served_it(memory):
    first = memory.believe("k", "a")
    between = datetime.now(UTC)
    memory.believe("k", "b")
    recent, ancient = (memory.beliefs(known_at=moment, system_time=True) for moment in (between, year(2001)))
    assert recent == [first]
    assert recent.served_by == ("system time" if memory.health().database == "CockroachDB" else "rows")
    assert (ancient, ancient.served_by) == ([], "rows")


def test_dyknow_in_shuffled_order(memory, public_data):
    def date(text, default):
        return datetime(*(max(int(part), 1) for part in text.split("-")), tzinfo=UTC) if text else default

    with (public_data / "dyknow" / "facts_derived.csv").open(encoding="utf-8", newline="") as file:
        rows = list(csv.DictReader(file))
    spans = [
        (
            f"{row['subject']}/{row['relation']}",
            row["value"],
            date(row["valid_from"], year(1)),
            date(row["valid_to"], None),
        )
        for row in rows
    ]
    spans = [span for span in spans if span[3] is None or span[2] < span[3]]  # a date of only a year can leave none
    random.Random(5).shuffle(spans)
    memory.believe_all(Claim(key, value, valid_from=start, valid_to=stop) for key, value, start, stop in spans)
    checked, end = 0, year(2024)
    for span in spans:
        key, value, start, stop = span
        others = [other for other in spans if other[0] == key and other is not span]
        if not any(other[2] < (stop or end) and start < (other[3] or end) for other in others):
            assert held(memory, key=key, valid_at=start + ((stop or end) - start) / 2) == [value], span
            checked += 1
    assert checked > 900


def test_a_diff_misses_nothing_that_comparing_every_belief_finds(memory, clock):
    rng, beliefs, moments = random.Random(3), [], [clock.now()]
    for step in range(60):
        key, text, opens = f"key{rng.randrange(12)}", f"value {rng.randrange(3)}", rng.choice([-9, 0, 0, 2])
        span = {"valid_from": clock.now() + opens * DAY, "valid_to": rng.choice([None, clock.now() + 3 * DAY])}
        with suppress(ConflictError):
            if beliefs and rng.random() < 0.3:
                rng.choice([memory.support, memory.contradict])(rng.choice(beliefs).id)
            else:
                beliefs.append(memory.dispute(key, text) if rng.random() < 0.1 else memory.believe(key, text, **span))
        for _ in range(2 * (step % 10 == 9)):  # between these two, only the clock moves
            moments.append(clock.now())
            clock.skip(2.2 * DAY)
    whole = {moment: memory.beliefs(known_at=moment, valid_at=moment) for moment in moments}
    for first, last in combinations(moments, 2):
        assert memory.diff(first, last) == past.diff(whole[first], whole[last])
    assert any(memory.diff(*pair) for pair in zip(moments[1::2], moments[2::2], strict=True))


def test_beliefs_are_searched_and_paged_in_the_order_of_their_keys(memory):
    memory.believe_all([Claim(f"city.{n}", f"Straße {n} is {'odd' if n % 2 else 'even'}.") for n in (5, 2, 9, 1, 7)])
    page = memory.beliefs(containing="ODD strasse city.", offset=1, limit=2)
    assert ([belief.key for belief in page], page.total) == (["city.5", "city.7"], 4)
    assert (memory.beliefs(offset=5), memory.beliefs(limit=0).total) == ([], 5)
