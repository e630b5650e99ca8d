"""Actions and tasks in a real browser, and with them the scripts that every page shares."""

import re

import pytest
from playwright.sync_api import expect

from memtrial_memory.effects import Actions
from support.report_trials import LONG_WORD, MARKUP
from web.held_actions import confirmed_after_its_belief_fell, escalated_by_a_warning, hold, hold_again
from web.test_browser import fill, press


def statuses(app, ids):
    return [app.memory.get(id).status for id in ids]


def open_signed(page, address):
    page.goto(address)
    for field in page.locator("[name=actor]:visible").all():
        field.fill("Ana")


def centre(button):
    button.scroll_into_view_if_needed()
    box = button.bounding_box()
    return box["x"] + box["width"] / 2, box["y"] + box["height"] / 2


@pytest.mark.parametrize("width", [1280, 390])
def test_a_second_click_on_the_same_spot_approves_nothing_more(local, page, width):
    held = hold(local.memory, 2)
    page.set_viewport_size({"width": width, "height": 800})
    open_signed(page, f"{local.address}actions")
    first, second = (page.locator(f"#action-{id}") for id in held)
    spot, place = centre(first.get_by_role("button", name="Approve")), second.bounding_box()["y"]
    page.mouse.dblclick(*spot)
    expect(page.locator("#notice")).to_contain_text(f"Approved pay {held[0][:12]}.")
    expect(first).to_contain_text("Approved by Ana")
    expect(first).to_be_focused()
    assert second.bounding_box()["y"] == pytest.approx(place, abs=25)
    page.keyboard.press("Enter")
    page.mouse.click(*spot)
    press(second, "Reject")
    expect(second).to_contain_text("Rejected by Ana")
    assert statuses(local, held) == ["pending", "cancelled"]
    page.get_by_role("link", name="Hide those that are settled").click()
    expect(page.locator("#actions")).to_contain_text("No action waits for a person.")


def test_a_button_that_now_means_something_else_leaves_the_pointer_and_the_focus(local, page):
    (id,) = hold(local.memory)
    open_signed(page, f"{local.address}actions/{id}")
    fill(page, note="Typed early.")
    spot = centre(page.get_by_role("button", name="Approve"))
    hold_again(local.memory, id)
    page.mouse.click(*spot)
    expect(page.locator("#notice")).to_contain_text("has moved on since you saw it")
    expect(page.locator("#execution")).to_contain_text("cheque")
    expect(page.locator("[name=note]")).to_have_value("Typed early.")
    assert page.evaluate("([x, y]) => document.elementFromPoint(x, y).tagName", spot) != "BUTTON"
    expect(page.locator("button:focus")).to_have_count(0)
    press(page, "Approve")
    expect(page.locator(".settled")).to_contain_text("Typed early.")

    page.get_by_text("Stop it before it is sent").click()
    press(page, "Cancel the action")
    expect(page.locator(".settled")).to_contain_text("It is cancelled")


def test_two_tabs_and_back_show_what_was_done_meanwhile(local, page):
    first, second = hold(local.memory, 2)
    page.clock.install()
    open_signed(page, f"{local.address}actions")
    other = page.context.new_page()
    open_signed(other, page.url)
    press(other.locator(f"#action-{first}"), "Reject")
    expect(other.locator(".settled")).to_have_count(1)

    press(page.locator(f"#action-{first}"), "Approve")
    expect(page.locator(f"#action-{first}")).to_contain_text("Rejected by Ana")
    press(page.locator(f"#action-{second}"), "Approve")
    expect(page.get_by_role("status")).to_contain_text("Approved")
    page.clock.fast_forward("10:00")
    expect(page.get_by_role("status")).to_contain_text("Approved")
    page.keyboard.press("Escape")
    expect(page.get_by_role("status")).to_be_empty()

    third, fourth = hold(local.memory, 2)
    page.goto(f"{local.address}actions")
    fill(page.locator(f"#action-{third}"), note="For the third only.")
    page.get_by_role("link", name="Tasks").click()
    Actions(local.memory).reject(third)
    page.go_back()
    expect(page.locator(".execution")).to_have_id(f"action-{fourth}")
    expect(page.locator("[name=note]")).to_have_value("")

    Actions(local.memory).reject(fourth)  # Playwright switches off the cache that sends this event
    page.evaluate("dispatchEvent(new PageTransitionEvent('pageshow', { persisted: true }))")
    expect(page.locator("#actions")).to_contain_text("No action waits for a person.")


def test_a_long_request_is_approved_only_where_all_of_it_can_be_read(local, page):
    (id,) = hold(local.memory, a="x" * 25_000, z="LAST")
    page.goto(f"{local.address}actions")
    expect(page.locator(".execution")).to_contain_text("This is cut short.")
    expect(page.get_by_role("button", name="Approve")).to_have_count(0)
    page.get_by_role("link", name="Read the whole request").click()
    page.get_by_role("button", name="Show all 25,").press("Enter")
    request = page.locator("pre.data")
    expect(request).to_contain_text('"z": "LAST"')
    fill(page, actor="Ana")
    press(page, "Approve")
    expect(page.locator(".settled")).to_be_visible()
    assert request.evaluate("each => each.scrollHeight === each.clientHeight")
    assert statuses(local, [id]) == ["pending"]


def test_an_action_is_found_and_reconciled(local, page):
    hold(local.memory, user="ana")
    id = confirmed_after_its_belief_fell(local.memory)
    page.goto(f"{local.address}actions")
    page.get_by_role("link", name="User ana").first.click()
    page.get_by_role("searchbox").fill("order-00")
    page.keyboard.press("Enter")
    expect(page).to_have_url(re.compile("user_id=ana&q=order-00"))
    expect(page.locator(".execution")).to_have_count(1)
    open_signed(page, f"{local.address}actions?status=reconciliation")
    press(page, "It was done")
    expect(page.locator(".settled")).to_contain_text("Reconciled: done by Ana")
    assert statuses(local, [id]) == ["done"]


def test_a_task_is_added_read_in_full_and_completed(local, page):
    text = f"{'Call the supplier. ' * 40}THE END"
    open_signed(page, f"{local.address}tasks?user_id=ana")
    fill(page, text=text)
    press(page, "Add")
    expect(page.locator("#tasks .rest")).to_be_hidden()
    page.get_by_role("button", name="Show all").press("Enter")
    expect(page.locator("#tasks .rest")).to_be_visible()
    page.locator("#tasks .text").click()
    fill(page, outcome="They will ship on Monday.")
    press(page, "Mark as done")
    expect(page.locator("#notes")).to_contain_text("They will ship on Monday.")
    expect(page.locator("#events")).to_contain_text(re.compile("Completed.*Ana"))
    page.go_back()
    expect(page.locator("#tasks")).to_contain_text("No task is open.")
    assert [each.text for each in local.memory.scoped(user_id="ana").tasks(done=True)] == [text]


def test_markup_stays_text_and_long_words_fit(local, page):
    warned, _ = escalated_by_a_warning(local.memory, MARKUP)
    (held,) = hold(local.memory, user=MARKUP, note=LONG_WORD)
    local.post(f"actions/{held}/approve", note=MARKUP, actor=MARKUP)
    local.memory.plan(local.memory.decide(LONG_WORD).id, "page", {MARKUP: MARKUP})
    task = local.memory.add_task(MARKUP, source=LONG_WORD, metadata={"user_id": MARKUP, MARKUP: MARKUP})
    local.memory.complete_task(task.id, outcome=MARKUP)
    page.set_viewport_size({"width": 360, "height": 700})
    for path in ("actions", f"actions/{warned}", f"actions/{held}", "tasks?status=any", f"tasks/{task.id}"):
        page.goto(local.address + path)
        assert page.evaluate("document.documentElement.scrollWidth") == 360, path
        assert page.locator("img, b:text-is('bold')").count() == 0, path
        assert "<b>bold<" in page.locator("main").text_content(), path
