"""The page of an ablation, in a real browser."""

import pytest
from playwright.sync_api import expect

from support.ablations import RULES, ablate, desk

MARKUP = '<img src=x onerror="document.title=1"></p><script>document.title=1</script> `a` {{ 7 * 7 }}'
MEMORY = f"# <b>Desk</b>\n\n- ALPHA rule.\n- POISON rule {MARKUP}\n- ALPHA again.\n- {'long' * 200}\n"


@pytest.fixture(scope="module")
def report(tmp_path_factory):
    """Made before the browser starts its event loop."""
    project = desk(tmp_path_factory.mktemp("desk"), RULES.replace('"C1"', '"<i>C1</i>"'), MEMORY)
    for name in ("cases.csv", "key.csv"):
        project.edit(name, "C1", "<i>C1</i>")
    project.write("page.html", ablate(project).to_html())
    return project.folder / "page.html"


def test_the_page_shows_verdicts_in_words_and_markup_as_text_and_fits_a_phone(report, browser):
    page, problems = browser.new_page(viewport={"width": 360, "height": 700}), []
    for event in ("pageerror", "console"):
        page.on(event, lambda problem: problems.append(problem))
    page.goto(report.as_uri())
    page.wait_for_selector("body[data-ready]")

    assert page.inner_text("main").startswith('Read this first. "Unneeded" means only that no case here depends')
    expect(page.locator(".entry .badge")).to_have_text(["needed", "harmful", "unneeded", "unneeded"])
    expect(page.locator("#entry-2 .text")).to_have_text(f"POISON rule {MARKUP}")
    expect(page.locator("#entry-2 .why")).to_have_text("It harms <i>C1</i>.")
    assert page.locator("main :is(img, script, b, i)").count() == 0
    assert page.evaluate("document.documentElement.scrollWidth") == 360

    page.click('#filters [data-verdict="needed"]')
    expect(page.locator(".entry:visible .text")).to_have_text(["ALPHA rule."])
    page.reload()
    expect(page.locator(".entry:visible")).to_have_count(1)
    page.click("#entry-1 .why a")  # to the entry that it covers for, which the filter hides
    expect(page.locator("#entry-3")).to_be_in_viewport()
    assert not problems
