"""A trial's memory systems: setting them up, which runs share a build, and what the builds took."""

from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

from memtrial.arms.systems import BuildUsage, SystemBlock, Systems
from memtrial.runner.budget import known_total
from memtrial.sources import LoadedMemory
from memtrial.sources.system import SUFFIX, is_system
from memtrial.suite import Suite
from memtrial.trials.plan import Plan
from memtrial.trials.runs import Run
from memtrial.trials.store.builds import BuildStore
from memtrial.verdicts.calls import Call
from memtrial.verdicts.words import ARMS, Phase
from memtrial_agents.systems.retrieval import read_retrieval


def systems_for(
    suite: Suite, builds: BuildStore, arms: Sequence[LoadedMemory], labels: Iterable[str | None]
) -> Systems | None:
    """None if neither arm is a system. `labels` name the files that a stored version was read from."""
    if not any(is_system(arm.version) for arm in arms):
        return None
    builds.require_table()
    named = [Path(label.split(":")[-1].partition(SUFFIX)[0]) for label in labels if label and SUFFIX in label]
    return Systems(suite, builds, [path.parent for path in (*(arm.path for arm in arms), *named, suite.path) if path])


def build_usage(runs: Sequence[Run], builds: BuildStore) -> dict[str, Any]:
    """By arm: how many builds its runs rest on, and what they took, whenever they were made. None is unknown."""
    note = {}
    for arm in ARMS:
        keys = {
            read_retrieval(run.attempt.retrieval).build for run in runs if run.call.arm is arm and run.attempt.retrieval
        }
        if keys:
            usages = [builds.usage(key) for key in keys]
            amounts: dict[str, list[Any]] = {
                name: [usage and getattr(usage, name) for usage in usages] for name in BuildUsage._fields
            }
            note[arm.value] = {"builds": len(keys)} | {name: known_total(own) for name, own in amounts.items()}
    return note


def replicate_of(plan: Plan, trial_id: str, call: Call) -> object:
    """Each repetition and each confirming pair has its own, or one unlucky build would look like harm on every run.

    Screening's serve later trials too, since they convict nothing.
    """
    arm = call.arm.value if plan.control.id == plan.treatment.id else ""
    return "" if call.phase is Phase.SCREEN else trial_id, call.phase.value, call.number, arm


def builds_for(plan: Plan, trial_id: str, calls: Iterable[Call]) -> Iterator[tuple[SystemBlock, object]]:
    for call in calls if plan.has_system else ():
        if isinstance(block := plan.items[call.subject].block(call.arm), SystemBlock):
            yield block, replicate_of(plan, trial_id, call)
