"""The table and chart of an experiment, in each format."""

import csv
import json
import random
import sys
from xml.etree import ElementTree

import click
import pytest
from markdown_it import MarkdownIt

from memtrial.cli.output import print_wide_table
from memtrial.experiments.intervals import paired_range, student_quantile
from support.agents import write
from support.experiments import PRICE, Shop, arms, invoke
from support.systems import SystemProject, conversation

ODD = "<img src=x onerror=alert(1)> | *bad* `x` & $y$.md"
FILES = {"html": "out.html", "markdown": "out.md", "junit": "out.xml", "json": "out.json", "csv": "out.csv"}
USERS = 12


def run_with_files(folder, *words):
    done = invoke(folder, "run", *words, *(word for flag, name in FILES.items() for word in (f"--{flag}", name)))
    return done, {flag: (folder / name).read_text(encoding="utf-8") for flag, name in FILES.items()}


@pytest.fixture(scope="module")
def notes(tmp_path_factory):
    shop = Shop(tmp_path_factory.mktemp("notes"), cases=30, agent=PRICE)
    (shop.folder / "bad.md").rename(shop.folder / ODD)
    return shop.folder, *run_with_files(shop.folder, *arms("same.md", "fix.md", ODD), "--repetitions", "3", "--blame")


@pytest.fixture(scope="module")
def systems(tmp_path_factory):
    """Graded on what is retrieved. A third of the users have moved, which `new` misses."""
    history = [conversation(f"u{n}", 1, "city is Rome") for n in range(USERS)]
    history += [conversation(f"u{n}", 2, "city is Oslo") for n in range(0, USERS, 3)]
    cases = "".join(f"C{n},u{n},Which city?,u{n}-{1 if n % 3 else 2}-0\n" for n in range(USERS))
    project = SystemProject(tmp_path_factory.mktemp("systems"), history, f"id,customer,question,evidence\n{cases}")
    suite = 'cases = "cases.csv"\nhistory = "history.jsonl"\n[memory]\nscope = { user_id = "customer" }\n'
    write(project.folder, {"memtrial.toml": f'{suite}[agents.recall]\ntype = "retrieval"\nanswer_key = "cases.csv"\n'})
    project.system("old", "usage = { cost = 0.5, input_tokens = 100, output_tokens = 10 }")
    project.system("new", 'keep = "first"\nusage = { cost = 0.25 }')
    project.system("unpriced", 'hide = "city"')
    words = arms("new.system.toml", "unpriced.system.toml", "none", control="old.system.toml")
    return project.folder, *run_with_files(project.folder, *words)


def markdown_rows(text):
    """By memory, as a reader sees them."""
    html = MarkdownIt("commonmark").enable("table").render(text)
    table = ElementTree.fromstring(html[html.index("<table>") : html.index("</table>") + len("</table>")])
    titles, *rows = (["".join(cell.itertext()) for cell in row] for row in table.iter("tr"))
    return {row[0]: dict(zip(titles, row, strict=True)) for row in rows}


def test_the_figures_are_those_of_the_agent(notes):
    _, done, files = notes
    report = json.loads(files["json"])
    assert (done.exit_code, report["gate"], report["best"]) == (1, "fail", "fix.md")
    assert [(each["helped"], each["harmed"], each["cases_right"]) for each in report["treatments"]] == [
        (0, 0, 20),
        (10, 0, 30),
        (0, 1, 19),
    ]
    control, same = report["control"], report["treatments"][0]
    assert control["cost"] == pytest.approx((control["tokens"] + 5) / 1e6)
    assert same["tokens"] - control["tokens"] == pytest.approx(len("- Nothing much.\n"))
    right = {(each["label"], each["against"]): each for each in report["differences"] if each["measure"] == "right"}
    assert {pair for pair, each in right.items() if each["separated"]} == {
        ("fix.md", "control.md"),
        ("fix.md", "same.md"),
        (ODD, "fix.md"),
    }
    assert "The data cannot separate same.md from the control" in done.stdout


def test_each_file_says_which_treatment_did_harm(notes):
    _, _, files = notes
    rows = markdown_rows(files["markdown"])
    assert list(rows) == ["control.md", "same.md", "fix.md", ODD]
    assert (rows[ODD]["Harmed"], rows["control.md"]["Right"]) == ("1", "20 of 30, 67%")
    assert "This is BAD." in files["markdown"]
    tests = list(ElementTree.fromstring(files["junit"]).iter("testcase"))
    (failed,) = (test for test in tests if test.find("failure") is not None)
    assert ODD in failed.get("classname") and "C1" in failed.get("name")
    assert len({(test.get("classname"), test.get("name")) for test in tests}) == len(tests) >= 90
    harmed = [row for row in csv.DictReader(files["csv"].splitlines()) if row["verdict"] == "harmed"]
    assert [(row["treatment"], row["case"]) for row in harmed] == [(ODD, "C1")]


@pytest.mark.parametrize("kind", ["notes", "systems"])
def test_the_reports_are_drawn_again_from_the_store(kind, request):
    folder, _, files = request.getfixturevalue(kind)
    done = invoke(folder, "report", "--markdown", "again.md", "--html", "again.html")
    assert ("This is BAD." in done.stdout) == (kind == "notes")  # which was run with --blame
    assert (folder / "again.md").read_text(encoding="utf-8") == files["markdown"]
    assert (folder / "again.html").read_text(encoding="utf-8") == files["html"]


def test_systems_show_the_cases_right_and_what_their_builds_took(systems):
    _, done, files = systems
    rows = markdown_rows(files["markdown"]).values()
    assert [(row["Right"].split(",")[0], row["Build cost"]) for row in rows] == [
        ("12 of 12", "$8.00 (16 calls, 1,760 tokens)"),
        ("8 of 12", "$4.00 (16 calls)"),
        ("0 of 12", "unknown (16 calls)"),
        ("0 of 12", "not built"),
    ]
    assert "8 of 12" in done.stdout and "$4.00" in done.stdout
    assert "unpriced.system.toml and the empty memory do harm." in done.stdout


def test_each_report_says_where_a_system_broke(systems):
    _, done, files = systems
    for report in (done.stdout, files["markdown"], files["html"]):
        assert "Stored but not retrieved: 12 cases." in report and "city: Oslo" in report


def test_a_narrow_terminal_gets_the_table_in_parts_with_no_figure_broken(monkeypatch, capsys):
    monkeypatch.setenv("COLUMNS", "40")
    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    print_wide_table(
        ["memory", "right", "cost", "time"], [["a.md", "8 of 12, 67%", "$0.00014", "6.4 s"], ["", "(+5)", "", ""]]
    )
    lines = [line.split() for line in click.unstyle(capsys.readouterr().out).splitlines() if line.strip("─")]
    assert lines[1:] == [
        ["a.md", "8", "of", "12,", "67%", "$0.00014"],
        ["(+5)"],
        ["memory", "time"],
        ["a.md", "6.4", "s"],
    ]


def test_an_alarm_does_not_call_a_treatment_worse_overall_when_cases_were_helped(tmp_path):
    body = """
    seen, fixed = globals().setdefault("seen", set()), "FIX" in request.memory
    is_first = fixed and case not in seen
    seen.update([case] * fixed)
    return RIGHT if (fixed if int(case[1:]) < 4 else not is_first) else WRONG"""
    shop = Shop(tmp_path, body, cases=18)
    done, files = run_with_files(tmp_path, *arms("fix.md", "same.md"), "--concurrency", "1")
    assert markdown_rows(files["markdown"])["fix.md"]["Harmed"] == "0 + 1 suite where not helped"
    trial = shop.experiment("fix.md", "same.md").trials[0]
    assert trial.alarms == ["triage"] and "harms triage across the cases that were not helped" in trial.headline
    alone = invoke(tmp_path, "report", trial.id, "--html", "one.html", "--markdown", "one.md").output
    pages = [(tmp_path / name).read_text(encoding="utf-8") for name in ("one.html", "one.md")]
    assert all("leaves out 4 helped cases" in page for page in (*pages, files["html"]))
    assert "worse where not helped" in alone and "harmed where not helped" in invoke(tmp_path, "trials").output
    assert not any("across the suite" in text for text in (done.output, alone, *pages, *files.values()))


def test_an_unknown_cost_is_not_compared_and_a_tie_names_no_winner(tmp_path):
    body = 'return Reply(RIGHT, cost=None if "more" in request.memory and case == "C2" else 0.01)'
    experiment = Shop(tmp_path, body).experiment("same.md", "alike.md")
    assert [each.cost for each in experiment.figures] == [pytest.approx(0.01), pytest.approx(0.01), None]
    assert [each.label for each in experiment.differences if each.measure == "cost"] == ["same.md"]
    assert experiment.best is None
    assert "cannot say which of same.md and alike.md is right most often" in experiment.headline


def test_a_lucky_build_of_one_users_memory_separates_nothing(tmp_path):
    cases = "id,customer,question,city\n" + "".join(f"C{n},ana,Where? {n},Porto\n" for n in range(12))
    project = SystemProject(tmp_path, cases=cases)
    project.system("old", 'keep = "first"')
    project.system("new", top="")
    project.system("steady")
    words = arms("new.system.toml", "steady.system.toml", control="old.system.toml")
    done, files = run_with_files(tmp_path, *words, "--repetitions", "1", "--no-confirm")
    varying, steady, _ = (each for each in json.loads(files["json"])["differences"] if each["measure"] == "right")
    assert (varying["estimate"], varying["separated"], steady["separated"]) == (1, False, True)
    assert "3 users if a system" in done.stdout


@pytest.mark.parametrize(("degrees", "tabled"), [(1, 12.706), (2, 4.303), (9, 2.262), (30, 2.042)])
def test_students_quantiles_are_the_tabled_ones(degrees, tabled):
    assert student_quantile(0.95, degrees) == pytest.approx(tabled, abs=0.001)


def test_ranges_hold_when_a_users_cases_share_their_luck():
    rng, users = random.Random(0), [str(case // 20) for case in range(120)]

    def misses(clusters):
        luck = {user: rng.gauss() for user in dict.fromkeys(users)}
        low, high = paired_range([luck[user] + rng.gauss() for user in users], 1, of_shares=False, clusters=clusters)
        return not low <= 0 <= high

    assert sum(misses(users) for _ in range(400)) <= 30 < 150 < sum(misses(()) for _ in range(400))


@pytest.mark.parametrize("width", [1280, 360])
@pytest.mark.parametrize("kind", ["notes", "systems"])
def test_the_page_fits_and_labels_stay_text(browser, kind, width, request):
    folder, _, files = request.getfixturevalue(kind)
    with browser.new_context(viewport={"width": width, "height": 800}) as context:
        page = context.new_page()
        page.goto((folder / FILES["html"]).as_uri())
        labels = page.locator("#comparison > .card tbody th").all_inner_texts()
        assert labels == list(markdown_rows(files["markdown"]))
        assert not page.locator("main img").count()
        assert page.evaluate("document.documentElement.scrollWidth") <= width
        assert page.evaluate(CLASHING_TEXT) == []
        assert ("Build cost" in page.locator("#chart h3").all_inner_texts()) == (kind == "systems")
        page.locator("#comparison a.harm").first.click()
        assert "Harmed" in page.locator(":target").inner_text()


CLASHING_TEXT = """() => [...document.querySelectorAll("#chart svg")].flatMap(svg => {
  const frame = svg.getBoundingClientRect(), texts = [...svg.querySelectorAll("text")].filter(t => t.textContent);
  const meet = (a, b) => a.left < b.right && b.left < a.right && a.top < b.bottom - 3 && b.top < a.bottom - 3;
  return texts.filter(text => {
    const box = text.getBoundingClientRect();
    return box.left < frame.left - 1 || box.right > frame.right + 1
      || texts.some(other => other !== text && meet(box, other.getBoundingClientRect()));
  }).map(text => text.textContent);
})"""
