"""Suites of made-up pass rates, played through the product's own schedule and verdicts."""

import random
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from memtrial.verdicts.calls import Call, Outcome
from memtrial.verdicts.case import GroupName, Subject
from memtrial.verdicts.decide import Finding, decide_case, decide_gate
from memtrial.verdicts.rules import Rules
from memtrial.verdicts.schedule import Schedule
from memtrial.verdicts.words import Arm, Gate, Phase

SOLID, BROKEN = 0.99, 0.01
GROUPS = 10
_BROKEN_SHARE = 0.1
_PASS = Outcome(0)


@dataclass(frozen=True)
class Played:
    gate: Gate
    findings: Sequence[Finding]
    calls: int
    screening: dict[Call, Outcome]
    harmed_groups: Sequence[str]


def pass_rates(rng: random.Random, cases: int, flaky: float) -> list[float]:
    """Solid cases first. Then the flaky ones, uniform from 20% to 90%, and a tenth that nearly always fail."""
    flaky_count = round(cases * flaky)
    broken = min(round(cases * _BROKEN_SHARE), cases - flaky_count)
    solid = cases - flaky_count - broken
    return [SOLID] * solid + [rng.uniform(0.2, 0.9) for _ in range(flaky_count)] + [BROKEN] * broken


def play(
    rng: random.Random,
    control: Sequence[float],
    treatment: Sequence[float],
    *,
    agents: int = 1,
    fields: int = 1,
    rules: Rules = Rules(),  # noqa: B008 (frozen)
    stored: Callable[[Call], Outcome | None] = lambda call: None,
    group_of: Callable[[int], int] = lambda case: case % GROUPS,
    fails_every: int = 0,
) -> Played:
    """The rates are dealt to the agents in turn. A case's fields fail independently, and together at its rate.

    Placebos are on, and change nothing. With `fails_every`, the back end gets each nth call wrong, whatever it is.
    """
    trial = rng.random()
    subjects = [
        Subject(
            f"agent{index % agents}",
            fields,
            groups=(GroupName("kind", str(group_of(index // agents))),),
            placebos=True,
            key=f"{trial} {index}",
        )
        for index in range(len(control))
    ]
    schedule = Schedule(subjects, rules, stored)
    rates = {Arm.CONTROL: control, Arm.TREATMENT: treatment}
    field_rates = {arm: [rate ** (1 / fields) for rate in own] for arm, own in rates.items()}
    bits, draw = [1 << index for index in range(fields)], rng.random
    calls, screening = 0, {}
    while schedule.waiting:
        for queue in schedule.ready.values():
            while queue:
                call = queue.popleft()
                calls += 1
                rate = 0 if fails_every and not calls % fails_every else field_rates[call.arm][call.subject]
                wrong = sum([bit for bit in bits if draw() >= rate])
                outcome = Outcome(wrong) if wrong else _PASS
                if call.phase is Phase.SCREEN:
                    screening[call] = outcome
                schedule.record(call, outcome)
    findings = [decide_case(schedule, case) for case in schedule.cases]
    harmed = [group.name.value for group in schedule.groups if group.fails_the_gate and group.name.by]
    return Played(decide_gate(schedule, findings)[0], findings, calls, screening, harmed)


def control_runs_of(earlier: Played) -> Callable[[Call], Outcome | None]:
    """What a later edit of the same memory can reuse."""
    runs = {call: outcome._replace(reused=True) for call, outcome in earlier.screening.items()}
    return lambda call: runs.get(call) if call.arm is Arm.CONTROL else None
