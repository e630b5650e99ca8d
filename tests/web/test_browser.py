"""The review app, used in a real browser."""

import re
from concurrent.futures import ThreadPoolExecutor

import pytest
from playwright.sync_api import expect

import memtrial
from memtrial_memory import Claim
from support.group_trials import FRAGILE_CASE, HARMED_GROUP, LABEL, MEMBERS, grouped_project
from support.report_trials import LONG_WORD, MARKUP
from support.transcript_trials import ASKS, CLOSING, OPENING, chat_trial, coding_trial
from web.served import LATENCY, TOKEN, incident, marked_up, propose, serving, waiting_actions

expect.set_options(timeout=20_000)
PAGES = ("", "impact", "memory", "chat", "actions", "tasks", "status", "api", "login")


@pytest.fixture
def proposed(url, tmp_path):
    with ThreadPoolExecutor(1) as pool:  # Playwright's event loop is running on this thread
        return pool.submit(propose, url, tmp_path).result()


def fill(part, **fields):
    for name, text in fields.items():
        part.locator(f"[name={name}]").fill(text)


def press(part, label):
    part.get_by_role("button", name=label, exact=True).click()


def test_a_proposal_is_reviewed_approved_and_rolled_back(proposed, url, local, page):
    failed, proposal, decision = proposed
    page.goto(local.address)
    expect(page.locator(".trend a")).to_have_class(["harmed", "helped"])
    page.get_by_role("link", name="Report").last.click()
    expect(page.locator("h1")).to_contain_text("Do not ship")
    page.get_by_role("link", name="Review this edit").click()
    expect(page.locator("#trace-control h3")).to_contain_text("right")
    expect(page.locator("#trace-treatment")).to_contain_text("decision: expected link, got new")
    expect(page.get_by_role("button", name="Approve")).to_have_count(0)

    page.get_by_role("link", name="Trials").click()
    page.get_by_role("link", name="Review the edits that wait").click()
    page.get_by_role("link", name="Review", exact=True).click()
    expect(page.locator("#proposal del")).to_contain_text("This is BAD.")
    expect(page.locator("a.outcome")).to_have_text([re.compile(r"C1.*Harmed.*No change", re.S), re.compile("C0")])
    expect(page.locator("#invalidates")).to_contain_text("Send ticket 7 to billing.")
    fill(page, reason="Keeps the help.", actor="Ana")
    page.locator("a.outcome").last.click()
    expect(page.locator("#trace-control h3")).to_contain_text("wrong")
    page.locator("#treatment-2").click()
    expect(page.locator("#treatment-2")).to_have_attribute("aria-current", "true")

    page.locator("[name=actor]").press("Enter")
    page.locator("#treatment-3").click()
    expect(page.locator("#treatment-3")).to_have_attribute("aria-current", "true")
    assert local.memory.versions.refs()["live"] == failed.control
    press(page, "Approve")
    expect(page.locator("#decide")).to_contain_text(re.compile("approved.*Keeps the help.*Ana.*Production reads", re.S))
    assert (local.memory.versions.refs()["live"], local.memory.get(decision.id).status) == (
        proposal.treatment,
        "invalid",
    )
    expect(page.locator("#decide")).to_be_focused()

    memtrial.rollback(db=url)
    page.reload()
    expect(page.locator("#jump")).to_contain_text("no longer live")


def test_an_approval_from_a_stale_page_is_refused_and_the_page_shows_what_is_new(proposed, local, page):
    failed, proposal, _ = proposed
    page.goto(f"{local.address}impact/{proposal.id}")
    unseen = local.memory.decide("Send ticket 8 to billing.", because=local.memory.beliefs())
    fill(page, reason="Looks fine.", actor="Ana")
    press(page, "Approve")
    expect(page.locator("#notice")).to_contain_text("has changed since you looked")
    expect(page.locator("#invalidates")).to_contain_text("Send ticket 8 to billing.")
    assert (local.memory.versions.refs()["live"], local.memory.get(unseen.id).status) == (failed.control, "valid")
    press(page, "Approve")
    expect(page.locator("h1")).to_contain_text("Passed, and is live")


def test_a_trial_that_lost_a_text_can_only_be_rejected(proposed, local, page):
    local.memory.erase(containing="Refunds go to finance")
    page.goto(f"{local.address}impact")
    expect(page.locator("#waiting")).to_contain_text("Nothing is waiting.")
    page.goto(f"{local.address}impact/{proposed[1].id}")
    expect(page.locator("#decide button")).to_have_text(["Reject"])
    fill(page, reason="Erased.", actor="Ana")
    press(page, "Reject")
    expect(page.locator("#decide button")).to_have_count(0)
    expect(page.locator("h1")).to_contain_text("cannot ship")


def test_a_rejection_made_meanwhile_stops_an_approval_until_it_is_overridden(proposed, local, page):
    failed, proposal, _ = proposed
    page.goto(f"{local.address}impact/{proposal.id}")
    other = page.context.new_page()
    other.goto(page.url)
    fill(other, reason="Not this week.", actor="Bo")
    press(other, "Reject")
    expect(other.locator("#decide")).to_contain_text("it was rejected")

    fill(page, reason="Looks fine.", actor="Ana")
    press(page, "Approve")
    expect(page.locator("#notice")).to_contain_text("it was rejected")
    expect(page.locator("#decide")).to_contain_text("Not this week.")
    assert local.memory.versions.refs()["live"] == failed.control
    expect(page.locator("[name=reason]")).to_have_value("Looks fine.")
    fill(page, reason="Bo has agreed.")
    page.get_by_text("Ship it anyway", exact=True).click()
    press(page, "Override and ship")
    expect(page.locator("#decide")).to_contain_text(re.compile("overridden.*Ana.*Although it was rejected", re.S))


def test_another_sites_page_cannot_approve(proposed, local, browser, tmp_path):
    failed, proposal, _ = proposed
    route = f"{local.address}api/v1/trials/{proposal.id}/promote"
    with serving(f"sqlite:///{tmp_path / 'other.db'}", tmp_path) as other_site, browser.new_context() as context:
        page = context.new_page()
        page.goto(f"{other_site.address}healthz")
        page.set_content(f'<form method="post" action="{route}" enctype="text/plain"><button>Go</button></form>')
        with page.expect_response(route) as answer:
            press(page, "Go")
        assert answer.value.status == 403
    assert local.memory.versions.refs()["live"] == failed.control


def test_the_incident(app, page):
    belief, decision, action = incident(app.memory)
    page.goto(f"{app.address}memory")
    page.locator("#beliefs").get_by_text(LATENCY).click()
    states = page.locator(".node .state")
    expect(states).to_have_text(["active · generation 1", "valid", "pending"])
    expect(page.locator("#stances")).to_contain_text("1 decision and 1 pending action")

    fill(page, text="Lock contention began before 742.", actor="Ana")
    press(page, "It contradicts this")
    expect(states).to_have_text(["revised · generation 1", "invalid", "blocked"])
    expect(page.locator(".node.turned")).to_have_count(3)
    expect(page.locator(".graph path.fallen")).to_have_count(2)

    fill(page, text="742 doubled the lock time.")
    press(page, "It supports this")
    expect(states).to_have_text(["revised · generation 1", "invalid", "blocked", "active · generation 2"])
    expect(page.locator("#lineage .badge")).to_have_text(["revised", "active"])
    expect(page.locator("#evidence")).to_contain_text("Lock contention began before 742.")
    assert [app.memory.get(each.id).status for each in (belief, decision, action)] == ["revised", "invalid", "blocked"]


def test_the_slider_rewinds_and_compares(local, page):
    local.memory.believe("city", "Ana lives in Porto.")
    pet = local.memory.believe("pet", "Ana has a cat.")
    local.memory.decide("A decision is no stop on the slider.")
    local.memory.believe("city", "Ana lives in Lisbon.")
    local.memory.retract(pet.id)
    page.goto(f"{local.address}memory")
    beliefs, changes = page.locator("#beliefs a"), page.locator("#diff .kind")
    expect(beliefs).to_have_text(["Ana lives in Lisbon."])
    expect(changes).to_have_text(["Retired"])

    slider = page.get_by_label("As it stood")
    slider.press("ArrowLeft")
    expect(changes).to_have_text(["Revised"])
    page.keyboard.press("ArrowLeft")
    expect(beliefs).to_have_text(["Ana lives in Porto.", "Ana has a cat."])
    page.reload()
    expect(slider).to_have_value("2")
    expect(beliefs).to_have_count(2)
    fill(page, q="CAT")
    expect(beliefs).to_have_text(["Ana has a cat."])
    fill(page, q="")

    box = slider.bounding_box()
    page.mouse.move(box["x"] + box["width"] / 2, box["y"] + box["height"] / 2)
    page.mouse.down()
    page.mouse.move(box["x"], box["y"])
    expect(page.locator("#beliefs")).to_contain_text("Nothing was believed then.")
    page.mouse.move(box["x"] + box["width"], box["y"])  # the same drag, after the page has changed under it
    page.mouse.up()
    expect(beliefs).to_have_text(["Ana lives in Lisbon."])
    page.get_by_label("Compared with").fill("2")
    expect(changes).to_have_text(["Revised", "Retired"])
    expect(page.locator("#diff del")).to_have_text("Ana lives in Porto.")


def test_a_reply_shows_its_beliefs_and_the_message_that_taught_each(local, page):
    page.goto(f"{local.address}chat")
    for count, message in enumerate(
        ["The deploy window is Friday.", "My name is Ana.", "When is the deploy window?"], 1
    ):
        page.get_by_label("Message").fill(message)
        page.keyboard.press("Enter")
        expect(page.locator(".reply")).to_have_count(count)
    expect(page.locator(".reply").last).to_contain_text(re.compile("Friday.*plain rules. No model is configured", re.S))
    local.site.chat.say("The deploy window is Monday.")
    page.locator(".reply").last.click()
    behind = page.locator("#audit > .reason")
    expect(behind).to_have_count(1)
    expect(behind.locator("blockquote")).to_contain_text(re.compile("Taught by.*The deploy window is Friday", re.S))
    expect(behind).to_contain_text("now superseded")


def test_what_is_typed_while_a_reply_is_awaited_is_kept(local, page):
    page.goto(f"{local.address}chat")
    held = []
    page.route("**/api/v1/chat", lambda route: held.append(route))
    page.get_by_label("Message").press_sequentially("My name is Ana.\nAnd I")
    held[0].continue_()
    expect(page.locator(".reply")).to_have_count(1)
    expect(page.get_by_label("Message")).to_have_value("And I")


def test_the_next_page_of_beliefs_opens_at_the_list(local, page):
    local.memory.believe_all([Claim(f"fact.{number:03}", f"Fact {number}.") for number in range(70)])
    page.goto(f"{local.address}memory")
    page.get_by_role("link", name="Next").click()
    expect(page.locator("#beliefs").get_by_text("Fact 50.")).to_be_in_viewport()
    page.goto(f"{local.address}memory?offset=100")
    expect(page.locator("#beliefs")).to_contain_text("The list ends before this page.")


def test_disputes_and_evidence_are_settled(local, page):
    marked_up(local.memory)
    page.goto(f"{local.address}memory")
    page.get_by_label("The office is in Porto.").check()
    fill(page.locator(".dispute"), reason="I asked.", actor="Ana")
    press(page, "Resolve")
    expect(page.locator(".dispute")).to_have_count(0)
    assert [each.status for each in local.memory.history("office.city")] == ["active", "revised"]

    fill(page.locator("#observe"), text="We may move.")
    press(page, "Submit")
    expect(page.locator("#notice")).to_contain_text("No judge is configured. The evidence is kept")
    fill(page.locator("#believe"), key=" ", text="The sky is blue.")
    press(page, "Believe")
    expect(page.locator("#notice")).to_contain_text("The key is empty.")
    fill(page.locator("#believe"), key="sky")
    press(page, "Believe")
    expect(page.locator("#diff")).to_contain_text("The sky is blue.")


def test_signing_in_returns_to_the_page_that_was_asked_for(url, tmp_path, page):
    with serving(url, tmp_path, token=TOKEN) as app:
        page.goto(f"{app.address}memory?q=cat")
        fill(page, token="a wrong token")
        press(page, "Sign in")
        expect(page.locator("#notice")).to_contain_text("not this server's token")
        fill(page, token=TOKEN)
        page.keyboard.press("Enter")
        expect(page).to_have_url(f"{app.address}memory?q=cat")

        page.context.clear_cookies()
        fill(page.locator("#believe"), key="sky", text="The sky is blue.", actor="Ana")
        press(page, "Believe")
        with page.context.expect_page() as opened:
            page.get_by_role("link", name="Sign in again").click()
        fill(opened.value, token=TOKEN)
        press(opened.value, "Sign in")
        expect(opened.value.locator("h1")).to_have_text("Trials")
        press(page, "Believe")
        expect(page.locator("#diff")).to_contain_text("The sky is blue.")
        page.get_by_role("link", name="Status").click()
        press(page, "Sign out")
        expect(page.locator("h1")).to_have_text("Sign in")


def test_every_page_fits_a_phone_when_empty(local, page):
    page.set_viewport_size({"width": 360, "height": 700})
    for path in PAGES:
        assert page.goto(local.address + path).ok
        assert page.evaluate("document.documentElement.scrollWidth") == 360, path


def test_markup_stays_text_and_long_words_fit_on_every_page(proposed, local, page):
    failed, proposal, _ = proposed
    belief, decision, action = marked_up(local.memory)
    long = local.memory.believe(LONG_WORD, LONG_WORD, source=LONG_WORD, evidence=LONG_WORD)
    local.post(f"trials/{failed.id}/reject", reason=MARKUP, actor=MARKUP)
    local.site.chat.say(f"Remember that {MARKUP}")
    turn = local.site.chat.say(f"What about bold {LONG_WORD}?")
    marked = [
        *("", "impact", "memory", "actions", f"chat?turn={turn.id}", "memory/<b>bold<b>", 'memory?q="><b>bold</b>'),
        *(f"{path}/{trial.id}" for path in ("impact", "trials") for trial in (failed, proposal)),
        *(f"memory/{each.id}" for each in (belief, decision, action)),
        *(f"actions/{id}" for id in waiting_actions(local.memory)),
    ]
    page.set_viewport_size({"width": 360, "height": 700})
    for path in (*marked, f"memory/{long.id}"):
        page.goto(local.address + path)
        assert page.evaluate("document.documentElement.scrollWidth") == 360, path
        assert page.locator("img, b:text-is('bold')").count() == 0, path
        assert path not in marked or "<b>bold<" in page.locator("main").text_content(), path


def test_a_harmed_group_is_shown_in_the_history_and_then_to_its_approver(url, local, page, tmp_path):
    project = grouped_project(tmp_path, HARMED_GROUP, FRAGILE_CASE)

    def run():
        with ThreadPoolExecutor(1) as pool:
            return pool.submit(project.run, db=url).result()

    failed = run()
    page.goto(local.address)
    expect(page.locator(".trend a")).to_have_class(["harmed"])
    expect(page.locator(".tallied span")).to_have_text(["1 group harmed", "1 fragile"])
    page.goto(f"{local.address}impact/{failed.id}")
    expect(page.locator("a.outcome", has_text="in a harmed group")).to_have_count(len(MEMBERS))
    expect(page.locator("#case-note")).to_contain_text("The old memory also went wrong")
    page.get_by_role("link", name="See its cases").click()
    expect(page.locator(".row")).to_have_count(len(MEMBERS))

    memtrial.accept(failed, groups=[LABEL], reason="It is the new policy.", suite=tmp_path, db=url)
    run()
    page.goto(f"{local.address}impact")
    expect(page.locator("#waiting")).to_contain_text("1 group harmed (accepted), 1 fragile")
    page.get_by_role("link", name="Review", exact=True).click()
    expect(page.locator("#decide .callout.harmed")).to_have_text([f"Accepted harm: triage on the group {LABEL}."])


def test_an_edits_page_shows_conversations_and_coding_runs(url, local, page, tmp_path):
    with ThreadPoolExecutor(1) as pool:
        chat, _ = pool.submit(chat_trial, tmp_path, ["promise", "crash"], db=url, repetitions=1).result()
        coding = pool.submit(coding_trial, tmp_path, ["short"], db=url).result()
    trace = page.locator("#trace-treatment")
    page.goto(f"{local.address}impact/{chat.id}?agent=bot&case=promise")
    expect(trace.locator(".user-turn .text")).to_have_text([OPENING, ASKS["promise"], CLOSING])
    expect(trace.locator("mark")).to_have_text(["guarantee"])
    expect(trace.locator(".agent-turn").nth(1)).to_contain_text(MARKUP)
    page.locator("a.outcome", has_text="crash").click()
    expect(trace.locator(".call + .stopped")).to_contain_text("HTTP 400")
    page.goto(f"{local.address}impact/{coding.id}")
    expect(trace.locator(".file.wrong ins")).to_have_text(["+RATE = 2", f"+# {MARKUP}"])
    expect(trace.locator(".command-result")).to_contain_text("FAILED: <i>price</i> is 1")
