"""What the summary of a trial says in the terminal, and says alike in the other reports."""

import re

import pytest

from memtrial.cli.summary import print_trial
from memtrial.reports.markdown import render_markdown
from support.suites import Project

RESUME, MEND = "To resume", "Mend the cause, then run this again"


@pytest.mark.parametrize(
    ("body", "options", "lead"),
    [
        ("return RIGHT", {"max_calls": 1}, RESUME),
        ("raise Unavailable('down')", {}, RESUME),
        ("return {'decison': 'link'}", {}, MEND),
        ("1 / 0", {}, MEND),
    ],
)
def test_it_offers_to_resume_only_what_would_get_further(tmp_path, capsys, body, options, lead):
    trial = Project(tmp_path, body, agent="retries = 0").run(**options)
    print_trial(trial)
    for report in (capsys.readouterr().out, render_markdown(trial), trial.to_html()):
        assert [each for each in (RESUME, MEND) if each in report] == [lead]


def test_the_share_right_leaves_out_the_runs_that_confirm_a_harm(tmp_path, capsys):
    trial = Project(tmp_path, "return Reply(WRONG if edited and case == 'C0' else RIGHT, cost=0.01)", cases=4).run()
    print_trial(trial)
    runs, right = re.search(r"triage +treatment +(\d+) +(\S+)", capsys.readouterr().out).groups()
    assert int(runs) > 20 and right == "75.0%"
    assert "<td>75.0%</td>" in trial.to_html()
