"""Trials whose arms are memory systems, with real worker processes."""

import os
import pickle
import signal
import subprocess

import pytest

import memtrial
from memtrial.reports.markdown import render_markdown
from memtrial_agents.systems.retrieval import read_retrieval
from support.agents import eventually, is_running, write
from support.suites import memtrial_command, run_command, verdicts
from support.systems import CASES, HARM_TO_A, HISTORY, STORE, SUITE, SystemProject, conversation

ARMS = ("--control", "old.system.toml", "--treatment", "new.system.toml")


@pytest.fixture
def project(tmp_path):
    return SystemProject(tmp_path)


def hits(trial, case, arm):
    runs = [run for run in trial.cases[case].runs if run.call.arm == arm]
    return {tuple(hit.text for hit in read_retrieval(run.attempt.retrieval).hits) for run in runs}


def stages(trial):
    return {each["case"]: each["stage"] for each in trial.notes["diagnoses"]}


def test_a_writer_that_keeps_the_first_value_fails_and_is_built_once_for_each_user_who_has_a_case(project):
    estimate = memtrial.estimate(*project.arms)
    assert [(arm.builds, arm.calls) for arm in estimate.builds] == [(2, 3), (2, 3)]
    assert not project.take_adds()

    trial = project.run()
    assert verdicts(trial) == HARM_TO_A
    assert (hits(trial, 0, "control"), hits(trial, 1, "treatment")) == (
        {("pet: cat", "city: Porto")},
        {("city: Oslo",)},
    )
    assert [(each["stage"], each["entry"]) for each in trial.notes["diagnoses"]] == [("stale", "city: Lisbon")]
    adds = project.take_adds()
    assert sorted(scope["user_id"] for scope, _, _ in adds) == ["ana"] * 4 + ["bo"] * 2
    assert trial.calls == (estimate.calls + estimate.agents[0].harmed_calls, 0, 0)
    assert not any(is_running(pid) for _, _, pid in adds)

    stored = pickle.loads(pickle.dumps(trial)), memtrial.load(trial.id, suite=project.folder)
    assert [(hits(each, 0, "treatment"), stages(each)) for each in stored] == [
        (hits(trial, 0, "treatment"), {"A": "stale"})
    ] * 2


def test_only_what_changed_is_built_again(project):
    project.run()
    project.take_adds()
    project.set_history([*HISTORY, conversation("bo", 9, "pet is dog")])
    assert verdicts(project.run()) == HARM_TO_A
    assert [scope["user_id"] for scope, _, _ in project.take_adds()] == ["bo"] * 4
    project.system("new", 'keep = "first"\nnote = 1')
    project.run()
    assert len(project.take_adds()) == 4
    project.run(fresh=True)
    assert len(project.take_adds()) == 8


def test_a_system_that_varies_is_built_for_each_repetition_and_each_confirming_pair(project):
    project.system("new", 'keep = "first"', top="")
    estimate, trial = memtrial.estimate(*project.arms), project.run()
    assert trial.calls.made == estimate.calls + estimate.agents[0].harmed_calls
    assert verdicts(trial) == HARM_TO_A
    builds = [
        read_retrieval(run.attempt.retrieval).build
        for case in trial.cases
        for run in case.runs
        if run.call.arm == "treatment"
    ]
    assert len(set(builds)) == len(builds) == trial.notes["builds"]["treatment"]["builds"]
    assert trial.notes["builds"]["control"]["builds"] == 2
    assert trial.cases[1].treatment.runs == 5 < trial.cases[0].treatment.runs


@pytest.mark.parametrize("evidence", [True, False])
@pytest.mark.parametrize(
    ("options", "stage"),
    [
        ('skip = "city"', "never_stored"),
        ('hide = "city"', "not_retrieved"),
        ('on_add = \'self.facts["noise"] = "noise: much"\'', "not_used"),
        ('hide = "city"\nunlisted = true', "unknown"),
        ('keep = "first"\nunlisted = true', "unknown"),
    ],
)
def test_it_says_where_it_broke(tmp_path, options, stage, evidence):
    project = SystemProject(
        tmp_path, cases="id,customer,question,city,evidence\nA,ana,Where?,Porto," + "ana-20-0" * evidence
    )
    project.system("new", options)
    assert stages(project.run()) == {"A": stage}


def test_a_field_that_both_arms_get_wrong_does_not_hide_where_it_broke(tmp_path):
    project = SystemProject(tmp_path, cases="id,customer,question,city,car\nA,ana,Where?,Porto,red\n")
    write(tmp_path, {"memtrial.toml": SUITE.format(top="").replace("[fields]", '[fields]\ncar = "text"')})
    (found,) = project.run().diagnoses.values()
    assert (found.stage, found.field) == ("stale", "city")


def test_a_case_sees_only_earlier_history(tmp_path):
    cases = "id,customer,asked,question,city\nA,ana,2026-01-20,Where?,Lisbon\nB,ana,2026-01-20T10:00,Where?,Porto\n"
    project = SystemProject(tmp_path, cases=cases, top='date_column = "asked"')
    assert verdicts(project.run()) == {"A": ("no_change", "stable"), "B": ("harmed", "confirmed")}
    assert len(project.take_adds()) == 4


def test_a_change_that_alters_no_hit_is_untested(project):
    project.system("new", 'skip = "shoe size"')
    trial = project.run(strict=True)
    assert (trial.gate, trial.untested[0].reason) == ("undecided", "undelivered")


def test_blame_names_the_option_or_the_sentence_of_a_prompt(project):
    write(
        project.folder,
        {
            "store.py": STORE.replace(
                'self.options.get("skip")', '("city" if "Skip places" in self.options["prompt"] else "")'
            )
        },
    )
    write(project.folder, {"a.txt": "Be brief.\n", "b.txt": "Be brief. Use English. Skip places.\n"})
    project.system("old", 'prompt = { file = "a.txt" }\nnote = 1')
    project.system("new", 'prompt = { file = "a.txt" }\nnote = 2\nkeep = "first"\nextra = { depth = [1] }')
    (cause,) = memtrial.blame(project.run(), suite=project.folder).causes
    assert [change.text for change in cause.changes] == ['options.keep = "first"']

    project.system("new", 'prompt = { file = "b.txt" }\nnote = 2')
    trial = project.run()
    (cause,) = memtrial.blame(trial, suite=project.folder).causes
    assert [(change.source, change.text) for change in cause.changes] == [("options.prompt", "Skip places.")]
    assert memtrial.propose(trial, suite=project.folder).trial.gate == "pass"


def test_a_revision_brings_its_own_code_and_imports(project):
    def git(*words):
        subprocess.run(
            ["git", "-c", "user.name=t", "-c", "user.email=t@localhost", *words], cwd=project.folder, check=True
        )

    store = "from rules.writer import KEEP\n" + STORE.replace('self.options.get("keep")', "KEEP")
    write(project.folder, {"store.py": store, "rules/writer.py": "KEEP = 'last'\n"})
    git("init", "-q"), git("add", "."), git("commit", "-qm", "Start")
    write(project.folder, {"rules/writer.py": "KEEP = 'first'\n"})
    done = run_command(project.folder, "run", "--control", "git:HEAD:old.system.toml", "--treatment", "old.system.toml")
    assert done.returncode == 1
    assert "code = store.py:Store" in run_command(project.folder, "blame").stdout


@pytest.mark.parametrize(
    ("on_add", "top", "message"),
    [
        ("1 / 0", "", "ZeroDivisionError"),
        ("print(123); os._exit(9)", "", "Exit code 9"),
        ("time.sleep(60)", "timeout = 3", "did not end within the timeout of 3 s"),
        ("raise Unavailable('busy', retry_after=0.01)", "", "busy"),
    ],
)
def test_a_build_that_fails_leaves_the_gate_undecided(project, on_add, top, message):
    project.system("new", f'on_add = "{on_add}"', top)
    trial = project.run()
    assert trial.gate == "undecided"
    assert message in trial.conclusion.stopped
    assert not any(run.wrong for case in trial.cases for run in case.runs)
    assert not any(is_running(pid) for _, _, pid in project.take_adds())


def test_a_system_that_cannot_start_exits_2_in_an_experiment_too(project):
    write(project.folder, {"bad.system.toml": 'type = "python"\ntarget = "store.py:Stroe"'})
    arms = ["--control", "old.system.toml", "--treatment", "bad.system.toml", "--treatment", "new.system.toml"]
    done = run_command(project.folder, "run", *arms)
    assert done.returncode == 2 and 'has no class "Stroe"' in done.stderr
    assert "running" not in run_command(project.folder, "trials").stdout


def test_builds_count_in_the_budgets_and_none_is_paid_for_twice(project):
    stopped = project.run(max_calls=4)
    assert stopped.gate == "undecided"
    first = len(project.take_adds())
    assert 0 < first <= stopped.calls.made <= 4
    assert project.run().gate == "fail"
    assert first + len(project.take_adds()) == 6

    assert "did not say what it spent" in project.run(fresh=True, max_cost=5).conclusion.stopped
    for name in ("old", "new"):
        project.system(name, f'usage = {{ cost = 1.0 }}\nname = "{name}"')
    project.take_adds()
    assert "limit of $3" in project.run(max_cost=3, concurrency=1).conclusion.stopped
    assert len(project.take_adds()) <= 3


def test_a_limit_hides_neither_a_broken_system_nor_that_no_build_fits(project):
    assert "one user's memory takes 2 to build" in project.run(max_calls=1).conclusion.stopped
    project.system("old", 'on_add = "1 / 0"')
    assert "ZeroDivisionError" in project.run(max_calls=3).conclusion.stopped


def test_a_stopped_trial_does_not_say_that_every_case_retrieved_the_same(project):
    header, moved, stayed = CASES.splitlines(keepends=True)
    write(project.folder, {"cases.csv": header + stayed + moved})
    stopped = project.run(max_calls=14, concurrency=1)
    assert [case.case for case in stopped.cases if case.control.runs or case.treatment.runs] == ["B"]
    assert stopped.gate == "undecided" and not stopped.gaps


def test_a_killed_trial_leaves_nothing_behind_and_keeps_its_finished_builds(project, tmp_path_factory):
    waits = "scope['user_id'] == 'bo' and Path('wait').exists() and time.sleep(60)"
    project.system("new", f'keep = "first"\non_add = "{waits}"')
    write(project.folder, {"wait": ""})
    temporary = tmp_path_factory.mktemp("temporary")
    environment = {**os.environ, "TMPDIR": str(temporary)}
    with subprocess.Popen(memtrial_command("run", *ARMS), cwd=project.folder, env=environment) as process:

        def only_bo_is_left():
            due = [arm.builds for arm in memtrial.estimate(*project.arms).builds]
            return (project.folder / "adds.jsonl").exists() and sum(due) == due[-1] == 1

        assert eventually(only_bo_is_left, seconds=60)
        process.send_signal(signal.SIGKILL)
    pids = {pid for _, _, pid in project.take_adds()}
    assert eventually(lambda: not any(map(is_running, pids)) and not list(temporary.iterdir()))
    (project.folder / "wait").unlink()
    assert verdicts(project.run()) == HARM_TO_A
    assert [scope["user_id"] for scope, _, _ in project.take_adds()] == ["bo"]


def test_a_retrieval_agent_is_graded_on_evidence_and_the_engine_is_a_system(project):
    suite = 'cases = "cases.csv"\nhistory = "history.jsonl"\n[memory]\nscope = { user_id = "customer" }\n'
    suite += '[agents.recall]\ntype = "retrieval"\nanswer_key = "cases.csv"\n'
    cases = "id,customer,question,evidence\nA,ana,Which city?,ana-20-0\nB,bo,Which city?,bo-5-0\n"
    write(project.folder, {"memtrial.toml": suite, "cases.csv": cases, "old.system.toml": 'type = "memtrial"'})
    trial = project.run()
    assert verdicts(trial) == HARM_TO_A
    assert stages(trial) == {"A": "never_stored"}
    assert trial.notes["builds"]["control"]["calls"] == 0
    assert "harm stands" not in render_markdown(trial)  # no filler could change its grade


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("new.system.toml", 'type = "memtrail"', 'Did you mean "memtrial"'),
        ("new.system.toml", 'type = "python"', "go together"),
        ("new.system.toml", 'type = "memtrial"\nkeep = 1', "go under \\[options\\]"),
        ("new.system.toml", 'type = "python"\ntarget = "stor.py:Store"', "stor.py does not exist"),
        (
            "new.system.toml",
            'type = "python"\ntarget = "store.py:Store"\noptions.api_key = "abc"',
            "looks like a secret",
        ),
        ("store.py", "class Store(:", "store.py is not valid Python, line 1"),
        (
            "history.jsonl",
            '{"user_id": "ana", "messages": []}\n{"user_id": "bo"}',
            'line 2: it has no list of "messages"',
        ),
        ("history.jsonl", '{"user_id": "ana", "messages": []}\n{"user_id": ', "history.jsonl, line 2"),
        ("history.jsonl", '{"name": "ana", "messages": []}', 'line 1: it has no "user_id"'),
        ("history.jsonl", '{"user_id": "ana", "time": "03/04/26", "messages": []}', "line 1: .* is not a time"),
        (
            "history.jsonl",
            '{"user_id": "Ana", "messages": [{"role": "user", "content": "Hi"}]}',
            "no conversation for any",
        ),
    ],
)
def test_a_mistake_is_named_before_any_call(project, name, text, message):
    write(project.folder, {name: text})
    with pytest.raises(memtrial.InputError, match=message):
        project.run()


def test_users_are_never_mixed_for_want_of_a_scope(project):
    suite = (project.folder / "memtrial.toml").read_text()
    write(project.folder, {"memtrial.toml": suite.replace("scope =", "# scope =")})
    with pytest.raises(memtrial.InputError, match="whose memories would be mixed"):
        project.run()
