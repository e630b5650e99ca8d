"""Publishing a stored trial to Phoenix or an OTLP collector. The store is the record, and no verdict waits on this."""

import os
import time
from pathlib import Path
from typing import TYPE_CHECKING

from memtrial.tracing.sending import PublishError

if TYPE_CHECKING:
    from memtrial.tracing.publishing import Published
    from memtrial.trials.trial import Trial

__all__ = ["PublishError", "publish", "publish_if_configured"]

_TIMEOUT_AFTER_A_RUN = 15
_MOST_SECONDS_AFTER_A_RUN = 600


def publish(
    trial: "Trial | str | None" = None,
    *,
    suite: str | os.PathLike[str] | None = None,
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
    from memtrial.api import open_store
    from memtrial.location import SUITE_FILE, suite_file
    from memtrial.runner.progress import progress as showing
    from memtrial.tracing.destinations import configured
    from memtrial.tracing.publishing import send
    from memtrial.trials.store import TrialStore
    from memtrial.trials.trial import Trial, read_trial
    from memtrial_memory import InputError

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


def publish_if_configured(trial: "Trial", *, db: str | None = None, namespace: str | None = None) -> "Trial | None":
    """For `memtrial run`, once the verdict is out. Returns the trial with its links, if it went to Phoenix.

    It never raises, not even on Ctrl-C, since that would change the exit code.
    """
    from memtrial.cli.output import warn
    from memtrial_agents.secrets import redactor

    linked = None
    try:
        linked, problems = _publish_after_a_run(trial, db, namespace)
    except KeyboardInterrupt:
        problems = ["Publishing was interrupted."]
    except Exception as error:
        problems = [f"Publishing failed: {redactor()(str(error)) or type(error).__name__}"]
    for problem in problems:
        warn(f"{problem} The verdict stands, and `memtrial publish {trial.id}` can be run later to send the rest.")
    return linked


def _publish_after_a_run(trial: "Trial", db: str | None, namespace: str | None) -> tuple["Trial | None", list[str]]:
    from memtrial.tracing.destinations import configured

    suite = Path(trial.head.invocation.suite_path)
    if not any(case.runs for case in trial.cases) or not any(to := configured(suite)):
        return None, []

    from memtrial.api import open_store
    from memtrial.cli.published import print_published
    from memtrial.runner.progress import progress
    from memtrial.tracing.publishing import send

    deadline = time.monotonic() + _MOST_SECONDS_AFTER_A_RUN
    with open_store(suite, db, namespace) as memory, progress(True) as show:

        def report(doing: str, done: int, total: int | None) -> None:
            if time.monotonic() > deadline and done != total:
                raise PublishError(f"Publishing was stopped after {_MOST_SECONDS_AFTER_A_RUN // 60} minutes.")
            show(doing, done, total)

        published, failures = send(trial, memory, to, _TIMEOUT_AFTER_A_RUN, report)
    print_published(published)
    return published.trial if published.phoenix else None, [str(failure) for failure in failures]
