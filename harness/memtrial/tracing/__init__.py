"""Publishing a stored trial to Phoenix or an OTLP collector. The store is the record, and no verdict waits on this."""

from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from memtrial.trials.trial import Trial

__all__ = ["publish_if_configured"]


def publish_if_configured(trial: "Trial", *, db: str | None = None, namespace: str | None = None) -> "Trial | None":
    """For `memtrial run`, once the verdict is out. Returns the trial with its links, if it has gained any."""
    from memtrial.cli.output import warn
    from memtrial.tracing.destinations import configured

    if configured(Path(trial.head.invocation.suite_path)):
        warn("This build cannot publish yet.")
    return None
