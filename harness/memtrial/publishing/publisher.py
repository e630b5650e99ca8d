"""Sending a stored trial to each of its destinations."""

from dataclasses import dataclass, replace

from memtrial.publishing.destinations import Destinations
from memtrial.publishing.sending import PublishError, Sent
from memtrial.results import Trial
from memtrial.runner.progress import ShowProgress
from memtrial.trials.links import NOTE
from memtrial.trials.store import TrialStore
from memtrial_memory import InputError, Memory


@dataclass(frozen=True)
class Published:
    trial: Trial
    """Its reports now link to Phoenix, if it went there."""
    phoenix: Sent | None = None
    collector: Sent | None = None


def send(
    trial: Trial, memory: Memory, to: Destinations, timeout: float, report: ShowProgress, again: bool = False
) -> tuple[Published, list[PublishError | InputError]]:
    """A destination that fails does not hold up the other."""
    if trial.plan.erased:
        raise InputError(f"Text was erased from the memory of trial {trial.id}, so it can no longer be published.")
    published, failures = Published(trial), list[PublishError | InputError]()
    if to.phoenix:
        from memtrial.publishing.phoenix import publish_to_phoenix

        try:
            sent, comparisons = publish_to_phoenix(trial, to.phoenix, timeout, report)
        except (PublishError, InputError) as error:
            failures.append(error)
        else:
            note = {"url": sent.address, "comparisons": comparisons}
            TrialStore(memory).set_note(trial.id, NOTE, note)
            published = Published(replace(trial, notes={**trial.notes, NOTE: note}), sent)
    if to.collector:
        from memtrial.publishing.collector import publish_to_collector

        try:
            sent = publish_to_collector(trial, to.collector, memory.namespace, timeout, report, again)
        except (PublishError, InputError) as error:
            failures.append(error)
        else:
            published = replace(published, collector=sent)
    return published, failures
