"""Trials and their reviews, over one open store."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Self, Unpack

from memtrial.api.listings import Listings
from memtrial.arms.spec import ArmSpec
from memtrial.execution.estimate import Estimate, estimate_job
from memtrial.execution.experiment import ExperimentJob
from memtrial.execution.job import TrialJob
from memtrial.experiments.store import ExperimentHead, ExperimentStore
from memtrial.location import SUITE_FILE, open_memory, suite_file
from memtrial.options import (
    AblationArguments,
    AblationOptions,
    CallArguments,
    CallOptions,
    RunArguments,
    RunOptions,
    SuitePath,
)
from memtrial.releases import Promotion, Review, Reviews, Standing
from memtrial.releases.rollback import RollbackPreview, Rollbacks
from memtrial.results import Experiment, Trial, as_trial
from memtrial.runner.progress import progress as showing_progress
from memtrial.sources import MemorySource
from memtrial.suite import Suite, load_suite
from memtrial.trials.acceptance import Acceptance, accept
from memtrial.trials.head import TrialSummary
from memtrial.trials.store import TrialStore
from memtrial_memory import InputError, Memory, NotFoundError, Release

if TYPE_CHECKING:
    from memtrial.ablation.estimate import AblationEstimate
    from memtrial.ablation.job import AblationJob
    from memtrial.ablation.results import Ablation
    from memtrial.causes.findings import Blame
    from memtrial.proposals.job import Proposal
    from memtrial.publishing.publisher import Published
    from memtrial.trials.store.prune import Pruned


class Project:
    """The trials in one namespace of a store. Make it from an open `Memory`, or with `Project.open`.

    Where a method takes a trial, that is a Trial, an id or the start of one. The default is the latest trial.
    After an experiment there is no default, and the error lists its trials.
    """

    def __init__(self, memory: Memory) -> None:
        self.memory = memory
        self._store, self._reviews = TrialStore(memory), Reviews(memory)
        self._experiments, self._listings = ExperimentStore(memory), Listings(memory)

    @classmethod
    def open(
        cls, suite: SuitePath | None = None, *, db: str | None = None, namespace: str | None = None, create: bool = True
    ) -> Self:
        """Open `db`, else MEMTRIAL_DB, else the store beside the suite. Use it in a `with` block, which closes it."""
        return cls(open_memory(db, namespace, suite_file(suite).parent if suite else None, create=create))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.memory.close()

    def run(
        self, suite: SuitePath | Suite, control: MemorySource, treatment: MemorySource, **options: Unpack[RunArguments]
    ) -> Trial:
        """Run every agent of the suite on every case with both memories, or resume doing so."""
        return self._job(suite, control, treatment, options).run()

    def estimate(
        self, suite: SuitePath | Suite, control: MemorySource, treatment: MemorySource, **options: Unpack[RunArguments]
    ) -> Estimate:
        """The calls, cost and time that `run` would take. It makes no call."""
        return estimate_job(self._job(suite, control, treatment, options))

    def experiment(
        self,
        suite: SuitePath | Suite,
        control: MemorySource,
        treatments: Sequence[MemorySource],
        **options: Unpack[RunArguments],
    ) -> Experiment:
        """Run a trial of each treatment against one control, or resume doing so."""
        return self._experiment_job(suite, control, treatments, options).run()

    def estimate_experiment(
        self,
        suite: SuitePath | Suite,
        control: MemorySource,
        treatments: Sequence[MemorySource],
        **options: Unpack[RunArguments],
    ) -> dict[str, Estimate]:
        """What `experiment` would take, by treatment. The first that needs a run of the control counts it."""
        return self._experiment_job(suite, control, treatments, options).estimate()

    def find_experiment(self, id: str | None = None) -> Experiment | None:
        """The stored experiment with this id, or else that of the latest trial. None if there is no such experiment."""
        head = self._experiment_head(id)
        return Experiment(head, [self.load(trial) for trial in head.trials]) if head else None

    def load(self, trial: Trial | str | None = None) -> Trial:
        """A trial as it is stored now."""
        return as_trial(self._store.read(self._id_of(trial)))

    def trials(self, limit: int = 20, offset: int = 0) -> list[TrialSummary]:
        """The stored trials without their cases, the latest first."""
        return self._listings.trials(limit, offset)

    def blame(
        self, trial: Trial | str | None = None, *, holdout: bool = False, **options: Unpack[CallArguments]
    ) -> "Blame":
        """Find the changes that caused a trial's harm."""
        from memtrial.causes.job import blame_trial

        return blame_trial(self.memory, self.load(trial), CallOptions.of(options), holdout)

    def propose(self, trial: Trial | str | None = None, **options: Unpack[CallArguments]) -> "Proposal":
        """Make an edit that removes a trial's harm and keeps its help, and try it on the whole suite."""
        from memtrial.proposals.job import propose_edit

        return propose_edit(self.memory, self.load(trial), CallOptions.of(options))

    def ablate(
        self, suite: SuitePath | Suite, memory: MemorySource, **options: Unpack[AblationArguments]
    ) -> "Ablation":
        """Find which entries of a memory are needed, harmful, unneeded or untested, and try a smaller memory."""
        return self._ablation_job(suite, memory, options).run()

    def estimate_ablation(
        self, suite: SuitePath | Suite, memory: MemorySource, **options: Unpack[AblationArguments]
    ) -> "AblationEstimate":
        """The calls, cost and time that `ablate` would take. It makes no call."""
        from memtrial.ablation.estimate import estimate_ablation

        return estimate_ablation(self._ablation_job(suite, memory, {**options, "fresh": True}))

    def standing(self, trial: Trial | str | None = None) -> Standing:
        """What keeps a trial from being promoted, who has reviewed it, and all that promoting it would do."""
        return self._reviews.standing(self._id_of(trial))

    def awaiting_review(self, trials: Iterable[TrialSummary]) -> list[TrialSummary]:
        """Those of `trials` that could be promoted, and that nobody has reviewed."""
        given = list(trials)
        waiting = self._reviews.waiting(among={trial.id for trial in given})
        return [trial for trial in given if trial.id in waiting]

    def reviews(self) -> list[Review]:
        """Approvals, overrides, rejections and rollbacks, the latest first."""
        return self._reviews.log()

    def promote(
        self,
        trial: Trial | str | None = None,
        *,
        reason: str = "",
        actor: str | None = None,
        override: bool = False,
        seen: str | None = None,
    ) -> Promotion:
        """Move `live` to the treatment of a trial that passed, and apply the change to the beliefs.

        With `seen`, from `standing`, it refuses if what it would do has changed since.
        """
        return self._reviews.promote(self._id_of(trial), reason, actor, override, seen)

    def reject(
        self, trial: Trial | str | None = None, *, reason: str, actor: str | None = None, seen: str | None = None
    ) -> Review:
        """Record that a trial's treatment is not to ship. `seen` is as for `promote`."""
        return self._reviews.reject(self._id_of(trial), reason, actor, seen)

    def accept(
        self,
        trial: Trial | str | None = None,
        *,
        reason: str,
        cases: Sequence[str] = (),
        groups: Sequence[str] = (),
        untested: bool = False,
        actor: str | None = None,
        suite: SuitePath | None = None,
    ) -> list[Acceptance]:
        """Add rows to accepted.csv beside `suite`, by default the trial's own. They count from the next `run`."""
        from memtrial.causes.relocate import suite_path

        stored = self.load(trial)
        path = suite_file(suite) if suite else suite_path(self.memory, stored.head.invocation)
        if suite and Path(suite).is_dir():
            path = Path(suite, Path(stored.head.invocation.suite_path).name)
        if not path.is_file():
            raise InputError(f"There is no suite at {path}, to write accepted.csv beside. Name it with --suite.")
        cases, groups = ([given] if isinstance(given, str) else given for given in (cases, groups))
        return accept(stored, path, cases, groups, untested, reason, actor)

    def preview_rollback(self, version: str | None = None) -> RollbackPreview:
        """What `rollback` would change and invalidate now, and what stands against it."""
        return Rollbacks(self.memory).preview(version)

    def rollback(
        self,
        version: str | None = None,
        *,
        reason: str = "",
        actor: str | None = None,
        override: bool = False,
        seen: str | None = None,
    ) -> Release:
        """Return `live` to a version that it held before, by default the last.

        With `seen`, from `preview_rollback`, it refuses if what it would do has changed since.
        """
        return Rollbacks(self.memory).roll_back(version, reason, actor, override, seen)

    def publish(
        self,
        trial: Trial | str | None = None,
        *,
        suite: SuitePath | None = None,
        phoenix: str | None = None,
        collector: str | None = None,
        timeout: float = 60,
        again: bool = False,
        progress: bool = False,
    ) -> "Published":
        """Send a trial to Phoenix or an OTLP collector. `suite` names the places, and defaults to the trial's own."""
        from memtrial.publishing.destinations import configured
        from memtrial.publishing.publisher import send

        if not timeout > 0:
            raise InputError("The timeout must be a number of seconds above 0.")
        stored = self.load(trial)
        own = Path(stored.head.invocation.suite_path)
        destinations = configured(suite_file(suite or (own if own.is_file() else SUITE_FILE)), phoenix, collector)
        if not any(destinations):
            raise InputError(
                "There is nowhere to publish to. Give --phoenix URL or --collector URL, add a [phoenix] or [collector] "
                "table with a url to the suite, or set PHOENIX_ENDPOINT or OTEL_EXPORTER_OTLP_ENDPOINT."
            )
        with showing_progress(progress) as show:
            published, failures = send(stored, self.memory, destinations, timeout, show, again)
        if failures:
            raise type(failures[0])(" ".join(map(str, failures)))
        return published

    def prune(self, *, older_than: float = 30, dry_run: bool = False) -> "Pruned":
        """Delete the runs of trials that nobody has run for `older_than` days, and that no review or ref needs."""
        from memtrial.trials.store.prune import prune_trials

        return prune_trials(self.memory, older_than, dry_run)

    def _job(
        self, suite: SuitePath | Suite, control: MemorySource, treatment: MemorySource, given: RunArguments
    ) -> TrialJob:
        options = RunOptions.of(given)
        suite = suite if isinstance(suite, Suite) else load_suite(suite, options.encoding)
        return TrialJob(self.memory, suite, ArmSpec(control), ArmSpec(treatment), options)

    def _experiment_job(
        self, suite: SuitePath | Suite, control: MemorySource, treatments: Sequence[MemorySource], given: RunArguments
    ) -> ExperimentJob:
        if isinstance(treatments, str) or not isinstance(treatments, Sequence):
            raise InputError('The treatments must be a list of memories, such as ["short.md", "long.md"].')
        options = RunOptions.of(given)
        suite = suite if isinstance(suite, Suite) else load_suite(suite, options.encoding)
        return ExperimentJob(self.memory, suite, ArmSpec(control), [ArmSpec(each) for each in treatments], options)

    def _ablation_job(self, suite: SuitePath | Suite, memory: MemorySource, given: AblationArguments) -> "AblationJob":
        from memtrial.ablation.job import AblationJob

        options = AblationOptions.of(given)
        suite = suite if isinstance(suite, Suite) else load_suite(suite, options.encoding)
        return AblationJob(self.memory, suite, memory, options)

    def _experiment_head(self, id: str | None) -> ExperimentHead | None:
        if id is None:
            return next((self._experiments.by_trial().get(latest.id) for latest in self._store.latest(1)), None)
        if head := self._experiments.named(id):
            with suppress(NotFoundError):
                raise InputError(f"{id} starts the ids of {self._store.head(id).id} and {head.id}. Give more of it.")
        return head

    def _id_of(self, trial: Trial | str | None) -> str | None:
        """An experiment's latest trial is only the one that was listed last, so it is never taken for granted."""
        if isinstance(trial, Trial):
            return trial.id
        if head := self._experiment_head(trial):
            choices = (
                f"{id} for {label} ({self._store.head(id).gate})"
                for id, label in zip(head.trials, head.labels[1:], strict=True)
            )
            what = f"{head.id} is an experiment" if trial else f"The latest run was experiment {head.id}"
            raise InputError(f"{what}, which has a trial for each treatment. Name one: {', '.join(choices)}.")
        return trial
