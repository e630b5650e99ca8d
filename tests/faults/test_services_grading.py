"""Nothing is dropped between the reply and the grader: no answer beside reasoning, no tool call, no secret's twin."""

import json

import pytest

from memtrial.grading.field_type import FIELD_TYPES
from memtrial.grading.grade import Invalid, read_answer
from support.suites import Project, verdicts

DRAFT, FINAL = '{"label": "no"}', '{"label": "yes"}'


def read(reply="", calls=(), **field):
    tool_calls = json.dumps([{"name": name, "arguments": arguments} for name, arguments in calls]) if calls else ""
    answer = read_answer([FIELD_TYPES.validate({"name": "label", **field})], reply, tool_calls)
    return answer and answer["label"]


@pytest.mark.parametrize(
    "reply",
    [
        *(f"<{tag}>Perhaps {DRAFT}.</{tag}>{FINAL}" for tag in ("thinking", "Reasoning", "scratchpad", "seed:think")),
        f"[THINK]{DRAFT}[/THINK]{FINAL}",
        f"<|channel|>analysis<|message|>{DRAFT}<|end|><|channel|>final<|message|>{FINAL}",
        f"{DRAFT} is tempting.</thinking>{FINAL}",
        f'{{"label": "never closed </think> {FINAL}',
        f"{FINAL}\n<reflection>I nearly said {DRAFT}.</reflection>",
        f"<thinking><reflection>Hm.</reflection>{DRAFT}</thinking>{FINAL}",
        f"I need no <thinking> here: {FINAL}",
        'Here: {"why": "it ends in </think>", "label": "yes"}',
        DRAFT + '{"a" ' * 500 + f"</think>{FINAL}",
    ],
    ids=lambda reply: reply[:30],
)
def test_the_answer_is_graded_and_never_a_draft(reply):
    assert read(reply) == "yes"


@pytest.mark.parametrize("reply", [f"<thinking>{FINAL}</thinking>", f"Let me see.\n<thinking>{FINAL}, but"])
def test_a_draft_alone_is_no_answer(reply):
    assert read(reply) is None


@pytest.mark.parametrize("path", ["tool_calls.refund.arguments.amount", "tool_calls.*.arguments.amount"])
@pytest.mark.parametrize("kind", ["number", "text"])
def test_two_equal_calls_are_not_one_value(path, kind):
    calls = [("look_up", {}), ("refund", {"amount": 20})]
    assert read(calls=calls, path=path, type=kind) == "20"
    assert read(calls=[*calls, calls[1]], path=path, type=kind).given == "20, 20 (2 calls)"


def test_a_second_call_counts_without_the_argument_and_inside_the_reply():
    path = "tool_calls.refund.arguments.amount"
    assert isinstance(read(calls=[("refund", {"amount": 20}), ("refund", {})], path=path), Invalid)
    assert isinstance(read(json.dumps({"tool_calls": [{"name": "refund"}] * 2}), path="tool_calls.*.name"), Invalid)


def test_a_set_gathers_from_every_call():
    calls = [("tag", {"tags": ["a", "b"]}), ("tag", {"tags": "c"})]
    assert read(calls=calls, path="tool_calls.tag.arguments.tags", type="set") == ("a", "b", "c")


@pytest.mark.parametrize(
    ("field", "times", "gate", "warns"),
    [
        ('path = "tool_calls.link.name"', "1 + edited", "fail", False),
        ('path = "tool_calls.*.name", type = "set"', "1 + edited", "pass", True),
        ('path = "tool_calls.0.name"', "1 + edited", "pass", True),
        ('path = "tool_calls.*.name", type = "set"', "2", "pass", False),
    ],
)
def test_an_edit_that_repeats_a_call_never_passes_in_silence(tmp_path, field, times, gate, warns):
    project = Project(tmp_path, f"return Reply(tool_calls=[{{'name': 'link'}}] * ({times}))", cases=1)
    project.edit("memtrial.toml", '["link", "new"]', f"{{ {field} }}")
    trial = project.run()
    assert (trial.gate, any("calls link more than once" in each for each in trial.warnings)) == (gate, warns)


def stored(project):
    return b"".join(file.read_bytes() for file in (project.folder / ".memtrial").iterdir() if file.is_file())


@pytest.fixture
def routing(tmp_path, monkeypatch):
    """C0's right answer is also the value of a variable that is named like a key."""
    monkeypatch.setenv("ROUTING_KEY", "escalate")
    body = "return {'decision': 'escalate'} if case == 'C0' and not edited else RIGHT"
    project = Project(tmp_path, body, agent='version = "1"')
    project.edit("memtrial.toml", '"new"]', '"escalate"]')
    project.edit("key.csv", "C0,link", "C0,escalate")
    return project


def test_an_answer_that_equals_a_secret_is_graded_and_then_blanked(routing):
    trial = routing.run()
    assert (trial.gate, verdicts(trial)["C0"][0]) == ("fail", "harmed")
    right = {(run.attempt.text, run.answer_json) for run in trial.cases[0].runs if run.passed}
    assert right == {('{"decision": "[secret]"}', '{"decision":"[secret]"}')}


def test_a_blanked_reply_is_neither_reused_nor_graded_again(routing):
    routing.run()
    routing.take_calls()
    routing.write("other.md", "- A plain note.\n- EDITED again.\n")
    assert routing.run(treatment="other.md").gate == "fail"
    assert {call["case"] for call in routing.take_calls() if not call["edited"]} == {"C0"}
    routing.edit("key.csv", "C1,link", "C1,link|escalate")
    assert routing.run().gate == "fail"
    assert {(call["case"], call["edited"]) for call in routing.take_calls()} == {("C0", False)}


@pytest.mark.parametrize(
    ("secret", "field", "reply"),
    [
        ("zq51-zebra-9", "'text'", "{'decision': 'link' if not edited else key}"),
        ("zq51-zebra-9", "['link']", "{'decision': 'link' if not edited else 'x' * 50 + key * 20}"),
        ("zq51/zebra/9", "'text'", r"json.dumps({'decision': key if edited else 'link'}).replace('/', r'\/')"),
        ("zq51,zebra,9", "'set'", "{'decision': 'link' if not edited else key}"),
        ("8151815181", "'text'", "{'decision': 'link' if not edited else int(key)}"),
        (
            "8151815181",
            "'text'",
            "Reply(WRONG if edited else RIGHT, tool_calls=[{'name': 'a', 'args': {'n': int(key)}}])",
        ),
    ],
)
def test_no_part_of_a_secret_is_stored_or_reported(tmp_path, monkeypatch, secret, field, reply):
    monkeypatch.setenv("DESK_TOKEN", secret)
    project = Project(tmp_path, f"key = os.environ['DESK_TOKEN']\nreturn {reply}", cases=1)
    project.edit("memtrial.toml", '["link", "new"]', field)
    trial = project.run()
    assert trial.gate == "fail"
    everything = stored(project) + (trial.to_json() + trial.to_html()).encode()
    assert b"[secret]" in everything and b"zq51" not in everything and b"8151815181" not in everything
