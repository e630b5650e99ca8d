"""The main job, from Python and from the command line."""

import asyncio
import json
import subprocess

import pytest

import memtrial
from support.model_server import ModelServer
from support.suites import Project, memtrial_command, model_agent, verdicts

HARMS_C1 = 'return WRONG if edited and case == "C1" else RIGHT'


def test_a_harmful_edit_fails_the_gate_on_every_database(tmp_path, db_url):
    done, report = Project(tmp_path, HARMS_C1).run_json("--db", db_url)
    assert done.returncode == 1
    assert done.stdout.startswith("Do not ship: this edit harms triage on 1 case.")
    assert "decision: expected link, got new" in done.stdout
    assert (report["format"], report["gate"], report["alarms"]) == (1, "fail", [])
    assert report["calls"] == {"made": 48, "reused": 0, "errors": 0}
    assert report["cases"][1].items() >= {
        "agent": "triage",
        "case": "C1",
        "verdict": "harmed",
        "reason": "confirmed",
        "fields": ["decision"],
        "control": {"passed": 14, "runs": 14},
        "treatment": {"passed": 0, "runs": 14},
    }.items()  # fmt: skip
    assert json.loads(memtrial.load(db=db_url).to_json()) == report


def test_a_closed_pipe_costs_neither_the_report_nor_the_exit_code(tmp_path):
    command = memtrial_command("run", *Project(tmp_path).ARMS, "--json", "out.json")
    with subprocess.Popen(command, cwd=tmp_path, stdout=subprocess.PIPE) as process:
        process.stdout.close()
    assert (process.returncode, json.loads((tmp_path / "out.json").read_text())["gate"]) == (0, "pass")


def test_23_cases_without_confirmation_make_230_calls(tmp_path):
    project = Project(tmp_path, HARMS_C1, cases=23)
    done, report = project.run_json("--no-confirm")
    assert len(project.take_calls()) == report["calls"]["made"] == 230
    assert report["cases"][1]["reason"] == "unconfirmed"
    assert "promise" in done.stdout


def test_every_run_is_a_call_of_its_own(tmp_path):
    project = Project(tmp_path, cases=1, agent='version = "1"')
    reply = "{'decision': 'link', 'n': next(n)}"
    project.write("agent.py", f"import itertools\nn = itertools.count()\ndef decide(request): return {reply}")
    (case,) = project.run().cases
    assert len({run.attempt.text for run in case.runs}) == len({run.result.seed for run in case.runs}) == 10


def test_one_case_helped_does_not_offset_one_harmed(tmp_path):
    trial = Project(tmp_path, 'return RIGHT if edited == (case == "C0") else WRONG', cases=2).run()
    assert verdicts(trial) == {"C0": ("helped", "confirmed"), "C1": ("harmed", "confirmed")}
    assert trial.gate == "fail"


@pytest.mark.parametrize("wrapping", ["```json\\n%s\\n```", "I would say %s, all told."])
def test_a_treatment_that_only_wraps_its_answer_is_no_change(tmp_path, wrapping):
    trial = Project(tmp_path, f'return "{wrapping}" % json.dumps(RIGHT) if edited else RIGHT').run()
    assert set(verdicts(trial).values()) == {("no_change", "stable")}


def test_a_treatment_that_mostly_raises_is_harmed_and_the_crash_is_shown(tmp_path):
    project = Project(tmp_path, 'if edited and rng.random() < 0.8: raise KeyError("boom")\nreturn RIGHT', cases=1)
    done, report = project.run_json()
    (case,) = report["cases"]
    assert (done.returncode, case["verdict"]) == (1, "harmed")
    assert case["crashed"]["treatment"] == case["treatment"]["runs"] - case["treatment"]["passed"] > 0
    assert "KeyError: 'boom'" in done.stdout
    assert len(project.take_calls()) == report["calls"]["made"]  # never retried


def test_an_agent_that_always_crashes_is_undecided(tmp_path):
    done, report = Project(tmp_path, "raise RuntimeError").run_json()
    assert (done.returncode, {case["reason"] for case in report["cases"]}) == (3, {"errors"})


@pytest.mark.parametrize(("timeout", "status"), [(0.2, "crashed"), (3, "answered")])
def test_a_slow_agent_is_called_once_a_run_whether_or_not_it_times_out(tmp_path, timeout, status):
    project = Project(tmp_path, "time.sleep(0.6)\nreturn RIGHT", cases=1, agent=f"timeout = {timeout}")
    (case,) = project.run(concurrency=10).cases
    assert [run.status for run in case.runs] == [status] * 10
    assert len(project.take_calls()) == 10


def test_an_agent_that_never_returns_does_not_keep_the_process(tmp_path):
    body = """
        from concurrent.futures import ThreadPoolExecutor
        if edited:
            ThreadPoolExecutor().submit(time.sleep, 1000).result()
        return RIGHT
    """
    done, report = Project(tmp_path, body, cases=1, agent="timeout = 0.5").run_json()
    assert (done.returncode, report["cases"][0]["verdict"]) == (1, "harmed")
    assert "timeout of 0.5 s" in done.stdout


def test_each_agent_has_its_own_key_fields_and_verdicts(tmp_path):
    tables = '[agents.support]\ntype = "python"\ntarget = "agent.py:decide"\nanswer_key = "support.csv"'
    project = Project(tmp_path, "return WRONG if edited else RIGHT", cases=2, tables=tables)
    project.write("support.csv", "id,decision,role\nC0,new,help\nC1,*,\n")
    trial = project.run()
    assert [(case.agent, case.case, case.verdict) for case in trial.cases] == [
        ("triage", "C0", "harmed"),
        ("triage", "C1", "harmed"),
        ("support", "C0", "helped"),
    ]
    assert trial.headline == "Do not ship: this edit harms triage on 2 cases, though it helps support on 1 case."


def test_a_trial_is_frozen_and_is_drawn_again_with_no_calls(tmp_path):
    project = Project(tmp_path, HARMS_C1)
    _, report = project.run_json()
    project.take_calls()
    for name in ("key.csv", "cases.csv", "treatment.md"):
        project.write(name, "ruined")
    assert project.command("report", "--json", "again.json", "--html", "again.html").returncode == 0
    assert json.loads((tmp_path / "again.json").read_text()) == report
    assert "ticket about topic1" in (tmp_path / "again.html").read_text()
    assert report["trial"] in project.command("trials").stdout
    assert project.take_calls() == []


def test_it_runs_inside_a_running_event_loop_and_gives_a_frame(tmp_path):
    async def notebook_cell():
        return Project(tmp_path, HARMS_C1).run()

    frame = asyncio.run(notebook_cell()).to_frame()
    assert frame.query("verdict == 'harmed'")[["case", "treatment_passed", "case.text"]].to_numpy().tolist() == [
        ["C1", 0, "ticket about topic1"]
    ]


def test_the_arms_differ_in_the_memory_alone(tmp_path):
    with ModelServer(lambda request: '{"decision": "link"}') as server:
        project = Project(tmp_path, cases=1, agent=model_agent(server, 'prompt = "prompt.md"'))
        project.write("prompt.md", "Triage the ticket.")
        project.run("none")
    bodies = {json.dumps({**request, "seed": 0}) for request in server.requests}
    assert len(bodies) == 2
    assert len({body.replace("- A plain note.\\n- EDITED.\\n", "") for body in bodies}) == 1
    assert len({request["seed"] for request in server.requests}) == 10


def test_recall_follows_query_always_and_scope(tmp_path):
    memory = '[memory]\ndelivery = "recall"\ntop_k = 1\nquery = ["text"]\nalways = ["CLAUDE.md"]\n'
    project = Project(tmp_path, cases=2, tables=memory + 'scope = { user_id = "Customer" }')
    project.write("cases.csv", "id,customer,text,other\nC0,ana,refund please,parcel parcel\nC1,bo,refund please,\n")
    project.write("notes/CLAUDE.md", "Be kind.\n")
    project.write("notes/ana.md", "---\nuser_id: ana\n---\n- Refund her card.\n- Her parcel is late.\n")
    project.write("notes/shared.md", "- A refund takes five working days to arrive.\n- Unrelated.\n")
    project.run("none", "notes")
    assert {(call["case"], call["memory"]) for call in project.take_calls() if call["memory"]} == {
        ("C0", "Be kind.\n\n- Refund her card.\n"),
        ("C1", "Be kind.\n\n- A refund takes five working days to arrive.\n"),
    }


def test_usage_is_summed_for_each_arm_and_a_rise_in_cost_is_warned_of(tmp_path):
    body = 'return Reply(RIGHT, 1000, 900 if edited and case == "C2" else 100, reasoning_tokens=50)'
    trial = Project(tmp_path, body, agent="price = { input = 1, output = 10 }").run()
    control, treatment = trial.usage["triage"].values()
    assert (control.input_tokens, control.output_tokens, control.reasoning_tokens) == (15_000, 1500, 750)
    assert (control.cost, control.cost_per_correct, treatment.cost) == pytest.approx((0.03, 0.002, 0.07))
    assert [(change.case, change.control, change.treatment) for change in trial.token_changes] == [("C2", 1100, 1900)]
    assert any("cost per correct answer rose 133%" in warning for warning in trial.warnings)


@pytest.mark.parametrize(("model", "priced"), [("gpt-4o-mini", True), ("our-own-model", False)])
def test_an_unknown_price_is_unknown_and_not_zero(tmp_path, model, priced):
    with ModelServer(lambda request: '{"decision": "link"}') as server:
        done, report = Project(tmp_path, cases=1, agent=model_agent(server, model=model)).run_json()
    cost = report["agents"]["triage"]["control"]["cost"]
    assert cost > 0 if priced else cost is None
    assert ("unknown" in done.stdout) is not priced


def test_a_large_memory_is_stored_once_and_makes_a_small_report(tmp_path):
    project = Project(tmp_path, cases=200)
    project.write("agent.py", "def decide(request): return {'decision': 'link', 'read': bool(request.memory)}")
    notes = "".join(f"- Note {n}: {'word ' * 38}\n" for n in range(1000))
    project.write("control.md", notes)
    project.write("treatment.md", notes + "- EDITED.\n")
    assert len(project.run().to_html()) < 2_000_000
    assert (tmp_path / ".memtrial/memtrial.db").read_bytes().count(b"Note 777: ") == 1


def test_an_agent_that_never_reads_its_memory_is_called_out(tmp_path):
    project = Project(tmp_path)
    project.write("agent.py", "def decide(request): return {'decision': 'link'}")
    assert "never read its memory" in project.run().warnings[0]


def test_a_secret_that_an_agent_repeats_is_kept_out_of_reports_and_the_store(tmp_path, monkeypatch):
    monkeypatch.setenv("SHOP_API_KEY", "sk-very-secret-value")
    body = (
        'if edited: raise ValueError(os.environ["SHOP_API_KEY"])\nreturn {**RIGHT, "key": os.environ["SHOP_API_KEY"]}'
    )
    trial = Project(tmp_path, body, cases=1).run()
    assert "[secret]" in trial.to_json()
    assert "very-secret" not in trial.to_json() + trial.to_html()
    assert b"very-secret" not in (tmp_path / ".memtrial/memtrial.db").read_bytes()


def test_text_cannot_drive_the_terminal_or_break_a_database(tmp_path, db_url):
    project = Project(tmp_path, r'return {"decision": "\x1b[2J[bold]\0\ud800"} if edited else RIGHT', cases=1)
    done, _ = project.run_json("--db", db_url, "--html", "out.html")
    assert (done.returncode, "\x1b" in done.stdout, "[bold]" in done.stdout) == (1, False, True)
