"""The Memory pages, used in a real browser."""

from playwright.sync_api import expect

from support.report_trials import MARKUP
from web.served import incident
from web.test_browser import fill, press


def test_reviving_a_belief_first_names_what_it_would_topple(local, page):
    memory = local.memory
    old = memory.retract(memory.believe("limit", "The limit is 300.").id)
    page.goto(f"{local.address}memory/{old.id}")
    present = memory.believe("limit", f"The limit is 200. {MARKUP}")  # in another tab
    decision = memory.decide(f"Refund 150. {MARKUP}", because=[present])
    fill(page, text="The handbook says 300.", actor="Ana")
    press(page, "It supports this")
    expect(page.locator("#notice")).to_contain_text("Nothing was changed")
    for said in ("replaces the present value", present.text, "With it would fall 1 decision", decision.text):
        expect(page.locator("#stances")).to_contain_text(said)
    assert memory.get(decision.id).status == "valid"

    page.get_by_role("button", name="It supports this").dblclick()
    expect(page.locator("#notice")).to_contain_text("That brought down 1 decision.")
    assert [len(memory.evidence(each.id)) for each in memory.beliefs()] == [1]
    page.get_by_role("link", name="Memory").click()
    page.go_back()
    expect(page.locator("#stances")).to_contain_text("Another generation already says this")


def test_a_side_that_was_not_shown_is_not_revised(local, page):
    memory = local.memory
    memory.believe("city", "Porto.")
    memory.decide("Fly to Lisbon.", because=[memory.believe("city", "Lisbon.")])
    memory.dispute("city", "Braga.")
    page.goto(f"{local.address}memory")
    expect(page.locator(".dispute")).to_contain_text("If another side is kept, with this one would fall 1 decision.")
    memory.dispute("city", "Faro.")
    for said in ("It has 3 sides.", "The other 2 sides are revised. That brought down 1 decision."):
        assert len(memory.disputes()[0].sides) == 3
        page.get_by_label("Braga.").check()
        if "3 sides" in said:
            fill(page.locator(".dispute"), reason="I asked.", actor="Ana")
        press(page, "Resolve")
        expect(page.locator("#notice")).to_contain_text(said)
    assert [belief.text for belief in memory.beliefs()] == ["Braga."]


def test_a_new_value_first_shows_the_one_that_it_replaces(local, page):
    belief, *_ = incident(local.memory)
    page.goto(f"{local.address}memory")
    fill(page.locator("#believe"), text="It was the cache.", actor="Ana", key=belief.key)
    expect(page.locator("#holder")).to_contain_text("With it would fall 1 decision and 1 pending action.")
    expect(page.locator("#believe [name=key]")).to_be_focused()
    page.keyboard.press("Enter")
    expect(page.locator("#notice")).to_contain_text("That brought down 1 decision and 1 pending action.")
    expect(page.locator("#beliefs")).to_contain_text("It was the cache.")


def test_the_sliders_gain_a_moment_that_another_process_made(local, page):
    local.memory.believe("city", "Porto.")
    page.goto(f"{local.address}memory")
    local.memory.believe("pet", "A cat.")
    fill(page, q="cat")
    slider = page.get_by_label("As it stood")
    expect(slider).to_have_attribute("max", "2")
    expect(page.get_by_label("Compared with")).to_have_value("1")
    local.memory.believe("car", "A van.")
    slider.press("ArrowLeft")
    expect(slider).to_have_attribute("max", "3")
    expect(slider).to_have_value("1")
    expect(slider).to_be_focused()
    expect(page.locator("#diff a")).to_have_text(["Porto."])


def test_a_user_is_picked_by_keyboard_and_stays_picked(local, page):
    for user in ("bo", MARKUP):
        local.memory.scoped(user_id=user).add_episode(f"Said by {user}")
        local.memory.scoped(user_id=user).believe("city", f"City of {user}")
    page.goto(f"{local.address}memory")
    page.get_by_role("combobox", name="User").focus()
    expect(page.locator("#user-choices option")).to_have_count(2)
    page.keyboard.insert_text(MARKUP)
    expect(page.locator("#user-choices option")).to_have_count(1)
    expect(page.locator("#user-choices option")).to_have_attribute("value", MARKUP)
    page.keyboard.press("Enter")
    expect(page.locator("#beliefs a")).to_have_text([f"City of {MARKUP}"])
    fill(page, q="nothing")
    expect(page.locator("#beliefs")).to_contain_text("No belief that holds")
    fill(page.locator("#believe"), key="pet", text="A cat.", actor="Ana")
    press(page, "Believe")
    expect(page.locator("#count")).to_contain_text("2 beliefs")
    page.get_by_role("link", name="Episodes").click()
    expect(page.locator("#episodes a")).to_have_text([f"Said by {MARKUP}"])
    page.get_by_role("link", name="Show everyone").click()
    expect(page.locator("#episodes .owner")).to_have_text([f"User {MARKUP}", "User bo"])
