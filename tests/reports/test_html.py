"""What the HTML report holds, as a file."""

import html
import re
from dataclasses import replace

import pytest

from support import report_trials
from support.report_trials import HARMFUL, MARKUP, PYTHON, RECALL, plain_trial, run, with_notes, write_suite


@pytest.fixture(scope="module")
def trial(tmp_path_factory):
    return report_trials.mixed_trial(tmp_path_factory.mktemp("mixed"))[0]


def sections(page):
    return re.findall(r'<section id="(\w+)"', page)


def blamed_words(page):
    return [(tag, html.unescape(text)) for tag, text in re.findall(r'<(\w+) class="blamed">([^<]*)', page)]


def blaming(trial, **change):
    cause = {"agent": "desk", "cases": ["C0"], "changes": [{"before": None, "source": "", **change}], "displaced": []}
    return replace(trial, notes={"blame": {"calls": {"made": 1}, "causes": [cause], "unexplained": []}})


def test_sections_come_in_a_reviewers_order_and_those_of_notes_only_with_them(trial):
    always = ["summary", "memory", "groups", "cases", "untested", "cost", "limits", "reproduce"]
    bare = replace(trial, notes={}).to_html()
    assert sections(bare) == always
    assert sections(with_notes(trial).to_html()) == ["summary", "blame", "memory", "impact", *always[2:]]
    assert "held-out cases have been used" not in bare
    assert "used in 3 trials" in with_notes(trial).to_html()


def test_no_markup_of_users_reaches_the_file_unescaped(trial):
    page = with_notes(trial).to_html()
    assert MARKUP in html.unescape(page)
    assert not re.search("<(img|b|i|u|em|!--)[ >]", page)
    assert page.count("<script") == page.count("</script") == 3


def test_blame_marks_its_sentence_and_no_more(trial):
    assert blamed_words(with_notes(trial).to_html()) == [("ins", HARMFUL)]


def test_blame_marks_both_sides_of_an_edited_sentence_however_it_is_wrapped(tmp_path):
    entry = "Be kind. Wait\nnine days. Sign off."
    write_suite(tmp_path, [("C0", "parcel", "x")], control=entry.replace("nine", "two"), treatment=entry)
    trial = blaming(run(tmp_path), kind="edited", text="Wait nine days.", before="Wait two days.", entry=entry)
    assert blamed_words(trial.to_html()) == [("span", "Wait\n"), ("del", "two "), ("ins", "nine "), ("span", "days.")]


def test_of_too_many_changes_the_blamed_one_is_still_shown(tmp_path):
    write_suite(tmp_path, [("C0", "parcel", "x")], treatment="".join(f"- Rule {n}.\n" for n in range(1100)))
    page = blaming(run(tmp_path, "none"), kind="added", text="Rule 1099.", entry="Rule 1099.").to_html()
    assert blamed_words(page) == [("ins", "Rule 1099.")]
    assert page.count('id="change-') == 1000
    assert "That is the first 1,000" in page


@pytest.mark.parametrize("delivery", ["", RECALL + 'always = ["rules.md"]\n'], ids=["block", "recall"])
def test_200_kb_of_memory_for_200_cases_is_held_once_an_arm(tmp_path, delivery):
    rules = "".join(f"- Rule {n}: {'word ' * 19}\n" for n in range(2000))
    for arm, extra in (("old", ""), ("new", "- One more.\n")):
        (tmp_path / arm).mkdir()
        (tmp_path / arm / "rules.md").write_text(rules + extra)
        (tmp_path / arm / "topics.md").write_text("".join(f"- About topic{n}\n" for n in range(200)))
    write_suite(tmp_path, [(f"C{n}", "parcel", f"topic{n}") for n in range(200)], delivery + PYTHON)
    page = run(tmp_path, "old", "new", repetitions=1).to_html()
    assert page.count("Rule 1234:") == 2
    assert len(page.encode()) < 1_000_000


def test_an_unfinished_trial_says_why_and_how_to_resume(tmp_path):
    trial = plain_trial(tmp_path, ["refund"] * 3, max_calls=7, control="none")
    summary = html.unescape(trial.to_html().split("</section>")[0].split("<main")[1])
    for words in ("Undecided", trial.conclusion.stopped, trial.head.invocation.command, "no memory", "Not tested"):
        assert words in summary
