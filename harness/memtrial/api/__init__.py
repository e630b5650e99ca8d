"""The Python API. Each function opens the store, calls the `Project` method of the same name, and closes it again.

The command line, the review app, the MCP server and the pytest plug-in all go through here.
"""

from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, TypeVar, Unpack

from memtrial.api.project import Project
from memtrial.execution.estimate import Estimate
from memtrial.location import SUITE_FILE, suite_file
from memtrial.options import (
    AblationArguments,
    AblationOptions,
    RunArguments,
    RunOptions,
    StoreAndCallArguments,
    StoreArguments,
    SuitePath,
)
from memtrial.releases import Promotion, Review, Standing
from memtrial.releases.rollback import RollbackPreview
from memtrial.results import Experiment, Trial
from memtrial.sources import MemorySource
from memtrial.suite import load_suite
from memtrial.trials.acceptance import Acceptance
from memtrial.trials.head import TrialSummary
from memtrial_memory import InputError, Release
from memtrial_memory.internal import not_one_of

if TYPE_CHECKING:
    from memtrial.ablation.estimate import AblationEstimate
    from memtrial.ablation.results import Ablation
    from memtrial.causes.findings import Blame
    from memtrial.proposals.job import Proposal
    from memtrial.publishing.publisher import Published
    from memtrial.trials.store.prune import Pruned

__all__ = ["Project", "Promotion", "Review", "RollbackPreview", "Standing", "TrialSummary"]

T = TypeVar("T")
_STORE_ARGUMENTS = tuple(StoreArguments.__annotations__)


def run(
    suite: SuitePath = SUITE_FILE,
    control: MemorySource | None = None,
    treatment: MemorySource | None = None,
    *,
    db: str | None = None,
    namespace: str | None = None,
    **options: Unpack[RunArguments],
) -> Trial:
    """Run every agent of the suite on every case with both memories, or resume doing so.

    The options are those of `memtrial run`, such as `quick=True`, `confirm=False`, `agents=["triage"]` or
    `max_cost=2.0`. Bad input raises InputError before any call.
    """
    return _compare(Project.run, suite, control, treatment, db, namespace, options)


def estimate(
    suite: SuitePath = SUITE_FILE,
    control: MemorySource | None = None,
    treatment: MemorySource | None = None,
    *,
    db: str | None = None,
    namespace: str | None = None,
    **options: Unpack[RunArguments],
) -> Estimate:
    """The calls, cost and time that `run` would take with the same arguments. It makes no call."""
    return _compare(Project.estimate, suite, control, treatment, db, namespace, options)


def experiment(
    suite: SuitePath = SUITE_FILE,
    control: MemorySource | None = None,
    treatments: Sequence[MemorySource] | None = None,
    *,
    db: str | None = None,
    namespace: str | None = None,
    **options: Unpack[RunArguments],
) -> Experiment:
    """Run a trial of each treatment against one control, or resume doing so. The options are those of `run`.

    The trials share the control's screening runs, one error budget, and `max_calls` and `max_cost`.
    """
    if control is None or treatments is None:
        raise InputError('An experiment needs both control= and treatments=. Write "none" for no memory.')
    return _compare(Project.experiment, suite, control, treatments, db, namespace, options)


def estimate_experiment(
    suite: SuitePath,
    control: MemorySource,
    treatments: Sequence[MemorySource],
    *,
    db: str | None = None,
    namespace: str | None = None,
    **options: Unpack[RunArguments],
) -> dict[str, Estimate]:
    return _compare(Project.estimate_experiment, suite, control, treatments, db, namespace, options)


def load(
    trial: str | None = None, *, suite: SuitePath | None = None, db: str | None = None, namespace: str | None = None
) -> Trial:
    """A stored trial by its id, or the latest. `suite` only says where the default store is."""
    with Project.open(suite, db=db, namespace=namespace, create=False) as project:
        return project.load(trial)


def blame(
    trial: Trial | str | None = None, *, holdout: bool = False, **options: Unpack[StoreAndCallArguments]
) -> "Blame":
    """Find the changes that caused a trial's harm. The default is the latest trial.

    Held-out cases are left alone unless `holdout` is set. Once blame has seen them, they no longer count as held out.
    """
    where, calling = _split(options)
    with _open(trial, where) as project:
        return project.blame(trial, holdout=holdout, **calling)


def propose(trial: Trial | str | None = None, **options: Unpack[StoreAndCallArguments]) -> "Proposal":
    """Make an edit that removes a trial's harm and keeps its help, and try it on the whole suite. Nothing ships.

    Raises NoProposalError if no such edit is found.
    """
    where, calling = _split(options)
    with _open(trial, where) as project:
        return project.propose(trial, **calling)


def ablate(
    suite: SuitePath,
    memory: MemorySource,
    *,
    db: str | None = None,
    namespace: str | None = None,
    **options: Unpack[AblationArguments],
) -> "Ablation":
    """Find which entries of a memory are needed, harmful, unneeded or untested, or resume doing so.

    The memory without its harmful and unneeded entries gets a trial of its own. Nothing ships, and no file changes.
    """
    loaded = load_suite(suite, AblationOptions.of(options).encoding)
    with Project.open(loaded.path, db=db, namespace=namespace) as project:
        return project.ablate(loaded, memory, **options)


def estimate_ablation(
    suite: SuitePath,
    memory: MemorySource,
    *,
    db: str | None = None,
    namespace: str | None = None,
    **options: Unpack[AblationArguments],
) -> "AblationEstimate":
    """The calls, cost and time that `ablate` would take with the same arguments. It makes no call."""
    loaded = load_suite(suite, AblationOptions.of(options).encoding)
    with Project.open(loaded.path, db=db, namespace=namespace) as project:
        return project.estimate_ablation(loaded, memory, **options)


def promote(
    trial: Trial | str | None = None,
    *,
    reason: str = "",
    actor: str | None = None,
    override: bool = False,
    seen: str | None = None,
    **where: Unpack[StoreArguments],
) -> Promotion:
    """Move `live` to the treatment of a trial that passed, and apply the change to the beliefs.

    Raises ConflictError, changing nothing, unless the trial passed on the whole suite, its control is live, and no
    rejection or failure stands against its treatment. `override` sets those rules aside, needs a reason, and is logged.
    With `seen`, from `Project.standing`, it also refuses if what it would do has changed since.
    For a memory system it only records the approval.
    """
    with _open(trial, where) as project:
        return project.promote(trial, reason=reason, actor=actor, override=override, seen=seen)


def reject(
    trial: Trial | str | None = None, *, reason: str, actor: str | None = None, **where: Unpack[StoreArguments]
) -> Review:
    """Record that a trial's treatment is not to ship."""
    with _open(trial, where) as project:
        return project.reject(trial, reason=reason, actor=actor)


def accept(
    trial: Trial | str | None = None,
    *,
    reason: str,
    cases: Sequence[str] = (),
    groups: Sequence[str] = (),
    untested: bool = False,
    actor: str | None = None,
    **where: Unpack[StoreArguments],
) -> list[Acceptance]:
    """Let the harm to `cases` or `groups`, or with `untested` what the trial could not test, through the gate.

    A group is named as "queue=refund".
    It adds rows to accepted.csv beside the suite. They count from the next `run`, and lapse when the edit changes.
    """
    with _open(trial, where) as project:
        return project.accept(
            trial, reason=reason, cases=cases, groups=groups, untested=untested, actor=actor, suite=where.get("suite")
        )


def rollback(
    version: str | None = None,
    *,
    reason: str = "",
    actor: str | None = None,
    override: bool = False,
    **where: Unpack[StoreArguments],
) -> Release:
    """Return `live` to a version that it held before, by default the last. No decision becomes valid again.

    A version that was rejected or failed a trial needs `override` and a reason, which are logged.
    """
    with _open(None, where) as project:
        return project.rollback(version, reason=reason, actor=actor, override=override)


def publish(
    trial: Trial | str | None = None,
    *,
    suite: SuitePath | None = None,
    db: str | None = None,
    namespace: str | None = None,
    phoenix: str | None = None,
    collector: str | None = None,
    timeout: float = 60,
    again: bool = False,
    progress: bool = False,
) -> "Published":
    """Send a trial, by default the latest, to where its suite or the environment says, or only to the addresses given.

    It sends only what is missing, so it can be called again after any failure. `again` sends a collector even the
    traces that it has accepted before. Raises PublishError if a server fails, or is silent for `timeout` seconds.
    """
    if suite and not suite_file(suite).is_file():
        raise InputError(f"There is no suite at {suite}.")
    with _open(trial, {"suite": suite, "db": db, "namespace": namespace}) as project:
        return project.publish(
            trial, suite=suite, phoenix=phoenix, collector=collector, timeout=timeout, again=again, progress=progress
        )


def prune(*, older_than: float = 30, dry_run: bool = False, **where: Unpack[StoreArguments]) -> "Pruned":
    """Delete the runs of trials that nobody has run for `older_than` days. With `dry_run`, only say which.

    A pruned trial keeps its verdicts and versions, and loading it raises NotFoundError. Trials that are running, that
    someone has reviewed, or whose treatment a ref points at stay whole.
    """
    with _open(None, where) as project:
        return project.prune(older_than=older_than, dry_run=dry_run)


def _compare(
    method: Callable[..., T],
    path: SuitePath,
    control: MemorySource | None,
    treatment: MemorySource | Sequence[MemorySource] | None,
    db: str | None,
    namespace: str | None,
    options: RunArguments,
) -> T:
    """The options and the suite are checked first, so that a mistake in them makes no store."""
    if control is None or treatment is None:
        raise InputError('A trial needs both control= and treatment=. Write "none" for no memory.')
    suite = load_suite(path, RunOptions.of(options).encoding)
    with Project.open(suite.path, db=db, namespace=namespace) as project:
        return method(project, suite, control, treatment, **options)


def _split(options: Mapping[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
    """The options that say where the store is, and the rest."""
    rest = dict(options)
    return {name: rest.pop(name, None) for name in _STORE_ARGUMENTS}, rest


def _open(trial: Trial | str | None, where: Mapping[str, Any]) -> Project:
    """A Trial knows the suite that its default store is beside."""
    for unknown in sorted(where.keys() - _STORE_ARGUMENTS):
        raise InputError(f"There is no such option: {not_one_of(unknown, _STORE_ARGUMENTS)}")
    suite = where.get("suite") or (trial.head.invocation.suite_path if isinstance(trial, Trial) else None)
    return Project.open(suite, db=where.get("db"), namespace=where.get("namespace"), create=False)
