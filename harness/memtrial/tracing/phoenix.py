"""Publishing a trial to Phoenix: its traces, then for each agent a dataset and two experiments."""

from json import JSONDecodeError

import httpx
from phoenix.client.exceptions import PhoenixException
from phoenix.client.resources.datasets import DatasetUploadError

from memtrial.runner.progress import Report
from memtrial.suite.config import PhoenixSettings
from memtrial.tracing.connection import Connection
from memtrial.tracing.phoenix_experiments import ExperimentPublisher
from memtrial.tracing.phoenix_traces import TracePublisher
from memtrial.tracing.sending import PublishError, Sent
from memtrial.trials.trial import Trial
from memtrial_agents.secrets import redactor
from memtrial_memory.errors import excerpt


def publish_to_phoenix(
    trial: Trial, settings: PhoenixSettings, timeout: float, report: Report
) -> tuple[Sent, dict[str, str]]:
    """Also returns the address of each agent's comparison."""
    total, done = sum(len(case.runs) for case in trial.cases), 0

    def advance(runs: int) -> None:
        nonlocal done
        report("Sending runs", done := done + runs, total)

    with Connection(settings, timeout) as connection:
        try:
            connection.greet()
            traces = TracePublisher(connection, trial, settings.project or trial.plan.name).publish(report)
            called = dict.fromkeys(case.agent for case in trial.cases if case.runs)
            publishers = {agent: ExperimentPublisher(connection, trial, agent, advance) for agent in called}
            comparisons = {agent: publisher.publish() for agent, publisher in publishers.items()}
        except httpx.HTTPStatusError as error:
            why = f"HTTP {error.response.status_code} for {error.request.url.path}"
            raise PublishError(f"Phoenix at {connection.address} answered {why}.") from None
        except (httpx.HTTPError, PhoenixException, DatasetUploadError, JSONDecodeError) as error:
            why = excerpt(redactor()(str(error)), 300)
            raise PublishError(f"Phoenix at {connection.address} cannot take the trial: {why}") from None
    return Sent(connection.address, traces, sum(each.runs_sent for each in publishers.values())), comparisons
