"""Publishing from the command line. Every run imports this, so what does the sending is imported later."""

import time
from pathlib import Path
from typing import TYPE_CHECKING

from memtrial.api import Project
from memtrial.cli.output import say, warn
from memtrial.publishing.sending import PublishError
from memtrial.results import Trial
from memtrial.runner.progress import progress
from memtrial.wording import plural
from memtrial_agents.core.secrets import redactor

if TYPE_CHECKING:
    from memtrial.publishing.publisher import Published

_TIMEOUT_AFTER_A_RUN = 15
_MOST_SECONDS_AFTER_A_RUN = 600


def publish_if_configured(trial: Trial, *, db: str | None = None, namespace: str | None = None) -> Trial | None:
    """For `memtrial run`, once the verdict is out. Returns the trial with its links, if it went to Phoenix.

    It never raises, not even on Ctrl-C, since that would change the exit code.
    """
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


def _publish_after_a_run(trial: Trial, db: str | None, namespace: str | None) -> tuple[Trial | None, list[str]]:
    from memtrial.publishing.destinations import configured

    suite = Path(trial.head.invocation.suite_path)
    if not any(case.runs for case in trial.cases) or not any(to := configured(suite)):
        return None, []

    from memtrial.publishing.publisher import send

    deadline = time.monotonic() + _MOST_SECONDS_AFTER_A_RUN
    with Project.open(suite, db=db, namespace=namespace, create=False) as project, progress(True) as show:

        def report(doing: str, done: int, total: int | None) -> None:
            if time.monotonic() > deadline and done != total:
                raise PublishError(f"Publishing was stopped after {_MOST_SECONDS_AFTER_A_RUN // 60} minutes.")
            show(doing, done, total)

        published, failures = send(trial, project.memory, to, _TIMEOUT_AFTER_A_RUN, report)
    print_published(published)
    return published.trial if published.phoenix else None, [str(failure) for failure in failures]


def print_published(published: "Published") -> None:
    from memtrial.trials.links import trial_links

    total = sum(len(case.runs) for case in published.trial.cases)
    placebos = sum(len(case.placebo_runs) for case in published.trial.cases)
    if (sent := published.phoenix) and (links := trial_links(published.trial)):
        news = f"Sent {plural(sent.runs, 'run')} and {plural(sent.traces, 'trace')}"
        more = f", and the traces of {plural(placebos, 'placebo run')}" if placebos else ""
        say(f"Phoenix: {news}. Read back {plural(total, 'run')} with their traces{more}.")
        for agent, url in links.comparisons.items():
            say(f"  {agent}: {url}")
    if sent := published.collector:
        others = total + placebos - sent.traces
        earlier = f" It had accepted the other {others:,} before." if others > 0 else ""
        say(f"Collector: Sent {plural(sent.traces, 'trace')} to {sent.address}.{earlier}")
