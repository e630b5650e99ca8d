"""The report's templates, filled in."""

from pathlib import Path

from jinja2 import Environment, FileSystemLoader

from memtrial.reports.sentences import what_changed
from memtrial.trials.trial import Trial


def render_html(trial: Trial) -> str:
    templates = Environment(loader=FileSystemLoader(Path(__file__).parent / "templates"), autoescape=True)
    return templates.get_template("report.html").render(trial=trial, what_changed=what_changed)
