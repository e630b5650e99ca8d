"""Ablation against entries planted in a made-up memory: python benchmarks/planted_entries.py [--tries N] [--seed N]

The search and the schedule of the last trial are the product's own, and every call of both is counted. The agent is a
coin whose bias depends on which entries it is given. --real runs `memtrial.ablate` on files instead.
"""

import asyncio
import json
import random
import secrets
import tempfile
from collections.abc import Collection, Iterator, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from statistics import fmean, median, quantiles
from typing import NamedTuple

import click
from simulated_agents import BROKEN, SOLID, pass_rates

import memtrial
from memtrial.ablation.job import MOST_TRIALS
from memtrial.ablation.lab import SearchCase
from memtrial.ablation.screening import Suspect
from memtrial.ablation.search import Search
from memtrial.causes.probe import NOTHING, Rates, Subset
from memtrial.verdicts.calls import Call, Outcome
from memtrial.verdicts.case import GroupName, Subject, passes
from memtrial.verdicts.decide import decide_case, decide_gate
from memtrial.verdicts.rules import Rules
from memtrial.verdicts.schedule import Schedule
from memtrial.verdicts.words import Arm, Gate, Verdict

ENTRIES, CASES, TARGET = 40, 20, 1000
_EVERYTHING = frozenset(range(ENTRIES))
_LABELS = ("a", "b", "c", "d")
_FLAKY = 0.3
_AGENT = """
import json, random, re
from pathlib import Path

CASES = json.loads(Path(__file__).with_name("cases.json").read_text())

def decide(request):
    case, memory = CASES[int(request.case["id"])], set(map(int, re.findall(r"Rule (\\d+)", request.memory)))
    is_well = all(memory.intersection(each) for each in case["needs"]) and memory.isdisjoint(case["harmed_by"])
    is_right = random.Random(request.seed).random() < (case["good"] if is_well else case["bad"])
    return {"label": request.case["label"] if is_right else "other"}
"""


@dataclass
class Planted:
    """One case. It needs one entry out of each of `needs`, and none of `harmed_by`."""

    good: float
    bad: float
    needs: list[list[int]]
    harmed_by: list[int]

    def pass_rate(self, memory: Subset) -> float:
        is_well = all(memory.intersection(each) for each in self.needs) and memory.isdisjoint(self.harmed_by)
        return self.good if is_well else self.bad


class Noise(NamedTuple):
    """Pass rates. The cases that depend on no entry are solid, flaky or broken, as in the benchmarks of verdicts."""

    solid: float
    fallen: float
    """Of a case that lacks what it needs, or has what harms it."""
    flaky: float = _FLAKY
    planted_flaky: float = 0
    """The share of flaky ones among the cases that depend on an entry."""

    def others(self, rng: random.Random, count: int) -> list[float]:
        return pass_rates(rng, count, self.flaky) if self.flaky else [self.solid] * count

    def planted(self, rng: random.Random) -> float:
        return pass_rates(rng, 1, 1)[0] if rng.random() < self.planted_flaky else self.solid


NOISES = {
    "None": Noise(1, 0, flaky=0),
    "99% → 1%": Noise(SOLID, BROKEN),
    "99% → 20%": Noise(SOLID, 0.2),
    "90% → 5%, none flaky": Noise(0.9, 0.05, flaky=0),
    "99% or flaky → 1%": Noise(SOLID, BROKEN, planted_flaky=_FLAKY),
}


class Result(NamedTuple):
    needed: Collection[int]
    harmful: Collection[int]
    passed: bool
    calls: int


def plant(rng: random.Random, layout: str, noise: str) -> list[Planted]:
    """Three needed entries and a harmful one, anywhere in the memory."""
    rates = NOISES[noise]
    cases = [Planted(rates.planted(rng), rates.fallen, needs=[], harmed_by=[]) for _ in range(CASES)]
    *needed, harmful, copy = rng.sample(range(ENTRIES), 5)
    unused = iter(rng.sample(cases, CASES))

    def some() -> Iterator[Planted]:
        count = {"One case each": 1, "Five cases each": 5}.get(layout) or rng.randint(1, 4)
        return (next(unused) for _ in range(count))

    needs = [[[entry]] for entry in needed]
    if layout == "One has a copy":
        needs[0] = [[needed[0], copy]]
    elif layout == "Two only together":
        needs[:2] = [[[needed[0]], [needed[1]]]]
    for own in needs if layout != "Nothing matters" else ():
        for case in some():
            case.needs = own
    for case in some() if layout != "Nothing matters" else ():
        case.harmed_by = [harmful]
        case.needs = needs[0] if layout == "Harmed cases need one too" else []
    others = list(unused)
    for case, rate in zip(others, rates.others(rng, len(others)), strict=True):
        case.good = rate
    return cases


def judge(cases: Sequence[Planted], result: Result) -> tuple[bool, bool]:
    """Whether it was exact, and whether it named an innocent entry."""
    needs = {frozenset(each) for case in cases for each in case.needs}
    harmful = {entry for case in cases for entry in case.harmed_by}
    is_wrong = bool(set(result.needed).difference(*needs) or set(result.harmful) - harmful)
    found_all = all(len(each.intersection(result.needed)) == 1 for each in needs) and set(result.harmful) == harmful
    return found_all and result.passed and not is_wrong, is_wrong


class SimulatedLab:
    def __init__(self, rng: random.Random, planted: Sequence[Planted]) -> None:
        self.cases = [SearchCase([1], _EVERYTHING, uses_placebos=True)] * CASES
        self.runs: dict[object, bool] = {}
        self._rng, self._planted = rng, planted

    def view(self, case: int, memory: Subset) -> str:
        return str(sum(1 << entry for entry in memory))

    async def wrong(self, case: int, memory: Subset, draw: str, filler: int = 0) -> int:
        return self.run(case, memory, (draw, filler))

    def run(self, case: int, memory: Subset, draw: object) -> bool:
        return self.runs.setdefault((case, memory, draw), self._rng.random() >= self._planted[case].pass_rate(memory))


def simulate(rng: random.Random, planted: Sequence[Planted]) -> Result:
    """As the command does, except that it does not search again after harm that only a group shows."""
    lab = SimulatedLab(rng, planted)
    search = Search(lab, _EVERYTHING, NOTHING)
    asyncio.run(search.screen(range(CASES)))
    asyncio.run(search.follow_up(range(CASES)))
    for _ in range(MOST_TRIALS):
        smaller = search.entries(harms=False)
        passed, suspects = _trial(rng, lab, smaller, search)
        asyncio.run(search.explain(suspects))
        if search.entries(harms=False) == smaller:
            break
    needed = search.entries(harms=False)
    return Result(needed, search.entries(harms=True) - needed, passed and needed == smaller, len(lab.runs))


def _trial(rng: random.Random, lab: SimulatedLab, smaller: Subset, search: Search) -> tuple[bool, list[Suspect]]:
    key = str(rng.random())

    def outcome(call: Call) -> Outcome:
        return Outcome(lab.run(call.subject, smaller if call.arm is Arm.TREATMENT else _EVERYTHING, (key, call)))

    groups = [(GroupName("label", _LABELS[case % len(_LABELS)]),) for case in range(CASES)]
    subjects = [Subject("", groups=own, placebos=True, key=f"{key} {case}") for case, own in enumerate(groups)]
    schedule = Schedule(subjects, Rules(), outcome)
    findings = [decide_case(schedule, case) for case in schedule.cases]
    suspects = []
    for number, (case, finding) in enumerate(zip(schedule.cases, findings, strict=True)):
        harms = finding.verdict is Verdict.HELPED
        if finding.verdict is Verdict.HARMED or (harms and not search.knows_harm_to(number)):
            counts: list[int] = []
            for runs in (case.outcomes(Arm.TREATMENT), case.outcomes(Arm.CONTROL)):
                counts += (len(runs) - passes(runs) if harms else passes(runs), len(runs))
            suspects.append(Suspect((number,), 1, harms, smaller, _EVERYTHING, Rates.of(*counts), proven=True))
    return decide_gate(schedule, findings)[0] is Gate.PASS, suspects


def through_the_product(planted: Sequence[Planted]) -> Result:
    rows = "".join(f"{case},{_LABELS[case % len(_LABELS)]}\n" for case in range(CASES))
    files = {
        "agent.py": _AGENT,
        "cases.json": json.dumps(list(map(asdict, planted))),
        "cases.csv": f"id,label\n{rows}",
        "key.csv": f"id,label\n{rows}",
        "memory.md": "".join(f"- Rule {entry} of the desk.\n" for entry in range(ENTRIES)),
        "memtrial.toml": f'name = "{secrets.token_hex(4)}"\ncases = "cases.csv"\n'
        f"[fields]\nlabel = {json.dumps([*_LABELS, 'other'])}\n"
        '[agents.desk]\ntype = "python"\ntarget = "agent.py:decide"\nanswer_key = "key.csv"\nplacebo = true\n',
    }
    with tempfile.TemporaryDirectory() as folder:
        for name, text in files.items():
            Path(folder, name).write_text(text, encoding="utf-8")
        ablation = memtrial.ablate(folder, Path(folder, "memory.md"))
    needed, harmful = (
        [entry.number - 1 for entry in ablation.entries if entry.verdict == verdict]
        for verdict in ("needed", "harmful")
    )
    return Result(needed, harmful, ablation.gate is Gate.PASS, ablation.calls_made)


LAYOUTS = (
    *("One case each", "One to four cases each", "Five cases each"),
    *("One has a copy", "Two only together", "Harmed cases need one too", "Nothing matters"),
)


@click.command()
@click.option("--tries", default=200, show_default=True, help="For each row.")
@click.option("--seed", type=int, help="Default: a fresh one, which is printed.")
@click.option("--real", is_flag=True, help="Run `memtrial.ablate` itself, which takes about a second a try.")
@click.option("--noise", "noises", type=click.IntRange(0, len(NOISES) - 1), multiple=True, help="Only this noise.")
@click.option("--layout", "layouts", type=click.IntRange(0, len(LAYOUTS) - 1), multiple=True, help="Only this layout.")
def main(tries: int, seed: int | None, real: bool, noises: Sequence[int], layouts: Sequence[int]) -> None:
    seed = secrets.randbelow(10**6) if seed is None else seed
    print(f"Seed {seed}\n")
    print(f"| Noise | Layout | Exact | And in {TARGET:,} calls | Wrong | Median calls | 95th percentile |")
    print("|---|---|---|---|---|---|---|")
    for noise in [list(NOISES)[number] for number in noises] or NOISES:
        for layout in [LAYOUTS[number] for number in layouts] or LAYOUTS:
            rng = random.Random(f"{seed} {noise} {layout}")
            plantings = [plant(rng, layout, noise) for _ in range(tries)]
            results = [through_the_product(each) if real else simulate(rng, each) for each in plantings]
            exact, wrong = zip(*map(judge, plantings, results), strict=True)
            calls = [result.calls for result in results]
            cheap = fmean(is_exact and count <= TARGET for is_exact, count in zip(exact, calls, strict=True))
            most = quantiles(calls, n=20, method="inclusive")[-1] if tries > 1 else calls[0]
            figures = f"{fmean(exact):.1%} | {cheap:.1%} | {fmean(wrong):.1%} | {median(calls):,.0f} | {most:,.0f}"
            print(f"| {noise} | {layout} | {figures} |", flush=True)


if __name__ == "__main__":
    main()
