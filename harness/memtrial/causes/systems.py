"""Building a stored trial's systems again, with some of their changes."""

from collections.abc import Sequence
from functools import partial

from memtrial.arms.systems import Systems
from memtrial.causes.relocate import suite_path, working_folder
from memtrial.execution.systems import systems_for
from memtrial.results import Trial
from memtrial.sources import LoadedMemory
from memtrial.sources.system import is_system, system_of
from memtrial.suite import load_suite
from memtrial.trials.store.builds import BuildStore
from memtrial_memory import InputError, Memory, Version


def systems_of(memory: Memory, trial: Trial) -> Systems | None:
    """None if its arms are no systems."""
    plan, invocation = trial.plan, trial.head.invocation
    if not plan.has_system:
        return None
    arms = (plan.control, plan.treatment)
    if not all(map(is_system, arms)) or len({system_of(arm).type for arm in arms}) > 1:
        raise InputError(
            "The two arms are different kinds of memory, so there is no option to single out. "
            f"`memtrial report {trial.id}` says where each harmed case broke."
        )
    suite = load_suite(suite_path(memory, invocation), invocation.encoding)
    folder = working_folder(memory, invocation)
    labels = [str(folder / label.split(":")[-1]) for label in (invocation.control_label, invocation.treatment_label)]
    builds = BuildStore(memory.namespace, suite.settings.reuse_days)
    systems = systems_for(suite, builds, [LoadedMemory(arm, "") for arm in arms], labels)
    assert systems
    for item in plan.items:
        if (
            item.case_id not in suite.cases.by_id
            or systems.block(plan.treatment, item.agent, item.case).id != item.treatment.id
        ):
            raise InputError(
                "The history, the cases, or a system's packages or variables have changed. Run the trial again first."
            )
    systems.is_incomplete = partial(_is_incomplete, arms)
    return systems


def _is_incomplete(arms: Sequence[Version], version: Version) -> bool:
    """Whether it lacks its code, or an option that its code has always had."""
    keys = [{each.key for each in arm.entries} for arm in arms if system_of(arm).code == system_of(version).code]
    return not keys or bool(set.intersection(*keys) - {each.key for each in version.entries})
