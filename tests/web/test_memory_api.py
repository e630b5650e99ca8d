"""The Memory pages and routes, without a browser."""

import html
import json
import re
from datetime import UTC, datetime, timedelta

from memtrial_memory import Claim
from web.served import incident, marked_up


def shown(app, address):
    response = app.client.get(address)
    assert response.status_code == 200, response.text
    return response.text.partition("<main")[2].partition("</main>")[0]


def words(markup):
    return " ".join(html.unescape(re.sub("<[^>]*>", " ", markup)).split())


def link(markup, label):
    return html.unescape(re.search(f'href="([^"]*)">{label}<', markup)[1])


def seen_by(app, belief, stance):
    buttons = map(json.loads, re.findall("data-with='([^']*)'", shown(app, f"memory/{belief.id}")))
    return next(button["seen"] for button in buttons if button["stance"] == stance)


def seen_in(markup, form):
    return re.search(r'name="seen" value="(\w*)"', markup.partition(form)[2])[1]


def press(app, belief, stance, status=200, seen=None):
    seen = seen or seen_by(app, belief, stance)
    return app.post(f"beliefs/{belief.id}/evidence", status, stance=stance, text="A note.", seen=seen)


def test_users_are_searched_in_the_database(app):
    names = ["ana", "Diana", 'o"neil', "ÉMILE", "a.*[b]", *(f"u{number}" for number in range(30))]
    app.memory.believe_all(Claim("k", "A text.", metadata={"user_id": name}) for name in names)
    app.memory.scoped(user_id="decider").decide("Go.")
    app.memory.erase(where={"user_id": "u29"})
    first = app.get("users", limit=3)
    assert (first["total"], first["users"]) == (35, ["u0", "u1", "u2"])
    assert app.get("users", offset=40) == {"total": 35, "users": []}
    found = {"ANA": ["ana", "Diana"], '"': ['o"neil'], "émi": ["ÉMILE"], "*[": ["a.*[b]"], ".": ["a.*[b]"]}
    for search, users in (found | {"user_id": [], "?": [], "dec": ["decider"]}).items():
        assert app.get("users", containing=search)["users"] == users
    assert "not text" in app.get("users", 400, containing="a\0")["error"]


def test_support_is_refused_if_it_would_topple_more_than_was_shown(app):
    memory = app.memory
    old = memory.retract(memory.believe("limit", "The limit is 300.", source="handbook").id)
    harmless = seen_by(app, old, "support")
    present = memory.believe("limit", "The limit is 200.")
    press(app, old, "support", 409, harmless)
    without_decision = seen_by(app, old, "support")
    action = memory.plan(memory.decide("Refund 150.", because=[present]).id, "refund")
    assert "out of date" in press(app, old, "support", 409, without_decision)["error"]
    assert (memory.get(action.id).status, len(memory.evidence(old.id))) == ("pending", 2)

    answer = press(app, old, "support")
    assert answer["message"].endswith('replaces "The limit is 200". That brought down 1 decision and 1 pending action.')
    assert (answer["belief"]["source"], memory.get(action.id).status) == ("handbook", "blocked")
    assert "reinforced the present generation" in press(app, old, "support")["message"]
    assert len(memory.history("limit")) == 3


def test_evidence_that_changes_nothing_says_so(local):
    old, new = (local.memory.believe("city", city) for city in ("Porto.", "Lisbon."))
    answer = press(local, old, "support")
    assert ("still superseded" in answer["message"], answer["changed"]) == (True, False)
    stale = seen_by(local, new, "contradict")
    local.memory.retract(new.id)
    assert "already retracted" in press(local, new, "contradict", 409, stale)["error"]
    answer = local.post(f"beliefs/{new.id}/evidence", stance="contradict", text="As released, with no `seen`.")
    assert ("already retracted" in answer["message"], answer["changed"]) == (True, False)


def test_withdrawing_one_of_two_sides_names_the_winner(local):
    first, second = local.memory.believe("city", "Porto."), local.memory.dispute("city", "Lisbon.")
    assert "the other side wins the dispute: Lisbon." in words(shown(local, f"memory/{first.id}"))
    assert press(local, first, "retract")["message"] == 'Retracted. "Lisbon" is no longer disputed, and holds.'
    assert local.memory.get(second.id).status == "active"


def test_the_form_for_a_belief_states_each_outcome(local):
    memory, blank = local.memory, seen_in(shown(local, "memory"), 'id="holder"')

    def believe(key, text, status=200, seen=blank):
        return local.post("beliefs", status, key=key, text=text, seen=seen)["message" if status == 200 else "error"]

    memory.quarantine(memory.believe("hours", "Nine.").id)
    assert "already believed, and is reinforced. It stays quarantined" in believe("hours ", "Nine.")
    believe("sp", "One.")
    assert 'replaces "One"' in believe("sp ", "Two.", seen=seen_in(shown(local, "memory?key=sp+"), 'id="holder"'))
    marked_up(memory)
    assert "only joins the key's dispute" in believe("office.city", "The office is in Faro.")
    memory.declare_multi_valued("pets")
    assert [believe("pets", pet) for pet in ("A cat.", "A dog.")] == ["Believed."] * 2

    belief, *_ = incident(memory)
    assert "would replace" in believe(belief.key, "It was the cache.", 409)
    assert memory.history(belief.key) == [belief]
    form = shown(local, f"memory?key={belief.key}")
    assert "With it would fall 1 decision and 1 pending action." in words(form)
    assert "brought down 1 decision" in believe(belief.key, "It was the cache.", seen=seen_in(form, 'id="holder"'))

    for user in ("ana", "bo"):
        memory.scoped(user_id=user).believe("allergy", "None.")
    assert "Several users have this key" in shown(local, "memory?key=allergy")
    assert "--" not in believe("allergy", "Nuts.", 400)


def test_the_form_promises_to_reinforce_only_what_it_would(local):
    later = datetime.now(UTC) + timedelta(days=3)
    local.memory.believe("lasting", "Ten.")
    local.memory.believe("ending", "Ten.", valid_to=later)
    local.memory.believe("followed", "Ten.")
    local.memory.believe("followed", "Twelve.", valid_from=later)
    kept = {}
    for key in ("lasting", "ending", "followed"):
        form = shown(local, f"memory?key={key}")
        message = local.post("beliefs", key=key, text="Ten.", seen=seen_in(form, 'id="holder"'))["message"]
        kept[key] = "is reinforced" in message
        assert ("would reinforce it" in form) == kept[key], key
    assert (kept["lasting"], kept["ending"]) == (True, False)


def test_a_page_that_the_clock_has_overtaken_can_catch_up(local):
    base = local.memory.believe("price", "Ten.")
    ends = datetime.now(UTC) + timedelta(seconds=0.5)
    local.memory.believe("price", "Five, in the sale.", valid_to=ends)
    while datetime.now(UTC) < ends:
        shown(local, "memory")
    local.client.post(f"api/v1/beliefs/{base.id}/evidence", json={"stance": "support", "text": "x", "seen": "old"})
    assert "still superseded" in press(local, base, "support")["message"]


def test_true_on_covers_the_whole_day_or_a_time(local):
    for text, start, end in (("Early.", 1, 3), ("Late.", 14, 18)):
        start, end = (datetime(2030, 1, 1, hour, tzinfo=UTC) for hour in (start, end))
        local.memory.believe("window", text, valid_from=start, valid_to=end)

    def listed(query):
        return re.findall("Early|Late", shown(local, f"memory?{query}").partition('id="beliefs"')[2])

    assert listed("true_on=2030-01-01") == ["Early", "Late"]
    assert listed("true_on=2030-01-01T15:00") == listed("true_on=2030-01-01&true_at=14:00") == ["Late"]
    assert listed("true_on=2030-01-01T03:30%2B02:00") == ["Early"]
    assert listed("true_on=2030-01-01&true_at=00:00") == listed("true_on=9999-12-31") == []
    for bad in ("soon", "0001-01-01T00:00%2B05:00"):
        assert local.client.get(f"memory?true_on={bad}").status_code == 400


def test_search_finds_fallen_beliefs(app):
    zebra = app.memory.contradict(app.memory.believe("road", "Zebra crossing.").id)
    app.memory.believe("other", "A horse.")
    assert "revised Zebra crossing." in words(shown(app, "memory?q=zebra").partition('id="fallen"')[2])
    assert "revised Zebra crossing." in words(shown(app, "memory?status=revised").partition('id="beliefs"')[2])
    assert [each["id"] for each in app.get("beliefs", status="any", containing="ZEBRA")["beliefs"]] == [zebra.id]
    assert "goes with no" in app.get("beliefs", 400, status="any", key="road")["error"]


def test_every_list_says_what_it_leaves_out_and_pages_to_it(local):
    memory = local.memory
    for number in range(22):
        memory.believe(f"quarrel.{number}", "Yes.")
        memory.dispute(f"quarrel.{number}", f"No, says {number}.")
    for number in range(12):
        memory.decide(f"Decision {number}.")
    chain = memory.believe_all(Claim("count", f"Count {number}.") for number in range(1, 16))
    for number in range(51):
        memory.support(chain[-1].id, evidence=f"Proof {number}.")
    for number in range(65):
        memory.decide(f"Ruling {number}.", because=[chain[-1]], agent="judge")
    memory.believe_all(Claim(f"fact.{number}", f"Fact {number}.") for number in range(25))

    def walk(address, label, pattern):
        pages = [shown(local, address)]
        while f">{label}<" in pages[-1]:
            pages.append(shown(local, link(pages[-1], label)))
        return words(pages[0]), {found for page in pages for found in re.findall(pattern, words(page))}

    record = f"memory/{chain[-1].id}"
    for address, label, pattern, count, says in (
        ("memory", "Newer disputes", r"No, says (\d+)\. quarrel\S+ 80% sure Evidence", 22, "1 to 20 of 22"),
        ("memory", "More changes", r"Learned Fact (\d+)", 25, "1 to 20 of 25"),
        ("memory?decision_q=decision", "Older decisions", r"valid Decision (\d+)", 12, "1 to 10 of 12"),
        (record, "Older evidence", r"Proof (\d+)", 51, "1 to 20 of 52"),
        (record, "Older generations", r"Count (\d+)\. Generation", 15, "10 to 15 of 15"),
        (record, "Older records", r"Ruling (\d+)\. Decision", 65, "1 to 20 of 65"),
        (record, "Older events", "Learned", 1, "1 to 20 of 52"),
    ):
        first, found = walk(address, label, pattern)
        assert (len(found), says in first) == (count, True), label
    assert "1 dispute to resolve" in words(shown(local, "memory?dispute_q=says+21"))
    assert re.findall(r"Proof \d+", shown(local, f"{record}?evidence_q=50")) == ["Proof 50"]
    assert [each["key"] for each in local.get("disputes", limit=5, offset=20)] == ["quarrel.20", "quarrel.21"]
    assert [each["text"] for each in local.get("decisions", containing="decision", offset=11)] == ["Decision 0."]


def test_episodes_are_listed_and_searched(app):
    assert "No episode has been recorded yet" in shown(app, "memory/episodes")
    first = app.memory.retract(app.memory.add_episode("The printer jammed.").id)
    app.memory.scoped(user_id="ana").add_episode("Ana called.")
    app.memory.erase(app.memory.add_episode("A secret.").id)
    assert [each["text"] for each in app.get("episodes")["episodes"]] == ["Ana called.", first.text]
    assert [each["id"] for each in app.get("episodes", containing="PRINTER")["episodes"]] == [first.id]
    assert app.get("episodes", user_id="ana")["total"] == 1
    assert "Ana called. Episode User ana" in words(shown(app, "memory/episodes"))


def test_no_link_or_form_leaves_a_users_view(app):
    shared = app.memory.believe("hours", "Open at nine.")
    for user in ("ana", "bo"):
        view = app.memory.scoped(user_id=user)
        episode = view.add_episode(f"Said by {user}.")
        view.believe("city", f"Old city of {user}.")
        belief = view.believe("city", f"City of {user}.", because=[episode])
        view.plan(view.decide(f"Decided for {user}.", because=[belief, shared]).id, "mail", {"to": f"for {user}."})
        view.dispute("city", f"Other city of {user}.")
    waiting, pages = ["/memory?user_id=ana"], {}
    while waiting:
        address = waiting.pop()
        page = pages[address] = re.sub('<a href="[^"]*">Show everyone', "", shown(app, address))
        assert " bo." not in page
        for target in map(html.unescape, re.findall('(?:href|data-post|data-then)="(/[^"#]*)', page)):
            assert "user_id=ana" in target, (address, target)
            waiting += [target] * (target.startswith("/memory") and target not in (*pages, *waiting))
    of_shared = pages[f"/memory/{shared.id}?user_id=ana"]
    assert ("cannot be changed" in of_shared, 'method="post"' in of_shared) == (True, False)
    assert app.client.get(f"memory/{belief.id}?user_id=ana").status_code == 404
    everyone = words(shown(app, "memory"))
    assert "Decided for bo. Decision User bo" in everyone
    assert "City of ana. city 80% sure User ana" in everyone


def test_every_status_that_the_page_offers_can_be_chosen(local):
    local.memory.believe("city", "Porto.")
    offered = re.findall(r'<option[^>]* value="(\w+)"', local.client.get("memory").text)
    assert {"any", "revised"} <= set(offered)
    assert {local.client.get("memory", params={"status": each}).status_code for each in offered} == {200}
