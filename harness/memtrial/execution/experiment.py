"""Running an experiment: a trial for each treatment, one after another, under one budget of calls and of errors."""

from collections import deque
from collections.abc import Iterator, Sequence

from memtrial.arms.spec import ArmSpec
from memtrial.execution.estimate import Estimate, estimate_job
from memtrial.execution.job import TrialJob
from memtrial.experiments.store import ExperimentHead, ExperimentStore
from memtrial.files.text import display_name
from memtrial.options import RunOptions
from memtrial.results import Experiment, Trial
from memtrial.runner.budget import Budget
from memtrial.runner.results import AT_FIRST_HARM, INTERRUPTED, Stop
from memtrial.suite import Suite
from memtrial.trials.format1 import plan_hashes
from memtrial.trials.plan import Plan, PlannedCase
from memtrial.trials.runs import Origin, Run
from memtrial.trials.store import TrialStore
from memtrial.trials.store.lease import TrialLease
from memtrial.verdicts.calls import Call
from memtrial.verdicts.words import Arm, Gate, Phase, Reason, Status
from memtrial_memory import InputError, Memory
from memtrial_memory.internal import content_hash

MOST_TREATMENTS = 20


class ExperimentJob:
    """Making one reads and checks every treatment, and calls nothing."""

    def __init__(
        self, memory: Memory, suite: Suite, control: ArmSpec, treatments: Sequence[ArmSpec], options: RunOptions
    ) -> None:
        if not 2 <= len(treatments) <= MOST_TREATMENTS:
            raise InputError(
                f"An experiment takes from 2 to {MOST_TREATMENTS} treatments, not {len(treatments):,}. "
                + ("For one, run a trial." if len(treatments) < 2 else "Leave some out.")
            )
        self._memory, self._options, self._suite = memory, options, display_name(suite.path)
        self._store = ExperimentStore(memory)
        self._store.require_table()
        files = suite.memory_files
        rivals = [each.load(memory, suite.settings.encoding, files) for each in treatments] if files else []
        self._waiting = deque(TrialJob(memory, suite, control, each, options, rivals=rivals) for each in treatments)
        first, *others = self._waiting
        sources = [*first.sources, *(job.sources[1] for job in others)]
        self._exact_sources = [*first.exact_sources, *(job.exact_sources[1] for job in others)]
        self._labels = [arm.label or source for arm, source in zip((control, *treatments), sources, strict=True)]
        self._command = options.command(self._suite, *sources)
        hashes = [plan_hashes(job.plan) for job in self._waiting]
        _require_distinct(self._labels, [job.plan for job in self._waiting], [each.calls for each in hashes])
        self._plan_hash = content_hash(sorted(hashes))
        self._done: list[Trial] = []
        self._head: ExperimentHead | None = None
        self._budget: Budget | None = None

    def estimate(self) -> dict[str, Estimate]:
        """By treatment. The control's screening is counted for the first one that needs it."""
        self._join()
        estimates, screened = {}, set[tuple[str, str]]()
        for label, job in zip(self._labels[1:], self._waiting, strict=True):
            places = {subject: _control_of(item) for subject, item in _affected(job.plan)}
            estimates[label] = estimate_job(job, {subject for subject, place in places.items() if place in screened})
            screened.update(places.values())
        return estimates

    def run(self) -> Experiment:
        lease = TrialLease(self._memory.namespace, self._plan_hash)
        with lease.held(wait=not self._options.fresh, say=self._options.progress):
            self._join()
            try:
                while self._waiting:
                    self._run_next(self._fail_fast_stop())
            except (KeyboardInterrupt, InputError) as error:
                stop = Stop("An earlier trial could not run.") if isinstance(error, InputError) else INTERRUPTED
                if self._head and self._waiting:  # the trials that never began would otherwise be listed as running
                    self._waiting.popleft()
                    while self._waiting:
                        self._run_next(stop)
                raise
            return Experiment(self._stored_head(), self._done)

    def _join(self) -> None:
        """A trial that has finished is kept while the experiment has not, so that no treatment gets a second roll."""
        earlier, trials = self._store.with_plan(self._plan_hash), TrialStore(self._memory)
        begun = earlier.trials if earlier and not all(trials.head(id).finished for id in earlier.trials) else ()
        exact_command = self._options.command(self._suite, *self._exact_sources)
        for job in self._waiting:
            job.join(self._waiting, self._command, exact_command, begun)

    def _run_next(self, stop: Stop | None) -> None:
        job = self._waiting[0]
        if self._done:
            job.cache.share(_control_runs(self._done, job.plan))
        self._done.append(job.run(stop, self._before_calls))
        self._waiting.popleft()

    def _fail_fast_stop(self) -> Stop | None:
        has_failed = self._options.fail_fast and any(trial.gate is Gate.FAIL for trial in self._done)
        return AT_FIRST_HARM if has_failed else None

    def _before_calls(self, budget: Budget) -> None:
        self._stored_head()
        if self._budget:
            budget.follow(self._budget)
        self._budget = budget

    def _stored_head(self) -> ExperimentHead:
        """Every trial is stored before the first call, so that a killed experiment is whole, with --fresh too."""
        if not self._head:
            ids = [*(trial.id for trial in self._done), *(job.reserve() for job in self._waiting)]
            self._head = self._store.add(self._plan_hash, ids, self._labels, self._command)
        return self._head


def _require_distinct(labels: Sequence[str], plans: Sequence[Plan], calls_hashes: Sequence[str]) -> None:
    seen: dict[str, str] = {}
    for label, plan, calls_hash in zip(labels[1:], plans, calls_hashes, strict=True):
        if not plan.is_edit:
            raise InputError(
                f"The treatment {label} is the same memory as the control, {labels[0]}. Leave it out: the control "
                "has a row of its own in the table."
            )
        if calls_hash in seen:
            same = f"{label} is given twice" if seen[calls_hash] == label else f"{label} repeats {seen[calls_hash]}"
            raise InputError(f"The treatment {same}. Give each memory once, since each takes a part of the budget.")
        seen[calls_hash] = label


def _affected(plan: Plan) -> Iterator[tuple[int, PlannedCase]]:
    return ((index, item) for index, item in enumerate(plan.items) if plan.subjects[index].affected)


def _control_of(item: PlannedCase) -> tuple[str, str]:
    return item.agent.name, item.reuse_key(Arm.CONTROL)


def _control_runs(done: Sequence[Trial], plan: Plan) -> dict[Call, Run]:
    """The screening runs that earlier trials lend to this one. They count as reused, so they never convict.

    A case lends all of its runs or none. An outage in one trial then spoils no other, and flatters no arm.
    """
    lent: dict[tuple[str, str], list[Run]] = {}
    for case in (case for trial in done for case in trial.cases if case.reason is not Reason.ERRORS):
        runs = [run for run in case.runs if run.call.phase is Phase.SCREEN and run.call.arm is Arm.CONTROL]
        if all(run.status is Status.ANSWERED for run in runs):
            place = _control_of(case.item)
            lent[place] = max(lent.get(place, []), runs, key=len)
    borrowed = (
        run._replace(call=run.call._replace(subject=subject), origin=Origin.REUSED)
        for subject, item in _affected(plan)
        for run in lent.get(_control_of(item), ())
    )
    return {run.call: run for run in borrowed}
