"""The Markdown summary, JUnit XML and CSV."""

import csv
import io
from dataclasses import replace
from xml.etree import ElementTree

import pytest
from hypothesis import given
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from memtrial.cli.report_files import redraw_outputs, write_outputs
from memtrial.files.tables import read_table
from memtrial.reports.csv_report import render_csv
from memtrial.reports.junit import render_junit
from memtrial.reports.markdown import render_markdown
from memtrial.reports.markdown_text import code, prose, table
from support.suites import Project

MARKDOWN = MarkdownIt("commonmark").enable(["table", "strikethrough"])
HOSTILE = "@team #12 ![x](http://a.test/x.png) <img src=x> www.a.test a|b \\| `` ` :tada: $x$ *b* \x1b[31m"
PIECES = st.lists(st.sampled_from([*HOSTILE.split(), *" \n`|\\_()-.&;aé1"]), max_size=12).map("".join)


def tokens(markdown):
    return [token for block in MARKDOWN.parse(markdown) for token in (block, *(block.children or ()))]


def assert_inert(markdown):
    found = tokens(markdown)
    assert not {"html_inline", "html_block", "image", "link_open", "em_open", "s_open"} & {each.type for each in found}
    plain = "".join(token.content for token in found if token.type == "text")
    assert not [sign for sign in ("@", "#", "://", "www.", ":tada:", "$", "\x1b") if sign in plain]


def junit(trial):
    root = ElementTree.fromstring(render_junit(trial).encode())
    tests = {test.get("name"): test[0].tag for test in root.iter("testcase")}
    counted = [sum(tag == kind for tag in tests.values()) for kind in ("failure", "error", "skipped")]
    assert [int(root.get(total)) for total in ("tests", "failures", "errors", "skipped")] == [len(tests), *counted]
    return tests


@pytest.fixture(scope="module")
def hostile(tmp_path_factory):
    """C0 is harmed, C1 crashes with the edit, the key of C2 is wrong, and the rest are fine."""
    body = f"""
    if edited and case == "C1": raise ValueError({HOSTILE!r})
    return WRONG if case == "C2" or (edited and case.startswith("C0")) else RIGHT"""
    project = Project(tmp_path_factory.mktemp("hostile"), body, cases=5)
    project.edit("memtrial.toml", "[agents.triage]", '[agents."@triage|<b>"]')
    project.edit("cases.csv", "ticket about topic0", f'"{HOSTILE}"')
    project.edit("cases.csv", "ticket about topic3", '"=1+1"')
    project.edit("cases.csv", "ticket about topic4", '"café;=2+2"')
    project.write("treatment.md", f"- A plain note.\n- EDITED {HOSTILE}\n")
    return project.run()


@given(PIECES)
def test_any_text_stays_text_in_a_sentence_and_in_a_cell(text):
    assert_inert(f"- Said: {prose(text)}")
    cells = table(["a", "b"], [[code(text, 999), "end"]])
    assert_inert(cells)
    shown = [token.content.strip() for token in tokens(cells) if token.type in ("code_inline", "text")]
    assert shown == ["a", "b", " ".join(text.split()).replace("\x1b", "\ufffd"), "end"]


def test_the_summary_leads_with_the_harm_and_shows_causes_and_impact(hostile):
    changes = [
        {"kind": "added", "text": HOSTILE, "before": None, "entry": HOSTILE, "source": "@notes.md"},
        {"kind": "edited", "text": "Close it.", "before": "Keep it.", "entry": "Close it.", "source": ""},
    ]
    blame = {
        "calls": {"made": 31},
        "causes": [{"agent": "@triage", "cases": ["C0"], "changes": changes, "displaced": ["An old rule."]}],
        "unexplained": [{"agent": "@triage", "cases": ["C1"], "why": "It is held out."}],
    }
    impact = {"decisions": [{"id": "d1", "text": HOSTILE}], "actions": [{"id": "a1", "kind": "refund"}], "more": 3}
    summary = render_markdown(replace(hostile, notes={"blame": blame, "impact": impact}))
    assert_inert(summary)
    assert summary.startswith("### ❌ Do not ship")
    for words in (
        "decision: expected link, got new",
        "these 2 changes, only together",
        "Edited: `Close it.` (was `Keep it.`)",
        "`An old rule.`",
        "on `C1`: It is held out.",
        "1 action (`refund`) and 3 more",
    ):
        assert words in summary


def test_the_summary_fits_a_comment_however_large_the_trial(hostile):
    worst = "` 😀`" * 400
    change = {"kind": "edited", "text": worst, "before": worst, "source": worst}
    cause = {"agent": worst, "cases": [worst] * 99, "changes": [change] * 99, "displaced": [worst] * 99}
    plan = replace(hostile.plan, items=list(hostile.plan.items) * 300)
    large = replace(hostile, plan=plan, cases=list(hostile.cases) * 300, notes={"warnings": [worst] * 999})
    assert "590 more harmed cases" in render_markdown(large)
    summary = render_markdown(replace(large, notes={**large.notes, "blame": {"causes": [cause] * 99}}))
    assert len(summary.encode()) < 65_536
    assert "Do not ship" in summary and hostile.id in summary


def test_a_pass_that_means_nothing_says_so(tmp_path):
    project = Project(tmp_path, cases=1)
    project.write("agent.py", "def decide(request):\n    return {'decision': 'link'}\n")
    headline, _, rest = render_markdown(project.run()).partition("\n")
    assert "not fully tested: triage never read its memory" in headline
    assert "**Warning:** An agent without its memory passes every trial" in rest


def test_junit_fails_harm_and_skips_what_settles_nothing(hostile):
    assert junit(hostile) == {"C0": "failure", "C1": "failure", "C2": "skipped", "C3": "system-out", "C4": "system-out"}


def test_junit_fails_on_an_alarm_with_no_case_harmed(tmp_path):
    body = """
    seen = globals().setdefault("seen", set())
    first = edited and case not in seen
    seen.update([case] * edited)
    return WRONG if first else RIGHT"""
    trial = Project(tmp_path, body, cases=12).run(concurrency=1)
    assert [name for name, tag in junit(trial).items() if tag == "failure"] == ["(whole suite)"]
    assert "triage is worse across the suite" in render_markdown(trial)


def test_junit_errs_whenever_the_gate_is_undecided(tmp_path):
    stopped = Project(tmp_path / "stopped", cases=1).run(max_calls=3)
    assert junit(stopped) == {"C0": "error", "(gate)": "error"}
    assert "To resume: `memtrial run" in render_markdown(stopped)
    outcomes = junit(Project(tmp_path / "wrong", "return WRONG", cases=1).run())
    assert outcomes == {"C0": "skipped", "(untested: never_right)": "skipped", "(gate)": "error"}


def test_csv_runs_no_formula_and_reads_back(hostile, tmp_path):
    text = render_csv(hostile)
    rows = list(csv.DictReader(io.StringIO(text.removeprefix("\ufeff"))))
    assert text.startswith("\ufeff") and '"café;=2+2"' in text
    assert [row["verdict"] for row in rows] == ["harmed", "harmed", "inconclusive", "no_change", "no_change"]
    assert (rows[0]["agent"], rows[3]["case.text"]) == ("'@triage|<b>", "'=1+1")
    (tmp_path / "out.csv").write_text(text, encoding="utf-8")
    assert len(read_table(tmp_path / "out.csv").rows) == 5


def test_the_step_summary_keeps_what_is_there_and_shows_a_trial_once(hostile, tmp_path, monkeypatch):
    summary, other = tmp_path / "summary", tmp_path / "other.md"
    monkeypatch.setenv("GITHUB_STEP_SUMMARY", str(summary))
    for path in (summary, other):
        path.write_text("Earlier output")
        write_outputs(hostile, {"markdown": path}, tmp_path)
    with summary.open("a") as file:
        file.write("Later output\n")
    note = {"url": "http://127.0.0.1:6006", "comparisons": {"triage": "http://127.0.0.1:6006/compare?a=1"}}
    redraw_outputs(replace(hostile, notes={"phoenix": note}), {"markdown": summary}, tmp_path)
    page = MARKDOWN.render(summary.read_text())
    assert page.startswith("<p>Earlier output</p>\n<h3>") and page.endswith("<p>Later output</p>\n")
    assert page.count("Do not ship") == page.count('href="http://127.0.0.1:6006/compare?a=1"') == 1
    assert other.read_text() == render_markdown(hostile)
