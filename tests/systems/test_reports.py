"""What each report says of a trial of memory systems."""

import csv
import io
import json
from xml.etree import ElementTree

import pytest
from click.testing import CliRunner
from playwright.sync_api import expect

import memtrial
from memtrial.cli import cli
from memtrial.publishing.spans import SpanMaker, traces_of
from support.agents import write
from support.systems import STORE, SUITE, SystemProject, conversation
from web.served import serving

OLD = "Lisbon <img src=x onerror=alert(1)> </script> `@team` | \x1b[2J"
SHOWN = OLD.partition(" \x1b")[0]
OTHERS = [f"u{number}" for number in range(21)]  # enough for the harmed case to get placebos


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    history = [conversation("ana", 3, "pet is cat", f"city is {OLD}"), conversation("ana", 20, "city is Porto")]
    history += [conversation(user, 5, "city is Oslo") for user in OTHERS]
    cases = "id,customer,question,city\nA,ana,Where?,Porto\n" + "".join(f"{u},{u},Where?,Oslo\n" for u in OTHERS)
    project = SystemProject(tmp_path_factory.mktemp("systems"), history, cases)
    usage = "usage = { cost = 0.5, input_tokens = 100, output_tokens = 10 }"
    project.system("old", f'keep = "last"\n{usage}')
    project.system("new", f'keep = "first"\n{usage}')
    edited = (project.folder / "new.system.toml").read_text().replace("store.py", "edited.py")
    write(project.folder, {"memtrial.toml": SUITE.format(top="") + "placebo = true\n"})
    write(project.folder, {"edited.py": STORE + "# <b>A remark</b>\n", "new.system.toml": edited})
    return project


@pytest.fixture(scope="module")
def trial(project):
    """Made before the browser starts its event loop."""
    trial = project.run(repetitions=2)
    memtrial.blame(trial, suite=project.folder)
    return memtrial.load(trial.id, suite=project.folder)


def test_each_text_report_says_where_it_broke_what_was_retrieved_and_what_builds_took(project, trial, tmp_path):
    files = [word for kind in ("markdown", "junit", "csv") for word in (f"--{kind}", str(tmp_path / kind))]
    done = CliRunner().invoke(cli, ["report", trial.id, "--suite", str(project.folder), *files])
    assert done.exit_code == 0, done.output or done.exception
    markdown, junit = (tmp_path / "markdown").read_text(), ElementTree.parse(tmp_path / "junit")
    for text in (done.stdout, markdown, "".join(junit.getroot().itertext())):
        assert "Stored but stale" in text and "$11.50" in text and "2,300" in text and "\x1b[2J" not in text
        control, treatment = (line for line in text.splitlines() if " retrieved " in line)
        assert control.index("city: Porto") < control.index("pet: cat") and "city: Lisbon <img" in treatment
        assert "the code in edited.py and store.py" in text.replace("`", "")
        assert not any(words in text for words in ("entries changed", "Reached", "class Store", "with value"))
    assert 'Edited options.keep = "first" (was "last").' in done.stdout
    assert "The system's code and options.keep changed." in done.stdout and "(46 for builds)" in done.stdout
    assert f"The entry: `` city: {SHOWN}" in markdown
    rows = csv.DictReader(io.StringIO((tmp_path / "csv").read_text(encoding="utf-8-sig")))
    assert {row["case"]: row["stage"] for row in rows if row["stage"]} == {"A": "stale"}


def test_the_json_has_them_as_data(trial):
    report = json.loads(trial.to_json())
    harmed, other, *_ = report["cases"]
    assert (harmed["diagnosis"]["stage"], harmed["diagnosis"]["entry"]) == ("stale", f"city: {OLD}")
    assert harmed["retrieved"]["control"][1] == {"text": "city: Porto", "sources": ["ana-20-0"]}
    assert harmed["retrieved"]["treatment"][1] == {"text": f"city: {OLD}", "sources": ["ana-3-1"]}
    assert (other["diagnosis"], other["retrieved"]) == (None, None)
    assert [report["builds"]["control"][name] for name in ("builds", "calls", "cost")] == [22, 23, 11.5]


def test_a_trace_holds_the_hits_and_not_the_system(trial):
    spans = SpanMaker(trial, "project").spans(traces_of(trial)[0])
    documents = [value for span in spans for name, value in span.attributes.items() if name.endswith(".content")]
    assert documents == ["pet: cat", "city: Porto"]


def test_a_proposal_puts_an_option_back_and_does_not_drop_it(tmp_path):
    project = SystemProject(tmp_path)
    write(tmp_path, {"store.py": STORE.replace('self.options.get("keep")', 'self.options["keep"]')})
    project.system("old", 'keep = "last"')
    project.system("new", 'keep = "first"\nnote = 1')
    proposal = memtrial.propose(project.run(), suite=tmp_path)
    assert ([each.name for each in proposal.scores], proposal.trial.gate) == (["revert the change"], "pass")


def test_a_file_against_a_system_lists_no_changes_and_does_not_advise_blame(tmp_path, monkeypatch):
    write(tmp_path, {"notes.md": "- city: Porto\n"})
    SystemProject(tmp_path)
    monkeypatch.chdir(tmp_path)
    done = CliRunner().invoke(cli, ["run", "--control", "notes.md", "--treatment", "new.system.toml"])
    assert done.exit_code == 1 and "Stored but stale" in done.stdout
    assert "The memory changed from 1 entry to a system of type python." in done.stdout
    assert not any(words in done.stdout for words in ("memtrial blame", "Added", "The control retrieved"))


def test_the_pages_show_it_as_text(project, trial, browser, tmp_path):
    problems, url = [], f"sqlite:///{project.folder / '.memtrial/memtrial.db'}"
    with serving(url, tmp_path) as served, browser.new_context() as context:
        page = context.new_page()
        for event in ("pageerror", "console", "dialog"):
            page.on(event, lambda problem: problems.append(problem))
        page.goto(f"{served.address}trials/{trial.id}")
        expect(page.locator(".code-diff ins").filter(has_text="<b>A remark</b>")).to_have_count(1)
        expect(page.locator("#builds tbody tr").first).to_contain_text("$11.50")
        page.locator("#stages a").click()
        page.locator("#list .row").click()  # the only one that is left
        expect(page.locator(".diagnosis")).to_contain_text("Stored but stale")
        expect(page.locator(".retrieved li")).to_have_count(4)
        expect(page.locator(".retrieved .only .text")).to_contain_text(["city: Porto", SHOWN])
        page.locator(".retrieved [data-arm=treatment] a").click()
        expect(page.locator(".run .prompt mark")).to_contain_text(SHOWN)
        page.locator(".placebos a.mark").first.click()
        expect(page.locator(".run .prompt pre").first).to_contain_text("pet: cat")
        expect(page.locator("main img")).to_have_count(0)

        page.goto(f"{served.address}impact/{trial.id}")
        expect(page.locator("#diagnosis")).to_contain_text(SHOWN)
        expect(page.locator(".trace .own")).to_contain_text(["city: Porto", SHOWN])
        expect(page.locator("#builds")).to_contain_text("2,300")
        expect(page.locator("main img")).to_have_count(0)
    assert not problems
