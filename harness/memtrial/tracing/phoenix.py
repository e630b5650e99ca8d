"""Publishing a trial to Phoenix: its traces, then for each agent a dataset and two experiments."""

from contextlib import closing

from memtrial.runner.progress import Report
from memtrial.suite.config import PhoenixSettings
from memtrial.tracing.connection import Connection
from memtrial.tracing.phoenix_experiments import ExperimentPublisher
from memtrial.tracing.phoenix_traces import TracePublisher
from memtrial.tracing.sending import Sent
from memtrial.trials.trial import Trial


def publish_to_phoenix(
    trial: Trial, settings: PhoenixSettings, timeout: float, report: Report
) -> tuple[Sent, dict[str, str]]:
    """Also returns the address of each agent's comparison."""
    total, done = sum(len(case.runs) for case in trial.cases), 0

    def advance(runs: int) -> None:
        nonlocal done
        report("Sending runs", done := done + runs, total)

    with closing(Connection(settings, timeout)) as connection:
        connection.greet()
        traces = TracePublisher(connection, trial, settings.project or trial.plan.name).publish(report)
        called = dict.fromkeys(case.agent for case in trial.cases if case.runs)
        publishers = {agent: ExperimentPublisher(connection, trial, agent, advance) for agent in called}
        comparisons = {agent: publisher.publish() for agent, publisher in publishers.items()}
    return Sent(connection.address, traces, sum(each.runs_sent for each in publishers.values())), comparisons
