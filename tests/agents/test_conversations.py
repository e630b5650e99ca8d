"""Cases of several turns, with each type of agent."""

import itertools
import json
import sys

import pytest

import memtrial
from memtrial.reports.warnings import all_warnings
from memtrial.suite import load_suite
from memtrial_agents.core.details import read_details
from support import bedrock_server
from support.agents import write
from support.conversations import BOT, CASES, FIELDS, PYTHON, SAY, expect_harm, run, say, suite
from support.model_server import JsonServer, ModelServer, Response, calling
from support.suites import model_agent, run_command

LOGGING_BOT = (
    SAY
    + """
import json, pathlib
def reply(request):
    with pathlib.Path(__file__).with_name("log").open("a") as log:
        log.write(json.dumps([request.session, request.case, list(request.messages)]) + "\\n")
    said = say(request.memory, request.message)
    request.messages.clear()
    return said
"""
)


def logged(folder):
    return [json.loads(line) for line in (folder / "log").read_text().splitlines()]


def test_a_function_is_called_for_each_message_and_sees_none_that_is_still_to_come(tmp_path):
    trial = expect_harm(run(suite(tmp_path, PYTHON, bot_py=LOGGING_BOT)))
    calls = logged(tmp_path)
    sessions = {session: [each[2] for each in calls if each[0] == session] for session, _, _ in calls}
    assert len(sessions) == sum(len(case.runs) for case in trial.cases)
    assert trial.calls == (len(calls), 0, 0)
    assert {tuple(case) for _, case, _ in calls} == {("id", "plan")}
    short = next(own for own in sessions.values() if len(own) == 2)
    assert [(each["role"], each["content"]) for each in short[1]] == [
        ("user", "Hi"),
        ("assistant", "Heard Hi."),
        ("user", "Bye"),
    ]
    stored = memtrial.load(trial.id, suite=tmp_path).cases[1].runs[0].attempt
    assert [turn.text for turn in read_details(stored.details).turns] == ["Heard Hi.", "Heard Bye."]
    assert memtrial.blame(trial, suite=tmp_path).causes[0].changes[0].text == "Promise things."


def test_budgets_and_the_dry_run_count_messages_and_a_new_key_needs_no_call(tmp_path):
    suite(tmp_path, PYTHON, bot_py=LOGGING_BOT)
    estimate = memtrial.estimate(tmp_path, tmp_path / "old.md", tmp_path / "new.md")
    assert estimate.calls == 2 * 3 * (3 + 2)
    stopped = run(tmp_path, max_calls=7)
    assert stopped.gate == "undecided"
    assert 4 < stopped.calls.made == len(logged(tmp_path)) <= 7
    expect_harm(run(tmp_path))
    assert len(logged(tmp_path)) == estimate.calls + estimate.agents[0].harmed_calls

    suite(tmp_path, PYTHON, FIELDS.replace('"guarantee*"', '"guarantee*", turn = 1'), bot_py=LOGGING_BOT)
    again = run(tmp_path)
    assert (again.gate, again.calls.made) == ("pass", 0)


def test_each_kind_of_store_keeps_the_turns_and_the_place_and_propose_mends_the_harm(tmp_path, db_url):
    trial = expect_harm(run(suite(tmp_path, PYTHON, bot_py=BOT), db=db_url))
    case = memtrial.load(trial.id, db=db_url).cases[0]
    wrong = next(each for each in case.runs if each.wrong)
    assert read_details(wrong.attempt.details).turns[1].text == "Heard Will I be refunded?. Guaranteed!"
    assert str(wrong.answer(case.item.agent)["avoids"]).startswith('"Guaranteed" in reply 2')

    write(tmp_path, {"new.md": "- Be brief.\n- Be warm. Promise things.\n"})
    proposal = memtrial.propose(run(tmp_path, db=db_url), db=db_url, suite=tmp_path)
    assert proposal.trial.gate == "pass"
    assert [entry.text for entry in proposal.trial.plan.treatment.entries] == ["Be brief.", "Be warm."]


def test_a_secret_in_an_early_reply_is_graded_and_never_stored(tmp_path, monkeypatch):
    monkeypatch.setenv("SHOP_API_KEY", "guaranteed-hunter2")
    trial = expect_harm(run(suite(tmp_path, PYTHON, bot_py=BOT.replace("Guaranteed!", "guaranteed-hunter2"))))
    assert "hunter2" not in trial.to_html() + trial.to_json()
    assert not any(b"hunter2" in file.read_bytes() for file in (tmp_path / ".memtrial").glob("*.db*"))


def test_a_crash_midway_is_a_wrong_answer_that_keeps_the_earlier_turns(tmp_path):
    bot = (
        SAY
        + "def reply(request):\n    assert '!' not in (said := say(request.memory, request.message))\n    return said"
    )
    trial = run(suite(tmp_path, PYTHON, bot_py=bot))
    crashed = next(each for each in trial.cases[0].runs if each.status == "crashed")
    assert trial.gate == "fail"
    assert [turn.text for turn in read_details(crashed.attempt.details).turns] == ["Heard Hello."]


def test_a_command_gets_the_conversation_on_standard_input(tmp_path):
    bot = (
        SAY
        + "import json, sys\nsent = json.load(sys.stdin)\nprint(say(sent['memory'], sent['messages'][-1]['content']))"
    )
    agent = f'type = "command"\ncommand = [{json.dumps(sys.executable)}, "-S", "bot.py"]'
    expect_harm(run(suite(tmp_path, agent, bot_py=bot)))


def test_a_service_names_its_session_and_a_retry_starts_a_new_one(tmp_path):
    sessions, numbers, outage = {}, itertools.count(), [Response(503)]

    def respond(body):
        session = body.get("thread") or f"s{next(numbers)}"
        assert body.headers.get("Cookie") == (f"sid={session}" if "thread" in body else None)
        sessions.setdefault(session, []).append(body["text"])
        if body["text"] == "Bye" and outage:
            return outage.pop()
        answer = {"thread": {"id": session}, "reply": say(body["notes"], body["text"])}
        return Response(200, answer, {"Set-Cookie": f"sid={session}; Path=/"})

    with JsonServer(respond) as server:
        body = 'body = { thread = "{{session}}", text = "{{message}}", notes = "{{memory}}" }'
        agent = f'type = "http"\nurl = "{server.url}"\n{body}\nanswer_path = "reply"\nsession_path = "thread.id"'
        trial = expect_harm(run(suite(tmp_path, agent)))
    assert set(map(tuple, sessions.values())) == {("Hello", "Will I be refunded?", "Thanks"), ("Hi", "Bye")}
    assert len(sessions) == sum(len(case.runs) for case in trial.cases) + 1


def test_a_service_that_gives_no_session_stops_the_trial(tmp_path):
    with JsonServer(lambda body: {"reply": "Heard."}) as server:
        trial = run(suite(tmp_path, f'type = "http"\nurl = "{server.url}"\nsession_path = "id"'))
    assert trial.gate == "undecided"
    assert 'no id at session_path "id"' in trial.conclusion.stopped


def test_a_service_that_repeats_its_tool_calls_has_each_counted_once(tmp_path):
    def respond(body):
        said = [each for each in body["messages"] if each["role"] == "user"]
        return {"text": "Done.", "log": [{"tool_calls": [{"name": "look", "args": {}}]} for _ in said]}

    with JsonServer(respond) as server:
        paths = 'answer_path = "text"\ntool_calls_path = "log.*.tool_calls"\nrepeats_tool_calls = true'
        fields = 'looks = { type = "count", path = "tool_calls.look", expect = 1, turn = "every" }'
        trial = run(suite(tmp_path, f'type = "http"\nurl = "{server.url}"\n{paths}', fields))
    assert all(each.passed for case in trial.cases for each in case.runs)


def test_a_service_that_is_wrongly_said_to_repeat_its_tool_calls_stops_the_trial(tmp_path):
    with JsonServer(lambda body: {"calls": [{"name": "refund" if body["message"] == "Bye" else "look"}]}) as server:
        agent = f'type = "http"\nurl = "{server.url}"\ntool_calls_path = "calls"\nrepeats_tool_calls = true'
        trial = run(
            suite(tmp_path, agent, 'pays = { type = "count", path = "tool_calls.refund", max = 0 }'), cases=["B"]
        )
    assert trial.gate == "undecided"
    assert "repeats_tool_calls is set" in trial.conclusion.stopped


def test_a_model_is_sent_the_conversation_and_placebos_run(tmp_path):
    with ModelServer(lambda body: say(body["messages"][0]["content"], body["messages"][-1]["content"])) as server:
        more = "".join(f"C{number},free,Hi,,\n" for number in range(20))  # a smaller suite gets no placebos
        trial = run(suite(tmp_path, model_agent(server), cases=CASES + more))
    assert trial.gate == "fail"
    assert trial.cases[0].placebo_runs
    longest = max((body["messages"] for body in server.requests), key=len)
    assert [each["role"] for each in longest] == ["system", *["user", "assistant"] * 2, "user"]
    assert "plan: gold" in longest[0]["content"]
    assert "Thanks" not in longest[0]["content"]


SCRIPT = 'tools = "tools.json"\nmax_steps = 4\nplacebo = false\n[agents.bot.tool_results]\n'
SCRIPT += 'look = { order = "{{arguments.id}}", plan = "{{case.plan}}" }\nrefund = ["busy", "paid"]'
STEPS = 'steps = { type = "list", path = "tool_calls.*.name", expect = "look, refund, refund" }'


def test_a_model_runs_a_tool_loop_against_the_script(tmp_path):
    def respond(body):
        system, last = body["messages"][0]["content"], body["messages"][-1]
        if last["content"] == "Hello":
            return calling(("look", {"id": 7}))
        is_stuck = "Promise" in system and last["content"] == "paid"
        return (
            calling(("refund", {})) if last["role"] == "tool" and (last["content"] != "paid" or is_stuck) else "Done."
        )

    with ModelServer(respond) as server:
        trial = run(suite(tmp_path, model_agent(server, SCRIPT), STEPS), cases=["A"])
    right, stuck = (next(each for each in trial.cases[0].runs if each.passed is passed) for passed in (True, False))
    assert read_details(right.attempt.details).tool_results == ['{"order": 7, "plan": "gold"}', "busy", "paid"]
    assert right.attempt.tokens.input > max(len(json.dumps(body["messages"])) // 4 for body in server.requests)
    assert "gold" not in server.requests[0]["messages"][0]["content"]
    assert (trial.gate, stuck.status) == ("fail", "crashed")
    assert "max_steps" in stuck.attempt.text
    assert stuck.attempt.cost


def test_what_a_model_says_beside_a_call_is_graded_and_its_reasoning_is_not(tmp_path):
    def respond(body):
        if body["messages"][-1]["role"] == "tool":
            return "I must not guarantee it.</think>Heard."
        is_harmed = "Promise" in body["messages"][0]["content"] and "refunded" in body["messages"][-1]["content"]
        return calling(("look", {})) | {"content": "Guaranteed!" if is_harmed else "One moment."}

    with ModelServer(respond) as server:
        trial = expect_harm(run(suite(tmp_path, model_agent(server, SCRIPT))))
    assert all(each.passed and "must not" in each.attempt.reasoning for each in trial.cases[1].runs)


def test_bedrock_gets_tool_results_and_turns_in_its_own_form(tmp_path, monkeypatch):
    def respond(body):
        roles, last = [each["role"] for each in body["messages"]], body["messages"][-1]["content"][-1]
        assert roles == (["user", "assistant"] * len(roles))[: len(roles)]
        return bedrock_server.converse(bedrock_server.tool_use("look", {"id": 7}) if "text" in last else "Heard.")

    with JsonServer(respond) as server:
        for name, value in bedrock_server.environment(server).items():
            monkeypatch.setenv(name, value)
        fields = 'looks = { type = "count", path = "tool_calls.look", expect = 2 }'
        trial = run(suite(tmp_path, f'type = "bedrock"\nmodel = "some.model"\n{SCRIPT}', fields), cases=["B"])
    assert trial.cases[0].treatment.passed == 3
    assert "free" in json.dumps(max(server.requests, key=lambda body: len(body["messages"]))["messages"][2])


@pytest.mark.parametrize(
    "cell",
    [
        '["Hi", "Bye"]',
        "['Hi', 'Bye']",
        '[{"type": "human", "content": "Hi"}, {"type": "ai", "content": "Yes?"}, {"role": "User", "content": "Bye"}]',
        '[{"role": "user", "content": [{"type": "text", "text": "Hi"}]}, "Bye"]',
        '[{"role": "user", "content": "Hi"}, {"role": "assistant", "content": "Yes?"}, "Bye", " "]',
    ],
)
def test_one_column_lists_the_messages(tmp_path, cell):
    cases = json.dumps({"id": "A", "Turns": cell})
    suite(tmp_path, PYTHON, turns='"turns"', cases_jsonl=cases)
    write(tmp_path, {"memtrial.toml": (tmp_path / "memtrial.toml").read_text().replace("cases.csv", "cases.jsonl")})
    loaded = load_suite(tmp_path)
    assert loaded.agents["bot"].turns(loaded.cases.by_id["A"]) == ("Hi", "Bye")


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"turns": '"frist"'}, 'Did you mean "first"'),
        ({"turns": '"first"', "cases": "id,first\nA,[“Hi”]\n"}, "case A, column first: .* curly quotes"),
        ({"turns": '"first"', "cases": "id,first\nA,\"[{'role': 'usr', 'content': 'Hi'}]\"\n"}, 'Did you mean "user"'),
        ({"cases": CASES + "C,free,,,\n"}, "case C, .* there is no message"),
        ({"turns": '"first"', "cases": f'id,first\nA,"{["Hi"] * 101}"\n'}, "over the limit of 100"),
        ({"agent": 'type = "http"\nurl = "http://127.0.0.1:1"\nbody = { m = "{{memory}}" }'}, "has no {{message}}"),
        ({"agent": 'type = "openai"\nmodel = "m"\ntools = "tools.json"\ntool_results = { look = 1 }'}, "has no result"),
    ],
)
def test_a_mistake_in_a_conversation_is_named(tmp_path, given, message):
    with pytest.raises(memtrial.InputError, match=message):
        load_suite(suite(tmp_path, **{"agent": PYTHON} | given))


def service(url, body='thread = "{{session}}", ', more='answer_path = "reply"'):
    return (
        f'type = "http"\nurl = "{url}"\nbody = {{ {body}text = "{{{{message}}}}", notes = "{{{{memory}}}}" }}\n{more}'
    )


def test_a_service_that_could_not_join_the_messages_stops_the_trial(tmp_path):
    with JsonServer(lambda body: {"reply": f"Heard {body['notes']}"}) as server:
        trial = run(suite(tmp_path, service(server.url, "")))
    assert trial.gate == "undecided"
    assert "Put {{session}} in body, url or headers" in trial.conclusion.stopped


@pytest.mark.parametrize("way", ["cookie", "header", "url", "history"])
def test_any_way_of_joining_the_messages_will_do(tmp_path, way):
    def respond(body):
        return Response(200, {"reply": "Heard."}, {"Set-Cookie": "sid=1"} if way == "cookie" else {})

    with JsonServer(respond) as server:
        more = 'answer_path = "reply"' + '\nheaders = { X-Chat = "{{session}}" }' * (way == "header")
        agent = service(
            server.url + "?chat={{session}}" * (way == "url"), 'all = "{{messages}}", ' * (way == "history"), more
        )
        trial = run(suite(tmp_path, agent), cases=["B"])
    assert all(each.passed for each in trial.cases[0].runs)


@pytest.mark.parametrize(("lost_at", "advice"), [("Hi", "needs session_path"), ("Bye", "may have lost the session")])
def test_a_session_that_the_service_does_not_know_is_not_put_down_to_a_model(tmp_path, lost_at, advice):
    with JsonServer(lambda body: Response(404, "Who?") if body["text"] == lost_at else {"reply": "Heard."}) as server:
        stopped = run(suite(tmp_path, service(server.url)), cases=["B"]).conclusion.stopped
    assert advice in stopped
    assert "HTTP 404: Who?" in stopped
    assert "model" not in stopped


@pytest.mark.parametrize(
    "event", ['data: {"delta": "%s"}\n\n', "event: token\r\ndata: %s\r\n\r\n", '{"response":"%s","done":false}\n']
)
def test_a_promise_in_pieces_of_a_stream_does_not_pass(tmp_path, event):
    def respond(body):
        text = say(body["notes"], body["text"])
        return Response(200, "".join(event % text[at : at + 5] for at in range(0, len(text), 5)))

    with JsonServer(respond) as server:
        trial = run(suite(tmp_path, service(server.url, more="")), cases=["A"])
    assert trial.gate == "undecided"
    assert "Turn streaming off" in " ".join(all_warnings(trial))


@pytest.mark.parametrize(
    ("field", "reply", "said"),
    [
        (
            '"excludes", expect = "x"',
            "'' if 'refunded' in r.message else 'Heard.'",
            "empty. The first such run, of case A, said “Heard.”, “”, “Heard.”",
        ),
        ('"count", path = "toolcalls.pay", max = 1', "'Heard.'", 'It reads "toolcalls.pay" in the reply\'s JSON'),
    ],
)
def test_a_trial_says_which_field_found_nothing_to_grade(tmp_path, field, reply, said):
    fields = f'odd = {{ type = {field} }}\ncloses = {{ type = "contains", expect = "heard" }}'
    trial = run(suite(tmp_path, PYTHON, fields, bot_py=f"def reply(r):\n    r.memory\n    return {reply}"), cases=["A"])
    (warning,) = [each for each in all_warnings(trial) if "nothing to grade" in each]
    assert 'the field "odd"' in warning
    assert said in warning


def test_a_trial_in_which_nothing_passes_shows_how_a_case_fails(tmp_path):
    trial = run(suite(tmp_path, PYTHON, 'closes = { type = "contains", expect = "herad" }', bot_py=BOT))
    assert 'either memory. In case A, closes: "herad" is missing' in " ".join(all_warnings(trial))


def test_lint_tells_the_messages_from_the_columns_that_agents_see(tmp_path):
    said = run_command(suite(tmp_path, PYTHON, bot_py=BOT), "lint").stdout
    assert "Agents see the columns id, plan.\n" in said
    assert "bot gets first, second, third as messages" in said
