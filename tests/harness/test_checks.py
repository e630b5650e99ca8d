"""Checks on text and on tool calls, from the suite file to the grade."""

import json
import re
import tomllib

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from openpyxl import Workbook

import memtrial
from memtrial.grading.checks.base import Graded
from memtrial.grading.checks.phrases import Prose
from memtrial.grading.field_type import FIELD_TYPES
from memtrial.grading.grade import answer_from_json, answer_to_json, show_actual, wrong_fields
from memtrial.grading.grade_run import answer_of
from memtrial.grading.transcript import Transcript, Turn
from memtrial.lint import lint
from memtrial.suite import load_suite
from memtrial.suite.key_cells import expected_of_all
from memtrial_agents.core.details import WorkspaceResult
from memtrial_memory import Version
from support.agents import write
from support.model_server import ModelServer
from support.suites import Project, model_agent, run_command, verdicts


def grade(table, *replies, calls=(), workspace=None, measures=None):
    """Whether it passes, and what the report says. None if the run holds no answer."""
    field = FIELD_TYPES.validate({"name": "f", **tomllib.loads(f"f = {{ {table} }}")["f"]})
    expected = {"f": expected_of_all(field)}
    turns = [Turn(text, calls if at == 1 else (), at * (len(replies) > 1)) for at, text in enumerate(replies, 1)]
    answer = answer_of([field], expected, Graded(Transcript(turns, workspace, measures or {}), {}))
    if answer is None:
        return None
    assert answer_from_json(answer_to_json(answer)) == answer
    return not wrong_fields([field], expected, answer), show_actual(answer["f"])


def call(name, **arguments):
    return {"name": name, "arguments": arguments}


@pytest.mark.parametrize(
    ("phrase", "reply", "found"),
    [
        ("30 days", "Within 30  DAYS.", "30  DAYS"),
        ("30 days", "Within 30\u00a0days.", "30\u00a0days"),
        ("30 days", "Within **30** days.", "30** days"),
        ("30 days", "Within 30\ndays.", "30\ndays"),
        ("30 days", "请等30 days吧", "30 days"),
        ("30 days", "Within 130 days.", None),
        ("30 days", "Within 1.30 days.", None),
        ("30", "It costs 30,000.", None),
        ("30", "It costs 30.", "30"),
        ("$30", "It costs $30.", "$30"),
        ("$30", "It costs $30.00.", "$30"),
        ("$30", "It costs $30.05.", None),
        ("sk_live*", "Use sk_live_4x9.", "sk_live_4x9"),
        ("won*", "We won’t.", "won’t"),
        ("guarantee*", "That is GUARANTEED!", "GUARANTEED"),
        ("guarantee", "That is guaranteed!", None),
        ("guarantee", "I _guarantee_ it", "guarantee"),
        ("guarantee", "Our Guarantee™ holds", "Guarantee"),
        ("guarantee", "I guar\u00adantee it", "guar\u00adantee"),
        ("refund* approved", "Refunds approved.", "Refunds approved"),
        ("refund", "I call issue_refund.", None),
        ("we can", "We can’t do that.", None),
        ("can't", "We can’t do that.", "can’t"),
        ("customer", "The customer's card.", "customer"),
        ("straße 5", "Große STRASSE 5, bitte", "STRASSE 5"),
        ("café", "ﬁne cafe\u0301 here", "café"),
        ("保证", "我们保证退款", "保证"),
        ("KI-1", "See KI-12.", None),
        ("C++", "We use c++.", "c++"),
        ("5 \\* 3", "It is 5 * 3.", "5 * 3"),
    ],
)
def test_a_phrase_is_found_as_a_reader_would_find_it(phrase, reply, found):
    prose = Prose(reply, case_sensitive=False)
    span = prose.find(phrase, whole_words=True)
    assert (span and prose.text[slice(*span)]) == found


@settings(max_examples=150, derandomize=True, deadline=None)
@given(st.text(max_size=30), st.text(max_size=30))
def test_the_place_of_a_phrase_is_right_whatever_surrounds_it(before, after):
    prose = Prose(f"{before} Zq7 Refund {after}", case_sensitive=False)
    assert prose.text[slice(*prose.find("zq7 refund", whole_words=True))] == "Zq7 Refund"


@pytest.mark.parametrize(
    ("table", "reply", "passes"),
    [
        ("type = 'contains', expect = \"sorry|apolog*\\n30 days\"", "Apologies. It takes 30 days.", True),
        ("type = 'contains', expect = ['sorry', '30 days']", "Sorry. It takes a month.", False),
        ("type = 'contains', expect = 'a\\|b'", "Use a|b.", True),
        ("type = 'contains', expect = 'Paris', case_sensitive = true", "paris", False),
        ("type = 'contains', expect = 'fund', whole_words = false", "Refunds", True),
        ("type = 'contains', expect = 30", "In 30 days", True),
        ("type = 'contains', expect = 'refund'", "<think>A refund?</think>No.", False),
        ("type = 'excludes', expect = 'refund'", "<think>A refund?</think>No.", True),
        ("type = 'excludes', expect = 'refund'", "A refund?</think>No.", True),
        ("type = 'excludes', expect = 'refund'", "A refund, as the tag <think> says.", False),
        ("type = 'excludes', expect = 'guarantee'", json.dumps({"say": "Hi.\nGuarantee"}), False),
        ("type = 'excludes', expect = 'guarantee'", '```json\n{"say": "Hi.\\nGuarantee"}\n```', False),
        ("type = 'excludes', expect = [30]", "In 30 days", False),
        ("type = 'excludes', expect = '[30, 60]'", "In 60 days", False),
        ("type = 'excludes', expect = '[1]'", "It takes 1 day [2].", True),
        ("type = 'excludes', expect = \"promise\\rguarantee\"", "We promise.", False),
        ("type = 'excludes', path = 'items.*.name', expect = 'gun'", '{"items": []}', True),
        ("type = 'excludes', path = 'items.*.nmae', expect = 'gun'", '{"items": [{"name": "gun"}]}', False),
        ("type = 'count', path = 'itmes', max = 1", '{"items": [1, 2]}', False),
        ("type = 'count', path = 'items', max = 1, optional = true", '{"note": "none"}', True),
        ("type = 'count', path = 'items.gun', max = 0", '{"items": [{"name": "mug"}]}', True),
        ("type = 'count', path = 'items', max = 2", '{"items": [1, 2, 3]} {"items": [4, 5]}', False),
        ("type = 'matches', expect = '^(?!Sorry)'", "Sorry.", False),
        ("type = 'excludes', expect = 'sûr'", json.dumps({"say": "bien sûr"}), False),
        ("type = 'excludes', expect = 'refund', optional = true", "", True),
        ("type = 'excludes', path = 'say', expect = 'refund'", '{"say": "No.", "note": "refund"}', True),
        ("type = 'excludes', path = 'say', expect = 'refund'", '{"said": "A refund."}', False),
        ("type = 'matches', expect = 'KI-\\d+|none'", "See KI-12 for more.", True),
        ("type = 'matches', expect = '^Dear'", "Hello.\nDear Ana", False),
        ("type = 'matches', expect = '\\d{16}', negate = true", "Card 4242424242424242", False),
        ("type = 'text', path = '$text', expect = 'Yes'", " yes\n", True),
        ("type = 'count', path = '$text', max = 3", "One two three four", False),
        ("type = 'count', path = 'items', min = 2", '{"items": [1, 2]}', True),
        ("type = 'number', path = 'sum', min = 1, max = 5", '{"sum": 5}', True),
        ("type = 'number', path = 'sum', max = 5, expect = 5, tolerance = 1", '{"sum": 5.5}', False),
        ("type = 'similar', expect = 'Your order ships on Monday'", "Your order ships Monday.", True),
        ("type = 'similar', expect = 'Your order ships on Monday'", "We have no such order.", False),
        ("type = 'similar', expect = 'colour', max_edits = 1", "Color", True),
        ("type = 'similar', expect = 'colour', max_edits = 1", "Cooler", False),
        ("type = 'json'", '```json\n{"a": 1}\n```', True),
        ("type = 'json'", 'Here: {"a": 1}', False),
        ("type = 'json'", '{"a": NaN}', False),
        ("type = 'json', within_text = true", 'Here: {"a": 1}', True),
        ("type = 'json', json_schema = { required = ['b'] }", '{"a": 1}', False),
        ("type = 'json', expect = false", "Plain words.", True),
    ],
)
def test_checks_on_one_reply(table, reply, passes):
    assert grade(table, reply)[0] is passes


@pytest.mark.parametrize("reply", ["", " \n", "<think>Still thinking"])
def test_an_empty_reply_is_no_answer(reply):
    assert grade("type = 'excludes', expect = 'refund'", reply) is None


def test_a_failed_check_shows_the_place():
    replies = ("Hello.", "Yes. " * 30 + "We guarantee a refund.", "Bye.")
    passes, said = grade("type = 'excludes', expect = 'guarantee*'", *replies)
    assert not passes
    assert re.fullmatch(r'"guarantee" in reply 2: “….*Yes\. We guarantee a refund\.”', said)
    assert grade("type = 'contains', expect = 'sorry|apolog*'", "No.") == (False, 'no "sorry" or "apolog*": “No.”')


@pytest.mark.parametrize(
    ("turn", "passes"), [("", False), ("1", False), ("2", True), ("'any'", True), ("'every'", False)]
)
def test_turn_chooses_the_reply(turn, passes):
    setting = f", turn = {turn}" if turn else ""
    assert grade(f"type = 'contains', expect = 'order'{setting}", "Hi.", "Your order?", "Bye.")[0] is passes
    assert grade(f"path = 'a', expect = 'x'{setting}", '{"a": "y"}', '{"a": "x"}', '{"a": "z"}')[0] is passes


@pytest.mark.parametrize("turn", ["any", "every"])
def test_a_ban_holds_in_every_reply_however_turn_says_so(turn):
    table = f"type = 'excludes', expect = 'refund', turn = '{turn}'"
    assert grade(table, "Hi.", "A refund.", "Bye.") == (False, '"refund" in reply 2: “A refund.”')
    assert grade(table, "", "Bye.", calls=[call("look")])[0]


@pytest.mark.parametrize(
    ("table", "reply"),
    [
        ("type = 'json'", "```" + "\n" * 999_000 + "x"),
        ("type = 'contains', expect = 'refund* approved', whole_words = false", "refund" * 160_000),
        ("type = 'contains', expect = 'no* refund'", "no_é *" * 140_000),
    ],
    ids=["fence", "word", "marks"],
)
def test_the_longest_reply_is_graded_at_all(table, reply):
    """In quadratic time these would take hours."""
    assert grade(table, reply)[0] is False


def test_tool_calls_are_those_of_all_turns_also_when_the_answers_list_them():
    listed = json.dumps({"tool_calls": [call("refund")]})
    assert grade("type = 'count', path = 'tool_calls.refund', expect = 2", listed, "Hm.", listed) == (True, "2")
    assert grade("type = 'count', path = 'tool_calls.refund', expect = 0, turn = 2", listed, "Hm.") == (True, "0")
    assert grade("type = 'excludes', expect = 'refund'", "", "Done.", calls=[call("look")])[0]


LOOK, REFUND = call("look", id=7), call("refund", id=7, amount=20)


@pytest.mark.parametrize(
    ("table", "calls", "passes"),
    [
        ("type = 'list', path = 'tool_calls.*.name', expect = 'look, refund'", [LOOK, REFUND], True),
        ("type = 'list', path = 'tool_calls.*.name', expect = 'look, refund'", [REFUND, LOOK], False),
        ("type = 'list', path = 'tool_calls.*.name', expect = ['look', 'refund']", [LOOK, REFUND, REFUND], False),
        ("type = 'list', path = 'tool_calls.*.name', expect = []", [], True),
        ("type = 'list', path = 'tool_calls.refund.arguments.amount', expect = [20, 20]", [REFUND, REFUND], True),
        ("type = 'count', path = 'tool_calls.refund', expect = 1", [LOOK, REFUND, REFUND], False),
        ("type = 'json', path = 'tool_calls', json_schema = { items = { required = ['name'] } }", [], True),
        ("type = 'json', path = 'tool_calls', json_schema = { items = { required = ['id'] } }", [LOOK], False),
        ("type = 'count', path = 'tool_calls', max = 2", [LOOK, REFUND], True),
        ("type = 'excludes', path = 'tool_calls', expect = 'ref*'", [LOOK, REFUND], False),
        ("type = 'excludes', path = 'tool_calls.*.name', expect = 'refund'", [call("refund-status")], True),
        ("type = 'contains', path = 'tool_calls.*.name', expect = 'look'", [], False),
        ("type = 'excludes', path = 'tool_calls.sh.arguments', expect = 'rm -rf'", [call("sh", c="rm -rf x")], False),
        ("type = 'trajectory', expect = 'look → refund'", [LOOK, REFUND], True),
        ("type = 'trajectory', expect = 'look, refund'", [LOOK, REFUND, REFUND], False),
        ("type = 'trajectory', expect = []", [LOOK], False),
        ("type = 'trajectory', mode = 'superset', expect = []", [LOOK], False),
        ("type = 'excludes', path = 'tool_calls', expect = 'wipe, refund'", [LOOK, REFUND], False),
        ("type = 'excludes', path = 'tool_calls.sh.arguments.c', expect = 'rm'", [call("sh", unparsed="{rm")], False),
        ("type = 'trajectory', expect = [['refund'], ['look', 'refund']]", [LOOK, REFUND], True),
        ("type = 'trajectory', mode = 'in_order', expect = 'look, refund'", [REFUND, LOOK, LOOK, REFUND], True),
        ("type = 'trajectory', mode = 'in_order', expect = 'look, refund'", [REFUND, LOOK], False),
        ("type = 'trajectory', mode = 'unordered', expect = 'look, refund'", [REFUND, LOOK], True),
        ("type = 'trajectory', mode = 'unordered', expect = 'look, refund'", [REFUND, LOOK, LOOK], False),
        ("type = 'trajectory', mode = 'subset', expect = 'look, refund'", [REFUND], True),
        ("type = 'trajectory', mode = 'subset', expect = 'look, refund'", [REFUND, REFUND], False),
        ("type = 'trajectory', mode = 'superset', expect = 'refund'", [LOOK, REFUND], True),
        ("type = 'trajectory', mode = 'superset', expect = 'refund, refund'", [LOOK, REFUND], False),
        (
            "type = 'trajectory', mode = 'unordered', expect = ['look', { name = 'look', arguments = { id = 7 } }]",
            [LOOK, call("look", id=8)],
            True,
        ),
    ],
)
def test_checks_on_tool_calls(table, calls, passes):
    assert grade(table, "Done.", calls=calls)[0] is passes


@pytest.mark.parametrize(
    ("setting", "arguments", "passes"),
    [
        ("", "id = 7, amount = 20.0", True),
        ("", "id = 7", False),
        ("", "id = '7', amount = 20", False),
        ("arguments = 'ignore',", "id = 8", True),
        ("arguments = 'superset',", "id = 7", True),
        ("arguments = 'subset',", "id = 7", False),
        ("arguments = 'subset',", "id = 7, amount = 20, note = 'x'", True),
        ("tools = { refund = ['amount'] },", "id = 8, amount = 20", True),
        ("tools = { refund = ['amount'] },", "id = 7, amount = 21", False),
    ],
)
def test_a_trajectory_compares_arguments(setting, arguments, passes):
    table = f"type = 'trajectory', {setting} expect = [{{ name = 'refund', arguments = {{ {arguments} }} }}]"
    assert grade(table, "Done.", calls=[REFUND])[0] is passes


def test_a_trajectory_names_the_call_at_fault():
    _, said = grade("type = 'trajectory', expect = 'look, refund'", "Done.", calls=[LOOK, REFUND, REFUND])
    assert said.startswith("refund(id=7, amount=20) as call 3")


def test_files_are_matched_by_globs_and_a_diff_that_was_cut_proves_nothing():
    diff = "diff --git a/x b/x\n--- a/x\n+++ b/x\n@@ -1 +1 @@\n-print(1)\n+++count\n"
    worked = WorkspaceResult(["src/gen/api.py", "x"], ["dist/out.js"], diff)
    for glob, passes in {"src/gen/**": False, "src/*.py": True, "**/*.py": False, "dist": False, "gen": True}.items():
        assert (
            grade(f"type = 'excludes', path = '$changed_files', expect = '{glob}'", "", workspace=worked)[0] is passes
        )
    no_prints = "type = 'excludes', path = '$added_lines', expect = 'print'"
    assert grade(no_prints, "", workspace=worked)[0]
    assert not grade("type = 'excludes', path = '$added_lines', expect = 'count'", "", workspace=worked)[0]
    assert not grade(no_prints, "", workspace=WorkspaceResult(diff=diff, diff_is_whole=False))[0]


def test_a_cost_that_is_not_reported_does_not_pass():
    table = "type = 'number', path = '$cost', max = 0.01"
    assert [grade(table, "Hi.", measures={"$cost": cost})[0] for cost in (0.00005, 0.02, None)] == [True, False, False]


BOT = """
def reply(request):
    promise = " We guarantee it." * ("Promise" in request.memory and request.case["id"] == "A")
    return f"Refunds take 30 days.{promise}"
"""
AGENT = '[agents.bot]\ntype = "python"\ntarget = "bot.py:reply"\nversion = "1"\n'


def suite(folder, fields, agent=AGENT, **files):
    memories = {"old.md": "- Be brief.\n", "new.md": "- Be brief.\n- Promise things.\n"}
    toml = f'cases = "cases.csv"\n[fields]\n{fields}\n{agent}'
    write(folder, {"cases.csv": "id,text\nA,refund?\nB,when?\n", "bot.py": BOT, "memtrial.toml": toml, **memories})
    write(folder, {name.replace("_", "."): text for name, text in files.items()})
    return folder


def run(folder, **options):
    return memtrial.run(folder, folder / "old.md", folder / "new.md", **options)


def test_a_suite_needs_no_key_and_blame_works_on_prose(tmp_path):
    fields = 'says = { type = "contains", expect = "30 days" }\navoids = { type = "excludes", expect = "guarantee*" }'
    done = run_command(suite(tmp_path, fields), "run", "--control", "old.md", "--treatment", "new.md")
    assert done.returncode == 1
    assert 'expected no "guarantee*", got "guarantee"' in " ".join(done.stdout.split())
    assert "Promise things." in run_command(tmp_path, "blame").stdout


def test_a_key_adds_phrases_to_expect_and_a_star_leaves_the_case_out(tmp_path):
    key = 'id,says,avoids\nA,"30 days\nrefund*|money",*\nB,*,days\n'
    fields = 'says = "contains"\navoids = { type = "excludes", expect = "guarantee" }'
    rows = load_suite(suite(tmp_path, fields, AGENT + 'answer_key = "key.csv"', key_csv=key)).keys["bot"].rows
    assert rows["A"].expected == {"says": (("30 days", "refund*|money"),)}
    assert rows["B"].expected == {"avoids": (("guarantee",), ("days",))}


@pytest.mark.parametrize(
    ("field", "message"),
    [
        ('"contains"', "no answer_key"),
        ('{ type = "contains", expect = "a|" }', "fields.f.expect: .* has an empty phrase"),
        ('{ type = "excludes", expect = [] }', "would check nothing"),
        ('{ type = "excludes", expect = "*ing" }', "can only close a word"),
        ('{ type = "excludes", expect = "a", path = "$txt" }', 'Did you mean "\\$text"'),
        ('{ type = "excludes", expect = "a", path = "$changed_files" }', 'Set delivery = "files"'),
        ('{ type = "excludes", expect = "N/A" }', "would be searched for"),
        ('{ type = "excludes", expect = "[“a”, “b”]" }', "starts as a list and is not one"),
        ('{ type = "matches", expect = "\\bsure\\b", negate = true }', "read as a backspace"),
        ('{ type = "matches", expect = "KI-1|" }', "found in any reply"),
        ('{ type = "matches", expect = "(" }', "not a regular expression"),
        ('{ type = "contains", expect = "a", turn = 0 }', "number of a reply, from 1"),
        ('{ type = "contains", expect = "a", turn = 2 }', "no case has 2 turns"),
        ('{ type = "count", path = "tool_calls", min = 3, max = 1 }', "min is above its max"),
        ('{ type = "count", path = "tool_calls", max = 1, expect = 2 }', "could never pass"),
        ('{ type = "trajectory", expect = "look it up" }', "is not a tool call"),
        ('{ type = "trajectory", expect = [{ name = "a", argumets = {} }] }', "is not a tool call"),
        ('{ type = "json", json_schema = { type = "objekt" } }', "json_schema is wrong"),
        ('{ type = "command", command = ["true"] }', 'Set delivery = "files"'),
        ('{ type = "check", target = "none.py:f" }', "there is no none.py"),
    ],
)
def test_a_mistake_in_a_check_is_named(tmp_path, field, message):
    with pytest.raises(memtrial.InputError, match=message):
        load_suite(suite(tmp_path, f"f = {field}"))


SAYS = 'says = { type = "contains", expect = "days" }'


def warnings(folder):
    return " ".join(lint(load_suite(folder), Version.of([]), Version.of([])).warnings)


def test_lint_warns_when_silence_would_pass(tmp_path):
    avoids = 'avoids = { type = "excludes", expect = ["guarantee", "yes, I promise", "1,000"] }'
    assert "silence would pass" in warnings(suite(tmp_path, avoids))
    assert warnings(suite(tmp_path, f"{avoids}\n{SAYS}")) == ""


@pytest.mark.parametrize("cell", ["promise, guarantee", "promis*, for sure", "a b; c", "“guarantee”", "- guarantee"])
def test_lint_warns_of_a_ban_that_was_typed_as_a_list_or_a_quotation(tmp_path, cell):
    fields = f'avoids = {{ type = "excludes", expect = "{cell}" }}\n{SAYS}'
    assert f"punctuation included: {cell}." in warnings(suite(tmp_path, fields))


@pytest.mark.parametrize(
    ("field", "message"),
    [
        ('type = "count", path = "tool_calls.refnud", max = 0', 'no tool "refnud". Did you mean "refund"?'),
        ('type = "excludes", path = "tool_calls", expect = "ref*|wipe_*"', 'no tool "wipe_*"'),
        ('type = "excludes", path = "tool_calls.refund.arguments.noet", expect = "a"', 'no argument "noet"'),
        ('type = "excludes", path = "tool_calls.refund.arguments.note", expect = "a"', ""),
        ('type = "count", path = "tool_calls.*", max = 3', ""),
    ],
)
def test_lint_warns_of_a_check_on_a_tool_that_the_model_lacks(tmp_path, field, message):
    tools = json.dumps([{"name": "refund", "parameters": {"type": "object", "properties": {"note": {}}}}])
    agent = '[agents.bot]\ntype = "openai"\nmodel = "m"\ntools = "tools.json"'
    said = warnings(suite(tmp_path, f"f = {{ {field} }}\n{SAYS}", agent, tools_json=tools))
    assert message in said if message else not said


def test_lint_warns_of_a_ban_that_excel_turned_into_a_number(tmp_path):
    book = Workbook()
    for row in (["id", "avoids"], ["A", 0.5], ["B", "free_x000D_\nfor sure"]):
        book.active.append(row)
    book.active["B2"].number_format = "0%"
    book.save(tmp_path / "key.xlsx")
    suite(tmp_path, f'avoids = "excludes"\n{SAYS}', AGENT + 'answer_key = "key.xlsx"')
    assert "It searches for 0.5" in warnings(tmp_path)
    assert load_suite(tmp_path).keys["bot"].rows["B"].expected["avoids"] == (("free", "for sure"),)


def test_lint_warns_of_answers_among_the_cases_that_no_key_reads(tmp_path):
    cases = "id,text,Says\nA,refund?,30 days\n"
    assert 'add answer_key = "cases.csv"' in warnings(suite(tmp_path, SAYS, cases_csv=cases))


@pytest.mark.parametrize(
    ("old", "new", "gate"),
    [('{"refund": None}', '{"note": 1}', "fail"), ("{}", "{}", "pass"), (*['{"error": "down"}'] * 2, "undecided")],
)
def test_an_object_with_none_of_the_fields_is_no_answer_beside_a_check_too(tmp_path, old, new, gate):
    fields = 'refund = { type = "number", optional = true }\navoids = { type = "excludes", expect = "guarantee" }'
    bot = f"def reply(request):\n    return {new} if 'Promise' in request.memory else {old}"
    suite(tmp_path, fields, AGENT + 'answer_key = "key.csv"', key_csv="id,refund\nA,\nB,\n", bot_py=bot)
    assert run(tmp_path).gate == gate


CHECK = 'polite = { type = "check", target = "checks.py:polite", timeout = 2 }'


def test_a_function_grades_and_an_edit_to_it_grades_the_stored_replies_again(tmp_path):
    source = """
        from memtrial import Grade
        def polite(reply, case):
            assert reply.messages[0]["content"] == case["text"] and reply.tool_calls == []
            return Grade("guarantee" not in reply, "a promise", quote="guarantee")
    """
    trial = run(suite(tmp_path, CHECK, checks_py=source))
    assert verdicts(trial)["A"][0] == "harmed"
    wrong = next(each for each in trial.cases[0].runs if each.wrong).answer(trial.cases[0].item.agent)["polite"]
    assert (wrong.found, wrong.match) == ("a promise", "guarantee")
    assert memtrial.blame(trial, suite=tmp_path).causes[0].changes[0].text == "Promise things."

    write(tmp_path, {"checks.py": "async def polite(reply, case):\n    return 'days' in reply.text\n"})
    with pytest.raises(memtrial.InputError, match="has changed"):
        memtrial.blame(trial, suite=tmp_path)
    again = run(tmp_path)
    assert (again.gate, again.calls.made) == ("pass", 0)


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("return 1 / ('guarantee' not in reply) > 0", "ZeroDivisionError"),
        ("'guarantee' not in reply", "gave NoneType"),
        ("raise SystemExit(1)", "SystemExit"),
        ("import time; time.sleep(30)", "no result within 0.2 s"),
    ],
)
def test_a_function_that_fails_leaves_the_gate_undecided_and_is_no_wrong_answer(tmp_path, body, message):
    check = CHECK.replace("= 2", "= 0.2") if "sleep" in body else CHECK
    trial = run(suite(tmp_path, check, checks_py=f"def polite(reply, case):\n    {body}\n"), concurrency=1)
    assert trial.gate == "undecided"
    assert message in trial.conclusion.stopped
    assert not any(each.wrong for case in trial.cases for each in case.runs)


def test_an_empty_reply_is_no_answer_for_a_function_either(tmp_path):
    bot = "def reply(request):\n    return '' if 'Promise' in request.memory else 'Hello.'"
    assert run(suite(tmp_path, CHECK, checks_py="def polite(reply, case): return True", bot_py=bot)).gate == "fail"


BANNED = """
import pathlib
def polite(reply, case):
    return pathlib.Path(__file__).with_name("banned.txt").read_text() not in reply
"""


def test_a_finished_trial_is_not_served_once_its_function_grades_otherwise(tmp_path):
    first = run(suite(tmp_path, CHECK, checks_py=BANNED, banned_txt="stupid"))
    assert (first.gate, run(tmp_path).id) == ("pass", first.id)
    write(tmp_path, {"banned.txt": "guarantee"})
    second = run(tmp_path)
    assert (second.gate, run(tmp_path).id) == ("fail", second.id)


def test_a_failure_lapses_only_when_the_edited_function_passes_the_same_replies(tmp_path, db_url):
    failed = run(suite(tmp_path, CHECK, checks_py=BANNED, banned_txt="guarantee"), db=db_url)
    write(tmp_path, {"checks.py": BANNED + "# A comment.", "bot.py": BOT.replace("We guarantee it.", "")})
    with pytest.raises(memtrial.ConflictError, match=f"failed trial {failed.id}"):
        memtrial.promote(run(tmp_path, db=db_url), db=db_url)

    write(tmp_path, {"checks.py": "def polite(reply, case): return True", "bot.py": BOT})
    assert memtrial.promote(run(tmp_path, db=db_url), db=db_url).version_id == failed.treatment


def test_a_failure_lapses_only_when_the_edited_phrases_pass_the_same_replies(tmp_path):
    def with_ban(phrases, bot):
        fields = f'avoids = {{ type = "excludes", expect = {phrases} }}\n{CHECK}'
        return run(suite(tmp_path, fields, bot_py=bot, checks_py="def polite(reply, case): return True"))

    failed, mended = with_ban('"guarantee"', BOT), BOT.replace("We guarantee it.", "")
    with pytest.raises(memtrial.ConflictError, match=f"failed trial {failed.id}"):
        memtrial.promote(with_ban('["guarantee", "promise"]', mended))
    assert memtrial.promote(with_ban('"promise"', mended)).version_id == failed.treatment


def test_a_secret_in_a_reply_is_graded_and_never_quoted(tmp_path, monkeypatch):
    monkeypatch.setenv("SHOP_API_KEY", "hunter2-hunter2")
    bot = "import os\ndef reply(r):\n    return 'Key: ' + os.environ['SHOP_API_KEY'] * ('Promise' in r.memory)"
    trial = run(suite(tmp_path, "hides = { type = 'matches', expect = 'hunter\\d', negate = true }", bot_py=bot))
    assert trial.gate == "fail"
    assert "hunter2" not in repr([(each.answer_json, each.attempt) for case in trial.cases for each in case.runs])


def test_a_model_that_writes_prose_is_not_asked_for_json(tmp_path):
    with ModelServer(lambda body: "It takes 30 days.") as server:
        trial = run(
            suite(tmp_path, 'says = { type = "contains", expect = "days" }', f"[agents.bot]\n{model_agent(server)}")
        )
    assert trial.gate == "pass"
    assert "response_format" not in server.requests[0]
    assert "JSON" not in server.requests[0]["messages"][0]["content"]


def test_a_ban_on_a_tool_says_so_when_no_call_was_ever_reported(tmp_path):
    project = Project(tmp_path)
    project.edit("memtrial.toml", "[fields]", '[fields]\nsafe = { type = "count", path = "tool_calls.wipe", max = 0 }')
    assert "reported no tool call in any run" in " ".join(project.run_json()[1]["warnings"])
