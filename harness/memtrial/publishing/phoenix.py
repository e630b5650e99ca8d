"""Publishing a trial to Phoenix: its traces, then for each agent a dataset and two experiments."""

from contextlib import closing

from memtrial.publishing.connection import Connection
from memtrial.publishing.phoenix_experiments import ExperimentPublisher
from memtrial.publishing.phoenix_traces import TracePublisher
from memtrial.publishing.sending import Sent
from memtrial.results import Trial
from memtrial.runner.progress import ShowProgress
from memtrial.suite.config import PhoenixSettings


def publish_to_phoenix(
    trial: Trial, settings: PhoenixSettings, timeout: float, report: ShowProgress
) -> tuple[Sent, dict[str, str]]:
    """Also returns the address of each agent's comparison."""
    total, done = sum(len(case.runs) for case in trial.cases), 0

    def advance(runs: int) -> None:
        nonlocal done
        report("Sending runs", done := done + runs, total)

    with closing(Connection(settings, timeout)) as connection:
        connection.check_version()
        traces = TracePublisher(connection, trial, settings.project or trial.plan.name).publish(report)
        called = dict.fromkeys(case.agent for case in trial.cases if case.runs)
        publishers = {agent: ExperimentPublisher(connection, trial, agent, advance) for agent in called}
        comparisons = {agent: publisher.publish() for agent, publisher in publishers.items()}
    return Sent(connection.address, traces, sum(each.runs_sent for each in publishers.values())), comparisons
