"""What was published, in the terminal."""

from memtrial.cli.output import say
from memtrial.reports.numbers import plural
from memtrial.tracing.links import trial_links
from memtrial.tracing.publishing import Published


def print_published(published: Published) -> None:
    total = sum(len(case.runs) for case in published.trial.cases)
    if (sent := published.phoenix) and (links := trial_links(published.trial)):
        news = f"Sent {plural(sent.runs, 'run')} and {plural(sent.traces, 'trace')}"
        say(f"Phoenix: {news}. Read back {plural(total, 'run')} with their traces.")
        for agent, url in links.comparisons.items():
            say(f"  {agent}: {url}")
    if sent := published.collector:
        earlier = f" It had accepted the other {total - sent.traces:,} before." if sent.traces < total else ""
        say(f"Collector: Sent {plural(sent.traces, 'trace')} to {sent.address}.{earlier}")
