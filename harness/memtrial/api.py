"""The Python API. The command line and every other front go through it."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from memtrial.location import SUITE_FILE, open_memory
from memtrial.suite import load_suite, suite_file
from memtrial.trials.estimate import Estimate, estimate_job
from memtrial.trials.job import Job, MemorySource
from memtrial.trials.options import Options
from memtrial.trials.store import TrialStore
from memtrial.trials.trial import Trial, read_trial
from memtrial_memory import InputError, Memory

SuitePath = str | os.PathLike[str]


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


def open_store(suite: SuitePath | None, db: str | None, namespace: str | None) -> Memory:
    return open_memory(db, namespace, suite_file(suite).parent if suite else None)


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
    with open_store(suite.path, db, namespace) as memory:
        yield Job(memory, suite, control, treatment, options)
