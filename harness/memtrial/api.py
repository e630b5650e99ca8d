"""The Python API. The command line and every other front go through it."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

from memtrial.location import SUITE_FILE, open_memory, suite_file
from memtrial.suite import load_suite
from memtrial.trials.estimate import Estimate, estimate_job
from memtrial.trials.job import Job, MemorySource
from memtrial.trials.options import CallOptions, Options
from memtrial.trials.store import TrialStore
from memtrial.trials.trial import Trial, read_trial
from memtrial_memory import InputError, Memory
from memtrial_memory.errors import not_one_of

if TYPE_CHECKING:
    from memtrial.causes.findings import Blame
    from memtrial.proposals.job import Proposal
    from memtrial.proposals.reviews import Review, Reviews
    from memtrial_memory.beliefs.release import Release

SuitePath = str | os.PathLike[str]
_WHERE = ("suite", "db", "namespace")


def run(
    suite: SuitePath = SUITE_FILE,
    control: MemorySource | None = None,
    treatment: MemorySource | None = None,
    *,
    db: str | None = None,
    namespace: str | None = None,
    **options: Any,
) -> Trial:
    """Run every agent of the suite on every case with both memories, or resume doing so.

    The options are those of `memtrial run`, such as `quick=True`, `confirm=False`, `agents=["triage"]` or
    `max_cost=2.0`. Bad input raises InputError before any call.
    """
    with _job(suite, control, treatment, db, namespace, options) as job:
        return job.run()


def estimate(
    suite: SuitePath = SUITE_FILE,
    control: MemorySource | None = None,
    treatment: MemorySource | None = None,
    *,
    db: str | None = None,
    namespace: str | None = None,
    **options: Any,
) -> Estimate:
    """The calls, cost and time that `run` would take with the same arguments. It makes no call."""
    with _job(suite, control, treatment, db, namespace, options) as job:
        return estimate_job(job)


def load(
    trial: str | None = None, *, suite: SuitePath | None = None, db: str | None = None, namespace: str | None = None
) -> Trial:
    """A stored trial by its id, or the latest. `suite` only says where the default store is."""
    with open_store(suite, db, namespace) as memory:
        return read_trial(TrialStore(memory), trial)


def blame(trial: Trial | str | None = None, *, holdout: bool = False, **options: Any) -> "Blame":
    """Find the changes that caused a trial's harm. The default is the latest trial.

    Held-out cases are left alone unless `holdout`, which spends them. The options say where the store is, as for
    `load`, and how to call: `concurrency`, `max_calls`, `max_cost` and `dask`.
    """
    from memtrial.causes.job import blame_trial

    with _stored(trial, options) as (memory, stored):
        return blame_trial(memory, stored, CallOptions.of(options), holdout)


def propose(trial: Trial | str | None = None, **options: Any) -> "Proposal":
    """Make an edit that removes a trial's harm and keeps its help, and try it on the whole suite. Nothing ships.

    The options are those of `blame`. Raises NoProposalError if no such edit is found.
    """
    from memtrial.proposals.job import propose_edit

    with _stored(trial, options) as (memory, stored):
        return propose_edit(memory, stored, CallOptions.of(options))


def promote(
    trial: Trial | str | None = None,
    *,
    reason: str = "",
    actor: str | None = None,
    override: bool = False,
    **where: Any,
) -> "Release":
    """Move `live` to the treatment of a trial that passed, and apply the change to the beliefs.

    Raises ConflictError, changing nothing, unless the trial passed on the whole suite and its control is live.
    `override` sets those rules aside, needs a reason, and is logged.
    """
    with _reviews(trial, where) as reviews:
        return reviews.promote(_id_of(trial), reason, actor, override)


def reject(trial: Trial | str | None = None, *, reason: str, actor: str | None = None, **where: Any) -> "Review":
    """Record that a trial's treatment is not to ship."""
    with _reviews(trial, where) as reviews:
        return reviews.reject(_id_of(trial), reason, actor)


def rollback(version: str | None = None, *, reason: str = "", actor: str | None = None, **where: Any) -> "Release":
    """Return `live` to a version that it held before, by default the last. No decision becomes valid again."""
    with _reviews(None, where) as reviews:
        return reviews.rollback(version, reason, actor)


def open_store(suite: SuitePath | None, db: str | None, namespace: str | None, create: bool = False) -> Memory:
    return open_memory(db, namespace, suite_file(suite).parent if suite else None, create=create)


@contextmanager
def _job(
    path: SuitePath,
    control: MemorySource | None,
    treatment: MemorySource | None,
    db: str | None,
    namespace: str | None,
    given: dict[str, Any],
) -> Iterator[Job]:
    if control is None or treatment is None:
        raise InputError('A trial needs both control= and treatment=. Write "none" for no memory.')
    options, suite = Options.of(given), load_suite(path)
    with open_store(suite.path, db, namespace, create=True) as memory:
        yield Job(memory, suite, control, treatment, options)


def _id_of(trial: Trial | str | None) -> str | None:
    return trial.id if isinstance(trial, Trial) else trial


def _store_of(trial: Trial | str | None, options: dict[str, Any]) -> Memory:
    """Takes `suite`, `db` and `namespace` out of the options. A Trial knows the suite that its default store is by."""
    suite = options.pop("suite", None) or (trial.head.invocation.suite_path if isinstance(trial, Trial) else None)
    return open_store(suite, options.pop("db", None), options.pop("namespace", None))


@contextmanager
def _stored(trial: Trial | str | None, options: dict[str, Any]) -> Iterator[tuple[Memory, Trial]]:
    with _store_of(trial, options) as memory:
        yield memory, read_trial(TrialStore(memory), _id_of(trial))


@contextmanager
def _reviews(trial: Trial | str | None, where: dict[str, Any]) -> Iterator["Reviews"]:
    from memtrial.proposals.reviews import Reviews

    for unknown in sorted(where.keys() - _WHERE):
        raise InputError(f"There is no such option: {not_one_of(unknown, _WHERE)}")
    with _store_of(trial, where) as memory:
        yield Reviews(memory)
