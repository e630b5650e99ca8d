"""What the rules make of messages."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from memtrial_agents.chat import grammar
from memtrial_agents.chat.redaction import redacted
from memtrial_memory import Claim


def held(memory):
    return sorted(belief.text for belief in memory.beliefs())


@pytest.mark.parametrize(
    ("message", "learned"),
    [
        ("Hi, my name is Ana and I live in Lisbon.", ["The user's name is Ana.", "The user lives in Lisbon."]),
        ("call me Zoë", ["The user's name is Zoë."]),
        ("I’m from São Paulo", ["The user is from São Paulo."]),
        ("I like salt and pepper", ["The user likes salt and pepper."]),
        ("My doctor is Dr. Silva", ["The user's doctor is Dr. Silva."]),
        ("Actually, the deploy window is now Friday!", ["The deploy window is Friday."]),
        ("eu-west-1 is our main region", ["eu-west-1 is our main region."]),
        ("Remember that staging resets at 2 a.m. daily", ["Staging resets at 2 a.m. daily."]),
        ("Remember that I went to Rome", ['The user said: "I went to Rome."']),
        ("Remember that Bo said no", ["Bo said no."]),
        ("The rule is refund, not credit, when late", ["The rule is refund, not credit, when late."]),
        ("Maybe the server is down", []),
        ("I think the deploy window is Friday", []),
        ("The deploy window is Friday?", []),
        ("If the build is red, revert", []),
        ("Check the server is up", []),
        ("That is wrong", []),
        ("Call me tomorrow", []),
        ("I have a question", []),
        ("I have to go", []),
        ("I'm fine", []),
        ("Bo says the office is closed", []),
    ],
)
def test_only_plain_statements_are_learned(message, learned):
    assert [each.text for each in grammar.read(message) if isinstance(each, grammar.Statement)] == learned


WORDS = "I my the is are not no longer and , . ? remember that forget remind me to like live in a now Ana 's \n é"


@given(st.lists(st.sampled_from(WORDS.split(" ")), max_size=12).map(" ".join) | st.text(max_size=40))
def test_whatever_is_read_can_be_believed(message):
    for intent in grammar.read(redacted(message)):
        if isinstance(intent, grammar.Statement):
            assert Claim(intent.key, intent.text).text


def test_questions_are_answered_from_memory_or_not_at_all(say):
    say("My name is Ana. I live in Lisbon. My dog's name is Rex. The deploy window is Friday.")
    assert say("Where do I live?") == "You live in Lisbon."
    assert say("what's my name") == "Your name is Ana."
    assert say("What is my dog called?") == "Your dog's name is Rex."
    assert say("When is the deploy window?") == "The deploy window is Friday."
    assert say("What is the capital of France?") == say("Where do I work?") == "I don't know."
    assert say("Do I live in Porto?") == "I don't know. The closest thing that I have: You live in Lisbon."
    assert say("What do you know about me?").splitlines() == [
        "Your name is Ana.",
        "You live in Lisbon.",
        "Your dog's name is Rex.",
    ]


def test_a_new_value_supersedes_and_a_repeat_reinforces(say, local):
    reply = say("I live in Lisbon.", "I live in Porto now")
    assert reply == 'Noted: You live in Porto. That replaces: You live in Lisbon. Say "Undo" to get it back.'
    assert say("i live in porto") == "I already knew that: You live in Porto."
    old, new = local.history("user.home")
    assert (old.status, new.status) == ("superseded", "active") and new.confidence > old.confidence
    assert "Lisbon" not in say("Do I live in Lisbon?")


def test_facts_that_can_stand_together_do(say, local):
    say("I like tea. I like jazz. Bo is a nurse. Bo is a runner. The API is slow. The API is written in Go.")
    assert len(held(local)) == 6


def test_a_denial_and_its_statement_are_never_both_held(say, local):
    say("I like tea. I like jazz. I am from Porto.")
    assert say("I don't like tea anymore").startswith("Noted: You do not like tea. That replaces: You like tea.")
    assert say("Do I like tea?", "I no longer like tea") == "I already knew that: You do not like tea."
    assert say("I like tea").startswith("Noted: You like tea. That replaces: You do not like tea.")
    assert say("I am not from Braga") == "Noted: You are not from Braga."
    assert say("Where am I from?").splitlines() == ["You are from Porto.", "You are not from Braga."]
    assert len(held(local)) == 4


def test_a_new_value_finds_the_key_that_a_model_chose(say, local):
    local.believe("person.city", "The user lives in Lisbon.", source="chat")
    say("I now live in Porto.")
    assert [(belief.key, belief.text) for belief in local.beliefs()] == [("person.city", "The user lives in Porto.")]


def test_another_source_is_disputed_and_never_overruled(say, local):
    primary = local.believe("db.primary", "The primary database is pg-1.", source="runbook")
    assert f"memtrial memory retract {primary.id[:12]}" in say("Forget the primary database")
    assert say("The primary database is not pg-1").startswith("Noted, as disputed")
    assert say("Undo") == "Withdrawn: The primary database is not pg-1."
    assert local.get(primary.id).status == "active"
    assert say("The primary database is pg-2").startswith("Noted, as disputed")
    assert [len(dispute.sides) for dispute in local.disputes()] == [2]
    assert say("What is the primary database?").count("This is disputed") == 2


def test_a_message_that_taught_nothing_is_still_recalled(say, local):
    assert "took no belief" in say("The release failed on Tuesday") and held(local) == []
    assert say("When did the release fail?").endswith('you said: "The release failed on Tuesday"')
    assert say("When did the backup stop?", "When did the backup stop?") == "I don't know."
    assert say("Forget the release", "Yes").startswith("Forgotten")
    assert say("When did the release fail?") == "I don't know."


def test_forgetting_takes_one_thing_and_its_message_does_not_bring_it_back(say, local):
    say("My name is Ana and I live in Lisbon.", "My dog's name is Rex.", "I like tea. I like jazz.")
    assert say("Forget what I like").startswith("More than one matches")
    assert say("Forget my name").startswith("Forgotten: Your name is Ana.")
    assert say("Forget my name") == "I hold nothing that matches that, so I forgot nothing."
    assert say("What is my name?").startswith("I don't know") and "Ana" not in say("Am I called Ana?")
    assert len(held(local)) == 4


def test_forgetting_a_message_asks_first_and_says_what_went_with_it(say, local):
    assert "and with it “You live in Lisbon”" in say("I live in Lisbon. The trip went badly.", "Forget the trip")
    assert len(held(local)) == 1
    assert "With it fell “You live in Lisbon”" in say("Yes") and held(local) == []


def test_tasks(say, local):
    say("Remind me to call Bo", "Can you remind me to call the bank?", "todo: pay the rent")
    assert say("remind me to call Bo") == "That is already a task: Call Bo."
    assert say("Done: call").startswith("More than one matches")
    assert say("I finished calling Bo") == "Done: Call Bo."
    assert say("Done: the dishes") == "No open task matches that."
    assert say("Cancel the reminder to pay the rent").startswith("Forgotten")
    assert say("What are my tasks?") == "The open tasks:\n- Call the bank."
    assert [task.text for task in local.tasks(done=True)] == ["Call Bo."]


def test_why_names_the_belief_and_what_taught_it(say, local):
    assert say("Why?") == "I have said nothing yet in this conversation."
    explained = say("I live in Lisbon", "Where do I live?", "Why?")
    assert "You live in Lisbon." in explained and 'you said: "I live in Lisbon"' in explained
    assert say("How do you know?") == explained
    cause = local.believe("latency.cause", "Latency began after deployment 742.", evidence="pager note")
    assert say("When did latency begin?") == cause.text
    local.contradict(cause.id)
    assert say("why").endswith('Its evidence: "pager note" It is now revised.')


def test_a_long_message_says_where_the_rules_stopped(say, local):
    reply = say(" ".join(f"Host{number} is up." for number in range(25)))
    assert len(held(local)) == 20 and reply.endswith("Send the rest again.")
