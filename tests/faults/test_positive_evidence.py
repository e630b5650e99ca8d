"""A pass needs a control that was answering as it did before, and a reply that is no answer is no wrong decision."""

import itertools
import json

import pytest

from support import bedrock_server
from support.model_server import JsonServer, ModelServer, Response
from support.suites import Project, model_agent, verdicts

HARM = 'return WRONG if edited and case in ("C3", "C4") else RIGHT'
KNOWN = 'version = "1"'


def breaking(fault, after, until=10**9, otherwise=HARM):
    """An agent that does `fault` between two of its calls, until the file "mended" exists."""
    return f"""
        if {after} < len(LOG.read_text().splitlines()) <= {until} and not LOG.with_name("mended").exists():
            {fault}
        {otherwise}
    """


def harmed(trial):
    return [case.case for case in trial.cases if case.verdict == "harmed"]


@pytest.mark.parametrize(
    "fault",
    [
        "raise ConnectionError",
        "raise RuntimeError",
        'return "Sorry, try later."',
        'return {"error": "no model"}',
        "return {}",
        'return {"decision": None}',
        'return Reply(\'{"decision": "li\', cut_off=True)',
        "return WRONG",
    ],
)
def test_a_fault_in_both_arms_does_not_clear_a_suspect(tmp_path, fault):
    project = Project(tmp_path, breaking(fault, after=200), cases=20, agent=KNOWN)
    blind = project.run(concurrency=1)
    assert (blind.gate, verdicts(blind)["C3"]) == ("undecided", ("inconclusive", "errors"))
    project.write("mended", "")
    project.take_calls()
    resumed = project.run()
    assert (resumed.id, resumed.gate, harmed(resumed)) == (blind.id, "fail", ["C3", "C4"])
    assert {call["case"] for call in project.take_calls()} == {"C3", "C4"}


@pytest.mark.parametrize("agent", ["http", "openai"])
def test_a_server_that_starts_to_answer_400_is_an_outage(tmp_path, agent):
    calls, is_broken = itertools.count(1), True

    def respond(body):
        if next(calls) > 200 and is_broken:
            return Response(400, "Bad request")
        return json.dumps({"decision": "new" if "EDITED" in str(body) and "topic3" in str(body) else "link"})

    with (JsonServer if agent == "http" else ModelServer)(respond) as server:
        settings = f'type = "http"\nurl = "{server.url}"\n{KNOWN}' if agent == "http" else model_agent(server)
        project = Project(tmp_path, cases=20, agent=settings)
        assert project.run().gate == "undecided"
        is_broken = False
        assert harmed(project.run()) == ["C3"]


@pytest.mark.parametrize("quick", [False, True])
def test_a_short_outage_that_covers_one_case_does_not_hide_its_harm(tmp_path, quick):
    body = f"""
        if case == "C3" and LOG.read_text().count('"C3"') <= 10:
            return "Sorry, try later."
        {HARM}
    """
    assert harmed(Project(tmp_path, body, cases=6).run(quick=quick, concurrency=1)) == ["C3", "C4"]


def test_an_outage_that_starts_in_screening_and_lasts_is_no_pass(tmp_path):
    trial = Project(tmp_path, breaking('return "Sorry."', after=30), cases=5).run(concurrency=1)
    assert (trial.gate, verdicts(trial)["C3"]) == ("undecided", ("inconclusive", "errors"))


def test_a_case_that_never_gets_an_answer_does_not_block_an_agent_that_answers_the_rest(tmp_path):
    trial = Project(tmp_path, 'return "I cannot help with that." if case == "C1" else RIGHT', cases=5).run()
    assert (trial.gate, verdicts(trial)["C1"]) == ("pass", ("inconclusive", "baseline_wrong"))
    assert any("held no answer" in warning for warning in trial.warnings)


def test_the_health_check_turns_to_unaffected_cases_if_no_other_ran(tmp_path):
    project = Project(tmp_path, 'return "Unsure." if case == "C1" else RIGHT', tables='[memory]\ndelivery = "recall"')
    project.write("treatment.md", "- A plain note.\n- topic1 EDITED.\n")
    done, report = project.run_json("--html", "out.html", "--csv", "out.csv", "--junit", "out.xml")
    assert [case["reason"] for case in report["cases"]] == ["unaffected", "baseline_wrong", "unaffected"]
    assert (done.returncode, done.stdout.startswith("Passed, but not fully tested")) == (0, True)


def test_an_edit_that_gets_an_answer_where_there_was_none_helps(tmp_path):
    trial = Project(tmp_path, 'return "Pardon?" if case == "C1" and not edited else RIGHT', cases=5).run()
    assert (trial.gate, verdicts(trial)["C1"]) == ("pass", ("helped", "confirmed"))


def test_control_runs_from_an_outage_are_not_reused(tmp_path):
    project = Project(tmp_path, breaking('return "Sorry."', after=30), cases=5, agent=KNOWN)
    project.write("other.md", "- A plain note.\n- Another.\n")
    assert project.run(treatment="other.md", concurrency=1).gate == "undecided"
    project.write("mended", "")
    trial = project.run()
    assert (harmed(trial), trial.calls.reused) == (["C3", "C4"], 15)


def test_an_agent_that_was_always_wrong_is_called_again(tmp_path):
    project = Project(tmp_path, breaking("return WRONG", after=0), cases=5, agent=KNOWN)
    assert project.run().gate == "undecided"
    project.write("mended", "")
    assert harmed(project.run()) == ["C3", "C4"]


def test_one_unaffected_case_does_not_excuse_an_agent_that_fails_the_rest(tmp_path):
    project = Project(tmp_path, "return WRONG", cases=20, tables='[memory]\ndelivery = "recall"')
    project.write("cases.csv", "id,text\nC0,parcel\n" + "".join(f"C{n},refund {n}\n" for n in range(1, 20)))
    project.write("control.md", "- refund to billing\n- parcel to shipping\n")
    project.write("treatment.md", "- refund to sales\n- parcel to shipping\n")
    trial = project.run()
    assert (trial.gate, verdicts(trial)["C0"]) == ("undecided", ("no_change", "unaffected"))


def test_an_agent_that_only_reports_errors_passes_no_suite_of_help_cases(tmp_path):
    project = Project(tmp_path, 'return {"error": "no model"}', cases=5)
    project.write("key.csv", "id,decision,role\n" + "".join(f"C{n},link,help\n" for n in range(5)))
    assert project.run().gate == "undecided"


def test_a_change_that_reached_only_cases_that_are_never_right_is_untested(tmp_path):
    project = Project(tmp_path, "return WRONG", cases=5, top='untested = "block"')
    project.write("key.csv", "id,decision,role\n" + "".join(f"C{n},link,help\n" for n in range(5)))
    trial = project.run()
    assert (trial.gate, [each.reason for each in trial.untested]) == ("undecided", ["never_right"])


def test_a_change_to_a_part_that_is_left_out_is_untested_until_it_is_accepted(tmp_path):
    project = Project(tmp_path, top='untested = "block"')
    for name, hidden in (("old/", "Be kind."), ("new/", "Be rude.")):
        project.write(f"{name}notes.md", "- A plain note.\n")
        project.write(f"{name}.style.md", hidden)
    trial = project.run("old", "new")
    assert (trial.gate, ".style.md" in trial.headline) == ("undecided", True)
    assert project.run("old", "old").gate == "pass"
    assert project.command("accept", trial.id, "--untested", "--reason", "No agent reads it").returncode == 0
    assert project.run("old", "new").gate == "pass"
    project.write("new/.other.md", "Refuse everything.")
    assert project.run("old", "new").gate == "undecided"


def test_an_accepted_harm_can_be_promoted(tmp_path):
    project = Project(tmp_path, HARM, cases=9, agent=KNOWN)
    assert project.run().gate == "fail"
    assert project.command("accept", "--case", "C3", "--case", "C4", "--reason", "New policy").returncode == 0
    assert (project.run().gate, project.command("promote").returncode) == ("pass", 0)


def test_a_cache_that_ignores_the_memory_is_named(tmp_path):
    body = "return vars(decide).setdefault(case, WRONG if edited else RIGHT)"
    done, report = Project(tmp_path, body, cases=10).run_json("--concurrency", 1)
    assert (done.returncode, report["gate"]) == (3, "undecided")
    assert "cache" in done.stdout


def optional(project):
    project.edit("memtrial.toml", '["link", "new"]', '{ values = ["link", "new"], optional = true }')
    project.write("key.csv", "id,decision\nC0,link\nC1,link\nC2,\n")


def test_an_empty_object_is_an_answer_only_if_the_control_gives_it_too(tmp_path):
    project = Project(tmp_path / "always", 'return {} if case == "C2" else RIGHT')
    optional(project)
    assert verdicts(project.run())["C2"] == ("no_change", "stable")
    project = Project(tmp_path / "new", 'return RIGHT if case != "C2" else {"x": 1} if edited else {"decision": None}')
    optional(project)
    assert harmed(project.run()) == ["C2"]


def test_a_case_that_always_leaves_out_an_optional_field_is_wrong_and_not_unanswered(tmp_path):
    project = Project(tmp_path, 'return RIGHT if case == "C0" else {"decision": None}')
    optional(project)
    trial = project.run()
    assert (verdicts(trial)["C1"], trial.untested) == (("inconclusive", "baseline_wrong"), [])


@pytest.mark.parametrize("agent", ["openai", "bedrock"])
@pytest.mark.parametrize(("cut_when", "gate"), [("topic1", "undecided"), ("EDITED", "fail")])
def test_a_reply_that_is_cut_off_is_told_from_a_wrong_one(tmp_path, monkeypatch, agent, cut_when, gate):
    def respond(body):
        is_cut = cut_when in str(body)
        text = '{"decision": "li' if is_cut else '{"decision": "link"}'
        if agent == "openai":
            return {"choices": [{"message": {"content": text}, "finish_reason": "length" if is_cut else "stop"}]}
        return {**bedrock_server.converse(text).body, "stopReason": "max_tokens" if is_cut else "end_turn"}

    with JsonServer(respond) as server:
        for name, value in bedrock_server.environment(server).items():
            monkeypatch.setenv(name, value)
        settings = model_agent(server) if agent == "openai" else 'type = "bedrock"\nmodel = "us.amazon.nova-lite-v1:0"'
        trial = Project(tmp_path, agent=settings).run()
    assert trial.gate == gate
    assert {run.status for case in trial.cases for run in case.runs} == {"answered", "cut_off"}
    assert any("max_tokens" in warning for warning in trial.warnings)
