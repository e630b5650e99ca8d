import json
import random
import signal
import subprocess

import planted_entries
import pytest
from click.testing import CliRunner

import memtrial
from memtrial import InputError
from memtrial.cli import cli
from memtrial_memory import Memory
from support.ablations import EXACT, MEMORY, NOTES, RULES, ablate, desk, notable

KNOWN = 'version = "1"'


def git_apply(ablation):
    subprocess.run(["git", "apply", "-"], input=ablation.patch, cwd=ablation.patch_folder, check=True)


def test_the_command_names_the_entries_and_its_patch_makes_the_memory_that_was_tried(tmp_path):
    project = desk(tmp_path)
    outputs = ("--json", "out.json", "--html", "out.html", "--patch", "out.patch")
    done = project.command("ablate", "memory.md", *outputs, "--keep", "never*push")
    assert done.returncode == 0 and "only that no case here depends" in done.stdout.splitlines()[1]

    report = json.loads((tmp_path / "out.json").read_text())
    assert [entry["verdict"] for entry in report["entries"]] == ["needed", *["unneeded"] * 6, "harmful", "unneeded"]
    assert [entry["cases"] for entry in report["entries"] if entry["cases"]] == [["C0"], ["C1"]]
    assert report["calls"]["made"] == len(project.take_calls())
    assert all(entry["text"] in done.stdout for entry in report["entries"]) and "because of --keep" in done.stdout
    assert (tmp_path / "memory.md").read_text() == MEMORY

    subprocess.run(["git", "apply", "out.patch"], cwd=tmp_path, check=True)
    smaller = "# Desk\n\n- ALPHA rule.\n\n# Manners\n\n- Never force-push.\n"
    assert (tmp_path / "memory.md").read_text() == smaller
    assert report["tokens"]["saved"] == pytest.approx((len(MEMORY) - len(smaller)) / 4, abs=1)
    trial = memtrial.load(report["trial"]["id"], suite=tmp_path)
    assert trial.plan.treatment.id == report["smaller"] == memtrial.read_memory(tmp_path / "memory.md").version.id
    assert memtrial.promote(trial).version_id == report["smaller"]


@pytest.mark.parametrize(
    ("name", "memory"),
    [
        ("memory.md", "\ufeff" + MEMORY.replace("\n", "\r\n")),
        ("memory.md", MEMORY.replace("- Note 2", "<!-- Ask Ana. -->\n- Note 2").rstrip()),
        ("memory.csv", 'text\nIdle.\nALPHA rule.\n"Idle, too."\nPOISON rule.\n'),
        ("memory.json", json.dumps(["Idle.", "ALPHA rule.", "Idle too.", "POISON rule."], indent=2)),
        ("memory.md", "- Idle.\n- Idle.\n- ALPHA rule.\n- POISON rule.\n- Idle.\n"),
    ],
)
def test_the_patch_applies_to_files_as_people_save_them(tmp_path, name, memory):
    result = ablate(desk(tmp_path, memory=memory, name=name, cases=2), name)
    assert notable(result) == EXACT
    git_apply(result)
    assert [entry.text for entry in memtrial.read_memory(tmp_path / name).version.entries] == ["ALPHA rule."]


def test_a_folder_can_lose_a_whole_file(tmp_path):
    project = desk(tmp_path, name="notes/desk.md", cases=2)
    project.write("notes/idle.md", f"# Idle\n\n{NOTES}")
    result = ablate(project, "notes")
    git_apply(result)
    assert notable(result) == EXACT and memtrial.read_memory(tmp_path / "notes").version.id == result.smaller


@pytest.mark.parametrize(("keep", "stays"), [((), 1), ("BETA", 8)])
def test_of_two_entries_that_cover_for_each_other_one_stays(tmp_path, keep, stays):
    rules = 'if case == "C0" and "ALPHA" not in memory and "BETA" not in memory: return WRONG'
    result = ablate(desk(tmp_path, rules, f"- ALPHA rule.\n{NOTES}- BETA rule.\n"), keep=keep)
    (kept,) = (entry for entry in result.entries if not entry.removed)
    assert (kept.number, kept.verdict, kept.covers) == (stays, "needed", [9 - stays])
    assert result.entries[8 - stays].covered_by == [stays]


def test_entries_that_work_only_together_are_both_needed_and_one_that_also_harms_stays(tmp_path):
    rules = 'if case == "C2" and not ("Note 1" in memory and "POISON" in memory): return WRONG'
    result = ablate(desk(tmp_path, RULES + rules))
    assert notable(result) == dict.fromkeys(["ALPHA rule.", "Note 1 is idle.", "POISON rule."], "needed")
    assert result.entries[7].together_with == [3] and "But it harms C1" in result.entries[7].why


def test_a_case_that_needs_one_entry_and_is_harmed_by_another_shows_both(tmp_path):
    assert notable(ablate(desk(tmp_path, RULES.replace("C1", "C0")))) == EXACT


def test_an_entry_that_mends_one_field_and_breaks_another_is_not_needed(tmp_path):
    rules = 'return (RIGHT if "rule" in memory else WRONG) | {"urgent": "HALF" in memory and "ALPHA" not in memory}'
    project = desk(tmp_path, rules, f"- HALF rule.\n{NOTES}- ALPHA rule.\n", cases=1)
    project.edit("memtrial.toml", "[fields]\n", '[fields]\nurgent = "boolean"\n')
    project.write("key.csv", "id,decision,urgent\nC0,link,false\n")
    assert notable(ablate(project)) == {"ALPHA rule.": "needed"}


def test_an_entry_that_no_case_received_is_untested_and_stays(tmp_path):
    memory = "text,user_id\nALPHA rule.,ana\nIdle.,ana\nBo likes tea.,bo\n"
    project = desk(tmp_path, memory=memory, name="memory.csv", cases=1, tables='[memory]\nscope = { user_id = "user" }')
    project.write("cases.csv", "id,text,user\nC0,hello,ana\n")
    result = ablate(project, "memory.csv")
    assert [(entry.verdict, entry.reason) for entry in result.entries[1:]] == [
        ("unneeded", ""),
        ("untested", "undelivered"),
    ]
    git_apply(result)
    assert (tmp_path / "memory.csv").read_text() == memory.replace("Idle.,ana\n", "")


def test_with_recall_an_entry_that_is_never_retrieved_is_untested(tmp_path):
    memory = "- ALPHA on topic0.\n- Idle on topic1.\n- POISON on topic1.\n- Zebras.\n"
    result = ablate(desk(tmp_path, memory=memory, tables='[memory]\ndelivery = "recall"\nquery = "text"'))
    assert [entry.verdict for entry in result.entries] == ["needed", "unneeded", "harmful", "untested"]
    assert result.gate == "pass" and [entry.removed for entry in result.entries] == [False, True, True, False]


def test_harm_to_a_held_out_case_fails_the_smaller_memory_and_is_not_searched(tmp_path):
    project = desk(tmp_path)
    project.write("key.csv", "id,decision,split\nC0,link,holdout\nC1,link,dev\nC2,link,dev\n")
    result = ablate(project)
    assert (result.gate, result.patch, result.counts["unneeded"], result.counts["needed"]) == ("fail", None, 0, 0)
    assert len({call["memory"] for call in project.take_calls() if call["case"] == "C0"}) == 2


def test_the_trial_brings_back_an_entry_that_screening_missed(tmp_path):
    rules = 'if case == "C0" and memory and "ALPHA" not in memory: return WRONG\n'  # right with no memory at all
    result = ablate(desk(tmp_path, rules + 'if case == "C1" and "Note 3" not in memory: return WRONG'))
    assert result.gate == "pass" and notable(result) == {"ALPHA rule.": "needed", "Note 3 is idle.": "needed"}


@pytest.mark.parametrize(
    "rules",
    [
        'raise ValueError("down")',
        f'if case == "C0": raise ValueError("down"){RULES}',
        f'if case == "C0": return "Sorry, try later."{RULES}',
        f'if case == "C0": raise Unavailable("down"){RULES}',
        f'if len(LOG.read_text().splitlines()) > 20: raise ValueError("down"){RULES}',
        "return WRONG",
    ],
    ids=["always", "one case", "no answer", "unreachable", "midway", "never right"],
)
def test_an_agent_that_fails_makes_nothing_unneeded(tmp_path, rules):
    result = ablate(desk(tmp_path, rules, agent="retries = 0"))
    assert result.counts["unneeded"] == 0 and not result.entries[0].removed
    assert all(entry.why for entry in result.entries)


def test_crashes_now_and_then_hide_nothing(tmp_path):
    rules = f'if len(LOG.read_text().splitlines()) % 5 == 0: raise ValueError("blip"){RULES}'
    assert EXACT.items() <= notable(ablate(desk(tmp_path, rules), concurrency=1)).items()


def test_an_entry_without_which_the_agent_crashes_is_needed(tmp_path):
    assert notable(ablate(desk(tmp_path, RULES.replace("return WRONG", "raise KeyError", 1)))) == EXACT


def test_an_agent_that_never_reads_its_memory_tests_nothing(tmp_path):
    project = desk(tmp_path)
    project.write("agent.py", 'def decide(request):\n    return {"decision": "link"}\n')
    result = ablate(project)
    assert (result.gate, result.patch, result.counts["untested"]) == (
        "undecided",
        None,
        9,
    ) and "never read" in result.why


def test_a_draft_key_clears_nothing(tmp_path):
    project = desk(tmp_path)
    project.write("key.csv", "id,decision,reviewed\nC0,link,no\nC1,link,no\nC2,link,no\n")
    result = ablate(project)
    assert result.gate == "undecided" and {entry.reason for entry in result.entries} == {"draft_key"}


def test_a_budget_leaves_nothing_unneeded_and_the_same_command_pays_for_no_call_twice(tmp_path):
    whole = ablate(desk(tmp_path / "whole"))
    project, made = desk(tmp_path / "stepwise"), 0
    for _ in range(20):
        result = ablate(project, max_calls=25)
        made += result.calls_made
        assert result.calls_made == len(project.take_calls()) <= 25
        if result.gate == "pass":
            break
        assert result.counts["unneeded"] == 0 and not result.patch and "limit of 25 calls" in result.why
    assert notable(result) == EXACT and made == whole.calls_made > 75
    assert "was resumed" in result.warnings[0]
    assert ablate(project).calls_reused == 0  # the agent may have changed since


def test_one_limit_on_cost_covers_the_search_and_the_trial(tmp_path):
    project = desk(tmp_path, RULES.replace("WRONG", "Reply(WRONG, cost=0.01)") + "return Reply(RIGHT, cost=0.01)")
    limit = ablate(project).cost - 0.05
    result = ablate(project, max_cost=limit)
    assert result.gate == "undecided" and result.trial and limit - 0.02 < result.cost <= limit + 1e-9


def test_a_killed_search_goes_on(tmp_path):
    kill = "if len(LOG.read_text().splitlines()) == 60: time.sleep(0.3); os.kill(os.getpid(), signal.SIGKILL)"
    project = desk(tmp_path, kill + RULES)
    assert project.command("ablate", "memory.md", "--concurrency", "1").returncode in (3, -signal.SIGKILL)
    result = ablate(project)
    assert notable(result) == EXACT and result.calls_reused == 59


def test_runs_are_reused_until_the_agent_or_key_changes_and_prune_and_erasure_delete_them(tmp_path, db_url):
    project = desk(tmp_path, agent=KNOWN)
    first = ablate(project, db=db_url)
    assert ablate(project, db=db_url).calls_made == 0
    project.edit("key.csv", "C0,link", "C0,new")
    assert notable(ablate(project, db=db_url)) == dict.fromkeys(EXACT, "harmful")
    project.edit("key.csv", "C0,new", "C0,link")
    assert ablate(project, db=db_url, fresh=True).calls_made == first.calls_made

    def stored(days=0):
        return memtrial.prune(db=db_url, older_than=days, dry_run=True).ablation_runs

    count = stored()
    assert stored(1) == 0 < count == memtrial.prune(db=db_url, older_than=0).ablation_runs and stored() == 0
    assert notable(ablate(project, db=db_url)) == EXACT and stored()
    with Memory.open(db_url) as memory:
        memory.export_to(tmp_path / "all.jsonl")
        with Memory.open(tmp_path / "copy.db") as copy:
            copy.import_from(tmp_path / "all.jsonl")
        assert ablate(project, db=str(tmp_path / "copy.db")).calls_made == 0
        erasure = memory.erase(containing="Never force-push")
        assert erasure.versions and not erasure.remains_in and stored() == 0
        memory.verify()


def test_a_dry_run_makes_no_call_and_is_near_the_truth(tmp_path, monkeypatch):
    monkeypatch.chdir((project := desk(tmp_path)).folder)
    estimate = memtrial.estimate_ablation(tmp_path, "memory.md")
    done = CliRunner().invoke(cli, ["ablate", "memory.md", "--dry-run"], catch_exceptions=False)
    assert f"at least {estimate.calls} calls for 9 entries" in done.output and not project.take_calls()
    expected = estimate.calls + 2 * (estimate.calls_an_entry + estimate.calls_a_case)
    assert ablate(project).calls_made == pytest.approx(expected, rel=0.2)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["writer.system.toml"], "is a memory system"),
        (["none"], "holds no entries"),
        (["huge.md"], "limit of 5,000"),
        (["memory.md", "--keep", "forse-push"], 'matches "forse-push"'),
        (["memory.md", "--keep", "("], "no entry, heading or file"),
        (["memory.md", "--json", "memory.md/out.json"], "out.json"),
        (["memory.md", "--patch", "memory.md"], "write over the memory"),
        (["memory.md", "--json", "out", "--html", "out"], "write over --json"),
        (["memory.md", "--agent", "triag"], "triage"),
    ],
)
def test_bad_input_is_refused_before_any_call(tmp_path, monkeypatch, arguments, message):
    monkeypatch.chdir((project := desk(tmp_path)).folder)
    project.write("writer.system.toml", 'type = "memtrial"\n')
    project.write("huge.md", "".join(f"- Note {n}.\n" for n in range(5001)))
    with pytest.raises(InputError, match=message):
        CliRunner().invoke(cli, ["ablate", *arguments], catch_exceptions=False)
    assert not project.take_calls() and (tmp_path / "memory.md").read_text() == MEMORY


def test_noisy_agents_give_the_planted_entries():
    rng = random.Random(0)
    plantings = [planted_entries.plant(rng, layout, "99% → 1%") for layout in planted_entries.LAYOUTS * 4]
    exact, wrong = zip(
        *(planted_entries.judge(each, planted_entries.simulate(rng, each)) for each in plantings), strict=True
    )
    assert sum(exact) >= len(plantings) - 1 and not any(wrong)
