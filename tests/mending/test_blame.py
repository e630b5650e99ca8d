import asyncio
import itertools
import json
import random
from statistics import fmean, median

import planted_causes
import pytest
from planted_suites import Kind, try_suite

import memtrial
from memtrial.causes.probe import Probe, Rates
from support.suites import Project

CONTROL = "# Desk\n\n- Greet by name. Check the order first. Be brief.\n- Refund within 30 days.\n"
NOISE = "".join(f"- Note {n} is harmless. So is its second sentence{n}.\n" for n in range(8))


def project_with(folder, condition, treatment, control=CONTROL, **settings):
    project = Project(folder, f"memory = request.memory\nreturn WRONG if {condition} else RIGHT", **settings)
    project.write("control.md", control)
    project.write("treatment.md", treatment)
    return project


def named(blame):
    return {frozenset((change.kind, change.text) for change in cause.changes) for cause in blame.causes}


@pytest.mark.parametrize(
    ("condition", "treatment", "causes"),
    [
        ('"BAD" in memory', CONTROL + "- Fine. This is BAD. Also fine.\n" + NOISE, [[("added", "This is BAD.")]]),
        ('"14" in memory', CONTROL.replace("30", "14") + NOISE, [[("edited", "Refund within 14 days.")]]),
        (
            '"Check" not in memory',
            "# Desk\n\n- Refund within 30 days.\n" + NOISE,
            [[("removed", "Check the order first.")]],
        ),
        (
            '"AA" in memory and "BB" in memory',
            CONTROL + "- AA. Fine.\n" + NOISE + "- BB.\n",
            [[("added", "AA."), ("added", "BB.")]],
        ),
        (
            '"AA" in memory or "BB" in memory',
            CONTROL + "- AA. Fine.\n" + NOISE + "- BB.\n",
            [[("added", "AA.")], [("added", "BB.")]],
        ),
        (
            '"BB" in memory or ("AA" in memory and "Unless" not in memory)',
            CONTROL + "- AA.\n- Unless.\n- BB.\n",
            [[("added", "BB.")]],
        ),
        (
            'memory.find("Refund") < memory.find("Greet")',
            "# Desk\n\n- Refund within 30 days.\n- Greet by name. Check the order first. Be brief.\n" + NOISE,
            [[("edited", "The order and layout of the entries.")]],
        ),
    ],
    ids=["added", "edited", "removed", "together", "each-alone", "qualified", "order"],
)
def test_the_exact_sentences_are_named(tmp_path, condition, treatment, causes):
    blame = memtrial.blame(project_with(tmp_path, condition, treatment, cases=1).run())
    assert (named(blame), blame.unexplained) == (set(map(frozenset, causes)), [])


def test_a_heading_with_no_entry_under_it_can_be_the_cause(tmp_path):
    treatment = "# NEVER LINK\n\n" + CONTROL + NOISE
    blame = memtrial.blame(project_with(tmp_path, '"NEVER" in memory', treatment, cases=1).run())
    assert named(blame) == {frozenset([("added", "# NEVER LINK")])}


def test_an_entry_that_pushes_a_good_one_out_of_the_top_k(tmp_path):
    control = "- For topic0 and many other matters besides, link it.\n"
    recall = '[memory]\ndelivery = "recall"\ntop_k = 1'
    treatment = control + NOISE + "- Ticket about topic0.\n"
    blame = memtrial.blame(
        project_with(tmp_path, '"link it" not in memory', treatment, control, cases=1, tables=recall).run()
    )
    assert named(blame) == {frozenset([("added", "Ticket about topic0.")])}
    assert blame.causes[0].displaced == [control[2:-1]]
    assert blame.calls_made <= 14  # the other entries never reach this case, and so cost nothing


def test_cases_with_one_cause_share_the_work_and_keep_their_own_causes(tmp_path):
    condition = '("BB" if case == "C4" else "AA") in memory'
    project = project_with(tmp_path, condition, CONTROL + "- AA.\n" + NOISE + "- BB.\n", cases=5)
    project.run()
    project.take_calls()
    done = project.command("blame", "--json", "blame.json")
    report, calls = json.loads((tmp_path / "blame.json").read_text()), [call["case"] for call in project.take_calls()]
    assert [(cause["agent"], cause["cases"], cause["changes"][0]["text"]) for cause in report["causes"]] == [
        ("triage", ["C0", "C1", "C2", "C3"], "AA."),
        ("triage", ["C4"], "BB."),
    ]
    assert (done.returncode, report["calls"]["made"]) == (0, len(calls))
    searched, *checked = sorted((calls.count(f"C{number}") for number in range(4)), reverse=True)
    assert max(checked) < searched / 4


@pytest.mark.parametrize("cases", [5, 20])
def test_calls_grow_in_step_with_the_number_of_causes(cases):
    result = try_suite([Kind(1, str(rule)) for rule in range(cases)], rules=cases)
    assert result.exact == cases
    assert result.blame.calls_made <= 50 * cases


def test_a_few_cases_confirm_a_cause_and_the_others_get_a_quick_check():
    result = try_suite([Kind(100, "7")], rules=10)
    assert result.exact == 100
    assert result.blame.calls_made <= 300


@pytest.mark.parametrize("others", ["3", "3 7", "3+7"], ids=["another", "both-alone", "both-together"])
@pytest.mark.parametrize("share", [3, 17])
def test_no_case_is_filed_under_the_causes_of_its_neighbours(others, share):
    result = try_suite([Kind(share, others), Kind(20 - share, "7")], rules=10, good=0.99, bad=0.05)
    assert (result.harmed, result.misfiled) == (20, 0)
    assert result.exact >= 19


@pytest.mark.parametrize("period", [2, 3, 4])
def test_a_back_end_that_fails_every_nth_call_convicts_no_change(period):
    async def is_wrong(memory, case):
        return next(calls) % period == 0

    async def convictions():
        probes = [Probe(Rates(0.4, 0.9), is_wrong, random.Random(seed)) for seed in range(300)]
        return sum([await probe.is_worse("new", "old", 50) for probe in probes])

    calls = itertools.count()
    assert asyncio.run(convictions()) <= 6


def test_blame_and_propose_work_behind_a_back_end_that_fails_every_second_call(tmp_path):
    project = Project(tmp_path, cases=2, agent="concurrency = 1")
    project.write("treatment.md", "- A plain note.\n- Fine. EDITED. Also fine.\n")
    project.set_agent("""
        if len(LOG.read_text().splitlines()) % 2 == 0:
            raise RuntimeError("down")
        return WRONG if edited else RIGHT
    """)
    proposal = memtrial.propose(project.run())
    assert named(proposal.blame) == {frozenset([("added", "EDITED.")])}
    assert (proposal.name, proposal.scores[0].harms_left) == ("drop the sentence", 0)


def test_the_same_wrong_field_is_held_fixed(tmp_path):
    project = project_with(tmp_path, "False", CONTROL + "- AA.\n- Fixes AA.\n- BB.\n", cases=1)
    project.edit("memtrial.toml", "[fields]", '[fields]\nseverity = ["low", "high"]')
    project.write("key.csv", "id,decision,severity\nC0,link,low\n")
    project.set_agent("""
        severity = "high" if request.memory.count("AA") == 1 else "low"
        return {"decision": "new" if "BB" in request.memory else "link", "severity": severity}
    """)
    assert named(memtrial.blame(project.run())) == {frozenset([("added", "BB.")])}


def test_it_says_so_when_the_harm_is_gone_or_the_budget_ends(tmp_path):
    project = project_with(
        tmp_path, '"BAD" in memory and not LOG.with_name("mended").exists()', CONTROL + NOISE + "- BAD.\n", cases=1
    )
    trial = project.run()
    done = project.command("blame", "--max-calls", 5)
    assert (done.returncode, "limit of 5 calls" in done.stdout) == (3, True)
    project.write("mended", "")
    blame = memtrial.blame(trial)
    assert (blame.causes, "did not show again" in blame.unexplained[0].why) == ([], True)


@pytest.mark.parametrize(
    ("reply", "what", "quoted"),
    [('"Bad gateway " + case', "gives no usable answer", "Bad gateway C"), ("WRONG", "is wrong", '"new"')],
)
def test_it_says_so_when_the_agent_has_broken_since_the_trial(tmp_path, reply, what, quoted):
    project = Project(tmp_path, f'return {reply} if LOG.with_name("broken").exists() else WRONG if edited else RIGHT')
    trial = project.run()
    project.write("broken", "")
    blame = memtrial.blame(trial)
    (harm,) = blame.unexplained
    assert (blame.causes, blame.complete, harm.cases) == ([], False, ["C0", "C1", "C2"])
    assert f"now {what} with the old memory too" in harm.why and quoted in harm.why


def test_an_agent_that_changed_since_the_trial_is_refused(tmp_path):
    project = Project(tmp_path, "return WRONG if edited else RIGHT")
    trial = project.run()
    project.set_agent("return RIGHT")
    with pytest.raises(memtrial.InputError, match="has changed"):
        memtrial.blame(trial)


def test_run_with_blame_puts_the_cause_in_the_reports(tmp_path):
    project = project_with(
        tmp_path, '"BAD" in memory', CONTROL + "- Fine. This is BAD.\n", cases=1, agent='version = "1"'
    )
    done, report = project.run_json("--blame", "--markdown", "summary.md", "--html", "report.html")
    assert (done.returncode, report["blame"]["causes"][0]["changes"][0]["text"]) == (1, "This is BAD.")
    assert "This is BAD" in (tmp_path / "summary.md").read_text()
    project.take_calls()
    assert project.run_json("--blame")[1]["blame"] == report["blame"]
    assert project.take_calls() == []


@pytest.mark.parametrize(("good", "bad", "least", "most_calls"), [(0.99, 0.05, 0.95, 40), (0.9, 0.3, 0.85, 90)])
def test_planted_causes_are_found_through_noise(good, bad, least, most_calls):
    rng = random.Random(0)
    exact, _, calls = zip(*(planted_causes.planted(rng, 20, good, bad) for _ in range(40)), strict=True)
    assert fmean(exact) >= least
    assert median(calls) <= most_calls


def test_an_agent_that_ignores_memory_gets_no_cause():
    rng = random.Random(0)
    edits, false_alarm = planted_causes.make_memories(rng, 5)[0], Rates.of(3, 20, 14, 20)
    assert not any(planted_causes.try_blame(rng, edits, false_alarm, lambda memory: 0.6)[0] for _ in range(20))


def test_an_undecided_trial_is_not_said_to_be_harmless(tmp_path):
    trial = Project(tmp_path, "return WRONG if edited else RIGHT").run(max_calls=2)
    for search in (memtrial.blame, memtrial.propose):
        with pytest.raises(memtrial.MemtrialError, match=r"is undecided.*To resume: memtrial run"):
            search(trial)


def test_a_search_cut_short_keeps_the_causes_already_found(tmp_path):
    project = Project(tmp_path, "return WRONG if edited else RIGHT", cases=1)
    trial = project.run()
    memtrial.blame(trial)
    assert not memtrial.blame(trial, max_calls=1).causes
    assert "added: EDITED." in project.command("report").stdout


def test_a_file_that_cannot_be_written_is_refused_before_any_call(tmp_path):
    project = Project(tmp_path, "return WRONG if edited else RIGHT", cases=1)
    project.run()
    project.take_calls()
    assert (project.command("blame", "--json", "key.csv/out.json").returncode, project.take_calls()) == (2, [])
