"""The Chat page in a browser."""

from playwright.sync_api import expect

from support.report_trials import MARKUP


def send(page, message):
    count = page.locator(".reply").count()
    page.get_by_label("Message").fill(message)
    page.keyboard.press("Enter")
    expect(page.locator(".reply")).to_have_count(count + 1)


def test_earlier_turns_are_paged_to_linked_and_found(local, page):
    first, *_ = (local.site.chat.say(f"Note {number} {MARKUP}", "long") for number in range(1, 53))
    page.goto(f"{local.address}chat?conversation=long")
    expect(page.get_by_text("Turns 3 to 52 of 52")).to_be_visible()
    page.get_by_role("link", name="Earlier").click()
    expect(page.locator(".message")).to_have_text([f"Note {number} {MARKUP}" for number in (1, 2)])
    expect(page.get_by_label("Message")).to_have_count(0)
    page.go_back()
    expect(page.locator(".message")).to_have_count(50)
    page.goto(f"{local.address}chat?turn={first.id}")
    expect(page.locator(f"#reply-{first.id} + #audit")).to_be_in_viewport()
    page.get_by_role("link", name="All conversations").click()
    page.get_by_label("Words in a turn").press_sequentially("note 37\n")
    expect(page.locator(".conversation")).to_have_count(1)
    page.get_by_role("link", name="long").click()
    expect(page.locator(".turn:has(#audit) > .message")).to_have_text(f"Note 37 {MARKUP}")


def test_a_reply_that_quotes_a_dispute_names_both_sides(local, page):
    local.memory.believe("deploy window", "The deploy window is Friday.", source="handbook")
    page.goto(f"{local.address}chat")
    send(page, "The deploy window is Monday.")
    send(page, "When is the deploy window?")
    page.locator(".reply").last.click()
    expect(page.locator("#audit > .reason > a")).to_contain_text(["Friday", "Monday"])
    expect(page.locator("#audit")).to_contain_text("The disputed beliefs")
    expect(page.locator("#audit")).not_to_contain_text("no belief")


def test_a_double_enter_and_a_resend_say_it_once(local, page):
    page.goto(f"{local.address}chat")
    page.get_by_label("Message").press_sequentially("I like tea.\n\n")
    expect(page.locator(".reply")).to_have_count(1)

    def lose_the_answer(route):
        route.fetch()
        route.fulfill(status=408)

    page.route("**/api/v1/chat", lose_the_answer, times=1)
    page.get_by_label("Message").press_sequentially("I like jazz.\n")
    expect(page.locator("#notice")).to_contain_text("408")
    page.keyboard.press("Enter")
    expect(page.locator(".message")).to_have_text(["I like tea.", "I like jazz."])
    expect(page.get_by_label("Message")).to_have_value("")
    assert len(local.memory.episodes()) == 2


def test_yes_answers_only_the_question_that_was_on_the_page(local, page):
    ana = local.memory.scoped(user_id="ana")
    page.goto(f"{local.address}chat")
    page.get_by_label("User").press_sequentially("ana\n")
    expect(page.get_by_text("belongs to ana")).to_be_visible()
    send(page, "I live in Lisbon. The API is slow.")
    send(page, "I moved to Porto.")
    local.site.chat.say("The API is public.", user_id="ana")  # in another tab
    page.get_by_role("button", name="Yes").click()
    expect(page.locator("#notice")).to_contain_text("moved on")
    expect(page.locator(".reply")).to_have_count(3)
    assert len(ana.beliefs()) == 4
    page.get_by_role("button", name="Yes").dblclick()
    expect(page.locator(".reply").last).to_contain_text("That replaces: The API is slow.")
    page.get_by_role("button", name="Undo").press("Enter")
    expect(page.locator(".reply").last).to_contain_text("Restored: The API is slow.")
    expect(page.locator(".reply")).to_have_count(5)
    assert len(ana.beliefs()) == 4


def test_what_is_said_for_a_user_never_becomes_everyone_s(local, page):
    page.goto(f"{local.address}chat")
    page.get_by_label("User").fill("ana")  # and Show is not pressed
    page.get_by_label("Message").press_sequentially("I like tea.\n")
    expect(page.locator("#notice")).to_contain_text("Nothing was sent")
    expect(page.get_by_label("Message")).to_have_value("I like tea.")
    page.get_by_role("link", name="Switch to ana").click()
    expect(page.get_by_text("belongs to ana")).to_be_visible()
    for section in ("Memory", "Chat"):
        page.get_by_role("link", name=section, exact=True).click()
        page.wait_for_load_state()
    send(page, "I like tea.")
    assert [each.metadata.get("user_id") for each in (*local.memory.beliefs(), *local.memory.episodes())] == ["ana"] * 2
