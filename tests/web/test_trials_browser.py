"""The pages about trials, in a real browser."""

import csv
import re
from concurrent.futures import ThreadPoolExecutor

from playwright.sync_api import expect

from support.group_trials import LABEL
from support.report_trials import MARKUP
from web.trial_stores import ODD_NAME, every_kind, shipped

expect.set_options(timeout=20_000)


def made(build, *arguments):
    with ThreadPoolExecutor(1) as pool:  # Playwright's event loop is running on this thread
        return pool.submit(build, *arguments).result()


def tab_to(page, target):
    for _ in range(80):
        page.keyboard.press("Tab")
        if target.evaluate("element => element === document.activeElement"):
            return
    raise AssertionError("The keyboard cannot reach it.")


def follow(page, name):
    tab_to(page, page.get_by_role("link", name=name).first)
    with page.expect_navigation():
        page.keyboard.press("Enter")
    expect(page.locator("img, main i")).to_have_count(0)  # users' texts hold both


def sign(page, reason):
    for name, text in (("reason", reason), ("actor", "Ana")):
        tab_to(page, page.locator(f"[name={name}]"))
        page.keyboard.press("Control+a")
        page.keyboard.insert_text(text)


def test_a_rollback_survives_a_double_click_a_second_tab_and_back(local, url, tmp_path, page):
    _, trials = made(shipped, url, tmp_path)
    local.memory.decide(f"Refuse order 7. {MARKUP}", because=local.memory.beliefs())
    page.goto(f"{local.address}impact/{trials[2].id}")
    follow(page, "Roll back…")
    expect(page.locator("#changes ins")).to_have_text("14")
    expect(page.locator("#invalidates")).to_contain_text(MARKUP)
    other = page.context.new_page()
    other.goto(page.url)

    sign(page, "Too short.")
    page.get_by_role("button", name="Roll back").dblclick()
    expect(page.locator("#notice")).to_contain_text(re.compile("Rolled back.*invalidated 1 decision"))
    expect(page.locator("#why-not")).to_contain_text("is live now")
    sign(other, "Too short.")
    other.get_by_role("button", name="Roll back").click()
    expect(other.locator("#notice")).to_contain_text("is live now. Nothing was changed.")
    page.get_by_role("link", name="Compare").last.click()
    expect(page.locator("#changes ins")).to_have_text("30")
    page.go_back()
    expect(page.locator("#why-not")).to_be_visible()
    expect(page.locator("form button")).to_have_count(0)
    assert (local.memory.versions.refs()["live"], len(local.get("reviews", q="rolled"))) == (trials[1].treatment, 1)


def test_the_new_pages_are_reached_and_used_by_keyboard(local, url, tmp_path, page):
    kinds = made(every_kind, url, tmp_path)
    page.goto(local.address)
    follow(page, "Experiments")
    follow(page, "2 treatments")
    expect(page.locator("#treatment-1 h2")).to_contain_text(ODD_NAME)
    follow(page, "Review this edit")
    follow(page, "Trials")
    follow(page, "Ablations")
    follow(page, ODD_NAME)
    expect(page.locator("#entry-2")).to_contain_text(MARKUP)
    follow(page, "Review it")
    follow(page, "Trials")

    tab_to(page, page.get_by_role("searchbox"))
    page.keyboard.insert_text(kinds.grouped.id)
    page.keyboard.press("Enter")
    expect(page.locator(".trial")).to_have_count(1)
    page.go_back()
    expect(page.locator(".trial")).to_have_count(7)

    page.goto(f"{local.address}impact/{kinds.grouped.id}")
    follow(page, "Accept what is intended")
    expect(page.locator("#first")).to_contain_text("That file must be committed")
    other = page.context.new_page()
    other.goto(page.url)
    for name in (LABEL, "Case C20"):
        tab_to(page, page.get_by_role("checkbox", name=name))
        page.keyboard.press("Space")
    sign(page, MARKUP)
    tab_to(page, page.get_by_role("button", name="Accept"))
    page.keyboard.press("Enter")
    expect(page.locator("#notice")).to_contain_text("Commit accepted.csv")
    expect(page.locator("#accepted article")).to_contain_text([MARKUP, MARKUP])

    other.get_by_role("checkbox", name=LABEL).check()
    sign(other, "Mine.")
    other.get_by_role("button", name="Accept").dblclick()
    expect(other.locator("#notice")).to_contain_text("has changed since you looked")
    expect(other.locator("#accepted article")).to_have_count(2)
    with (tmp_path / "accepted.csv").open(encoding="utf-8-sig") as file:
        rows = [(row["case"], row["group"], row["by"]) for row in csv.DictReader(file)]
    assert rows == [("C20", "", "Ana"), ("", LABEL, "Ana")]
