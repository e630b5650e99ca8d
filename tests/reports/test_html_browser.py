"""The HTML report, used in a real browser."""

import re
import shlex
from contextlib import ExitStack
from itertools import count

import pytest
from playwright.sync_api import expect

import memtrial
from memtrial.location import open_memory
from support import report_trials
from support.group_trials import FRAGILE_CASE, HARMED_GROUP, LABEL, MEMBERS, QUEUE, grouped_project
from support.report_trials import HARMFUL, MARKUP, PYTHON, RECALL, plain_trial, run, with_notes, write_suite
from support.transcript_trials import ASKS, CLOSING, OPENING, PROMISE, chat_trial, coding_trial

REFUND = "R&1 #<a>"
REFUND_LINK = "case=R%261%20%23%3Ca%3E"


@pytest.fixture(scope="module")
def trials(tmp_path_factory):
    """Made before the browser starts its event loop."""
    mixed, sent = report_trials.mixed_trial(tmp_path_factory.mktemp("mixed"))
    thin = plain_trial(tmp_path_factory.mktemp("thin"), ["parcel"] * 48 + ["once"] * 12)
    grouped = grouped_project(tmp_path_factory.mktemp("grouped"), HARMED_GROUP, FRAGILE_CASE)
    trials = {"mixed": with_notes(mixed), "thin": thin, "grouped": grouped.run()}
    trials["chat"], trials["chat sent"] = chat_trial(tmp_path_factory.mktemp("chat"))
    trials["coding"] = coding_trial(tmp_path_factory.mktemp("coding"))
    return trials | {"sent": sent, "calls": grouped.take_calls()}


@pytest.fixture(scope="module")
def reports(trials):
    return {name: trials[name].to_html() for name in ("mixed", "thin", "grouped", "chat", "coding")}


@pytest.fixture(scope="module")
def shared_page(reports, browser):
    """A new page is most of a test's time."""
    with browser.new_context() as context:
        yield context.new_page()


@pytest.fixture
def visit(reports, browser, shared_page, tmp_path):
    """Opens a report. Any error in its script, breach of its policy or request of its own fails the test."""
    problems, visits = [], count()

    def visit(trial="mixed", fragment="", **options):
        path = tmp_path / f"report{next(visits)}.html"
        path.write_text(reports[trial] if isinstance(trial, str) else trial.to_html(), encoding="utf-8")
        page = stack.enter_context(browser.new_context(**options)).new_page() if options else shared_page
        listeners = {
            "pageerror": lambda error: problems.append(error),
            "console": lambda message: problems.append(message.text),
            "request": lambda request: request.url.startswith(tmp_path.as_uri()) or problems.append(request.url),
        }
        for event, listener in listeners.items():
            page.on(event, listener)
            stack.callback(page.remove_listener, event, listener)
        page.goto(path.as_uri() + fragment)
        if options.get("java_script_enabled", True):
            page.wait_for_selector("body[data-ready]")
        return page

    with ExitStack() as stack:
        yield visit
    assert not problems


def expect_cases(page, ids):
    expect(page.locator(".row .who b")).to_have_text(ids)


def passage(page, title):
    return page.locator(f".run h4:has-text('{title}') + pre").text_content()


def test_it_opens_on_the_headline_with_harmed_cases_first(visit, trials):
    page = visit()
    expect(page.locator("h1")).to_have_text(trials["mixed"].headline)
    expect(page.locator(".row > .badge")).to_have_text(["Harmed"] * 4 + ["Inconclusive", "Helped"] + ["No change"] * 6)
    expect(page.locator(".row").first).to_contain_text("action: expected keep, got close")
    expect(page.locator(".row .mark")).to_have_count(sum(len(case.runs) for case in trials["mixed"].cases))
    expect(page.locator("#untested .text")).to_have_text(["Zebras are striped.", "Giraffes have long necks."])
    expect(page.locator("#cautions code").first).to_have_text("helped")


def test_counts_filter_and_the_url_keeps_the_state(visit):
    page = visit()
    page.get_by_label("desk: 3 harmed").click()
    expect_cases(page, [REFUND, "crash", "prose"])
    expect(page.locator(".row").first).to_be_in_viewport()
    page.get_by_label("Split").select_option("holdout")
    expect_cases(page, ["prose"])
    expect(page.get_by_label("desk, held out: 1 harmed")).to_have_attribute("aria-current", "true")
    page.reload()
    expect_cases(page, ["prose"])
    page.go_back()
    expect_cases(page, [REFUND, "crash", "prose"])
    page.get_by_text("Clear filters").click()
    expect(page.locator(".row")).to_have_count(12)


def test_search_ignores_case_and_accents(visit):
    page = visit(fragment="#agent=desk")
    page.get_by_label("Search cases").fill("TABLE cafe")
    expect_cases(page, ["offline"])
    page.get_by_label("Search cases").fill("nothing like it")
    expect(page.locator("#list")).to_have_text("No case fits these filters.")


@pytest.mark.parametrize("words", ["every run, with either", "held out"])
def test_search_finds_the_words_that_rows_show(visit, words):
    page = visit()
    expect(page.locator(".row")).to_have_count(12)
    showing = page.locator(".row", has_text=words).locator(".who b").all_inner_texts()
    assert 0 < len(showing) < 12
    page.get_by_label("Search cases").fill(words)
    expect_cases(page, showing)


def test_a_breakdown_counts_and_filters(visit):
    page = visit()
    page.get_by_label("Break down by").select_option("case.kind")
    expect(page.locator("#breakdown tbody tr").first.locator("th, td")).to_have_text(
        ["refund", "2", "2", "0", "0", "0", "100%", "0%"]
    )
    page.locator("#breakdown").get_by_text("login").click()
    expect_cases(page, ["login", "login"])


def test_a_change_leads_to_the_cases_that_received_it(visit):
    page = visit()
    page.locator(".change", has_text="Login trouble").get_by_text("Reached 1 case").click()
    expect_cases(page, ["login", "login"])
    page.locator(".row").first.click()
    expect(page.locator(".shift .kind")).to_have_text(["Entered", "Left"])
    expect(page.locator(".shift .text")).to_have_text(["Login trouble is KI-7.", "Vouchers never expire."])
    expect(page.locator(".case .callout")).to_contain_text("Copied")


def test_a_case_has_a_stable_link_and_shows_expected_against_actual(visit, trials):
    page = visit()
    page.locator("#blame").get_by_text(REFUND).click()
    assert page.url.endswith(f"#agent=desk&{REFUND_LINK}")
    page.reload()
    runs = next(case.control.runs for case in trials["mixed"].cases if (case.agent, case.case) == ("desk", REFUND))
    said = [f"keep ×{runs}", f"close ×{runs}"]
    expect(page.locator(".fields tr.changed > *")).to_have_text(["action changed", "keep", *said])
    expect(page.locator(".shift ins")).to_have_text([HARMFUL, " "])


def test_opening_a_case_keeps_the_other_agents_rows(visit):
    page = visit()
    page.locator(".row", has_text=REFUND).last.click()
    expect(page.locator(".row")).to_have_count(12)
    expect(page.locator(".row[aria-expanded=true] .who")).to_contain_text("model")


@pytest.mark.parametrize("arm", ["control", "treatment"])
def test_a_runs_prompt_is_rebuilt_exactly_as_the_model_got_it(visit, trials, arm):
    page = visit(fragment=f"#agent=model&{REFUND_LINK}&run={arm}-screen-1")
    shown = [passage(page, "System message"), passage(page, "User message")]
    assert shown in [[message["content"] for message in request["messages"]] for request in trials["sent"]]
    assert (HARMFUL in shown[0]) == (arm == "treatment")
    assert REFUND in shown[1]
    expect(page.locator(".run mark")).to_contain_text("Refunds go to")


def test_a_run_shows_its_reply_tools_reasoning_cost_and_trace(visit, trials):
    page = visit(fragment="#agent=model")
    page.locator(".row").first.locator("[data-run=treatment-confirm-2]").click()
    case = next(case for case in trials["mixed"].cases if (case.agent, case.case) == ("model", REFUND))
    result = next(run.result for run in case.runs if run.call[1:] == ("confirm", 1, "treatment"))
    assert passage(page, "Reply") == result.attempt.text
    assert "12345678901234567890" in passage(page, "Tool calls")
    assert passage(page, "Reasoning") == result.attempt.reasoning
    expect(page.locator("dt:text('Tokens in') + dd")).to_have_text(str(result.attempt.tokens.input))
    expect(page.locator("dt:text('Cost') + dd")).to_contain_text("$0.000")
    expect(page.locator(".trace")).to_have_attribute("href", re.compile(f"^http://127.0.0.1:6006/.*/{result.id}$"))
    expect(page.get_by_text("Compare in Phoenix")).to_have_attribute("href", "http://127.0.0.1:6006/compare?a=1&b=2")


@pytest.mark.parametrize(
    ("kind", "case", "label", "words"),
    [
        ("crashed", "crash", "Treatment, confirmation run 1: crashed", "<i>boom</i>"),
        ("malformed", "prose", "Treatment, screening run 1: malformed reply", "Sorry, I cannot say."),
        ("missing", "offline", "Treatment, screening run 1: missing", "neither right nor wrong"),
        ("reused", "crash", "Control, screening run 1: right, reused", "Reused from an earlier trial"),
    ],
)
def test_each_kind_of_run_is_told_apart_in_words(visit, kind, case, label, words):
    page = visit(fragment=f"#agent=desk&only={kind}")
    expect_cases(page, [case])
    page.locator(".row .who").click()
    expect(page.locator(".runs")).to_contain_text(f"5 {kind}")
    page.get_by_label(label).click()
    expect(page.locator(".run")).to_contain_text(words)
    expect(page.locator("dt:text('Cost') + dd")).to_have_text("unknown")


def test_right_replies_that_differ_are_shown_as_they_were(visit, tmp_path):
    write_suite(tmp_path, [("C0", "refund", "x")])
    (tmp_path / "key.csv").write_text("id,action,issue\nC0,keep|close,*\n")
    page = visit(run(tmp_path), "#case=C0")
    expect(page.locator(".fields td")).to_have_text(
        ["keep or close", "keep ×5", "close ×5", "not graded", "no value ×5", "no value ×5"]
    )


def test_the_keyboard_reaches_a_run_and_comes_back(visit):
    page = visit()
    page.keyboard.press("/")
    page.keyboard.type("desk")
    for key in ("Enter", "j", "j", "k", "Enter", "ArrowRight", "ArrowRight"):
        page.keyboard.press(key)
    assert page.url.endswith("#q=desk&case=crash&of=desk&run=control-screen-2")
    expect(page.locator(".run header")).to_be_in_viewport()
    page.keyboard.press("Escape")
    expect(page.locator(".run")).to_have_count(0)
    page.keyboard.press("Escape")
    expect(page.locator(".case")).to_have_count(0)
    expect(page.locator(".row").nth(1)).to_be_focused()


def test_an_alarm_leads_to_the_cases_that_lost_runs(visit):
    page = visit("thin")
    page.get_by_text("See the 12 cases that got worse").click()
    expect_cases(page, [f"C{number}" for number in range(48, 60)])
    expect(page.locator(".row").first).to_contain_text("expected keep, got close")


def test_rows_are_paged_and_all_are_printed(visit):
    page = visit("thin", "#case=C47")
    expect(page.get_by_role("status")).to_have_text("51–60 of 60")
    expect(page.locator(".case")).to_be_in_viewport()
    page.get_by_role("button", name="Previous").click()
    expect(page.get_by_role("status")).to_have_text("26–50 of 60")
    page.keyboard.press("k")
    expect(page.locator(".row").nth(24)).to_be_focused()
    page.evaluate("dispatchEvent(new Event('beforeprint'))")
    expect(page.locator(".row")).to_have_count(60)
    page.evaluate("dispatchEvent(new Event('afterprint'))")
    expect(page.locator(".row")).to_have_count(25)


def test_a_link_that_fits_nothing_still_opens(visit):
    page = visit(fragment="#case=%E0gone&run=x&page=-3&by=constructor&only=__proto__&value=1")
    expect(page.locator("#list .empty")).to_contain_text("not here")
    expect(page.locator(".row")).to_have_count(12)


@pytest.mark.parametrize("case", [REFUND_LINK, "case=crash"])
def test_users_text_stays_text_and_inside_the_screen(visit, case):
    page = visit(fragment=f"#by=case.text&{case}&of=model&run=treatment-screen-1", has_touch=True)
    assert MARKUP in passage(page, "Reply")
    expect(page.locator("img, i, u, em")).to_have_count(0)
    for width in (360, 800, 1280):
        page.set_viewport_size({"width": width, "height": 700})
        assert page.evaluate("document.documentElement.scrollWidth") <= width


def test_the_theme_follows_the_system_until_the_reader_chooses(visit):
    page = visit(color_scheme="dark")
    expect(page.locator("body")).to_have_css("background-color", "rgb(15, 18, 22)")
    page.get_by_label("Switch to the light theme").click()
    page.reload()
    expect(page.locator("body")).to_have_css("background-color", "rgb(247, 248, 250)")


def test_without_javascript_the_verdict_and_the_harm_can_be_read(visit, trials):
    page = visit(java_script_enabled=False)
    shown = page.locator("main").inner_text()
    assert trials["mixed"].headline in shown
    assert "Harmed desk, crash" in shown
    assert "action: expected keep, got close" in shown
    assert page.get_by_label("desk: 3 harmed").is_visible()
    assert not page.get_by_label("Search cases").is_visible()
    assert visit("thin", java_script_enabled=False).locator("#plain-cases article").count() == 12


def test_the_policy_stops_a_script_that_is_not_the_reports_own(browser, reports, tmp_path):
    path = tmp_path / "altered.html"
    path.write_text(reports["thin"].replace("</main>", "</main><script>window.ran = true</script>"), "utf-8")
    with browser.new_context() as context:
        page = context.new_page()
        page.goto(path.as_uri())
        page.wait_for_selector("body[data-ready]")
        assert page.evaluate("window.ran") is None


def test_a_trial_that_ran_nothing(visit, tmp_path):
    write_suite(tmp_path, [("C0", "parcel", "my parcels")], RECALL + PYTHON)
    page = visit(run(tmp_path), "#case=C0")
    expect(page.locator(".row")).to_contain_text("Not run")
    expect(page.locator(".shift")).to_contain_text("Both arms got the same entries.")
    expect(page.locator(".runs, #cost table")).to_have_count(0)


def test_erased_text_is_a_tombstone_and_its_runs_say_so(visit, tmp_path):
    plain_trial(tmp_path, ["refund"])
    with open_memory(beside=tmp_path) as memory:
        memory.erase(containing=HARMFUL)
    page = visit(memtrial.load(suite=tmp_path / "memtrial.toml"), "#case=C0&run=control-screen-1")
    assert HARMFUL not in page.content()
    expect(page.locator(".alert")).to_contain_text("erased")
    expect(page.locator("#memory")).to_contain_text("[erased]")
    expect(page.locator(".runs tr").last).to_contain_text("Erased")
    assert passage(page, "Memory given") == report_trials.CONTROL


def test_a_group_filters_the_cases_and_the_unchanged_ones_are_folded_away(visit):
    page = visit("grouped")
    expect(page.locator("#harmed-groups")).to_contain_text(f"the 6 cases where queue is {QUEUE} fell from 100%")
    expect(page.locator(".groups:visible tbody tr")).to_contain_text([f"--group {shlex.quote(LABEL)}"])
    page.locator(".groups a", has_text=QUEUE).click()
    page.reload()
    expect(page.locator(".row", has_text="in a harmed group")).to_have_count(len(MEMBERS))
    assert sorted(page.locator(".row .who b").all_text_contents()) == MEMBERS
    expect(page.locator(".groups [aria-current]")).to_contain_text(QUEUE)

    page.locator("#groups summary").click()
    page.get_by_role("link", name="queue is other1").click()
    expect_cases(page, [f"C{number}" for number in range(9, 40, 4)])
    page.get_by_role("link", name="queue=other1").click()
    expect(page.locator("#tab-all b")).to_have_text("40")


def test_placebo_runs_stand_apart_from_the_arms_with_the_memory_that_they_got(visit, trials):
    case = trials["grouped"].cases[20]
    page = visit("grouped")
    page.get_by_role("link", name="See the fragile cases").click()
    expect_cases(page, ["C20"])
    page.locator(".row .who").click()
    expect(page.locator(".case .note")).to_contain_text(case.placebos.fillers[0])
    expect(page.locator(".runs:not(.placebos) .mark")).to_have_count(len(case.runs))
    expect(page.locator(".placebos .mark")).to_have_count(len(case.placebo_runs))
    page.locator(".placebos .mark").first.click()
    page.reload()
    expect(page.locator(".run header")).to_be_in_viewport()
    expect(page.locator(".run mark")).to_have_text(list(case.placebos.fillers))
    assert passage(page, "Memory given") in {call["memory"] for call in trials["calls"] if call["case"] == "C20"}


def side(page, arm, selector):
    return page.locator(f".comparison [data-arm={arm}] {selector}")


def test_a_conversation_is_shown_turn_by_turn_with_the_failed_check_marked(visit):
    page = visit("chat", "#case=promise")
    expect(page.locator(".comparison .user-turn .text")).to_have_text([OPENING, ASKS["promise"], CLOSING])
    expect(side(page, "control", ".call")).to_have_text(['look_up {"item": "table"}Order A-17 was <b>delivered</b>.'])
    control, treatment = (side(page, arm, "p.agent-turn").nth(1) for arm in ("control", "treatment"))
    expect(control).to_have_text("A colleague will look into it.")
    expect(treatment).to_contain_text(MARKUP)
    assert control.bounding_box()["y"] == treatment.bounding_box()["y"]
    expect(page.locator(".comparison mark")).to_have_text(["guarantee"])
    assert treatment.evaluate("reply => reply.firstChild.data") + "guarantee a full refund" == PROMISE
    expect(side(page, "treatment", ".fault")).to_have_text(['avoids Got "guarantee". Expected no "guarantee".'])
    expect(page.locator(".fields .changed .value")).to_have_text(["none ×3", '"guarantee" in reply 2 ×3'])
    # The treatment's runs differ only in their second reply.
    expect(page.locator(".titles .quiet")).to_contain_text(["3 are the same", "No other is the same"])


def test_what_a_reply_lacks_a_repeated_call_and_a_crash_are_shown_where_they_happened(visit):
    page = visit("chat", "#case=lacks")
    expect(side(page, "treatment", ".agent-turn + .fault")).to_contain_text('The reply has no "30 days".')
    expect(page.locator(".comparison mark")).to_have_count(0)
    page.locator(".row", has_text="twice").click()
    expect(page.locator(".comparison .call.wrong .result")).to_have_text(["Refunded.", "Refunded again."])
    page.locator(".row", has_text="maximum context").click()
    turns = ["I am sorry", re.compile("look_up.*line.*The run stopped here.*HTTP 400"), "Not sent"]
    expect(page.locator(".comparison [data-arm=treatment]")).to_contain_text(turns)


def test_a_conversations_run_opens_by_keyboard_with_the_prompt_that_was_sent(visit, trials):
    page = visit("chat", "#case=promise")
    page.get_by_role("link", name="Treatment, screening run 1", exact=True).press("Enter")
    expect(page.locator("#treatment-screen-1")).to_be_focused()
    page.keyboard.press("ArrowRight")
    run = [run for run in trials["chat"].cases[0].runs if run.call.arm == "treatment"][1]
    sent = next(each for each in trials["chat sent"] if run.result.id in each.headers["traceparent"])
    expect(page.locator(".run .agent-turn").nth(1)).to_contain_text(f"Ticket {sent['seed']}")
    assert passage(page, "System message") == sent["messages"][0]["content"]
    page.locator(".run summary").press("Enter")
    expect(page.locator(".run details pre")).to_be_visible()


@pytest.mark.parametrize(
    ("words", "found"), [("cafe colours", "fine"), ("walnut", "fine"), ("refunded again", "twice")]
)
def test_search_finds_messages_replies_and_tool_results(visit, words, found):
    page = visit("chat")
    page.get_by_label("Search cases").fill(words)
    expect_cases(page, [found])


def test_a_coding_run_shows_its_files_diff_and_commands(visit):
    page = visit("coding", "#case=short")
    expect(side(page, "control", ".file summary")).to_have_text(["price.py +1 −1"])
    expect(side(page, "treatment", ".file summary")).to_have_text(["gen/table.py +2 −1", "new notes.txt new, +1 −0"])
    expect(side(page, "treatment", ".file.wrong ins")).to_have_text(["+RATE = 2", f"+# {MARKUP}"])
    expect(side(page, "treatment", "del")).to_have_text(["-RATE = 1"])
    expect(page.locator(".command-result summary")).to_have_text(["tests: exit code 0", "tests: exit code 3"])
    expect(page.locator(".command-result pre:visible")).to_have_text(["FAILED: <i>price</i> is 1"])
    expect(page.locator(".comparison .callout")).to_have_count(0)
    expect(page.locator("#change-0")).to_contain_text(re.compile(r"Unix line ends\.\s+a note on how the file is saved"))
    page.keyboard.press("j")
    expect(side(page, "treatment", ".callout")).to_contain_text("The diff is cut")


@pytest.mark.parametrize(("name", "case"), [("chat", "promise"), ("coding", "short")])
def test_on_a_phone_the_arms_are_stacked_and_named(visit, name, case):
    page = visit(name, f"#case={case}", viewport={"width": 360, "height": 700}, color_scheme="dark")
    control, treatment = (side(page, arm, ".arm").first.bounding_box() for arm in ("control", "treatment"))
    assert control["x"] == treatment["x"] and control["y"] < treatment["y"]
    assert page.evaluate("document.documentElement.scrollWidth") <= 360
