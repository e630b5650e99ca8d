"""`memtrial.publish`: finding a stored trial and its destinations."""

import os
from pathlib import Path

from memtrial.api import open_store
from memtrial.location import SUITE_FILE, suite_file
from memtrial.runner.progress import progress as showing
from memtrial.tracing.destinations import configured
from memtrial.tracing.publishing import Published, send
from memtrial.trials.store import TrialStore
from memtrial.trials.trial import Trial, read_trial
from memtrial_memory import InputError


def publish(
    trial: Trial | str | None = None,
    *,
    suite: str | os.PathLike[str] | None = None,
    db: str | None = None,
    namespace: str | None = None,
    phoenix: str | None = None,
    collector: str | None = None,
    timeout: float = 60,
    again: bool = False,
    progress: bool = False,
) -> Published:
    """Send a trial, by default the latest, to where its suite or the environment says, or only to the addresses given.

    It sends only what is missing, so it can be called again after any failure. `again` sends a collector even the
    traces that it has accepted before. Raises PublishError if a server fails, or is silent for `timeout` seconds.
    """
    if suite and not suite_file(suite).is_file():
        raise InputError(f"There is no suite at {suite}.")
    if not timeout > 0:
        raise InputError("The timeout must be a number of seconds above 0.")
    beside = trial.head.invocation.suite_path if isinstance(trial, Trial) else None
    with open_store(suite or beside, db, namespace) as memory, showing(progress) as report:
        stored = read_trial(TrialStore(memory), trial.id if isinstance(trial, Trial) else trial)
        own = Path(stored.head.invocation.suite_path)
        to = configured(suite_file(suite or (own if own.is_file() else SUITE_FILE)), phoenix, collector)
        if not any(to):
            raise InputError(
                "There is nowhere to publish to. Give --phoenix URL or --collector URL, add a [phoenix] or [collector] "
                "table with a url to the suite, or set PHOENIX_ENDPOINT or OTEL_EXPORTER_OTLP_ENDPOINT."
            )
        published, failures = send(stored, memory, to, timeout, report, again)
    if failures:
        raise type(failures[0])(" ".join(map(str, failures)))
    return published
