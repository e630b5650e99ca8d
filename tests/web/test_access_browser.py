"""Signing in, what a reader sees, and the Status page, in a real browser."""

import re
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import urlsplit

import pytest
from playwright.sync_api import expect

from memtrial.reviewers import Reviewers
from memtrial_agents.models.openai import OpenAIModelConfig
from support.model_server import ModelServer
from web.outages import moved_away
from web.served import incident, marked_up, propose, serving, waiting_actions

expect.set_options(timeout=20_000)
NAME = "<img src=x onerror=alert(1)> & Ana"


@pytest.fixture
def tab(browser):
    """Requests may fail here, but no script may."""
    errors = []
    with browser.new_context() as context:
        context.on("weberror", lambda failure: errors.append(failure.error))
        yield context.new_page()
    assert not errors


def sign_in(tab, address, token):
    tab.goto(address)
    expect(tab.locator("[name=token]")).to_be_focused()
    tab.keyboard.insert_text(token)
    tab.keyboard.press("Enter")
    expect(tab.get_by_role("button", name="Sign out")).to_be_visible()


def test_a_reviewer_types_no_name_and_signs_out_of_every_tab(local, tab):
    sign_in(tab, f"{local.address}memory", Reviewers(local.memory).add(NAME, "approve"))
    expect(tab.locator("#visitor")).to_contain_text(NAME)
    expect(tab.locator("[name=actor], #visitor img")).to_have_count(0)
    form = tab.locator("#believe")

    def believe(text):
        form.locator("[name=key]").fill("sky")
        form.locator("[name=text]").fill(text)
        form.get_by_role("button", name="Believe").click()

    believe("The sky is blue.")
    expect(tab.locator("#beliefs")).to_contain_text("The sky is blue.")
    assert [change.actor for change in local.memory.changes(9)] == [f"{NAME} (signed in)"]

    other = tab.context.new_page()
    other.goto(f"{local.address}actions")
    other.get_by_role("button", name="Sign out").dblclick()
    expect(other.locator("h1")).to_have_text("Sign in")
    other.go_back()
    expect(other.locator("h1")).to_have_text("Sign in")
    believe("The sky is green.")
    expect(tab.locator("#notice")).to_contain_text("Your session has ended")
    assert len(local.memory.changes(9)) == 1


def test_a_reader_is_offered_nothing_that_would_be_refused(url, tmp_path, tab):
    with ThreadPoolExecutor(1) as pool:  # Playwright's event loop is running on this thread
        pool.submit(propose, url, tmp_path).result()
    with (
        ModelServer(lambda request: "") as model,
        serving(url, tmp_path, OpenAIModelConfig(model="m", base_url=model.url)) as app,
    ):
        for furnish in (incident, marked_up, waiting_actions):
            furnish(app.memory)
        sign_in(tab, app.address, Reviewers(app.memory).add("Bo", "read"))
        expect(tab.locator("#visitor")).to_contain_text("read only")
        waiting, kinds, forms = ["/"], [], 0
        for path in waiting:  # two pages of each kind that links lead to
            kind = re.sub(r"[0-9a-f]{6,}", "ID", path)
            if kinds.count(kind) == 2:
                continue
            kinds.append(kind)
            tab.goto(app.address + path[1:])
            tab.evaluate("document.querySelectorAll('main details').forEach((each) => (each.open = true))")
            forms += tab.locator("main form[method=post]").count()
            controls = ":is(button:not(.expand), input, textarea, select):visible"
            assert tab.locator(f"main :is(form[method=post], [data-post]) {controls}").count() == 0, path
            links = tab.locator("a[href^='/']").evaluate_all("(all) => all.map((a) => a.getAttribute('href'))")
            waiting += sorted({urlsplit(link).path for link in links if "/api/" not in link} - set(waiting))
        assert forms and {"/impact/ID", "/actions/ID", "/memory/ID", "/chat", "/status"} <= set(kinds)
        tab.goto(f"{app.address}memory")
        expect(tab.get_by_text("The office is in Porto.").first).to_be_visible()


def test_the_status_page_and_the_sign_in_page_keep_themselves_current(tmp_path, browser, tab):
    database = tab.locator("[data-id=Database]")
    with serving(str(tmp_path / "a" / "store.db"), tmp_path) as app, browser.new_context() as context:
        sign_in(tab, f"{app.address}status", Reviewers(app.memory).add("Ana", "approve"))
        expect(database).to_have_attribute("data-state", "ok")
        stranger = context.new_page()
        with moved_away(tmp_path / "a"):
            expect(database).to_have_attribute("data-state", "failed")
            stranger.goto(f"{app.address}status")
            expect(stranger.locator("#outage")).to_contain_text("Database failed")
            stranger.keyboard.insert_text("half a token")
        expect(database).to_have_attribute("data-state", "ok")
        expect(stranger.locator("#outage")).to_be_hidden()
        expect(stranger.locator("[name=token]")).to_have_value("half a token")
        expect(tab.locator("#silent")).to_be_hidden()
    expect(tab.locator("#silent")).to_be_visible()


def test_an_open_page_is_left_when_its_reviewer_is_revoked(local, tab):
    sign_in(tab, f"{local.address}status", Reviewers(local.memory).add("Ana", "read"))
    Reviewers(local.memory).revoke("Ana")
    expect(tab.locator("h1")).to_have_text("Sign in")
