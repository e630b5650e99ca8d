"""JUnit XML: a suite for each agent and a test for each case. It is red exactly when the gate does not pass."""

import re
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from memtrial.reports.coverage import gap_message, reach_lines
from memtrial.reports.outcomes import ReportOutcome, case_notes, case_outcome, group_outcomes
from memtrial.reports.sentences import headline
from memtrial.reports.systems import build_lines
from memtrial.reports.warnings import all_warnings
from memtrial.trials.record import TrialRecord
from memtrial.verdicts.words import Gate
from memtrial_memory.internal import from_micros

# XML 1.0 has no way to write these, even escaped.
_FORBIDDEN = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")
_MOST_CHANGES = 100


def render_junit(trial: TrialRecord) -> str:
    return as_xml(junit_suites(trial))


def junit_suites(trial: TrialRecord) -> Element:
    root = Element("testsuites", name=trial.plan.name)
    suites = {agent: _suite(root, trial, agent) for agent in trial.plan.agents}
    notes = case_notes(trial)
    for case in trial.cases:
        seconds = sum(run.attempt.seconds for run in (*case.runs, *case.placebo_runs))
        outcome = case_outcome(trial, case, notes.get((case.agent, case.case), ""))
        _test(suites[case.agent], case.case, outcome, case.verdict.value, seconds)
    for agent, name, kind, outcome in group_outcomes(trial):
        _test(suites[agent], name, outcome, kind)
    for gap in trial.gaps:
        # When it blocks, the gate's own test is the error.
        suite = suites[gap.agent] if gap.agent else root[0]
        _test(suite, f"(untested: {gap.reason})", ReportOutcome("skipped", gap_message(trial, gap)), "untested")
    if trial.gate is Gate.UNDECIDED:
        _test(_suite(root, trial, "(trial)"), "(gate)", ReportOutcome("error", headline(trial)), "undecided")
    if lines := [*reach_lines(trial, _MOST_CHANGES), *build_lines(trial)]:
        SubElement(root[0], "system-out").text = "\n".join(lines)
    if warnings := all_warnings(trial):
        SubElement(root[0], "system-err").text = "\n".join(f"Warning: {warning}" for warning in warnings)
    return root


def as_xml(root: Element) -> str:
    for element in (root, *root):
        _count(element)
    indent(root)
    return _FORBIDDEN.sub("\ufffd", f'<?xml version="1.0" encoding="UTF-8"?>\n{tostring(root, "unicode")}\n')


def _suite(root: Element, trial: TrialRecord, name: str) -> Element:
    began = f"{from_micros(trial.head.created_at):%Y-%m-%dT%H:%M:%S}"
    suite = SubElement(root, "testsuite", name=f"{trial.plan.name}.{name}", timestamp=began)
    properties = SubElement(suite, "properties")
    facts = {"trial": trial.id, "gate": trial.gate.value, "control": trial.control, "treatment": trial.treatment}
    for fact, value in facts.items():
        SubElement(properties, "property", name=fact, value=value)
    return suite


def _test(suite: Element, name: str, outcome: ReportOutcome, kind: str, seconds: float = 0) -> None:
    test = SubElement(suite, "testcase", classname=suite.attrib["name"], name=name, time=f"{seconds:.3f}")
    if outcome.status == "passed":
        SubElement(test, "system-out").text = outcome.message
    elif outcome.status == "skipped":
        SubElement(test, "skipped", message=outcome.message)
    else:
        SubElement(test, outcome.status, message=outcome.message, type=kind).text = outcome.in_full


def _count(element: Element) -> None:
    tests = list(element.iter("testcase"))
    element.set("tests", str(len(tests)))
    for total, tag in (("failures", "failure"), ("errors", "error"), ("skipped", "skipped")):
        element.set(total, str(sum(test[0].tag == tag for test in tests)))
    element.set("time", f"{sum(float(test.attrib['time']) for test in tests):.3f}")
