"""The chat ends a belief only when the message plainly names it, or the user agrees. It can always be undone."""

import json

import pytest

from chat.rig import chatting, citing, judgement
from memtrial_agents.chat import Chat
from memtrial_memory import ConflictError
from support.model_server import calling


def held(memory):
    return sorted(belief.text for belief in memory.beliefs())


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ("I live in Lisbon.", "I moved to a new team."),
        ("I live in Lisbon.", "I moved to Marketing."),
        ("I live in Lisbon.", "I live in Portugal."),
        ("I work at Acme.", "I now also work at Globex."),
        ("My dog is called Rex.", "My dog is 3 years old."),
        ("My dog is Rex.", "My dog is now 3 years old."),
        ("My manager is Bo.", "My manager is now in Paris."),
        ("My manager is Bo.", "Actually, my manager is Irish."),
        ("Bo is in Sales.", "Bo moved to Porto."),
        ("The API is slow.", "The API is now public."),
        ("The meeting is on Friday.", "The meeting moved to room 4."),
        ("The meeting is on Friday.", "The meeting is not changed to Monday."),
        ("The meeting is on Friday.", "The meeting is on Monday, I hope."),
        ("The meeting is on Friday at 3pm.", "The meeting changed to Monday."),
        ("The meeting room is 4B.", "Forget the meeting."),
        ("The shop is closed on Monday.", "The shop is closed on Friday."),
        ("The limit is 300 euros.", "The limit is 5 calls."),
        ("The servers are 10.0.0.1.", "The servers are 10.0.0.2."),
        ("I like tea.", "Yes."),
        ("The limit is 300.", "For new customers, the limit is 200."),
        ("The limit is 300.", "On Sundays, the limit is not 300."),
        ("The meeting is on Friday.", "The meeting is on Monday, I was told, but that is wrong."),
        ("My name is Ana.", "Will you forget my name?"),
    ],
)
def test_a_fact_that_may_still_be_true_stays(say, local, first, second):
    say(first)
    (fact,) = local.beliefs()
    assert "That replaces" not in say(second) and local.get(fact.id).status == "active"


def test_a_clause_that_the_rules_cannot_read_is_kept_with_its_statement(say, local):
    say("For new customers, the limit is 200.")
    assert [belief.text for belief in local.beliefs()] == ["For new customers, the limit is 200."]


@pytest.mark.parametrize(
    ("first", "second", "question", "new"),
    [
        ("The meeting is on Friday.", "The meeting changed to Monday.", "When is the meeting?", "Monday"),
        (
            "The team meeting is Friday.",
            "The team meeting is changed to Monday.",
            "When is the team meeting?",
            "Monday",
        ),
        ("The call is at 9am.", "The call was moved to 14:30.", "When is the call?", "14:30"),
        ("The status is open.", "The status changed from open to closed.", "What is the status?", "closed"),
        ("The plan is basic.", "The plan is premium instead of basic.", "What is the plan?", "premium"),
        ("My dog is called Rex.", "No, my dog is called Max.", "What is my dog called?", "Max"),
        ("My manager is Bo.", "My manager changed to Cy.", "Who is my manager?", "Cy"),
        ("The limit is 300 euros.", "The limit is 1,200 euros.", "What is the limit?", "1,200"),
    ],
)
def test_a_plain_change_is_taken_and_can_be_undone(say, local, first, second, question, new):
    say(first)
    (old,) = local.beliefs()
    assert "That replaces" in say(second) and local.get(old.id).status == "superseded"
    (answer,) = say(question).splitlines()
    assert new in answer and "Restored" in say("Undo")
    assert [(each.key, each.text) for each in local.beliefs()] == [(old.key, old.text)]


def test_a_change_finds_the_one_fact_of_its_kind(say, local):
    say("My dog is Rex.", "My dog is 3 years old.", "My dog is 4 years old.")
    assert held(local) == ["The user's dog is 4 years old.", "The user's dog is Rex."]
    say("The class is on Monday and the class is on Thursday.")
    assert "I still hold these" in say("The class changed to Friday.") and len(held(local)) == 5


def test_a_change_that_the_rules_cannot_read_is_quoted_with_the_answer(say):
    reply = say("The meeting is on Friday.", "They pushed the meeting back a day.", "When is the meeting?")
    assert reply.startswith("The meeting is on Friday.\n") and reply.endswith('"They pushed the meeting back a day."')


def test_when_unsure_it_adds_and_asks(memory):
    with Chat(memory) as chat:
        chat.say("I live in Lisbon.")
        assert 'I still hold: You live in Lisbon. Say "Yes" to replace it.' in chat.say("I moved to Porto.").reply
        assert "I had asked nothing" in chat.say("Yes", "another conversation").reply and len(held(memory)) == 2
        assert "That replaces: You live in Lisbon." in chat.say("Yes").reply
        assert [(each.key, each.text) for each in memory.beliefs()] == [("user.home", "The user moved to Porto.")]
        assert chat.say("Where do I live?").reply.startswith("You moved to Porto.\n\n")
        chat.say("Undo")
    assert held(memory) == ["The user lives in Lisbon.", "The user moved to Porto."]


def test_a_move_is_asked_about(say):
    assert "That replaces" in say("The office is in Faro.", "The office moved to Braga.", "yes please")


def test_a_question_lapses(say, local):
    assert "I had asked nothing" in say("The API is slow.", "The API is public.", "No", "Yes")
    say("The build is red.", "The build is green.")
    local.believe("build", "The build is amber.")
    assert "changed since I asked" in say("Yes") and len(held(local)) == 4


def test_undo_overthrows_nothing_newer_and_keeps_the_rest_of_the_message(say, local):
    say("The limit is 300.", "The limit is 200. I like tea.")
    local.believe("limit", "The limit is 100.", source="handbook")
    assert say("Undo") == "Restored: The limit is 300."
    assert held(local) == ["The limit is 100.", "The limit is 300.", "The user likes tea."]


def test_what_is_forgotten_or_done_comes_back(say, local):
    assert say("I like tea.", "Hello", "Undo").startswith("There is nothing to undo")
    assert say("I like jazz.", "Undo") == "Withdrawn: You like jazz."
    assert say("Forget what I like", "Hello", "Undo") == "Restored: You like tea."
    assert say("My name is Ana.", "Forget my name", "Undo", "What is my name?") == "Your name is Ana."
    assert say("Remind me to call Bo", "Done: call Bo", "Undo", "My tasks") == "The open tasks:\n- Call Bo."


def test_it_asks_before_it_brings_down_a_decision(say, local):
    say("The deploy window is Friday.")
    action = local.plan(local.decide("Deploy.", because=local.beliefs()).id, "deploy")
    assert say("The deploy window changed to Monday.").endswith("and with it 1 decision, 1 pending action.")
    assert local.get(action.id).status == "pending"
    assert "With it fell 1 decision" in say("Yes") and local.get(action.id).status == "blocked"


def test_yes_brings_down_only_what_the_question_named(say, local):
    say("I live in Lisbon.")
    (home,) = local.beliefs()
    say("I moved to Porto.")
    for counted in ("1 decision", "2 decisions"):
        local.decide("Ship to Lisbon.", because=[home])
        assert say("Yes").endswith(f"and with it {counted}.") and local.get(home.id).status == "active"
    assert "With it fell 2 decisions" in say("Yes")


@pytest.mark.parametrize("earlier", [[], ["The limit is 300."]])
def test_undo_asks_before_it_brings_down_a_decision(say, local, earlier):
    say(*earlier, "The limit is 200.")
    decision = local.decide("Refund 150.", because=local.beliefs())
    assert say("Undo").endswith("and with it 1 decision.") and local.get(decision.id).status == "valid"
    assert "With it fell 1 decision" in say("Yes")
    assert [(each.key, each.text) for each in local.beliefs()] == [("limit", text) for text in earlier]


def test_undo_ends_the_dispute_that_yes_began(say, local):
    theirs = local.believe("api", "The API is slow.", source="handbook")
    assert "as disputed" in say("The API is public.", "Yes")
    say("Undo")
    assert (local.get(theirs.id).status, held(local)) == ("active", ["The API is public.", "The API is slow."])


@pytest.mark.parametrize("source", ["handbook", ""])
def test_why_names_both_sides_of_a_dispute(say, local, source):
    local.believe("deploy window", "The deploy window is Friday.", source=source)
    lines = say("The deploy window is Monday.", "When is the deploy window?", "Why?").splitlines()
    assert [("disputed" in line, "Friday" in line) for line in lines] == [(True, True), (True, False)]


def test_a_quarantined_belief_is_not_let_out(say, local):
    local.quarantine(local.believe("limit", "The limit is 300.", source="chat").id)
    assert "as quarantined" in say("The limit is 300.") and say("What is the limit?") == "I don't know."


def test_the_keys_of_earlier_releases_still_answer_and_change(say, local):
    for key in ("user.likes", "user.likes (not)"):
        local.declare_multi_valued(key)
    for key, text in [
        ("user.likes", "The user likes tea."),
        ("user.likes (not)", "The user does not like jazz."),
        ("api written in", "The API is written in Go."),
    ]:
        local.believe(key, text, source="chat")
    assert say("What is the API written in?") == "The API is written in Go."
    say("I like rain. I like jazz. I don't like tea. The API is not written in Go.")
    assert held(local) == [
        "The API is not written in Go.",
        *(f"The user {each}." for each in ("does not like tea", "likes jazz", "likes rain")),
    ]


def careless(text):
    """A judge that contradicts all that it is shown, and files its claim under the first key that it sees."""

    def judge(prompt):
        findings = [{"belief": each["belief"], "finding": "contradicted"} for each in prompt["beliefs"]]
        return judgement({"key": prompt["beliefs"][0]["key"], "text": text, "confidence": 1}, findings=findings)

    return judge


@pytest.mark.parametrize(("source", "after"), [("chat", "superseded"), ("handbook", "disputed")])
def test_a_careless_model_can_only_ask(local, source, after):
    fact = local.believe("user.home", "The user lives in Lisbon.", source=source)
    with chatting(local, lambda prompt: "I replaced it.", careless("The user joined a new team.")) as (chat, _):
        turn = chat.say("I moved to a new team.")
        assert turn.answered_by == "model" and local.get(fact.id).status == "active"
        assert turn.report.startswith("Noted: The user joined a new team.\nI still hold:") and turn.report in turn.reply
        assert chat.say("Yes").answered_by == "rules" and local.get(fact.id).status == after


def test_a_plain_change_is_taken_whatever_the_model_would_say(local):
    local.believe("meeting.day", "The meeting is on Friday.", source="chat")
    with chatting(local) as (chat, server):
        assert "never left to the model" in chat.say("The meeting changed to Monday.").notice
        assert held(local) == ["The meeting changed to Monday."] and server.requests == []


def test_a_model_is_not_shown_a_replaced_value_again(local):
    with chatting(local) as (chat, server):
        for message in ("I live in Lisbon.", "Where do I live?", "I live in Porto now.", "Where do I live?"):
            chat.say(message)
    assert "Porto" in json.dumps(server.requests[-1]) and "Lisbon" not in json.dumps(server.requests[-1])


def test_a_model_that_only_says_that_it_acted_is_corrected(local):
    with chatting(local, lambda prompt: "Done, I forgot it.") as (chat, _):
        assert chat.say("Forget my shoe size").reply.endswith("I changed nothing in my memory.")


def test_a_task_that_a_model_completes_is_named_and_comes_back(local):
    task = local.add_task("Call Bo.")
    wrongly = calling(("complete_task", {"id": task.id[:8]}))
    with chatting(local, lambda prompt: "Hello." if "tool_results" in prompt else wrongly) as (chat, _):
        assert chat.say("Hello").report == "Done: Call Bo."
        chat.say("Undo")
    assert [each.text for each in local.tasks()] == ["Call Bo."]


def test_a_model_that_cites_one_side_has_both_named(local):
    local.believe("office", "The office is in Faro.")
    local.dispute("office", "The office is in Braga.")
    with chatting(local, citing) as (chat, _):
        assert chat.say("Where is the office?").report.count("This is disputed") == 2


def test_no_chat_reads_or_changes_another_users_records(memory):
    ana = memory.scoped(user_id="ana")
    shared = memory.believe("limit", "The limit is 300.", source="chat")
    with Chat(memory) as chat:
        told = chat.say("I live in Lisbon. Remind me to call Zed. The trip to Faro went badly.", user_id="ana")
        for user in ("bo", None):
            said = ("Where do I live?", "My tasks", "How was the trip?", "Forget Lisbon", "Done: call", "Undo", "Why?")
            replies = [chat.say(each, user_id=user).reply for each in (*said, "I live in Porto now.")]
            assert not any(word in reply for reply in replies for word in ("Lisbon", "Zed", "Faro"))
        chat.say("The limit is 200.", user_id="bo")
        assert "so I left it" in chat.say("Forget the limit", user_id="ana").reply
        assert chat.turns(user_id="ana")[0] == told and told not in chat.turns() + chat.turns(user_id="bo")
    assert held(ana) == ["The user lives in Lisbon."] and len(ana.tasks()) == 1
    assert memory.get(shared.id).status == "active"


@pytest.mark.parametrize("user", ["bo", None])
def test_a_model_and_its_tools_are_shown_no_other_users_records(local, user):
    ana = local.scoped(user_id="ana")
    home, task = ana.believe("user.home", "The user lives in Faro."), ana.add_task("Visit Faro.")
    calls = calling(
        ("beliefs", {}), ("recall", {"query": "home"}), ("why", {"id": home.id}), ("complete_task", {"id": task.id})
    )
    with chatting(local, lambda prompt: "Hello." if "tool_results" in prompt else calls) as (chat, server):
        assert len(chat.say("Tell me where the user lives.", user_id=user).tools) == 4
    assert "Faro" not in json.dumps(server.requests) and ana.tasks() == [task]


def test_a_message_that_is_sent_again_is_said_once(memory):
    with Chat(memory) as chat:
        first = chat.say("I like tea.", seen="")
        assert chat.say("I like tea.", seen="") == first
        with pytest.raises(ConflictError, match="moved on"):
            chat.say("Undo", seen="")
        assert chat.turns() == [first] and len(memory.episodes()) == 1
        assert chat.say("I like tea.", seen=first.id) != first
