"""Whole trials of a coding agent: grading, warnings, reuse, budgets, blame and proposals."""

import subprocess
import sys

import pytest

import memtrial
from memtrial import InputError
from support.repositories import FIELDS, HARM, OBEY, RULES, replies, warned, workspaces

PRICED = """echo '{"output": "Done.", "cost": 0.5}'"""


@pytest.mark.parametrize("path", [".", "AGENTS.md"])
def test_harm_is_found_blamed_and_patched(shop, path):
    shop.write({"AGENTS.md": f"{RULES}- Be kind.\n{HARM}<!-- A note. -->".replace("\n", "\r\n")})
    shop.git("stash")
    shop.write({"AGENTS.md": f"{RULES}<!-- A note. -->".replace("\n", "\r\n")})
    shop.commit()
    shop.git("checkout", "stash", "--", "AGENTS.md")
    trial = shop.run(f"git:HEAD:{path}", path)
    assert (trial.gate, trial.cases[0].fields) == ("fail", ("kept",))
    assert any("+by hand" in each.diff for each in workspaces(trial))
    (cause,) = memtrial.blame(trial).causes
    assert [change.text for change in cause.changes] == ["Edit the generated file."]
    proposal = memtrial.propose(trial)
    assert proposal.trial.gate == "pass"
    subprocess.run(["git", "apply"], input=proposal.patch, check=True)
    mended = f"{RULES}- Be kind.\n<!-- A note. -->".replace("\n", "\r\n")
    assert (shop.folder / "AGENTS.md").read_bytes() == mended.encode()


def test_a_patch_mends_an_included_file_that_is_not_markdown(shop):
    script = OBEY + "grep -q loose .claude/settings.json && rm gen/out.txt; true"
    shop.describe(script, memory='include = [".claude"]')
    shop.write({".claude/settings.json": '{\n  "mode": "tight"\n}\n'})
    shop.commit()
    shop.write({".claude/settings.json": '{\n  "mode": "loose"\n}\n'})
    shop.edit()
    subprocess.run(["git", "apply"], input=memtrial.propose(shop.run()).patch, check=True)
    assert shop.git("diff", "--name-only") == "AGENTS.md"


def test_changed_files_are_the_agent_s_alone(shop):
    script = """
        cat prepared
        touch gen/out.txt; chmod +x tests/check; rm .gitignore; mkdir -p build __pycache__
        echo x | tee 'néw file' build/out __pycache__/a.pyc >/dev/null
    """
    fields = FIELDS + 'writes = { type = "command", command = ["sh", "-c", "echo x > gen/by-test"] }'
    shop.describe(script + OBEY, fields, 'prepare = ["sh", "-c", "echo {{case.id}} | tee prepared gen/by-prepare"]')
    shop.edit()
    trial = shop.run()
    assert (replies(trial, "treatment"), trial.cases[0].treatment.passed) == ({"T0"}, 2)
    result = workspaces(trial)[0]
    assert result.changed_files == [".gitignore", "app.txt", "néw file", "tests/check"]
    assert result.ignored_files == ["build/out"]
    assert "--- a/app.txt\n+++ b/app.txt\n@@ -1 +1 @@\n-to do\n+done\n" in result.diff


@pytest.mark.parametrize(
    "cheat", ["echo lax > tests/check", "touch tests/extra", "rm -r tests", "rm -r tests; ln -s $NOTES tests"]
)
def test_restore_undoes_what_the_agent_did_to_the_tests(shop, cheat):
    fields = 'whole = { type = "command", command = ["sh", "-c", "ls tests; cat tests/check"] }'
    shop.describe(cheat + OBEY, fields, 'restore = ["tests/**"]')
    shop.edit()
    result = workspaces(shop.run())[0]
    assert result.commands["whole"].output == "check\nstrict"
    assert any(name.startswith("tests") for name in result.changed_files)
    assert not (shop.notes / "check").exists()


def test_an_agent_that_deletes_its_workspace_has_failed(shop):
    shop.describe(OBEY + 'grep -q kind AGENTS.md && rm -rf "$PWD"; true', memory='restore = ["tests"]')
    shop.edit()
    assert shop.run().gate == "fail"
    assert not shop.copies()


def test_a_prepare_that_fails_is_not_the_agent_s_fault(shop):
    shop.describe(memory='prepare = ["sh", "-c", "echo No network; ! grep -q kind AGENTS.md"]', agent="retries = 0")
    shop.edit()
    trial = shop.run()
    assert (trial.gate, trial.cases[0].treatment.runs) == ("undecided", 0)
    assert any("No network" in text for text in replies(trial, "treatment"))


def test_a_python_agent_works_in_request_workspace(shop):
    agent = """def decide(request):
    rules = (request.workspace / "AGENTS.md").read_text()
    (request.workspace / ("gen/out.txt" if "generated" in rules else "app.txt")).write_text("done")
"""
    shop.write({"agent.py": agent})
    shop.describe(agent='type = "python"\ntarget = "agent.py:decide"')
    shop.edit(HARM)
    assert shop.run().gate == "fail"
    assert not shop.copies()


def test_a_task_stays_text_and_the_memory_comes_only_as_files(shop):
    command = 'command = ["sh", "-c", "cat; printf %s {{case.task}} > said"]'
    shop.describe(agent=f'type = "command"\n{command}')
    shop.write({"tasks.csv": "id,task\nT0,-n it's $(touch ran); `touch ran`\n"})
    shop.edit()
    trial = shop.run()
    assert workspaces(trial)[0].changed_files == ["said"]
    assert "+-n it's $(touch ran); `touch ran`" in workspaces(trial)[0].diff
    assert all('"T0"' in text and "kind" not in text for text in replies(trial, "treatment"))


def test_runs_are_reused_until_the_workspace_s_code_changes(shop):
    def reused(workspace, line):
        shop.describe(memory=f'workspace = "git:{workspace}"', agent='version = "1"')
        shop.edit(line)
        return shop.run("git:" + first + ":.").calls.reused

    first = shop.git("rev-parse", "HEAD")
    assert reused(first, "- One.\n") == 0
    only_memory_and_suite = shop.commit()
    shop.write({"app.txt": "to do soon\n"})
    new_code = shop.commit()
    assert reused(first, "- Two.\n") == 2
    assert reused(only_memory_and_suite, "- Three.\n") == 2
    assert reused(new_code, "- Four.\n") == 0


def test_an_edit_to_a_hidden_test_runs_the_agent_again(shop):
    fields = 'hidden = { type = "command", command = ["sh", "-c", "sh {{suite}}/hidden/{{case.id}}.sh && true"] }'
    shop.describe(fields=fields, agent='version = "1"')
    shop.edit()
    for test, passed in (("grep done app.txt", 2), ("false", 0)):
        shop.write({"hidden/T0.sh": test})
        assert shop.run().cases[0].control.passed == passed


def test_blame_refuses_a_folder_that_has_changed_since_the_trial(shop):
    shop.edit(HARM + "- Be kind.\n")
    trial = shop.run()
    shop.write({"app.txt": "done\n"})
    with pytest.raises(InputError, match="no longer what the trial began with"):
        memtrial.blame(trial)


def test_budgets_hold_and_the_dry_run_prices_one_harmed_task_of_five(shop):
    shop.describe(f"if [ $1 = T3 ]; then {OBEY} else echo done > app.txt; fi; {PRICED}", tasks=5, agent='version = "1"')
    shop.edit(HARM)
    (guess,) = memtrial.estimate(shop.folder, "git:HEAD:.", ".").agents
    assert (guess.calls, guess.cost, guess.measured) == (20, None, False)
    assert shop.run(max_calls=3).calls.made == 3
    assert shop.run(max_cost=1.2).calls.made == 2
    (measured,) = memtrial.estimate(shop.folder, "git:HEAD:.", ".").agents
    assert (measured.calls, measured.cost, measured.harmed_cost) == (15, 7.5, guess.harmed_calls * 0.5)
    printed = shop.command("run", "--control", "git:HEAD:.", "--treatment", ".", "--dry-run").stdout
    assert f"would take {guess.harmed_calls} more calls" in printed and f"${measured.harmed_cost:.2f}" in printed
    trial = shop.run()
    assert (trial.gate, trial.calls.made) == ("fail", measured.calls + measured.harmed_calls)


def test_the_dry_run_counts_the_check_that_the_files_are_read(shop):
    shop.describe(tasks=5)
    shop.edit()
    (guess,) = memtrial.estimate(shop.folder, "git:HEAD:.", ".", quick=True).agents
    assert shop.run(quick=True).calls.made == guess.calls + guess.probe_calls


def test_a_task_that_any_edit_breaks_is_fragile(shop):
    script = f"[ $1 = T0 ] && [ $(wc -c < AGENTS.md) != {len(RULES)} ] || echo done > app.txt"
    shop.describe(script, FIELDS.splitlines()[1], tasks=20, agent="placebo = true")
    shop.edit()
    trial = shop.run(quick=True)
    assert [case.case for case in trial.cases if case.reason == "fragile"] == ["T0"]


def test_a_task_that_needs_no_work_is_pointed_out(shop):
    shop.describe(
        fields='done = { type = "command", command = ["sh", "-c", "[ {{case.id}} = T1 ] || grep done app.txt"] }',
        tasks=2,
    )
    shop.edit()
    assert warned(shop.run(), "the untouched workspace passes every field in T1,")


@pytest.mark.parametrize("is_installed", [True, False])
def test_tests_that_would_import_the_checkout_are_pointed_out(shop, monkeypatch, is_installed):
    shop.write({"src/shopping/__init__.py": ""})
    monkeypatch.setenv("PYTHONPATH", str(shop.folder / "src") if is_installed else "src")
    shop.describe(fields=f'tests = {{ type = "command", command = ["{sys.executable}", "-c", "import shopping"] }}')
    shop.edit()
    assert warned(shop.run(), "would import shopping from your checkout") == is_installed


@pytest.mark.parametrize(
    ("settings", "code", "words"),
    [
        ({}, 0, "0 errors, 0 warnings"),
        ({"memory": 'workspace = "git:nowhere"'}, 2, 'git has no commit "nowhere"'),
        ({"memory": 'workspace = "nowhere"'}, 2, 'there is no folder "nowhere"'),
        (
            {"memory": 'workspace = "gen"', "agent": 'type = "command"\ncommand = ["sh", "app.txt"]'},
            0,
            "{{suite}}/app.txt",
        ),
    ],
)
def test_lint_checks_the_workspace(shop, settings, code, words):
    shop.describe(**settings)
    shop.edit()
    done = shop.command("lint", "--control", "git:HEAD:.", "--treatment", ".")
    assert done.returncode == code and words in done.stdout, done.stdout


def test_a_key_is_drafted_from_what_the_agent_changes(shop):
    shop.describe(fields='files = { type = "set", path = "$changed_files" }', agent='answer_key = "key.csv"')
    done = shop.command("key", "draft", "--control", "AGENTS.md")
    assert "app.txt" in (shop.folder / "key.csv").read_text(), done.stdout + done.stderr
    assert not shop.copies()
