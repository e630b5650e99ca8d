import pytest
from planted_suites import Kind, try_suite

import memtrial
from memtrial.causes.findings import FRAGILE
from support.suites import Project

CONTROL = "- Greet by name.\n- Refund within 30 days.\n"
CHANGED = f"memory != {CONTROL!r}"
AT_THE_TOP = 'not memory.startswith("- Greet")'
RECALL = '[memory]\ndelivery = "recall"\ntop_k = 1'


def project_with(folder, condition, treatment, first="", cases=1, placebo="true", control=CONTROL, **settings):
    body = f"memory = request.memory\n{first}\nreturn WRONG if {condition} else RIGHT"
    project = Project(folder, body, cases, agent=f"placebo = {placebo}", **settings)
    project.write("control.md", control)
    project.write("treatment.md", treatment)
    return project


def named(blame):
    return [change.text for cause in blame.causes for change in cause.changes]


def fragile(blame):
    return [case for harm in blame.unexplained if harm.why == FRAGILE for case in harm.cases]


@pytest.mark.parametrize(
    "treatment",
    [CONTROL + "- One. Two.\n- Three. Four.\n", CONTROL.replace("30 days", "thirty days"), "- Greet by name.\n"],
    ids=["added", "edited", "removed"],
)
def test_no_sentence_is_named_for_a_case_that_any_change_breaks(tmp_path, treatment):
    blame = memtrial.blame(project_with(tmp_path, CHANGED, treatment).run())
    assert (named(blame), fragile(blame), blame.complete) == ([], ["C0"], True)


def test_without_placebos_the_sentence_is_named(tmp_path):
    trial = project_with(tmp_path, CHANGED, CONTROL + "- One.\n", placebo="false").run()
    assert named(memtrial.blame(trial)) == ["One."]


@pytest.mark.parametrize(
    ("condition", "treatment", "cause"),
    [
        ('"BAD" in memory', CONTROL + "- Fine. BAD.\n", "BAD."),
        ('"30" not in memory', CONTROL.replace("30", "14"), "Refund within 14 days."),
        ('"30" not in memory', "- Greet by name.\n", "Refund within 30 days."),
        ('"NEVER" in memory', CONTROL + "\n# NEVER\n\n- Link tickets.\n", "Link tickets."),
        (f'"BAD" in memory or {AT_THE_TOP}', "- One.\n" + CONTROL + "- BAD.\n", "BAD."),
        (f'"BAD" in memory and {AT_THE_TOP}', "- One.\n" + CONTROL + "- BAD.\n", "BAD."),
    ],
    ids=["added", "edited", "removed", "new-heading", "beside-a-fragile-spot", "with-any-sentence"],
)
def test_a_real_cause_is_named(tmp_path, condition, treatment, cause):
    blame = memtrial.blame(project_with(tmp_path, condition, treatment).run())
    assert (named(blame), blame.unexplained) == ([cause], [])


def test_a_filler_that_recall_would_leave_out_is_put_in(tmp_path):
    control = "- For topic0 and many other matters besides, link it.\n"
    treatment = control + "- Ticket about topic0.\n"
    project = project_with(tmp_path, f"memory != {control!r}", treatment, control=control, tables=RECALL)
    assert fragile(memtrial.blame(project.run())) == ["C0"]


@pytest.mark.parametrize("failure", ["RuntimeError", "Unavailable"])
def test_fillers_that_get_no_reply_excuse_nothing(tmp_path, failure):
    first = f'if {CHANGED} and "BAD" not in memory: raise {failure}("no")'
    project = project_with(tmp_path, '"BAD" in memory', CONTROL + "- BAD.\n", first, placebo="true\nretries = 0")
    assert named(memtrial.blame(project.run())) == ["BAD."]


@pytest.mark.parametrize("order", [1, -1])
def test_a_true_cause_stays_named_when_some_of_its_cases_are_fragile(order):
    result = try_suite([Kind(6, "3", fragility=1), Kind(2, "3")][::order], rules=5)
    assert result.named == {"3"}
    assert set(result.blame.causes[0].cases) >= ({"T6", "T7"} if order == 1 else {"T0", "T1"})


def test_many_fragile_cases_are_not_each_searched():
    result = try_suite([Kind(40, fragility=1)], rules=10)
    assert (result.named, len(fragile(result.blame))) == (set(), 40)
    assert result.blame.calls_made < 40 * 35  # a search of one such case takes over 100


def test_there_is_nothing_to_propose_for_fragile_cases(tmp_path):
    project = project_with(tmp_path, CHANGED, CONTROL + "- One.\n- Two.\n")
    project.run()
    done = project.command("blame")
    assert (done.returncode, "triage on C0: These cases are fragile" in done.stdout) == (0, True)
    project.take_calls()
    done = project.command("propose")
    assert (done.returncode, "no edit to propose for C0" in done.stderr, project.take_calls()) == (3, True, [])


def test_a_proposal_mends_the_real_cause_and_warns_of_the_fragile_case(tmp_path):
    condition = f'({AT_THE_TOP} if case == "C0" else "BAD" in memory)'
    proposal = memtrial.propose(project_with(tmp_path, condition, "- One.\n" + CONTROL + "- BAD.\n", cases=2).run())
    assert [change.before.text for change in proposal.changes] == ["BAD."]
    assert "does not try to mend C0" in proposal.warnings[0]


def test_a_case_that_the_trial_found_fragile_is_listed_and_not_searched(tmp_path):
    trial = project_with(tmp_path, f'case == "C0" and {CHANGED}', CONTROL + "- One.\n", cases=40).run()
    blame = memtrial.blame(trial)
    assert (trial.gate, fragile(blame), blame.calls_made, blame.complete) == ("pass", ["C0"], 0, True)
